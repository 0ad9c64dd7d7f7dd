"""urllib3, and so requests, in virtual time.

Only the socket is replaced. The library writes its request to it and parses the response from it, so its
retries, redirects, timeouts and exceptions are its own.
"""

import io
from collections.abc import Callable
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from urllib3.connection import HTTPConnection
from urllib3.connectionpool import HTTPConnectionPool
from urllib3.exceptions import NewConnectionError

from flowrig.clients.httpx_transport import PHRASES
from flowrig.clients.messages import ClientRequest
from flowrig.clients.waiting import BlockingWaiter, run_blocking
from flowrig.rules.codes import CONNECT_ERROR, TIMEOUT
from flowrig.wire.patching.clocks import micros_in

if TYPE_CHECKING:
    from flowrig.clients.runtime import Runtime


def make_request(
    runtime: "Runtime",
    original: Callable[..., Any],
    pool: HTTPConnectionPool,
    _: object,
    *args: Any,
    **kwargs: Any,
) -> Any:
    """Take the place of `HTTPConnectionPool._make_request`, leaving the pool's own connection unused."""
    connection = HTTPConnection(pool.host, pool.port)
    connection.default_port = 443 if pool.scheme == "https" else 80  # type: ignore[misc]
    connection.is_verified = True
    connection.sock = _Socket(runtime, connection, str(pool.scheme))
    return original(pool, connection, *args, **kwargs)


class _Response(io.RawIOBase):
    """The bytes of a response, which are waited for at the first read."""

    def __init__(self, fetch: Callable[[], bytes]) -> None:
        self._fetch = fetch
        self._content: io.BytesIO | None = None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._content = self._content or io.BytesIO(self._fetch())
        return self._content.readinto(buffer)


class _Socket:
    """Collects one request, and sends it to its target when the response is first read."""

    def __init__(self, runtime: "Runtime", connection: HTTPConnection, scheme: str) -> None:
        self._runtime, self._connection, self._scheme = runtime, connection, scheme
        self._writes: list[bytes] = []
        self._timeout: float | None = None

    def settimeout(self, seconds: object) -> None:
        self._timeout = seconds if isinstance(seconds, int | float) else None

    def sendall(self, data: bytes) -> None:
        self._writes.append(bytes(data))

    def close(self) -> None:
        pass

    def makefile(self, mode: str) -> io.BufferedReader:
        return io.BufferedReader(_Response(self._exchange))

    def _exchange(self) -> bytes:
        timeout = None if self._timeout is None else micros_in(self._timeout)
        response = run_blocking(self._runtime.invocation.request(self._request(), timeout, BlockingWaiter))
        if response.code == TIMEOUT:
            raise TimeoutError("timed out")
        if response.code == CONNECT_ERROR and not response.was_received:
            raise NewConnectionError(
                self._connection, "Failed to establish a new connection: Connection refused"
            )
        if response.code == CONNECT_ERROR:
            return b""
        status = b"HTTP/1.1 %d %b" % (response.code, PHRASES.get(response.code, b""))
        return b"\r\n".join([status, *map(b": ".join, response.headers), b"", response.body])

    def _request(self) -> ClientRequest:
        head, *pieces = self._writes
        first, *lines = head.rstrip(b"\r\n").split(b"\r\n")
        method, path, _ = first.decode("latin-1").split(" ")
        headers = [(name, value) for name, _, value in (line.partition(b": ") for line in lines)]
        named = {name.lower(): value for name, value in headers}
        if b"transfer-encoding" in named:  # each write is one chunk, between its size and a line break
            pieces = [piece.partition(b"\r\n")[2][:-2] for piece in pieces]
        # A request for a proxy has the whole URL as its path.
        url = f"{self._scheme}://{named[b'host'].decode('latin-1')}{path}" if path[:1] == "/" else path
        host, world = urlsplit(url).hostname or "", self._runtime.world
        return ClientRequest(method, url, host, headers, b"".join(pieces), world.epoch + world.clock.now)
