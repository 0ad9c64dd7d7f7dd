"""Deadlines and timeouts, most of which are cancelled before they expire."""

from collections.abc import Callable
from heapq import heappush
from typing import Final, Generic, NamedTuple

from flowrig.engine.clock import NORMAL, SERIAL_BITS, WORK_DONE, Clock, Subject

_SERIAL: Final = (1 << SERIAL_BITS) - 1
_NO_MOMENT: Final = 1 << 63


class _TimerQueue(NamedTuple, Generic[Subject]):
    """The subjects of the timers that were running at one look, with the soonest last."""

    subjects: list[Subject]
    serial: int
    """The clock's serial number at that look. A timer with a later one has been started anew."""


class Timers(Generic[Subject]):
    """Timers that all call the same function with their own subject. A subject has one timer at a time.

    Starting a timer only notes it. When the first of the new ones is due, those that still run are sorted
    into a timer queue, and only a queue's first timer is among the clock's events.
    """

    def __init__(self, clock: Clock, expire: Callable[[Subject], object]) -> None:
        self._clock, self._serials, self._expire = clock, clock.serials, expire
        self.running: dict[Subject, int] = {}
        """For each subject, its moment and then its serial number, in one integer to save memory."""
        self._next_look, self._last_look = _NO_MOMENT, 0

    def start(self, moment: int, subject: Subject) -> None:
        """Set a subject's timer. Among the events of its instant, it takes its place as of now."""
        self.running[subject] = (moment << SERIAL_BITS) + next(self._serials)
        if moment < self._next_look:
            self._next_look = moment
            self._clock.at(moment, WORK_DONE, self._look, None)

    def cancel(self, subject: Subject) -> None:
        """Stop a subject's timer, if it has one."""
        self.running.pop(subject, None)

    def due(self, subject: Subject) -> int:
        """Return the moment of a subject's timer."""
        return self.running[subject] >> SERIAL_BITS

    def _look(self, _: None) -> None:
        """Make a queue of the running timers that were started since the last look."""
        subjects = []
        for subject, timer in reversed(self.running.items()):
            if timer & _SERIAL < self._last_look:
                break
            subjects.append(subject)
        subjects.sort(key=self.running.__getitem__, reverse=True)
        self._next_look, self._last_look = _NO_MOMENT, next(self._serials)
        self._schedule(_TimerQueue(subjects, self._last_look))

    def _schedule(self, queue: _TimerQueue[Subject]) -> None:
        """Put the first of a queue's timers that still runs on the clock."""
        (subjects, newest), running = queue, self.running
        while subjects:
            if subjects[-1] in running and (serial := running[subjects[-1]] & _SERIAL) < newest:
                heappush(self._clock.heap, (self.due(subjects[-1]), NORMAL + serial, self._reach, queue))
                return
            subjects.pop()

    def _reach(self, queue: _TimerQueue[Subject]) -> None:
        subject = queue.subjects.pop()
        self._schedule(queue)
        if self.running.get(subject, _SERIAL) & _SERIAL < queue.serial:
            del self.running[subject]
            self._expire(subject)
