"""One recording of any format as a typed table, in the order of the file."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from flowrig.core.errors import InputError, Problem, TrafficError
from flowrig.traffic import text
from flowrig.traffic.batch import ColumnBatch
from flowrig.traffic.calls import typed_calls
from flowrig.traffic.detection import format_of
from flowrig.traffic.formats.frame import frame_batches
from flowrig.traffic.options import ReadOptions
from flowrig.traffic.skipped import SkippedRows, placed
from flowrig.traffic.source import RecordingFile
from flowrig.traffic.times import MISSING, NANOS_PER_SECOND, Nanos, RowError, are_dates, parse_times
from flowrig.traffic.wrappers.services import refuse_if_logged_twice

_RESOLUTIONS = (NANOS_PER_SECOND, 10**6)


class SkippedLinesWarning(UserWarning):
    """Some lines of a recording were not requests, or it was cut short."""


@dataclass(frozen=True)
class Recording:
    """The requests of one file, and what was learnt about the file while reading them."""

    name: str
    format: str
    calls: pa.Table  # `time` is in nanoseconds since 1970, and MISSING throughout a sequence
    fields: Sequence[str]  # the names of its columns or keys, if it has any
    unused: Sequence[str]  # those of them that play no role
    resolution_s: float | None  # the step of the times as they were logged
    stamped: Literal["start", "end"] | None  # None where the format does not tell
    has_proxy_ids: bool
    skipped: int = 0
    is_blank: bool = False


def read_file(path: Path, options: ReadOptions) -> Recording:
    """Read one file with the reader of its format, and warn of any lines that were skipped."""
    file = RecordingFile(path, encoding=options.encoding, progress=options.progress)
    try:
        form, source = format_of(file, options)
        batches = form.read(source, options)
        recording = _recording(batches, form.name, source.skipped, options, source.may_be_newest_first)
        refuse_if_logged_twice(source, recording.calls)
    except RecursionError:
        raise file.error("is nested too deeply to be a recording") from None
    except InputError as error:  # the sheet reader's errors are not yet a recording's
        raise TrafficError(*error.problems) from None
    return replace(recording, is_blank=not file.first_bytes.strip())


def read_frame(frame: pd.DataFrame, options: ReadOptions) -> Recording:
    """Read a DataFrame as if it were a table in a file."""
    return _recording(frame_batches(frame, options), "table", SkippedRows("DataFrame"), options)


def first_of_each_case(calls: pa.Table) -> pa.Table:
    """Keep each case's first event, of an event log in order of time. Other recordings stay whole."""
    if calls["case"].null_count == len(calls):
        return calls
    cases = calls["case"].to_pandas()
    return calls.filter(np.asarray(cases.isna() | ~cases.duplicated()))


def _recording(
    batches: Iterable[ColumnBatch],
    form: str,
    skipped: SkippedRows,
    options: ReadOptions,
    may_be_newest_first: bool = False,
) -> Recording:
    calls, last = _requests(batches, skipped, options)
    error_at = partial(_row_error, skipped.file, last.counts, calls["line"].to_numpy())
    if "case" in last.fields and calls["case"].null_count:
        raise error_at(int(np.argmin(text.present(calls["case"]))), "this event has no case; fill it in")
    options = replace(options, zone=last.zone or options.zone)
    logged, resolution = np.full(len(calls), MISSING), None
    if "time" in last.fields and len(calls):
        logged = parse_times(calls["time"].combine_chunks(), last.time_name, options, error_at)
        resolution = next((step for step in _RESOLUTIONS if not (logged % step).any()), 1000) / 1e9
    stamped = options.stamped or (None if last.stamps_end is None else "start")
    if calls["stamps_end"].to_numpy().any():
        stamped = "end"
    calls = _timed(calls, logged, options, error_at)
    if may_be_newest_first and len(calls) and logged[0] > logged[-1]:
        calls = calls.take(np.arange(len(calls))[::-1])  # rows of equal times keep their order from here on
    for omission, applies in last.whole_file_omissions.items():
        calls = _without(calls, applies(calls), omission.reason, skipped, last.counts)
    _report(skipped, len(calls), options)
    return Recording(
        skipped.file,
        form,
        calls,
        last.names,
        last.unused,
        resolution,
        stamped,
        last.has_proxy_ids,
        skipped.total,
    )


