"""The base of every step's behaviour, and of those that have a deadline."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from flowrig.engine.records import OPEN, UNFINISHED, Recorder
from flowrig.engine.routes import NOWHERE, Router
from flowrig.engine.timers import Timers
from flowrig.engine.tokens import NEVER, NO_VISIT, Execution, Scope
from flowrig.engine.visits import Visits
from flowrig.engine.world import World
from flowrig.rules.questetra.deadline import capped_from
from flowrig.scenario.steps.base import Step, StepWithDeadline


class Unended(NamedTuple):
    """How a token that has not ended stands, for its row."""

    finished: int
    outcome: int
    step: int


class Behaviour(ABC):
    """The running form of one step. A subclass has `begin`, and `release` if a visit holds anything."""

    def __init__(self, world: World, index: int, name: str, step: Step) -> None:
        self.index, self.name = index, name
        self._world, self._clock, self._recorder = world, world.clock, world.recorder
        self.visits = Visits(world, self, step)

    def connect(self, router: Router) -> None:
        """Take the step's routes, once all the places to which they lead exist."""
        self._choosers = router.choosers(self.name)
        self.visits.connect(self._choosers)

    @abstractmethod
    def begin(self, execution: Execution) -> None:
        """Start the work of a visit. It must end through the clock, so that loops never recurse."""

    def release(self, execution: Execution) -> None:  # noqa: B027 - a plain wait holds nothing
        """Give up all that a visit holds, such as timers and workers, because it is cut short."""

    def close_visit(self, execution: Execution, way: int) -> None:
        """Cut a visit short, without sending its execution anywhere."""
        self.release(execution)
        self._recorder.visit(execution, self.index, self._clock.now, way)

    def cancel(self, execution: Execution, way: int) -> None:
        """End whatever a cancelled execution is doing here."""
        if execution.visit != NO_VISIT:
            self.close_visit(execution, way)

    def scope_of(self, execution: Execution) -> Scope | None:
        """Return the scope in which an execution at a block has started others."""
        return None

    def inner_ended(self, scope: Scope) -> None:
        """Leave a block whose scope needs no more executions to end, or else start those that wait."""
        raise TypeError(f"{self.name} is not a block")

    def record_open(self, execution: Execution, recorder: Recorder) -> Unended:
        """Write the rows of a visit that has not ended, and return how its token stands."""
        recorder.visit(execution, self.index, NEVER, OPEN)
        return Unended(NEVER, UNFINISHED, self.index)


class DeadlineBehaviour(Behaviour):
    """A step at which an execution can be overdue. Its `release` must cancel the deadline's timer."""

    def __init__(self, world: World, index: int, name: str, step: StepWithDeadline) -> None:
        super().__init__(world, index, name, step)
        self._epoch = world.epoch
        self._deadline = step.deadline and step.deadline.rule(world.scenario.zone)
        self._deadlines = Timers(world.clock, self._miss_deadline)
        self._fixed_wait = (step.deadline and step.deadline.fixed_wait) or 0
        # Until this moment, the commonest kind of deadline needs no calendar.
        uncapped = capped_from(world.scenario.zone) - world.epoch - self._fixed_wait
        self._is_fixed_until = uncapped if self._fixed_wait else NEVER

    def _start_deadline(self, execution: Execution) -> None:
        if execution.entered < self._is_fixed_until:
            execution.deadline = due = execution.entered + self._fixed_wait
            self._deadlines.start(due, execution)
            return
        assert self._deadline
        token, now, epoch = execution.token, execution.entered, self._epoch
        try:
            moment = self._deadline(epoch + now, epoch + token.arrived, token.data)
        except ValueError as error:
            self._refuse_data(execution, "deadline", error)
            return
        if moment is not None:
            execution.deadline = due = moment - epoch
            self._deadlines.start(due if due > now else now, execution)

    def _refuse_data(self, execution: Execution, setting: str, error: ValueError) -> None:
        message = f"token {execution.token.number}: {error}"
        self._world.on_mistake(self._world.scenario.error(("steps", self.name, setting), message))

    def _miss_deadline(self, execution: Execution) -> None:
        self._recorder.overdue(execution)
        way, place = self._choosers["on_deadline"](execution)
        if place is not NOWHERE:
            self._time_out(execution)
            self.visits.leave(execution, (way, place))

    def _time_out(self, execution: Execution) -> None:
        """Give up the work of a visit that its deadline ends."""
        self.release(execution)
