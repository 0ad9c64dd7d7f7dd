"""A receive step, where executions wait for a valid request or for their deadline."""

from collections import deque
from collections.abc import Callable
from typing import Final

from typing_extensions import override

from flowrig.core.settings import NOTHING
from flowrig.engine.clock import CALLBACKS
from flowrig.engine.steps.base import DeadlineBehaviour
from flowrig.engine.tokens import Execution
from flowrig.engine.world import World
from flowrig.rules.questetra.receive import (
    BUFFERED,
    Decision,
    Form,
    Presence,
    ReceiveTask,
    key_fits,
)
from flowrig.scenario.steps import ReceiveStep
from flowrig.scenario.values import reveal

CANCELLED_VISIT: Final = -1
"""The item of a request that was meant for a cancelled execution, which no later visit may take."""


class ReceiveBehaviour(DeadlineBehaviour):
    """Judges inbound requests, and lets the execution that each is for go on.

    A request names a token. Inside a `for_each` step it goes to the item that has waited longest, unless it
    comes from a modelled caller that knows its own item.
    """

    def __init__(self, world: World, index: int, name: str, step: ReceiveStep) -> None:
        super().__init__(world, index, name, step)
        self.settings = step
        self.task = ReceiveTask(step.items)
        self.on_entered: list[Callable[[Execution], None]] = []
        """The outside callers that each visit sets off."""
        self._has_come = bytearray()  # by token number
        self._waiting: dict[int, Execution] = {}  # by token number, outside any `for_each` step
        self._has_items = bool(world.scenario.flow.loops_around(name))
        self._waiting_items: dict[int, dict[int, Execution]] = {}  # by token number and then by key
        self._items_seen: set[int] = set()
        self._buffer = step.buffer
        if step.buffer and any(item.required for item in step.items.values()):
            world.last_data = {}  # an early request is judged by its token's data, even if that has ended
        self._held: dict[tuple[int, int | None], deque[tuple[int, Form]]] = {}

    @override
    def begin(self, execution: Execution) -> None:
        number = execution.token.number
        try:
            self._has_come[number] = True
        except IndexError:
            self._has_come += bytes(number + 1024)
            self._has_come[number] = True
        if self._has_items:
            self._waiting_items.setdefault(number, {})[execution.key] = execution
            self._items_seen.add(execution.key)
        else:
            self._waiting[number] = execution
        if self._deadline:
            self._start_deadline(execution)
        if self._held:
            self._clock.at(execution.entered, CALLBACKS, self._take_held, (execution, execution.visit))
        for set_off in self.on_entered:
            set_off(execution)

    @override
    def release(self, execution: Execution) -> None:
        if self._deadline:
            self._deadlines.cancel(execution)
        number = execution.token.number
        if not self._has_items:
            del self._waiting[number]
        elif len(items := self._waiting_items[number]) > 1:
            del items[execution.key]
        else:
            del self._waiting_items[number]

    def has_key(self, key: str | None) -> bool:
        """Return whether a request with this API key is let in."""
        return key_fits(reveal(self.settings.api_key or ""), key)

    def request(
        self, number: int, has_key: bool, form: Form, attempt: int = 1, item: int | None = None
    ) -> Decision:
        """Judge, record and carry out one inbound request for a token, or for its item with this key."""
        execution = self._waiting_item(number, item) if self._has_items or item else self._waiting.get(number)
        if execution:
            decision = self.task.judge(has_key, "waiting", form, execution.token.data)
        else:
            decision = self._judge_absent(number, item, has_key, form)
        self._recorder.callback(number, self.index, attempt, self._clock.now, decision)
        if execution and not decision.errors:
            self._carry_out(execution, form)
        return decision

    def _carry_out(self, execution: Execution, form: Form) -> None:
        if form.values:
            execution.token.data = self.task.store(form, execution.token.data)
        if not form.save_only:
            self.release(execution)
            self.visits.leave(execution)

    def _waiting_item(self, number: int, item: int | None) -> Execution | None:
        items = self._waiting_items.get(number, {})
        return next(iter(items.values()), None) if item is None else items.get(item)

    def _judge_absent(self, number: int, item: int | None, has_key: bool, form: Form) -> Decision:
        presence = self._absence(number, item)
        if not (self._buffer and presence == "early"):
            return self.task.judge(has_key, presence, form, NOTHING)
        decision = self.task.judge(has_key, "waiting", form, self._world.data_of(number) or NOTHING)
        if decision.errors:
            return decision
        if self._world.root_of(number):
            self._held.setdefault((number, item), deque()).append((self._clock.now + self._buffer, form))
        return BUFFERED

    def _absence(self, number: int, item: int | None) -> Presence:
        if item == CANCELLED_VISIT:
            return "late"
        if item in self._items_seen if item else number < len(self._has_come) and self._has_come[number]:
            return "late"
        return "early" if 0 < number <= self._world.arrived else "unknown"

    def _take_held(self, visit: tuple[Execution, int]) -> None:
        """Carry out the requests that were held for a visit, oldest first, until one of them ends it."""
        execution, number = visit[0], visit[0].token.number
        for address in ((number, execution.key), (number, None)):
            while address in self._held and self._is_still_waiting(*visit):
                dropped_at, form = self._held[address].popleft()
                if not self._held[address]:
                    del self._held[address]
                if self._clock.now < dropped_at:
                    self._carry_out(execution, form)

    def _is_still_waiting(self, execution: Execution, visit: int) -> bool:
        number = execution.token.number
        waiting = self._waiting_item(number, execution.key) if self._has_items else self._waiting.get(number)
        return waiting is execution and execution.visit == visit
