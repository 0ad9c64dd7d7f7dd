"""What every step does with an execution: let it in, record its visit, and send it on."""

from typing import TYPE_CHECKING, Any

from flowrig.engine.clock import NORMAL
from flowrig.engine.routes import Chooser, Exit, OnlyExit, Place
from flowrig.engine.tokens import NEVER, NO_VISIT, Execution
from flowrig.engine.world import World
from flowrig.scenario.steps.base import Step

if TYPE_CHECKING:
    from flowrig.engine.steps.base import Behaviour


class Visits:
    """The visits to one step. It is the place to which routes lead, and it keeps to `max_visits`.

    This is one class for all types of step, since Python is far quicker where it always meets the same.
    """

    def __init__(self, world: World, behaviour: "Behaviour", step: Step) -> None:
        self._clock, self._recorder, self._numbers = world.clock, world.recorder, world.recorder.visit_numbers
        self._behaviour, self._index, self._begin = behaviour, behaviour.index, behaviour.begin
        self._max_visits, self._counted = step.max_visits, step.visits_counted
        self._counts_by_key: dict[int, int] = {}

    def connect(self, choosers: dict[str, Chooser]) -> None:
        """Take the step's routes, once all the places to which they lead exist."""
        self._choosers, self._next = choosers, choosers["next"]
        self._only_next = self._next.way_out if isinstance(self._next, OnlyExit) else None

    def enter(self, execution: Execution) -> None:
        """Begin a visit, unless the execution has used up the step's `max_visits`."""
        if self._max_visits and not self._count(execution):
            self._turn_away(execution)
            return
        execution.step = self._behaviour
        execution.visit = next(self._numbers)
        execution.entered = self._clock.now
        execution.deadline = NEVER
        begin = self._begin  # as `self._begin(...)`, Python would look for a method each time
        begin(execution)

    def enter_without_work(self, execution: Execution) -> None:
        """Begin a token's first visit, whose work the caller takes care of."""
        if self._max_visits:
            self._count(execution)
        execution.step, execution.visit = self._behaviour, next(self._numbers)
        execution.entered = self._clock.now

    def leave(self, execution: Execution, way_out: Exit | None = None) -> None:
        """End a visit that holds nothing any more, and send the execution on, by default along `next`."""
        way, place = way_out or self._only_next or self._next(execution)
        self._recorder.visit(execution, self._index, self._clock.now, way)
        place.enter(execution)

    def _count(self, execution: Execution) -> bool:
        """Count one more visit and return True, or return False if `max_visits` allows none."""
        if self._is_used_up(execution):
            return False
        counts, key = self._counts(execution)
        counts[key] = counts.get(key, 0) + 1
        return True

    def _is_used_up(self, execution: Execution) -> bool:
        if not self._max_visits:
            return False
        counts, key = self._counts(execution)
        return counts.get(key, 0) >= self._max_visits

    def _counts(self, execution: Execution) -> tuple[dict[Any, int], object]:
        """Return the counts among which an execution's visits are kept, and its key in them."""
        if (count := self._counted) is None:
            return self._counts_by_key, execution.key
        scope = execution.scope
        while scope and scope.owner.step.name != count.per:
            scope = scope.owner.scope
        assert scope
        if scope.visits is None:
            scope.visits = {}
        return scope.visits, count.with_ or self._behaviour.name

    def _turn_away(self, execution: Execution) -> None:
        """Follow `on_max_visits`, in a loop, since a chain of such routes can be long."""
        place: Place = self
        while isinstance(place, Visits) and place._is_used_up(execution):
            _, place = place._choosers["on_max_visits"](execution)
        if execution.scope is None:
            place.enter(execution)
        else:  # through the clock, or a branch that ends at once could make its block recurse
            execution.step, execution.visit = self._behaviour, NO_VISIT
            self._clock.at(self._clock.now, NORMAL, _go_on, (place, execution))


def _go_on(move: tuple[Place, Execution]) -> None:
    place, execution = move
    if not execution.is_cancelled:
        place.enter(execution)
