"""What a run asks of Python's garbage collector."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Final

_TOKENS_WORTH_A_FULL_COLLECTION: Final = 200_000
_YOUNG_COLLECTIONS: Final = 10
_MIDDLE_COLLECTIONS: Final = 100


@contextmanager
def collector_paused() -> Iterator[None]:
    """Pause the collector, which would spend a third of the time on a crowd of waiting tokens."""
    if not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def free_simulation(tokens: int) -> None:
    """Free a simulation that was dropped, whose parts refer to each other. After a pause, all are young.

    A series of runs leaves Python no cause to collect by itself, so the older generations get a turn here.
    """
    _, young, middle = gc.get_count()
    if tokens > _TOKENS_WORTH_A_FULL_COLLECTION or middle >= _MIDDLE_COLLECTIONS:
        gc.collect()
    else:
        gc.collect(1 if young >= _YOUNG_COLLECTIONS else 0)
