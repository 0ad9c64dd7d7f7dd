"""Virtual time, in whole microseconds from the start. Only this module leans on how SimPy works."""

from array import array
from collections import deque
from collections.abc import Callable, Iterable, MutableSequence
from heapq import heappop, heappush
from itertools import chain
from operator import itemgetter
from typing import Any, Final, Generic, TypeVar

import simpy
from simpy.events import NORMAL as SIMPY_NORMAL
from simpy.events import EventPriority

# The order of things within one instant. A serial number in the low bits orders each phase.
_PHASE_BITS: Final = 48
WORK_DONE: Final = 0 << _PHASE_BITS
NORMAL: Final = 1 << _PHASE_BITS
CALLBACKS: Final = 2 << _PHASE_BITS
JOB_QUEUE: Final = 3 << _PHASE_BITS
OPERATOR: Final = 4 << _PHASE_BITS
AFTER_ALL: Final = 5 << _PHASE_BITS

_SHORT_AGENDA: Final = 512
_SOONEST: Final = 32
_MOST_SMALL_SHELVES: Final = 24
_LINES: Final = 6
_CHECK_EVERY: Final = 16_381  # a prime, so that no repeating pattern of events can step over it

Subject = TypeVar("Subject")
_Entry = tuple[int, int, Callable[[Any], object], Any]