def _requests(
    batches: Iterable[ColumnBatch], skipped: SkippedRows, options: ReadOptions
) -> tuple[pa.Table, ColumnBatch]:
    """Return the rows that are requests, and the last batch, which also describes the whole file."""
    tables, ranks, count, batch = [], [np.zeros(0, np.int8)], 0, ColumnBatch([], {})
    reasons: dict[int, str] = {}
    for batch in batches:
        rank, keep = np.zeros(len(batch.lines), np.int8), np.ones(len(batch.lines), bool)
        for omission, rows in batch.omissions.items():
            if omission.rank:
                rank[rows], reasons[omission.rank] = omission.rank, omission.reason
            elif len(found := np.flatnonzero(rows & keep)):
                skipped.add(omission.reason, batch.lines[found[0]], len(found), counts=batch.counts)
                keep[found] = False
        kept = batch if keep.all() else batch.filtered(keep)
        count += len(kept.lines)
        if count > options.max_rows:
            message = f"has more than the limit of {options.max_rows:,} rows"
            raise TrafficError(Problem(message, file=skipped.file))
        tables.append(typed_calls(kept, options, partial(_row_error, skipped.file, kept.counts, kept.lines)))
        ranks.append(rank[keep])
    calls = pa.concat_tables(tables or [typed_calls(batch, options, partial(_row_error, "", "", []))])
    rank = np.concatenate(ranks)
    for worse in np.unique(rank)[1:].tolist() if reasons else []:
        calls, rank = (
            _without(calls, rank == worse, reasons[worse], skipped, batch.counts),
            rank[rank != worse],
        )
    return calls, batch


def _without(
    calls: pa.Table, rows: NDArray[np.bool_], reason: str, skipped: SkippedRows, counts: str
) -> pa.Table:
    if not rows.any():
        return calls
    skipped.add(reason, calls["line"][int(np.argmax(rows))].as_py(), int(rows.sum()), counts=counts)
    return calls.filter(~rows)


def _report(skipped: SkippedRows, requests: int, options: ReadOptions) -> None:
    """Warn of what was left out, or refuse the file if that may be much of its traffic."""
    problems = skipped.problems()
    if (skipped.has_any and not requests) or skipped.unreadable > (0 if options.strict else requests):
        nothing = [] if requests else [Problem("holds no request", file=skipped.file)]
        raise TrafficError(*problems, *nothing)
    for warning in [*(f"{problem}; skipped" for problem in problems), *map(str, skipped.remarks)]:
        warnings.warn(warning, SkippedLinesWarning, stacklevel=6)


def _row_error(
    name: str, counts: str, lines: Sequence[int] | NDArray[np.int64], row: int, message: str
) -> TrafficError:
    return TrafficError(placed(message, name, counts, int(lines[row])))


def _timed(calls: pa.Table, nanos: Nanos, options: ReadOptions, error_at: RowError) -> pa.Table:
    """Replace the columns of text about time with each request's start, duration and Retry-After."""
    seconds = calls["duration_s"].to_numpy()
    if (nanos != MISSING).all():
        if len(ended := np.flatnonzero(text.present(calls["end"]))):
            ends = _times_of(calls["end"], ended, options, error_at)
            seconds = seconds.copy()
            seconds[ended] = np.maximum(ends - nanos[ended], 0) / NANOS_PER_SECOND
        micros = np.rint(np.nan_to_num(seconds) * 1e6).astype(np.int64)
        nanos = nanos - micros * 1000 * calls["stamps_end"].to_numpy()
    waits = _waits(calls["retry_after"], nanos, seconds, options)
    calls = calls.drop_columns(["time", "end", "stamps_end", "duration_s", "retry_after"])
    for column, values in {"time": nanos, "duration_s": seconds, "retry_after_s": waits}.items():
        calls = calls.append_column(column, pa.array(values))
    return calls


def _times_of(
    texts: pa.ChunkedArray, rows: NDArray[np.intp], options: ReadOptions, error_at: RowError
) -> Nanos:
    chosen = texts.take(rows).combine_chunks()
    return parse_times(chosen, "time", options, lambda row, message: error_at(int(rows[row]), message))


def _waits(
    headers: pa.ChunkedArray, nanos: Nanos, seconds: NDArray[np.float64], options: ReadOptions
) -> NDArray[np.float64]:
    """Return Retry-After in seconds from the answer. The header is a count of seconds or a date."""
    waits = np.full(len(headers), np.nan)
    rows = np.flatnonzero(text.present(headers))
    given = pc.take(headers, rows).combine_chunks()
    waits[rows] = text.numbers(given)
    if len(dated := rows[are_dates(given) & (nanos[rows] != MISSING)]):
        try:
            until = _times_of(headers, dated, options, lambda _, message: TrafficError(message))
        except TrafficError:  # a client ignores a header that it cannot read
            return waits
        waits[dated] = (until - nanos[dated]) / NANOS_PER_SECOND - np.nan_to_num(seconds[dated])
    return waits.clip(min=0)
