"""The objects in a JSON file: one a line, in an array, or in the answer of a query tool."""

import json
import re
from collections.abc import Callable, Iterator

from flowrig.traffic import names
from flowrig.traffic.formats.documents import mapping, part
from flowrig.traffic.source import MIB, RecordingFile

Record = dict[str, object]
Reducer = Callable[[Record], object]

NOT_JSON = "could not be read as JSON"

_MAX_DOCUMENT_BYTES = 512 * MIB
_SPREAD_OVER_LINES = re.compile(r"\[\s*[{\[\]]|\{\s*\n|\{[^\n]*(?:\Z|(?:[\[{:]|[^}\s],) *\n)")
_BETWEEN_RECORDS = re.compile(r"[\s,\[\]]*")
# Where CloudWatch, Splunk, Datadog, Elasticsearch, Azure and Google put the records that a query found.
_RESULT_KEYS = frozenset(
    {"events", "logEvents", "results", "data", "logs", "hits", "records", "entries", "tables"}
)


def is_json(source: RecordingFile) -> bool:
    """Return whether a file holds JSON objects, perhaps among other lines."""
    return not is_one_a_line(source) or bool(re.search(r'(?m)^\{\s?"', source.head[: source.search_depth]))


def is_one_a_line(source: RecordingFile) -> bool:
    """Return whether a JSON file can be read line by line."""
    return source.is_wrapped or not _SPREAD_OVER_LINES.match(source.head)


def load_document(source: RecordingFile, reduce: Reducer | None = None) -> object:
    """Parse a file that is one JSON value. What `reduce` makes of each object takes that object's place."""
    try:
        return json.loads(source.text(_MAX_DOCUMENT_BYTES), strict=False, object_hook=reduce)
    except ValueError as error:
        raise _invalid(source, error) from None


def objects(source: RecordingFile, reduce: Reducer | None = None) -> Iterator[tuple[int, Record]]:
    """Yield each outermost object with its line number, and count all else as skipped."""
    decoder = json.JSONDecoder(strict=False, object_hook=reduce)
    return _one_a_line(source, decoder) if is_one_a_line(source) else _spread(source, decoder)


def records(source: RecordingFile) -> Iterator[tuple[int, Record]]:
    """Yield the objects of a log, taken out of any list of query results, with nested keys like `a.b`."""
    for line, value in objects(source):
        if _RESULT_KEYS.isdisjoint(value) or (results := _results(value)) is None:
            yield line, _flattened(value, "", {})
        else:
            yield from ((line, _flattened(each, "", {})) for each in results)


def _results(answer: Record) -> Iterator[Record] | None:
    """Return the records in a query tool's answer, or None if this is itself a record, with a time."""
    if any(names.plain(key) in names.ROLES["time"] or names.says_start(key) for key in answer):
        return None
    for found in (part(answer, "hits", "hits"), *(answer[key] for key in answer if key in _RESULT_KEYS)):
        if isinstance(found, list) and all(isinstance(each, dict | list) for each in found):
            return (record for each in found for record in _rows(each))
    return None


def _rows(result: object) -> Iterator[Record]:
    match result:
        case {"columns": list(columns), "rows": list(rows)}:  # a table from Azure's query API
            header = [str(part(column, "name")) for column in columns]
            yield from (dict(zip(header, row, strict=False)) for row in rows if isinstance(row, list))
        case list(cells):  # a row from CloudWatch Logs Insights
            yield {str(part(cell, "field")): part(cell, "value") for cell in cells}
        case _:
            yield mapping(part(result, "_source") or result)


def _flattened(value: Record, prefix: str, flat: Record) -> Record:
    for key, inner in value.items():
        if type(inner) is dict and names.plain(prefix + key) not in names.ROLES["body"]:
            _flattened(inner, f"{prefix[-200:]}{key}.", flat)
        else:  # headers are logged as lists of one
            flat[prefix + key] = inner[0] if type(inner) is list and len(inner) == 1 else inner
    return flat


def _invalid(source: RecordingFile, error: ValueError) -> Exception:
    if isinstance(error, json.JSONDecodeError):
        return source.error(f"is not valid JSON: {error.msg} (column {error.colno})", error.lineno)
    return source.error("holds a number with too many digits")


def _one_a_line(source: RecordingFile, decoder: json.JSONDecoder) -> Iterator[tuple[int, Record]]:
    for numbers, lines in source.line_blocks():
        unread = []
        for row, (line, content) in enumerate(zip(numbers.tolist(), lines.to_pylist(), strict=True)):
            try:
                value = decoder.decode(content.removesuffix(","))
            except ValueError:
                value = _with_nginx_escapes(decoder, content)
            if isinstance(value, dict):
                yield line, value
            else:
                unread.append(row)
        if unread:
            source.skip_lines(NOT_JSON, numbers[unread], lines.take(unread))


def _with_nginx_escapes(decoder: json.JSONDecoder, content: str) -> object:
    r"""Parse a line that nginx wrote without `escape=json`, where a quote is \x22, or return None."""
    try:
        return decoder.decode(content.replace("\\x", "\\u00"))
    except ValueError:
        return None


def _spread(source: RecordingFile, decoder: json.JSONDecoder) -> Iterator[tuple[int, Record]]:
    content = source.text(_MAX_DOCUMENT_BYTES)
    line, counted, end = 1, 0, 0
    while (gap := _BETWEEN_RECORDS.match(content, end)) and (start := gap.end()) < len(content):
        line, counted = line + content.count("\n", counted, start), start
        try:
            value, end = decoder.raw_decode(content, start)
        except ValueError as error:
            raise _invalid(source, error) from None
        if isinstance(value, dict):
            yield line, value
        else:
            source.skipped.add_unreadable(NOT_JSON, line)
