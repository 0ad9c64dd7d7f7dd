"""Choosing a token's way out of a step, and the places other than steps to which a way can lead."""

from collections.abc import Callable, Mapping
from typing import Final, Protocol

from flowrig.engine.records import COMPLETED, EXPIRED, OUTCOMES
from flowrig.engine.scopes import leave_blocks
from flowrig.engine.tokens import Execution
from flowrig.engine.world import World
from flowrig.rules.questetra.items import NumericItem
from flowrig.scenario.routes import END, EXPIRE, STAY, Route


class Place(Protocol):
    """A step, the end of a branch or of the token, or a way out of a block."""

    def enter(self, execution: Execution) -> None:
        """Take an execution whose last visit has ended."""


Exit = tuple[int, Place]
"""The number of a transition in the records, and the place to which it leads."""
Chooser = Callable[[Execution], Exit]


class _Nowhere:
    def enter(self, execution: Execution) -> None:
        """Leave the execution where it is."""


NOWHERE: Final[Place] = _Nowhere()
"""Where the route `stay` leads."""


class OnlyExit:
    """The chooser of a route that always leads to the same place."""

    def __init__(self, way_out: Exit) -> None:
        self.way_out = way_out

    def __call__(self, execution: Execution) -> Exit:
        """Return the one way out."""
        return self.way_out


class Router:
    """Turns the routes of each step into functions."""

    def __init__(self, world: World, steps: Mapping[str, Place]) -> None:
        self._world, self._steps, self._flow = world, steps, world.scenario.flow
        self._indexes = {name: index for index, name in enumerate(steps)}
        self._choosers: dict[str, dict[str, Chooser]] = {}
        receivers = world.scenario.receivers.values()
        self._numeric_items = frozenset(
            name for step in receivers for name, item in step.items.items() if isinstance(item, NumericItem)
        )

    def choosers(self, step: str) -> dict[str, Chooser]:
        """Return a function for each route of a step, by the name that `Flow.routes` gives it.

        The route of an `end` step is `next`. A step without an `on_error` of its own gets that of the
        innermost block around it that has one.
        """
        if step not in self._choosers:
            routes = self._flow.routes(step)
            choosers = {setting: self._chooser(step, setting, route) for setting, route in routes.items()}
            if outcome := self._flow.steps[step].ends_as:
                choosers["next"] = OnlyExit(self._ending(step, "outcome", outcome, OUTCOMES.index(outcome)))
            elif "on_error" not in choosers and (escalation := self._escalation(step)):
                choosers["on_error"] = OnlyExit(escalation)
            self._choosers[step] = choosers
        return self._choosers[step]

    def first_of(self, steps: Mapping[str, object]) -> Place:
        """Return the step at which a branch begins."""
        return self._steps[next(iter(steps))]

    def _chooser(self, step: str, setting: str, route: Route) -> Chooser:
        if isinstance(route, str):
            return OnlyExit(self._exit(step, setting, route))
        if isinstance(route, Mapping):
            exits = [self._exit(step, f"{setting}: drawn, {share}", place) for place, share in route.items()]
            draw = self._world.streams.choice(f"steps.{step}.{setting}", route.values())
            return lambda execution: exits[draw(execution.key)]
        branches = [
            (branch, self._exit(step, f"{setting}: {branch.describe()}", branch.to)) for branch in route
        ]
        otherwise = self._exit(step, f"{setting}: no condition held", self._flow.default_of(step, setting))

        def by_conditions(execution: Execution) -> Exit:
            data = execution.data
            for branch, way_out in branches:
                if branch.holds(data, self._numeric_items):
                    return way_out
            return otherwise

        return by_conditions

    def _exit(self, step: str, rule: str, to: str) -> Exit:
        depth = self._depth(step)
        if to == EXPIRE or (to == END and not depth):
            return self._ending(step, rule, to, EXPIRED if to == EXPIRE else COMPLETED)
        way = self._world.recorder.way(rule, to)
        if to == STAY:
            return way, NOWHERE
        if to == END:
            return way, _BranchEnd()
        return way, self._out_of_blocks(step, depth - self._depth(to), to, self._steps[to])

    def _ending(self, step: str, rule: str, to: str, outcome: int) -> Exit:
        ending = Ending(self._world, outcome, self._indexes[step])
        return self._world.recorder.way(rule, to), self._out_of_blocks(step, self._depth(step), to, ending)

    def _out_of_blocks(self, step: str, levels: int, to: str, place: Place) -> Place:
        if not levels:
            return place
        recorder = self._world.recorder
        left = recorder.way(f"left at {step}", to)
        return _WayOut(levels, left, recorder.way(f"{step} left the block", None), OnlyExit((left, place)))

    def _escalation(self, step: str) -> Exit | None:
        recorder = self._world.recorder
        for levels, block in enumerate(reversed(self._flow.positions[step].blocks), start=1):
            if "on_error" in self._flow.routes(block):
                left, cancelled = recorder.way("error", block), recorder.way(f"error at {step}", None)
                return left, _WayOut(levels, left, cancelled, self.choosers(block)["on_error"])
        return None

    def _depth(self, step: str) -> int:
        return len(self._flow.positions[step].blocks)


class Ending:
    """Ends a token, whose root execution has come here."""

    def __init__(self, world: World, outcome: int, step: int) -> None:
        self._world, self._outcome, self._step = world, outcome, step

    def enter(self, execution: Execution) -> None:
        """Write the token's row, and let go of it."""
        world, token = self._world, execution.token
        world.recorder.token(token, world.clock.now, self._outcome, self._step)
        world.roots[token.number] = None
        if world.last_data is not None:
            world.last_data[token.number] = token.data


class _BranchEnd:
    """Ends one branch or item, and tells its block if that can now go on or start another."""

    def enter(self, execution: Execution) -> None:
        scope = execution.scope
        assert scope
        del scope.running[execution]
        scope.needed -= 1
        if not scope.needed or scope.started < scope.count:
            scope.owner.step.inner_ended(scope)


class _WayOut:
    """Leaves some blocks, and then takes a route from the outermost of them."""

    def __init__(self, levels: int, left: int, cancelled: int, then: Chooser) -> None:
        self._levels, self._left, self._cancelled, self._then = levels, left, cancelled, then

    def enter(self, execution: Execution) -> None:
        outer = leave_blocks(execution, self._levels, self._left, self._cancelled)
        outer.step.visits.leave(outer, self._then(outer))
