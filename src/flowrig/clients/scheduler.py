"""Green threads on the simulation's clock. Each runs until it has to wait, and then the engine goes on."""

import asyncio
import contextvars
import gc
import sys
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import get_ident
from typing import Any, Final, NoReturn

from greenlet import GreenletExit, getcurrent, greenlet

from flowrig.clients.thread_locals import ThreadLocals
from flowrig.core.units import LONGEST
from flowrig.engine.clock import NORMAL, Clock
from flowrig.wire.patching.cpython import keep_for_ever

_MOST_EXITS_IGNORED: Final = 100
_THRESHOLDS: Final = (10_000, 30, 30)
"""The collector's least thresholds. Only a run of several seconds then needs a full collection at its end."""


class GreenThread:
    """One line of execution of client code, which takes the place of a thread."""

    __slots__ = ("greenlet", "has_timeout", "interruption", "locals", "ticket")

    def __init__(self, first: greenlet) -> None:
        self.greenlet = first
        """Where it goes on. Code that makes greenlets of its own may wait in any of them."""
        self.ticket = 0
        """Counts its turns, so that a timer from an earlier wait is ignored."""
        self.interruption: BaseException | None = None
        self.locals: Any = None
        self.has_timeout = False


class Scheduler:
    """Gives green threads their turns, each as an event of the clock. Times are microseconds."""

    def __init__(
        self,
        clock: Clock,
        may_go_on: Callable[[GreenThread], bool],
        finalizer_error: Callable[[], BaseException],
    ) -> None:
        """`may_go_on` is asked whenever a wait times out. If it says no, the thread waits for `unpark`.

        `finalizer_error` makes the error for code that waits while the garbage collector is running it.
        """
        self.clock = clock
        self.current: GreenThread | None = None
        """The green thread whose turn it is, or None while the engine runs."""
        self.turns = 0
        """Goes up with each turn and each request, so that code which makes no progress can be noticed."""
        self.failure: BaseException | None = None
        """What stops the run. It is kept here, where no `except` clause of the client's can swallow it."""
        self.is_closed = False
        self.parked: list[tuple[GreenThread, int]] = []
        self._engine = getcurrent()
        # greenlet can corrupt memory when it frees the main greenlet of a thread that has ended.
        keep_for_ever(self._engine)
        self._finalizer_error, self._is_collecting = finalizer_error, False
        self._oldest_generation = 0
        """The oldest of the collector's generations that the run's objects can have reached."""
        self.thread_locals, self._may_go_on = ThreadLocals(), may_go_on
        self._threads: dict[GreenThread, None] = {}
        self._exits = Counter[object]()
        self._deferred: deque[Callable[[], object]] = deque()

    @contextmanager
    def watching_the_collector(self) -> Iterator[None]:
        """Note when the garbage collector runs in this thread, and let it run less often.

        It keeps its lists on the C stack, which a switch of greenlets overwrites, so no green thread may
        wait during a collection. Among many waiting calls, it would also take a quarter of the time.
        """
        own_thread, thresholds = get_ident(), gc.get_threshold()

        def note(phase: str, details: dict[str, int]) -> None:
            self._is_collecting = phase == "start" and get_ident() == own_thread
            self._oldest_generation = max(self._oldest_generation, min(details["generation"] + 1, 2))

        gc.callbacks.append(note)
        if thresholds[0]:  # 0 switches the collector off
            gc.set_threshold(*map(max, thresholds, _THRESHOLDS))
        try:
            yield
        finally:
            gc.set_threshold(*thresholds)
            gc.callbacks.remove(note)

    def spawn(self, work: Callable[[], object], context: contextvars.Context) -> GreenThread:
        """Start a green thread at this instant. An exception that `work` lets out stops the run."""

        def run(_: object) -> None:
            try:
                work()
            except GreenletExit:
                pass
            except BaseException as error:
                self.fail(error)
            finally:
                del self._threads[thread]

        thread = GreenThread(greenlet(run, self._engine))
        thread.greenlet.gr_context = context
        self._threads[thread] = None
        self.wake(thread)
        return thread

    def wait(self, timeout: int | None) -> None:
        """Suspend the current green thread until it is woken, or until the timeout has passed."""
        thread = self.current
        assert thread is not None
        if self._is_collecting:
            self.fail(self._finalizer_error())
        self.exit_if_stopped()
        thread.has_timeout = timeout is not None and timeout < LONGEST
        if timeout is not None and thread.has_timeout:
            self.clock.at(self.clock.now + timeout, NORMAL, self._time_out, (thread, thread.ticket))
        if thread.interruption is None:
            self._suspend(thread)
            self.exit_if_stopped()
        if thread.interruption is not None:
            error, thread.interruption = thread.interruption, None
            thread.ticket += 1
            raise error

    def wake(self, thread: GreenThread) -> None:
        """End a green thread's present wait at this instant."""
        self.clock.at(self.clock.now, NORMAL, self._resume, (thread, thread.ticket))

    def interrupt(self, thread: GreenThread, error: BaseException) -> None:
        """Raise an exception in a green thread, at the place where it waits."""
        thread.interruption = error
        self.wake(thread)

    def unpark(self) -> None:
        """Wake the green threads whose timeouts were held back."""
        while self.parked:
            self.clock.at(self.clock.now, NORMAL, self._resume, self.parked.pop(0))

    def defer(self, action: Callable[[], object]) -> None:
        """Have the engine do something when the current turn is over, at the same instant.

        Its errors then never pass through client code, and a mock never runs as if it were client code.
        """
        self._deferred.append(action)

    def fail(self, error: BaseException) -> None:
        """Stop the run with this error, unless it has ended already. Any thread may call this."""
        if not self.is_stopped:
            self.failure = error

    @property
    def is_stopped(self) -> bool:
        """Whether the run has failed or ended, so that client code may only unwind."""
        return self.is_closed or self.failure is not None

    def exit_if_stopped(self) -> None:
        """Unwind the current green thread if the run has stopped."""
        if self.is_closed or self.failure is not None:
            self.exit()

    def exit(self) -> NoReturn:
        """Unwind the current green thread. One that keeps catching this is never run again."""
        if (thread := self.current) is not None:
            culprit = (asyncio._get_running_loop() and asyncio.current_task()) or thread
            self._exits[culprit] += 1
            if self._exits[culprit] > _MOST_EXITS_IGNORED:
                self.abandon()
        raise GreenletExit

    def abandon(self) -> None:
        """Never run the current green thread again."""
        while self.current is not None and not self._is_collecting:
            keep_for_ever(getcurrent())  # or its `finally` clauses would run later, outside the guard
            self._suspend(self.current)

    def close(self) -> None:
        """Unwind every green thread, so that its `finally` clauses run now, under the guard."""
        self.is_closed = True
        for thread in list(self._threads):
            if thread.greenlet:  # it has started, and has not ended
                self._give_turn(thread)

    def run_now(self, work: Callable[[], object], context: contextvars.Context) -> None:
        """Give a new green thread a single turn, as for cleaning up when the clock has stopped."""
        self._give_turn(self.spawn(work, context))

    def collect_garbage(self) -> None:
        """Run the finalizers of what the client code has dropped. Later on, nothing would guard them."""
        self.run_now(lambda: gc.collect(self._oldest_generation), contextvars.Context())

    @property
    def has_timeouts(self) -> bool:
        """Whether any green thread will wake by itself."""
        return any(thread.has_timeout for thread in self._threads)

    def _suspend(self, thread: GreenThread) -> None:
        thread.greenlet = getcurrent()
        if (loop := asyncio._get_running_loop()) is None:
            self._engine.switch()
            return
        # asyncio keeps these for each real thread, and every green thread may run a loop of its own.
        hooks = sys.get_asyncgen_hooks()
        asyncio._set_running_loop(None)
        self._engine.switch()
        asyncio._set_running_loop(loop)
        sys.set_asyncgen_hooks(*hooks)

    def _time_out(self, waiter: tuple[GreenThread, int]) -> None:
        if waiter[0].ticket == waiter[1]:
            if self._may_go_on(waiter[0]):
                self._resume(waiter)
            else:
                self.parked.append(waiter)

    def _resume(self, waiter: tuple[GreenThread, int]) -> None:
        thread, ticket = waiter
        if thread.ticket == ticket and not thread.greenlet.dead:
            self._give_turn(thread)
        if self.failure is not None:
            raise self.failure
        while self._deferred:
            self._deferred.popleft()()

    def _give_turn(self, thread: GreenThread) -> None:
        thread.ticket += 1
        self.turns += 1
        if thread.locals:
            self.thread_locals.put_in(thread.locals)
        self.current = thread
        try:
            thread.greenlet.switch(None)
        finally:
            self.current = None
            thread.locals = self.thread_locals.take_out()
