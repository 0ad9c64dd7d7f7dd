"""Waiting for a response that takes simulated time. On a manual clock, the wait itself moves the clock.

Nothing here calls `time.sleep` or `asyncio.sleep`, which users patch with the stand-in's own sleeps.
"""

import asyncio
import threading
from collections.abc import Callable
from typing import Final

from flowrig.wire.stand_in.messages import NO_ANSWER, InboundResponse, Pending
from flowrig.wire.stand_in.timekeeper import Timekeeper
from flowrig.wire.stand_in.virtual_time import time_to_next_timer

_TICK_S: Final = 0.002
_QUIET_TURNS: Final = 10  # for tasks that have just woken to get to their next wait
_MOST_TURNS: Final = 1_000  # so that a task that polls with sleep(0) cannot hold the clock


class ResponseWaiter:
    """Lets threads and asyncio tasks wait for pending responses."""

    def __init__(self, timekeeper: Timekeeper) -> None:
        self._time = timekeeper
        self._drivers: dict[asyncio.AbstractEventLoop, _ClockDriver] = {}

    def wait(self, pending: Pending) -> InboundResponse:
        """Block until the response has come, and return it."""
        while pending.response is None:
            if self._time.speed is not None:
                threading.Event().wait(_TICK_S)
            with self._time:
                if self._time.speed is None and pending.response is None:
                    self._time.advance_until_one_ends()
        return pending.response

    async def wait_async(self, pending: Pending) -> InboundResponse:
        """Wait for the response. The waits of one event loop overlap, and end in order of simulated time."""
        loop = asyncio.get_running_loop()
        ended: asyncio.Future[None] = loop.create_future()
        with self._time.lock:  # another thread may be moving the clock
            if pending.response is not None:
                return pending.response
            pending.on_end = lambda: loop.call_soon_threadsafe(_wake, ended)
        if loop not in self._drivers:
            self._drivers[loop] = _ClockDriver(loop, self._time, lambda: self._drivers.pop(loop))
        waits = self._drivers[loop].waits
        waits.add(ended)
        try:
            await ended
        finally:
            waits.remove(ended)
            with self._time.lock:
                pending.on_end = lambda: None
                if pending.response is None:  # the client has given up
                    self._time.end(pending, NO_ANSWER)
        assert pending.response is not None
        return pending.response

    async def yield_turn(self) -> None:
        """Let the loop's other tasks run, as `asyncio.sleep(0)` does, and hold the clock back meanwhile."""
        if driver := self._drivers.get(asyncio.get_running_loop()):
            driver.quiet_turns = 0
        await sleep_in_real_time(0)


async def sleep_in_real_time(seconds: float) -> None:
    """Sleep by the event loop's own clock."""
    loop = asyncio.get_running_loop()
    ended: asyncio.Future[None] = loop.create_future()
    loop.call_later(seconds, _wake, ended)
    await ended


class _ClockDriver:
    """Moves the clock whenever one loop's tasks have gone quiet. Unlike a task, it cannot be cancelled."""

    def __init__(
        self, loop: asyncio.AbstractEventLoop, time: Timekeeper, on_end: Callable[[], object]
    ) -> None:
        self._loop, self._time, self._on_end = loop, time, on_end
        self.waits: set[asyncio.Future[None]] = set()
        self.quiet_turns = self._turns = 0
        loop.call_soon(self._take_turn)

    def _take_turn(self) -> None:
        if not self.waits:
            self._on_end()
            return
        self.quiet_turns += 1
        self._turns += 1
        if self.quiet_turns >= _QUIET_TURNS or self._turns >= _MOST_TURNS:
            self.quiet_turns = self._turns = 0
            self._move_clock()
            if self._time.speed is not None:
                self._loop.call_later(_TICK_S, self._take_turn)
                return
        self._loop.call_soon(self._take_turn)

    def _move_clock(self) -> None:
        try:
            with self._time:
                if self._time.speed is None:
                    self._time.advance_until_one_ends(time_to_next_timer(self._loop))
        except Exception as error:
            for ended in self.waits:
                if not ended.done():
                    ended.set_exception(error)


def _wake(ended: asyncio.Future[None]) -> None:
    if not ended.done():  # its task may have been cancelled
        ended.set_result(None)
