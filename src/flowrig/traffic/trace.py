"""A recording made ready to be played: its calls as arrays, and the messages that they add up to."""

from dataclasses import dataclass
from functools import cached_property
from http import HTTPStatus
from typing import Final

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from flowrig.core.arrays import Ints
from flowrig.core.errors import Problem, TrafficError
from flowrig.core.text import counted
from flowrig.core.units import LONGEST, MILLISECOND, SECOND, Duration
from flowrig.traffic.filters import url_parts
from flowrig.traffic.folding import DEFAULT_WINDOW, Folded, codes_of, fold_retries, is_failure
from flowrig.traffic.inbound import Inbound, is_inbound, read_inbound
from flowrig.traffic.names import listed
from flowrig.traffic.options import named
from flowrig.traffic.shared_requests import RecordedPolicy
from flowrig.traffic.timeouts import came_too_late, repeated_though_answered
from flowrig.traffic.timing import CallTimes, estimate_times, micros_of

UNKNOWN: Final = -1

_CONNECTING: Final = 20 * MILLISECOND
_NEGLIGIBLE: Final = 0.01
_MOST_MISSED: Final = 0.2
_FEW: Final = 3
_MOST_METHODS: Final = 10
_NAMES_A_RECORD: Final = r"/(?:[^/]*\d[^/]*\d[^/]*|\d)(/|$)"  # but not /v1 or /oauth2


@dataclass(frozen=True)
class Messages:
    """Which calls belong together. Messages and attempts count from 0 here."""

    of_call: Ints
    attempt: Ints
    calls: Ints
    """The rows of one message after another."""
    bounds: Ints
    """Where each message begins in `calls`, and where the last one ends."""

    @classmethod
    def of(cls, message: Ints, attempt: Ints) -> "Messages":
        """Group the calls, given each one's message and attempt."""
        bounds = np.concatenate([[0], np.bincount(message).cumsum()])
        return cls(message, attempt, np.lexsort((attempt, message)), bounds)

    @property
    def first_calls(self) -> Ints:
        """The row of each message's first call."""
        return self.calls[self.bounds[:-1]]

    @property
    def last_calls(self) -> Ints:
        """The row of each message's last call."""
        return self.calls[self.bounds[1:] - 1]

    @cached_property
    def previous(self) -> Ints:
        """The row of the call that each one retries, or -1 for a first try."""
        return np.where(self.attempt > 0, self.calls[self.bounds[self.of_call] + self.attempt - 1], -1)

    def from_call(self, row: int) -> list[int]:
        """Return the rows of a call and of the retries after it."""
        message = self.of_call[row]
        rows: list[int] = self.calls[
            self.bounds[message] + self.attempt[row] : self.bounds[message + 1]
        ].tolist()
        return rows


