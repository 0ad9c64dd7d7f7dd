"""The result of a replay: a recording as it went, or a what-if or a live run with the recording beside it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import pandas as pd
from typing_extensions import override

from flowrig.core.errors import ResultError
from flowrig.results.result import Result
from flowrig.results.verdicts import Verdict
from flowrig.scenario.figures import FIGURES

if TYPE_CHECKING:
    from matplotlib.axes import Axes

ReplayKind = Literal["recorded", "what if", "live"]
FigureRanges = dict[str, tuple[float, float]]
"""Each figure's lowest and highest value. Both are NaN for a figure that no run has."""


@dataclass(frozen=True)
class RecordingFacts:
    """What a recording holds, and how it was played."""

    name: str
    """The name of its first file."""
    calls: int
    """Its requests, apart from those to a receive task."""
    messages: int | None
    """Its calls less their retries, or None if it cannot tell them apart."""
    methods: dict[str, int]
    """The calls by their HTTP method, the commonest first."""
    is_folded: bool
    """Whether each token is a message. Otherwise each is a call."""
    speed: float = 1
    scale: float = 1


class Replay(Result):
    """An ordinary result, with the recording beside it if other settings or a live server were tried.

    `save` keeps all of it, and `flowrig.read_result` gives it back.

    Example:
        >>> result = flowrig.replay("scenarios/recordings/overload.jsonl", timeout="10s")
        >>> result.side_by_side.loc["errored"].tolist()
        [97.0, 0.0]
    """

    def __init__(
        self,
        result: Result,
        kind: ReplayKind,
        recording: RecordingFacts,
        *,
        recorded: Result | None = None,
        tried: Mapping[str, str] | None = None,
        ranges: FigureRanges | None = None,
        backtest: pd.DataFrame | None = None,
        failed_elsewhere: Mapping[str, float] | None = None,
    ) -> None:
        vars(self).update(vars(result))
        self.kind = kind
        """Where its answers came from: the recording, a model of the recorded service, or a live server."""
        self.recording = recording
        self.recorded = recorded
        """The same messages as they went in the recording; None if this result is the recording itself."""
        self.tried = dict(tried or {})
        """The options that made it differ from the recording, as text, like `{"timeout": "10s"}`."""
        self.ranges = ranges or {name: (value, value) for name, value in result.summary.items()}
        """Each figure's `(low, high)`, over every model that passed the back-test and its seeds."""
        self.failed_elsewhere = dict(failed_elsewhere or {})
        """Each line under `expect` that fails under a model other than the best, with the figure there."""
        self._backtest = backtest

    @property
    def folded(self) -> int:
        """How many recorded calls were folded into the message that they repeat."""
        recording = self.recording
        return recording.calls - (recording.messages or 0) if recording.is_folded else 0

    @property
    @override
    def verdicts(self) -> list[Verdict]:
        """One for each line under `expect`. A line passes only if it does in a typical run of each model."""
        return [
            Verdict(own.expectation, value, False, "under another model that fits the log")
            if own and (value := self.failed_elsewhere.get(str(own.expectation))) is not None
            else own
            for own in super().verdicts
        ]

    @property
    def has_backtest(self) -> bool:
        """Whether there is a `backtest`, as there is for a what-if on a recording with times."""
        return self._backtest is not None

    @property
    def backtest(self) -> pd.DataFrame:
        """The calls of each interval by their answer, as `recorded` and as `modelled` for that client."""
        if self._backtest is None:
            raise ResultError(
                "only a what-if has a back-test, and only if the recording has times; "
                "give actions, a timeout or a scenario"
            )
        return self._backtest

    def plot_backtest(self, ax: "Axes | None" = None) -> "Axes":
        """Plot the recorded calls against the modelled ones over time, on `ax` or else on new axes."""
        from flowrig.render.plots.backtest import plot_backtest

        return plot_backtest(self.backtest, ax=ax)

    @property
    def runs(self) -> dict[str, Result]:
        """Each side, by its heading."""
        return {"recorded": self.recorded, self.kind: self} if self.recorded else {"recorded": self}

    @property
    def side_by_side(self) -> pd.DataFrame:
        """A row for each figure, and a column for each side."""
        return pd.DataFrame({label: run.summary for label, run in self.runs.items()})

    def plot_side_by_side(self, ax: "Axes | None" = None) -> "Axes":
        """Plot both sides' outcomes and calls over time, on `ax` or else on new axes."""
        from flowrig.render.plots.panels import plot_side_by_side

        return plot_side_by_side(self.runs, ax=ax)

    def range_in_words(self, figure: str) -> str:
        """Return a figure's range like `40 to 52`, or nothing if every run gave the same."""
        low, high = map(FIGURES[figure].format, self.ranges[figure])
        return f"{low} to {high}" if low != high else ""

    def __repr__(self) -> str:
        from flowrig.render.replay import describe_replay

        return describe_replay(self)

    def _repr_html_(self) -> str:
        from flowrig.render.replay import replay_html

        return replay_html(self)
