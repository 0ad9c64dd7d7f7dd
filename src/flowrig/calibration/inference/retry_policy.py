"""What the recorded client did about each answer, as the settings of an endpoint step."""

import math
from itertools import pairwise
from typing import Any, Final

import numpy as np

from flowrig.calibration.inference.observed import Observed
from flowrig.calibration.inference.rounding import rounded, written_share
from flowrig.core.arrays import Ints, Mask
from flowrig.core.units import MILLISECOND, SECOND, Duration
from flowrig.rules.codes import TIMEOUT, Code
from flowrig.scenario.steps import EndpointStep
from flowrig.traffic.trace import Trace

SUCCESSES: Final = {"100-399": "success"}

_DEFAULT_TIMEOUT: Final[int] = EndpointStep.model_fields["timeout"].default
_AT_ONCE: Final = 20 * MILLISECOND
_LEAST_BACKOFF: Final = 1.3
_MOST_WAITS_STUDIED: Final = 30
_ENOUGH_WAITS: Final = 8
_SAME_WAIT: Final = 0.1
_LEAST_JITTER: Final = 0.15
_FULL_JITTER: Final = 0.75


def patient_timeout(trace: Trace) -> Duration:
    """Return the default timeout, or else a whole number of seconds that no recorded call reached."""
    return Duration(max(_DEFAULT_TIMEOUT, (int(trace.durations.max()) // SECOND + 1) * SECOND))


def permissive_table(trace: Trace) -> dict[str, Any]:
    """Return an action table that allows every retry that was recorded."""
    messages = trace.messages
    failures = messages.calls[:-1][messages.attempt[messages.calls[1:]] > 0]
    return SUCCESSES | {
        str(Code(code)): {
            "action": "retry",
            "retries": int(np.bincount(messages.of_call[failures[trace.codes[failures] == code]]).max()),
        }
        for code in np.unique(trace.codes[failures]).tolist()
    }


def inferred_table(observed: Observed) -> dict[str, Any]:
    """Return an action table with a row for the answers that were usually retried, and their waits."""
    retries = _Retries(observed)
    codes = [code for code in np.unique(retries.codes).tolist() if retries.limit([code])]
    groups = [codes] if len(codes) > 1 and retries.share_a_row(codes) else [[code] for code in codes]
    return SUCCESSES | {
        ", ".join(str(Code(code)) for code in sorted(group, key=lambda code: str(Code(code)))): retries.row(
            group
        )
        for group in groups
    }


class _Retries:
    """A recording's retries, each with the failure that it repeats."""

    def __init__(self, observed: Observed) -> None:
        trace = observed.trace
        messages, times = trace.messages, trace.times
        starts, ends = (times.starts, times.ends) if observed.is_spread else (trace.starts, trace.ends)
        if timeout := observed.client_timeout:  # a server may notice a timeout well after the client does
            ends = np.where(trace.codes == TIMEOUT, np.minimum(ends, starts + timeout), ends)
        is_retry = messages.attempt[messages.calls[1:]] > 0
        failures, retries = messages.calls[:-1][is_retry], messages.calls[1:][is_retry]
        self.codes, self._message = trace.codes[failures], messages.of_call[failures]
        self._waits, self._told = starts[retries] - ends[failures], trace.retry_afters[failures]
        as_logged = trace.starts[retries] - trace.ends[failures]
        # Whole seconds show waits of whole seconds exactly, if the calls took no time.
        is_exact = (
            len(failures) > 0
            and not (as_logged % SECOND).any()
            and len(np.unique(as_logged)) <= len(np.unique(messages.attempt[failures]))
        )
        self._waits = as_logged if is_exact else self._waits
        self._attempt, self._is_timed = messages.attempt[failures], trace.is_timed
        # The k-th of n calls in a second is off by about 0.4 s over the root of n, and a wait has two ends.
        self._noise = (
            float(np.sqrt(0.7 * SECOND * times.leeway[failures].mean()))
            if observed.is_spread and len(failures) and not is_exact
            else 0
        )
        last = messages.last_calls
        # A message that failed just before the recording's end may have been retried after it.
        is_settled = ends[last] + (np.median(self._waits) if len(failures) else 0) <= starts.max()
        self._last_codes = np.where(is_settled, trace.codes[last], 0)

    def limit(self, codes: list[int]) -> int:
        """Return the first count of retries after which most messages gave up, or else the most made."""
        used = self._used(codes)
        # Where other answers were retried too, a message's own count may have run out on those.
        gave_up = np.isin(self._last_codes, codes) & (used == np.bincount(self._message, minlength=len(used)))
        stopped = np.bincount(used[gave_up], minlength=used.max() + 1)
        went_on = len(used) - np.bincount(used).cumsum()
        return int(np.argmax((stopped > went_on) | (went_on == 0)))

    def share_a_row(self, codes: list[int]) -> bool:
        """Return whether these answers seem to share one count, and one series of waits."""
        used, limit = self._used(codes), self.limit(codes)
        if (used > limit).sum() + (used[np.isin(self._last_codes, codes)] < limit).sum() > 0.05 * (
            used > 0
        ).sum():
            return False
        usual = self._mean_waits(np.isin(self.codes, codes), self._attempt)
        expected = np.array(usual)[self._attempt.clip(max=len(usual) - 1)]
        for own in (self.codes == code for code in codes):
            gaps = self._waits[own] - expected[own]
            if (
                abs(gaps.mean())
                > 0.25 * expected[own].mean() + 3 * gaps.std() / math.sqrt(own.sum()) + _AT_ONCE + self._noise
            ):
                return False
        return True

    def row(self, codes: list[int]) -> dict[str, Any]:
        """Return the retry row of these answers."""
        row, own = {"action": "retry", "retries": self.limit(codes)}, np.isin(self.codes, codes)
        if not self._is_timed:
            return row
        waits, told = self._waits[own], self._told[own]
        if (told >= 0).all() and (np.abs(waits - told) < SECOND / 2).mean() > 0.9:
            return row | {"delay": str(rounded(max(float(np.median(waits)), 0), 2)), "retry_after": True}
        counted = own.cumsum() - own
        nth = counted - counted[self._message.searchsorted(self._message)]
        return row | self._delays(own & (nth < self.limit(codes)), nth)

    def _used(self, codes: list[int]) -> Ints:
        return np.bincount(self._message[np.isin(self.codes, codes)], minlength=len(self._last_codes))

    def _mean_waits(self, own: Mask, nth: Ints) -> list[float]:
        """Return the usual wait before the first retry, the second and so on, leaving outliers out."""
        usual: list[float] = []
        for each in range(min(int(nth[own].max()) + 1, _MOST_WAITS_STUDIED)):
            waits = self._waits[own & (nth == each)]
            low, high = np.percentile(waits, [25, 75]) if len(waits) else (0, 0)
            waits = waits[np.abs(waits - (low + high) / 2) <= 2 * (high - low) + 1]
            usual.append(float(waits.mean()) if len(waits) else usual[-1] if usual else 0)
        return [wait * (wait > _AT_ONCE + self._noise / 2) for wait in usual]

    def _delays(self, own: Mask, nth: Ints) -> dict[str, Any]:
        usual = self._mean_waits(own, nth)
        if not any(usual):
            return {}
        expected = np.array(usual)[nth[own].clip(max=len(usual) - 1)]
        jitter = self._jitter(self._waits[own][expected > 0], expected[expected > 0])
        # A mean of a few scattered waits is itself off, so a simpler rule may differ from it by that much.
        counts = np.bincount(nth[own])[: len(usual)].clip(min=1)
        errors = [
            _SAME_WAIT * wait + 2 * (jitter * wait / math.sqrt(3) + self._noise) / math.sqrt(count)
            for wait, count in zip(usual, counts.tolist(), strict=True)
        ]
        if jitter > _FULL_JITTER:  # a full jitter's waits are half its delays on average
            return _series([2 * each for each in usual], [2 * each for each in errors], counts) | {
                "jitter": "full"
            }
        return _series(usual, errors, counts) | (
            {"jitter": written_share(round(jitter, 1))} if jitter else {}
        )

    def _jitter(self, waits: Ints, expected: Any) -> float:
        """Return by what share the waits scatter either way, beyond what the log's rounding brings."""
        if len(waits) < _ENOUGH_WAITS:
            return 0
        low, high = np.percentile(waits / expected, [25, 75])
        from_rounding = 1.35 * self._noise / float(np.median(expected))
        jitter = math.sqrt(max((high - low) ** 2 - from_rounding**2, 0))
        return jitter if jitter >= _LEAST_JITTER else 0


def _series(waits: list[float], errors: list[float], counts: Ints) -> dict[str, Any]:
    """Return the simplest settings that give these waits: one delay, a backoff, or else a list."""

    def fits(rule: list[float]) -> bool:
        return all(abs(one - other) <= error for one, other, error in zip(rule, waits, errors, strict=True))

    def text(wait: float) -> str:
        return str(rounded(wait, 2))

    if fits([steady := float(np.average(waits, weights=counts))] * len(waits)):
        return {"delay": text(steady)}
    if all(waits):
        factors = [later / earlier for earlier, later in pairwise(waits[:3])]
        for factor in dict.fromkeys([round(sum(factors) / len(factors)), round(factors[0], 1)]):
            grown = [factor**nth for nth in range(len(waits))]
            delay = (
                float(np.average(np.divide(waits, grown), weights=counts)) if factor >= _LEAST_BACKOFF else 0
            )
            if delay and fits([delay * each for each in grown]):
                return {"delay": text(delay), "backoff": factor}
            if delay and fits([min(waits[0] * each, waits[-1]) for each in grown]):
                return {"delay": text(waits[0]), "backoff": factor, "max_delay": text(waits[-1])}
    delays = [text(wait) for wait in waits]
    while len(delays) > 1 and delays[-1] == delays[-2]:
        delays.pop()
    return {"delays": delays}
