"""How one service, or one part of it, was doing over the time of a recording."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable
from functools import cached_property
from http import HTTPStatus
from typing import Final, Literal

import numpy as np
from numpy.typing import NDArray

from flowrig.core.arrays import Ints
from flowrig.core.units import MINUTE
from flowrig.rules.codes import TIMEOUT
from flowrig.traffic.folding import is_lasting
from flowrig.traffic.periods import RatePeriod, find_periods
from flowrig.traffic.trace import Trace

DrawFraction = Callable[[], float]
Assumption = Literal["mild", "severe"] | None
"""How to settle what a recording leaves open: as well as it allows, as badly, or else in between."""

MAY_LAST: Final = (HTTPStatus.INTERNAL_SERVER_ERROR, TIMEOUT)
"""The failures that come by chance in one service, and from the message's own content in another."""
ENOUGH_RETRIES: Final = 5
"""So many retries after a failure show which of the two it is."""
ONLY_JUST_LATE: Final = 1.02
"""At best, a call that timed out would have been answered after this many times the timeout."""

_NEAR_FOR_FAILURES: Final = 50
_NEAR_FOR_LATENCY: Final = 3
_MOST_ROUTES_TRIED: Final = 6
_FEE_FOR_A_ROUTE: Final = 3.0
_TIMES_CHANCE: Final = 4


class ServicePeriod:
    """An outage, or a time in which the service failed at one steady rate, if at all."""

    def __init__(self, trace: Trace, rows: Ints, *, is_outage: bool) -> None:
        self._trace, self.rows, self.is_outage = trace, rows, is_outage

    def typical_call(self, moment: int, draw: DrawFraction) -> int:
        """Return the row of a recorded call that can stand for another one at this moment."""
        if self.is_outage:
            return self._refusals.latest(moment)
        row = self._first_tries.near(moment, _NEAR_FOR_FAILURES, draw())
        return row if self._trace.failed[row] else self._successes.near(moment, _NEAR_FOR_LATENCY, draw())

    def shows_no_retries(self, code: int) -> bool:
        """Return whether this answer was retried too seldom to show that a retry can help."""
        return self._retried[code] < ENOUGH_RETRIES

    def has_lasting_failures(self, failures: int) -> bool:
        """Return whether far more messages failed this often, and were lost, than chance explains."""
        by_chance = len(self._first_tries.rows) * self._failure_rate**failures
        return failures > 1 and self._given_up[failures] > _TIMES_CHANCE * by_chance

    @cached_property
    def _failure_rate(self) -> float:
        return float(self._trace.failed[np.asarray(self._first_tries.rows)].mean())

    @cached_property
    def _retried(self) -> Counter[int]:
        previous = self._trace.messages.previous[self.rows]
        return Counter(self._trace.codes[previous[np.isin(previous, self.rows)]].tolist())

    @cached_property
    def _given_up(self) -> Counter[int]:
        messages, rows = self._trace.messages, self.rows
        last = rows[self._trace.failed[rows] & (messages.last_calls[messages.of_call[rows]] == rows)]
        return Counter((messages.attempt[last] + 1).tolist())

    @cached_property
    def _refusals(self) -> "_Pool":
        lasting = is_lasting(self._trace.codes[self.rows])
        return self._pool(lasting if lasting.mean() > 0.5 else ~lasting)

    @cached_property
    def _first_tries(self) -> "_Pool":
        return self._pool(self._trace.messages.attempt[self.rows] == 0)

    @cached_property
    def _successes(self) -> "_Pool":
        return self._pool(~self._trace.failed[self.rows])

    def _pool(self, wanted: NDArray[np.bool_]) -> "_Pool":
        rows = self.rows[wanted] if wanted.any() else self.rows
        return _Pool(rows, self._trace.starts[rows])


class _Pool:
    def __init__(self, rows: Ints, starts: Ints) -> None:
        self.rows, self._starts = rows.data, starts.data

    def latest(self, moment: int) -> int:
        return self.rows[max(bisect_right(self._starts, moment) - 1, 0)]

    def near(self, moment: int, reach: int, fraction: float) -> int:
        width = min(2 * reach, len(self.rows))
        first = min(max(bisect_right(self._starts, moment) - reach, 0), len(self.rows) - width)
        return self.rows[first + int(fraction * width)]


