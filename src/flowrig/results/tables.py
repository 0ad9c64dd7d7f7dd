"""A run's records as DataFrames."""

from collections.abc import Callable
from functools import partial
from typing import Any, Final

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from flowrig.core.dtypes import TEXT
from flowrig.core.units import SECOND, epoch_micros
from flowrig.engine.calls import APPLIED, CAUSES, MAYBE_APPLIED
from flowrig.engine.records import OPEN, OUTCOMES, Records
from flowrig.engine.tokens import NEVER
from flowrig.results.frames import frame_of, moment_column, text_column
from flowrig.results.requests import are_duplicates
from flowrig.rules.codes import FAULT_NAMES, LOWEST_STATUS
from flowrig.rules.oracle_health import batch_status
from flowrig.rules.questetra.receive import REASONS
from flowrig.rules.retry import ACTION_NAMES, ERROR_NAMES
from flowrig.scenario.model import Scenario

Columns = dict[str, Any]

_FAULTS: Final = [FAULT_NAMES.get(code) for code in range(LOWEST_STATUS + 1)]
_DELIVERY_OUTCOMES: Final = ("delivered", "errored", None, "unfinished", "cancelled")


def build_table(name: str, records: Records, scenario: Scenario) -> pd.DataFrame:
    """Return one table, with its moments in the scenario's time zone."""
    moments = partial(moment_column, epoch_micros(scenario.start_moment), zone=scenario.zone)
    return frame_of(_BUILDERS[name](records, scenario, moments))


_ToTimestamps = Callable[[NDArray[Any]], Any]


def _tokens(records: Records, scenario: Scenario, moments: _ToTimestamps) -> Columns:
    rows = records.tokens
    is_over = rows["finished"] != NEVER
    return {
        "token": _whole(rows["token"]),
        "source": text_column(rows["source"], records.sources),
        "arrived": moments(rows["arrived"]),
        "finished": moments(rows["finished"]),
        "duration_s": np.where(is_over, (rows["finished"] - rows["arrived"]) / SECOND, np.nan),
        "outcome": text_column(rows["outcome"], OUTCOMES),
        "step": text_column(rows["step"], records.steps),
        "restarts": _whole(rows["restarts"]),
    }


def _visits(records: Records, scenario: Scenario, moments: _ToTimestamps) -> Columns:
    rows = records.visits
    exits = np.maximum(rows["exit"], OPEN)
    return {
        "token": _whole(rows["token"]),
        "step": text_column(rows["step"], records.steps),
        "entered": moments(rows["entered"]),
        "left": moments(rows["left"]),
        "deadline": moments(rows["deadline"]),
        "overdue": rows["overdue"].copy(),
        "rule": text_column(exits, [way.rule for way in records.ways]),
        "to": text_column(exits, [way.to for way in records.ways]),
        "branch": text_column(rows["step"], _branches(records, scenario)),
        "index": _unless_zero(rows["index"]),
        "cancelled": np.array([*(way.to is None for way in records.ways), False])[exits],
        "parent": _unless_zero(rows["parent"], minus=1),
    }


def _attempts(records: Records, scenario: Scenario, moments: _ToTimestamps) -> Columns:
    rows = records.attempts
    return {
        "token": _whole(rows["token"]),
        "step": text_column(rows["step"], records.steps),
        "attempt": _whole(rows["attempt"]),
        "sent": moments(rows["sent"]),
        "finished": moments(rows["finished"]),
        "status": pd.arrays.IntegerArray(_whole(rows["code"]), rows["code"] < LOWEST_STATUS),
        "fault": text_column(np.minimum(rows["code"], LOWEST_STATUS), _FAULTS),
        "action": text_column(rows["decision"], ACTION_NAMES),
        "applied": pd.arrays.BooleanArray(rows["applied"] == APPLIED, rows["applied"] >= MAYBE_APPLIED),
        "refused_by": text_column(rows["cause"], CAUSES),
        "error": text_column(rows["decision"], ERROR_NAMES),
        "visit": _whole(rows["visit"]),
        "branch": text_column(rows["step"], _branches(records, scenario)),
        "index": _unless_zero(records.visits["index"][rows["visit"]]),
        "duplicate": are_duplicates(rows, scenario),
        **_labels(records, scenario),
    }


