"""The requests that client code sends and the responses that it gets, apart from any HTTP library."""

from typing import TYPE_CHECKING, Final, NamedTuple

from flowrig.clients.waiting import Waiter
from flowrig.core.units import SECOND
from flowrig.engine.calls import Call, Message, Reply
from flowrig.engine.tokens import UNSET
from flowrig.rules.codes import LOWEST_STATUS

if TYPE_CHECKING:
    from flowrig.clients.invocation import Invocation

_WITHOUT_BODY: Final = (204, 304)


class ClientRequest(NamedTuple):
    """A request as it would go over the wire."""

    method: str
    url: str
    host: str
    headers: list[tuple[bytes, bytes]]
    body: bytes
    made: int
    """When the client made it, in microseconds since 1970."""


class ClientResponse(NamedTuple):
    """A target's answer, or the fault that came in its place."""

    code: int
    """A status, `TIMEOUT` or `CONNECT_ERROR`."""
    headers: list[tuple[bytes, bytes]]
    body: bytes
    was_received: bool = False
    """After a `CONNECT_ERROR`, whether the target had the request when the connection broke."""


class ClientMessage(Message):
    """One request on its way. Client code makes it and waits, and the engine's side fills in the rest."""

    invocation: "Invocation"
    outgoing: ClientRequest
    timeout: int | None
    waiter: Waiter
    target: str = UNSET
    response: ClientResponse = UNSET
    mocked: ClientResponse | None = None
    """What a mock gave, if the request got as far as one."""

    def has_only_another_body_than(self, other: "ClientMessage") -> bool:
        """Return whether another message has the same method and URL, and yet counts as another request."""
        return other.outgoing[:2] == self.outgoing[:2] and other.request != self.request


def message_of(call: Call) -> ClientMessage:
    """Return the message of a call that client code made."""
    assert isinstance(call.message, ClientMessage)
    return call.message


def response_for(message: ClientMessage, reply: Reply) -> ClientResponse:
    """Return a target's reply as an HTTP response. Without a `json` of its own, its body is `{}`."""
    if reply.code < LOWEST_STATUS:
        return ClientResponse(reply.code, [], b"", was_received=bool(reply.applied))
    if message.mocked and not reply.cause:
        return message.mocked
    execution = message.execution
    body = reply.body.for_token(execution.token.number, execution.data) if reply.body else b"{}"
    if reply.code in _WITHOUT_BODY or message.outgoing.method == "HEAD":
        body = b""
    headers = [(b"Content-Type", b"application/json"), (b"Content-Length", b"%d" % len(body))]
    if reply.retry_after is not None:
        headers.append((b"Retry-After", b"%d" % -(-reply.retry_after // SECOND)))
    return ClientResponse(reply.code, headers, body)
