"""Which calls repeated work that their target had already done."""

import numpy as np
from numpy.typing import NDArray

from flowrig.engine.calls import HARMLESS, NOT_APPLIED
from flowrig.engine.records import RecordArray
from flowrig.scenario.model import Scenario


def may_have_worked(attempts: RecordArray) -> NDArray[np.bool_]:
    """Return which calls changed something. One that may have counts, so that ignorance cannot pass for 0."""
    return np.asarray((attempts["applied"] != NOT_APPLIED) & (attempts["request"] != HARMLESS))


def are_duplicates(attempts: RecordArray, scenario: Scenario) -> NDArray[np.bool_]:
    """Return which of these calls, given in order, were applied after another call for the same request."""
    counts = may_have_worked(attempts)
    if repeatable := [
        list(scenario.steps).index(name) for name, step in scenario.endpoints.items() if step.is_repeatable
    ]:
        # Client code has requests of its own, below 0, which go by their own methods and not the step's.
        counts &= ~np.isin(attempts["step"], repeatable) | (attempts["request"] < 0)
    return repeats(attempts["request"], counts)


def repeats(requests: NDArray[np.int32], counts: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Return which rows that count have the same request as an earlier row that counts."""
    rows, found = np.flatnonzero(counts), np.zeros(len(requests), bool)
    numbers = requests[rows]
    numbers -= numbers.min(initial=0)
    rows = rows[np.bincount(numbers)[numbers] > 1]  # usually none is left to sort
    if len(rows):
        found[rows] = True
        found[rows[np.unique(requests[rows], return_index=True)[1]]] = False
    return found
