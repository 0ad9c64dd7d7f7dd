"""Lets Jupyter's Interrupt reach work in the background. An idle kernel would ignore it."""

import asyncio
import signal
import threading
from typing import Final, Protocol
from weakref import WeakSet

from flowrig.notebook.background import running_loop

_SECONDS_BETWEEN_TRIES: Final = 0.2


class Stoppable(Protocol):
    """Anything that has work in the background."""

    def stop(self) -> None:
        """Stop that work, if there is any."""


_listeners: WeakSet[Stoppable] = WeakSet()


def stop_on_interrupt(listener: Stoppable) -> None:
    """Have an interrupt stop the listener whenever no cell is running. A running cell gets it as usual."""
    _listeners.add(listener)
    if (loop := running_loop()) and threading.current_thread() is threading.main_thread():
        loop.call_soon(_listen, loop)


def _listen(loop: asyncio.AbstractEventLoop) -> None:
    """Take the place of "ignore", which the kernel sets between cells. It restores this handler likewise."""
    handler = signal.getsignal(signal.SIGINT)
    if handler is signal.SIG_IGN:
        signal.signal(signal.SIGINT, _stop_all)
    elif handler is not _stop_all:
        loop.call_later(_SECONDS_BETWEEN_TRIES, _listen, loop)


def _stop_all(*_: object) -> None:
    if loop := running_loop():
        for listener in _listeners:
            loop.call_soon_threadsafe(listener.stop)
