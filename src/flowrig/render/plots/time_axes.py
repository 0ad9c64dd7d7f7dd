"""Axes of time. Their data is in seconds, and their ticks fall on round amounts such as 15m or 6h."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from math import ceil, floor, log10
from typing import Final

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import Formatter, FuncFormatter, Locator, NullLocator

from flowrig.core.units import SECOND, Duration, epoch_micros, local_moment
from flowrig.render.applicable import has_wall_clock
from flowrig.render.plots.style import size_of
from flowrig.scenario.model import Scenario

_MINUTE, _HOUR, _DAY = 60, 3_600, 86_400
_STEPS: Final[tuple[float, ...]] = (
    *(count / 1000 for count in (1, 2, 5, 10, 20, 50, 100, 200, 500)),
    *(count * unit for unit in (1, _MINUTE) for count in (1, 2, 5, 10, 15, 30)),
    *(count * _HOUR for count in (1, 2, 3, 6, 12)),
    *(count * _DAY for count in (1, 2, 7, 14, 28, 100, 200, 500, 1_000, 2_000, 5_000, 10_000, 50_000)),
)
_DECADES: Final = (
    0.001,
    0.01,
    0.1,
    1,
    10,
    _MINUTE,
    600,
    _HOUR,
    6 * _HOUR,
    _DAY,
    7 * _DAY,
    30 * _DAY,
    365 * _DAY,
)


def round_step(span: float, most: float) -> float:
    """Return the shortest round length that cuts `span` seconds into at most `most` parts."""
    return next((step for step in _STEPS if span / step <= most), _STEPS[-1])


def exact(seconds: float) -> str:
    """Format a tick's label without rounding, so that neighbouring labels differ."""
    if seconds < 0:
        return f"-{exact(-seconds)}"
    if 1 < seconds < _MINUTE:
        return f"{seconds:g}s"
    return str(Duration(round(seconds * SECOND))) if seconds else "0"


class _RoundTimes(Locator):
    """Places as many round ticks as there is room for, also after the user zooms."""

    def __init__(self, points_each: float) -> None:
        self._points_each = points_each

    def __call__(self) -> Sequence[float]:
        assert isinstance(self.axis, Axis)
        low, high = sorted(self.axis.get_view_interval())
        width, height = size_of(self.axis.axes)
        room = width / self._points_each if self.axis is self.axis.axes.xaxis else height / 22
        return self._ticks(low, high, round_step(high - low, max(room, 2)))

    def _ticks(self, low: float, high: float, step: float) -> list[float]:
        return [count * step for count in range(ceil(low / step), floor(high / step) + 1)]


class _WallClockTimes(_RoundTimes):
    """Counts ticks from midnight on the wall clock, so that they stay round across daylight saving."""

    def __init__(self, start: datetime) -> None:
        super().__init__(64)
        self._start = start

    def _ticks(self, low: float, high: float, step: float) -> list[float]:
        midnight = _moment(self._start, low).replace(hour=0, minute=0, second=0, microsecond=0)
        first, last = ((_moment(self._start, end) - midnight).total_seconds() for end in (low, high))
        moments = (midnight + timedelta(seconds=tick) for tick in super()._ticks(first, last, step))
        return sorted({(epoch_micros(each) - epoch_micros(self._start)) / SECOND for each in moments})


class _WallClockLabels(Formatter):
    """Labels ticks with the time of day, and the first tick of each day with its date too."""

    def __init__(self, start: datetime) -> None:
        self._start = start

    def __call__(self, x: float, pos: int | None = None) -> str:
        return f"{_moment(self._start, x):%Y-%m-%d %H:%M:%S}"

    def format_ticks(self, values: list[float]) -> list[str]:
        moments = [_moment(self._start, value) for value in values]
        days = [f"{moment:%a} {moment.day} {moment:%b}" for moment in moments]
        if not any(moment.hour or moment.minute or moment.second or moment.microsecond for moment in moments):
            return days
        digits = max(12 if each.microsecond else 8 if each.second else 5 for each in moments)
        return [
            f"{moment:%H:%M:%S.%f}"[:digits] + ("" if day == before else f"\n{day}")
            for moment, day, before in zip(moments, days, [None, *days], strict=False)
        ]


def _moment(start: datetime, seconds: float) -> datetime:
    assert start.tzinfo
    return local_moment(epoch_micros(start) + round(seconds * SECOND), start.tzinfo)


def lengths_on(axis: Axis) -> None:
    """Give an axis round ticks that are labelled as durations."""
    axis.set_major_locator(_RoundTimes(52))
    axis.set_major_formatter(FuncFormatter(lambda seconds, _: exact(seconds)))


def run_time_axis(ax: Axes, scenario: Scenario, low: float, high: float) -> str:
    """Make the horizontal axis the run's clock, from `low` to `high` seconds, and return its label.

    It shows the wall clock if the scenario sets `start`, and otherwise the time since the start.
    """
    ax.set_xlim(low, high)
    if not has_wall_clock(scenario):
        lengths_on(ax.xaxis)
        return "time since the start"
    ax.xaxis.set_major_locator(_WallClockTimes(scenario.start_moment))
    ax.xaxis.set_major_formatter(_WallClockLabels(scenario.start_moment))
    return f"{scenario.timezone} time"


def length_axis(ax: Axes, brief: float, longest: float, *, linear_up_to: float) -> str:
    """Make the horizontal axis one of durations from zero, and return a note for its label.

    The scale is logarithmic if `longest` is more than `linear_up_to` times `brief`, both in seconds.
    """
    if not brief or longest / brief <= linear_up_to:
        ax.set_xscale("linear")
        ax.set_xlim(-0.015 * (longest or 1), (longest or 1) * 1.04)
        lengths_on(ax.xaxis)
        return ""
    least = max((tick for tick in _DECADES if tick <= brief), default=_DECADES[0])
    ax.set_xscale("symlog", linthresh=least, linscale=0.5)
    ax.set_xlim(-0.15 * least, longest * 1.4)
    points_a_decade = size_of(ax)[0] / (log10(longest * 1.4 / least) + 0.6)
    ticks = [0.0]
    for tick in np.clip(_DECADES, least, None):
        apart = log10(tick / ticks[-1]) if ticks[-1] else 0.55 + log10(tick / least)
        if tick <= longest * 1.4 and apart * points_a_decade >= 26:
            ticks.append(float(tick))
    ax.set_xticks(ticks, [exact(tick) for tick in ticks])
    ax.xaxis.set_minor_locator(NullLocator())
    return " (log scale)"
