"""Which of a token's requests are the same request, so that a second one that is applied is a duplicate."""

import re
from collections.abc import Callable
from typing import Final

from flowrig.clients.messages import ClientRequest
from flowrig.wire.request_identity import body_identity, without_timestamps

_Address = tuple[str, str]

_UUID: Final = re.compile(rb"[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", re.IGNORECASE)


class RequestIdentities:
    """Numbers the distinct requests of one token at one step.

    The same method, URL and body are the same request, and within one delivery another body is another
    request, unless it follows a failed call and differs from it only in timestamps and UUIDs. A later
    delivery may rebuild its bodies in any way. So its new bodies stand for the earlier ones in order, until
    it repeats one exactly.
    """

    __slots__ = ("_earlier", "_new_number", "_numbers", "deliveries")

    def __init__(self, new_number: Callable[[], int]) -> None:
        self._new_number = new_number
        self.deliveries = 0
        self._numbers: dict[tuple[_Address, int], int] = {}
        self._earlier: dict[_Address, list[int]] = {}

    def begin_delivery(self) -> None:
        """Note that the function is called once more."""
        self.deliveries += 1
        self._earlier = {}
        for address, number in dict.fromkeys((address, n) for (address, _), n in self._numbers.items()):
            self._earlier.setdefault(address, []).append(number)

    def number_of(self, request: ClientRequest, failed: ClientRequest | None) -> int:
        """Return a number that is the same for repeats. `failed` is the request before, if it failed."""
        address = request.method, request.url
        key = address, body_identity(request.body)
        if key in self._numbers:
            self._earlier.pop(address, None)
        elif failed and _essence(request) == _essence(failed):
            self._numbers[key] = self._numbers[address, body_identity(failed.body)]
        else:
            earlier = self._earlier.get(address)
            self._numbers[key] = earlier.pop(0) if earlier else self._new_number()
        return self._numbers[key]


def _essence(request: ClientRequest) -> tuple[str, str, int]:
    """Return what stays the same when a retry builds its request anew."""
    body = without_timestamps(_UUID.sub(b"", request.body), request.made)
    return request.method, request.url, body_identity(body)
