"""The kinds of value that many settings share: timings, shares, drawn values, secrets and files."""

import math
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Final, TypeVar

from pydantic import AfterValidator, Field, ValidationInfo
from typing_extensions import override

from flowrig.core.errors import ScenarioError, quote
from flowrig.core.settings import (
    Frozen,
    Mistakes,
    Percent,
    Period,
    Settings,
    Span,
    Text,
    out_of_order,
    parsed,
    read_by,
)
from flowrig.core.units import Duration, Share
from flowrig.rules.codes import HIGHEST_STATUS, LOWEST_STATUS, TARGET_FAULTS, Code
from flowrig.scenario.context import Context

MOST_TOKENS: Final = 10_000_000


def check_total(shares: Iterable[float]) -> None:
    """Raise ValueError unless the shares total 100%."""
    total = math.fsum(shares)
    if not math.isclose(total, 1, abs_tol=1e-7):
        raise ValueError(f"the shares total {Share(round(total, 9))}; make them total 100%")


def _totals_one(shares: Mapping[Any, Share]) -> Mapping[Any, Share]:
    check_total(shares.values())
    return shares


_Key = TypeVar("_Key")
Shares = Annotated[Frozen[_Key, Percent], AfterValidator(_totals_one)]


def exactly_one(given: Mapping[str, Any], *keys: str) -> Mistakes:
    """Yield a mistake unless exactly one of these keys is given."""
    present = [key for key in keys if key in given]
    if not present:
        yield (), f"write one of {', '.join(keys)}"
    elif len(present) > 1:
        yield (present[1],), f"{' and '.join(present)} do not go together; keep one"


STATUS_SCHEMA: Final = {"type": "integer", "minimum": LOWEST_STATUS, "maximum": HIGHEST_STATUS}
Status = Annotated[Code, parsed(Code.parse, anyOf=[STATUS_SCHEMA, {"enum": list(TARGET_FAULTS)}])]


class Lognormal(Settings):
    """A skewed distribution, in which most durations are short and a few are far longer."""

    median: Period = Field(description="Half are shorter than this.")
    p95: Period = Field(description="One in twenty is longer than this.")

    @override
    def mistakes(self, context: Context) -> Mistakes:
        return out_of_order(self, "median", "p95")


class Distribution(Settings):
    """A duration that is drawn afresh each time."""

    exponential: Span | None = Field(None, description="The mean.")
    lognormal: Lognormal | None = Field(None, description="Like {median: 1s, p95: 8s}.")
    uniform: tuple[Span, ...] | None = Field(None, description="[LOW, HIGH]")
    samples: tuple[Span, ...] | None = Field(None, min_length=1, description="Each is equally likely.")

    @classmethod
    @override
    def key_mistakes(cls, given: Mapping[str, Any]) -> Mistakes:
        return exactly_one(given, *cls.names())

    @override
    def mistakes(self, context: Context) -> Mistakes:
        if self.uniform is not None and (len(self.uniform) != 2 or self.uniform[0] > self.uniform[1]):
            yield ("uniform",), "write the low end and then the high end, like [1s, 5s]"


def _read_timing(raw: Any, context: Context) -> Duration | Distribution:
    return Distribution.model_validate(raw, context=context) if isinstance(raw, dict) else Duration.parse(raw)


Timing = Annotated[Span | Distribution, read_by(_read_timing)]


class Drawn(Settings):
    """A value that is drawn for each token."""

    one_of: Shares[Text] = Field(description="Each value with its share.")


class Secret(Settings):
    """A value kept in an environment variable. It is read only where it is used, and never stored."""

    env: str = Field(min_length=1, description="The variable's name.")

    def reveal(self) -> str:
        """Return the variable's value, or raise ScenarioError if it is not set."""
        if not (value := os.environ.get(self.env)):
            raise ScenarioError(
                f"the scenario reads a secret from {quote(self.env)}; set that environment variable"
            )
        return value


def reveal(value: str | Secret) -> str:
    """Return a text as it is, or the value of a secret."""
    return value.reveal() if isinstance(value, Secret) else value


def _read_text_or_secret(raw: Any, context: Context) -> str | Secret:
    if isinstance(raw, list):
        raise ValueError("write text or {env: NAME} here, not a list")
    return Secret.model_validate(raw, context=context) if isinstance(raw, dict) else raw or ""


TextOrSecret = Annotated[Text | Secret, read_by(_read_text_or_secret)]


def read_data_value(raw: Any, context: Context) -> str | tuple[str, ...] | Drawn:
    """Read the value of a data item, which is a text, a list of texts or a drawn value."""
    if isinstance(raw, dict):
        return Drawn.model_validate(raw, context=context)
    if not isinstance(raw, list):
        return raw or ""
    if not all(isinstance(each, str) for each in raw):
        raise ValueError("write a list of plain values here, like [red, green]")
    return tuple(raw)


DataValue = Annotated[Text | tuple[Text, ...] | Drawn, read_by(read_data_value)]


def find_file(name: str | Path, context: Context) -> Path:
    """Return the absolute path of a local file that a scenario names, or raise ValueError."""
    if "://" in str(name) or str(name).startswith(("http:", "https:")):
        raise ValueError("this must be a local file; download it, and write its path")
    path = (context.folder / name).resolve()
    try:
        if context.files_must_exist and not path.is_file():
            raise ValueError(f"there is no file {path}; write a path relative to the scenario's own")
    except OSError as error:
        raise ValueError(f"{quote(name)} cannot be opened: {error.strerror}") from None
    return path


def _found(name: Path, info: ValidationInfo) -> Path:
    assert isinstance(info.context, Context)
    return find_file(name, info.context)


LocalFile = Annotated[Path, AfterValidator(_found)]