class Trace:
    """A recording's calls as arrays, timed in microseconds from the first. Its frames may hold secrets."""

    def __init__(
        self,
        traffic: pd.DataFrame,
        name: str,
        window: Duration | None = None,
        *,
        policy: RecordedPolicy | None = None,
        callbacks: bool = True,
    ) -> None:
        """With `callbacks`, requests to a receive task are set apart from the calls, if there are others."""
        if traffic.empty:
            raise TrafficError(Problem("has no requests, or none that passes the filters", file=name))
        self.name, self._window = name, DEFAULT_WINDOW if window is None else window
        self.policy = policy or RecordedPolicy()
        self.is_timed = bool(traffic["time"].notna().all())
        if self.is_timed:
            moments = traffic["time"].to_numpy("M8[us]").view(np.int64)
        else:
            moments = np.arange(len(traffic)) * SECOND
        self.zero = int(moments[0])
        """The first request, in microseconds since 1970."""
        if moments[-1] - self.zero > LONGEST:
            raise TrafficError(
                Problem("spans more than 100 years; choose a part with since and until", file=name)
            )
        unanswered = traffic["status"].isna() & traffic["fault"].isna()
        self.unanswered = int(unanswered.sum())
        if not unanswered.all():  # where answers are logged, a row without one got none
            traffic = traffic.assign(fault=traffic["fault"].mask(unanswered, "timeout"))
        inbound = is_inbound(traffic["url"]) & callbacks
        self.inbound, self.inbound_starts = traffic[inbound], moments[inbound] - self.zero
        self.is_all_inbound = bool(inbound.all())
        if inbound.any() and not self.is_all_inbound:
            traffic, moments = traffic[~inbound].reset_index(drop=True), moments[~inbound]
        self.late_answers = int((is_late := came_too_late(traffic, self.policy.timeout)).sum())
        """How many answers came after the client's timeout. Each is taken as a timeout."""
        if self.late_answers:
            traffic = traffic.assign(
                status=traffic["status"].mask(is_late), fault=traffic["fault"].mask(is_late, "timeout")
            )
        self.calls = traffic
        self.starts: Ints = moments - self.zero
        self.codes = codes_of(traffic)
        self.failed = is_failure(traffic)
        self.durations = micros_of(traffic["duration_s"], UNKNOWN)
        self.retry_afters = micros_of(traffic["retry_after_s"], UNKNOWN)

    def __len__(self) -> int:
        return len(self.calls)

    @cached_property
    def ends(self) -> Ints:
        """When each call was answered or given up."""
        return self.starts + np.maximum(self.durations, 0)

    @cached_property
    def times(self) -> CallTimes:
        """The best estimates of when each call began and ended, which differ in a log of whole seconds."""
        times = estimate_times(self.calls, self.policy.timeout)
        if not self.is_timed:
            return times._replace(starts=self.starts, ends=self.ends)
        return times._replace(starts=(times.starts - self.zero).clip(min=0), ends=times.ends - self.zero)

    @cached_property
    def turned_away(self) -> NDArray[np.bool_]:
        """Whether each call got a 502 or 504 from a proxy that could not reach its backend at all.

        Such an answer comes far sooner than any work is done. Without durations, it is a 502 among others.
        """
        worked = self.durations[~self.failed & (self.durations > 0)]
        at_once = min(_CONNECTING, np.quantile(worked, 0.1) / 2) if len(worked) else _CONNECTING
        is_502 = self.codes == HTTPStatus.BAD_GATEWAY
        in_a_row = is_502 & (np.r_[False, is_502[:-1]] | np.r_[is_502[1:], False])
        is_quick = (is_502 | (self.codes == HTTPStatus.GATEWAY_TIMEOUT)) & (self.durations <= at_once)
        return np.asarray(np.where(self.durations == UNKNOWN, in_a_row, is_quick), bool)

    def arrivals(self, *, fold: bool, spread: bool) -> tuple[Ints, Ints]:
        """Return when each call or, with `fold`, each message arrived, in order, and the row behind each.

        With `spread`, these are the estimates in `times`. Raises TrafficError if the messages are in doubt.
        """
        if fold:
            self.require_messages()
        rows = self.messages.first_calls if fold else np.arange(len(self))
        starts = (self.times.starts if spread else self.starts)[rows]
        order = starts.argsort(kind="stable")
        return starts[order], rows[order]

    @property
    def tells_messages(self) -> bool:
        """Whether the log tells retries from new messages, in all but a negligible share of its calls."""
        return max(self.folded.in_doubt, self._given_up_unseen) <= _NEGLIGIBLE * len(self)

    @property
    def how_to_tell_messages(self) -> str:
        """The advice, as a clause, for a log that does not tell retries from new messages."""
        if self._given_up_unseen > self.folded.in_doubt:
            return f"state the recorded client's timeout with {named('recorded_timeout')}"
        advice = (
            f"state the recorded client's policy with {named('recorded_actions')}, "
            "or log an ID that a retry keeps"
        )
        if (fields := self.calls.attrs.get("unused_fields")) is None:
            return (
                f"{advice}; if the lines end in one, name it with {named('log_format')}, as in "
                "'... $request_time $http_idempotency_key'"
            )
        naming = "name it with --column request_id=NAME (in Python, columns=)"
        return f"{advice}; if a field ({listed(fields)}) holds one, {naming}" if fields else advice

    @cached_property
    def _given_up_unseen(self) -> int:
        count = 0 if self.policy.timeout else repeated_though_answered(self.calls)
        return count if count > _FEW else 0

    def require_messages(self, tolerated: float = _NEGLIGIBLE) -> None:
        """Raise a TrafficError that says what to supply, if more than that share of the calls is in doubt."""
        folded = self.folded
        if folded.in_doubt > tolerated * len(self):
            problem = (
                f"the log cannot tell retries from new messages: {counted(folded.in_doubt, 'call')} failed "
                "with the same client, URL and body as many others, and without an ID that comes again; "
                f"{self.how_to_tell_messages}"
            )
        elif self._given_up_unseen > tolerated * len(self):
            problem = (
                f"{counted(self._given_up_unseen, 'slow call')} succeeded and were sent again, so the "
                "client gave up on them without the log showing when. State its timeout with "
                f"{named('recorded_timeout')}"
            )
        elif folded.missed > _MOST_MISSED * folded.matched + _FEW:
            problem = (
                f"the stated policy calls for {counted(folded.missed, 'retry', 'retries')} that the log does "
                f"not show; check the retries and delays in {named('recorded_actions')}"
            )
        else:
            return
        raise TrafficError(Problem(problem, file=self.name))

    @cached_property
    def requests(self) -> list[Inbound]:
        """What each row of `inbound` carried."""
        return read_inbound(self.inbound)

    @cached_property
    def folded(self) -> Folded:
        """The calls with their message and attempt numbers."""
        return fold_retries(self.calls, window=self._window, policy=self.policy)

    @cached_property
    def messages(self) -> Messages:
        """Which calls belong to each message."""
        calls = self.folded.calls
        return Messages.of(calls["message"].to_numpy(np.int64) - 1, calls["attempt"].to_numpy(np.int64) - 1)

    @cached_property
    def methods(self) -> dict[str, int]:
        """The calls of each of the commonest methods, the commonest first."""
        counts = self.calls["method"].value_counts().head(_MOST_METHODS)
        return {str(method): int(count) for method, count in counts.items()}

    @cached_property
    def hosts(self) -> Ints:
        """A number that the calls to one host share."""
        return _numbered(self._url_parts["authority"])

    @cached_property
    def routes(self) -> Ints:
        """A number that calls share whose host, method and path are the same but for a record's ID."""
        paths = self._url_parts["path"]
        for _ in range(2):  # neighbouring IDs share a slash
            paths = pc.replace_substring_regex(paths, _NAMES_A_RECORD, r"/*\1")
        kinds = pd.DataFrame({"host": self.hosts, "path": _numbered(paths), "method": self.calls["method"]})
        kinds["label"] = self.calls["label"].where(self.calls["url"].isna())
        return np.asarray(kinds.groupby(list(kinds.columns), dropna=False, sort=False).ngroup(), np.int64)

    @cached_property
    def _url_parts(self) -> dict[str, pa.Array]:
        return url_parts(self.calls["url"])


def _numbered(texts: pa.Array) -> Ints:
    return np.asarray(pc.dictionary_encode(texts, null_encoding="encode").indices, np.int64)