def _callbacks(records: Records, scenario: Scenario, moments: _ToTimestamps) -> Columns:
    rows = records.callbacks
    return {
        "token": _whole(rows["token"]),
        "step": text_column(rows["step"], records.steps),
        "sent": moments(rows["sent"]),
        "status": _whole(rows["status"]),
        "reason": text_column(rows["reason"], REASONS),
        "attempt": _whole(rows["attempt"]),
        "detail": text_column(rows["detail"], [detail or None for detail in records.details]),
    }


def _batches(records: Records, scenario: Scenario, moments: _ToTimestamps) -> Columns:
    rows = records.batches
    return {
        "batch": np.arange(1, len(rows) + 1, dtype=np.int64),
        "submitted": moments(rows["submitted"]),
        "finished": moments(rows["finished"]),
        "size": _whole(rows["size"]),
        "failed": _whole(rows["failed"]),
        "status": pd.array(list(map(batch_status, rows["finished"] != NEVER, rows["failed"])), dtype=TEXT),
    }


def _deliveries(records: Records, scenario: Scenario, moments: _ToTimestamps) -> Columns:
    rows = records.deliveries
    return {
        "token": _whole(rows["token"]),
        "step": text_column(rows["step"], records.steps),
        "began": moments(rows["began"]),
        "ended": moments(rows["ended"]),
        "outcome": text_column(rows["outcome"], _DELIVERY_OUTCOMES),
        "batch": pd.arrays.IntegerArray(_whole(rows["batch"]), rows["batch"] == 0),
        "visit": _whole(rows["visit"]),
        "error": text_column(rows["decision"], ERROR_NAMES),
        "detail": text_column(rows["detail"], [detail or None for detail in records.details]),
    }


def _episodes(records: Records, scenario: Scenario, moments: _ToTimestamps) -> Columns:
    episodes = sorted(records.episodes, key=lambda episode: episode.began)
    return {
        "kind": pd.array([each.kind for each in episodes], dtype=TEXT),
        "name": pd.array([each.name for each in episodes], dtype=TEXT),
        "began": moments(_whole([each.began for each in episodes])),
        "ended": moments(_whole([each.ended for each in episodes])),
        "amount": np.array([each.amount for each in episodes], np.float64),
    }


def _branches(records: Records, scenario: Scenario) -> list[str | None]:
    return list(map(scenario.flow.branch_of, records.steps))


def _labels(records: Records, scenario: Scenario) -> Columns:
    """Return each call's target and, for a call that a client's own code made, its request."""
    names = [*(step.called_target for step in scenario.steps.values()), *records.details]
    targets, requests = (
        records.attempts["step"].astype(np.int32),
        np.full(len(records.attempts), -1, np.int32),
    )
    labels = records.labels
    rows = records.attempts["call"].searchsorted(labels["call"]) if len(labels) else labels["call"]
    targets[rows], requests[rows] = labels["target"] + len(records.steps), labels["request"]
    return {"target": text_column(targets, names), "request": text_column(requests, records.details)}


def _unless_zero(numbers: NDArray[Any], minus: int = 0) -> Any:
    """Return small whole numbers, of which 0 is missing. A column of nothing else takes next to no memory."""
    values = numbers - np.int32(minus) if np.count_nonzero(numbers) else np.zeros(len(numbers), np.int32)
    return pd.arrays.IntegerArray(values, numbers == 0)


_BUILDERS: Final = {
    "tokens": _tokens,
    "visits": _visits,
    "attempts": _attempts,
    "callbacks": _callbacks,
    "batches": _batches,
    "deliveries": _deliveries,
    "episodes": _episodes,
}


def _whole(numbers: NDArray[Any] | list[int]) -> NDArray[np.int64]:
    return np.array(numbers, dtype=np.int64)
