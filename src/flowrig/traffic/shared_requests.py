"""Telling retries from new messages where many messages make the very same request, and none has an ID.

That is nginx's default log of one client posting to one URL. Taken at its word, it makes one message of a
whole outage, and that message succeeds. Only the client's retry policy can tell its calls apart.
"""

import heapq
import random
from dataclasses import dataclass
from typing import Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

from flowrig.core.arrays import Ints
from flowrig.core.units import MINUTE, SECOND
from flowrig.rules.retry import NO_COUNTS, RESCHEDULE, RETRY, ActionTable, RowCounts, Rows
from flowrig.traffic.timing import CallTimes

_MANY_SUCCESSES: Final = 20
_MOST_LIKELY_CALLS: Final = 12
_MOST_BELIEVABLE_CALLS: Final = 50
_CALM_AFTER: Final = 10
_SAME_PACE: Final = (0.75, 1.33)
_RESCHEDULE_WAIT: Final = MINUTE
_OVERDUE: Final = 3 * SECOND


class RecordedPolicy(NamedTuple):
    """What the user says of the recorded client. Either part may be unknown."""

    actions: Rows | None = None
    timeout: int | None = None
    """In microseconds."""


def is_shared(failed: NDArray[np.bool_], longest: int) -> bool:
    """Return whether these like calls are too many for a few messages. `longest` is their longest chain."""
    successes = int((~failed).sum())
    if longest > _MOST_LIKELY_CALLS and successes > 2:
        return True
    return successes > _MANY_SUCCESSES or longest > _MOST_BELIEVABLE_CALLS


class Pace(NamedTuple):
    """How soon a client makes its next like call, on average, in microseconds."""

    after_success: float
    """Counted only after several successes in a row, as retries crowd in between the others."""
    after_failure: float

    @classmethod
    def of(cls, starts: Ints, failed: NDArray[np.bool_], window: int) -> "Pace":
        """Measure like calls that are in order. A gap of `window` or more is a pause, and does not count."""
        gaps = np.diff(starts)
        is_calm = np.convolve(failed, np.ones(_CALM_AFTER))[: len(gaps)] == 0
        sides = (gaps[(gaps < window) & side] for side in (is_calm, failed[:-1]))
        return cls(*(float(each.mean()) if len(each) else np.nan for each in sides))

    @property
    def is_steady(self) -> bool:
        """Whether failures bring no more calls and no fewer, as when nothing is retried."""
        low, high = _SAME_PACE
        return low * self.after_success < self.after_failure < high * self.after_success

    def shows_retries(self, longest: int) -> bool:
        """Return whether the client sends one message at a time, and plainly waits to repeat a failure."""
        return not self.is_steady and self.after_success >= 2 * SECOND and longest <= _MOST_LIKELY_CALLS


@dataclass(slots=True)
class _Waiting:
    """What an action table needs to know of a message."""

    used: RowCounts = NO_COUNTS
    wait: int = 0


class Matching(NamedTuple):
    """Like calls, shared out among messages by a retry policy."""

    first_calls: Ints
    attempts: Ints
    missed: int
    """How many retries the policy calls for that were not made anywhere near their time."""


def match_by_policy(rows: Ints, times: CallTimes, codes: Ints, retry_afters: Ints, actions: Rows) -> Matching:
    """Take a call for a retry when the policy has one due, and for a new message otherwise.

    The rows are in the order of their starts. Which call repeats which is a guess, but a retry that finds
    no call at its time takes the next one, so that the numbers of messages and of losses come out right.
    """
    table, jitter = ActionTable(actions), random.Random(0)
    waiting: list[tuple[int, int, int, int, _Waiting]] = []
    first_calls, attempts, missed = [], [], 0
    columns = (times.starts, times.ends, times.leeway, codes, retry_afters)
    for row, start, end, leeway, code, retry_after in zip(
        rows.tolist(), *(column[rows].tolist() for column in columns), strict=True
    ):
        if waiting and waiting[0][0] <= start + leeway:
            due, _, origin, attempt, state = heapq.heappop(waiting)
            missed += start - due > max(_OVERDUE, state.wait)
        else:
            origin, attempt, state = row, 0, _Waiting()
        first_calls.append(origin)
        attempts.append(attempt)
        decision = table.decide(code, state.used)
        if decision == RETRY:
            table.retry(state, code, None if retry_after < 0 else retry_after, lambda _: jitter.random())
        elif decision == RESCHEDULE:
            state.used, state.wait = table.count(code, state.used), _RESCHEDULE_WAIT
        else:
            continue
        heapq.heappush(waiting, (end + state.wait, row, origin, attempt + 1, state))
    return Matching(np.array(first_calls), np.array(attempts), missed)
