"""The settings of a source of tokens."""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Annotated, Any, Final, Literal

from pydantic import AfterValidator, BeforeValidator, Field
from typing_extensions import override

from flowrig.core.errors import quote, suggest
from flowrig.core.settings import NOTHING, AnyCase, Frozen, Mistakes, Period, PerTime, Settings, Span, Text
from flowrig.core.units import Duration
from flowrig.scenario.context import Context
from flowrig.scenario.names import Name
from flowrig.scenario.recordings import Reading
from flowrig.scenario.values import MOST_TOKENS, DataValue, exactly_one

_WEEKDAYS: Final = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
SOURCE_KINDS: Final = ("at", "every", "poisson", "cron", "file")
_APPLIES_TO: Final = {
    "count": ("every", "poisson", "cron"),
    "for": ("every", "poisson", "cron"),
    "profile": ("poisson",),
    **dict.fromkeys([*Reading.model_fields, "speed", "scale"], ("file",)),
}

_Factor = Annotated[
    float,
    Field(ge=0, le=1_000_000),
    BeforeValidator(
        lambda raw: f"{raw[:-1].strip()}e-2" if str(raw).endswith("%") else raw,
        json_schema_input_type=float | str,
    ),
]


def _hours_in(key: str) -> Sequence[int]:
    """Return the hours that a key covers. `9` is 09:00 to 10:00, and `18-8` runs overnight until 08:00."""
    hours = re.fullmatch(r"([0-9]{1,2})(?: ?- ?([0-9]{1,2}))?", key)
    if not hours or int(hours[1]) > 23 or int(hours[2] or 0) > 24 or hours[1] == hours[2]:
        raise ValueError(f"{quote(key)} is not an hour or a span of hours; write it like 9 or 9-17")
    first = int(hours[1])
    length = (int(hours[2]) - first) % 24 or 24 if hours[2] else 1
    return [(first + n) % 24 for n in range(length)]


def _days_in(key: str) -> Sequence[int]:
    """Return the weekdays that a key such as `sat` or `mon-fri` covers, with Monday as 0."""
    words = [word.strip().lower() for word in key.split("-")]
    ends = [n for word in words for n, day in enumerate(_WEEKDAYS) if word in (day, day[:3])]
    if len(ends) != len(words) or len(ends) > 2:
        raise ValueError(f"{quote(key)} is not a weekday or a span of them; write it like sat or mon-fri")
    return [(ends[0] + n) % 7 for n in range((ends[-1] - ends[0]) % 7 + 1)]


class Profile(Settings):
    """Factors on a Poisson rate, by the scenario's wall clock. What is not listed has factor 1."""

    hours: Frozen[str, _Factor] = Field(NOTHING, description="Like {9-17: 2, 22-6: 10%}.")
    weekdays: Frozen[str, _Factor] = Field(NOTHING, description="Like {mon: 1.5, sat-sun: 0}.")

    @override
    def mistakes(self, context: Context) -> Mistakes:
        for setting, slots_in, slots in [("hours", _hours_in, 24), ("weekdays", _days_in, 7)]:
            taken: dict[int, float] = {}
            for key, factor in getattr(self, setting).items():
                try:
                    if taken.keys() & slots_in(key):
                        raise ValueError(f"{key} overlaps an earlier entry; list each once")
                    taken |= dict.fromkeys(slots_in(key), factor)
                except ValueError as error:
                    yield (setting, key), str(error)
            if len(taken) == slots and not any(taken.values()):
                yield (setting,), "every factor is zero, so nothing would ever arrive; raise one"

    def factors(self) -> list[list[float]]:
        """Return the factor for each weekday, from Monday, and each hour of that day."""
        hours = {hour: factor for key, factor in self.hours.items() for hour in _hours_in(key)}
        days = {day: factor for key, factor in self.weekdays.items() for day in _days_in(key)}
        return [[days.get(day, 1) * hours.get(hour, 1) for hour in range(24)] for day in range(7)]


