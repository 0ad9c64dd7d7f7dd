"""Works out the least and the most time that something can take."""

import math
from collections.abc import Iterable
from typing import Final, NamedTuple

from flowrig.core.units import SECOND, Duration, humanize
from flowrig.rules.retry import Row
from flowrig.scenario.values import Distribution

_MOST_WAITS_ADDED: Final = 10_000
_RARE: Final = 1e-6
_RARE_IN_UNITS_OF_P95: Final = 4.753424 / 1.644854  # the normal quantiles of 1 - _RARE and of 95%


class Bounds(NamedTuple):
    """The least and the most time, in microseconds."""

    least: float
    most: float

    def __str__(self) -> str:
        least, most = in_words(self.least), in_words(self.most)
        return least if least == most else f"{least} to {most}"


def envelope(all_bounds: Iterable[Bounds]) -> Bounds:
    """Return the narrowest bounds that hold all of these."""
    leasts, mosts = zip(*all_bounds, strict=True)
    return Bounds(min(leasts), max(mosts))


def in_words(micros: float) -> str:
    """Return a number of microseconds as text, like `2m 5s`."""
    return humanize(micros / SECOND)


def bounds_of(timing: Duration | Distribution) -> Bounds:
    """Return the bounds of a time. An unbounded one counts up to what one draw in a million exceeds."""
    if not isinstance(timing, Distribution):
        return Bounds(timing, timing)
    if timing.lognormal:
        median, p95 = timing.lognormal.median, timing.lognormal.p95
        return Bounds(0 if p95 > median else median, median * (p95 / median) ** _RARE_IN_UNITS_OF_P95)
    if timing.exponential is not None:
        return Bounds(0, timing.exponential * -math.log(_RARE))
    ends = timing.uniform or timing.samples or ()
    return Bounds(min(ends), max(ends))


def delays_of(row: Row, retry_after: int | None = None) -> Bounds:
    """Return the sum of a retry row's delays, with the least and with the most jitter."""
    return Bounds(_total_delay(row, retry_after, 0), _total_delay(row, retry_after, 1))


def longest_delay(row: Row, retry_after: int | None = None) -> int:
    """Return the most that a retry row waits at one time."""
    waits = [0]
    for nth in [*range(1, min(row.allowed or 0, _MOST_WAITS_ADDED)), row.allowed or 1]:
        waits.append(row.wait(nth, waits[-1], retry_after, lambda: 1))
    return max(waits)


def _total_delay(row: Row, retry_after: int | None, draw: float) -> int:
    retries, total, wait = row.allowed or 0, 0, 0
    for nth in range(1, min(retries, _MOST_WAITS_ADDED) + 1):
        wait = row.wait(nth, wait, retry_after, lambda: draw)
        total += wait
    if retries > _MOST_WAITS_ADDED:  # delays never shrink, so the rest lie between this one and the last
        each = row.wait(retries, wait, retry_after, lambda: draw) if draw else wait
        total += (retries - _MOST_WAITS_ADDED) * each
    return total
