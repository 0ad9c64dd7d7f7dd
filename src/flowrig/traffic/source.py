"""One recording on disk, perhaps gzipped, as bytes, text or blocks of lines."""

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tqdm import tqdm

from flowrig.core.arrays import Ints
from flowrig.core.encoding import encoding_of
from flowrig.core.errors import Problem, TrafficError
from flowrig.core.text import printable
from flowrig.core.workbook import WORKBOOK_MARK, SheetRow, workbook_sheets
from flowrig.traffic.skipped import SkippedRows

MIB = 1 << 20
MAX_BYTES = 8192 * MIB
LONGEST_LINE = 4 * MIB

HEAD_SIZE = MIB // 4

LineBlock = tuple[Ints, pa.Array]
"""Some thousands of lines, with their numbers in the file."""

_GZIP_MARK = b"\x1f\x8b"
_BLOCK = 4 * MIB
_MAX_WORKBOOK_BYTES = 64 * MIB
_MAX_UNPACKED = 512 * MIB


class RecordingFile:
    """A file that is being read, with a count of the lines that its reader had to skip."""

    is_wrapped = False
    has_outer_status = False
    """Whether a wrapper around these lines has a field of its own for the status."""
    may_be_newest_first = False
    search_depth = 10_000
    """How many characters of other output may come before the first record of a JSON log."""

    def __init__(self, path: Path, *, encoding: str | None = None, progress: bool | None = None) -> None:
        self.path = path
        self.name = str(path)
        self.skipped = SkippedRows(self.name)
        self.services: dict[str, list[Ints]] = {}
        """The numbers of the lines that each program wrote, where a wrapper names it."""
        self._stated_encoding = encoding
        self._progress = progress

    def error(self, message: str, line: int | None = None) -> TrafficError:
        """Return an error about this file, or about one of its lines."""
        return TrafficError(Problem(message, file=self.name, line=line))

    def too_long_a_line(self, line: int | None = None) -> TrafficError:
        """Return the error about a line that is past the limit."""
        return self.error(f"has a line longer than the limit of {LONGEST_LINE // MIB} MiB", line)

    def skip_lines(self, reason: str, numbers: Ints, lines: pa.Array) -> None:
        """Count lines that the format's reader did not understand."""
        self.skipped.add_unreadable(reason, numbers[0], len(lines))

    def forget_what_was_read(self) -> None:
        """Reset the counts, after the file's start has been read to tell its format."""
        self.skipped.clear()
        self.services.clear()

    @cached_property
    def is_text(self) -> bool:
        """Whether the file is anything but a workbook."""
        return not self.first_bytes.startswith(WORKBOOK_MARK)

    @cached_property
    def first_lines(self) -> pa.Array:
        """The non-empty lines of `head`, stripped."""
        lines = self.head.split("\n") if self.is_text else []
        return pa.array([stripped for line in lines if (stripped := line.strip())], pa.string())

    @cached_property
    def first_bytes(self) -> bytes:
        """The first 256 KiB of the file, unpacked."""
        with self._opened() as (stream, _):
            return stream.read(HEAD_SIZE)

    @cached_property
    def head(self) -> str:
        """The start of the text, by which a format is recognised."""
        with self._opened() as (stream, _), self._decoded(stream) as text:
            return text.read(HEAD_SIZE).lstrip()

    @cached_property
    def sheets(self) -> dict[str, list[SheetRow]]:
        """The non-empty rows of each visible sheet, if the file is a workbook."""
        with self._opened() as (stream, _):
            data = stream.read(_MAX_WORKBOOK_BYTES + 1)
        self._check_size(len(data), _MAX_WORKBOOK_BYTES)
        return workbook_sheets(data, self.name, max_unpacked=_MAX_UNPACKED)

    def text(self, max_bytes: int) -> str:
        """Return the whole file as text, or refuse it if that is more than `max_bytes`."""
        return "".join(self.blocks(max_bytes, whole_lines=False))

    def lines(self) -> Iterator[str]:
        """Yield every line, without its line break."""
        for block in self.blocks():
            yield from block.removesuffix("\n").split("\n")

    def line_blocks(self) -> Iterator[LineBlock]:
        """Yield the non-empty lines, stripped."""
        for numbers, raw in self.raw_line_blocks():
            lines = pc.ascii_trim_whitespace(raw)
            filled = np.asarray(pc.binary_length(lines).fill_null(0)) > 0
            if filled.any():
                yield (numbers, lines) if filled.all() else (numbers[filled], lines.filter(filled))

    def raw_line_blocks(self) -> Iterator[LineBlock]:
        """Yield all lines as they are, without their line breaks."""
        first = 1
        for block in self.blocks():
            lines = pc.split_pattern(pa.array([block.removesuffix("\n")]), "\n").flatten()
            yield np.arange(first, first + len(lines)), lines
            first += len(lines)

    def blocks(self, max_bytes: int = MAX_BYTES, *, whole_lines: bool = True) -> Iterator[str]:
        """Yield the text a few MiB at a time, while a progress bar follows the read."""
        # None leaves it to tqdm, which shows the bar only in a terminal.
        hidden = None if self._progress is None else not self._progress
        with (
            self._opened() as (stream, disk),
            self._decoded(stream) as text,
            tqdm(
                desc=printable(self.path.name),
                total=self.path.stat().st_size,
                unit="B",
                unit_scale=True,
                delay=0 if self._progress else 1,
                leave=False,
                disable=hidden,
            ) as bar,
        ):
            size = 0
            self._check_size(self.path.stat().st_size, max_bytes)
            # The first block is small, since telling the format needs no more.
            while block := text.read(_BLOCK if size else HEAD_SIZE):
                rest = text.readline(LONGEST_LINE) if whole_lines else ""
                if len(rest) == LONGEST_LINE:
                    raise self.too_long_a_line()
                size += len(block) + len(rest)
                self._check_size(size, max_bytes)
                yield block + rest
                bar.update(disk.tell() - bar.n)

    def _check_size(self, size: int, max_bytes: int) -> None:
        if size > max_bytes:
            raise self.error(
                f"holds more than the limit of {max_bytes // MIB:,} MiB for its format; split it"
            )

    @cached_property
    def _encoding(self) -> str:
        if self._stated_encoding:
            return self._stated_encoding
        sample = self.first_bytes
        if len(sample) == HEAD_SIZE:  # do not end inside a character
            sample = sample[
                : next((end for end in range(HEAD_SIZE, 0, -4) if sample[end - 1] < 0x80), HEAD_SIZE)
            ]
        if (encoding := encoding_of(sample)) is None:
            raise self.error(
                "is not an xlsx workbook, or text in Unicode or Windows-1252, gzipped or not; "
                "if it is text, name its `encoding`, like cp1251"
            )
        return encoding

    def _decoded(self, stream: io.BufferedReader | gzip.GzipFile) -> io.TextIOWrapper:
        return io.TextIOWrapper(stream, self._encoding, errors="backslashreplace")

    @contextmanager
    def _opened(self) -> Iterator[tuple[io.BufferedReader | gzip.GzipFile, io.BufferedReader]]:
        try:
            if "\0" in self.name or (self.path.exists() and not self.path.is_file()):
                raise self.error("is not a file")
            with self.path.open("rb") as disk:
                yield gzip.GzipFile(fileobj=disk) if disk.peek(2).startswith(_GZIP_MARK) else disk, disk
        except (EOFError, zlib.error, gzip.BadGzipFile):
            raise self.error("is a damaged or unfinished gzip file") from None
        except UnicodeError:  # raised whatever the handler, as for UTF-16 without a byte order mark
            raise self.error(f"is not in the encoding {self._encoding}") from None
        except OSError as error:
            raise self.error(f"cannot be read: {error.strerror}") from None
