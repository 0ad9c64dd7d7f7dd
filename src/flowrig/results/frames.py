"""Makes columns and DataFrames from arrays, far faster for a small run than the usual constructors do."""

from collections.abc import Mapping, Sequence
from datetime import tzinfo
from functools import lru_cache
from typing import Any, Final

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from flowrig.core.dtypes import TEXT

_CHUNK: Final = 16_384
_HAS_BLOCKS_API: Final = not pd.__version__.startswith("2.")


def frame_of(columns: Mapping[str, Any]) -> pd.DataFrame:
    """Return a DataFrame that holds these NumPy and pandas arrays as they are. They must be equally long."""
    if not _HAS_BLOCKS_API:
        return pd.DataFrame(columns, copy=False)
    from pandas.api.internals import create_dataframe_from_blocks

    labels, places = _layout(tuple(columns))
    blocks = [each[np.newaxis] if isinstance(each, np.ndarray) else each for each in columns.values()]
    rows = pd.RangeIndex(blocks[0].shape[-1])
    frame: pd.DataFrame = create_dataframe_from_blocks(
        list(zip(blocks, places, strict=True)), rows, labels.view()
    )
    return frame


def moment_column(start: int, offsets: NDArray[np.int64], zone: tzinfo) -> Any:
    """Return the moments that lie so many microseconds after a start, itself in microseconds since 1970."""
    column = _one_moment(zone).repeat(len(offsets))
    np.add(np.datetime64(start, "us"), offsets.view("m8[us]"), out=column.asi8.view("M8[us]"))
    return column


def text_column(positions: NDArray[Any], names: Sequence[str | None]) -> Any:
    """Return names by their positions, where -1 is missing. Repeats of one name share their memory."""
    choices, chunks = (None, *names), []
    for first in range(0, len(positions), _CHUNK):
        part = positions[first : first + _CHUNK] + np.int32(1)
        if np.count_nonzero(part - part[0]):
            chunks.append(_as_array(choices).take(part))
        else:
            chunks.append(_repeated(choices[part[0]], 1 << (len(part) - 1).bit_length()).slice(0, len(part)))
    return TEXT.__from_arrow__(pa.chunked_array(chunks, pa.large_string()))


@lru_cache(maxsize=8)
def _one_moment(zone: tzinfo) -> Any:
    return pd.array([pd.NaT], dtype=pd.DatetimeTZDtype("us", zone))


@lru_cache(maxsize=16)
def _as_array(names: tuple[str | None, ...]) -> Any:
    return pa.array(names, pa.large_string())


@lru_cache(maxsize=64)
def _repeated(name: str | None, count: int) -> Any:
    return pa.repeat(pa.scalar(name, pa.large_string()), count)


@lru_cache(maxsize=32)
def _layout(names: tuple[str, ...]) -> tuple["pd.Index[str]", list[NDArray[np.intp]]]:
    return pd.Index(names), [np.array([place]) for place in range(len(names))]