def _check_cron(schedule: str) -> str:
    from cronsim import CronSim, CronSimError  # few scenarios need it

    advice = 'write minute, hour, day, month and weekday, like "0 2 * * 1-5"'
    if len(schedule) > 1000 or len(schedule.split()) != 5:
        raise ValueError(f"{quote(schedule)} is not a schedule; {advice}")
    try:
        CronSim(schedule, datetime(2000, 1, 1))
    except CronSimError as error:
        raise ValueError(f"{quote(schedule)} is not a schedule ({str(error).lower()}); {advice}") from None
    return schedule


class Source(Reading):
    """A source of tokens, which says when they arrive and at which step."""

    name: Name | None = Field(None, description="The source's name, in the results and in expect.")
    at: tuple[Span, ...] | None = Field(None, description="Offsets from the start.")
    every: Period | None = Field(None, description="An even interval, the first at 0.")
    poisson: PerTime | None = Field(None, description="A mean rate of random arrivals.")
    cron: Annotated[Text, AfterValidator(_check_cron)] | None = Field(
        None, description="A crontab schedule on the wall clock, like 0 2 * * 1-5."
    )
    count: int | None = Field(None, ge=0, le=MOST_TOKENS, description="How many arrivals.")
    for_: Period | None = Field(None, description="How long they keep coming.")
    profile: Profile | None = Field(None, description="Factors on the rate, by hour and by weekday.")
    speed: float | None = Field(None, ge=1e-6, description="2 plays the file in half the time.")
    scale: float | None = Field(None, gt=0, le=MOST_TOKENS, description="2 doubles the file's arrivals.")
    size: int = Field(1, ge=1, le=MOST_TOKENS, description="The tokens in each arrival.")
    from_: Span = Field(Duration(0), description="Shifts the whole source later.")
    step: Text | None = Field(None, description="Where its tokens enter; default the first step.")
    state: Annotated[Literal["errored"], AnyCase] | None = Field(
        None, description="They begin as errored tasks there."
    )
    data: Frozen[str, DataValue] = Field(NOTHING, description="Added to the scenario's own data.")

    @classmethod
    @override
    def key_mistakes(cls, given: Mapping[str, Any]) -> Mistakes:
        yield from exactly_one(given, *SOURCE_KINDS)
        kinds = given.keys() & SOURCE_KINDS
        if kinds & {"every", "poisson", "cron"} and not given.keys() & {"count", "for"}:
            yield (), "this source never ends; add count: 1000 or for: 8h"
        if given.keys() >= {"count", "for"}:
            yield from exactly_one(given, "count", "for")
        for key, users in _APPLIES_TO.items():
            if key in given and kinds and not kinds & set(users):
                yield (key,), f"{key} goes with {' or '.join(users)} only; remove it"

    @override
    def mistakes(self, context: Context) -> Mistakes:
        entry = self.step or next(iter(context.steps), None)
        if self.step is not None and self.step not in context.steps:
            yield ("step",), f"there is no step {quote(self.step)}; {suggest(self.step, context.steps)}"
        elif self.step in context.inner_steps:
            yield ("step",), f"{self.step} is inside a block, and a token enters at the top level only"
        elif self.state and entry and context.steps[entry] != "endpoint":
            yield ("state",), f"only an endpoint step holds errored tasks, and {entry} is none; set step"
        if self.planned_tokens > MOST_TOKENS:
            yield (), too_many_tokens(self.planned_tokens)

    @property
    def planned_tokens(self) -> float:
        """The expected number of tokens, or 0 if that depends on a file or a profile."""
        interval = self.every or (self.poisson.interval if self.poisson and not self.profile else None)
        if self.for_ and interval:
            return float(self.for_ / interval) * self.size
        return (self.count or len(self.at or ())) * self.size


def too_many_tokens(count: float) -> str:
    """Return the message for arrivals that exceed the limit on tokens."""
    return f"this makes about {count:,.0f} tokens, past the limit of {MOST_TOKENS:,}; simulate a shorter time"
