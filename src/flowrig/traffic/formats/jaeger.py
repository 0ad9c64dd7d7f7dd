"""Jaeger's traces as JSON, as its query API answers and its UI downloads them."""

import re
from collections.abc import Iterator

from flowrig.traffic.batch import ColumnBatch, Format
from flowrig.traffic.formats.documents import items, mapping, part
from flowrig.traffic.formats.json_records import Record
from flowrig.traffic.formats.spans import HttpSpan, http_span, read_spans, whole_number
from flowrig.traffic.options import ReadOptions
from flowrig.traffic.source import RecordingFile

_MARKS = (re.compile(r'"spanID"\s*:'), re.compile(r'"operationName"\s*:'), re.compile(r'"spans"\s*:\s*\['))
_NANOS_PER_MICRO = 1000


def _recognises(source: RecordingFile) -> bool:
    return source.head.startswith(("{", "[")) and all(mark.search(source.head) for mark in _MARKS)


def _read(source: RecordingFile, options: ReadOptions) -> Iterator[ColumnBatch]:
    return read_spans(source, _reduced)


def _reduced(source: RecordingFile, found: list[HttpSpan], value: Record) -> object:
    """Cut each span down as soon as it is parsed, and add each trace's HTTP spans to `found`."""
    if "spanID" in value and "operationName" in value:
        return _span(value, source) or {}
    for span in items(value.get("spans")):
        if isinstance(span, HttpSpan):
            service = part(value, "processes", span.service, "serviceName") or span.service
            found.append(span._replace(service=str(service)))
    return {} if "spans" in value else value


def _span(span: Record, source: RecordingFile) -> HttpSpan | None:
    tags: dict[str, object] = {}
    for log in items(span.get("logs")):
        tags |= _tags(part(log, "fields"))
    tags |= _tags(span.get("tags"))
    parents = (part(reference, "spanID") for reference in items(span.get("references")))
    start, duration = (whole_number(span.get(key), key, source) for key in ("startTime", "duration"))
    call = http_span(
        (span.get("traceID"), span["spanID"], next(parents, span.get("parentSpanID"))),
        str(tags.get("span.kind", "")).lower(),
        (start * _NANOS_PER_MICRO, (start + duration) * _NANOS_PER_MICRO),
        tags,
        failed=tags.get("error") in (True, "true") or tags.get("otel.status_code") == "ERROR",
    )
    return call and call._replace(service=str(part(span, "process", "serviceName") or span.get("processID")))


def _tags(pairs: object) -> dict[str, object]:
    return {str(pair.get("key")): _value(pair.get("value")) for pair in map(mapping, items(pairs))}


def _value(value: object) -> object:
    """A header is a list, which Jaeger keeps as text like `["30"]`."""
    listed = re.match(r'\["([^"]*)"', value) if isinstance(value, str) else None
    return listed[1] if listed else value


JAEGER = Format("jaeger", _recognises, _read)
