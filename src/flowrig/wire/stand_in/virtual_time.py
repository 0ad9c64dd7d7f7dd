"""Puts one thread's clocks and event loops on the stand-in's clock."""

import asyncio
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Final, NoReturn

from typing_extensions import override

from flowrig.core.errors import ScenarioError
from flowrig.engine.world import World
from flowrig.wire.patching.clocks import RESOLUTION, VirtualClocks, has_virtual_clocks, micros_in
from flowrig.wire.patching.patch_set import Function, Patch, PatchSet
from flowrig.wire.stand_in.timekeeper import Timekeeper

NOT_OVER_SOCKETS: Final = "sockets follow the real clock; use virtual_time() with the transport, not serve()"

# These wait for real threads, sockets and processes, or measure the test itself.
_ON_REAL_TIME: Final = frozenset({
    "_pytest", "concurrent", "ipykernel", "multiprocessing", "queue", "socket", "subprocess", "threading",
})  # fmt: skip
_IN_A_THREAD: Final = (
    "waits in an executor's thread, which a stand-in cannot overlap with other waits; "
    "run it with flowrig.run(scenario, clients={STEP: function}), which simulates threads"
)


@contextmanager
def virtual_time(world: World, timekeeper: Timekeeper) -> Iterator[None]:
    """Do what `StandIn.virtual_time` describes."""
    if has_virtual_clocks():
        raise ScenarioError("this thread is in virtual time already; use one block at a time")
    if timekeeper.server_thread:
        raise ScenarioError(NOT_OVER_SOCKETS)
    clocks = _StandInClocks(world, timekeeper)
    with clocks.installed(time.monotonic()), _LOOP_PATCHES.applied(_IdleLoops(clocks, timekeeper)):
        yield


def time_to_next_timer(loop: Any) -> int | None:
    """Return the microseconds until an event loop's next timer, if it has one and is in virtual time."""
    if not has_virtual_clocks() or not loop._scheduled:
        return None
    left = loop._scheduled[0].when() - loop.time()
    return 0 if left < RESOLUTION else micros_in(left)


class _StandInClocks(VirtualClocks):
    def __init__(self, world: World, timekeeper: Timekeeper) -> None:
        super().__init__(world)
        self._time = timekeeper

    @property
    @override
    def is_active(self) -> bool:
        caller = sys._getframe(1).f_back  # of the patched function
        return not caller or caller.f_globals.get("__name__", "").partition(".")[0] not in _ON_REAL_TIME

    @override
    def _turns(self) -> int:
        return self._time.uses

    @override
    def _wait(self, micros: int) -> None:
        with self._time:
            self._time.advance_for_a_wait(micros)

    @override
    def refuse(self, problem: str) -> NoReturn:
        self._time.stop(f"the client code {problem}")


class _IdleLoops:
    """Moves the clock on to an event loop's next timer whenever that loop has nothing else to do."""

    is_active = True

    def __init__(self, clocks: VirtualClocks, timekeeper: Timekeeper) -> None:
        self._clocks, self._time = clocks, timekeeper

    def run_once(self, real: Function, loop: Any) -> None:
        timers = loop._scheduled
        if not (loop._ready or loop._stopping or (timers and timers[0].cancelled())):
            with self._time:
                self._time.advance_for_a_wait(time_to_next_timer(loop) or 0)
        # With a callback ready, the loop does not block for a timer in real time.
        if timers:
            loop.call_soon(lambda: None)
        resolution, loop._clock_resolution = loop._clock_resolution, RESOLUTION
        try:
            real(loop)
        finally:
            loop._clock_resolution = resolution

    def run_in_executor(self, _: Function, loop: Any, executor: object, job: Function, *args: object) -> Any:
        """Do a job at once, as SDKs have small ones. One that waits would hold up every other task."""
        future, began = loop.create_future(), self._time.now
        try:
            future.set_result(job(*args))
        except Exception as error:
            future.set_exception(error)
        if self._time.now != began:
            self._clocks.refuse(_IN_A_THREAD)
        return future


def _event_loops() -> Iterator[Patch]:
    yield _LOOP_PATCHES.attribute(asyncio.BaseEventLoop, "_run_once", _IdleLoops.run_once)
    yield _LOOP_PATCHES.attribute(asyncio.BaseEventLoop, "run_in_executor", _IdleLoops.run_in_executor)


_LOOP_PATCHES: Final[PatchSet[_IdleLoops]] = PatchSet(_event_loops)
