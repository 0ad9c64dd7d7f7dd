"""`threading.Lock` and `RLock` between green threads, which gives events, semaphores and queues too.

The real lock is still taken, which keeps real threads out. It cannot tell green threads apart, so the one
that holds it is noted here, and the others wait on the simulation's clock.
"""

import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Final

from flowrig.clients.frames import is_called_by_tool
from flowrig.clients.scheduler import GreenThread, Scheduler
from flowrig.wire.patching.clocks import micros_in

LOCK: Final = type(threading.Lock())
RLOCK: Final = type(threading.RLock())

_ACQUIRE: Final[dict[type, Callable[..., bool]]] = {kind: kind.acquire for kind in (LOCK, RLOCK)}
_RELEASE: Final[dict[type, Callable[..., None]]] = {kind: kind.release for kind in (LOCK, RLOCK)}


@dataclass(slots=True)
class _Hold:
    owner: GreenThread | None
    kind: type
    depth: int = 1
    waiters: deque[GreenThread] | None = None


class Locks:
    """The locks that green threads hold, each with those that wait for it in order."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._holds: dict[object, _Hold] = {}

    def acquire(self, lock: Any, blocking: bool = True, timeout: float = -1) -> bool:
        """Do what the lock's own `acquire` does, but wait in virtual time."""
        thread, hold = self._scheduler.current, self._holds.get(lock)
        if hold is None:
            kind = LOCK if isinstance(lock, LOCK) else RLOCK
            if is_taken := _ACQUIRE[kind](lock, blocking, timeout):  # only a real thread can delay this
                self._holds[lock] = _Hold(thread, kind)
            return is_taken
        if hold.kind is RLOCK and hold.owner is thread:
            hold.depth += 1
            return _ACQUIRE[RLOCK](lock)
        if not blocking or timeout == 0:
            return False
        if is_called_by_tool():
            del self._holds[lock]
            return _ACQUIRE[hold.kind](lock, blocking, timeout)
        return self._wait_for(lock, hold, None if timeout < 0 else micros_in(timeout))

    def release(self, lock: Any) -> None:
        """Do what the lock's own `release` does, and hand it to the first green thread in line."""
        hold = self._holds.get(lock)
        if hold is None:
            _RELEASE[LOCK if isinstance(lock, LOCK) else RLOCK](lock)
        elif hold.depth == 1 and hold.waiters:
            hold.owner = hold.waiters.popleft()
            self._scheduler.wake(hold.owner)
        else:
            hold.depth -= 1
            if not hold.depth:
                del self._holds[lock]
            _RELEASE[hold.kind](lock)

    def wait_on(self, condition: Any, timeout: float | None = None) -> bool:
        """Do what `Condition.wait` does. Its own code would give up an RLock unseen, in C."""
        lock, signal = condition._lock, threading.Lock()
        depth = self._holds[lock].depth
        self.acquire(signal)
        condition._waiters.append(signal)
        for _ in range(depth):
            self.release(lock)
        try:
            return self.acquire(signal, timeout=-1 if timeout is None else max(timeout, 0))
        finally:
            self._holds.pop(signal, None)
            with suppress(ValueError):
                condition._waiters.remove(signal)
            for _ in range(depth):
                self.acquire(lock)

    def is_held(self, lock: object) -> bool:
        """Return whether a green thread holds a lock."""
        return lock in self._holds

    def forget(self, lock: object) -> bool:
        """Note that a real thread releases a lock, and return whether a green thread was waiting for it."""
        hold = self._holds.pop(lock, None)
        return bool(hold and hold.waiters)

    def waiting_threads(self) -> list[GreenThread]:
        """Return the green threads that wait for a lock."""
        return [thread for hold in self._holds.values() for thread in hold.waiters or ()]

    def release_all(self) -> None:
        """Release what the green threads still hold when the run is over."""
        for lock, hold in self._holds.items():
            for _ in range(hold.depth):
                with suppress(RuntimeError):
                    _RELEASE[hold.kind](lock)

    def _wait_for(self, lock: object, hold: _Hold, timeout: int | None) -> bool:
        thread = self._scheduler.current
        assert thread is not None
        waiters = hold.waiters = hold.waiters or deque()
        waiters.append(thread)
        hold.owner = None if hold.owner is thread else hold.owner  # it has locked itself, to be signalled
        try:
            self._scheduler.wait(timeout)
        except BaseException:
            if hold.owner is thread:
                self.release(lock)
            raise
        finally:
            with suppress(ValueError):
                if hold.owner is not thread:
                    waiters.remove(thread)
        return hold.owner is thread
