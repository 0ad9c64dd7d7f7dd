"""The steps that hold nothing: `delay`, which only takes time, and `end`."""

from typing_extensions import override

from flowrig.engine.clock import NORMAL
from flowrig.engine.steps.base import Behaviour
from flowrig.engine.tokens import Execution
from flowrig.engine.world import World
from flowrig.scenario.steps import DelayStep


class DelayBehaviour(Behaviour):
    """Keeps each execution for a drawn time."""

    def __init__(self, world: World, index: int, name: str, step: DelayStep) -> None:
        super().__init__(world, index, name, step)
        self._duration = world.streams.timing(f"steps.{name}.duration", step.duration)
        self._when_due = self._finish  # bound once, not for each of the many that wait

    @override
    def begin(self, execution: Execution) -> None:
        self._clock.at(execution.entered + self._duration(execution.key), NORMAL, self._when_due, execution)

    def _finish(self, execution: Execution) -> None:
        if not execution.is_cancelled:
            self.visits.leave(execution)


class EndBehaviour(Behaviour):
    """Ends the token at once. Nothing follows it, so it need not go through the clock."""

    @override
    def begin(self, execution: Execution) -> None:
        self.visits.leave(execution)
