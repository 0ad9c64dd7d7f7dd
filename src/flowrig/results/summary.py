"""A run's figures, for the whole run or for one source or step. NumPy is enough, so pandas is not loaded."""

from functools import cached_property
from math import isnan, nan
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flowrig.core.units import SECOND
from flowrig.engine.records import (
    CANCELLED,
    COMPLETED,
    ERRORED,
    OUTCOMES,
    STUCK,
    UNFINISHED,
    RecordArray,
    Records,
)
from flowrig.results.backlog import backlog_levels
from flowrig.results.recovery import recovery_time
from flowrig.results.requests import are_duplicates, may_have_worked
from flowrig.rules.codes import CIRCUIT_OPEN
from flowrig.scenario.figures import FIGURES
from flowrig.scenario.model import Scenario

Summary = dict[str, float]
"""Figures by name. Times are seconds, shares are fractions of 1, and an undefined figure is NaN."""


def summarize(records: Records, scenario: Scenario, scope: str | None = None) -> Summary:
    """Measure every declared figure, for the whole run or for the source or step that `scope` names."""
    measurements = Measurements(records, scenario, scope)
    return {name: measurements.measure(name) for name in FIGURES}


def without_nan(summary: Summary) -> dict[str, float | None]:
    """Return the figures with None in place of NaN, which JSON cannot hold."""
    return {name: None if isnan(value) else value for name, value in summary.items()}


