"""A retry budget, which keeps a step's retries to a share of its traffic."""

from collections import deque
from typing import ClassVar

from pydantic import Field

from flowrig.core.settings import Percent, Period, Settings
from flowrig.core.units import MINUTE, Duration


class Budget(Settings):
    """A cap on one step's retries, as a share of its recent first tries."""

    shorthand: ClassVar[str] = "share"

    share: Percent = Field(description="Retries allowed for each first try, like 10%.")
    window: Period = Field(Duration(2 * MINUTE), description="How far back both are counted.")


class BudgetAccount:
    """Counts the first tries and the retries within a budget's window. Moments are microseconds."""

    def __init__(self, budget: Budget) -> None:
        self._share, self._window = float(budget.share), int(budget.window)
        self._first_tries: deque[int] = deque()
        self._retries: deque[int] = deque()

    def earn(self, now: int) -> None:
        """Count a first try, which adds its share of a retry to the budget."""
        self._forget(self._first_tries, now)
        self._first_tries.append(now)

    def spend(self, now: int) -> bool:
        """Count a retry and return True, or return False if the budget has no room for one."""
        self._forget(self._first_tries, now)
        self._forget(self._retries, now)
        if len(self._retries) + 1 > round(self._share * len(self._first_tries), 6):
            return False
        self._retries.append(now)
        return True

    def _forget(self, moments: deque[int], now: int) -> None:
        while moments and moments[0] <= now - self._window:
            moments.popleft()
