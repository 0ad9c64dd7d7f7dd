"""What happened, as packed rows of integers, which are cheap to write and unseen by the garbage collector."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from operator import length_hint
from typing import Any, Final, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from flowrig.engine.calls import HARMLESS, Call
from flowrig.engine.tokens import NEVER, Execution, Token
from flowrig.rules.oracle_health import Batch
from flowrig.rules.questetra.receive import REASONS, Decision

OUTCOMES: Final = ("completed", "errored", "expired", "unfinished", "cancelled")
COMPLETED, ERRORED, EXPIRED, UNFINISHED, CANCELLED = range(len(OUTCOMES))
OPEN: Final = -1
"""Stands for an exit or a decision that has not come."""
STUCK: Final = -2
"""Stands for the exit of a visit that is an errored task, or of a block that waits for one."""

RecordArray = NDArray[np.void]

_MOST_ROWS: Final = 2**31 - 1
_ROWS_AT_A_TIME: Final = 65_536
_REASON_NUMBERS: Final = {reason: number for number, reason in enumerate(REASONS)}


class _RowFormat:
    """The fields of a row with their native `struct` codes, the widest first so that none is padded.

    A field whose code is `x` is a flag that is written as False, and set when the records are closed.
    """

    def __init__(self, **fields: str) -> None:
        layout = struct.Struct("".join(fields.values()))
        self.pack = layout.pack
        self.whole_row = np.dtype((np.void, layout.size))
        """A row as plain bytes, which NumPy moves far faster than field by field."""
        self.dtype = np.dtype(
            [(name, {"n": "i8", "x": "?"}.get(code, code)) for name, code in fields.items()]
        )
        assert self.dtype.itemsize == layout.size


# A moment is an `n`, which has the size of a `q` and packs much faster.
_TOKEN = _RowFormat(arrived="n", finished="n", token="i", source="i", restarts="i", step="h", outcome="b")
_VISIT = _RowFormat(
    entered="n", left="n", deadline="n", visit="i", token="i", exit="i", parent="i",
    step="h", index="h", overdue="x",
)  # fmt: skip
_ATTEMPT = _RowFormat(
    sent="n", finished="n", call="i", token="i", visit="i", attempt="i", request="i",
    step="h", code="h", decision="b", applied="b", cause="b",
)  # fmt: skip
_DELIVERY = _RowFormat(
    began="n", ended="n", token="i", visit="i", batch="i", detail="i", step="h", outcome="b", decision="b"
)  # fmt: skip
_CALLBACK = _RowFormat(sent="n", token="i", attempt="i", detail="i", step="h", status="h", reason="b")
_BATCH = _RowFormat(submitted="n", finished="n", size="i", failed="i")
_OVERDUE = _RowFormat(visit="i", token="i", step="h")
_LABEL = _RowFormat(call="i", target="i", request="i")
_APPLIED_LATE = _RowFormat(call="i", applied="b")
_pack_token, _pack_visit, _pack_attempt = _TOKEN.pack, _VISIT.pack, _ATTEMPT.pack
_pack_delivery, _pack_callback = _DELIVERY.pack, _CALLBACK.pack


class Transition(NamedTuple):
    """One way out of a step: the rule that chose it, and the place that it names."""

    rule: str
    to: str | None
    """This is None if the visit was cancelled."""


class Episode(NamedTuple):
    """A period of trouble, in microseconds from the start."""

    kind: Literal["outage", "slowdown", "breaker_open"]
    name: str
    """The target, or for a breaker the step."""
    began: int
    ended: int
    amount: float = 1
    """The share of requests that an outage hits, or a slowdown's factor."""


@dataclass(frozen=True)
class Records:
    """The rows of a run so far. Moments are microseconds from the start, and names are positions in lists.

    A visit's `parent` is the visit to the block around it, counted from 1, so that 0 is the top level.
    """

    tokens: RecordArray
    visits: RecordArray
    attempts: RecordArray
    deliveries: RecordArray
    callbacks: RecordArray
    labels: RecordArray
    """The target and the request, among `details`, of each call that a client's own code made."""
    batches: RecordArray
    episodes: Sequence[Episode]
    steps: Sequence[str]
    sources: Sequence[str]
    ways: Sequence[Transition]
    details: Sequence[str]
    warnings: Sequence[str]
    notes: Sequence[str]
    end: int | None
    """The moment at which the clock was stopped, or None if it ran out of things to do."""