class _Selection:
    """The rows that count: those of tokens that came after the warmup, from one source or at one step."""

    def __init__(self, records: Records, scenario: Scenario, scope: str | None) -> None:
        self._records, self._flow = records, scenario.flow
        self.step = scope if scope in records.steps else None
        # A block's calls, callbacks and deliveries are those of the steps inside it.
        positions = self._flow.positions.items() if self.step else ()
        self._steps = [at for at, (name, each) in enumerate(positions) if self.step in (name, *each.blocks)]
        tokens = records.tokens
        is_source = scope is not None and self.step is None
        own = tokens["source"] == records.sources.index(scope) if is_source else np.ones(len(tokens), bool)
        # By token number. A request for an unknown token is of no source, and counts in the whole.
        self._own = np.concatenate([[not is_source], own, [not is_source]])
        self._counted = self._own & np.concatenate(
            [[True], tokens["arrived"] >= (scenario.warmup or 0), [True]]
        )

    def of(self, table: RecordArray, *, with_warmup: bool = False) -> RecordArray:
        counted = self._own if with_warmup else self._counted
        if self.step is None and counted.all():
            return table
        keep = counted.take(table["token"], mode="clip")
        if self.step is not None:
            keep &= np.isin(table["step"], self._steps)
        return table.compress(keep)

    def outcomes_and_durations(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """At a step, a token that went on from it counts as completed, and a duration is a visit's."""
        records = self._records
        if self.step is None:
            tokens = self.of(records.tokens)
            return tokens["outcome"], (tokens["finished"] - tokens["arrived"])[tokens["outcome"] == COMPLETED]
        visits = self.of(records.visits)
        visits = visits.compress(visits["step"] == records.steps.index(self.step))
        by_exit = [*(CANCELLED if way.to is None else COMPLETED for way in records.ways), ERRORED, UNFINISHED]
        of_visit = np.array(by_exit, np.int8)[visits["exit"]]  # STUCK and OPEN count from the end
        # A token is judged by a visit that is stuck, or else one that is open, or else the last to end.
        ranked = np.lexsort((of_visit, visits["left"], of_visit == UNFINISHED, of_visit == ERRORED))[::-1]
        decisive = ranked[np.unique(visits["token"][ranked], return_index=True)[1]]
        tokens = records.tokens[visits["token"][decisive] - 1]
        outcomes = np.where(np.isin(tokens["step"], self._steps), tokens["outcome"], of_visit[decisive])
        passed = (of_visit == COMPLETED) & np.isin(visits["token"], tokens["token"][outcomes == COMPLETED])
        return outcomes, (visits["left"] - visits["entered"])[passed]


class Measurements:
    """Measures the figures of one scope. Each property measures the declared figure of the same name."""

    def __init__(self, records: Records, scenario: Scenario, scope: str | None) -> None:
        self._records, self._scenario = records, scenario
        self._scope = rows = _Selection(records, scenario, scope)
        self._outcomes, self._durations = rows.outcomes_and_durations()
        self._attempts, self._deliveries = rows.of(records.attempts), rows.of(records.deliveries)

    def measure(self, name: str) -> float:
        """Return one figure. An outcome needs no property, since it is the count of its tokens."""
        if name in OUTCOMES:
            return int(np.count_nonzero(self._outcomes == OUTCOMES.index(name)))
        value: float = getattr(self, name)
        return value

    @property
    def tokens(self) -> int:
        return len(self._outcomes)

    @property
    def completed_rate(self) -> float:
        return self.measure("completed") / self.tokens if self.tokens else nan

    @property
    def calls(self) -> int:
        return int(np.count_nonzero(self._attempts["code"] != CIRCUIT_OPEN))

    @property
    def calls_per_token(self) -> float:
        return self.calls / self.tokens if self.tokens else nan

    @property
    def duplicates(self) -> int:
        return int(np.count_nonzero(are_duplicates(self._attempts, self._scenario)))

    @property
    def errored_but_applied(self) -> int:
        records, attempts = self._records, self._attempts
        if not self.measure("errored"):
            return 0
        is_stuck = records.visits["exit"] == STUCK
        # The work may have been done in an earlier visit, which had the same request.
        stuck_requests = attempts["request"][is_stuck[attempts["visit"]]]
        return _count_distinct(
            attempts["token"][may_have_worked(attempts) & np.isin(attempts["request"], stuck_requests)]
        )

    @property
    def callbacks_refused(self) -> int:
        return int(np.count_nonzero(self._scope.of(self._records.callbacks)["status"] != 200))

    @property
    def batches(self) -> int:
        return _count_distinct(self._deliveries["batch"][self._deliveries["batch"] > 0])

    @property
    def overdue(self) -> int:
        visits = self._scope.of(self._records.visits)
        return _count_distinct(visits["token"][visits["overdue"]])

    @property
    def backlog_max(self) -> int:
        # Messages from the warmup that are still under way are part of the backlog after it.
        deliveries = self._scope.of(self._records.deliveries, with_warmup=True)
        columns = ("token", "began", "ended")
        changes, peaks, after = backlog_levels(*(deliveries[name].astype(np.int64) for name in columns))
        first = changes.searchsorted(self._scenario.warmup or 0)
        is_carried_over = first and self._scenario.warmup not in changes[first : first + 1]
        return int(peaks[first:].max(initial=after[first - 1] if is_carried_over else 0))

    @property
    def recovery_time(self) -> float:
        deliveries = self._scope.of(self._records.deliveries, with_warmup=True)
        return recovery_time(self._records, self._scenario, deliveries, self._scope.step)

    @property
    def duration_p50(self) -> float:
        return self._percentiles[50]

    @property
    def duration_p95(self) -> float:
        return self._percentiles[95]

    @property
    def duration_p99(self) -> float:
        return self._percentiles[99]

    @property
    def duration_max(self) -> float:
        return self._percentiles[100]

    @cached_property
    def _percentiles(self) -> dict[int, float]:
        levels = [50, 95, 99, 100]
        if not len(self._durations):
            return dict.fromkeys(levels, nan)
        # This is `np.percentile`, which takes ten times as long for a small run.
        ordered = np.sort(self._durations)
        places = [level * (len(ordered) - 1) / 100 for level in levels]
        values = np.interp(places, np.arange(len(ordered)), ordered) / SECOND
        return dict(zip(levels, values.tolist(), strict=True))


def _count_distinct(numbers: NDArray[Any]) -> int:
    return int(np.count_nonzero(np.bincount(numbers)))
