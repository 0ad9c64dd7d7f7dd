"""Errored tasks, their restart in batches, and the operator who does it by the clock."""

from collections.abc import Callable, Generator, Sequence
from typing import Final

import simpy

from flowrig.engine.clock import OPERATOR, Clock
from flowrig.engine.deliveries import Delivery, RestartedToken
from flowrig.engine.records import ERRORED
from flowrig.engine.routes import Ending
from flowrig.engine.tokens import Token
from flowrig.engine.world import World
from flowrig.rules.oracle_health import Batch, RestartRefusal, refusal_of
from flowrig.rules.questetra.receive import token_number
from flowrig.scenario.operations import Restart

MOST_RESTARTS: Final = 50_000


class ErroredTasks:
    """The errored tasks and their restart API, for the operator and for outside callers alike.

    A task's ID is its token's number, so restarting an ID restarts all the errored tasks of that token.
    """

    def __init__(self, world: World) -> None:
        self._world, self._scenario, self._clock = world, world.scenario, world.clock
        self.most_restarts = MOST_RESTARTS + 1
        """How often anyone may still restart a token. Without outside callers, it is the operator's limit."""
        self._failed: dict[int, Delivery] = {}
        self._also_failed: dict[int, list[Delivery]] = {}  # few tokens have several, and lists take room
        self._batch_ends: dict[int, simpy.Event] = {}
        self.batches: list[Batch] = []
        self.on_error: Callable[[Token], None] = lambda token: None

    def __len__(self) -> int:
        return len(self._failed)

    def __contains__(self, number: int) -> bool:
        return number in self._failed

    def add(self, delivery: Delivery) -> None:
        """Keep the visit of a delivery that has ended in error, unless that is sure to be its token's end."""
        execution = delivery.execution
        token = execution.token
        if token.restarts >= self.most_restarts and execution.scope is None:  # a block may yet be left
            execution.step.record_open(execution, self._world.recorder)
            execution.work = None
            Ending(self._world, ERRORED, execution.step.index).enter(execution)
            return
        if self._failed.setdefault(token.number, delivery) is not delivery:
            self._also_failed.setdefault(token.number, []).append(delivery)
        self.on_error(token)

    def discard(self, delivery: Delivery) -> None:
        """Forget an errored task, whose visit has been cancelled."""
        number = delivery.execution.token.number
        others = self._also_failed.get(number)
        if not others:
            del self._failed[number]
        elif self._failed[number] is delivery:
            self._failed[number] = others.pop(0)
        else:
            others.remove(delivery)
        if not others:
            self._also_failed.pop(number, None)

    def is_errored(self, task_id: str) -> bool:
        """Return whether an ID names a token that has an errored task."""
        return token_number(task_id) in self._failed

    def restart(self, task_ids: Sequence[str]) -> Batch | RestartRefusal:
        """Restart all of these tasks as one batch, or none of them. A repeated ID counts once."""
        if refusal := refusal_of(task_ids, self.is_errored):
            return refusal
        numbers = dict.fromkeys(map(token_number, task_ids))
        batch = Batch(len(self.batches) + 1, self._clock.now, len(numbers))
        self.batches.append(batch)
        for number in numbers:
            tasks = [self._failed.pop(number), *self._also_failed.pop(number, ())]
            self._count_restart(tasks[0].execution.token)
            restarted = RestartedToken(batch, len(tasks))
            for delivery in tasks:
                delivery.step.restart(delivery, restarted)
        return batch

    def settle(self, token: Token, restarted: RestartedToken, error: str | None) -> None:
        """Note that a restarted task has ended, and with what error if it has failed again."""
        restarted.tasks_left -= 1
        restarted.error = restarted.error or error
        if not restarted.tasks_left:
            batch = restarted.batch
            batch.settle(token.number, self._clock.now, restarted.error)
            if batch.finished is not None and batch.number in self._batch_ends:
                self._batch_ends.pop(batch.number).succeed()

    def end_of(self, batch: Batch) -> simpy.Event:
        """Return an event for the moment at which every task of a batch is settled."""
        return self._batch_ends.setdefault(batch.number, self._clock.event())

    def _count_restart(self, token: Token) -> None:
        token.restarts += 1
        if token.restarts > MOST_RESTARTS:
            problem = f"token {token.number} is past the limit of {MOST_RESTARTS:,} restarts"
            raise self._scenario.error(("restart", "max_restarts"), f"{problem}; allow fewer, or set until")


class Operator:
    """Restarts the errored tasks at each multiple of an interval, in the order of their tokens."""

    def __init__(self, clock: Clock, tasks: ErroredTasks, settings: Restart) -> None:
        self._clock, self._tasks, self._settings = clock, tasks, settings
        self._due: dict[int, Token] = {}
        self._has_work = clock.event()
        tasks.on_error = self._notice
        clock.process(self._work())

    def _notice(self, token: Token) -> None:
        if token.restarts < self._settings.max_restarts:
            self._due[token.number] = token
            if not self._has_work.triggered:
                self._has_work.succeed()

    def _work(self) -> Generator[simpy.Event, object, None]:
        clock, settings = self._clock, self._settings
        while True:
            if not self._due:
                self._has_work = clock.event()
                yield self._has_work
            yield clock.next_tick(0, settings.every, OPERATOR)
            taken, self._due = self._due, {}
            tokens = [taken[number] for number in sorted(taken) if self._may_restart(taken[number])]
            for first in range(0, len(tokens), settings.batch_size):
                batch = self._submit(tokens[first : first + settings.batch_size])
                if batch and settings.gap is not None and first + settings.batch_size < len(tokens):
                    yield self._tasks.end_of(batch)
                    yield clock.reach(clock.now + settings.gap, OPERATOR)

    def _may_restart(self, token: Token) -> bool:
        """Return False for a task that has been restarted or cancelled since the operator listed it."""
        return token.number in self._tasks and token.restarts < self._settings.max_restarts

    def _submit(self, tokens: list[Token]) -> Batch | None:
        outcome = self._tasks.restart([str(token.number) for token in tokens if self._may_restart(token)])
        return outcome if isinstance(outcome, Batch) else None
