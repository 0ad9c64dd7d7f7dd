"""A scenario's start and its time zone, as people write them."""

import re
from datetime import datetime
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from flowrig.errors import quote, suggest


def parse_start(value: object) -> datetime:
    # With the year first there is only one reading, whatever the separators and leading zeros.
    text = re.sub(r"^([0-9]{4})[/.]([0-9]+)[/.]", r"\1-\2-", str(value))
    try:
        start = datetime.fromisoformat(re.sub(r"(?<=[- T])([0-9])(?![0-9])", r"0\1", text))
    except ValueError:
        raise ValueError(f"{quote(value)} is not a moment; write it like 2027-03-01 08:00") from None
    if not 1900 <= start.year <= 2200:
        raise ValueError(f"{start.year} is out of range; write a year from 1900 to 2200")
    return start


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
