"""The modelled outside callers of a receive step."""

from dataclasses import dataclass
from functools import lru_cache

from flowrig.engine.clock import CALLBACKS
from flowrig.engine.steps.receive import CANCELLED_VISIT, ReceiveBehaviour
from flowrig.engine.tokens import Execution
from flowrig.engine.values import values_for
from flowrig.engine.world import World
from flowrig.rules.questetra.deadline import ENTERED
from flowrig.rules.questetra.items import Data, FileItem, FileName, Value, values_in
from flowrig.rules.questetra.receive import ID_PARAMETER, KEY_PARAMETER, Form, Parameters, token_number
from flowrig.rules.retry import NO_COUNTS, RETRY, ActionTable, RowCounts
from flowrig.scenario.steps import Callback
from flowrig.scenario.templates import fill, names_in
from flowrig.scenario.values import Drawn, reveal

_CallbackRequest = tuple[int | None, bool, Form]
"""The token that a request names if that is not its own, whether it has the API key, and its form."""


@dataclass(slots=True)
class CallbackInProgress:
    """One request of a caller that has an action table, with its retry state."""

    number: int
    item: int | None
    key: int
    request: _CallbackRequest
    used: RowCounts = NO_COUNTS
    attempt: int = 0
    wait: int = 0


class CallbackSender:
    """One modelled caller, which sends a request some time after each event that sets it off."""

    def __init__(self, world: World, step: ReceiveBehaviour, position: int, callback: Callback) -> None:
        name, streams, flow = f"steps.{step.name}.callbacks.{position}", world.streams, world.scenario.flow
        self._clock, self._step, self._callback = world.clock, step, callback
        self._when_due = self._send  # bound once, not for each of the many that wait
        self._chance = float(callback.chance)
        self._draw_chance = streams.fraction(f"{name}.chance")
        self._after = streams.timing(f"{name}.after", callback.after)
        self._jitter = streams.fraction(f"{name}.jitter")
        self._values = values_for(streams, f"{name}.form", callback.form)
        self._templates = [key for key, value in callback.form.items() if any(names_in(value))]
        self._read = lru_cache(maxsize=1024)(self._read_afresh)
        is_fixed = not (self._templates or any(isinstance(value, Drawn) for value in callback.form.values()))
        self._same_for_all = self._read(tuple(self._values(0).values())) if is_fixed else None
        may_retry = any(row.action == "retry" for row in callback.actions.values())
        self._table = ActionTable(callback.actions) if may_retry else None
        loops = flow.loops_around(step.name)
        origin = step.name if callback.from_ == ENTERED else callback.from_
        self._answers_visit = (
            origin in flow.steps and flow.positions[origin].where[:-1] == flow.positions[step.name].where[:-1]
        )
        """Whether it is set off in the receive step's own branch, and so is for that execution alone."""
        self._knows_item = bool(loops) and origin in flow.steps and flow.loops_around(origin) == loops

    def set_off(self, execution: Execution) -> None:
        """Schedule a request for an execution's token, unless chance has it that none is sent."""
        if self._chance == 1 or self._draw_chance(execution.key) < self._chance:
            clock, after = self._clock, self._after
            clock.at(clock.now + after(execution.key), CALLBACKS, self._when_due, execution)

    def _send(self, execution: Execution) -> None:
        request = named, has_key, form = self._same_for_all or self._own_request(execution)
        number = execution.token.number if named is None else named
        item = self._item_of(execution) if execution.scope and number == execution.token.number else None
        if self._table:
            self._try(CallbackInProgress(number, item, execution.key, request))
        else:
            self._step.request(number, has_key, form, 1, item)

    def _item_of(self, execution: Execution) -> int | None:
        """Return the item that a request is for, if the execution that set it off runs in a block."""
        if execution.is_cancelled and self._answers_visit:
            return CANCELLED_VISIT
        return execution.key if self._knows_item else None

    def _try(self, callback: CallbackInProgress) -> None:
        _, has_key, form = callback.request
        callback.attempt += 1
        status = self._step.request(callback.number, has_key, form, callback.attempt, callback.item).status
        if self._table and self._table.decide(status, callback.used) == RETRY:
            wait = self._table.retry(callback, status, None, lambda each: self._jitter(each.key))
            self._clock.at(self._clock.now + wait, CALLBACKS, self._try, callback)

    def _own_request(self, execution: Execution) -> _CallbackRequest:
        values = self._values(execution.key)
        if self._templates:
            values = {**values, **{key: filled(values[key], execution) for key in self._templates}}
        return self._read(tuple(values.values()))

    def _read_afresh(self, values: tuple[Value, ...]) -> _CallbackRequest:
        step, key = self._step, self._callback.key
        parameters = self._parameters(dict(zip(self._callback.form, values, strict=True)))
        if key is None and KEY_PARAMETER in parameters:
            key = ",".join(parameters[KEY_PARAMETER])
        has_key = key is None or key == step.settings.api_key or step.has_key(reveal(key))
        named = token_number(",".join(parameters[ID_PARAMETER])) if ID_PARAMETER in parameters else None
        return named, has_key, step.task.read(parameters)

    def _parameters(self, values: Data) -> Parameters:
        items = self._step.settings.items
        return {
            name: tuple(map(FileName if isinstance(items.get(name), FileItem) else str, values_in(value)))
            for name, value in values.items()
        }


def filled(value: Value, execution: Execution) -> Value:
    """Return a value of a form with an execution's token, data and index inserted."""
    return tuple([fill(text, execution.token.number, execution.data) for text in values_in(value)])
