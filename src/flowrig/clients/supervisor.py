"""Runs a simulation on a thread of its own, and watches it from the caller's.

The new thread has no event loop, so a notebook's is never disturbed. The kernel's network filter ends
with it. And code that spins or blocks there can be named and stopped, so that a run never hangs.
"""

import contextvars
import gc
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Final, Generic, TypeVar

from greenlet import GreenletExit

from flowrig.clients.frames import packages_on
from flowrig.clients.network_guard import NETWORK
from flowrig.clients.runtime import Runtime
from flowrig.clients.seccomp import NetworkFilter
from flowrig.engine.simulation import Progress
from flowrig.wire.patching.cpython import raise_in_thread

LONGEST_TURN: float = 8.0
"""The seconds for which client code may run without waiting. An import may take eight times as long."""

_TICK: Final = 0.05
_TICKS_TO_UNWIND: Final = 40
_DEBUGGERS: Final = frozenset({"bdb", "pydevd", "_pydevd_bundle"})
_STUCK: Final = (
    "has been busy or blocked for {:g} seconds of real time, in which no simulated time can pass; "
    "wait with time.sleep or asyncio.sleep, and not for anything outside the run"
)

_Result = TypeVar("_Result")


class Supervisor(Generic[_Result]):
    """The caller's side of one run."""

    def __init__(self, progress: Progress | None) -> None:
        self.runtime: Runtime | None = None
        """Set by the work, as soon as there is one."""
        self.network_filter: NetworkFilter | None = None
        self._progress = progress
        self._reports: list[tuple[int, int]] = []
        self._ended = threading.Event()
        self._results: list[_Result] = []
        self._errors: list[BaseException] = []
        self._turn = self._ticks_in_turn = 0

    def report(self, done: int, total: int) -> None:
        """Take the run's progress, which is passed on in the caller's thread. This also ends a failed run."""
        if self._errors:
            raise GreenletExit
        self._reports = [(done, total)]

    def run(self, work: Callable[[], _Result]) -> _Result:
        """Do the work on a new thread, and return its result or raise what stopped it."""
        context = contextvars.copy_context()
        thread = threading.Thread(
            target=context.run, args=(self._work, work), name="flowrig-run", daemon=True
        )
        thread.start()
        try:
            while not self._ended.wait(_TICK):
                self._check(thread)
            self._check(thread)
            thread.join()  # so that the interpreter does not exit while greenlet tidies up after it
        except BaseException as error:  # also Ctrl-C
            self._errors.insert(0, error)
            self._stop(thread, error)
        finally:
            if self.network_filter:
                self.network_filter.close()
        if self._errors:
            raise self._errors[0]
        return self._results.pop()

    def _work(self, work: Callable[[], _Result]) -> None:
        try:
            self.network_filter = NetworkFilter.install()
            self._results.append(work())
        except BaseException as error:
            self._errors.append(error)
        finally:
            self._ended.set()

    def _check(self, thread: threading.Thread) -> None:
        if self._progress and self._reports:
            self._progress(*self._reports.pop())
        if (runtime := self.runtime) is None:
            return
        if self.network_filter and self.network_filter.has_stopped_a_call:
            with _frame_of(thread) as frame:
                error = runtime.error(NETWORK, frame, runtime.latest)
            runtime.scheduler.fail(error)
            self.network_filter.close()
            raise error
        is_same_turn = runtime.scheduler.current is not None and runtime.scheduler.turns == self._turn
        # Ticks are counted, and not seconds, so that a machine that was suspended sets off no alarm.
        self._turn, self._ticks_in_turn = (
            runtime.scheduler.turns,
            self._ticks_in_turn + 1 if is_same_turn else 0,
        )
        if (seconds := self._ticks_in_turn * _TICK) > LONGEST_TURN:
            with _frame_of(thread) as frame:
                packages = set(packages_on(frame))
                error = runtime.error(_STUCK.format(LONGEST_TURN), frame, runtime.latest)
            is_importing = bool(packages & {"importlib", "_frozen_importlib"})
            if packages & _DEBUGGERS:
                self._ticks_in_turn = 0
            elif not is_importing or seconds >= 8 * LONGEST_TURN:
                raise runtime.scheduler.failure or error

    def _stop(self, thread: threading.Thread, error: BaseException) -> None:
        """Unwind the run. A thread that is blocked in C is left behind, and stays under the guard."""
        while self.runtime is None:
            if self._ended.wait(_TICK):
                return
        scheduler = self.runtime.scheduler
        scheduler.fail(error)

        class Abandon(GreenletExit):
            """For code that catches everything. Python calls this in that code's thread, to catch it."""

            def __init__(self) -> None:
                scheduler.abandon()

        for tick in range(_TICKS_TO_UNWIND):
            turn = scheduler.turns
            if self._ended.wait(_TICK):
                return
            if scheduler.current and scheduler.turns == turn:
                raise_in_thread(thread.ident or 0, Abandon if tick > _TICKS_TO_UNWIND // 4 else GreenletExit)


@contextmanager
def _frame_of(thread: threading.Thread) -> Iterator[FrameType | None]:
    """Yield the frame that a thread is in, with the garbage collector paused.

    In Python 3.11, a collection while another thread's frames are being read can corrupt memory.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield sys._current_frames().get(thread.ident or 0)
    finally:
        if was_enabled:
            gc.enable()
