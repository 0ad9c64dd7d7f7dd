"""What httpx's own transports do, in virtual time. httpx2 has the same interface and is served too.

Everything above the transport is the library's own code. The transport's part is the pool's limit on
connections, its retries of failed connections, the timeouts, and the exception for each fault.
"""

from datetime import timedelta
from functools import partial
from http import HTTPStatus
from types import ModuleType
from typing import TYPE_CHECKING, Any, Final

from flowrig.clients.messages import ClientRequest, ClientResponse
from flowrig.clients.waiting import BlockingWaiter, TaskWaiter, WaiterMaker, run_blocking
from flowrig.core.units import SECOND
from flowrig.rules.codes import CONNECT_ERROR, TIMEOUT
from flowrig.wire.patching.clocks import micros_in

if TYPE_CHECKING:
    from flowrig.clients.runtime import Runtime

PHRASES: Final = {int(status): status.phrase.encode() for status in HTTPStatus}


def send_blocking(library: ModuleType, runtime: "Runtime", transport: Any, request: Any) -> Any:
    """Take the place of `HTTPTransport.handle_request`."""
    return run_blocking(_send(library, runtime, transport, request, request.read(), BlockingWaiter))


async def send_async(library: ModuleType, runtime: "Runtime", transport: Any, request: Any) -> Any:
    """Take the place of `AsyncHTTPTransport.handle_async_request`."""
    return await _send(library, runtime, transport, request, await request.aread(), TaskWaiter)


async def _send(
    library: ModuleType, runtime: "Runtime", transport: Any, request: Any, body: bytes, waiter: WaiterMaker
) -> Any:
    url, pool, timeouts = request.url, transport._pool, request.extensions.get("timeout", {})
    if url.scheme not in ("http", "https"):
        raise library.UnsupportedProtocol("Request URL is missing an 'http://' or 'https://' protocol.")
    began = runtime.scheduler.clock.now
    outgoing = ClientRequest(
        request.method, str(url), url.host, request.headers.raw, body, runtime.world.epoch + began
    )
    connections = runtime.connections_of(pool, 2**62 if pool._http2 else pool._max_connections)
    if not connections.take_if_free():
        runtime.pool_waits += 1
        if not await connections.wait_for_one(waiter(runtime.scheduler), _micros(timeouts.get("pool"))):
            raise library.PoolTimeout("")
    try:
        for retry in range(pool._retries + 1):
            if retry > 1:  # the first retry is at once, and then the waits are 0.5 s, 1 s, 2 s and so on
                await waiter(runtime.scheduler).wait(SECOND * 2**retry // 8)
            response = await runtime.invocation.request(outgoing, _micros(timeouts.get("read")), waiter)
            if response.code != CONNECT_ERROR or response.was_received:
                break
    finally:
        connections.release()
    made = _as_library_gives_it(library, response)
    made.elapsed = timedelta(microseconds=runtime.scheduler.clock.now - began)
    # The client wraps the stream in a reference cycle, and collecting those would take a fifth of the time.
    runtime.scheduler.defer(partial(setattr, made, "stream", made.stream))
    return made


def _micros(seconds: float | None) -> int | None:
    return None if seconds is None else micros_in(seconds)


def _as_library_gives_it(library: ModuleType, response: ClientResponse) -> Any:
    if response.code == TIMEOUT:
        raise library.ReadTimeout("timed out")
    if response.code == CONNECT_ERROR and response.was_received:
        raise library.RemoteProtocolError("Server disconnected without sending a response.")
    if response.code == CONNECT_ERROR:
        raise library.ConnectError("Connection refused")
    extensions = {"http_version": b"HTTP/1.1", "reason_phrase": PHRASES.get(response.code, b"")}
    stream = library.ByteStream(response.body)
    made = library.Response(response.code, headers=response.headers, stream=stream, extensions=extensions)
    made._content = response.body  # the body is whole already, so the client need not stream it
    return made
