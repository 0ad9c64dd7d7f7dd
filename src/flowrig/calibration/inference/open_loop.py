"""Sending recorded calls, retries and all, to a trial service at their recorded times.

No answer changes what is sent next, so each call's modelled duration can be set beside its recorded one.
"""

from functools import cache
from typing import Any, Final, NamedTuple

import numpy as np

from flowrig.calibration.inference.rounding import period
from flowrig.core.arrays import Floats, Ints, Mask
from flowrig.core.units import MILLISECOND, Duration
from flowrig.engine.simulation import simulate
from flowrig.scenario.loading import load
from flowrig.scenario.model import Scenario
from flowrig.scenario.targets import STALL, Target

_AS_GOOD: Final = 20
"""A trial is the best one's rival if its deviance is higher by no more than that of so many usual calls."""
_OVERHEAD: Final = 2 * MILLISECOND
"""Added to both sides, so that a millisecond's rounding is no great error in a quick call."""


class Disturbance(NamedTuple):
    """A period in which work took `factor` times as long or, without one, in which requests were held."""

    begins: int
    ends: int
    factor: float | None


class ServerPool(NamedTuple):
    """How a service gets through its work."""

    servers: int | None
    """None where no call ever waits for another."""
    work: float
    """The mean microseconds that one request takes."""
    disturbances: tuple[Disturbance, ...] = ()

    def resized(self, servers: int) -> "ServerPool":
        """Return a pool of another size that gets as much done while it is slowed down."""
        scale = servers / (self.servers or servers)
        slower = (
            each._replace(factor=each.factor and round(each.factor * scale, 2)) for each in self.disturbances
        )
        return ServerPool(servers, self.work, tuple(slower))

    def settings(self) -> dict[str, Any]:
        """Return a target's `capacity`, `slowdowns` and stalls, as far as there are any."""
        periods = [
            (period(begins, ends), factor)
            for begins, ends, factor in sorted(self.disturbances, key=lambda each: each.begins)
        ]
        settings = {
            "capacity": self.servers and {"servers": self.servers},
            "slowdowns": [each | {"factor": factor} for each, factor in periods if factor],
            "outages": [each | {"status": STALL} for each, factor in periods if not factor],
        }
        return {name: value for name, value in settings.items() if value}


class OpenLoop:
    """Some recorded calls that the service worked on, ready to be run against one trial after another."""

    def __init__(self, starts: Ints, durations: Ints, censored: Mask) -> None:
        self.starts, self.durations, self.censored = starts, durations, censored
        # The search runs hundreds of trials, so the arrivals are not validated for each.
        source = _template().arrivals[0].model_copy(update={"at": starts})
        self._scenario = _template().model_copy(update={"arrivals": (source,)})
        self._known: dict[ServerPool, float] = {}

    def deviances(self, workers: ServerPool) -> Floats:
        """Return how far each call's duration is from the trial's, as a gamma deviance that spares outliers.

        Work takes its mean time, so that like trials score alike. A call that timed out is matched by any
        duration that is at least as long.
        """
        target = Target.model_validate(workers.settings() | {"latency": str(Duration(round(workers.work)))})
        calls = simulate(self._scenario.model_copy(update={"targets": {"service": target}})).attempts
        ratios = (self.durations + _OVERHEAD) / (calls["finished"] - calls["sent"] + _OVERHEAD)
        ratios[self.censored & (ratios < 1)] = 1
        return np.asarray(np.log1p(2 * (ratios - np.log(ratios) - 1)))

    def deviance(self, workers: ServerPool) -> float:
        """Return the sum of the deviances."""
        if workers not in self._known:
            self._known[workers] = float(self.deviances(workers).sum())
        return self._known[workers]

    def margin(self, best: ServerPool) -> float:
        """Return the highest deviance that still rivals the best trial's."""
        return self.deviance(best) * (1 + _AS_GOOD / max(int((~self.censored).sum()), 1)) + 1e-9


@cache
def _template() -> Scenario:
    step = {"type": "endpoint", "target": "service", "timeout": "3650d", "actions": {"200": "success"}}
    return load({"arrivals": {"at": ["0s"]}, "steps": {"send": step}, "targets": {"service": {}}})