class Recorder:
    """Writes each row once, when what it describes is over, and puts the rows in order at the end."""

    def __init__(self) -> None:
        self.visit_numbers, self.call_numbers = iter(range(_MOST_ROWS)), iter(range(_MOST_ROWS))
        self.ways: list[Transition] = []
        self.episodes: list[Episode] = []
        self.warnings: dict[str, None] = {}
        """Trouble that no figure shows, in the order in which it was found."""
        self.delivering_steps: list[int] = []
        """The steps at which a visit that ends without a delivery's row had one delivery, which succeeded."""
        self._details = {"": 0}
        self._last_request = HARMLESS
        self._tokens, self._visits, self._attempts = bytearray(), bytearray(), bytearray()
        self._deliveries, self._callbacks, self._applied_late = bytearray(), bytearray(), bytearray()
        self._labels, self._overdue = bytearray(), bytearray()

    def way(self, rule: str, to: str | None) -> int:
        """Add a way out of a step, and return the number under which visits record it."""
        self.ways.append(Transition(rule, to))
        return len(self.ways) - 1

    def detail(self, text: str) -> int:
        """Return the number under which rows record a text."""
        return self._details.setdefault(text, len(self._details))

    def new_request(self) -> int:
        """Return an unused number for `Message.request`. The number of a visit is one too."""
        self._last_request -= 1
        return self._last_request

    def token(self, token: Token, finished: int, outcome: int, step: int) -> None:
        """Write a token's row."""
        self._tokens += _pack_token(
            token.arrived, finished, token.number, token.source, token.restarts, step, outcome
        )

    def visit(self, execution: Execution, step: int, left: int, way: int) -> None:
        """Write the row of an execution's current visit."""
        self._visits += _pack_visit(
            execution.entered, left, execution.deadline, execution.visit, execution.token.number, way,
            execution.scope.owner.visit + 1 if execution.scope else 0, step, execution.index,
        )  # fmt: skip

    def overdue(self, execution: Execution) -> None:
        """Note that an execution's current visit has missed its deadline."""
        self._overdue += _OVERDUE.pack(execution.visit, execution.token.number, execution.step.index)

    def attempt(
        self, call: Call, visit: int, step: int, finished: int, code: int, decision: int, cause: int
    ) -> None:
        """Write a call's row. Its code is 0 if no answer came."""
        self._attempts += _pack_attempt(
            call.sent, finished, call.number, call.message.execution.token.number, visit, call.attempt,
            call.message.request, step, code, decision, call.applied, cause,
        )  # fmt: skip

    def applied_late(self, call: Call) -> None:
        """Correct the row of a call that the target has applied after the row was written."""
        self._applied_late += _APPLIED_LATE.pack(call.number, call.applied)

    def label(self, call: Call, target: str, request: str) -> None:
        """Note where a call went and what it asked, for a call that its step's settings do not describe."""
        self._labels += _LABEL.pack(call.number, self.detail(target), self.detail(request))

    def delivery(
        self,
        execution: Execution,
        batch: int,
        began: int,
        ended: int,
        outcome: int,
        decision: int,
        detail: int = 0,
    ) -> None:
        """Write the row of a delivery in an execution's visit. Its batch is 0 unless it was restarted."""
        self._deliveries += _pack_delivery(
            began, ended, execution.token.number, execution.visit, batch, detail, execution.step.index,
            outcome, decision,
        )  # fmt: skip

    def callback(self, number: int, step: int, attempt: int, sent: int, decision: Decision) -> None:
        """Write the row of an inbound request."""
        detail = (
            self.detail("; ".join(map(": ".join, decision.errors))) if decision.reason == "invalid" else 0
        )
        self._callbacks += _pack_callback(
            sent, number, attempt, detail, step, decision.status, _REASON_NUMBERS[decision.reason]
        )

    def open_visits(self) -> int:
        """Return how many visits have begun and have no row yet."""
        return _MOST_ROWS - length_hint(self.visit_numbers) - len(self._visits) // _VISIT.dtype.itemsize

    def ended_tokens(self) -> RecordArray:
        """Return the rows of the tokens that have ended, as a view that must not outlive the next write."""
        return np.frombuffer(self._tokens, _TOKEN.dtype)

    def applied_afterwards(self) -> NDArray[np.int32]:
        """Return the calls that were applied after their rows were written, by number, as such a view."""
        return np.frombuffer(self._applied_late, _APPLIED_LATE.dtype)["call"]

    def overdue_visits(self) -> RecordArray:
        """Return the number, the token and the step of each visit that was overdue, as such a view."""
        return np.frombuffer(self._overdue, _OVERDUE.dtype)

    def moves(self) -> list[RecordArray]:
        """Return the visits, calls and callbacks so far, as views that must not outlive the next write."""
        logs = [(self._visits, _VISIT), (self._attempts, _ATTEMPT), (self._callbacks, _CALLBACK)]
        return [np.frombuffer(rows, layout.dtype) for rows, layout in logs]

    def close(
        self, batches: Sequence[Batch], steps: list[str], sources: list[str], end: int | None
    ) -> Records:
        """Return the rows in order. Each log is emptied on the way, so that none is held twice for long."""
        attempts = _in_order(_ATTEMPT, "call", self._attempts)
        late = np.frombuffer(self._applied_late, _APPLIED_LATE.dtype)
        attempts["applied"][late["call"]] = late["applied"]
        visits = _in_order(_VISIT, "visit", self._visits)
        visits["overdue"][self.overdue_visits()["visit"]] = True
        deliveries, self._deliveries = self._all_deliveries(visits), bytearray()
        return Records(
            tokens=_in_order(_TOKEN, "token", self._tokens, first=1),
            visits=visits,
            attempts=attempts,
            deliveries=deliveries,
            callbacks=np.frombuffer(self._callbacks, _CALLBACK.dtype),
            labels=np.frombuffer(self._labels, _LABEL.dtype),
            batches=np.frombuffer(b"".join(map(_packed, batches)), _BATCH.dtype),
            episodes=self.episodes,
            steps=steps,
            sources=sources,
            ways=self.ways,
            details=list(self._details),
            warnings=list(self.warnings),
            notes=(),
            end=end,
        )

    def _all_deliveries(self, visits: RecordArray) -> RecordArray:
        """Return the deliveries that were written, and those that their visits imply, in order."""
        written = np.frombuffer(self._deliveries, _DELIVERY.dtype)
        is_delivering = np.zeros(visits["step"].max(initial=0) + 1, bool)
        is_delivering[[step for step in self.delivering_steps if step < len(is_delivering)]] = True
        is_implied = is_delivering[visits["step"]] & (visits["left"] != NEVER)
        is_implied[written["visit"]] = False
        rows = np.flatnonzero(is_implied)
        deliveries = np.zeros(len(rows) + len(written), _DELIVERY.dtype)  # 0 is COMPLETED, and SUCCESS
        for name, column in {
            "token": "token",
            "visit": "visit",
            "step": "step",
            "began": "entered",
            "ended": "left",
        }.items():
            deliveries[name][: len(rows)] = visits[column][rows]
        deliveries[len(rows) :] = written
        return (
            deliveries.take(np.lexsort((deliveries["visit"], deliveries["began"])))
            if len(written)
            else deliveries
        )


def _packed(batch: Batch) -> bytes:
    finished = NEVER if batch.finished is None else batch.finished
    return _BATCH.pack(batch.submitted, finished, batch.size, len(batch.failed))


def _in_order(layout: _RowFormat, number: str, log: bytearray, first: int = 0) -> RecordArray:
    """Move the rows of a log to the places that their numbers give."""
    whole_row = layout.whole_row
    ordered: NDArray[Any] = np.empty(len(log) // whole_row.itemsize, whole_row)
    while log:
        last = log[-_ROWS_AT_A_TIME * whole_row.itemsize :]
        del log[-len(last) :]
        ordered[np.frombuffer(last, layout.dtype)[number] - first] = np.frombuffer(last, whole_row)
    return np.frombuffer(ordered, layout.dtype)
