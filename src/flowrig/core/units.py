"""Durations, shares and rates as people write them. Time is counted in whole microseconds."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from decimal import Decimal
from fractions import Fraction
from typing import Self

from flowrig.core.errors import InputError, quote

MILLISECOND = 1_000
SECOND = 1_000 * MILLISECOND
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
LONGEST = 36_525 * DAY  # a century

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_UNITS = {"d": DAY, "h": HOUR, "m": MINUTE, "s": SECOND, "ms": MILLISECOND, "us": 1}
_WORDS = {"week": 7 * DAY, "day": DAY, "hour": HOUR, "minute": MINUTE, "second": SECOND}
_ABBREVIATIONS = {"hr": HOUR, "min": MINUTE, "sec": SECOND}
_SPELLINGS = (
    _UNITS
    | {"w": 7 * DAY, "µs": 1}
    | {word + plural: size for word, size in (_WORDS | _ABBREVIATIONS).items() for plural in ("", "s")}
)
_NUMBER = r"[0-9]{1,20}(?:\.[0-9]{1,20})?|\.[0-9]{1,20}"
_PART = re.compile(rf"({_NUMBER}) ?({'|'.join(sorted(_SPELLINGS, key=len, reverse=True))}) ?")
_DURATION = re.compile(rf"(?:{_PART.pattern}){{1,6}}")
_SHARE = re.compile(rf"({_NUMBER}) ?%")
_RATE = re.compile(rf"({_NUMBER}) ?/ ?(.+)")


class Duration(int):
    """A length of time in microseconds, which prints as it is written: `1h30m`."""

    @classmethod
    def parse(cls, value: object) -> Self:
        """Read `250ms`, `1h30m`, `2 days`, a `timedelta` or 0; raise ValueError for anything else."""
        if isinstance(value, cls):
            return value
        micros = value // _MICROSECOND if isinstance(value, timedelta) else _micros_in(value)
        if micros < 0:
            raise ValueError("a duration cannot be negative; write 0s or more")
        if micros > LONGEST:
            raise ValueError(f"{quote(value)} is more than 100 years; write a shorter duration")
        return cls(micros)

    @property
    def seconds(self) -> float:
        """The length in seconds."""
        return self / SECOND

    def __str__(self) -> str:
        left, parts = int(self), []
        for unit, size in _UNITS.items():
            count, left = divmod(left, size)
            if count:
                parts.append(f"{count}{unit}")
        return "".join(parts) or "0s"

    __repr__ = __str__


def _micros_in(value: object) -> int:
    text = str(value).strip().lower()
    if _DURATION.fullmatch(text):
        return round(sum(Decimal(count) * _SPELLINGS[unit] for count, unit in _PART.findall(text)))
    if not re.fullmatch(_NUMBER, text):
        raise ValueError(f"{quote(value)} is not a duration; write it like 250ms, 5s, 1h30m or 2d")
    if float(text):
        raise ValueError(f"{text} has no unit; write {text}ms or {text}s")
    return 0


def above_zero(duration: Duration) -> Duration:
    """Return the duration, or raise ValueError if it is zero."""
    if not duration:
        raise ValueError("this cannot be zero; write a duration like 1m")
    return duration


class Share(float):
    """A part of a whole, from 0 to 1, which prints as a percentage."""

    @classmethod
    def parse(cls, value: object) -> Self:
        """Read `97%`, or a fraction such as 0.97; raise ValueError for anything else."""
        if isinstance(value, cls):
            return value
        text = str(value).strip()
        if percent := _SHARE.fullmatch(text):
            share = Decimal(percent[1]) / 100
        elif re.fullmatch(_NUMBER, text):
            share = Decimal(text)
        else:
            raise ValueError(f"{quote(value)} is not a share; write it like 97%")
        if share > 1:
            raise ValueError(f"{text} is more than the whole; write a share from 0% to 100%")
        return cls(share)

    def __str__(self) -> str:
        return f"{(Decimal(float.__repr__(self)) * 100).normalize():f}%"

    __repr__ = __str__


@dataclass(frozen=True, repr=False)
class Rate:
    """A number of events in a period, such as `600/h` or `20/5m`."""

    count: Decimal
    period: Duration

    @classmethod
    def parse(cls, value: object) -> Self:
        """Read `600/h` or `20/5m`; raise ValueError for anything else."""
        if isinstance(value, cls):
            return value
        parts = _RATE.fullmatch(str(value).strip().lower())
        if not parts:
            raise ValueError(f"{quote(value)} is not a rate; write it like 600/h, 2/s or 20/5m")
        count, period = parts.groups()
        rate = cls(Decimal(count), Duration.parse(f"1{period}" if period in _SPELLINGS else period))
        if not (rate.count and rate.period):
            raise ValueError(f"{quote(value)} needs a count and a period above zero, like 600/h")
        return rate

    @property
    def interval(self) -> Fraction:
        """The mean time from one event to the next, in microseconds."""
        return self.period / Fraction(self.count)

    def __str__(self) -> str:
        period = str(self.period)
        return f"{self.count:f}/{period[1:] if self.period in _UNITS.values() else period}"

    __repr__ = __str__


def epoch_micros(moment: datetime) -> int:
    """Return a moment that has a time zone as microseconds since 1970."""
    return (moment - _EPOCH) // _MICROSECOND


def local_moment(micros: int, zone: tzinfo) -> datetime:
    """Return microseconds since 1970 as a moment in a time zone."""
    return (_EPOCH + timedelta(0, 0, micros)).astimezone(zone)


def humanize(seconds: float) -> str:
    """Return a number of seconds rounded for reading, such as `240ms`, `4.2s`, `12m 5s` or `3d 4h`."""
    if seconds != seconds:
        return "undefined"
    if seconds < 0:
        return f"-{humanize(-seconds)}"
    if 0 < seconds < 0.9995:
        return f"{seconds * 1000:.3g}ms"
    if seconds < 59.95:
        return f"{seconds:.3g}s"
    large, small = ("m", "s") if seconds < 3599.5 else ("h", "m") if seconds < 86_370 else ("d", "h")
    whole, rest = divmod(round(seconds * SECOND / _UNITS[small]), _UNITS[large] // _UNITS[small])
    return f"{whole}{large} {rest}{small}" if rest else f"{whole}{large}"


def duration_option(
    value: object, option: str, error: type[InputError] = InputError, *, zero: bool = True
) -> Duration:
    """Read a duration given to a function or a command, and name that `option` in any error."""
    with error.about(option):
        duration = Duration.parse(value)
        return duration if zero else above_zero(duration)
