"""A respx router or a function in place of a target's answers, in virtual time."""

import inspect
from collections.abc import Callable
from typing import Any, Final

import httpx
import respx
from respx.models import CallList, SideEffectError

from flowrig.core.errors import ScenarioError
from flowrig.core.units import Duration
from flowrig.engine.calls import Call, Reply
from flowrig.engine.targets.factory import model_of
from flowrig.engine.world import World
from flowrig.rules.codes import LOWEST_STATUS
from flowrig.wire.outbound.call_log import CallLog
from flowrig.wire.outbound.credentials import RawResponse
from flowrig.wire.outbound.exchange import CallInfo, Exchange, Outcome

Mock = respx.Router | Callable[[httpx.Request], httpx.Response]

LATEST_CALLS: Final = 50
"""The number of calls that a router and each of its routes keep."""


class MockedTarget:
    """The model keeps its outages, rate limit, capacity and latency; the mock answers what gets through."""

    def __init__(self, world: World, name: str, mock: Mock, exchange: Exchange, call_log: CallLog) -> None:
        self._world, self._name, self._exchange, self._call_log = world, name, exchange, call_log
        self._zone = world.scenario.zone
        self._mock = mock
        exchange.draw_from(world.streams)
        self._model = model_of(world, name)
        self._model.respond = self._respond
        self._own_latency: int | None = None

    def receive(self, call: Call) -> bool:
        """Pass a call to the model, and return whether an answer in time is certain."""
        call.as_sent = call.message.execution.data
        return self._model.receive(call)

    def _respond(self, call: Call) -> Reply:
        now, token = self._world.clock.now, call.token.number
        info = CallInfo(
            token,
            call.caller.name,
            call.attempt,
            call.as_sent,
            self._world.epoch + now,
            self._zone,
            call.key,
        )
        outcome = self._exchange.perform(Outcome(self._exchange.request_for(info)), self._send)
        latency = self._model.latency(call.key) if self._own_latency is None else self._own_latency
        if now + latency >= call.gives_up:
            outcome.time_out()
        self._call_log.enter(call.number, self._exchange, outcome)
        return Reply(outcome.code, outcome.applied, lambda key: latency, outcome.retry_after)

    def _send(self, request: httpx.Request) -> RawResponse:
        self._own_latency = None
        mock = self._mock
        response = self._route(mock, request) if isinstance(mock, respx.Router) else mock(request)
        if not isinstance(response, httpx.Response):
            if inspect.iscoroutine(response):
                response.close()
            wanted = "return an httpx.Response, from a function that is not async"
            raise self._error(request, f"the mock gave {type(response).__name__} for", wanted)
        if not LOWEST_STATUS <= response.status_code <= 999:
            raise self._error(request, f"the mock gave status {response.status_code} for", "give 100 to 599")
        if "latency" in response.extensions:
            try:
                self._own_latency = int(Duration.parse(response.extensions["latency"]))
            except ValueError as error:
                raise self._error(request, "the mock gave a bad latency for", str(error)) from None
        body = _body_of(response)
        return RawResponse(response.status_code, response.headers, body, len(body))

    def _route(self, router: respx.Router, request: httpx.Request) -> object:
        """Route as `Router.handler` does, but with a bounded history, no network and no default 200."""
        for route in router.routes:
            try:
                response = route.match(request)
            except SideEffectError as error:
                _remember(router, route, request, None)
                raise error.origin from None
            except StopIteration:
                raise self._error(request, "the side_effect has no answer left for", "add more") from None
            if response is request:
                raise self._error(request, "a route would pass through", "use Live to reach a real server")
            if response is not None:
                _remember(router, route, request, response if isinstance(response, httpx.Response) else None)
                return response
        raise self._error(request, "no route matches", "add one to the router")

    def _error(self, request: httpx.Request, problem: str, advice: str) -> ScenarioError:
        info: CallInfo = request.extensions["flowrig"]
        what = f"{request.method} {self._exchange.mask(str(request.url))}"
        message = f"{problem} {what} (step {info.step}, token {info.token}); {advice}"
        return self._world.scenario.error(("targets", self._name), message)


def _body_of(response: httpx.Response) -> bytes:
    """Read a response. httpx would take a tenth of the run to decode a body that is plain and whole."""
    is_whole = type(response.stream) is httpx.ByteStream and not response.is_stream_consumed
    if is_whole and "Content-Encoding" not in response.headers:
        response._content = b"".join(response.stream)  # type: ignore[arg-type]
    return response.read()


class _LatestCalls(CallList):
    """The latest calls of a router or a route. `call_count` still counts those that were dropped."""

    forgotten = 0

    @property
    def call_count(self) -> int:  # type: ignore[override]
        return self.forgotten + len(self)

    def forget_oldest(self) -> None:
        if (extra := len(self) - LATEST_CALLS) > 0:
            del self[:extra]
            self.__dict__["forgotten"] = self.forgotten + extra  # a Mock's own way to set it is slow

    def clear(self) -> None:
        self[:] = []

    def __setitem__(self, place: Any, calls: Any) -> None:
        """Reset the count as well, since respx rolls a history back by assigning to it."""
        super().__setitem__(place, calls)
        self.forgotten = 0


def _remember(
    router: respx.Router, route: respx.Route, request: httpx.Request, response: httpx.Response | None
) -> None:
    router.record(request, response=response, route=route)
    for owner in (router, route):
        if not isinstance(owner.calls, _LatestCalls):
            owner.calls = _LatestCalls(owner.calls, name=owner)
        owner.calls.forget_oldest()
