"""The stand-in on a real socket, with Starlette's requests and responses on uvicorn."""

import asyncio
import re
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Final

import uvicorn
from starlette import requests, responses
from starlette.types import Receive, Scope, Send

from flowrig.core.errors import FlowrigError, InputError, Problem, ScenarioError, quote
from flowrig.core.units import DAY, SECOND
from flowrig.rules.codes import TIMEOUT
from flowrig.wire.patching.clocks import has_virtual_clocks
from flowrig.wire.stand_in import control_api
from flowrig.wire.stand_in.messages import InboundRequest, InboundResponse, Pending, as_text
from flowrig.wire.stand_in.options import LOOPBACK, AddressFilter
from flowrig.wire.stand_in.receive_api import log
from flowrig.wire.stand_in.site import Site
from flowrig.wire.stand_in.virtual_time import NOT_OVER_SOCKETS

_HOST: Final = re.compile(r"[\w.:\[\]-]{1,260}", re.ASCII)
_MANUAL_TIMEOUT: Final = 100 * SECOND
"""A socket does not tell its client's timeout, so this is how far one call can move a manual clock."""
_CONCURRENT_CALLS: Final = (
    "calls to a target came at the same time, and a manual clock would add up their latencies; "
    "let the clock run, with serve(speed=60) or --clock 60x, or send one call at a time"
)


class _Server(uvicorn.Server):
    def __init__(self, site: Site, url: str) -> None:
        self._site, self._url, self._control = site, url, control_api.ControlApi(site)
        self._calls_under_way = 0
        config = uvicorn.Config(
            self._serve_one,
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,  # it would show the keys in queries
            proxy_headers=False,  # or any caller could name its own address
            server_header=False,
        )
        super().__init__(config)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        for connection in list(self.server_state.connections):  # a held call would never let go
            connection.transport.abort()
        self.force_exit = True
        await super().shutdown(sockets)

    async def _serve_one(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            response = await self._response_to(scope, receive)
        except (requests.ClientDisconnect, asyncio.CancelledError):  # the client left, or the server stops
            return
        except FlowrigError as error:
            log.error("%s", error)
            response = as_text(500, f"The simulation has stopped: {error}")
        if response.code >= 200:
            await responses.Response(response.body, response.code, response.headers)(scope, receive, send)
            return
        if response.code != TIMEOUT:
            self._hang_up(scope)
        while (await receive())["type"] != "http.disconnect":
            pass

    async def _response_to(self, scope: Scope, receive: Receive) -> InboundResponse:
        headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
        host = headers.get("host", "")
        request = InboundRequest(
            scope["method"],
            f"http://{host}" if _HOST.fullmatch(host) else self._url,
            scope["path"],
            scope["query_string"],
            headers,
            scope["client"][0] if scope["client"] else "",
            _MANUAL_TIMEOUT if self._site.time.speed is None else DAY,
            is_over_socket=True,
        )
        api = self._control if request.path.startswith(control_api.PREFIX) else self._site
        if refusal := api.screen(request):
            return refusal
        async for chunk in requests.Request(scope, receive).stream():
            request.body += chunk
            if len(request.body) > self._site.max_bytes:
                break
        outcome = api.handle(request)
        return await self._wait_for(outcome) if isinstance(outcome, Pending) else outcome

    async def _wait_for(self, pending: Pending) -> InboundResponse:
        if self._calls_under_way and pending.response is None and self._site.time.speed is None:
            self._site.time.stop(_CONCURRENT_CALLS)
        self._calls_under_way += 1
        try:
            return await self._site.waiter.wait_async(pending)
        finally:
            self._calls_under_way -= 1

    def _hang_up(self, scope: Scope) -> None:
        """Drop the request's connection, for which ASGI has no message."""
        for connection in list(self.server_state.connections):
            if connection.transport.get_extra_info("peername", ())[:2] == tuple(scope["client"]):
                connection.transport.abort()


@contextmanager
def serving(site: Site, host: str, port: int, speed: float | None) -> Iterator[str]:
    """Serve the site in a thread of its own, and yield the server's URL."""
    if speed is not None and not 0 < speed <= 1e6:
        raise InputError(
            Problem(f"{quote(speed)} is out of range; write above 0 and up to 1,000,000", "speed")
        )
    if has_virtual_clocks():
        raise ScenarioError(NOT_OVER_SOCKETS)
    with _listen(site, host, port) as listener:
        address, port = listener.getsockname()[:2]
        url = f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"
        server = _Server(site, url)
        thread = threading.Thread(target=server.run, args=([listener],), name="flowrig serve", daemon=True)
        site.time.set_speed(speed)
        site.time.server_thread = thread
        thread.start()
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join()
            site.time.server_thread = None
            try:
                with site.time:  # brings a running clock up to date
                    pass
            finally:
                site.time.set_speed(None)


def _listen(site: Site, host: str, port: int) -> socket.socket:
    if not 0 <= port <= 65_535:
        raise InputError(Problem(f"{port} is not a port; write 1 to 65535, or 0 for any free one", "port"))
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if not site.has_own_filter and not AddressFilter(LOOPBACK).admits(str(address[0])):
            message = f"{host} is open to other machines; list who may call, with allow (--allow 10.0.0.0/8)"
            raise InputError(Problem(message, "host"))
        listener = socket.create_server(address, family=family, backlog=2048)
    except (OSError, UnicodeError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"cannot listen on {quote(host)}, port {port}: {reason}; choose another") from None
    # Only a socket that names its protocol gets TCP_NODELAY from asyncio; without it a reply takes 40 ms.
    return socket.socket(family, kind, protocol, listener.detach())
