"""What passes between an endpoint step and its target, whether modelled, mocked or live."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Final, Protocol

from msgspec import Struct

from flowrig.engine.tokens import UNSET, Execution, Token, often_changed
from flowrig.rules.codes import MAY_HAVE_WORKED, SUCCESSFUL, TIMEOUT
from flowrig.rules.questetra.items import Data
from flowrig.scenario.json_body import JsonBody

NOT_APPLIED: Final = 0
APPLIED: Final = 1
MAYBE_APPLIED: Final = 2
APPLIED_UNHEARD: Final = 3
"""Done by a mock whose answer came too late. The tables leave it open, as they must for a real server."""
DONE: Final = (APPLIED, APPLIED_UNHEARD)

CAUSES: Final = (None, "outage", "rate_limit", "capacity", "gateway_timeout")
"""Why a target refused a request, if it did."""
NO_CAUSE, OUTAGE, RATE_LIMIT, CAPACITY, GATEWAY_TIMEOUT = range(len(CAUSES))

HARMLESS: Final = -1
"""The `request` of a message that changes nothing, and so is never a duplicate."""


def applied_after(code: int) -> int:
    """Return whether a call was applied as far as its answer shows, for a target that is not modelled."""
    return APPLIED if code in SUCCESSFUL else MAYBE_APPLIED if code in MAY_HAVE_WORKED else NOT_APPLIED


@dataclass(slots=True)
class Reply:
    """A target's answer to one call. Times are microseconds."""

    code: int
    applied: int
    latency: Callable[[int], int]
    """Draws the time that the answer takes, for a message's key."""
    retry_after: int | None = None
    cause: int = NO_CAUSE
    body: JsonBody | None = None


TIMED_OUT: Final = Reply(TIMEOUT, NOT_APPLIED, lambda key: 0)
"""What a caller gives itself when its timeout expires."""


class Message(Struct, eq=False):
    """What a caller wants a target to do. Each try of it is a call."""

    execution: Execution
    request: int
    """A number that messages share if they ask for the same work, so that a repeat is a duplicate."""


class Caller(Protocol):
    """The sender of calls, to which a target reports."""

    name: str

    def header(self, call: "Call", name: str) -> str | None:
        """Return the value of a call's header, given its name in lower case, or None if it has none."""

    def applied(self, call: "Call", how: int) -> None:
        """Learn that the target has done the work, or may have. This can come after the caller gave up."""

    def answered(self, call: "Call", reply: Reply) -> None:
        """Take the reply. It comes before `call.gives_up`, even if the caller has cancelled the call."""


@often_changed
class Call(Struct, eq=False):
    """One outbound request. Moments and its timeout are microseconds."""

    caller: Caller
    message: Message
    key: int
    """Identifies the token, the item and the step to the target's random streams."""
    number: int
    attempt: int
    sent: int
    timeout: int
    applied: int = NOT_APPLIED
    reply: Reply = UNSET
    """The target keeps its answer here, from deciding on it until giving it."""
    as_sent: Data = UNSET
    """A target that reads requests keeps the token's data here, since that may change as the call waits."""

    @property
    def token(self) -> Token:
        """The token for which the call is made."""
        return self.message.execution.token

    @property
    def gives_up(self) -> int:
        """The moment from which an answer is too late."""
        return self.sent + self.timeout


class Callee(Protocol):
    """A target as its caller sees it, whether it is modelled, recorded, mocked or live."""

    def receive(self, call: Call) -> bool:
        """Take a call, and report on it later through the clock, never from within this method.

        Return whether an answer in time is already certain. If it is not, the caller starts its timeout.
        """
