"""Folding recorded retries into the message that they repeat."""

import heapq
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from flowrig.core.arrays import Ints
from flowrig.core.errors import TrafficError
from flowrig.core.units import MINUTE, Duration, duration_option
from flowrig.rules.codes import FAULTS
from flowrig.traffic.calls import FIRST_FAILURE
from flowrig.traffic.shared_requests import Pace, RecordedPolicy, is_shared, match_by_policy
from flowrig.traffic.timing import CallTimes, estimate_times, micros_of

DEFAULT_WINDOW = Duration(2 * MINUTE)

_FOR_EVER = np.iinfo(np.int64).max
_LEAST_DISTINCT = 20
_MOSTLY = 0.95
_FEW_CALLS = 12
_PASSING_4XX = (408, 409, 423, 425, 429)
_LASTS = np.array([400 <= code < 500 and code not in _PASSING_4XX for code in range(1000)])


@dataclass(frozen=True)
class Folded:
    """A recording with its retries told from its messages.

    `calls` is the recording with two more columns, `message` and `attempt`, both counted from 1. The other
    fields count the failures of a request that many messages share, without an ID to tell them apart.
    """

    calls: pd.DataFrame
    matched: int = 0
    """The failures whose retries were found by the recorded client's policy."""
    missed: int = 0
    """The retries that this policy calls for, but that were not made anywhere near their time."""
    steady: int = 0
    """The failures that are taken as not retried, since the client kept its pace after them."""
    in_doubt: int = 0
    """The failures that may or may not have been retried. Nothing is folded into them."""

    @property
    def messages(self) -> pd.DataFrame:
        """The first call of each message."""
        return self.calls[self.calls["attempt"] == 1].reset_index(drop=True)

    @property
    def folded(self) -> int:
        """How many calls were retries."""
        return int((self.calls["attempt"] > 1).sum())

    @property
    def estimated(self) -> int:
        """How many failures the log itself does not tie to a retry, or to the lack of one."""
        return self.matched + self.steady + self.in_doubt


def is_failure(traffic: pd.DataFrame) -> NDArray[np.bool_]:
    """Mark the calls that ended in a fault, or in a status of 400 or more."""
    return (traffic["fault"].notna() | (traffic["status"].fillna(0) >= FIRST_FAILURE)).to_numpy(bool)


