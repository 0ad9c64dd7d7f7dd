"""`summary.json`: all of a saved result but its tables and its scenario."""

import math
from pathlib import Path
from typing import Final, Self

import pandas as pd
from pydantic import BaseModel, ValidationError

from flowrig.core.errors import Problem, ResultError
from flowrig.core.files import current
from flowrig.results.causes import Setback
from flowrig.results.replay import RecordingFacts, Replay, ReplayKind
from flowrig.results.result import Result
from flowrig.results.summary import Summary
from flowrig.scenario.figures import FIGURES

FORMAT_VERSION: Final = 2
MANIFEST: Final = "summary.json"

_Number = int | float | None  # JSON has no NaN


class RunFacts(BaseModel):
    """The attributes of a `Result` that are saved under their own names."""

    notes: tuple[str, ...]
    lag_s: float | None = None
    stopped: str | None = None
    inconclusive: str | None = None
    warnings: tuple[str, ...] = ()
    clients: dict[str, str] = {}
    bugs: tuple[str, ...] = ()


class StoredRun(RunFacts):
    """The figures and the facts of one run."""

    summary: dict[str, _Number]
    by_scope: dict[str, dict[str, _Number]]
    setbacks: tuple[Setback, ...] = ()

    @classmethod
    def of(cls, result: Result) -> Self:
        """Return what is saved of a result."""
        return cls(
            summary=dict(result.summary),
            by_scope={scope: dict(result.summary_of(scope)) for scope in result.scopes},
            setbacks=tuple(result.setbacks),
            **{name: getattr(result, name) for name in RunFacts.model_fields},
        )

    def figures(self, scope: str | None) -> Summary:
        """Return the figures of the whole run, or of one source or step. One that is newer is undefined."""
        stored = self.summary if scope is None else self.by_scope[scope]
        return {name: _or_nan(stored.get(name)) for name in FIGURES | stored}


class StoredReplay(BaseModel):
    """What a `Replay` has beyond a `Result`."""

    kind: ReplayKind
    recording: RecordingFacts
    tried: dict[str, str]
    ranges: dict[str, tuple[_Number, _Number]]
    failed_elsewhere: dict[str, _Number]
    recorded: StoredRun | None

    @classmethod
    def of(cls, replay: Replay) -> Self:
        """Return what is saved of a replay."""
        plain = {name: getattr(replay, name) for name in cls.model_fields}
        return cls(**plain | {"recorded": replay.recorded and StoredRun.of(replay.recorded)})

    def around(self, result: Result, recorded: Result | None, backtest: pd.DataFrame | None) -> Replay:
        """Return the replay that was saved, given its parts that have tables."""
        ends = {name: self.ranges.get(name, (None, None)) for name in result.summary}
        return Replay(
            result,
            self.kind,
            self.recording,
            recorded=recorded,
            tried=self.tried,
            ranges={name: (_or_nan(low), _or_nan(high)) for name, (low, high) in ends.items()},
            backtest=backtest,
            failed_elsewhere={line: _or_nan(value) for line, value in self.failed_elsewhere.items()},
        )


class _Version(BaseModel):
    flowrig_result: int


class Manifest(StoredRun, _Version):
    """The whole file."""

    files: list[str]
    """The files that the save wrote, which are the only ones that the next may replace."""
    replay: StoredReplay | None = None


def read_manifest(folder: Path) -> Manifest:
    """Return the manifest of a saved result, or raise a ResultError that says why there is none."""
    file = current(folder, MANIFEST)
    try:
        text = file.read_bytes()
        if (version := _Version.model_validate_json(text).flowrig_result) > FORMAT_VERSION:
            raise ResultError(
                Problem(f"has format {version}, which is newer; upgrade flowrig", file=str(file))
            )
        return Manifest.model_validate_json(text)
    except OSError as error:
        message = f"is not a saved result ({MANIFEST}: {error.strerror}); name a folder written with --out"
        raise ResultError(Problem(message, file=str(folder))) from None
    except ValidationError:
        raise ResultError(Problem("is damaged, or is not a flowrig result's", file=str(file))) from None


def _or_nan(value: _Number) -> float:
    return math.nan if value is None else value
