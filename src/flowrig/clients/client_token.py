"""What a client function is given, and what becomes of the mapping that it returns."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Final

from flowrig.rules.questetra.items import Data, Value

WRAP_IT: Final = "wrap your function, like def send(token): push_order(token.number)"


@dataclass(frozen=True, slots=True)
class ClientToken:
    """The argument of a client function.

    Attributes:
        number: The token's number, from 1.
        data: A copy of its data items. Each value is text, or a tuple of texts.
        index: The position within a for-each step, from 1, or None outside one.

    Example:
        >>> def send(token: flowrig.ClientToken) -> dict[str, str]:
        ...     return {"q_order": f"order-{token.number}"}
        >>> send(flowrig.ClientToken(7, {}, None))
        {'q_order': 'order-7'}
    """

    number: int
    data: dict[str, Value]
    index: int | None


def items_in(returned: object) -> Data:
    """Return the data items that a function's return value sets. Only a mapping sets any."""
    if not isinstance(returned, Mapping):
        return {}
    return {str(name): _as_value(value) for name, value in returned.items()}


def _as_value(value: Any) -> Value:
    return tuple(map(_as_text, value)) if isinstance(value, list | tuple) else _as_text(value)


def _as_text(value: object) -> str:
    if isinstance(value, bool | dict | list):
        return json.dumps(value, default=str)
    return "" if value is None else str(value)
