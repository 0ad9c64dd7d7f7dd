"""What makes two requests from a user's own code the same request, so that the second is a repeat."""

import re
from typing import Final

from flowrig.core.units import SECOND

SAFE_METHODS: Final = frozenset({"GET", "HEAD", "OPTIONS"})
"""The methods that change nothing, unless a step says otherwise."""

_BOUNDARY: Final = re.compile(rb"--([!-~]{8,70})\r\n")
_QUARTER_HOUR_S: Final = 900  # time zones differ by multiples of this
_ISO_MOMENT: Final = re.compile(rb"\d{4}-\d\d-\d\d(?:[T +]|%20)\d\d(?::|%3A)(\d\d)(?::|%3A)(\d\d)(?:\.\d+)?")
_EPOCH_MOMENT: Final = re.compile(rb"(?<![\d.])(\d{10})(?:\.\d+|(?:\d{3}){0,3})(?!\d)")


def body_identity(body: bytes) -> int:
    """Return a number that is the same for equal bodies, though each multipart one has its own boundary."""
    multipart = _BOUNDARY.match(body)
    return hash(body.replace(multipart[1], b"") if multipart else body)


def without_timestamps(body: bytes, sent: int) -> bytes:
    """Return a body without the timestamps of the second in which it was sent, in microseconds since 1970."""

    def unless_now(found: re.Match[bytes]) -> bytes:
        is_now = (60 * int(found[1]) + int(found[2]) - sent // SECOND) % _QUARTER_HOUR_S == 0
        return b"" if is_now else found[0]

    body = _ISO_MOMENT.sub(unless_now, body)
    return _EPOCH_MOMENT.sub(lambda found: b"" if int(found[1]) == sent // SECOND else found[0], body)
