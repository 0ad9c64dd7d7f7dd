"""A batch of a recording's own text as typed columns: method, URL, status, fault and duration."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from flowrig.core.errors import quote
from flowrig.traffic import names, text
from flowrig.traffic.batch import ColumnBatch
from flowrig.traffic.options import ReadOptions
from flowrig.traffic.times import RowError

FIRST_FAILURE = 400
"""In a recording, a lower status is a success."""

_COPIED = (
    *("time", "end", "case", "client", "request_id", "retry_after", "content_type", "label"),
    *("unnamed_id", "span", "caller_span"),
)
_REQUEST_LINE = r"^(?P<method>[A-Za-z-]{3,20}) (?P<url>.*)$"
_CLOSED_BY_CLIENT = 499  # nginx
_CLOSED_BY_SERVER = 444  # nginx
_STATUS_SPELLINGS = {
    r"^([1-5])[.,](\d\d)0*[eE]\+?0*2$": r"\1\2",  # a spreadsheet's 5.03E+02
    r"^[A-Za-z]+[ :=]+(\d{3})$": r"\1",  # Error 503
}
_FORMULA_ERROR = "#"
TIMEOUT_WORDS = (
    r"(?i)time[ _-]?d?[ _-]?out|deadline|cancel|ERR_ABORTED|BINDING_ABORTED|AbortError"
    r"|client[ _](?:closed|disconnected)"
)
_MEASURE = (
    r"^(?:(?P<hours>\d{1,4})h)?(?:(?P<minutes>\d{1,4})m)?"
    rf"(?P<number>{text.NUMBER}) ?(?P<unit>[mµμun]?s)?$"
)
_CLOCK_SPAN = r"^(?P<h>\d{1,3}):(?P<m>\d\d):(?P<s>\d\d(?:[.,]\d+)?)$"
_LONGEST_SECONDS = 366 * 86_400


def typed_calls(batch: ColumnBatch, options: ReadOptions, error_at: RowError) -> pa.Table:
    """Parse a batch into typed columns.

    Times stay text, since only a whole file can tell the order of its days and months.
    """
    fields = {role: text.tidy(values) for role, values in batch.fields.items() if role != "body"}
    nothing = pa.nulls(len(batch.lines), pa.string())
    columns = {role: fields.get(role, nothing) for role in _COPIED}
    columns["method"], columns["url"] = _request(fields, nothing)
    status = fields.get("status", nothing)
    _refuse_unusable_rows(fields, options, error_at)
    columns |= _answer(status, fields.get("error", nothing))
    body = batch.fields.get("body", nothing)
    columns["body"] = pc.if_else(pc.is_in(body, pa.array(["", "-"])), text.NULL, body)
    unit = names.SECONDS_IN[options.duration_unit] if options.duration_unit else batch.duration_unit
    columns["duration_s"] = _seconds(fields.get("duration", nothing), unit, options, error_at)
    stamps_end = options.stamped == "end" if options.stamped else batch.stamps_end
    columns["stamps_end"] = np.full(len(nothing), stamps_end, bool)
    columns["line"] = np.asarray(batch.lines, np.int64)
    return pa.table(columns)


def _refuse_unusable_rows(fields: dict[str, pa.Array], options: ReadOptions, error_at: RowError) -> None:
    if "problem" in fields and len(rows := np.flatnonzero(text.present(fields["problem"]))):
        raise error_at(int(rows[0]), fields["problem"][rows[0]].as_py())
    if "weight" in fields and len(rows := np.flatnonzero(text.numbers(fields["weight"]) > 1)):
        raise error_at(
            int(rows[0]),
            f"this row stands for {fields['weight'][rows[0]]} requests, so the recording is a sample, "
            "which would misstate the load and the retries; record again with sampling turned off",
        )
    if "status" in fields and not options.for_arrivals:
        row = pc.index(pc.starts_with(fields["status"], _FORMULA_ERROR), True).as_py()
        if row >= 0:
            written = quote(fields["status"][row].as_py())
            raise error_at(row, f"{written} is not a status; write one like 200, or timeout")


def _request(fields: dict[str, pa.Array], nothing: pa.Array) -> tuple[pa.Array, pa.Array]:
    method, url = fields.get("method", nothing), fields.get("url", nothing)
    if "query" in fields:
        query = pc.if_else(text.matches(url, r"\?"), text.NULL, pc.ascii_ltrim(fields["query"], "?"))
        url = pc.coalesce(text.joined(url, "?", text.tidy(query)), url)
    if "request" in fields:
        line = text.extract(
            pc.replace_substring_regex(fields["request"], r" HTTP/[\d.]+$", ""), _REQUEST_LINE
        )
        method, url = pc.coalesce(method, line["method"]), pc.coalesce(line["url"], url)
    if "host" in fields:
        # Without a scheme the URL begins with `//`, which says just as much as the log does.
        scheme = text.joined(pc.ascii_lower(fields.get("scheme", nothing)), ":").fill_null("")
        whole = text.joined(scheme, "//", fields["host"], url)
        url = pc.coalesce(pc.if_else(text.matches(url, "^/"), whole, url), url)
    if "request" in fields:  # a logged path that begins with `//` would read as a host
        url = pc.if_else(
            text.present(fields.get("host", nothing)), url, pc.replace_substring_regex(url, "^//+", "/")
        )
    return pc.utf8_upper(method), url


def plain_statuses(cells: pa.Array) -> pa.Array:
    """Rewrite each status code that is spelled another way as its three digits."""
    cells = pc.utf8_normalize(cells, "NFKC")
    for spelling, plain in _STATUS_SPELLINGS.items():
        cells = pc.replace_substring_regex(cells, spelling, plain)
    return cells


def _answer(status: pa.Array, error: pa.Array) -> dict[str, pa.Array]:
    encoded = status.dictionary_encode()
    spellings = pc.replace_substring_regex(plain_statuses(encoded.dictionary), "(?i)^(?:ok|success)$", "200")
    digits = text.extract(spellings, r"^(?:HTTP\S* )?(?P<code>[1-5]\d\d)(?:[.,]0*| \D.*)?$")["code"]
    code = digits.cast(pa.int64()).take(encoded.indices)
    closed = pc.is_in(code, pa.array([_CLOSED_BY_CLIENT, _CLOSED_BY_SERVER]))
    code = pc.if_else(closed, pa.scalar(None, pa.int64()), code)
    faulted = ~text.present(code) & (text.present(status) | text.present(error))
    status, error = (pc.if_else(faulted, values, text.NULL) for values in (status, error))
    both = pc.if_else(text.matches(status, r"^-?[\d.]+$"), error, text.joined(status, ": ", error))
    wording = pc.coalesce(both, error, status)
    timed_out = text.matches(wording, TIMEOUT_WORDS) | text.matches(status, rf"^{_CLOSED_BY_CLIENT}\b")
    fault = pc.if_else(faulted, pc.if_else(timed_out, "timeout", "connect_error"), text.NULL)
    return {"status": code, "fault": fault, "error": wording}


def _seconds(
    texts: pa.Array, unit: float | None, options: ReadOptions, error_at: RowError
) -> NDArray[np.float64]:
    values = text.numbers(texts)
    if unit is None and (bare := values > 0).any():
        advice = f"{options.spelled('duration_unit', 's')} (or ms, us, ns)"
        row = int(np.argmax(bare))
        raise error_at(row, f"the duration {quote(texts[row].as_py())} has no unit; set {advice}")
    seconds = values / round(1 / (unit or 1))
    if len(worded := np.flatnonzero(np.isnan(values) & text.present(texts))):
        seconds[worded] = worded_seconds(texts.take(worded))
    if (unread := text.present(texts) & ~(seconds < _LONGEST_SECONDS)).any() and not options.for_arrivals:
        row = int(np.argmax(unread))
        raise error_at(row, f"{quote(texts[row].as_py())} is not a call's duration; write it like 250ms")
    return np.where((seconds >= 0) & ~unread, seconds, np.nan)  # recorders write -1 for "unknown"


def worded_seconds(texts: pa.Array) -> NDArray[np.float64]:
    """Return durations such as `250ms`, `1m2.5s` or `00:00:01.5` in seconds."""
    measure, span = text.extract(texts, _MEASURE), text.extract(texts, _CLOCK_SPAN)
    unit = pc.replace_substring_regex(measure["unit"], "[µμ]", "u")
    per_second = np.select(
        [text.matches(unit, f"^{name}$") for name in names.SECONDS_IN],
        [round(1 / size) for size in names.SECONDS_IN.values()],
        np.nan,
    )
    clocked = text.numbers(span["h"]) * 3600 + text.numbers(span["m"]) * 60 + text.numbers(span["s"])
    hours, minutes = (np.nan_to_num(text.numbers(measure[part])) for part in ("hours", "minutes"))
    measured = hours * 3600 + minutes * 60 + text.numbers(measure["number"]) / per_second
    return np.where(np.isnan(clocked), measured, clocked)
