"""Ending a long command in good order, on Ctrl-C or when it is told to terminate."""

import signal
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Final

import typer

_STOP_SIGNALS: Final = (signal.SIGINT, signal.SIGTERM)


def stoppable_once(context: typer.Context) -> AbstractContextManager[None]:
    """A signal interrupts the block. For the rest of the command they are ignored, so no record is lost."""
    context.with_resource(_on_stop_signals(signal.SIG_IGN))
    return _on_stop_signals(_interrupt_once)


def _interrupt_once(number: int, frame: object) -> None:
    for each in _STOP_SIGNALS:
        signal.signal(each, signal.SIG_IGN)
    raise KeyboardInterrupt


@contextmanager
def _on_stop_signals(handler: Callable[[int, object], None] | signal.Handlers) -> Iterator[None]:
    before = {each: signal.signal(each, handler) for each in _STOP_SIGNALS}
    try:
        yield
    finally:
        for each, earlier in before.items():
            signal.signal(each, earlier)
