"""An endpoint step whose calls are made by a client function, as the engine sees it."""

import inspect
from functools import lru_cache
from typing import Final

from typing_extensions import override

from flowrig.clients.findings import ClientFindings
from flowrig.clients.functions import ClientFunction
from flowrig.clients.identity import RequestIdentities
from flowrig.clients.invocation import Invocation
from flowrig.clients.messages import ClientMessage, ClientRequest, message_of, response_for
from flowrig.clients.runtime import Runtime
from flowrig.core.secrets import mask_text
from flowrig.core.text import printable, shortened
from flowrig.core.units import LONGEST
from flowrig.engine.calls import DONE, HARMLESS, NO_CAUSE, TIMED_OUT, Call, Reply
from flowrig.engine.deliveries import Delivery
from flowrig.engine.records import OPEN, Recorder
from flowrig.engine.steps.delivering import DeliveringBehaviour, Services
from flowrig.engine.timers import Timers
from flowrig.engine.world import World
from flowrig.rules.codes import TIMEOUT
from flowrig.rules.retry import RAISED, TOTAL_TIMEOUT
from flowrig.scenario.steps import EndpointStep
from flowrig.wire.request_identity import SAFE_METHODS

_NO_TIMEOUT: Final = 1000 * LONGEST
_LONGEST_LABEL: Final = 200


class ClientBehaviour(DeliveringBehaviour):
    """Calls the function for each delivery, and takes each of its requests to a target.

    The step's request, timeout, action table, budget and breaker play no part.
    """

    def __init__(
        self,
        world: World,
        index: int,
        name: str,
        step: EndpointStep,
        services: Services,
        *,
        function: ClientFunction,
        runtime: Runtime,
    ) -> None:
        super().__init__(world, index, name, step, services)
        self.function, self.runtime, self.findings = function, runtime, ClientFindings(name)
        self.is_async = inspect.iscoroutinefunction(function)
        self._settings, self._targets = step, services.targets
        self._hosts = {host: owner for owner, each in world.scenario.targets.items() for host in each.hosts}
        self._timeouts = Timers[Call](world.clock, lambda call: self.answered(call, TIMED_OUT))
        self._identities: dict[int, RequestIdentities] = {}
        self._invocations: dict[Delivery, Invocation] = {}

    @override
    def work(self, delivery: Delivery) -> None:
        self.findings.deliveries += 1
        self.start_total_timeout(delivery)
        if (identities := self._identities.get(delivery.request)) is None:
            identities = self._identities[delivery.request] = RequestIdentities(self._recorder.new_request)
        identities.begin_delivery()
        self._invocations[delivery] = Invocation(self, delivery, identities)

    def finish(self, delivery: Delivery, error: str | None) -> None:
        """End a delivery whose function has returned, or has raised the exception that `error` describes."""
        del self._invocations[delivery]
        if error is not None:
            self.fail(delivery, RAISED, detail=error)
            return
        if self._first_visits is None:
            del self._identities[delivery.request]
        self.succeed(delivery)

    @override
    def interrupt(self, delivery: Delivery, decision: int) -> None:
        if invocation := self._invocations.pop(delivery, None):
            invocation.cancel()
            for message in [*invocation.in_flight]:
                self.end_call(message, TIMEOUT if decision == TOTAL_TIMEOUT else 0, decision)

    @override
    def record_open_calls(self, delivery: Delivery, recorder: Recorder) -> None:
        """Do nothing, since the run ends all open calls itself, even those that outlive a delivery."""

    def send(self, message: ClientMessage, identity: int) -> None:
        """Make the call for a request. `identity` is the same for repeats of one request."""
        invocation, request, recorder = message.invocation, message.outgoing, self._recorder
        delivery, repeatable = invocation.delivery, self._settings.repeatable
        is_harmless = request.method in SAFE_METHODS if repeatable is None else repeatable
        message.execution, key = delivery.execution, delivery.execution.key + self._step_key
        message.request = HARMLESS if is_harmless else identity
        message.target = self._target_of(request)
        delivery.attempt += 1
        timeout = _NO_TIMEOUT if message.timeout is None else message.timeout
        call = Call(
            self, message, key, next(recorder.call_numbers), delivery.attempt, self._clock.now, timeout
        )
        recorder.label(call, message.target, _label(request.method, request.url))
        invocation.in_flight[message] = call
        self.runtime.progress.in_flight[message] = None
        self.findings.calls += 1
        if not self._targets[message.target].receive(call) and timeout < LONGEST:
            self._timeouts.start(call.sent + timeout, call)

    def header(self, call: Call, name: str) -> str | None:
        """Return the value of one of a call's headers, given its name in lower case."""
        headers = message_of(call).outgoing.headers
        return next((value.decode("latin-1") for key, value in headers if key.lower() == name.encode()), None)

    def applied(self, call: Call, how: int) -> None:
        """Note that a target has done the work of a call, and set off the callers that wait for that."""
        call.applied, message = how, message_of(call)
        if message not in message.invocation.in_flight:
            self._recorder.applied_late(call)
        is_only_reading = message.outgoing.method in SAFE_METHODS and self._settings.method != "GET"
        if how in DONE and message.target == self._settings.target and not is_only_reading:
            for set_off in self.on_applied:
                set_off(message.execution)

    def answered(self, call: Call, reply: Reply) -> None:
        """Give the client its response, unless it has given up on the call."""
        message = message_of(call)
        if message in message.invocation.in_flight:
            self.end_call(message, reply.code, cause=reply.cause)
            if reply.cause:
                self.runtime.progress.excuse()
            message.response = response_for(message, reply)
            message.waiter.wake()

    def end_call(
        self,
        message: ClientMessage,
        code: int,
        decision: int = OPEN,
        cause: int = NO_CAUSE,
        at: int | None = None,
    ) -> None:
        """Write the row of a call that is in flight. Its code is 0 if no answer came."""
        invocation = message.invocation
        call = invocation.in_flight.pop(message)
        del self.runtime.progress.in_flight[message]
        self._timeouts.cancel(call)
        invocation.note_outcome(call, code)
        finished = self._clock.now if at is None else at
        self._recorder.attempt(call, invocation.visit, self.index, finished, code, decision, cause)

    def _target_of(self, request: ClientRequest) -> str:
        if self._hosts:
            with_port = request.url.split("/", 3)[2].rpartition("@")[2].lower()
            return self._hosts.get(with_port) or self._hosts.get(request.host) or self._settings.target
        return self._settings.target


@lru_cache(maxsize=4096)
def _label(method: str, url: str) -> str:
    return printable(shortened(mask_text(f"{method} {url}"), _LONGEST_LABEL))
