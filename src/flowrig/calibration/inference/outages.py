"""Finding the periods in which a service gave one failure to all of its calls, or to a share of them."""

import math
from http import HTTPStatus
from typing import Any, Final, NamedTuple

import numpy as np
from scipy.special import xlogy  # type: ignore[import-untyped]

from flowrig.calibration.inference.answers import Severity, comes_again, failure, own_latency
from flowrig.calibration.inference.observed import Observed
from flowrig.calibration.inference.rounding import period, roundest, written_share
from flowrig.core.arrays import Ints, Mask
from flowrig.core.units import DAY, MINUTE
from flowrig.traffic.periods import RatePeriod, find_periods

_MOST_OUTAGES: Final = 100
_LEAST_FAILURES: Final = 3
_ENOUGH_FOR_A_RATE: Final = 30
_FEE_FOR_AN_EDGE: Final = 2.0
_LEAST_RISE: Final = 0.02
_CALM: Final = 0.25


class FoundOutage(NamedTuple):
    """A period of failures. Rows are positions among the observed calls."""

    code: int
    rows: Ints
    """The calls that met it, whether or not they failed."""
    share: float
    before: int | None
    """When the latest call began that shows that it had not begun, if any does."""
    after: int | None
    """When the first call began that shows that it was over, if any does."""

    def settings(self, observed: Observed, usual: Ints, severity: Severity) -> dict[str, Any]:
        """Return it as an entry of `outages`: as short and light as the log allows, or as long and heavy."""
        first, last = observed.starts[self.rows[[0, -1]]].tolist()
        earliest = -1 if self.before is None else self.before
        latest = last + DAY if self.after is None else max(self.after, last + 1)
        # In a long silence, the best guess is that it went on for as long again.
        likely = min(latest, last + max(last - first, MINUTE))
        begins, ends = {
            Severity.MILD: (first, last + 1),
            Severity.LIKELY: (roundest(earliest, first), roundest(last, likely)),
            Severity.SEVERE: (min(earliest + 1, first), latest),
        }[severity]
        share = self.share + severity * np.sqrt(self.share * (1 - self.share) / len(self.rows))
        hit = self.rows[observed.codes[self.rows] == self.code]
        return {
            **period(begins, ends),
            **({"share": written_share(max(share, 0.001))} if share < 0.995 else {}),
            **own_latency(observed, hit, usual),
            **failure(observed, hit, severity),
        }


def find_outages(observed: Observed, among: Mask, explained: Mask) -> list[FoundOutage]:
    """Return the outages among some calls, apart from the failures that are `explained` already.

    The commonest failure comes first, and each share is of the calls that the earlier outages let by.
    """
    found: list[FoundOutage] = []
    unexplained, left = observed.failed & ~explained, among.copy()
    codes, counts = np.unique(observed.codes[unexplained & among], return_counts=True)
    for code in codes[(-counts).argsort(kind="stable")][: (counts >= _LEAST_FAILURES).sum()].tolist():
        has_code = unexplained & (observed.codes == code)
        rows = np.flatnonzero(left & ~_hopeless_retries(observed, has_code))
        was_limited = (observed.codes == HTTPStatus.TOO_MANY_REQUESTS) & ~has_code
        for outage in _outages_of(code, observed.starts, rows, has_code[rows], was_limited[rows]):
            found.append(outage)
            left[outage.rows] &= ~has_code[outage.rows]
    least = sorted((len(outage.rows) * outage.share for outage in found), reverse=True)[:_MOST_OUTAGES]
    return [outage for outage in found if len(outage.rows) * outage.share >= least[-1]][:_MOST_OUTAGES]


def _hopeless_retries(observed: Observed, has_code: Mask) -> Mask:
    """Mark the retries of a failure that comes again and again, while other messages get through."""
    first_tries = np.flatnonzero(observed.previous < 0)
    is_calm = np.zeros(len(observed), bool)
    for first, stop, _ in find_periods(has_code[first_tries]).periods:
        is_calm[first_tries[first] :] = has_code[first_tries[first:stop]].mean() < _CALM
    retries = is_calm & (observed.previous >= 0) & (is_calm & has_code)[observed.previous]
    return retries & comes_again(has_code[retries])


def _merged(periods: list[RatePeriod], hit: Mask) -> list[RatePeriod]:
    """Join neighbouring periods whose rates differ by no more than chance explains, sparing outages."""
    so_far = np.r_[0, hit.cumsum()]

    def cost(first: int, stop: int) -> float:
        calls, failures = stop - first, so_far[stop] - so_far[first]
        return -float(xlogy(failures, failures / calls) + xlogy(calls - failures, 1 - failures / calls))

    merged: list[RatePeriod] = []
    for each in periods:
        merged.append(each)
        while len(merged) > 1:
            (first, edge, _), (_, stop, _) = merged[-2:]
            if (
                any(each.is_outage and each.stop - each.first >= _LEAST_FAILURES for each in merged[-2:])
                and not hit[first:stop].all()
            ):
                break
            if (
                cost(first, stop) - cost(first, edge) - cost(edge, stop)
                > math.log(len(hit)) + _FEE_FOR_AN_EDGE
            ):
                break
            merged[-2:] = [RatePeriod(first, stop, bool(hit[first:stop].all()))]
    return merged


def _outages_of(code: int, starts: Ints, rows: Ints, hit: Mask, was_limited: Mask) -> list[FoundOutage]:
    """Return the periods in which these calls were `hit` clearly more often than is usual."""
    periods = _merged(find_periods(hit).periods, hit)
    rates = [float(hit[first:stop].mean()) for first, stop, _ in periods]
    enough = min(_ENOUGH_FOR_A_RATE, max(stop - first for first, stop, _ in periods) // 4)
    # A period in which a rate limit refused most calls had little chance to show this failure.
    telling = [
        rate
        for rate, (first, stop, _) in zip(rates, periods, strict=True)
        if stop - first >= enough and was_limited[first:stop].mean() < 0.5
    ]
    usual = min(telling, default=1)
    usual = usual if usual < 1 else min(rates)
    found = []
    for rate, (first, stop, is_outage) in zip(rates, periods, strict=True):
        is_worse = rate > usual if is_outage else rate > min(2 * usual, (1 + usual) / 2) + _LEAST_RISE
        if is_worse and hit[first:stop].sum() >= _LEAST_FAILURES:
            share = 1 if is_outage else (rate - usual) / (1 - usual)
            # It takes several successes in a row to show that a partial outage is over.
            reach = round(1 / share)
            before = int(starts[rows[max(first - reach, 0)]]) if first else None
            after = int(starts[rows[min(stop + reach, len(rows)) - 1]]) if stop < len(rows) else None
            found.append(FoundOutage(code, rows[first:stop], share, before, after))
    return found
