"""A recording's calls in the order in which they reached the service, as inference reads them."""

from dataclasses import dataclass
from functools import cached_property
from http import HTTPStatus
from typing import Final, Self

import numpy as np

from flowrig.calibration.inference.rounding import rounded
from flowrig.core.arrays import Ints, Mask
from flowrig.core.units import SECOND
from flowrig.rules.codes import TIMEOUT
from flowrig.traffic.periods import find_periods
from flowrig.traffic.timeouts import usual_cut_off
from flowrig.traffic.trace import UNKNOWN, Trace

_SAME_LENGTH: Final = 0.1
_WAVE: Final = 0.4
_CROWDED_SECOND: Final = 3
_MOST_OUTLASTING: Final = 0.02


@dataclass(frozen=True)
class Observed:
    """Times are microseconds from the first request, and a duration that was not logged is `UNKNOWN`."""

    trace: Trace
    is_spread: bool
    """Whether the times are estimates that spread each whole second's calls over that second."""
    starts: Ints
    durations: Ints
    codes: Ints
    failed: Mask
    turned_away: Mask
    previous: Ints
    """The position of the call that each one retries, or -1 for a first try."""

    @classmethod
    def of(cls, trace: Trace) -> Self:
        """Put a recording's calls in order, by the best estimates of their starts."""
        times = trace.times
        is_crowded = (times.leeway <= SECOND // 2 // _CROWDED_SECOND).any()
        is_spread = (
            trace.is_timed
            and times.rounding == SECOND
            and bool(is_crowded or ((trace.starts + trace.zero) % SECOND).any())
        )
        starts, rows = trace.arrivals(fold=False, spread=is_spread)
        previous = trace.messages.previous[rows]
        return cls(
            trace,
            is_spread,
            starts,
            trace.durations[rows],
            trace.codes[rows],
            trace.failed[rows],
            trace.turned_away[rows],
            np.where(previous < 0, -1, rows.argsort()[previous]),
        )

    def __len__(self) -> int:
        return len(self.starts)

    @cached_property
    def has_durations(self) -> bool:
        """Whether the log says how long its calls took."""
        return bool((self.durations != UNKNOWN).mean() > 0.5)

    @cached_property
    def stamps(self) -> Ints:
        """The whole second that each call was logged under, be that its start or its end."""
        trace = self.trace
        stamps_end = ((trace.starts + trace.zero) % SECOND).any()
        return np.asarray((self.starts + trace.zero + self.durations.clip(min=0) * stamps_end) // SECOND)

    @cached_property
    def client_timeout(self) -> int | None:
        """When the client gave up, if that was stated or the recording shows it."""
        return self.trace.policy.timeout or self._ceiling(self.codes == TIMEOUT)

    @cached_property
    def gateway_timeout(self) -> int | None:
        """At what age a proxy answered 504, if the recording shows that."""
        return self._ceiling((self.codes == HTTPStatus.GATEWAY_TIMEOUT) & ~self.turned_away)

    @cached_property
    def censored(self) -> Mask:
        """The calls that a timeout cut off, so that the log does not say how long they would have taken."""
        ceilings = {TIMEOUT: self.client_timeout, HTTPStatus.GATEWAY_TIMEOUT: self.gateway_timeout}
        censored = np.zeros(len(self), bool)
        for code, ceiling in ceilings.items():
            if ceiling:
                censored |= (self.codes == code) & (self.durations >= ceiling * (1 - _SAME_LENGTH))
        return censored

    @cached_property
    def timeouts_in_waves(self) -> int:
        """How many timeouts and 504s came close together, as they do when a service is overloaded."""
        timed_out = np.isin(self.codes, [TIMEOUT, HTTPStatus.GATEWAY_TIMEOUT]) & ~self.turned_away
        waves = [timed_out[first:stop] for first, stop, _ in find_periods(timed_out).periods]
        return sum(int(wave.sum()) for wave in waves if wave.mean() > _WAVE)

    def _ceiling(self, is_cut_off: Mask) -> int | None:
        """Return the age at which these calls were cut off, if next to no other call outlasted it."""
        if (usual := usual_cut_off(self.durations[is_cut_off])) is None:
            return None
        outlasting = int((self.durations[~is_cut_off] > usual * (1 + _SAME_LENGTH)).sum())
        if outlasting > min(_MOST_OUTLASTING * len(self), is_cut_off.sum() // 4):
            return None
        is_round = abs(rounded(usual, 2) - usual) < 0.005 * usual  # timers fire a few milliseconds late
        return int(rounded(usual, 2 if is_round else 3))


def in_flight(starts: Ints, durations: Ints, counted: Mask) -> Ints:
    """Return how many of the `counted` calls were under way when each call began. `starts` are in order."""
    ends = np.sort((starts + durations.clip(min=1))[counted])
    return np.asarray(counted.cumsum() - counted - ends.searchsorted(starts, "right"), np.int64)
