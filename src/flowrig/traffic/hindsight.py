"""Which recorded call stands for a call that was never made: what it would have got, at that moment."""

from bisect import bisect_left, bisect_right
from functools import cached_property
from http import HTTPStatus
from typing import Final

import numpy as np
from numpy.typing import NDArray

from flowrig.traffic.folding import is_lasting
from flowrig.traffic.history import History, Luck, Stretch, evidence, histories_of, troubles
from flowrig.traffic.tape import Ints, Tape
from flowrig.units import MILLISECOND, SECOND

FEW_CALLS: Final = 10
"""So few show no rates. Each then stands for the time until the next."""


class Hindsight:
    """No call that is `passed_over` is ever picked: one that was made around that time takes its place."""

    def __init__(self, tape: Tape, passed_over: NDArray[np.bool_]) -> None:
        self._tape, self._starts, self._passed_over = tape, tape.starts.data, passed_over
        self._by_host: dict[int, dict[int | None, History]] = {}
        self._taken: dict[int, int] = {}

    def for_stranger(self, moment: int, luck: Luck) -> int:
        """For a message that is not in the recording."""
        row = self._for_stranger(moment, luck)
        return self._whole.at(moment).typical_call(moment, luck) if self._passed_over[row] else row

    def for_message(self, row: int, attempt: int, moment: int, luck: Luck) -> int:
        """For the message that began with the call in `row`. Attempts count from 0."""
        found = self._for_message(row, attempt, moment, luck)
        if not self._passed_over[found]:
            return found
        own = [each for each in self._tape.messages.from_call(row) if not self._passed_over[each]]
        return self._with_own_verdict(self._whole.at(moment).typical_call(moment, luck), own, moment)

    def is_down(self, moment: int) -> bool:
        return self._whole.at(moment).is_outage

    def _for_stranger(self, moment: int, luck: Luck) -> int:
        first, stop = bisect_left(self._starts, moment), bisect_right(self._starts, moment)
        if first < stop:  # the calls of that very moment, in turn
            self._taken[first] = turn = self._taken.get(first, -1) + 1
            return first + turn % (stop - first)
        if len(self._tape) <= FEW_CALLS:
            return max(stop - 1, 0)
        return self._whole.at(moment).typical_call(moment, luck)

    def _for_message(self, row: int, attempt: int, moment: int, luck: Luck) -> int:
        starts, tape = self._starts, self._tape
        if not attempt and abs(moment - starts[row]) <= MILLISECOND:
            return row
        own = tape.messages.from_call(row)
        twin = own[attempt] if attempt < len(own) else None
        if twin is not None and attempt:
            # A client's own timers are never exact, nor are a log's times.
            slack = min(max((starts[twin] - starts[own[attempt - 1]]) // 10, MILLISECOND), SECOND)
            if abs(moment - starts[twin]) <= slack:
                return twin
        if len(tape) <= FEW_CALLS:
            return self._among_few(own, moment)
        history = self._history_for(row)
        stretch = history.at(moment)
        if stretch.is_outage:
            return stretch.typical_call(moment, luck)
        return self._in_calm(history, stretch, own, twin, moment, luck)

    def _in_calm(
        self, history: History, stretch: Stretch, own: list[int], twin: int | None, moment: int, luck: Luck
    ) -> int:
        """Outside outages, a message's own calls say the most about it."""
        tape, starts = self._tape, self._starts
        calm = [row for row in own if not history.at(starts[row]).is_outage]
        if twin is not None and history.at(starts[twin]) is stretch:
            row = twin  # the same luck on the same attempt
        elif (
            calm
            and not any(self._is_verdict[row] for row in calm)
            and tape.codes[calm[-1]] != HTTPStatus.TOO_MANY_REQUESTS
            and (then := history.at(starts[calm[-1]])).dooms(len(own))
            and (then is stretch or len(calm) == len(own))
        ):
            return calm[-1]
        else:
            row = stretch.typical_call(moment, luck)
        return self._with_own_verdict(row, calm, moment)

    def _with_own_verdict(self, row: int, own: list[int], moment: int) -> int:
        """Where the service would give a verdict, a message gets the one that it was given itself."""
        verdicts = [each for each in own if self._is_verdict[each]]
        return self._latest(verdicts, moment) if verdicts and self._is_verdict[row] else row

    def _among_few(self, own: list[int], moment: int) -> int:
        tape = self._tape
        mine = self._latest(own, moment)
        if mine != own[-1] or is_lasting(tape.codes[mine]):
            return mine
        peers = (tape.hosts == tape.hosts[mine]) & ~is_lasting(tape.codes)
        row = self._latest(np.flatnonzero(peers).tolist(), moment)
        return row if tape.failed[row] or tape.failed[mine] else mine

    def _latest(self, rows: list[int], moment: int) -> int:
        return rows[max(bisect_right(rows, moment, key=self._starts.__getitem__) - 1, 0)]

    def _history_for(self, row: int) -> History:
        tape = self._tape
        host = int(tape.hosts[row])
        if host not in self._by_host:
            rows = evidence(tape, self._troubled, self._rows_by_host[host])
            self._by_host[host] = histories_of(tape, self._troubled, rows)
        histories = self._by_host[host]
        return histories.get(int(tape.routes[row])) or histories[None]

    @cached_property
    def _rows_by_host(self) -> list[Ints]:
        hosts = self._tape.hosts
        return np.split(hosts.argsort(kind="stable"), np.bincount(hosts).cumsum()[:-1])

    @cached_property
    def _is_verdict(self) -> NDArray[np.bool_]:
        """An answer about the request itself, such as 201 or 404, and not about the service."""
        return ~self._tape.failed | is_lasting(self._tape.codes)

    @cached_property
    def _troubled(self) -> NDArray[np.bool_]:
        return troubles(self._tape)

    @cached_property
    def _whole(self) -> History:
        return History.of(self._tape, np.flatnonzero(~self._passed_over))
