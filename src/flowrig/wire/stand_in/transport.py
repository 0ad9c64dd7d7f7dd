"""The stand-in's transport for httpx clients, sync and async, and for respx routers. It opens no socket."""

import inspect
import sys
import traceback
from collections.abc import AsyncIterable, Awaitable, Iterable
from typing import Final

import httpx
from typing_extensions import override

from flowrig.core.units import DAY, SECOND
from flowrig.rules.codes import CONNECT_ERROR, TIMEOUT
from flowrig.wire.stand_in.messages import InboundRequest, InboundResponse, Pending
from flowrig.wire.stand_in.site import Site

_LONGEST_WAIT: Final = DAY
"""The timeout of a client that has none, which a silent target would otherwise hold for ever."""


class Transport(httpx.BaseTransport, httpx.AsyncBaseTransport):
    """An httpx transport whose requests reach a stand-in from one IP address."""

    def __init__(self, site: Site, address: str) -> None:
        self._site, self._address = site, address

    @override
    def handle_request(self, request: httpx.Request) -> httpx.Response:
        inbound = self._head_of(request)
        assert isinstance(request.stream, Iterable)
        for chunk in request.stream:
            inbound.body += chunk
            if len(inbound.body) > self._site.max_bytes:
                break
        outcome = self._site.handle(inbound)
        if isinstance(outcome, Pending):
            with self._site.real_time.waiting_for(outcome):
                outcome = self._site.waiter.wait(outcome)
        return _for_httpx(outcome, request)

    @override
    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        inbound = self._head_of(request)
        assert isinstance(request.stream, AsyncIterable)
        async for chunk in request.stream:
            inbound.body += chunk
            if len(inbound.body) > self._site.max_bytes:
                break
        outcome = self._site.handle(inbound)
        if isinstance(outcome, Pending):
            with self._site.real_time.waiting_for(outcome):
                outcome = await self._site.waiter.wait_async(outcome)
        return _for_httpx(outcome, request)

    def handle_if_served(self, request: httpx.Request) -> httpx.Response | Awaitable[httpx.Response] | None:
        """Answer as a respx side effect, or return None to leave the request to later routes."""
        if not self._site.handler_for(self._head_of(request)):
            return None
        return self.handle_async_request(request) if _is_awaited_by_respx() else self.handle_request(request)

    def _head_of(self, request: httpx.Request) -> InboundRequest:
        url, timeout = request.url, request.extensions.get("timeout", {}).get("read")
        return InboundRequest(
            request.method,
            f"{url.scheme}://{url.netloc.decode()}",
            url.path,
            url.query,
            dict(request.headers.items()),
            self._address,
            _LONGEST_WAIT if timeout is None else round(min(timeout * SECOND, _LONGEST_WAIT)),
        )


def _is_awaited_by_respx() -> bool:
    """Return whether respx serves an async client, whose calls must overlap. The request does not say."""
    for frame, _ in traceback.walk_stack(sys._getframe(2)):
        if frame.f_globals.get("__name__") == "respx.router":
            return bool(frame.f_code.co_flags & inspect.CO_COROUTINE)
    return False


def _for_httpx(response: InboundResponse, request: httpx.Request) -> httpx.Response:
    if response.code == TIMEOUT:
        raise httpx.ReadTimeout("the stand-in gave no answer in time", request=request)
    if response.code == CONNECT_ERROR:
        raise httpx.ConnectError("the stand-in refused the connection", request=request)
    return httpx.Response(response.code, content=response.body, headers=dict(response.headers))
