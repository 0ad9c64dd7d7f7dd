"""Fitting a scenario to a recording, and telling how close it comes."""

import os
import zlib
from collections.abc import Mapping
from datetime import timedelta
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Final

import pandas as pd

from flowrig.calibration.drafting import draft, inline_arrivals, shifted
from flowrig.calibration.findings import findings
from flowrig.calibration.loading import Loaded, RecordingLike, TableLike
from flowrig.calibration.models import Calibration, calibrate
from flowrig.calibration.plans import Planner
from flowrig.calibration.progress import metered
from flowrig.calibration.transcript import as_recorded
from flowrig.core.dtypes import TEXT
from flowrig.core.errors import Problem, ResultError, TrafficError
from flowrig.core.files import write_whole
from flowrig.core.text import columns, counted, paragraphs
from flowrig.core.units import SECOND, humanize
from flowrig.engine.simulation import Progress
from flowrig.results.result import Result
from flowrig.runner import run
from flowrig.scenario.document import LARGEST_FILE, read_yaml
from flowrig.scenario.model import Scenario
from flowrig.traffic.options import named
from flowrig.traffic.read import File

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ARRIVALS_HEADER: Final = "time_s\n"
_COUNTS: Final = ("tokens", "completed", "errored", "calls", "duplicates")
_FEW_MESSAGES: Final = 100
_NO_OPTIONS_HERE: Final = (
    "To give options for a recording, first run flowrig import with them and use the scenario that it "
    "writes; in Python, pass flowrig.fit(...) in the recording's place."
)
_SEAL: Final = "\n# flowrig import replaces this file only while it is unedited"


def fit(
    source: RecordingLike,
    *,
    recorded_actions: TableLike | None = None,
    recorded_timeout: str | timedelta | None = None,
    known: Mapping[str, Any] | File | None = None,
    window: str | timedelta | None = None,
    progress: bool | None = None,
    on_progress: Progress | None = None,
    **reading: Any,
) -> "Fit":
    """Model a recording: its arrivals, its client's retries, and a target that reacts to load.

    Args:
        source: Whatever `read_traffic` takes.
        recorded_actions: The action table that the recorded client had; by default it is inferred.
        recorded_timeout: The timeout that the recorded client had, like "2s"; by default it is inferred.
        known: Settings of the target that need not be inferred, like `{"capacity": 4}`, or a YAML file.
        window: How soon after a failure the same request counts as its retry; default 2m.
        progress: Show a bar; by default, if the work takes long in a terminal or a notebook.
        on_progress: Called now and then with how much of the work is done, and how much there is.
        **reading: The options and filters of `read_traffic`, such as `path="/orders"`.

    Raises:
        TrafficError: The log cannot tell messages from retries, or no model reproduces it.

    Example:
        >>> fitted = flowrig.fit("scenarios/recordings/overload.jsonl")
        >>> fitted.scenario.targets["service"].capacity.servers
        3
    """
    stated = {"recorded_actions": recorded_actions, "recorded_timeout": recorded_timeout, "known": known}
    loaded = Loaded.read(source, window, reading | {"progress": progress}, callbacks=True, **stated)
    with metered(on_progress, progress) as meter:
        calibration = calibrate(loaded, meter)
    calibration.require_fit()
    return Fit(calibration)


def scenarios_from(source: RecordingLike) -> list[Scenario]:
    """Return each model of a recording that counts, even if none that is made of figures alone does."""
    try:
        with metered(None, None) as meter:
            return calibrate(Loaded.read(source, None, {}), meter).scenarios()
    except TrafficError as error:
        raise TrafficError(*error.problems, _NO_OPTIONS_HERE) from None


