"""A scenario's start and its time zone, as people write them."""

import re
from datetime import datetime, timedelta, timezone, tzinfo
from typing import Final
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from flowrig.errors import quote, suggest

_EXAMPLE: Final = "write it like 2027-03-01 08:00"


def parse_start(value: object) -> datetime:
    try:
        start = datetime.fromisoformat(str(value))
    except ValueError:
        start = _as_people_write_it(str(value))
    if not 1900 <= start.year <= 2200:
        raise ValueError(f"{start.year} is out of range; write a year from 1900 to 2200")
    return start


def _as_people_write_it(text: str) -> datetime:
    from dateutil.parser import parse  # few scenarios need it

    try:
        if len(text) > 100 or not re.search("[0-9]{4}", text):
            raise ValueError
        # With the year first, the month is next. What is not written shows by differing with the default.
        orders = [False] if re.match("[0-9]{4}", text) else [False, True]
        plain = re.sub(
            r"(?i)(?:GMT|UTC)(?=[-+])", "", text
        )  # or dateutil turns the sign round, as POSIX does
        readings = [
            {parse(plain, default=default, dayfirst=order, tzinfos=_offset) for order in orders}
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 3))
        ]
    except (ValueError, ArithmeticError):
        readings = []
    if not readings or readings[0] != readings[1]:
        raise ValueError(f"{quote(text)} is not a moment; {_EXAMPLE}")
    if len(readings[0]) > 1:
        raise ValueError(f"{quote(text)} could be day first or month first; {_EXAMPLE}")
    return readings[0].pop()


def _offset(name: str | None, seconds: int | None) -> tzinfo | None:
    """A zone's abbreviation alone, like CST, stands for several zones."""
    if name and seconds is None:
        raise ValueError
    return None if seconds is None else timezone(timedelta(seconds=seconds))


def check_zone(name: str) -> str:
    try:
        if name != "localtime":  # the host's own zone
            return ZoneInfo(name).key
    except (ZoneInfoNotFoundError, ValueError, OSError):
        pass
    known = sorted(available_timezones() - {"localtime"})
    city = [zone for zone in known if zone.lower().endswith(f"/{name.lower()}")]
    advice = suggest(next(iter(city), name), known)
    raise ValueError(f"{quote(name)} is not a time zone like Europe/Amsterdam; {advice}")
