"""The settings that name a recording: its files, how to read them, and which requests to keep."""

from collections.abc import Hashable
from typing import Annotated, Any, Literal

from immutabledict import immutabledict
from pydantic import BeforeValidator, Field

from flowrig.core.settings import AnyCase, Frozen, Period, Settings, Span, Text
from flowrig.scenario.action_tables import ActionRows
from flowrig.scenario.values import LocalFile, Status

_OneOrMore = Annotated[
    tuple[Text, ...],
    BeforeValidator(
        lambda raw: [raw] if isinstance(raw, str) else raw, json_schema_input_type=list[str] | str
    ),
]


class Reading(Settings):
    """A recording, with the options of `read_traffic`."""

    file: LocalFile | None = Field(None, description="A recording; its earliest row is at 0.")
    also: tuple[LocalFile, ...] | None = Field(None, description="Further files of it, such as rotated logs.")
    format: Text | None = Field(None, description="The format's name, where it cannot be told.")
    encoding: Text | None = Field(
        None, description="The file's encoding, like cp1250, where it is not recognised."
    )
    log_format: Text | None = Field(None, description="The server's own nginx or Apache format string.")
    time: Text | None = Field(None, description="The file's time column, where it cannot be told.")
    columns: Frozen[str, Text] | None = Field(None, description="Other columns, like {status: rc}.")
    timezone: Text | None = Field(None, description="Of times that state none; default the scenario's.")
    date_order: Literal["dmy", "mdy"] | None = Field(None, description="For dates like 01/02/2027.")
    duration_unit: Literal["s", "ms", "us", "ns"] | None = Field(None, description="Of bare numbers.")
    stamped: Literal["start", "end"] | None = Field(None, description="Which end of a request is timed.")
    strict: bool | None = Field(None, description="False skips the lines that are not requests.")
    host: _OneOrMore | None = Field(None, description="Keep only these hosts.")
    path: _OneOrMore | None = Field(None, description="Keep only these paths and all below them.")
    method: _OneOrMore | None = Field(None, description="Keep only these methods.")
    since: Text | None = Field(None, description="Keep from this moment, or this long after the first.")
    until: Text | None = Field(None, description="Keep up to this moment, or this long after the first.")
    fold: Span | None = Field(None, description="The window within which a repeated call is a retry.")
    spread: bool | None = Field(
        None, description="Spread the arrivals of each whole second over that second."
    )
    recorded_actions: ActionRows | None = Field(None, description="The recorded client's table, for folding.")
    recorded_timeout: Period | None = Field(None, description="The recorded client's timeout, for folding.")

    def options(self) -> dict[str, Any]:
        """Return the options that were given, apart from the file's name."""
        given = {name: getattr(self, name) for name in Reading.model_fields if name != "file"}
        return {name: value for name, value in given.items() if value is not None}

    @property
    def key(self) -> Hashable:
        """A value that is equal for any two settings that read the same file in the same way."""
        return self.file, immutabledict(self.options())


class Recorded(Reading):
    """A recording in a target's or a caller's place. With a file alone, it is read as its source reads it."""

    file: LocalFile = Field(description="A recording.")
    from_: Span | None = Field(None, description="When it begins; default with its source, or else at 0.")


class RecordedAnswers(Recorded):
    """A target's answers and latency, taken from a recording. They do not react to load."""

    by: Annotated[Literal["time", "attempt"], AnyCase] | None = Field(
        None,
        description="As the service was doing at that moment, or in sequence; default time if it has any.",
    )
    assume: Annotated[Literal["mild", "severe"], AnyCase] | None = Field(
        None, description="The best or the worst case of what the recording leaves open; default in between."
    )
    own_timeouts: bool = Field(False, description="A recorded timeout ends when it did, not at the step's.")
    without: tuple[Status, ...] | None = Field(
        None, description="Answers to pass over, like [429] where a rate_limit stands for them."
    )
