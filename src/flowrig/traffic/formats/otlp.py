"""OpenTelemetry's traces as OTLP JSON: one document, or one a line as the Collector writes them."""

import re
from collections.abc import Iterator

from flowrig.traffic.batch import ColumnBatch, Format
from flowrig.traffic.formats.documents import items, mapping, part
from flowrig.traffic.formats.json_records import Record
from flowrig.traffic.formats.spans import HttpSpan, http_span, read_spans, whole_number
from flowrig.traffic.options import ReadOptions
from flowrig.traffic.source import RecordingFile

_OPENING = re.compile(r'"(?:resource|scope|instrumentation_?library)_?spans"\s*:\s*\[', re.IGNORECASE)
_KINDS = {"0": "", "1": "internal", "2": "server", "3": "client", "unspecified": "", "none": ""}
_SCOPES = ("scopeSpans", "scope_spans", "instrumentationLibrarySpans", "instrumentation_library_spans")
_FAILED = (2, "STATUS_CODE_ERROR")


def _read(source: RecordingFile, options: ReadOptions) -> Iterator[ColumnBatch]:
    return read_spans(source, _reduced)


def _reduced(source: RecordingFile, found: list[HttpSpan], value: Record) -> object:
    """Cut each span down as soon as it is parsed, and add each resource's HTTP spans to `found`."""
    if "key" in value:  # an attribute, as most objects are
        return value
    if "startTimeUnixNano" in value or "start_time_unix_nano" in value:
        return _span(value, source)
    if scopes := next((value[key] for key in _SCOPES if key in value), None):
        service = str(_attributes(part(value, "resource", "attributes")).get("service.name", ""))
        spans = (span for scope in items(scopes) for span in items(part(scope, "spans")))
        found += [span._replace(service=service) for span in spans if isinstance(span, HttpSpan)]
        return {}
    return value


def _span(written: Record, source: RecordingFile) -> HttpSpan | None:
    span = {key.replace("_", "").lower(): value for key, value in written.items()}
    attributes = {"otel.status_description": part(span, "status", "message")}
    for event in items(span.get("events")):
        if part(event, "name") == "exception":
            attributes |= _attributes(part(event, "attributes"))
    attributes |= _attributes(span.get("attributes"))
    kind = str(span.get("kind")).removesuffix(".0")
    start, end = (whole_number(span.get(f"{side}timeunixnano"), side, source) for side in ("start", "end"))
    return http_span(
        (span.get("traceid"), span.get("spanid"), span.get("parentspanid")),
        _KINDS.get(kind := kind.removeprefix("SPAN_KIND_").lower(), kind),
        (start, end),
        attributes,
        failed=part(span, "status", "code") in _FAILED,
    )


def _attributes(pairs: object) -> dict[str, object]:
    return {str(pair.get("key")): _value(pair.get("value")) for pair in map(mapping, items(pairs))}


def _value(typed: object) -> object:
    """Unwrap a value like `{"intValue": "503"}`. Of a list, as headers are, the first item is taken."""
    value = next(iter(mapping(typed).values()), None)
    return _value(next(iter(items(value.get("values"))), None)) if isinstance(value, dict) else value


OTLP = Format("otlp", lambda source: "{" in source.head[:1000] and bool(_OPENING.search(source.head)), _read)
