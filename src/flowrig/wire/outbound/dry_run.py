"""A dry run in virtual time before a live run, so that a run that would exceed a cap sends nothing."""

from collections.abc import Mapping
from functools import partial
from typing import Final

from flowrig.core.errors import Problem, ScenarioError
from flowrig.core.units import MILLISECOND, Duration
from flowrig.engine.calls import APPLIED, Call, Reply
from flowrig.engine.clock import NORMAL
from flowrig.engine.simulation import Simulation
from flowrig.engine.world import World
from flowrig.scenario.model import Scenario
from flowrig.scenario.steps import EndpointStep
from flowrig.wire.outbound.caps import CallMeter, OverCapError
from flowrig.wire.outbound.live import Live
from flowrig.wire.outbound.requests import steps_calling

_QUICK_ANSWER: Final = 20 * MILLISECOND


def dry_run(scenario: Scenario, servers: Mapping[str, Live], speed: float) -> None:
    """Raise ScenarioError if the run exceeds a cap even in the best case, where every live call succeeds."""
    wall = _WallTime(speed)
    makers = {name: partial(_SuccessfulTarget, live=live, wall=wall) for name, live in servers.items()}
    try:
        Simulation(scenario, makers).run()
    except OverCapError as error:
        message = f"nothing was sent, since the run would {error}"
        raise ScenarioError(Problem(message, file=scenario.file)) from None


def _usual_success(step: EndpointStep) -> int:
    """Return the lowest status that is a success. A row such as `402: {to: refund}` is the exception."""
    statuses = (
        code for codes, row in step.actions.items() if row.action == "success" for code in codes.members
    )
    return min((code for code in statuses if code >= 200), default=200)


class _WallTime:
    """Estimates the wall clock, on which only the time with no call in flight is sped up."""

    def __init__(self, speed: float) -> None:
        self._speed, self._skipped, self._busy_until = speed, 0.0, 0

    def at_call(self, sent: int, answered: int) -> float:
        self._skipped += max(sent - self._busy_until, 0) * (1 - 1 / self._speed)
        self._busy_until = max(self._busy_until, answered)
        return sent - self._skipped


class _SuccessfulTarget:
    """Takes a live server's place, counts each call against the caps, and answers with success."""

    def __init__(self, world: World, name: str, live: Live, wall: _WallTime) -> None:
        self._clock, self._meter, self._wall = world.clock, CallMeter(live), wall
        scenario = world.scenario
        latency = world.streams.timing(
            f"targets.{name}.latency", scenario.targets[name].latency or Duration(_QUICK_ANSWER)
        )
        self._replies = {
            step_name: Reply(_usual_success(step), APPLIED, latency)
            for step_name, step in steps_calling(scenario, name).items()
        }

    def receive(self, call: Call) -> bool:
        call.reply = self._replies[call.caller.name]
        done = min(call.sent + call.reply.latency(call.key), call.gives_up - 1)
        self._meter.count(call.number, call.sent, self._wall.at_call(call.sent, done))
        self._clock.at(done, NORMAL, self._answer, call)
        return True

    def _answer(self, call: Call) -> None:
        self._meter.in_flight.remove(call.number)
        call.caller.applied(call, APPLIED)
        call.caller.answered(call, call.reply)
