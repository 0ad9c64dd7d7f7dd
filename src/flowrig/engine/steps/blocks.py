"""The `parallel` and `for_each` steps, which start further executions and wait for them."""

from typing_extensions import override

from flowrig.engine.clock import NORMAL
from flowrig.engine.records import ERRORED, OPEN, STUCK, UNFINISHED, Recorder
from flowrig.engine.routes import Router
from flowrig.engine.scopes import cancel_scopes
from flowrig.engine.steps.base import DeadlineBehaviour, Unended
from flowrig.engine.tokens import NEVER, NO_VISIT, Execution, Scope
from flowrig.engine.world import World
from flowrig.scenario.flow import MOST_NESTED_REPETITIONS, too_many_repetitions
from flowrig.scenario.steps import Block, ForEachStep, ParallelStep
from flowrig.scenario.steps.blocks import parse_repetitions
from flowrig.scenario.values import Drawn

_MANY_ITEMS = 100


class BlockBehaviour(DeadlineBehaviour):
    """What both kinds of block do. The `work` of a visit is its scope."""

    def __init__(self, world: World, index: int, name: str, step: Block) -> None:
        super().__init__(world, index, name, step)
        self._bodies = step.bodies().values()
        self._not_needed = world.recorder.way(f"wait_for of {name}", None)
        self._too_late = world.recorder.way(f"deadline of {name}", None)

    @override
    def connect(self, router: Router) -> None:
        super().connect(router)
        self._first_steps = [router.first_of(body.steps) for body in self._bodies]

    @override
    def scope_of(self, execution: Execution) -> Scope | None:
        return None if execution.visit == NO_VISIT else execution.work

    @override
    def inner_ended(self, scope: Scope) -> None:
        if scope.needed:
            self._start_more(scope)
            return
        execution = scope.owner
        if scope.running:
            cancel_scopes([scope], self._not_needed)
        self.release(execution)
        self.visits.leave(execution)

    @override
    def release(self, execution: Execution) -> None:
        if self._deadline:
            self._deadlines.cancel(execution)
        scope, execution.work = execution.work, None
        scope.needed = 0
        scope.running.clear()

    @override
    def record_open(self, execution: Execution, recorder: Recorder) -> Unended:
        running = (each for each in execution.work.running if each.visit != NO_VISIT)
        inner = [each.step.record_open(each, recorder) for each in running]
        errored = [each for each in inner if each.outcome == ERRORED]
        recorder.visit(execution, self.index, NEVER, STUCK if errored else OPEN)
        return max(errored) if errored else next(iter(inner), Unended(NEVER, UNFINISHED, self.index))

    @override
    def _time_out(self, execution: Execution) -> None:
        cancel_scopes([execution.work], self._too_late)
        self.release(execution)

    def _start_more(self, scope: Scope) -> None:
        """Start whatever has been waiting for another execution to end."""


class ParallelBehaviour(BlockBehaviour):
    """Starts an execution in each branch."""

    def __init__(self, world: World, index: int, name: str, step: ParallelStep) -> None:
        super().__init__(world, index, name, step)
        self._needed = step.needed

    @override
    def begin(self, execution: Execution) -> None:
        width = execution.scope.width if execution.scope else 1
        execution.work = scope = Scope(execution, self._needed, width, {})
        if self._deadline:
            self._start_deadline(execution)
        for first_step in self._first_steps:
            if scope.needed:  # an end step at the start of a branch has left the block already
                first_step.enter(scope.start(execution.key, execution.index))


class ForEachBehaviour(BlockBehaviour):
    """Starts an execution for each item, as far as its `concurrency` allows."""

    def __init__(self, world: World, index: int, name: str, step: ForEachStep) -> None:
        super().__init__(world, index, name, step)
        self._count, self._concurrency = step.count, step.concurrency or MOST_NESTED_REPETITIONS
        self._item_key = world.streams.item_key
        if isinstance(step.count, Drawn):
            self._options = list(map(parse_repetitions, step.count.one_of))
            self._draw = world.streams.choice(f"steps.{name}.count", step.count.one_of.values())

    @override
    def begin(self, execution: Execution) -> None:
        width = execution.scope.width if execution.scope else 1
        count = self._count_for(execution, width)
        execution.work = scope = Scope(execution, count, width * count, {}, count)
        if scope.width > self._world.widest:
            self._world.widest = scope.width
        if self._deadline:
            self._start_deadline(execution)
        if count > _MANY_ITEMS:  # many such tokens could fill memory between two of the clock's checks
            self._clock.checkpoint()
        if count:
            self._start_more(scope)
        else:
            self._clock.at(execution.entered, NORMAL, self._finish_empty, scope)

    @override
    def _start_more(self, scope: Scope) -> None:
        (first_step,), key, item_key = self._first_steps, scope.owner.key, self._item_key
        while scope.needed and scope.started < scope.count and len(scope.running) < self._concurrency:
            scope.started = index = scope.started + 1
            first_step.enter(scope.start(item_key(key, index), index))

    def _finish_empty(self, scope: Scope) -> None:
        if scope.owner.work is scope:  # a deadline or a cancellation may have come first
            self.inner_ended(scope)

    def _count_for(self, execution: Execution, width: int) -> int:
        """Return the number of items. A data item that has several values stands for that many."""
        try:
            if isinstance(self._count, int):
                count = self._count
            elif isinstance(self._count, str):
                value = execution.token.data.get(self._count, "")
                count = parse_repetitions(len(value) if isinstance(value, tuple) else value)
            else:
                count = self._options[self._draw(execution.key)]
            if width * count > MOST_NESTED_REPETITIONS:
                raise ValueError(too_many_repetitions(width * count))
        except ValueError as error:
            self._refuse_data(execution, "count", error)
            return 0
        return count
