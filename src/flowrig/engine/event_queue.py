"""The clock's pending events: a heap that is kept short, because later events wait in sorted runs.

In a long heap, every pop misses the processor's cache many times. Only the first event of each sorted run
is on the heap, so a crowd of waiting tokens costs little more for each than a few do.
"""

from array import array
from collections import deque
from collections.abc import Callable, Iterable, Iterator, MutableSequence
from heapq import heappush
from itertools import chain
from operator import itemgetter
from typing import Any, Final

Event = tuple[int, int, Callable[[Any], object], Any]
"""A moment, a place in the order of that moment, an action, and the subject to call the action with."""

_SHORT_HEAP: Final = 1024
_SOONEST: Final = 32
_MOST_SMALL_RUNS: Final = 24


class EventQueue:
    """Pending events in order. For speed, the clock pushes to `heap` and pops from it directly."""

    def __init__(self, pinned: Callable[[Any], object]) -> None:
        """Create an empty queue. Events whose action is `pinned` always stay on the heap."""
        self.heap: list[Event] = []
        self.limit = _SHORT_HEAP
        """The length of the heap above which `spill` should be called."""
        self._pinned = pinned
        self._latest_run = _SortedRun(self.heap)

    def spill(self) -> None:
        """Move all but the soonest events from the heap to a sorted run."""
        heap, pinned, take = self.heap, self._pinned, _SortedRun.take
        heap.sort()
        later = heap[_SOONEST:]
        events = [event for event in later if event[2] is not take and event[2] is not pinned]
        kept = [event for event in later if event[2] is take or event[2] is pinned]
        small = [run for _, _, action, run in kept if action is take and len(run) < _SHORT_HEAP]
        if len(small) > _MOST_SMALL_RUNS:  # long tails would leave a thousand runs, all but empty
            events = sorted(chain(events, *map(_SortedRun.clear, small)))
        heap[_SOONEST:] = [event for event in kept if event[2] is not take or len(event[3])]
        self.limit = max(2 * len(heap), _SHORT_HEAP)
        if events:
            if not self._latest_run.ends_before(events[0]):  # a crowd that waits equally long needs one run
                self._latest_run = _SortedRun(heap)
            self._latest_run.extend(events)

    def orders(self) -> Iterator[int]:
        """Yield each pending event's place in the order of its moment."""
        for _, order, action, subject in self.heap:
            yield from subject.orders_left() if action is _SortedRun.take else [order]


class _SortedRun:
    """Events in order, in flat columns. Only the soonest of them is on the heap."""

    __slots__ = ("_actions", "_heap", "_moment", "_moments", "_orders", "_subjects", "_taken")

    def __init__(self, heap: list[Event]) -> None:
        self._heap, self._taken, self._moment = heap, 0, -1
        self._moments, self._orders = array("Q"), array("Q")  # unsigned is far quicker to fill
        self._actions, self._subjects = deque[Callable[[Any], object]](), deque[Any]()

    def __len__(self) -> int:
        return len(self._actions)

    def clear(self) -> list[Event]:
        """Remove and return the events that are left. The caller takes the run off the heap."""
        moments = self._moments[self._taken :]
        events = list(zip(moments, self.orders_left(), self._actions, self._subjects, strict=True))
        self._actions.clear()
        return events

    def orders_left(self) -> Iterable[int]:
        return self._orders[self._taken :]

    def ends_before(self, event: Event) -> bool:
        """Return whether the event can be appended. A run that has begun takes none, so that it ends."""
        return not self._taken and bool(self._actions) and (self._moments[-1], self._orders[-1]) < event

    def extend(self, events: list[Event]) -> None:
        if not self._actions:
            heappush(self._heap, (*events[0][:2], _SortedRun.take, self))
        # Not `zip(*events)`, whose many iterators would wake the garbage collector.
        columns: list[MutableSequence[Any]] = [self._moments, self._orders, self._actions, self._subjects]
        for position, column in enumerate(columns):
            column.extend(map(itemgetter(position), events))

    def take(self) -> None:
        """Carry out the first event, and put the next one on the heap."""
        actions = self._actions
        action, subject = actions.popleft(), self._subjects.popleft()
        self._taken = taken = self._taken + 1
        if actions:
            if (moment := self._moments[taken]) != self._moment:  # a crowd keeps one integer for its instant
                self._moment = moment
            heappush(self._heap, (self._moment, self._orders[taken], _SortedRun.take, self))
        action(subject)
