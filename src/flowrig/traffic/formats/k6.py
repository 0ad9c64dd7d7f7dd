"""k6's measurements as JSON lines. Its CSV is an ordinary table."""

import json
import re
from collections.abc import Iterator

import numpy as np
import pyarrow.compute as pc

from flowrig.traffic.batch import ColumnBatch, Format, fields_of
from flowrig.traffic.formats.documents import mapping, part
from flowrig.traffic.formats.json_records import NOT_JSON
from flowrig.traffic.names import SECONDS_IN
from flowrig.traffic.options import ReadOptions
from flowrig.traffic.producers.load_tests import K6_METRIC
from flowrig.traffic.source import RecordingFile

_OPENING = re.compile(r'(?m)^\{(?=.{0,2000}"type": ?"(?:Metric|Point)")(?=.{0,2000}"metric": ?")')


def _read(source: RecordingFile, options: ReadOptions) -> Iterator[ColumnBatch]:
    for numbers, lines in source.line_blocks():
        # Nine lines in ten are of other metrics, and need not be parsed.
        rows = np.flatnonzero(pc.match_substring(lines, f'"{K6_METRIC}"'))
        requests = {}
        for line, content in zip(numbers[rows].tolist(), lines.take(rows).to_pylist(), strict=True):
            try:
                point = mapping(json.loads(content))
            except ValueError:
                source.skipped.add_unreadable(NOT_JSON, line)
                continue
            if (point.get("type"), point.get("metric")) == ("Point", K6_METRIC):
                requests[line] = _record(mapping(point.get("data")))
        if requests:
            fields = fields_of(list(requests.values()))
            yield ColumnBatch(list(requests), fields, SECONDS_IN["ms"], stamps_end=True)


def _record(data: dict[str, object]) -> dict[str, object]:
    tags = mapping(data.get("tags"))
    return {
        "time": data.get("time"),
        "duration": data.get("value"),
        "url": tags.get("url") or tags.get("name"),
        "client": tags.get("vu") or part(data, "metadata", "vu"),
        **{role: tags.get(role) for role in ("method", "status", "error")},
    }


K6_JSON = Format("k6", lambda source: bool(_OPENING.search(source.head[:10_000])), _read)
