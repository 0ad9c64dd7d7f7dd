"""An endpoint step, which calls its target until its action table says to stop."""

from collections.abc import Callable
from typing import Final

from typing_extensions import override

from flowrig.engine.calls import DONE, NO_CAUSE, NOT_APPLIED, TIMED_OUT, Call, Reply
from flowrig.engine.clock import NORMAL
from flowrig.engine.deliveries import Delivery
from flowrig.engine.records import OPEN, Recorder
from flowrig.engine.routes import Router
from flowrig.engine.steps.delivering import DeliveringBehaviour, Services
from flowrig.engine.steps.guards import CallGuards
from flowrig.engine.timers import Timers
from flowrig.engine.tokens import NEVER
from flowrig.engine.world import World
from flowrig.rules.codes import CIRCUIT_OPEN, TIMEOUT
from flowrig.rules.retry import (
    OVER_BUDGET,
    RESCHEDULE,
    RETRY,
    SUCCESS,
    TOTAL_TIMEOUT,
    ActionTable,
)
from flowrig.scenario.steps import EndpointStep
from flowrig.scenario.templates import fill

_NOT_SENT: Final = Reply(CIRCUIT_OPEN, NOT_APPLIED, lambda key: 0)


class EndpointBehaviour(DeliveringBehaviour):
    """Makes one call at a time for each delivery, and applies the action table to its answer."""

    def __init__(self, world: World, index: int, name: str, step: EndpointStep, services: Services) -> None:
        super().__init__(world, index, name, step, services)
        self._target = services.targets[step.target]
        self._timeout, self._call_numbers = int(step.timeout), world.recorder.call_numbers
        self._timeouts = Timers(world.clock, self._give_up)
        self._table = ActionTable(step.actions)
        has_guards = step.budget or step.breaker or step.total_timeout
        self._guards = CallGuards(world, name, step) if has_guards else None
        self._headers = {
            name.lower(): value for name, value in {**step.headers, **step.content_headers}.items()
        }
        jitter = world.streams.fraction(f"steps.{name}.jitter")
        self._jitter: Callable[[Delivery], float] = lambda delivery: jitter(delivery.execution.key)
        self._when_due = self._retry  # bound once, not for each retry that waits

    @override
    def connect(self, router: Router) -> None:
        super().connect(router)
        routes = self._world.scenario.endpoint(self.name).routes_by_answer()
        self._routes = {code: self._choosers[name] for code, name in routes.items()}

    @override
    def work(self, delivery: Delivery) -> None:
        delivery.attempt = attempt = delivery.attempt + 1
        key = delivery.execution.key + self._step_key
        delivery.call = call = Call(
            self, delivery, key, next(self._call_numbers), attempt, self._clock.now, self._timeout
        )
        if self._guards is not None and not self._may_send(self._guards, delivery, call):
            self._clock.at(call.sent, NORMAL, self._stop_unsent, call)
        elif not self._target.receive(call):
            self._timeouts.start(call.sent + self._timeout, call)

    def header(self, call: Call, name: str) -> str | None:
        """Return the value of one of the step's headers for a call. A secret stands for itself."""
        if not isinstance(value := self._headers.get(name), str):
            return None if value is None else repr(value)
        return fill(value, call.token.number, call.message.execution.data)

    def applied(self, call: Call, how: int) -> None:
        """Note that the target has done the work of a call, and set off the callers that wait for that."""
        call.applied = how
        delivery: Delivery = call.message  # type: ignore[assignment]
        if delivery.call is not call:
            self._recorder.applied_late(call)
        if self.on_applied and how in DONE:
            for set_off in self.on_applied:
                set_off(delivery.execution)

    def answered(self, call: Call, reply: Reply) -> None:
        """Apply the action table to an answer, unless its call has been cancelled."""
        delivery: Delivery = call.message  # type: ignore[assignment]
        if delivery.call is not call:
            return
        delivery.call = None
        now, code = self._clock.now, reply.code
        if self._timeouts.running:
            self._timeouts.cancel(call)
        decision = SUCCESS if code in self._table.successes else self._table.decide(code, delivery.used)
        if self._guards is not None:
            decision = self._guards.call_ended(delivery, code, decision)
        self._recorder.attempt(call, delivery.execution.visit, self.index, now, code, decision, reply.cause)
        if decision == SUCCESS:
            self.succeed(delivery, self._routes.get(code) if self._routes else None)
        elif decision == RETRY:
            wait = self._table.retry(delivery, code, reply.retry_after, self._jitter)
            self._clock.at(now + wait, NORMAL, self._when_due, delivery)
        elif decision == RESCHEDULE:
            delivery.used = self._table.count(code, delivery.used)
            self._queue.release(delivery)
            self._queue.hold(delivery)
        else:
            self.fail(delivery, decision, code, None if decision == OVER_BUDGET else self._routes.get(code))

    @override
    def interrupt(self, delivery: Delivery, decision: int) -> None:
        call, delivery.call = delivery.call, None
        if call is None:
            return
        self._timeouts.cancel(call)
        code = TIMEOUT if decision == TOTAL_TIMEOUT else 0
        if self._guards and self._guards.has_stopped(delivery):
            code = CIRCUIT_OPEN
        elif self._guards:
            self._guards.call_ended(delivery, code, decision)
        self._recorder.attempt(
            call, delivery.execution.visit, self.index, self._clock.now, code, decision, NO_CAUSE
        )

    @override
    def record_open_calls(self, delivery: Delivery, recorder: Recorder) -> None:
        if delivery.call:
            recorder.attempt(delivery.call, delivery.execution.visit, self.index, NEVER, 0, OPEN, NO_CAUSE)

    def _retry(self, delivery: Delivery) -> None:
        if delivery.ended == NEVER:
            self.work(delivery)

    def _give_up(self, call: Call) -> None:
        self.answered(call, TIMED_OUT)

    def _stop_unsent(self, call: Call) -> None:
        self.answered(call, _NOT_SENT)

    def _may_send(self, guards: CallGuards, delivery: Delivery, call: Call) -> bool:
        """Keep a call within the total timeout, and return whether the breaker lets it through."""
        if self._total_timeout:
            self.start_total_timeout(delivery)
            call.timeout = min(call.timeout, self._total_timeouts.due(delivery) - call.sent)
        return guards.may_send(delivery)
