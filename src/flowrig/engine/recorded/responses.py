"""Choosing the recorded call whose answer stands for a call that was never made."""

from bisect import bisect_left, bisect_right
from functools import cached_property
from http import HTTPStatus
from typing import Final

import numpy as np
from numpy.typing import NDArray

from flowrig.core.arrays import Ints
from flowrig.core.units import MILLISECOND, SECOND
from flowrig.traffic.folding import is_lasting
from flowrig.traffic.history import (
    MAY_LAST,
    Assumption,
    DrawFraction,
    History,
    ServicePeriod,
    evidence,
    histories_of,
    troubles,
)
from flowrig.traffic.trace import Trace

FEW_CALLS: Final = 10
"""A recording of so few calls shows no failure rates, so each call stands for the time until the next."""


class RecordedResponses:
    """Picks a row of the recording for each call. A row that is `passed_over` is never picked."""

    def __init__(self, trace: Trace, passed_over: NDArray[np.bool_], assume: Assumption) -> None:
        self._trace, self._starts, self._passed_over = trace, trace.starts.data, passed_over
        self._assume = assume
        self._by_host: dict[int, dict[int | None, History]] = {}
        self._taken: dict[int, int] = {}

    def for_unrecorded(self, moment: int, draw: DrawFraction) -> int:
        """Return the row that answers a message which is not in the recording."""
        row = self._for_unrecorded(moment, draw)
        return self._whole.at(moment).typical_call(moment, draw) if self._passed_over[row] else row

    def for_message(self, row: int, attempt: int, moment: int, draw: DrawFraction) -> int:
        """Return the row that answers the message whose first call is `row`. Attempts count from 0."""
        found = self._for_message(row, attempt, moment, draw)
        if not self._passed_over[found]:
            return found
        own = [each for each in self._trace.messages.from_call(row) if not self._passed_over[each]]
        return self._with_own_final_answer(self._whole.at(moment).typical_call(moment, draw), own, moment)

    def is_down(self, moment: int) -> bool:
        """Return whether the recording shows an outage at this moment."""
        return self._whole.at(moment).is_outage

    def _for_unrecorded(self, moment: int, draw: DrawFraction) -> int:
        first, stop = bisect_left(self._starts, moment), bisect_right(self._starts, moment)
        if first < stop:  # the calls of that very moment, in turn
            self._taken[first] = turn = self._taken.get(first, -1) + 1
            return first + turn % (stop - first)
        if len(self._trace) <= FEW_CALLS:
            return max(stop - 1, 0)
        return self._whole.at(moment).typical_call(moment, draw)

    def _for_message(self, row: int, attempt: int, moment: int, draw: DrawFraction) -> int:
        starts, trace = self._starts, self._trace
        if not attempt and abs(moment - starts[row]) <= MILLISECOND:
            return row
        own = trace.messages.from_call(row)
        same_attempt = own[attempt] if attempt < len(own) else None
        if same_attempt is not None and attempt:
            # A client's own timers are never exact, nor are a log's times.
            slack = min(max((starts[same_attempt] - starts[own[attempt - 1]]) // 10, MILLISECOND), SECOND)
            if abs(moment - starts[same_attempt]) <= slack:
                return same_attempt
        if len(trace) <= FEW_CALLS:
            return self._among_few(own, moment)
        history = self._history_for(row)
        period = history.at(moment)
        if period.is_outage:
            return period.typical_call(moment, draw)
        return self._outside_outages(history, period, own, same_attempt, moment, draw)

    def _outside_outages(
        self,
        history: History,
        period: ServicePeriod,
        own: list[int],
        same_attempt: int | None,
        moment: int,
        draw: DrawFraction,
    ) -> int:
        """Return a row for a call outside outages, where the message's own calls say the most about it."""
        starts = self._starts
        usual = [row for row in own if not history.at(starts[row]).is_outage]
        if same_attempt is not None and history.at(starts[same_attempt]) is period:
            row = same_attempt
        elif usual and self._fails_again(history, period, own, usual):
            return usual[-1]
        else:
            row = period.typical_call(moment, draw)
        return self._with_own_final_answer(row, usual, moment)

    def _fails_again(self, history: History, period: ServicePeriod, own: list[int], usual: list[int]) -> bool:
        """Return whether a message's failure is its own. `usual` are its calls outside outages."""
        code, then = int(self._trace.codes[usual[-1]]), history.at(self._starts[usual[-1]])
        if code == HTTPStatus.TOO_MANY_REQUESTS or any(self._is_final_answer[row] for row in usual):
            return False
        may_last = self._assume == "severe" and code in MAY_LAST and then.shows_no_retries(code)
        return (may_last or then.has_lasting_failures(len(own))) and (
            then is period or len(usual) == len(own)
        )

    def _with_own_final_answer(self, row: int, own: list[int], moment: int) -> int:
        """Return the message's own 201 or 404 in place of another message's, if it got one."""
        final_answers = [each for each in own if self._is_final_answer[each]]
        return self._latest(final_answers, moment) if final_answers and self._is_final_answer[row] else row

    def _among_few(self, own: list[int], moment: int) -> int:
        trace = self._trace
        mine = self._latest(own, moment)
        if mine != own[-1] or is_lasting(trace.codes[mine]):
            return mine
        peers = (trace.hosts == trace.hosts[mine]) & ~is_lasting(trace.codes)
        row = self._latest(np.flatnonzero(peers).tolist(), moment)
        return row if trace.failed[row] or trace.failed[mine] else mine

    def _latest(self, rows: list[int], moment: int) -> int:
        return rows[max(bisect_right(rows, moment, key=self._starts.__getitem__) - 1, 0)]

    def _history_for(self, row: int) -> History:
        trace = self._trace
        host = int(trace.hosts[row])
        if host not in self._by_host:
            rows = evidence(trace, self._troubled, self._rows_by_host[host])
            self._by_host[host] = histories_of(trace, self._troubled, rows, self._assume)
        histories = self._by_host[host]
        return histories.get(int(trace.routes[row])) or histories[None]

    @cached_property
    def _rows_by_host(self) -> list[Ints]:
        hosts = self._trace.hosts
        return np.split(hosts.argsort(kind="stable"), np.bincount(hosts).cumsum()[:-1])

    @cached_property
    def _is_final_answer(self) -> NDArray[np.bool_]:
        """Whether each answer is about the request itself, as 201 and 404 are, and not about the service."""
        return ~self._trace.failed | is_lasting(self._trace.codes)

    @cached_property
    def _troubled(self) -> NDArray[np.bool_]:
        return troubles(self._trace)

    @cached_property
    def _whole(self) -> History:
        return History.of(self._trace, np.flatnonzero(~self._passed_over), self._assume)
