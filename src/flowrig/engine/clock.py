"""Virtual time, in whole microseconds from the start. Only this module depends on how SimPy works inside."""

from collections.abc import Callable, Iterable
from heapq import heappop, heappush
from itertools import chain, count
from math import inf
from typing import Final, TypeVar

import simpy
from simpy.core import EmptySchedule
from simpy.events import NORMAL as SIMPY_NORMAL
from simpy.events import EventPriority
from typing_extensions import override

from flowrig.engine.event_queue import Event, EventQueue

# The phases of one instant, in their order. A serial number in the low bits orders each phase.
SERIAL_BITS: Final = 48
WORK_DONE: Final = 0 << SERIAL_BITS
NORMAL: Final = 1 << SERIAL_BITS
CALLBACKS: Final = 2 << SERIAL_BITS
JOB_QUEUE: Final = 3 << SERIAL_BITS
OPERATOR: Final = 4 << SERIAL_BITS
AFTER_ALL: Final = 5 << SERIAL_BITS

_TIDY_EVERY: Final = 128
_TIDIES_TO_A_CHECKPOINT: Final = 16

Subject = TypeVar("Subject")


class Clock(simpy.Environment):
    """A SimPy environment whose event queue also takes plain function calls.

    A token's moves are such calls, which cost a fraction of a SimPy event. The few long-lived actors are
    ordinary SimPy processes, and `peek`, `step` and `run` see both kinds of event.
    """

    # SimPy's `now` is a property, which is slow for something that is read all the time.
    __slots__ = ("_events_to_check", "heap", "now", "queue", "serials")
    now: int

    def __init__(self, initial_time: int = 0) -> None:
        super().__init__(initial_time)
        self.now = initial_time
        self.checkpoint: Callable[[], None] = lambda: None
        """Called every few thousand events by `run_through`."""
        self.watch: Callable[[], None] | None = None
        """Called between two events, every hundred or so. It can end the run by raising."""
        self.queue = EventQueue(pinned=_process)  # SimPy's delays may be fractions, which no run can hold
        self.heap = self.queue.heap
        self.serials = count(1)
        """Numbers the events in the order in which they are scheduled."""
        self._events_to_check, self._tidied = _TIDY_EVERY, 0
        self._passed = (-1, AFTER_ALL)

    def at(self, moment: int, phase: int, action: Callable[[Subject], object], subject: Subject) -> None:
        """Call `action(subject)` in one phase of a moment, after all that was scheduled for it earlier."""
        heappush(self.heap, (moment, phase + next(self.serials), action, subject))

    def run_through(self, moment: int, planned: Iterable[Event] = ()) -> None:
        """Carry out all events up to and including a moment.

        `planned` gives further events in order. They never enter the queue, and each has no serial number,
        so it comes first in its phase.
        """
        heap, events_to_check = self.heap, self._events_to_check
        for due in chain(planned, [(moment, AFTER_ALL, self._stop, moment)]):
            while heap and heap[0] < due:
                self.now, _, action, subject = heappop(heap)
                action(subject)
                events_to_check = events_to_check - 1 or self._tidy()
            self.now, _, action, subject = due
            action(subject)
            events_to_check = events_to_check - 1 or self._tidy()
        self._events_to_check = events_to_check

    def next_moment(self) -> int | None:
        """Return the moment of the next event, or None if there is none."""
        return self.heap[0][0] if self.heap else None

    def has_any(self, phase: int) -> bool:
        """Return whether any event is scheduled for a phase, at whatever moment."""
        return any(order >> SERIAL_BITS == phase >> SERIAL_BITS for order in self.queue.orders())

    def reach(self, moment: int, phase: int) -> simpy.Event:
        """Return an event on which a process can wait for one phase of a moment."""
        event = self.event()
        self.at(moment, phase, self._wake, (phase, event))
        return event

    def next_tick(self, origin: int, every: int, phase: int) -> simpy.Event:
        """Return an event for the first of origin + every, origin + 2 * every and so on that is to come.

        An idle process sleeps through its empty ticks, and takes up its rhythm again with this.
        """
        moment = origin + every * max(1, -((origin - self.now) // every))
        return self.reach(moment if (moment, phase) > self._passed else moment + every, phase)

    @override
    def schedule(self, event: simpy.Event, priority: EventPriority = SIMPY_NORMAL, delay: float = 0) -> None:
        self.at(self.now + delay, priority << SERIAL_BITS, _process, event)  # type: ignore[arg-type]

    @override
    def peek(self) -> float:
        return self.heap[0][0] if self.heap else inf

    @override
    def step(self) -> None:
        if not self.heap:
            raise EmptySchedule
        self.now, _, action, subject = heappop(self.heap)
        action(subject)

    def _stop(self, moment: int) -> None:
        self._passed = (moment, AFTER_ALL)

    def _tidy(self) -> int:
        """Keep the heap short, call the hooks that are due, and return how many events may follow."""
        if len(self.heap) > self.queue.limit:
            self.queue.spill()
        self._tidied += 1
        if self.watch:
            self.watch()
        if not self._tidied % _TIDIES_TO_A_CHECKPOINT:
            self.checkpoint()
        return _TIDY_EVERY

    def _wake(self, sleeper: tuple[int, simpy.Event]) -> None:
        phase, event = sleeper
        self._passed = max(self._passed, (self.now, phase))
        event.succeed()


def _process(event: simpy.Event) -> None:
    """Let SimPy run an event's callbacks, by way of its own queue, which is otherwise empty."""
    simpy.Environment.schedule(event.env, event)
    simpy.Environment.step(event.env)
