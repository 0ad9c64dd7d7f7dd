"""Stops a run as soon as it is certain to miss an expectation. Such a run gives a verdict and no figures."""

import math
from collections.abc import Sequence
from typing import Final

import numpy as np
from numpy.typing import NDArray

from flowrig.core.units import SECOND
from flowrig.engine.calls import APPLIED
from flowrig.engine.records import COMPLETED, OUTCOMES, RecordArray
from flowrig.engine.simulation import Simulation, simulate
from flowrig.results.requests import are_duplicates
from flowrig.results.result import Result
from flowrig.rules.codes import CIRCUIT_OPEN
from flowrig.runner import run
from flowrig.scenario.expectations import Expectation
from flowrig.scenario.model import Scenario

_FEWEST_TURNS_APART: Final = 4
_GROWTH: Final = 1.4
"""A look reads all the rows so far, so the looks grow further apart and cost a fixed share of any run."""
_PERCENTILES: Final = {"duration_p50": 50, "duration_p95": 95, "duration_p99": 99, "duration_max": 100}


class _CertainMissError(Exception):
    """Ends a run whose verdict is known."""


def run_unless_missed(scenario: Scenario, seed: int, lines: Sequence[Expectation]) -> Result | None:
    """Return a whole run, or None if it was stopped because one of these expectations could not hold."""
    if scenario.clients or not lines:  # the user's own code may hold a lock or a count when it is cut off
        return run(scenario, seed=seed)
    scenario = scenario.with_seed(seed)
    try:
        return Result.of_run(scenario, simulate(scenario, watch=_Watch(lines)))
    except _CertainMissError:
        return None


class _Watch:
    """Looks at a run now and then, and ends it once an expectation is out of reach."""

    def __init__(self, lines: Sequence[Expectation]) -> None:
        self._lines = lines
        self._bounds: dict[str | None, Bounds] = {}
        self._turns, self._next_look = 0, float(_FEWEST_TURNS_APART)

    def __call__(self, simulation: Simulation) -> None:
        self._turns += 1
        if self._turns < self._next_look:
            return
        self._next_look = self._turns * _GROWTH + _FEWEST_TURNS_APART
        for line in self._lines:
            if line.scope not in self._bounds:
                self._bounds[line.scope] = Bounds(simulation, line.scope)
            if not _can_hold(line, *self._bounds[line.scope].of(line.figure)):
                raise _CertainMissError


def _can_hold(line: Expectation, least: float, most: float) -> bool:
    return line.is_met_by(least) or line.is_met_by(most) or least < line.limit < most


class Bounds:
    """The least and the most that the figures of a source, a step or a whole run can still come to."""

    def __init__(self, simulation: Simulation, scope: str | None) -> None:
        self._recorder = simulation.world.recorder
        self._scenario = scenario = simulation.world.scenario
        self._step = scenario.steps.get(scope or "")
        positions = scenario.flow.positions
        self._is_own_step = np.array(
            [not self._step or scope in (name, *each.blocks) for name, each in positions.items()]
        )
        moments, until = simulation.arrivals.moments, math.inf if scenario.until is None else scenario.until
        counts = (moments >= (scenario.warmup or 0)) & (moments <= until)
        if scope and not self._step:
            counts &= np.array([name == scope for name in scenario.source_names])[simulation.arrivals.sources]
        self._tokens, self._takes_all = int(np.count_nonzero(counts)), not self._step and counts.all()
        # By token number. Both ends stand for the numbers that no token has, which a callback may name.
        self._is_counted = np.concatenate([[False], counts, [False]])

    def of(self, figure: str) -> tuple[float, float]:
        """Return both bounds on a figure's final value. They are 0 and infinity where nothing is known."""
        if (count := self._count_so_far(figure)) is not None:
            return count, math.inf
        if self._step or not self._tokens:  # how many tokens will come to a step is not known
            return 0, math.inf
        if figure in ("completed", "completed_rate"):
            outcomes = self._ended()["outcome"]
            least = int(np.count_nonzero(outcomes == COMPLETED))
            most = self._tokens - (len(outcomes) - least)
            return (least, most) if figure == "completed" else (least / self._tokens, most / self._tokens)
        if figure == "calls_per_token":
            return self.of("calls")[0] / self._tokens, math.inf
        return self._least_percentile(_PERCENTILES[figure]) if figure in _PERCENTILES else 0, math.inf

    def _count_so_far(self, figure: str) -> int | None:
        """Return a count that nothing later can lower, or None if the figure is no such count."""
        _, calls, callbacks = self._recorder.moves()
        match figure:
            case "errored" | "expired" | "cancelled":
                return int(np.count_nonzero(self._ended()["outcome"] == OUTCOMES.index(figure)))
            case "calls":
                return int(np.count_nonzero(self._own(calls)["code"] != CIRCUIT_OPEN))
            case "duplicates":
                calls = self._own(calls)
                if len(late := self._recorder.applied_afterwards()):
                    calls = calls.copy()
                    calls["applied"][np.isin(calls["call"], late)] = APPLIED
                return int(np.count_nonzero(are_duplicates(calls, self._scenario)))
            case "callbacks_refused":
                refused = callbacks.compress(callbacks["status"] != 200)
                return int(np.count_nonzero(self._are_own(refused)))
            case "overdue":
                return len(np.unique(self._own(self._recorder.overdue_visits())["token"]))
        return None

    def _are_own(self, rows: RecordArray) -> NDArray[np.bool_]:
        return np.asarray(self._is_counted.take(rows["token"], mode="clip") & self._is_own_step[rows["step"]])

    def _own(self, rows: RecordArray) -> RecordArray:
        return rows if self._takes_all else rows.compress(self._are_own(rows))

    def _ended(self) -> RecordArray:
        rows = self._own(self._recorder.ended_tokens())
        # A shared count of visits can end a token at a step that it has never visited.
        return rows[:0] if self._step and self._step.visits_counted else rows

    def _least_percentile(self, percent: int) -> float:
        """Return what a percentile of the durations is at least, even if all other tokens take no time."""
        ended = self._ended()
        durations = (ended["finished"] - ended["arrived"])[ended["outcome"] == COMPLETED]
        # The most that can lie at or above it, with one more in case its place is rounded down.
        slowest = self._tokens - (self._tokens - 1) * percent // 100 + (percent < 100)
        return float(np.partition(durations, -slowest)[-slowest]) / SECOND if slowest <= len(durations) else 0