class History:
    """A service's periods in order. The first begins before the recording, and the last outlasts it."""

    def __init__(self, trace: Trace, rows: Ints, periods: list[RatePeriod], assume: Assumption) -> None:
        self.periods = [
            ServicePeriod(trace, rows[first:stop], is_outage=is_outage) for first, stop, is_outage in periods
        ]
        following = [int(trace.starts[each.rows[0]]) for each in self.periods[1:]]
        if assume == "mild" and len(self.periods) > 1 and self.periods[-1].is_outage:
            following.append(int(trace.starts[rows[-1]]) + 1)
            self.periods.append(self.periods[-2])  # the service recovers as the recording ends
        self.ends = [
            _outage_end(trace, period.rows, next_call, assume) if period.is_outage else next_call
            for period, next_call in zip(self.periods, following, strict=False)
        ]
        """When each period but the last ends, in microseconds from the first request."""

    @classmethod
    def of(cls, trace: Trace, rows: Ints, assume: Assumption = None) -> "History":
        """Return the history of these calls together, whatever their hosts and paths."""
        return cls(trace, rows, find_periods(troubles(trace)[rows]).periods, assume)

    def at(self, moment: int) -> ServicePeriod:
        """Return the period that holds this moment."""
        return self.periods[bisect_right(self.ends, moment)]


def _outage_end(trace: Trace, rows: Ints, next_call: int, assume: Assumption) -> int:
    """Return when an outage ends: at the next call or, in a long silence, after as long again."""
    if assume:
        return next_call if assume == "severe" else min(next_call, int(trace.starts[rows[-1]]) + 1)
    length = int(trace.starts[rows[-1]] - trace.starts[rows[0]])
    return min(next_call, int(trace.ends[rows[-1]]) + max(length, MINUTE))


def troubles(trace: Trace) -> NDArray[np.bool_]:
    """Mark the failures that tell of the service. A 404 does only on a first try of a working route."""
    lasting = is_lasting(trace.codes)
    if not lasting.any():
        return trace.failed
    can_work = np.isin(trace.routes, trace.routes[~trace.failed])
    return trace.failed & (~lasting | (can_work & (trace.messages.attempt < 1)))


def evidence(trace: Trace, troubled: NDArray[np.bool_], rows: Ints) -> Ints:
    """Return `rows` less the failures that say nothing of the service, which would split an outage."""
    telling = rows[troubled[rows] | ~trace.failed[rows]]
    return telling if len(telling) else rows


def longest_outage_of_one_route(trace: Trace) -> int:
    """Return the most calls in an outage of one host or path that the others did not share."""
    if not trace.routes.any():
        return 0
    troubled = troubles(trace)
    histories = histories_of(trace, troubled, evidence(trace, troubled, np.arange(len(trace))), None)
    periods = [period for route, each in histories.items() if route is not None for period in each.periods]
    return max((len(period.rows) for period in periods if period.is_outage), default=0)


def histories_of(
    trace: Trace, troubled: NDArray[np.bool_], rows: Ints, assume: Assumption
) -> dict[int | None, History]:
    """Return a history for each route that clearly fared differently, and under None one for the rest."""
    found: dict[int | None, History] = {}
    rest = find_periods(troubled[rows], len(trace))
    for route, _ in Counter(trace.routes[rows[troubled[rows]]].tolist()).most_common(_MOST_ROUTES_TRIED):
        is_own = trace.routes[rows] == route
        if is_own.all() or troubled[rows[is_own]].sum() < 2:
            break
        own, others = (find_periods(troubled[part], len(trace)) for part in (rows[is_own], rows[~is_own]))
        if own.cost + others.cost + _FEE_FOR_A_ROUTE < rest.cost:
            found[route] = History(trace, rows[is_own], own.periods, assume)
            rows, rest = rows[~is_own], others
    return found | {None: History(trace, rows, rest.periods, assume)}
