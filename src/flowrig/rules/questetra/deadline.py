"""The deadline of Questetra's Receive Task, in each of the forms that it offers."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime, tzinfo
from typing import Annotated, Any, ClassVar, Final

from pydantic import Field
from typing_extensions import override

from flowrig.core.settings import DURATION_SCHEMA, Mistakes, Settings, Text, parsed
from flowrig.core.units import DAY, HOUR, MINUTE, Duration, epoch_micros
from flowrig.rules.questetra.calendar import EARLIEST, add_months
from flowrig.rules.questetra.expression import Expression, item_moment
from flowrig.rules.questetra.items import Data

ENTERED: Final = "entered"
ARRIVED: Final = "arrived"
MOST_UNITS: Final = 9999

DeadlineRule = Callable[[int, int, Data], int | None]
"""A function from when a token entered, when it arrived and its data to its deadline, if it has one.

All three moments are microseconds since 1970.
"""


@dataclass(frozen=True, repr=False)
class Months:
    """Calendar months, which have no fixed length."""

    count: int

    def __str__(self) -> str:
        return f"{self.count}mo"

    __repr__ = __str__


def _parse_after(value: object) -> Duration | Months:
    months = re.fullmatch(r"([0-9]{1,6}) ?mo", str(value).strip().lower())
    if months:
        return Months(int(months[1]))
    if either := re.fullmatch(r"([0-9]{1,6}) ?M", str(value).strip()):
        raise ValueError(f"{either[0]} could be minutes or months; write {either[1]}m or {either[1]}mo")
    return Duration.parse(value)


def capped_from(zone: tzinfo) -> int:
    """Return the first moment that is too late for a deadline, in microseconds since 1970."""
    return epoch_micros(datetime(2101, 1, 1, tzinfo=zone))


class Deadline(Settings):
    """The moment at which a waiting token becomes overdue."""

    shorthand: ClassVar[str] = "after"

    after: Annotated[Duration | Months, parsed(_parse_after, **DURATION_SCHEMA)] | None = Field(
        None, description="A duration, or months like 1mo; default 1d."
    )
    from_: Text | None = Field(
        None, description="entered (the default), arrived, or a date or datetime item."
    )
    expression: Annotated[Expression, parsed(Expression.parse, type="string")] | None = Field(
        None, description="An expression in Questetra's syntax, in place of after and from."
    )

    @classmethod
    @override
    def key_mistakes(cls, given: Mapping[str, Any]) -> Mistakes:
        if "expression" in given and len(given) > 1:
            yield ("expression",), "an expression is the whole deadline; remove after and from"

    @property
    def items(self) -> list[str]:
        """The names of the data items that the deadline reads."""
        if self.expression is None:
            return [] if self.from_ in (None, ENTERED, ARRIVED) else [str(self.from_)]
        return list(filter(None, [self.expression.moment_item, *self.expression.number_items]))

    @property
    def is_in_vendor_range(self) -> bool:
        """Whether `after` is whole minutes, hours, days or months that Questetra's editor takes."""
        after = self.after
        if after is None:
            return True
        fewest = 0 if self.items else 1  # with an item, the amount may be left blank
        if isinstance(after, Months):
            return fewest <= after.count <= MOST_UNITS
        return any(
            after % unit == 0 and fewest <= after // unit <= MOST_UNITS for unit in (MINUTE, HOUR, DAY)
        )

    @property
    def fixed_wait(self) -> int | None:
        """The microseconds from entering to the deadline, if they are the same for all short of the cap."""
        is_fixed = self.expression is None and self.from_ in (None, ENTERED)
        return int(self.after) if is_fixed and isinstance(self.after, Duration) else None

    def rule(self, zone: tzinfo) -> DeadlineRule:
        """Return the deadline as a function, which raises ValueError for an item of the wrong kind."""
        uncapped = self._uncapped(zone)
        too_late = capped_from(zone)
        cap = epoch_micros(datetime(2100, 12, 31, tzinfo=zone))

        def capped(entered: int, arrived: int, data: Data) -> int | None:
            moment = uncapped(entered, arrived, data)
            if moment is None or EARLIEST <= moment < too_late:
                return moment
            return cap if moment >= too_late else EARLIEST

        return capped

    def _uncapped(self, zone: tzinfo) -> DeadlineRule:
        if expression := self.expression:
            return lambda entered, arrived, data: expression.evaluate(entered, arrived, data, zone)
        origin = self.from_ or ENTERED
        after = DAY if self.after is None else self.after
        months, micros = (after.count, 0) if isinstance(after, Months) else (0, int(after))

        def offset(entered: int, arrived: int, data: Data) -> int | None:
            base = (
                entered
                if origin == ENTERED
                else arrived
                if origin == ARRIVED
                else item_moment(origin, data, zone)
            )
            if base is None:
                return None
            return add_months(base, months, zone) if months else base + micros

        return offset
