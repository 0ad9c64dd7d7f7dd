"""Work on a thread of its own, so that the kernel keeps answering while it lasts."""

import asyncio
import gc
import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, wait
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, Final, TypeVar

from flowrig.engine.simulation import Progress

_SECONDS_BETWEEN_REPORTS: Final = 0.4
_SIZE_WORTH_COLLECTING: Final = 100_000

_Value = TypeVar("_Value")


def running_loop() -> asyncio.AbstractEventLoop | None:
    """Return this thread's event loop, or None outside a notebook and other asynchronous programs."""
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


@dataclass
class _Job:
    work: Callable[[Progress], Any]
    on_end: Callable[[Future[Any]], None]
    outcome: Future[Any] = field(default_factory=Future)
    cancelled: threading.Event = field(default_factory=threading.Event)
    began: float = field(default_factory=time.monotonic)
    share_done: float = 0
    size: int = 0

    def run(self, delay: float = 0) -> None:
        try:
            self.cancelled.wait(delay)
            self.checkpoint(0, 1)
            self.outcome.set_result(self.work(self.checkpoint))
        except CancelledError:
            self.outcome.set_result(None)  # and not the exception, whose traceback holds the whole simulation
        except Exception as error:
            self.outcome.set_exception(error)
        if self.cancelled.is_set() and self.size > _SIZE_WORTH_COLLECTING:
            gc.collect()  # a simulation's parts refer to each other, and a large run pauses the collector

    def checkpoint(self, done: int, total: int) -> None:
        if self.cancelled.is_set():
            raise CancelledError
        self.share_done, self.size = done / max(total, done, 1), max(self.size, total)


class Worker:
    """Does one job at a time. A newer job cancels the one under way, whose callbacks are then never called.

    Callbacks are called with `lock` held, since JupyterLab serves widgets on another thread than cells.
    While a job lasts, `on_progress` gets the share that is done and the seconds that have passed.
    """

    def __init__(
        self, lock: AbstractContextManager[Any], on_progress: Callable[[float, float], None] | None = None
    ) -> None:
        self._lock, self._on_progress = lock, on_progress
        self._job: _Job | None = None

    def start(
        self, work: Callable[[Progress], _Value], on_end: Callable[[Future[_Value]], None], delay: float = 0
    ) -> None:
        """Begin a job after `delay` seconds, and pass its outcome to `on_end` on this thread's event loop.

        The work has to call its argument now and then, which is where it is cancelled. Without an event
        loop there is nothing to keep free, so the job is done at once.
        """
        with self._lock:
            self.cancel()
            self._job = job = _Job(work, on_end)
        if (loop := running_loop()) is None:
            try:
                job.run()
                self._finish(job)
            except KeyboardInterrupt:
                self.cancel()
                raise
            return

        def run() -> None:
            job.run(delay)
            if not loop.is_closed():
                loop.call_soon_threadsafe(self._finish, job)

        threading.Thread(target=run, name="flowrig explorer", daemon=True).start()
        loop.call_later(_SECONDS_BETWEEN_REPORTS, self._report, job)

    def cancel(self) -> bool:
        """Make the job stop at its next checkpoint, and return whether there was one."""
        with self._lock:
            job, self._job = self._job, None
        if job:
            job.cancelled.set()
        return job is not None

    def wait(self, seconds: float | None = None) -> None:
        """Return once no job is left and its `on_end` has been called, or once a job has had `seconds`."""
        while (job := self._current()) and wait([job.outcome], seconds).done:
            self._finish(job)

    def _current(self) -> _Job | None:
        with self._lock:  # so not while another thread is in `on_end`, or between two jobs
            return self._job

    def _finish(self, job: _Job) -> None:
        with self._lock:
            if job is self._job:
                self._job = None
                job.on_end(job.outcome)

    def _report(self, job: _Job) -> None:
        with self._lock:
            if job is self._job and self._on_progress:
                self._on_progress(job.share_done, time.monotonic() - job.began)
                asyncio.get_running_loop().call_later(_SECONDS_BETWEEN_REPORTS, self._report, job)