class Clock(simpy.Environment):
    """A SimPy environment whose agenda also takes plain function calls.

    A token's moves are such calls, which cost a fraction of a SimPy event. The few long-lived
    actors are ordinary SimPy processes, and their events share the same agenda.
    """

    # SimPy's `now` is a property, which is slow for something that is read all the time.
    __slots__ = ("_agenda", "_longest", "_serial", "now")

    now: int

    def __init__(self) -> None:
        super().__init__()
        self.now = 0
        self.checkpoint: Callable[[], None] = lambda: None
        """Called every few thousand events."""
        self._agenda: list[_Entry] = []
        self._longest, self._shelf = _SHORT_AGENDA, _Shelf(self._agenda)
        self._serial = 0
        self._passed = (-1, AFTER_ALL)

    def at(self, moment: int, phase: int, action: Callable[[Subject], object], subject: Subject) -> None:
        self._serial = serial = self._serial + 1
        agenda = self._agenda
        heappush(agenda, (moment, phase + serial, action, subject))
        if len(agenda) > self._longest:
            self._shelve()

    def _shelve(self) -> None:
        """Keep the heap short: in a long one, every pop misses the processor's cache many times."""
        agenda = self._agenda
        agenda.sort()  # which leaves it a heap
        later = agenda[_SOONEST:]
        entries = [entry for entry in later if entry[2] is not _Shelf.take]
        shelves = [entry for entry in later if entry[2] is _Shelf.take]
        small = [shelf for *_, shelf in shelves if len(shelf) < _SHORT_AGENDA]
        if len(small) > _MOST_SMALL_SHELVES:  # or long tails would leave a thousand, all but empty
            entries = sorted(chain(entries, *map(_Shelf.clear, small)))
        agenda[_SOONEST:] = [entry for entry in shelves if len(entry[3])]
        self._longest = max(2 * len(agenda), _SHORT_AGENDA)
        if entries:
            if not self._shelf.ends_before(entries[0]):  # a crowd that waits equally long needs only one
                self._shelf = _Shelf(agenda)
            self._shelf.add(entries)

    def run_before(self, moment: int, phase: int) -> None:
        """Do all that comes before one phase of a moment, and stand at that moment."""
        agenda, limit = self._agenda, (moment, phase)
        while agenda and agenda[0] < limit:
            self.now, order, action, subject = heappop(agenda)
            action(subject)
            if not order % _CHECK_EVERY:
                self.checkpoint()
        self.now = moment

    def run_through(self, moment: int) -> None:
        self.run_before(moment, AFTER_ALL)
        self._passed = (moment, AFTER_ALL)

    def next_moment(self) -> int | None:
        return self._agenda[0][0] if self._agenda else None

    def has_any(self, phase: int) -> bool:
        """Whether anything is planned for a phase, at any moment."""
        return any(
            order >> _PHASE_BITS == phase >> _PHASE_BITS
            for _, first, action, subject in self._agenda
            for order in (subject.orders_left() if action is _Shelf.take else [first])
        )

    def reach(self, moment: int, phase: int) -> simpy.Event:
        """For a process to wait on: one phase of a moment."""
        event = self.event()
        self.at(moment, phase, self._wake, (phase, event))
        return event

    def _wake(self, sleeper: tuple[int, simpy.Event]) -> None:
        phase, event = sleeper
        self._passed = max(self._passed, (self.now, phase))
        event.succeed()

    def next_tick(self, origin: int, every: int, phase: int) -> simpy.Event:
        """The first of origin + every, origin + 2 * every and so on whose phase has yet to pass.

        An idle actor sleeps through its empty ticks, and picks its rhythm up again with this.
        """
        moment = origin + every * max(1, -((origin - self.now) // every))
        return self.reach(moment if (moment, phase) > self._passed else moment + every, phase)

    def schedule(self, event: simpy.Event, priority: EventPriority = SIMPY_NORMAL, delay: float = 0) -> None:
        self.at(self.now + round(delay), priority << _PHASE_BITS, self._let_simpy_process, event)

    def _let_simpy_process(self, event: simpy.Event) -> None:
        super().schedule(event)
        super().step()


class _Shelf:
    """Events in order, in flat columns. Only the soonest is on the agenda."""

    __slots__ = ("_actions", "_agenda", "_moments", "_orders", "_subjects", "_taken")

    def __init__(self, agenda: list[_Entry]) -> None:
        self._agenda, self._taken = agenda, 0
        self._moments, self._orders = array("q"), array("q")
        self._actions, self._subjects = deque[Callable[[Any], object]](), deque[Any]()

    def __len__(self) -> int:
        return len(self._actions)

    def clear(self) -> list[_Entry]:
        """Give up all that is left. The caller takes the shelf off the agenda."""
        moments = self._moments[self._taken :]
        entries = list(zip(moments, self.orders_left(), self._actions, self._subjects, strict=True))
        self._actions.clear()
        return entries

    def orders_left(self) -> Iterable[int]:
        return self._orders[self._taken :]

    def ends_before(self, entry: _Entry) -> bool:
        """Whether it can take more. One that is being emptied does not, or it might grow for ever."""
        return not self._taken and bool(self._actions) and (self._moments[-1], self._orders[-1]) < entry

    def add(self, entries: list[_Entry]) -> None:
        if not self._actions:
            heappush(self._agenda, (*entries[0][:2], _Shelf.take, self))
        # Not `zip(*entries)`, whose many iterators would wake the garbage collector.
        columns: list[MutableSequence[Any]] = [self._moments, self._orders, self._actions, self._subjects]
        for position, column in enumerate(columns):
            column.extend(map(itemgetter(position), entries))

    def take(self) -> None:
        action, subject = self._actions.popleft(), self._subjects.popleft()
        self._taken = taken = self._taken + 1
        if self._actions:
            heappush(self._agenda, (self._moments[taken], self._orders[taken], _Shelf.take, self))
        action(subject)


class Timers(Generic[Subject]):
    """Deadlines and timeouts, most of which never ring.

    Each joins the first of a few lines that it is in order for. Only a line's first timer is on the
    agenda, so one that is cancelled in time never gets there.
    """

    def __init__(self, clock: Clock, ring: Callable[[Subject], object]) -> None:
        self._clock, self._ring = clock, ring
        self._lines = [_Line(clock._agenda, ring, number) for number in range(_LINES)]
        self._out_of_order: dict[int, Subject] = {}

    def start(self, moment: int, subject: Subject) -> int:
        """Set a timer, and return the ticket to cancel it with."""
        clock = self._clock
        clock._serial = serial = clock._serial + 1  # keeps its place among the events of its instant
        for line in self._lines:
            if not line.subjects or moment >= line.moments[-1]:
                return line.join(moment, NORMAL + serial, subject)
        self._out_of_order[-serial] = subject
        clock.at(moment, NORMAL, self._ring_out_of_order, -serial)
        return -serial

    def cancel(self, ticket: int) -> None:
        if ticket < 0:
            self._out_of_order.pop(ticket, None)
            return
        line = self._lines[ticket % _LINES]
        if (place := ticket // _LINES - line.dropped) >= 0:
            line.subjects[place] = None

    def _ring_out_of_order(self, ticket: int) -> None:
        if ticket in self._out_of_order:
            self._ring(self._out_of_order.pop(ticket))


class _Line(Generic[Subject]):
    """Timers in order of time, in flat columns. The subject of a cancelled one is None."""

    def __init__(self, agenda: list[_Entry], ring: Callable[[Subject], object], number: int) -> None:
        self._agenda, self._ring, self._number = agenda, ring, number
        self.moments, self._orders = array("q"), array("q")
        self.subjects: list[Subject | None] = []
        self.dropped = 0
        """How many have been cut from the front. A ticket counts them too."""

    def join(self, moment: int, order: int, subject: Subject) -> int:
        place = len(self.subjects)
        self.moments.append(moment)
        self._orders.append(order)
        self.subjects.append(subject)
        if not place:
            heappush(self._agenda, (moment, order, self._reach, 0))
        return (self.dropped + place) * _LINES + self._number

    def _reach(self, place: int) -> None:
        subjects, end = self.subjects, len(self.subjects)
        subject, subjects[place] = subjects[place], None
        while place < end and subjects[place] is None:
            place += 1
        if 2 * place >= end:
            del subjects[:place], self.moments[:place], self._orders[:place]
            self.dropped += place
            place = 0
        if subjects:
            heappush(self._agenda, (self.moments[place], self._orders[place], self._reach, place))
        if subject is not None:
            self._ring(subject)
