"""One call of a client function, for one delivery, with the requests that it sends."""

import asyncio
import inspect
from collections.abc import Awaitable
from functools import cached_property, partial
from random import Random
from typing import TYPE_CHECKING, Any

from flowrig.clients.client_token import WRAP_IT, ClientToken, items_in
from flowrig.clients.errors import ClientError
from flowrig.clients.failures import bug_behind, describe_exception, line_of
from flowrig.clients.frames import CodeLine, awaited_stack, definition_of
from flowrig.clients.identity import RequestIdentities
from flowrig.clients.messages import ClientMessage, ClientRequest, ClientResponse, message_of
from flowrig.clients.runtime import INVOCATION
from flowrig.clients.scheduler import GreenThread
from flowrig.clients.waiting import WaiterMaker
from flowrig.core.errors import Problem
from flowrig.engine.calls import Call
from flowrig.engine.deliveries import Delivery
from flowrig.engine.tokens import UNSET
from flowrig.rules.breaker import is_failure
from flowrig.rules.codes import SUCCESSFUL, TIMEOUT
from flowrig.rules.questetra.items import Data
from flowrig.wire.request_identity import SAFE_METHODS

if TYPE_CHECKING:
    from flowrig.clients.behaviour import ClientBehaviour


class _Cancelled(BaseException):
    """Raised in a blocking function whose delivery is cancelled, as CancelledError is in a coroutine."""


