"""What every reader hands over: some thousands of records, as columns of the recording's own text."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import tzinfo
from itertools import islice
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from flowrig.core.arrays import Mask
from flowrig.traffic import text
from flowrig.traffic.options import ReadOptions
from flowrig.traffic.skipped import Omission
from flowrig.traffic.source import RecordingFile

T = TypeVar("T")

_BATCH_SIZE = 5_000


@dataclass(frozen=True)
class ColumnBatch:
    """Some thousands of records, as one column of unparsed text for each role.

    The roles are those of `names.ROLES`, and a few that only readers fill: `end` (a second time, in place
    of a duration), `unnamed_id`, `weight` (how many requests a sampled row stands for), `problem` (why the
    row cannot be read), `span` (the ID of a caller's record of a call) and `caller_span` (that ID, on the
    server's record of the same call).
    """

    lines: NDArray[np.int64] | Sequence[int]
    fields: dict[str, pa.Array]
    duration_unit: float | None = None  # in seconds
    stamps_end: bool | Mask | None = False  # None where the format does not tell
    time_name: str = "time"
    zone: tzinfo | None = None  # where the format itself fixes it
    counts: str = "line"  # what `lines` counts
    names: Sequence[str] = ()  # the recording's own names for all its fields, for messages
    unused: Sequence[str] = ()  # those of them that play no role
    has_proxy_ids: bool = False  # whether a proxy may have made up the `request_id` of each call
    omissions: Mapping[Omission, Mask] = field(default_factory=dict)
    whole_file_omissions: Mapping[Omission, Callable[[pa.Table], Mask]] = field(default_factory=dict)

    def filtered(self, keep: Mask) -> "ColumnBatch":
        """Return a batch of the chosen rows."""
        return replace(
            self,
            lines=np.asarray(self.lines)[keep],
            fields={role: values.filter(keep) for role, values in self.fields.items()},
            stamps_end=self.stamps_end[keep] if isinstance(self.stamps_end, np.ndarray) else self.stamps_end,
            omissions={},
        )


@dataclass(frozen=True)
class Format:
    """A format's name, the test that recognises its files, and its reader."""

    name: str
    recognises: Callable[[RecordingFile], bool]
    read: Callable[[RecordingFile, ReadOptions], Iterable[ColumnBatch]]


def chunked(items: Iterable[T]) -> Iterator[list[T]]:
    """Yield the items in lists of one batch's size."""
    remaining = iter(items)
    while chunk := list(islice(remaining, _BATCH_SIZE)):
        yield chunk


def fields_of(records: Sequence[Mapping[str, object]]) -> dict[str, pa.Array]:
    """Turn records that all have the same roles into one column for each role."""
    return {role: text.column(record[role] for record in records) for role in records[0]}


def abandoned(statuses: pa.Array, gave_up: Mask) -> pa.Array:
    """Reword the statuses of the requests whose caller gave up, so that they read as timeouts."""
    if not gave_up.any():
        return statuses
    worded = text.joined("client closed the connection (", statuses.fill_null("0"), ")")
    return pc.if_else(gave_up, worded, statuses)
