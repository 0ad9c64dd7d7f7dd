"""Logs whose lines all follow one pattern. Patterns are RE2, so no line can make one slow."""

from collections.abc import Iterator

import pyarrow as pa

from flowrig.core.arrays import Ints
from flowrig.traffic import text
from flowrig.traffic.source import RecordingFile

QUOTED = r'(?:[^"\\]|\\.)*'
REST = r"\C*"
"""All that is left of a line. RE2 skips over these bytes, where `.*` would step through each."""
NOT_A_REQUEST = "did not match the log's format"


def opens_with(source: RecordingFile, pattern: str) -> bool:
    """Return whether any of a file's first lines follows a pattern."""
    return bool(text.matches(source.first_lines, pattern).any())


def _matched(
    source: RecordingFile, pattern: str, numbers: Ints, lines: pa.Array
) -> tuple[Ints, dict[str, pa.Array]]:
    """Return the numbers and named groups of the lines that have a `time`, and count the rest as skipped."""
    groups = text.extract(lines, pattern)
    found = text.present(groups["time"])
    if found.all():
        return numbers, groups
    source.skip_lines(NOT_A_REQUEST, numbers[~found], lines.filter(~found))
    return numbers[found], {name: values.filter(found) for name, values in groups.items()}


def matched_blocks(source: RecordingFile, pattern: str) -> Iterator[tuple[Ints, dict[str, pa.Array]]]:
    """Yield the numbers and named groups of each block's lines that follow a pattern with a `time`."""
    return (_matched(source, pattern, numbers, lines) for numbers, lines in source.line_blocks())