class Fit:
    """A scenario fitted to a recording. It prints as what was found, and how close its run comes.

    `sweep`, `compare` and `explore` take a fit in place of a scenario, and so share one calibration.

    Example:
        >>> fitted = flowrig.fit("scenarios/recordings/overload.jsonl")
        >>> patient = fitted.scenario.replace({"steps.send.timeout": "10s"})
        >>> flowrig.run(patient).summary["errored"]
        0
    """

    def __init__(self, calibration: Calibration) -> None:
        self._calibration, self._loaded = calibration, calibration.loaded
        loaded, is_spread = calibration.loaded, calibration.fitted.is_spread
        self._offsets, _ = loaded.trace.arrivals(fold=True, spread=is_spread)
        self._inline = inline_arrivals(self._offsets)
        arrivals = self._inline or loaded.source(fold=True, spread=is_spread)
        settings = read_yaml(self.to_yaml()).content
        self.scenario = loaded.scenario({"name": loaded.name, **settings, "arrivals": arrivals})
        """The best model, ready to run and to `replace`. Until it is saved, its arrivals may name the log."""

    @cached_property
    def scenarios(self) -> list[Scenario]:
        """Every model that counts, the best first, as `replay` runs them."""
        return self._calibration.scenarios()

    @property
    def backtest(self) -> pd.DataFrame:
        """The calls of each interval by their answer, as `recorded` and as `modelled` for that client."""
        return self._calibration.backtest_table(self._calibration.fitted)

    def plot_backtest(self, ax: "Axes | None" = None) -> "Axes":
        """Plot the recorded calls against the modelled ones over time, on `ax` or else on new axes."""
        from flowrig.render.plots.backtest import plot_backtest

        return plot_backtest(self.backtest, ax=ax)

    @cached_property
    def result(self) -> Result:
        """A run of the fitted scenario."""
        return run(self.scenario)

    @cached_property
    def recorded(self) -> Result:
        """The recording, with its retries folded."""
        return as_recorded(Planner(self._loaded), fold=True, with_callbacks=False)

    @cached_property
    def closeness(self) -> pd.DataFrame:
        """Counts, each answer's share of the calls, and latency in seconds, as `recorded` and `fitted`."""
        sides = {"recorded": self.recorded, "fitted": self.result}
        counts = pd.DataFrame({name: each.summary for name, each in sides.items()}).loc[list(_COUNTS)]
        shares = pd.DataFrame({name: _shares(each.attempts) for name, each in sides.items()}).fillna(0)
        recorded, fitted = self._loaded.trace.calls, self.result.attempts
        took = (fitted["finished"] - fitted["sent"]).dt.total_seconds()
        latency = {"recorded": _latency(recorded, recorded["duration_s"]), "fitted": _latency(fitted, took)}
        return pd.concat([counts, shares.sort_index(), pd.DataFrame(latency).dropna()])

    @property
    def notes(self) -> list[str]:
        """What was found, and what a reader must know to take the fit rightly."""
        trace = self._loaded.trace
        notes = [*findings(self._calibration, self._calibration.fitted), *self.recorded.notes]
        if (hosts := int(trace.hosts.max()) + 1) > 1:
            notes.append(f"One target stands for {hosts:,} hosts; choose one with {named('host')}.")
        if len(trace.inbound) and not trace.is_all_inbound:
            notes.append(f"Left out {counted(len(trace.inbound), 'request')} to a receive task.")
        if self.recorded.summary["tokens"] < _FEW_MESSAGES:
            notes.append("With so few messages, chance alone moves these figures a long way.")
        return notes

    def to_yaml(self, arrivals_file: str = "arrivals.csv") -> str:
        """Return the commented scenario. Many uneven arrivals stay in a file, which `save` writes."""
        arrivals = self._inline or {"file": arrivals_file} | shifted(int(self._offsets[0]))
        return draft(self._calibration, arrivals)

    def save(self, file: str | os.PathLike[str], *, force: bool = False) -> list[Path]:
        """Write the scenario, and NAME.arrivals.csv beside it if need be, and return what was written.

        Without `force`, only an earlier fit that has not been edited is replaced.
        """
        file = Path(file)
        table = file.parent / f"{file.stem}.arrivals.csv"
        written = [file] if self._inline else [file, table]
        for each in written:
            if not force and each.exists() and not (file.exists() and _is_unedited(file)):
                advice = "name another file, or replace it with --force (in Python, force=True)"
                raise ResultError(Problem(f"holds something else already; {advice}", file=str(each)))
        if not self._inline:
            seconds = ((self._offsets - self._offsets[0]) / SECOND).tolist()
            write_whole(table, [_ARRIVALS_HEADER, *(f"{each:.6f}\n" for each in seconds)])
        write_whole(file, [_sealed(self.to_yaml(table.name))])
        return written

    def __repr__(self) -> str:
        rows = [[name, *(_shown(name, each) for each in row)] for name, *row in self.closeness.itertuples()]
        return paragraphs(columns([["", *self.closeness.columns], *rows], "<>>"), self.notes)


def _shares(calls: pd.DataFrame) -> "pd.Series[float]":
    answers = calls["fault"].fillna(calls["status"].astype(TEXT))
    return answers.value_counts(normalize=True).add_prefix("share_")


def _latency(calls: pd.DataFrame, seconds: "pd.Series[float]") -> dict[str, float]:
    answered = seconds[calls["status"].notna()]
    return {f"latency_p{percent}": float(answered.quantile(percent / 100)) for percent in (50, 95)}


def _shown(name: str, value: float) -> str:
    if name in _COUNTS:
        return f"{value:,.0f}"
    return f"{value:.1%}" if name.startswith("share") else humanize(value)


def _sealed(text: str) -> str:
    return f"{text}{_SEAL} ({zlib.crc32(text.encode()):08x}).\n"


def _is_unedited(file: Path) -> bool:
    try:
        text = file.read_text("utf-8") if file.stat().st_size <= LARGEST_FILE else ""
    except (OSError, UnicodeError):
        return False
    return text == _sealed(text.rpartition(_SEAL)[0])