class Invocation:
    """Runs the function, on a green thread or as a task, and ends the delivery with its outcome."""

    def __init__(self, step: "ClientBehaviour", delivery: Delivery, identities: RequestIdentities) -> None:
        execution = delivery.execution
        self.step, self.delivery, self.visit = step, delivery, execution.visit
        self.in_flight: dict[ClientMessage, Call] = {}
        self._runtime, self._scheduler = step.runtime, step.runtime.scheduler
        self._identities, self._nth = identities, identities.deliveries
        self._token = ClientToken(execution.token.number, dict(execution.token.data), execution.index or None)
        self._thread: GreenThread | None = None
        self._task: asyncio.Task[None] | None = None
        self._failures: list[Call] = []
        """The calls that have failed since the last 2xx."""
        self._last_code = 0
        self._is_over = False
        context = self._runtime.context.copy()
        context.run(INVOCATION.set, self)
        self._runtime.latest = self
        self._runtime.progress.begin(self)
        self._scheduler.unpark()
        if step.is_async:
            self._task = self._runtime.main_loop.create_task(self._run_async(), context=context)
        else:
            self._thread = self._scheduler.spawn(self._run_blocking, context)

    @cached_property
    def random(self) -> Random:
        """The random numbers of this delivery, which no other token's draws disturb."""
        world = self._runtime.world
        token = world.streams.name_of(self.delivery.execution.key)
        return Random(f"{world.scenario.seed}/{self.step.name}/{token}/{self._nth}")

    def line(self) -> CodeLine | None:
        """Return the user's line at which the function is suspended, or else the one that defines it."""
        frames = awaited_stack(self._task.get_coro()) if self._task else []
        return self._runtime.code.first_line(frames) or definition_of(self.step.function)

    def cancel(self) -> None:
        """Stop the function where it waits. The engine has ended the delivery already."""
        if self._task:
            self._task.cancel()
        elif self._thread:
            self._scheduler.interrupt(self._thread, _Cancelled())
        self._end()

    async def request(
        self, request: ClientRequest, timeout: int | None, waiter: WaiterMaker
    ) -> ClientResponse:
        """Send a request to its target and wait for the answer, or for a timeout in microseconds."""
        scheduler = self._scheduler
        scheduler.turns += 1
        if "ClientToken(" in request.url:
            self._runtime.refuse(f"puts the whole token into a URL; {WRAP_IT}")
        if problem := self._runtime.progress.count_call():
            self._runtime.refuse(problem)
        message = ClientMessage(UNSET, UNSET, self, request, timeout, waiter(scheduler))
        scheduler.defer(partial(self._send, message))
        try:
            await message.waiter.wait(None)
        except BaseException:
            scheduler.defer(partial(self._abandon, message))
            raise
        return message.response

    def note_outcome(self, call: Call, code: int) -> None:
        """Learn how one of the function's calls has ended."""
        self._last_code = code
        if code in SUCCESSFUL:
            self._failures.clear()
        else:
            self._failures.append(call)

    def _send(self, message: ClientMessage) -> None:
        findings = self.step.findings
        failed = message_of(self._failures[-1]) if self._failures else None
        identity = self._identities.number_of(message.outgoing, failed.outgoing if failed else None)
        self.step.send(message, identity)
        findings.calls_after_end += self._is_over
        if failed and message.has_only_another_body_than(failed):
            findings.retried_with_new_body.append(self._failures[-1])

    def _abandon(self, message: ClientMessage) -> None:
        if message in self.in_flight:
            self.step.end_call(message, TIMEOUT)

    def _run_blocking(self) -> None:
        if self._is_over:
            return
        try:
            returned = self.step.function(self._token)
        except BaseException as error:
            self._raised(error)
            return
        if inspect.isawaitable(returned):  # as from a lambda around a coroutine function
            self._task = self._runtime.main_loop.create_task(self._run_async(returned))
        else:
            self._returned(returned)

    async def _run_async(self, started: Awaitable[object] | None = None) -> None:
        self._scheduler.turns += 1
        try:
            awaitable: Any = started or self.step.function(self._token)
            returned = await awaitable
        except BaseException as error:
            self._raised(error)
        else:
            self._returned(returned)

    def _returned(self, returned: object) -> None:
        if inspect.isgenerator(returned) or inspect.isasyncgen(returned) or inspect.iscoroutine(returned):
            getattr(returned, "close", lambda: None)()
            problem = f"returned a {type(returned).__name__} that was never run; await it, or return a value"
            self._scheduler.fail(self._runtime.error(problem, None, self))
        self._scheduler.defer(partial(self._finish, items_in(returned), None))

    def _raised(self, error: BaseException) -> None:
        if self._is_over or self._scheduler.is_stopped:
            return
        code = self._runtime.code
        if isinstance(error, SystemExit):
            message = (
                f"the client code calls exit({error.code!r}), which would end its process; raise an error"
            )
            self._scheduler.fail(ClientError(Problem(message, None, *line_of(error, code) or ())))
        elif not isinstance(error, Exception | asyncio.CancelledError):
            self._scheduler.fail(error)  # such as pytest's own outcomes
        else:
            bug = bug_behind(error, after_failed_call=bool(self._failures))
            detail = describe_exception(bug or error, code)
            if bug:
                self.step.findings.add_bug(type(bug).__name__, line_of(bug, code), detail)
            self._scheduler.defer(partial(self._finish, {}, detail))

    def _finish(self, items: Data, error: str | None) -> None:
        if self._end():
            if items:
                token = self.delivery.execution.token
                token.data = {**token.data, **items}
            elif error is None:
                self._note_return()
            self.step.finish(self.delivery, error)

    def _note_return(self) -> None:
        """Tell the findings of a success that the function has not explained with any data."""
        findings = self.step.findings
        findings.returns += 1
        if self._failures and not self.in_flight and is_failure(self._last_code):
            last = message_of(self._failures[-1])
            if (
                last.outgoing.method not in SAFE_METHODS
                and last.target == self._runtime.world.scenario.endpoint(self.step.name).target
            ):
                findings.add_ignored_failure(self._last_code, [*self._failures])

    def _end(self) -> bool:
        """Note that the delivery is over, and return whether that is news."""
        if self._is_over:
            return False
        self._is_over = True
        self._runtime.progress.end(self)
        self._task = self._thread = None  # they refer to this, and would leave it to the garbage collector
        return True
