"""W3C extended logs, as IIS and CloudFront write them. `#Fields` may change midway."""

import re
from collections.abc import Iterator
from datetime import UTC

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from flowrig.traffic import names, text
from flowrig.traffic.batch import ColumnBatch, Format, abandoned
from flowrig.traffic.formats.patterned import NOT_A_REQUEST
from flowrig.traffic.options import ReadOptions
from flowrig.traffic.producers.edges import CLOUDFRONT_CLIENT_LEFT
from flowrig.traffic.source import RecordingFile

_QUOTED_FIELD = r'"[^"]*"'


def _read(source: RecordingFile, options: ReadOptions) -> Iterator[ColumnBatch]:
    directives: dict[str, str] = {}
    for numbers, lines in source.line_blocks():
        is_directive = np.asarray(pc.starts_with(lines, "#"))
        start = 0
        for index in np.flatnonzero(is_directive).tolist():
            name, _, value = lines[index].as_py()[1:].partition(":")
            name, value = name.strip().lower(), value.strip()
            # The date matters only to a log without a date field; other changes need no new batch.
            matters = name == "fields" or (name == "date" and "date" not in _fields(directives))
            if matters and directives.get(name) != value:
                rows = start + np.flatnonzero(~is_directive[start:index])
                yield from _entries(source, directives, numbers[rows], lines, rows)
                start = index
            directives[name] = value
        rows = start + np.flatnonzero(~is_directive[start:])
        yield from _entries(source, directives, numbers[rows], lines, rows)


def _fields(directives: dict[str, str]) -> list[str]:
    return directives.get("fields", "").lower().split()


def _entries(
    source: RecordingFile,
    directives: dict[str, str],
    numbers: NDArray[np.int64],
    block: pa.Array,
    rows: NDArray[np.intp],
) -> Iterator[ColumnBatch]:
    if not len(rows):
        return
    header, lines = _fields(directives), block.take(rows)
    if header and "time" not in header:
        raise source.error(
            "the #Fields line above has no time; turn on that field in the server", int(numbers[0])
        )
    cells = _cells(lines, len(header))
    whole = np.asarray(pc.list_value_length(cells)) == len(header)
    if not whole.all():
        source.skip_lines(NOT_A_REQUEST, numbers[~whole], lines.filter(~whole))
    if not whole.any():
        return
    cells = cells.filter(whole)

    def column(name: str) -> pa.Array:
        return pc.ascii_trim(pc.list_element(cells, header.index(name)), '"')

    fields = {role: column(name) for role in names.ROLES if (name := names.best(role, header))}
    if "status" in fields and any(name.startswith(("x-edge", "x-host")) for name in header):
        fields["status"] = abandoned(fields["status"], text.matches(fields["status"], CLOUDFRONT_CLIENT_LEFT))
    date = column("date") if "date" in header else directives.get("date", "").partition(" ")[0]
    fields["time"] = text.joined(date, " ", column("time"))
    # The standard's time-taken is in seconds, but Microsoft's servers write whole milliseconds.
    in_seconds = "duration" in fields and text.matches(fields["duration"], r"\.").any()
    unit = names.SECONDS_IN["s" if in_seconds else "ms"]
    has_proxy_ids = names.may_be_a_proxys_id(names.best("request_id", header) or "")
    yield ColumnBatch(
        numbers[whole], fields, unit, stamps_end=True, zone=UTC, names=header, has_proxy_ids=has_proxy_ids
    )


def _cells(lines: pa.Array, width: int) -> pa.Array:
    cells = pc.ascii_split_whitespace(lines)
    if (np.asarray(pc.list_value_length(cells)) > width).any():  # some fields hold spaces
        split = [
            line.split("\t") if "\t" in line else re.findall(rf"{_QUOTED_FIELD}|\S+", line)
            for line in lines.to_pylist()
        ]
        return pa.array(split, pa.list_(pa.string()))
    return cells


W3C = Format("w3c", lambda source: bool(re.search(r"(?mi)^#Fields:", source.head)), _read)
