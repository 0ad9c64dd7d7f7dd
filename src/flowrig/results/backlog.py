"""How many messages were under way at endpoint steps, over time."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from flowrig.core.arrays import Ints
from flowrig.engine.tokens import NEVER


def backlog_levels(token: Ints, began: Ints, ended: Ints) -> tuple[Ints, Ints, Ints]:
    """Return each moment of change, the most messages at that instant, and how many remain after it.

    Deliveries are given in order of their beginning, in microseconds. One that ends as another begins does
    not overlap it, and one that takes no time counts at its own instant.
    """
    is_instant = began == ended
    lasting, ends = began[~is_instant], np.sort(ended[~is_instant & (ended != NEVER)])
    moments = _distinct(np.sort(np.concatenate([began, ends]), kind="stable"))
    after = lasting.searchsorted(moments, "right") - ends.searchsorted(moments, "right")
    if not is_instant.any():
        return moments, after, after
    # A token that passes several steps in one instant is still one message.
    at, keys = moments.searchsorted(began), token.max() + 1
    passing = _distinct(np.sort(at * keys + token)) // keys
    extra = np.bincount(passing, minlength=len(moments)) - np.bincount(
        at[~is_instant], minlength=len(moments)
    )
    return moments, after + extra, after


def highest_between(edges: NDArray[Any], changes: NDArray[Any], peaks: Ints, after: Ints) -> Ints:
    """Return the highest backlog from each edge up to the next, given what `backlog_levels` returned."""
    levels: Ints = np.concatenate([[0], after])[changes.searchsorted(edges[:-1], "right")]
    inside = (edges[0] <= changes) & (changes < edges[-1])
    np.maximum.at(levels, edges.searchsorted(changes[inside], "right") - 1, peaks[inside])
    return levels


def _distinct(ordered: Ints) -> Ints:
    return np.concatenate([ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]])
