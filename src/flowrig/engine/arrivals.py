"""When tokens arrive. The moments of every source are worked out before the run, and merged."""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import tzinfo
from itertools import islice, takewhile
from typing import Final

import numpy as np
from numpy.typing import NDArray

from flowrig.core.arrays import Floats
from flowrig.core.errors import InputError, ScenarioError
from flowrig.core.units import HOUR, LONGEST, MINUTE, SECOND, epoch_micros, local_moment
from flowrig.engine.random_streams import RandomStreams, Uniforms
from flowrig.scenario.arrivals import Source, too_many_tokens
from flowrig.scenario.model import Scenario
from flowrig.scenario.values import MOST_TOKENS

Moments = NDArray[np.int64]

_CHUNK: Final = 4096
_TOO_LONG: Final = "these arrivals go on for more than 100 years; write fewer, or bring them closer"


def source_identities(scenario: Scenario) -> list[str]:
    """Return what each source is called in the random streams.

    It goes by name, so that adding or moving another source leaves its draws alone.
    """
    identities, seen = [], Counter[str | None]()
    for source in scenario.arrivals:
        identities.append(f"{source.name or ''}.{seen[source.name]}")
        seen[source.name] += 1
    return identities


class Arrivals:
    """All arrivals in order, in microseconds. At one instant, the source that is listed first comes first."""

    def __init__(self, scenario: Scenario) -> None:
        streams, room = RandomStreams(scenario.seed), MOST_TOKENS
        parts: list[Moments] = []
        identities = source_identities(scenario)
        self._rows: dict[int, Moments] = {}
        for position, source in enumerate(scenario.arrivals):
            uniforms = streams.uniforms(f"arrivals.{identities[position]}", _CHUNK)
            try:
                offsets, rows = _offsets(scenario, source, uniforms, room // source.size)
            except ValueError as error:
                raise scenario.error(("arrivals", position), str(error)) from None
            except InputError as error:
                where = ("arrivals", position, "file")
                raise ScenarioError(
                    *(scenario.problem(where, str(each)) for each in error.problems)
                ) from None
            parts.append((offsets + int(source.from_)).repeat(source.size))
            if rows is not None:
                self._rows[position] = rows.repeat(source.size)
            room -= len(parts[-1])
        moments = np.concatenate([np.empty(0, np.int64), *parts])
        order = moments.argsort(kind="stable")
        self.moments: Moments = moments[order]
        self.sources = np.repeat(np.arange(len(parts), dtype=np.int32), [len(part) for part in parts])[order]
        """The position of each arrival's source among the scenario's."""
        self._taken = 0

    def rows_from(self, positions: Iterable[int]) -> Moments:
        """Return the row in the recording of each arrival from these sources, and -1 for the others."""
        rows = np.full(len(self.moments), -1)
        for position in positions:
            rows[self.sources == position] = self._rows[position]
        return rows

    def next_moment(self) -> int | None:
        """Return the moment of the next arrival that has not been taken, or None if there is none."""
        return int(self.moments[self._taken]) if self._taken < len(self.moments) else None

    def take_through(self, moment: int) -> tuple[memoryview, memoryview]:
        """Take the arrivals up to and including a moment, and return their moments and their sources."""
        first, self._taken = self._taken, int(self.moments.searchsorted(moment, "right"))
        return self.moments[first : self._taken].data, self.sources[first : self._taken].data


def _offsets(
    scenario: Scenario, source: Source, uniforms: Uniforms, room: int
) -> tuple[Moments, Moments | None]:
    """Return the offsets from a source's own start and, for a recording, the row behind each."""
    if source.file:
        return recorded_arrivals(scenario, source, room)
    if source.at is not None:
        _check_room(len(source.at), source, room)
        offsets = np.array(source.at, dtype=np.int64)
    elif source.every:
        count = source.count if source.count is not None else -(-int(source.for_ or 0) // source.every)
        _check_room(count, source, room)
        _check_length(count * source.every)
        offsets = np.arange(count, dtype=np.int64) * int(source.every)
    elif source.cron:
        offsets = _cron(source, room, epoch_micros(scenario.start_moment) + source.from_, scenario.zone)
    else:
        begins = epoch_micros(scenario.start_moment) + source.from_
        offsets = _poisson(source, uniforms, room, begins, scenario.zone)
    return offsets, None


def _check_room(count: float, source: Source, room: int) -> None:
    if count > room:
        raise ValueError(too_many_tokens(MOST_TOKENS + (count - room) * source.size))


def _check_length(micros: float) -> None:
    if micros > LONGEST:
        raise ValueError(_TOO_LONG)


def _cron(source: Source, room: int, begins: int, zone: tzinfo) -> Moments:
    """Return the offsets of a schedule's moments, of which the first may be the source's own start."""
    from cronsim import CronSim  # few scenarios need it

    assert source.cron
    length = source.for_ or LONGEST

    def offsets(schedule: str) -> Iterator[int]:
        moments = CronSim(schedule, local_moment(begins - 1, zone))
        return takewhile(lambda offset: offset < length, (epoch_micros(each) - begins for each in moments))

    if (count := source.count) is None:  # counted by whole days, so that too many are refused at once
        schedule = CronSim(source.cron, local_moment(begins, zone))
        days = sum(1 for _ in offsets(" ".join(["0", "12", *source.cron.split()[2:]])))
        count = (days - 1) * len(schedule.hours) * len(schedule.minutes)
    _check_room(count, source, room)
    found = np.fromiter(islice(offsets(source.cron), source.count), np.int64)
    if len(found) < (source.count or 0):
        raise ValueError(_TOO_LONG)
    return found


def _poisson(source: Source, uniforms: Uniforms, room: int, begins: int, zone: tzinfo) -> Moments:
    """Draw arrivals at a rate of one on an axis of expected arrivals, and map that axis back to time."""
    assert source.poisson
    interval = float(source.poisson.interval)
    if source.count is not None:
        _check_room(source.count, source, room)
        marks = _unit_arrivals(uniforms, count=source.count)
        times, weighted = _weighted_time(source, begins, zone, marks.max(initial=0) * interval)
    else:
        times, weighted = _weighted_time(source, begins, zone, np.inf)
        expected = float(np.interp(float(source.for_ or 0), times, weighted)) / interval
        _check_room(expected, source, room)
        marks = _unit_arrivals(uniforms, before=expected)
        _check_room(len(marks), source, room)
    return np.floor(np.interp(marks * interval, weighted, times)).astype(np.int64)


def _unit_arrivals(uniforms: Uniforms, count: int = MOST_TOKENS + 1, before: float = np.inf) -> Floats:
    chunks, last = [np.empty(0)], 0.0
    while (len(chunks) - 1) * _CHUNK < count and last < before:
        chunks.append(last - np.log(uniforms()).cumsum())
        last = chunks[-1][-1]
    marks = np.concatenate(chunks)[:count]
    return marks[marks < before]


def _weighted_time(
    source: Source, begins: int, zone: tzinfo, needed: float
) -> tuple[list[float], list[float]]:
    """Return each full hour of the wall clock, and the time up to it weighted by the profile."""
    if source.profile is None:
        if source.for_ is None:
            _check_length(needed)
        return [0, LONGEST], [0, LONGEST]
    factors = source.profile.factors()
    now, times, weighted = 0, [0.0], [0.0]
    while weighted[-1] <= needed and now < (source.for_ or np.inf):
        _check_length(now)
        local = local_moment(begins + now, zone)
        length = HOUR - local.minute * MINUTE - local.second * SECOND - local.microsecond
        now += length
        times.append(now)
        weighted.append(weighted[-1] + length * factors[local.weekday()][local.hour])
    return times, weighted


def recorded_arrivals(scenario: Scenario, source: Source, room: int = MOST_TOKENS) -> tuple[Moments, Moments]:
    """Return the offsets of a recording's arrivals after `speed` and `scale`, and the row behind each."""
    offsets, rows = _as_recorded(scenario, source)
    scale = source.scale or 1
    _check_room(len(offsets) * scale, source, room)
    if source.speed:
        _check_length(offsets.max(initial=0) / source.speed)
        offsets = np.rint(offsets / source.speed).astype(np.int64)
    # Each row stands for `scale` arrivals; the fractions carry over, so 0.5 keeps every other row.
    copies = np.diff(np.ceil(np.round(np.arange(len(offsets) + 1) * scale, 6))).astype(np.intp)
    return offsets.repeat(copies), rows.repeat(copies)


def _as_recorded(scenario: Scenario, source: Source) -> tuple[Moments, Moments]:
    # These bring in pandas, which no other source needs.
    from flowrig.engine.recorded.traces import is_played, trace_of
    from flowrig.traffic.arrivals import read_arrivals

    if is_played(source, scenario) or source.options().keys() - {"time", "date_order"}:
        return trace_of(source, scenario).arrivals(fold=source.fold is not None, spread=bool(source.spread))
    assert source.file
    offsets = read_arrivals(
        source.file, time=source.time, zone=scenario.zone, date_order=source.date_order, most=MOST_TOKENS
    )
    return offsets, np.arange(len(offsets))
