"""Requests and responses as the handlers see them, whichever way they travel."""

import json
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Final, NamedTuple

from flowrig.core.settings import NOTHING
from flowrig.engine.tokens import NEVER
from flowrig.rules.codes import TIMEOUT


@dataclass(slots=True)
class InboundRequest:
    """A request to the stand-in, from a transport or a socket."""

    method: str
    origin: str
    """The origin as the caller wrote it, like `http://host:8000`."""
    path: str
    query: bytes
    headers: Mapping[str, str]
    """The headers, by lower-case name."""
    address: str
    """The caller's IP address."""
    timeout: int
    """How long the caller waits for an answer, in microseconds."""
    body: bytearray = field(default_factory=bytearray)
    is_over_socket: bool = False
    """If so, its host is the server's own, and does not say which target is meant."""

    @property
    def size(self) -> int:
        """The body's size in bytes: as announced, or as read so far if that is more."""
        announced = self.headers.get("content-length", "")
        return max(len(self.body), int(announced[:20]) if announced.isdecimal() else 0)

    @property
    def media_type(self) -> str:
        """The content type in lower case, without its parameters."""
        return self.headers.get("content-type", "").partition(";")[0].strip().lower()


class InboundResponse(NamedTuple):
    """The stand-in's response to a request."""

    code: int
    """A status, or a fault in its place."""
    body: bytes = b""
    headers: Mapping[str, str] = NOTHING


NO_ANSWER: Final = InboundResponse(TIMEOUT)


class Pending:
    """A response that takes simulated time."""

    def __init__(self) -> None:
        self.response: InboundResponse | None = None
        self.ended = NEVER
        """When the response came, in microseconds from the start."""
        self.target_changes_in = math.inf
        """How much later, in microseconds, the request could have met its target in the same state."""
        self.on_end: Callable[[], object] = lambda: None


class RefusedError(Exception):
    """A request was refused before it was handled; `response` is the refusal."""

    def __init__(self, response: InboundResponse) -> None:
        self.response = response


class UrlRoute(NamedTuple):
    """A method and a path pattern, with the function that handles them."""

    method: str
    pattern: re.Pattern[str]
    handle: Callable[..., InboundResponse | Pending]
    """Takes the request, and the text of each `{field}` of the path."""


def path_pattern(path: str) -> re.Pattern[str]:
    """Return a pattern for a path, with a group for each `{field}` in it."""
    return re.compile("([^/]+)".join(map(re.escape, re.split(r"\{\w+\}", path))))


def route(method: str, path: str, handle: Callable[..., InboundResponse | Pending]) -> UrlRoute:
    """Return a route for a method and a path that may have `{field}` parts."""
    return UrlRoute(method, path_pattern(path), handle)


def as_text(status: int, text: str = "", headers: Mapping[str, str] = NOTHING) -> InboundResponse:
    """Return a plain-text response."""
    body = text.encode(errors="replace")
    return InboundResponse(status, body, {"Content-Type": "text/plain;charset=UTF-8", **headers})


def as_json(status: int, content: object, headers: Mapping[str, str] = NOTHING) -> InboundResponse:
    """Return a JSON response."""
    return InboundResponse(
        status, json.dumps(content).encode(), {"Content-Type": "application/json", **headers}
    )
