"""HTTP Archives, as browsers, proxies and test tools record them."""

import re
from collections.abc import Iterator
from operator import itemgetter
from typing import NamedTuple
from urllib.parse import quote

import numpy as np

from flowrig.rules.codes import SUCCESSFUL
from flowrig.traffic import text
from flowrig.traffic.batch import ColumnBatch, Format, chunked
from flowrig.traffic.formats.documents import mapping, part
from flowrig.traffic.formats.headers import header_fields
from flowrig.traffic.formats.json_records import Record, load_document
from flowrig.traffic.names import SECONDS_IN
from flowrig.traffic.options import ReadOptions
from flowrig.traffic.skipped import Omission
from flowrig.traffic.source import RecordingFile

MESSAGE_ID = "_messageId"
"""A field of our own, which the calls of one message share."""

_OPENING = re.compile(r'"log"\s*:\s*\{')
_ARCHIVE_KEY = re.compile(r'"(?:entries|pages)"\s*:\s*\[|"creator"\s*:\s*\{')
_ERROR_KEYS = ("_error", "_failureText", "_errorMessage", "statusText")
_FIREFOX = re.compile(r'"creator"\s*:\s*\{[^{}]*"Firefox"')
_LOCAL_SCHEMES = ("data:", "blob:", "file:", "about:", "chrome:", "chrome-extension:", "moz-extension:")
_CHROMES_CACHE_MARKS = ("_fromCache", "_servedFromCache", "fromDiskCache")
_OK, _NOT_MODIFIED = 200, 304
_CACHE_HIT = Omission("came from the browser's cache")
_NOT_HTTP = Omission("held a URL such as data: or blob:, which no server answers")


def _recognises(source: RecordingFile) -> bool:
    head = source.head
    return head.startswith(("{", "/", "`")) and bool(_OPENING.search(head) and _ARCHIVE_KEY.search(head))


class _HarEntry(NamedTuple):
    """The parts of a HAR entry that are kept, named by their roles."""

    time: object
    duration: object
    method: object
    url: object
    status: object
    error: object
    body: object
    request_id: object
    content_type: object
    retry_after: object
    omission: Omission | None


_ROLES = _HarEntry._fields[:-1]


def _read(source: RecordingFile, options: ReadOptions) -> Iterator[ColumnBatch]:
    by_firefox = bool(_FIREFOX.search(source.head))

    def reduced(value: Record) -> object:
        """Cut an entry down as soon as it is parsed, since its headers and contents are most of the file."""
        return _entry(value, by_firefox) if "startedDateTime" in value and "request" in value else value

    entries = part(load_document(source, reduced), "log", "entries")
    if not isinstance(entries, list):
        raise source.error("is not a HAR file: it has no list at log.entries")
    for numbers in chunked(range(1, len(entries) + 1)):
        rows = [
            each if isinstance(each, _HarEntry) else _entry(mapping(each), by_firefox)
            for each in entries[numbers[0] - 1 : numbers[-1]]
        ]
        fields = {role: text.column(map(itemgetter(at), rows)) for at, role in enumerate(_ROLES)}
        omissions = {
            kind: np.array([row.omission is kind for row in rows]) for kind in (_CACHE_HIT, _NOT_HTTP)
        }
        yield ColumnBatch(numbers, fields, SECONDS_IN["ms"], counts="entry", omissions=omissions)


def _entry(entry: dict[str, object], by_firefox: bool) -> _HarEntry:
    request, response = mapping(entry.get("request")), mapping(entry.get("response"))
    posted, status = mapping(request.get("postData")), response.get("status")
    headers = header_fields(request.get("headers"), response.get("headers"))
    error = None
    if not (type(status) is int and status in SUCCESSFUL):
        error = next(filter(None, (response.get(key) or entry.get(key) for key in _ERROR_KEYS)), None)
    return _HarEntry(
        entry.get("startedDateTime"),
        entry.get("time"),
        request.get("method"),
        request.get("url"),
        status or 0,
        error and (part(error, "message") or error),
        posted.get("text") or _form(posted.get("params")),
        entry.get(MESSAGE_ID) or headers["request_id"],
        headers["content_type"] or posted.get("mimeType"),
        headers["retry_after"],
        _omission(entry, request, response, by_firefox),
    )


def _omission(entry: Record, request: Record, response: Record, by_firefox: bool) -> Omission | None:
    """Tell why an entry never reached a server, if it did not. Each browser marks a cache hit its own way."""
    if str(request.get("url")).startswith(_LOCAL_SCHEMES):
        return _NOT_HTTP
    status = response.get("status")
    if status == _NOT_MODIFIED or not status:  # the server was asked whether the cached copy still holds
        return None
    if any(map(entry.get, _CHROMES_CACHE_MARKS)) or any(map(response.get, _CHROMES_CACHE_MARKS)):
        return _CACHE_HIT
    if entry.get("_fetchType") in ("Memory Cache", "Disk Cache"):  # Safari
        return _CACHE_HIT
    if request.get("method") != "GET" or status != _OK:
        return None
    if by_firefox and entry.get("time") == 0 and not entry.get("serverIPAddress"):
        return _CACHE_HIT
    # Older and other browsers show only that there is content although no bytes came.
    was_cached = response.get("bodySize") == 0 and any(mapping(entry.get("cache")).values())
    nothing_came = response.get("_transferSize") == 0 or was_cached
    return _CACHE_HIT if nothing_came and part(response, "content", "size") != 0 else None


def _form(params: object) -> str | None:
    """Join a form's fields into a body. Some recorders list them already escaped, so `%` and `+` stay."""
    if not isinstance(params, list):
        return None
    return "&".join(
        "=".join(quote(str(part(param, key) or ""), safe="%+", errors="replace") for key in ("name", "value"))
        for param in params
    )


HAR = Format("har", _recognises, _read)