def is_lasting(codes: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Mark the statuses that fault the request itself, as 404 does, so that waiting seldom helps."""
    return _LASTS[codes]


def codes_of(traffic: pd.DataFrame) -> Ints:
    """Return each status or fault as one number. A row with neither, as in a list of arrivals, is 200."""
    return (
        traffic["status"].fillna(traffic["fault"].map(FAULTS).astype("Int64")).fillna(200).to_numpy(np.int64)
    )


def fold_retries(
    traffic: pd.DataFrame,
    *,
    window: str | timedelta | Duration = DEFAULT_WINDOW,
    policy: RecordedPolicy | None = None,
) -> Folded:
    """Tell the retries in what `read_traffic` gave from new messages.

    A call is a retry when a call with the same request ID has failed before it. Without an ID, it must
    have the same client, method, URL and body, and begin after that failure's end by less than `window`
    plus any Retry-After. A failure is a fault, or a status of 400 or more. A window of 0 folds by ID alone.
    Where many messages make the same request, only the recorded client's `policy` can tell them apart.
    """
    reach = duration_option(window, "window", TrafficError)
    actions, timeout = policy or RecordedPolicy()
    times, failed, has_id = estimate_times(traffic, timeout), is_failure(traffic), _has_telling_id(traffic)
    keys, codes = _keys(traffic, has_id), codes_of(traffic)
    retry_afters = micros_of(traffic["retry_after_s"], -1)
    first_call = _chains(keys, times, failed, reach + retry_afters.clip(min=0) if reach else None)
    first_call = _without_dead_links(first_call, is_lasting(codes) & ~has_id)
    sequence, lengths = times.order.argsort(), np.bincount(first_call)
    counts = dict.fromkeys(("matched", "missed", "steady", "in_doubt"), 0)
    for rows in _like_calls(keys, first_call, times) if times.starts.any() else ():
        longest, failures = int(lengths[first_call[rows]].max()), int(failed[rows].sum())
        if actions is not None and (len(rows) > _FEW_CALLS or len(rows) - failures > 1):
            first_call[rows], sequence[rows], missed = match_by_policy(
                rows, times, codes, retry_afters, actions
            )
            counts["matched"] += failures
            counts["missed"] += missed
        elif is_shared(failed[rows], longest):
            pace = Pace.of(times.starts[rows], failed[rows], reach)
            if not pace.shows_retries(longest):
                first_call[rows] = rows
                counts["steady" if pace.is_steady else "in_doubt"] += int(
                    (~is_lasting(codes[rows]) & failed[rows]).sum()
                )
    message = pd.Series(np.unique(first_call, return_inverse=True)[1] + 1, traffic.index)
    attempt = pd.Series(sequence, traffic.index).groupby(message).rank(method="first").astype(np.int64)
    return Folded(traffic.assign(message=message, attempt=attempt), **counts)


def _chains(keys: Ints, times: CallTimes, failed: NDArray[np.bool_], reach: Ints | None) -> Ints:
    """Return the row of each call's first try, taking it for a retry of any like failure within reach."""
    has_id = keys < 0
    # A call that overlaps a failure is no retry of it, unless the log's rounding explains the overlap.
    first_chances = np.where(has_id, -_FOR_EVER, times.ends - times.rounding)
    last_chances = np.where(has_id, _FOR_EVER, -_FOR_EVER if reach is None else times.ends + reach)
    first_call = np.arange(len(keys))
    waiting: defaultdict[int, list[tuple[int, int, int]]] = defaultdict(list)
    rows = times.order[np.isin(keys[times.order], keys[failed])]
    columns = (keys, times.starts, first_chances, last_chances, failed)
    for row, key, start, first_chance, last_chance, has_failed in zip(
        rows.data, *(column[rows].data for column in columns), strict=True
    ):
        failures, origin = waiting[key], row
        while failures and failures[0][0] <= start:
            _, earlier_origin, expiry = heapq.heappop(failures)
            if start < expiry:
                first_call[row] = origin = earlier_origin
                break
        if has_failed:
            heapq.heappush(failures, (first_chance, origin, last_chance))
    return first_call


def _like_calls(keys: Ints, first_call: Ints, times: CallTimes) -> Iterator[Ints]:
    """Yield the rows of each request without an ID that seems to have been retried, by their starts."""
    retried = keys[(first_call != np.arange(len(keys))) & (keys >= 0)]
    rows = np.flatnonzero(np.isin(keys, retried))
    rows = rows[np.lexsort((times.starts[rows], keys[rows]))]
    if len(rows):
        yield from np.split(rows, np.flatnonzero(np.diff(keys[rows])) + 1)


def _has_telling_id(traffic: pd.DataFrame) -> NDArray[np.bool_]:
    """Mark the calls with an ID, unless a proxy made one up for each call, so that none repeats."""
    ids = traffic["request_id"]
    if ids.notna().any() and ids.dropna().is_unique:
        delivered = traffic["fingerprint"][~is_failure(traffic)]
        has_own_requests = delivered.nunique() >= max(_LEAST_DISTINCT, _MOSTLY * len(delivered))
        if has_own_requests or traffic.attrs.get("has_proxy_ids"):
            return np.zeros(len(traffic), bool)
    return ids.notna().to_numpy()


def _without_dead_links(first_call: NDArray[np.int64], lasting: NDArray[np.bool_]) -> NDArray[np.int64]:
    """Undo the chains that are the same 404 again and again, which is a dead link being visited."""
    is_message = np.bincount(first_call, ~lasting)[first_call] > 0
    return np.where(is_message, first_call, np.arange(len(first_call)))


def _keys(traffic: pd.DataFrame, has_id: NDArray[np.bool_]) -> NDArray[np.int64]:
    """Return a number that calls share when one could repeat another. It is negative for an ID."""
    keys = traffic["fingerprint"].to_numpy(np.int64, copy=True)
    # One ID may be carried through a whole conversation, so the method and path must agree too.
    calls = traffic.loc[has_id, ["request_id", "method", "url"]]
    calls = calls.assign(url=calls["url"].str.replace(r"\?.*", "", regex=True))
    keys[has_id] = -1 - calls.groupby(list(calls.columns), dropna=False, sort=False).ngroup().to_numpy()
    return keys
