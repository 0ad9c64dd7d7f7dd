"""The base of every group of settings: immutable, strict about keys, and plain about mistakes.

Settings are validated from a document whose scalars are all text, so that each value is read as
its own setting's type and never as YAML would guess it.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar, get_args

from immutabledict import immutabledict
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetJsonSchemaHandler,
    GetPydanticSchema,
    ModelWrapValidatorHandler,
    ValidationError,
    ValidationInfo,
    WithJsonSchema,
    model_validator,
)
from pydantic_core import CoreSchema, ErrorDetails, InitErrorDetails, PydanticCustomError, core_schema

from flowrig.core.errors import quote, suggest
from flowrig.core.units import Duration, Rate, Share, above_zero

Where = tuple[str | int, ...]
Mistake = tuple[Where, str]
Mistakes = Iterator[Mistake]

_MAPPING_WANTED = "write a mapping of settings here, like {key: value}"
_ADVICE = {
    "int_parsing": "{input} is not a whole number; write one like 5",
    "int_parsing_size": "{input} is too large; write a smaller number",
    "int_type": "write a whole number here, not {input}",
    "float_parsing": "{input} is not a number; write one like 1.5",
    "float_type": "write a number here, not {input}",
    "decimal_parsing": "{input} is not a number; write one like 1234.56",
    "finite_number": "{input} is not a finite number; write one like 1.5",
    "bool_parsing": "write true or false, not {input}",
    "bool_type": "write true or false, not {input}",
    "string_type": "write text here, not {input}; put text that starts with {{ or [ in quotes",
    "dict_type": "write a mapping here, like {{key: value}}, not {input}",
    "tuple_type": "write a list here, like [a, b], not {input}",
    "greater_than": "{input} is too small; write more than {gt}",
    "greater_than_equal": "{input} is too small; write {ge} or more",
    "less_than_equal": "{input} is too large; write {le} or less",
    "too_short": "this is empty; give at least {min_length}",
    "literal_error": "{input} is not allowed; write {expected}",
}


class Settings(BaseModel):
    """A group of settings. Subclasses add the rules that span several of them."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        defer_build=True,
        allow_inf_nan=False,
        alias_generator=lambda name: name.rstrip("_"),  # `from`, `for` and `if` are Python's too
    )

    shorthand: ClassVar[str | None] = None
    """The setting that a lone value stands for: `success` for `{action: success}`."""
    misplaced: ClassVar[Mapping[str, str]] = {}
    """Advice for each key that people write here although it belongs elsewhere."""

    @classmethod
    def key_mistakes(cls, given: Mapping[str, Any]) -> Mistakes:
        """Yield each key that is missing or conflicts with another, whatever the values are."""
        return iter(())

    def mistakes(self, context: Any) -> Mistakes:
        """Yield each conflict between values. A value that was itself refused has its default here."""
        return iter(())

    @classmethod
    @cache
    def names(cls) -> Mapping[str, str]:
        """Return the name of the attribute for each key of a file, such as `from_` for `from`."""
        return {name.rstrip("_"): name for name in cls.model_fields}

    @model_validator(mode="wrap")
    @classmethod
    def _read(cls, raw: Any, validate: ModelWrapValidatorHandler[Self], info: ValidationInfo) -> Self:
        if isinstance(raw, cls):
            return raw
        if isinstance(raw, str) and cls.shorthand:
            raw = {cls.shorthand: raw}
        if not isinstance(raw, dict | None):
            advice = next((f"; {text}" for where, text in cls.key_mistakes({}) if not where), "")
            raise ValueError(f"{_MAPPING_WANTED}, not {quote(raw)}{advice}")
        written, known = raw or {}, cls.names()
        given = {key: value for key, value in written.items() if key in known and value is not None}
        found: list[Mistake] = [
            ((key,), f"unknown setting; {cls.misplaced.get(key) or suggest(key, known)}")
            for key in written
            if key not in known
        ]
        found += cls.key_mistakes(given)
        settings = cls._read_what_fits(given, validate, found)
        if settings is not None:
            found += settings.mistakes(info.context)
        if found or settings is None:
            raise refusal(found)
        return settings

    @classmethod
    def _read_what_fits(
        cls, given: dict[str, Any], validate: ModelWrapValidatorHandler[Self], found: list[Mistake]
    ) -> Self | None:
        """Validate, leaving out refused values if possible, so that one mistake hides no other."""
        try:
            return validate(given)
        except ValidationError as error:
            refused = mistakes_in(error, cls)
        found += refused
        bad_keys = {str(path[0]) for path, _ in refused}
        if any(cls.model_fields[cls.names()[key]].is_required() for key in bad_keys):
            return None
        return validate({key: value for key, value in given.items() if key not in bad_keys})

    @classmethod
    def __get_pydantic_json_schema__(cls, core: CoreSchema, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        schema = handler(core)
        definition = handler.resolve_ref_schema(schema)
        if cls.shorthand and "properties" in definition:
            long_form = dict(definition)
            definition.clear()
            definition["anyOf"] = [long_form["properties"][cls.shorthand], long_form]
        return schema

    def __repr_args__(self) -> Iterable[tuple[str, Any]]:
        return [(name, value) for name, value in self if name in self.model_fields_set]


def refusal(mistakes: Iterable[Mistake]) -> ValidationError:
    """Return mistakes as a pydantic error, whose paths pydantic completes as it passes them upward."""
    return ValidationError.from_exception_data(
        "settings",
        [
            InitErrorDetails(
                type=PydanticCustomError("plain", "{text}", {"text": text}), loc=path, input=None
            )
            for path, text in mistakes
        ],
    )


def mistakes_in(error: ValidationError, owner: type[Settings] | None = None) -> list[Mistake]:
    """Return the errors of a pydantic validation as paths with plain messages."""
    return [
        (tuple(part for part in details["loc"] if part != "[key]"), _advice(details, owner))
        for details in error.errors(include_url=False)
        if not (details["type"] == "too_short" and details["input"])  # short only of its refused entries
    ]


def _advice(details: ErrorDetails, owner: type[Settings] | None) -> str:
    facts = details.get("ctx", {})
    if details["type"] == "value_error":
        return str(facts["error"])
    if details["type"] == "missing" and owner:
        meaning = owner.model_fields[owner.names()[str(details["loc"][0])]].description
        return (
            f"this is missing; add it ({meaning[0].lower()}{meaning[1:-1]})" if meaning else "this is missing"
        )
    template = _ADVICE.get(details["type"])
    return template.format(input=quote(details["input"]), **facts) if template else details["msg"]


def parsed(parse: Callable[[Any], Any], **json_schema: Any) -> GetPydanticSchema:
    """Annotate a type that the function `parse` reads from one scalar."""
    return GetPydanticSchema(
        lambda *_: core_schema.no_info_plain_validator_function(parse), lambda *_: dict(json_schema)
    )


def read_by(read: Callable[[Any, Any], Any], written_as: Any = None) -> GetPydanticSchema:
    """Annotate a type that has several written forms.

    `read(raw, context)` picks the form, so that only the mistakes of that form are reported. The JSON
    Schema describes `written_as`, or the annotated type if that is not given.
    """
    return GetPydanticSchema(
        lambda annotated, schema_of: core_schema.with_info_wrap_validator_function(
            lambda raw, _, info: read(raw, info.context), schema_of(written_as or annotated)
        )
    )


def by_type() -> GetPydanticSchema:
    """Annotate a union of settings whose members are told apart by the literal of their `type` key."""

    def schema(union: Any, schema_of: Callable[[Any], CoreSchema]) -> CoreSchema:
        kinds = {get_args(kind.model_fields["type"].annotation)[0]: kind for kind in get_args(union)}
        return core_schema.with_info_wrap_validator_function(
            lambda raw, _, info: _read_by_type(kinds, raw, info.context), schema_of(union)
        )

    return GetPydanticSchema(schema)


def _read_by_type(kinds: Mapping[str, type[Settings]], raw: Any, context: Any) -> Settings:
    given = {"type": raw} if isinstance(raw, str) else raw or {}
    if not isinstance(given, dict):
        raise ValueError(f"{_MAPPING_WANTED}, not {quote(raw)}")
    kind = given.get("type")
    if str(kind).lower() not in kinds:
        problem = f"{quote(kind)} is not a type" if kind else "this is missing"
        raise refusal([(("type",), f"{problem}; {suggest(kind or '', kinds)}")])
    return kinds[str(kind).lower()].model_validate(given | {"type": str(kind).lower()}, context=context)


def one_or_more(kind: type[Settings]) -> GetPydanticSchema:
    """Annotate a list for which a single entry may be written without the list."""

    def read(raw: Any, validate: Callable[[Any], Any], info: ValidationInfo) -> Any:
        return validate(raw) if isinstance(raw, list) else (kind.model_validate(raw, context=info.context),)

    def describe(core: CoreSchema, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        several = handler(core)
        return {"anyOf": [several["items"], several]}

    return GetPydanticSchema(
        lambda annotated, schema_of: core_schema.with_info_wrap_validator_function(
            read, schema_of(annotated)
        ),
        describe,
    )


def format_version(known: int) -> AfterValidator:
    """Annotate the setting that gives a file's format version, so that other versions are refused."""

    def check(version: int) -> int:
        if version != known:
            raise ValueError(f"this flowrig reads version {known}, not {version}; upgrade flowrig")
        return version

    return AfterValidator(check)


def out_of_order(settings: Settings, low: str, high: str) -> Mistakes:
    """Yield a mistake if the setting named `low` is greater than the one named `high`."""
    least, most = getattr(settings, low), getattr(settings, high)
    if least is not None and most is not None and least > most:
        yield (high,), f"{most} is less than {low}; write {least} or more"


_MappingKey = TypeVar("_MappingKey")
_MappingValue = TypeVar("_MappingValue")

DURATION_SCHEMA: dict[str, Any] = {
    "anyOf": [{"type": "string", "pattern": r"^([0-9.]+ ?[A-Za-zµ]+ ?)+$|^0$"}, {"const": 0}],
    "examples": ["5s", "1h30m"],
}
SCALAR_SCHEMA: dict[str, Any] = {"type": ["string", "number", "boolean"]}
NOTHING: Mapping[Any, Any] = immutabledict()
"""The empty default of a `Frozen` mapping."""
LARGEST_COUNT = 1_000_000_000

AnyCase = BeforeValidator(lambda raw: raw.lower() if isinstance(raw, str) else raw)
Frozen = Annotated[
    Mapping[_MappingKey, _MappingValue], AfterValidator(lambda mapping: immutabledict(mapping))
]
"""A mapping that cannot be changed."""
Text = Annotated[str, WithJsonSchema(SCALAR_SCHEMA)]
"""Text, which a file may also write as a number or a truth value."""
Span = Annotated[Duration, parsed(Duration.parse, **DURATION_SCHEMA)]
"""A duration, which may be zero."""
Period = Annotated[Span, AfterValidator(above_zero)]
"""A duration above zero."""
Percent = Annotated[Share, parsed(Share.parse, type=["string", "number"], examples=["97%"])]
"""A share, like `97%` or 0.97."""
PerTime = Annotated[Rate, parsed(Rate.parse, type="string", examples=["600/h", "2/s"])]
"""A rate, like `600/h`."""
Count = Annotated[int, Field(ge=0, le=LARGEST_COUNT)]
Positive = Annotated[int, Field(ge=1, le=LARGEST_COUNT)]
OrUnlimited = BeforeValidator(
    lambda raw: None if str(raw).lower() == "unlimited" else raw,
    json_schema_input_type=int | Literal["unlimited"],
)
