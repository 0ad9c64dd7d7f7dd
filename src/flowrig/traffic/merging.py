"""The requests of one or more recordings as the one DataFrame that users get."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from flowrig.core.dtypes import TEXT
from flowrig.core.errors import Problem, TrafficError
from flowrig.traffic.recording import Recording, first_of_each_case
from flowrig.traffic.times import MISSING
from flowrig.traffic.unnamed_ids import act_as_idempotency_keys

COLUMNS = (
    *("time", "method", "url", "status", "fault", "duration_s", "error", "client", "request_id"),
    *("retry_after_s", "content_type", "body", "label", "case", "fingerprint", "file", "line"),
)

_MAX_FIELDS_KEPT = 21  # one more than a message lists


def merged(recordings: list[Recording]) -> pd.DataFrame:
    """Merge recordings into one table in order of time.

    The list is emptied, so that each column's memory is freed as soon as it has been sorted.
    """
    files = [recording.name for recording in recordings]
    largest = max(recordings, key=lambda each: len(each.calls))
    attrs = {
        "format": largest.format,
        "resolution_s": largest.resolution_s,
        "stamped": largest.stamped,
        "has_proxy_ids": largest.has_proxy_ids,
        # These are only for messages. They are tuples, since pandas copies attrs at every step.
        "fields": tuple(
            (each.name, tuple(each.fields[:_MAX_FIELDS_KEPT]))
            for each in recordings
            if each.calls["status"].null_count == len(each.calls) > 0
        ),
        "unused_fields": tuple(largest.unused[:_MAX_FIELDS_KEPT]) if largest.fields else None,
        "skipped": sum(recording.skipped for recording in recordings),
    }
    origin = np.repeat(np.arange(len(files)), [len(recording.calls) for recording in recordings])
    calls = pa.concat_tables(recording.calls for recording in recordings)
    recordings.clear()
    nanos = calls["time"].to_numpy()
    if 0 < (nanos == MISSING).sum() < len(nanos):
        message = "has no times, so it cannot be merged with files that have; read it alone"
        raise TrafficError(Problem(message, file=files[origin[np.argmin(nanos)]]))
    order = np.argsort(nanos, kind="stable")
    if calls["span"].null_count < len(calls):  # a call that both sides recorded counts once
        twice = pc.is_in(calls["caller_span"], calls["span"].combine_chunks(), skip_nulls=True)
        order = order[~np.asarray(twice)[order]]
    if act_as_idempotency_keys(calls):
        ids = pc.coalesce(calls["request_id"], calls["unnamed_id"])
        calls = calls.drop_columns("request_id").append_column("request_id", ids)
    order = first_of_each_case(pa.table({"row": order, "case": calls["case"].take(order)}))["row"].to_numpy()
    data: dict[str, Any] = {
        "time": pd.DatetimeIndex(nanos[order].view("M8[ns]").astype("M8[us]"), tz="UTC"),
        "fingerprint": _fingerprints(calls)[order],
        "file": pd.Categorical.from_codes(origin[order], pd.Index(files)),
    }
    for name in [name for name in COLUMNS if name not in data]:
        values, calls = calls[name], calls.drop_columns(name)
        if pa.types.is_string(values.type):
            data[name] = pd.array(values.cast(pa.large_string()).take(order), dtype=TEXT)
        else:
            data[name] = values.to_numpy()[order]
    data["status"] = pd.Series(data["status"]).astype("Int64")
    traffic = pd.DataFrame({name: data[name] for name in COLUMNS}, copy=False)
    traffic.attrs.update(attrs)
    return traffic


def _fingerprints(calls: pa.Table) -> NDArray[np.int64]:
    """Return a number that identical requests share, which survives redaction and reveals nothing."""
    shared = np.zeros(len(calls), np.int64)
    for name in ("client", "method", "url", "label", "body"):
        if calls[name].null_count < len(calls):
            encoded = pc.dictionary_encode(calls[name].cast(pa.large_string()), null_encoding="encode")
            codes = np.concatenate([chunk.indices for chunk in encoded.chunks])
            shared = pd.factorize(shared * (len(calls) + 1) + codes)[0]
    return shared
