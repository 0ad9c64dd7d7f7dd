"""Running the back-tests of one recording's models."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Final

from flowrig.calibration.backtest import BackTest, Tally
from flowrig.calibration.inference.observed import Observed
from flowrig.calibration.inference.rounding import rounded
from flowrig.calibration.plans import Model, Planner
from flowrig.calibration.progress import ProgressMeter
from flowrig.core.units import Duration
from flowrig.engine.simulation import simulate
from flowrig.scenario.model import Scenario

_SEEDS: Final = 5
_CALLS_FOR_ALL_SEEDS: Final = 4000
"""A longer recording gets fewer seeds, down to a fifth of them."""
_CLOSE: Final = 0.5
_BISECTIONS: Final = 3


def affordable_seeds(calls: int, most: int = _SEEDS) -> int:
    """Return how many runs to make of a model. A long recording needs few, as it varies less."""
    return max(min(most * _CALLS_FOR_ALL_SEEDS // calls, most), most // _SEEDS)


@dataclass(frozen=True)
class BackTester:
    """Sets runs beside a recording. `client` is the recorded client's `actions` and `timeout`."""

    planner: Planner
    observed: Observed
    client: Mapping[str, Any]
    meter: ProgressMeter

    def closed_loop(self, model: Model) -> Model:
        """Return a model with its back-test, in which the client retries as the model's answers call for."""
        scenario = self.planner.what_if(model, self.client, own_timeouts=True)
        return replace(model, backtest=self._test(scenario))

    def open_loop(self, model: Model) -> Model:
        """Return a model with a back-test in which every recorded call is sent at its recorded time."""
        scenario = self.planner.open_loop(model, self.client["timeout"])
        return replace(model, backtest=self._test(scenario, is_open_loop=True))

    def of_client(self) -> BackTest:
        """Test the client alone, by giving each message its own recorded answers in turn."""
        in_turn = Model.as_recorded(self.planner.loaded, by="attempt")
        return self._test(self.planner.what_if(in_turn, self.client, own_timeouts=True))

    def longest_slowdown(self, tested: list[Model]) -> list[Model]:
        """Return a model whose slowdowns are as long as the back-test allows, where it is what limits them.

        Timeouts hide a slowdown's end, so the truth may lie between a length that passed and one that failed.
        """
        alike = [each for each in tested if _without_lengths(each) == _without_lengths(tested[0])]
        passing = max((each for each in alike if each.passed), key=_lengths, default=None)
        longer = [each for each in alike if passing and _lengths(each) > _lengths(passing)]
        if not (passing and longer):
            return []
        failing = min(longer, key=_lengths)
        for _ in range(_BISECTIONS):
            slowdowns = [
                slowdown | {"for": str(rounded(math.sqrt(one * other)))}
                for slowdown, one, other in zip(
                    passing.target["slowdowns"], _lengths(passing), _lengths(failing), strict=True
                )
            ]
            target = {**passing.target, "slowdowns": slowdowns}
            middle = self.closed_loop(replace(passing, target=target, is_bound=True))
            passing, failing = (middle, failing) if middle.passed else (passing, middle)
        return [] if passing in tested else [passing]

    def _test(self, scenario: Scenario, *, is_open_loop: bool = False) -> BackTest:
        backtest = BackTest.of(self.observed, is_open_loop=is_open_loop)
        while _needs_another_run(backtest.distances, affordable_seeds(len(self.observed))):
            backtest.runs.append(Tally.of_run(simulate(scenario.with_seed(len(backtest.runs)))))
            self.meter.tick()
        return backtest


def _lengths(model: Model) -> list[int]:
    return [Duration.parse(each["for"]) for each in model.target.get("slowdowns", ())]


def _without_lengths(model: Model) -> dict[str, Any]:
    return {**model.target, "slowdowns": [each | {"for": None} for each in model.target.get("slowdowns", ())]}


def _needs_another_run(distances: list[float], seeds: int) -> bool:
    """Stop once two runs agree that a model is good. Chance can spoil one run of it, but hardly several."""
    if len(distances) >= 2 and max(distances) <= _CLOSE:
        return False
    return len(distances) < seeds or (len(distances) < seeds + 2 and 1 < min(distances) < 2)
