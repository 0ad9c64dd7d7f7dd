"""What `replay` and `fit` are given: the recording itself, and how a scenario would name it."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, timedelta
from pathlib import Path
from typing import Any, Final, cast

import pandas as pd

from flowrig.core.errors import TrafficError
from flowrig.core.settings import Period, Settings
from flowrig.core.units import Duration, duration_option, local_moment
from flowrig.scenario.action_tables import ActionRows
from flowrig.scenario.context import Context
from flowrig.scenario.document import from_python, read_file
from flowrig.scenario.model import Scenario
from flowrig.scenario.recordings import Reading
from flowrig.scenario.targets import Target
from flowrig.scenario.writing import to_document
from flowrig.traffic.answers import require_answers
from flowrig.traffic.folding import DEFAULT_WINDOW
from flowrig.traffic.read import File, files_in, read_traffic
from flowrig.traffic.shared_requests import RecordedPolicy
from flowrig.traffic.trace import Trace

RecordingLike = File | Iterable[File] | pd.DataFrame
TableLike = Mapping[Any, Any] | str | os.PathLike[str]

_FRAME: Final = "DataFrame"
_SUCCESS_ROW: Final = {"200-299": "success"}


class _Stated(Settings):
    """What the user knows of the recorded client and service."""

    recorded_actions: ActionRows | None = None
    recorded_timeout: Period | None = None
    known: Target | None = None


@dataclass(frozen=True)
class Loaded:
    """A recording that has been read, with what the user stated about it."""

    trace: Trace
    reading: Mapping[str, Any]
    """The settings of a source that reads the same."""
    window: Duration
    known: Target | None

    @classmethod
    def read(
        cls,
        source: RecordingLike,
        window: str | timedelta | None,
        options: dict[str, Any],
        *,
        callbacks: bool = True,
        **statements: Any,
    ) -> "Loaded":
        """Read a recording with the `options` of `read_traffic`, once the `statements` prove valid."""
        reach = DEFAULT_WINDOW if window is None else duration_option(window, "window", TrafficError)
        statements["recorded_actions"] = action_table(statements.get("recorded_actions"))
        statements["known"] = _settings_in(statements.get("known"))
        document = from_python({name: value for name, value in statements.items() if value is not None})
        stated = document.as_settings(_Stated, Context.of({}, Path.cwd(), files_must_exist=True))
        options = {
            name: list(value)
            if isinstance(value, Iterable) and not isinstance(value, str | Mapping)
            else value
            for name, value in options.items()
        }
        files = [Path(_FRAME)] if isinstance(source, pd.DataFrame) else files_in(source)
        traffic = read_traffic(
            source if isinstance(source, pd.DataFrame) else files, keep_secrets=True, **options
        )
        reading = {name: value for name, value in options.items() if name in Reading.model_fields}
        reading |= {
            "file": os.fspath(files[0]),
            "also": [os.fspath(file) for file in files[1:]] or None,
            "timezone": reading.get("timezone") and str(reading["timezone"]),
            "strict": False if traffic.attrs.get("skipped") else None,
            **to_document(stated),
            "known": None,
        }
        reading = {name: value for name, value in reading.items() if value is not None}
        policy = RecordedPolicy(stated.recorded_actions, stated.recorded_timeout)
        trace = Trace(traffic, str(files[0]), reach, policy=policy, callbacks=callbacks)
        require_answers(traffic, trace.name)
        return cls(trace, reading, reach, stated.known)

    @property
    def name(self) -> str:
        """The name of the recording's first file, without its folder."""
        return Path(self.reading["file"]).name

    @property
    def is_file(self) -> bool:
        """Whether the recording can be read again, as a DataFrame cannot."""
        return bool(self.reading["file"] != _FRAME)

    @property
    def known_settings(self) -> dict[str, Any]:
        """The settings of the target that the user stated, as plain data."""
        return dict(to_document(self.known)) if self.known else {}

    def heading(self) -> dict[str, Any]:
        """Return the first settings of a scenario that is set in the recording's time."""
        start = local_moment(self.trace.zero, UTC)
        return {"name": self.name} | ({"start": start.isoformat(" ")} if self.trace.is_timed else {})

    def scenario(self, settings: Mapping[str, Any]) -> Scenario:
        """Return a scenario that names this recording, and need not read it again."""
        scenario = Scenario.from_document(from_python(settings), files_must_exist=self.is_file)
        file = Path(self.reading["file"]).resolve()
        readings: list[Reading | None] = [*scenario.arrivals]
        readings += [each.recorded for step in scenario.receivers.values() for each in step.callbacks]
        return scenario.with_traces({each.key: self.trace for each in readings if each and each.file == file})

    def source(
        self, *, fold: bool, spread: bool = False, speed: float = 1, scale: float = 1
    ) -> dict[str, Any]:
        """Return the settings of a source whose arrivals are the recording's messages, or its calls."""
        scaling = {name: value for name, value in {"speed": speed, "scale": scale}.items() if value != 1}
        folding = ({"fold": str(self.window)} if fold else {}) | ({"spread": True} if spread else {})
        return {**self.reading, **folding, **scaling}


def action_table(given: TableLike | None) -> TableLike | None:
    """Return a table's rows, or the path of its sheet. A table of failures alone gets a row for success."""
    rows = _settings_in(given)
    if isinstance(rows, Mapping) and "actions" in rows and rows is not given:  # a file may hold a whole step
        rows = rows["actions"]
    if not (rows and isinstance(rows, Mapping)):
        return cast(TableLike | None, rows)
    named = {str(row.get("action") if isinstance(row, Mapping) else row).lower() for row in rows.values()}
    return rows if "success" in named else _SUCCESS_ROW | dict(rows)


def _settings_in(given: object) -> object:
    """Return what a YAML or JSON file holds if one is named, or else the value itself."""
    if isinstance(given, str | os.PathLike) and Path(given).suffix.lower() in (".yaml", ".yml", ".json"):
        return read_file(Path(given)).checked() or {}
    return given
