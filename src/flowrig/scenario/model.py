"""The `Scenario` class."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from datetime import datetime
from numbers import Integral
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Annotated, Any, Final, Literal, Self, cast
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, Field, PrivateAttr, field_validator

from flowrig.core.errors import Problem, ScenarioError, quote, suggest
from flowrig.core.moments import check_zone, parse_start
from flowrig.core.settings import (
    NOTHING,
    AnyCase,
    Count,
    Frozen,
    Mistake,
    Mistakes,
    Settings,
    Span,
    Text,
    Where,
    format_version,
    one_or_more,
    parsed,
)
from flowrig.core.text import counted, printable
from flowrig.scenario.action_tables import AnswerKey
from flowrig.scenario.arrivals import Source, too_many_tokens
from flowrig.scenario.context import Context, steps_in
from flowrig.scenario.document import Document, Origin, from_python
from flowrig.scenario.expectations import ExpectLine
from flowrig.scenario.flow import Flow
from flowrig.scenario.names import Name, StepName
from flowrig.scenario.operations import JobQueueSettings, Restart
from flowrig.scenario.overrides import override
from flowrig.scenario.process_record import ProcessRecord
from flowrig.scenario.recordings import Reading
from flowrig.scenario.steps import AnyStep, EndpointStep, ReceiveStep, Step
from flowrig.scenario.targets import Idempotency, Target
from flowrig.scenario.templates import INDEX, PLACEHOLDER
from flowrig.scenario.values import MOST_TOKENS, DataValue
from flowrig.scenario.writing import to_document, to_yaml

if TYPE_CHECKING:
    from flowrig.traffic.trace import Trace

FORMAT_VERSION: Final = 1
MOST_STEPS: Final = 1_000
UNNAMED_SOURCE: Final = "arrivals"

_NO_ORIGIN: Final = Origin(folder=Path())


class Scenario(Settings):
    """The tokens that arrive, the steps that they take, and the targets that those steps call.

    A scenario is immutable. Make one with `flowrig.load` or `flowrig.loads`, and a changed copy with
    `replace`. Each setting of the file is an attribute, and durations are whole microseconds.

    Example:
        >>> scenario = flowrig.loads("steps: {work: {type: delay, duration: 5s}}")
        >>> scenario.steps["work"].duration.seconds
        5.0
    """

    version: Annotated[int, format_version(FORMAT_VERSION)] = Field(
        FORMAT_VERSION, description="The version of the file format."
    )
    name: Text = Field("scenario", description="Default: the file's own name.")
    seed: int = Field(0, description="The same seed gives the same tables.")
    start: Annotated[datetime, parsed(parse_start, type="string")] = Field(
        datetime(2027, 1, 4), description="The clock's zero, like 2027-03-01 08:00."
    )
    timezone: Annotated[str, AfterValidator(check_zone)] = Field("UTC", description="Like Europe/Amsterdam.")
    until: Span | None = Field(None, description="Default: until nothing is left to happen.")
    runs: int = Field(1, ge=1, le=10_000, description="Replications for flowrig test.")
    warmup: Span | None = Field(None, description="Tokens that arrive before this are left out of figures.")
    platform: Annotated[Literal["business-central"], AnyCase] | None = Field(
        None, description="Takes that product's defaults, and refuses what it cannot be set to."
    )
    app: Count = Field(1, description="The app's number in the URLs of receive steps.")
    arrivals: Annotated[tuple[Source, ...], one_or_more(Source)] = Field(
        (), description="One source or a list."
    )
    data: Frozen[str, DataValue] = Field(NOTHING, description="Each token's data items at its start.")
    process: ProcessRecord | None = Field(None, description="A BPMN or Step Functions file with the steps.")
    errors: Frozen[str, AnswerKey] | None = Field(
        None, description="The answers that are each error of the process."
    )
    steps_: Frozen[StepName, AnyStep] = Field(description="The steps by name, taken in order.")
    targets: Frozen[Name, Target] = Field(NOTHING, description="The services that endpoint steps call.")
    job_queue: JobQueueSettings = JobQueueSettings.model_construct()
    restart: Restart | None = Field(None, description="Without it, errored tasks stay errored.")
    expect: tuple[ExpectLine, ...] = Field((), description="Limits on figures, like errored == 0.")

    _origin: Origin = PrivateAttr(default_factory=lambda: _NO_ORIGIN)
    _flow: Flow | None = PrivateAttr(None)

    @field_validator("steps_", mode="before")
    @classmethod
    def _must_have_some(cls, steps: Any) -> Any:
        if isinstance(steps, dict) and not 1 <= (count := sum(1 for _ in steps_in(steps))) <= MOST_STEPS:
            raise ValueError(f"there are {count:,} steps; write from 1 to {MOST_STEPS:,}")
        return steps

    def mistakes(self, context: Context) -> Mistakes:
        """Yield each conflict between the scenario's sections."""
        yield from self.flow.mistakes()
        if self.errors and not self.process:
            yield ("errors",), "only a process file has named errors; add process, or remove this"
        if (planned := sum(source.planned_tokens for source in self.arrivals)) > MOST_TOKENS:
            yield ("arrivals",), too_many_tokens(planned)
        if self.warmup and self.until is not None and self.warmup >= self.until:
            yield ("warmup",), "the warmup leaves nothing to measure; make it shorter than until"
        for name, step in self.steps.items():
            if INDEX not in context.items and not self.flow.loops_around(name):
                for where in (read.where for read in step.items_read() if read.item == INDEX):
                    yield (
                        self._full_path(("steps", name, *where)),
                        "there is an index only inside a for_each step",
                    )
        if planned > 1 and not context.is_stored:
            yield from self._fixed_key_mistakes()
        owners: dict[int, str] = {}
        for name, node in self.nodes.items():
            if owners.setdefault(node, name) != name:
                yield (
                    self._full_path(("steps", name, "node")),
                    f"{owners[node]} is node {node} too; give each its own number",
                )

    def _fixed_key_mistakes(self) -> Mistakes:
        """Yield each idempotency key that all tokens share, with which a run would lose work in silence."""
        for name, step in self.endpoints.items():
            if (key := self.idempotency_key(step)) and key[2] and not PLACEHOLDER.search(key[2]):
                cause = (
                    f"all tokens would send this key, and {step.target} would do only the first one's work"
                )
                yield self._full_path(("steps", name, *key[:2])), f"{cause}; put {{{{token}}}} in it"

    @classmethod
    def from_document(cls, document: Document, *, files_must_exist: bool = True) -> Self:
        """Validate a document, or raise ScenarioError with every mistake in it.

        With `files_must_exist=False`, the files that it names may be gone, as for a saved result.
        """
        origin, content = document.origin, document.content
        if not isinstance(content, dict):
            raise origin.error([((), "this is not a scenario; write settings such as arrivals: and steps:")])
        if isinstance(content.get("process"), str):
            from flowrig.scenario.process_file import with_process_steps  # few scenarios need the importers

            document = with_process_steps(document)
            origin, content = document.origin, document.content
        context = Context.of(content, origin.folder, files_must_exist=files_must_exist)
        scenario = document.as_settings(cls, context)
        if scenario.platform:
            scenario = scenario.model_copy(
                update={"job_queue": scenario.job_queue.on_platform(scenario.platform)}
            )
        scenario._origin = origin
        return scenario

    def replace(self, changes: Mapping[str, object]) -> Self:
        """Return a copy with some settings changed, or raise ScenarioError with every mistake.

        Args:
            changes: The new value for each dotted path, written as in a file. A default can be changed
                as if it had been written, and None removes a setting. An entry of a list is named by its
                position from 0, or by its name.

        Example:
            >>> scenario = flowrig.loads("steps: {work: {type: delay, duration: 5s}}")
            >>> scenario.replace({"steps.work.duration": "90s"}).steps["work"].duration
            1m30s
        """
        document = from_python(to_document(self)).content
        defaults = from_python(to_document(self, defaults=True)).content
        given = from_python(changes)
        changed = list(self._origin.changed)
        mistakes: list[Mistake] = given.mistakes
        for path, value in given.content.items():
            try:
                if path.partition(".")[0] in ("process", "errors") and self.process:
                    raise ValueError(
                        "the steps were made from this as the scenario was loaded; edit the file"
                    )
                changed.append(override(document, defaults, path, value))
            except ValueError as error:
                changed.append((path,))
                mistakes.append(((path,), str(error)))
        return self.from_document(Document(document, replace(self._origin, changed=tuple(changed)), mistakes))

    def with_seed(self, seed: int | None) -> Self:
        """Return a copy with another seed, or this scenario if `seed` is None."""
        if seed is None:
            return self
        if not isinstance(seed, Integral):
            raise ScenarioError(Problem(f"{quote(seed)} is not a whole number; write one like 7", "seed"))
        return self.model_copy(update={"seed": int(seed)})

    def with_traces(self, traces: Mapping[Hashable, "Trace"]) -> Self:
        """Return a copy that uses these recordings, by their `Reading.key`, without reading their files."""
        copy = self.model_copy()
        copy._origin = replace(self._origin, traces=traces)
        return copy

    def with_clients(self, clients: Mapping[str, Callable[[Any], object]] | None) -> Self:
        """Return a copy that carries client functions to its runs, and to those of its changed copies."""
        copy = self.model_copy()
        copy._origin = replace(self._origin, clients=clients)
        return copy

    @property
    def clients(self) -> Mapping[str, Callable[[Any], object]] | None:
        """The functions that `with_clients` gave, by step."""
        return self._origin.clients

    def trace_in_memory(self, reading: Reading) -> "Trace | None":
        """Return the recording that `with_traces` gave for these settings, if it gave one."""
        return self._origin.traces.get(reading.key)

    def to_dict(self, *, defaults: bool = False) -> dict[str, Any]:
        """Return the settings as plain data that `flowrig.load` takes.

        Args:
            defaults: Whether to add the settings that were left at their defaults.
        """
        return dict(to_document(self, defaults=defaults, short=True))

    def to_yaml(self, *, defaults: bool = False, folder: Path | None = None) -> str:
        """Return the text of a scenario file that has these settings.

        Args:
            defaults: Whether to add the settings that were left at their defaults.
            folder: The folder that the file will be kept in, which its paths are made relative to.
        """
        return to_yaml(to_document(self, defaults=defaults, short=True, folder=folder))

    @property
    def zone(self) -> ZoneInfo:
        """The time zone of the start, the profiles, the deadlines and the tables."""
        return ZoneInfo(self.timezone)

    @property
    def start_moment(self) -> datetime:
        """The clock's zero, in the scenario's time zone."""
        return self.start.astimezone(self.zone) if self.start.tzinfo else self.start.replace(tzinfo=self.zone)

    @property
    def flow(self) -> Flow:
        """The steps and their routes as a graph."""
        # This is read very often, and pydantic's own lookup of a private attribute is slow.
        private = cast(dict[str, Flow | None], self.__pydantic_private__)
        if (flow := private["_flow"]) is None or flow.top_level is not self.steps_:  # a copy's may differ
            flow = private["_flow"] = Flow(self.steps_)
        return flow

    @property
    def steps(self) -> Mapping[str, Step]:
        """Every step by name, with each block before the steps inside it."""
        return MappingProxyType(self.flow.steps)

    @property
    def endpoints(self) -> dict[str, EndpointStep]:
        """The endpoint steps, by name."""
        return {name: step for name, step in self.steps.items() if isinstance(step, EndpointStep)}

    @property
    def receivers(self) -> dict[str, ReceiveStep]:
        """The receive steps, by name."""
        return {name: step for name, step in self.steps.items() if isinstance(step, ReceiveStep)}

    def endpoint(self, name: str) -> EndpointStep:
        """Return the endpoint step of this name, or raise ScenarioError with the nearest name."""
        if not isinstance(step := self.steps.get(name), EndpointStep):
            raise ScenarioError(f"there is no endpoint step {quote(name)}; {suggest(name, self.endpoints)}")
        return step

    def idempotency_key(self, step: EndpointStep) -> tuple[str, str, str] | None:
        """Return the setting, name and text of the step's header by which its target knows a repeat, if any.

        The text is empty if it comes from the environment.
        """
        rule = self.targets[step.target].idempotent if step.target in self.targets else None
        wanted = (rule.header or "").lower() if isinstance(rule, Idempotency) else None
        for setting in ("headers", "content_headers"):
            for header, value in getattr(step, setting).items():
                if header.lower() == wanted:
                    return setting, header, value if isinstance(value, str) else ""
        return None

    def entry_of(self, source: Source | None) -> str:
        """Return the name of the step at which a source's tokens enter."""
        return (source and source.step) or next(iter(self.steps))

    @property
    def nodes(self) -> dict[str, int]:
        """Each receive step's number in its URL."""
        return {
            name: position if step.node is None else step.node
            for position, (name, step) in enumerate(self.steps.items(), start=1)
            if isinstance(step, ReceiveStep)
        }

    @property
    def source_names(self) -> list[str]:
        """The name of each source in the tables, in the order of `arrivals`."""
        if len(self.arrivals) == 1:
            return [self.arrivals[0].name or UNNAMED_SOURCE]
        return [source.name or f"{UNNAMED_SOURCE}[{index}]" for index, source in enumerate(self.arrivals)]

    @property
    def file(self) -> str | None:
        """The path that the scenario was loaded from, as it was given, or None if it came from a dict."""
        return self._origin.file

    @property
    def process_notes(self) -> list[str]:
        """The guesses that are still unedited and the assumptions about a process file, as sentences."""
        notes = list(self._origin.process_notes)
        if self.process and not self._origin.process_lines:
            notes.append(
                f"The steps are a copy of {printable(self.process.file.name)}, which is not read again."
            )
        if guesses := self._origin.unedited_guesses():
            count = counted(len(guesses), "guess is", "guesses are")
            notes.insert(0, f"{count} still unedited: {printable(', '.join(guesses))}.")
        return notes

    def problem(self, where: Where, message: str) -> Problem:
        """Return a message about the setting at the path `where`, with its file and line."""
        return self._origin.problem(self._full_path(where), message)

    def _full_path(self, where: Where) -> Where:
        """Return a path in which `steps.NAME` is spelled out through the blocks around that step."""
        if len(where) > 1 and where[0] == "steps" and (position := self.flow.positions.get(str(where[1]))):
            return (*position.where, *where[2:])
        return where

    def error(self, where: Where, message: str) -> ScenarioError:
        """Return an error about the setting at the path `where`, with its file and line."""
        return ScenarioError(self.problem(where, message))

    def __repr__(self) -> str:
        from flowrig.render.scenario import scenario_text

        return scenario_text(self)

    __str__ = __repr__

    def _repr_html_(self) -> str:
        from flowrig.render.scenario import scenario_html

        return scenario_html(self)

    def __eq__(self, other: object) -> bool:
        """Compare the settings and the order of the steps, whichever files they were read from."""
        return (
            isinstance(other, Scenario)
            and dict(self) == dict(other)
            and list(self.steps) == list(other.steps)
        )

    def __hash__(self) -> int:
        return hash((self.name, self.seed, *self.steps))
