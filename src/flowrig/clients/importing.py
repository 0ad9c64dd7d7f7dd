"""Importing the user's module, whose top level must not reach the network either."""

import sys
from collections.abc import Callable
from typing import NoReturn, TypeVar

from greenlet import GreenletExit

from flowrig.clients.errors import ClientError
from flowrig.clients.failures import describe_exception
from flowrig.clients.frames import UserCode, stack_from
from flowrig.clients.network_guard import network_refused
from flowrig.core.errors import Problem

_Value = TypeVar("_Value")


def guarded_import(name: str, load: Callable[[], _Value]) -> _Value:
    """Call `load` with the network refused, and raise ClientError if it fails or tries the network."""
    code, refusals = UserCode([]), []

    def refuse(_: str) -> NoReturn:
        message = (
            f"importing {name} tries to use the real network, and was stopped; move that into a function"
        )
        refusals.append(
            ClientError(Problem(message, None, *code.first_line(stack_from(sys._getframe())) or ()))
        )
        raise GreenletExit

    try:
        with network_refused(refuse):
            value = load()
    except (Exception, SystemExit, GreenletExit) as error:
        failure = ClientError(f"{name} cannot be imported: {describe_exception(error, code)}")
        raise (refusals[0] if refusals else failure) from None
    if refusals:
        raise refusals[0]
    return value
