"""Puts the `time` module and `datetime.now` on a simulation's clock, for one thread."""

import datetime
import gc
import math
import os
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from threading import get_ident
from types import BuiltinFunctionType
from typing import Any, Final, NoReturn

from flowrig.core.units import LONGEST, SECOND
from flowrig.engine.world import World
from flowrig.wire.patching import cpython
from flowrig.wire.patching.patch_set import Function, Patch, PatchSet, Replacement

RESOLUTION: Final = 0.99e-6
"""The seconds by which an event loop may fire a timer early. It covers the rounding of `monotonic`."""

# On a binary grid, the difference of two readings is the same whatever the clock started from.
_GRID: Final = 2**24
_MOST_READINGS_IN_A_TURN: Final = 500_000
_BUSY_WAIT: Final = "reads the clock again and again without waiting, so no time passes; sleep in that loop"


class VirtualClocks(ABC):
    """The wall clock starts at the scenario's `start`, and the monotonic clock at a real reading."""

    def __init__(self, world: World) -> None:
        self._clock, self._epoch, self._zone = world.clock, world.epoch, world.scenario.timezone
        self._origin = 0.0
        self._turn = self._readings = 0

    @property
    @abstractmethod
    def is_active(self) -> bool:
        """Whether the present caller is client code. Any other gets the real clocks."""

    @abstractmethod
    def _turns(self) -> int:
        """Return a count that goes up whenever the client code waits or sends a request."""

    @abstractmethod
    def _wait(self, micros: int) -> None:
        """Let simulated time pass for the caller."""

    @abstractmethod
    def refuse(self, problem: str) -> NoReturn:
        """Stop the client code. `problem` goes on from "the client code"."""

    @contextmanager
    def installed(self, monotonic: float) -> Iterator[None]:
        """Put the calling thread on these clocks, with the monotonic one going on from this reading."""
        self._origin = math.ceil((monotonic - self._clock.now / SECOND) * _GRID) / _GRID
        with _PATCHES.applied(self), _local_time_zone(self._zone):
            yield

    def time(self) -> float:
        """Return the wall clock, in seconds since 1970."""
        return (self._epoch + self._read()) / SECOND

    def time_ns(self) -> int:
        """Return the wall clock, in nanoseconds since 1970."""
        return (self._epoch + self._read()) * 1000

    def monotonic(self) -> float:
        """Return the monotonic clock, in seconds."""
        return self._origin + self._read() * _GRID // SECOND / _GRID

    def monotonic_ns(self) -> int:
        """Return the monotonic clock, in nanoseconds."""
        return (math.ceil(self._origin * SECOND) + self._read()) * 1000

    def sleep(self, seconds: float) -> None:
        """Wait for a number of simulated seconds."""
        if seconds < 0:
            raise ValueError("sleep length must be non-negative")
        self._wait(micros_in(seconds))

    def _read(self) -> int:
        if self._turn != (turn := self._turns()):
            self._turn, self._readings = turn, 0
        self._readings += 1
        if self._readings > _MOST_READINGS_IN_A_TURN:
            self._readings = 0
            self.refuse(_BUSY_WAIT)
        return self._clock.now


def has_virtual_clocks() -> bool:
    """Return whether the calling thread is on the clock of some simulation."""
    return get_ident() in _PATCHES.handlers


def micros_in(seconds: float) -> int:
    """Return a wait in whole microseconds. Any wait above zero takes at least one, so that time moves."""
    if math.isnan(seconds):
        raise ValueError("Invalid value NaN (not a number)")
    return max(round(min(seconds * SECOND, LONGEST)), 1) if seconds > 0 else 0


def _time_module() -> Iterator[Patch]:
    patch = partial(_PATCHES.builtin, time)
    for unit in ("", "_ns"):
        for name, reading in {"perf_counter": "monotonic", "monotonic": "monotonic", "time": "time"}.items():
            yield patch(name + unit, partial(_read_clock, reading + unit))
        if hasattr(time, "clock_gettime"):
            yield patch(f"clock_gettime{unit}", partial(_read_clock_by_id, unit))
    yield patch("sleep", lambda clocks, _, seconds: clocks.sleep(seconds))
    for name in ("gmtime", "localtime", "ctime"):
        yield patch(name, lambda clocks, real, at=None: real(clocks.time() if at is None else at))
    yield patch("strftime", lambda _, real, form, *at: real(form, *at or [time.localtime()]))
    yield patch("asctime", lambda _, real, *at: real(*at or [time.localtime()]))


def _read_clock(reading: str, clocks: VirtualClocks, _: Function) -> Any:
    return getattr(clocks, reading)()


def _read_clock_by_id(unit: str, clocks: VirtualClocks, real: Function, clock: int) -> Any:
    if clock in (time.CLOCK_PROCESS_CPUTIME_ID, time.CLOCK_THREAD_CPUTIME_ID):
        return real(clock)
    return _read_clock(("time" if clock == time.CLOCK_REALTIME else "monotonic") + unit, clocks, real)


def _datetime_class() -> Iterator[Patch]:
    # Each use of `datetime.now` makes an object of its own, which may be kept, as in a default_factory.
    kept = [each for each in gc.get_referrers(datetime.datetime) if type(each) is BuiltinFunctionType]
    methods: dict[str, Replacement] = {"now": _now, "utcnow": _utcnow}
    for name, replacement in methods.items():
        patched = _PATCHES.wrap(vars(datetime.datetime)[name], replacement)
        yield cpython.replaced_in_type(datetime.datetime, name, classmethod(patched))
        for method in kept:
            if method.__name__ == name:
                yield cpython.redirected(method, partial(patched, datetime.datetime))


def _now(clocks: VirtualClocks, _: Function, kind: type[datetime.datetime], tz: Any = None) -> Any:
    return kind.fromtimestamp(clocks.time(), tz)


def _utcnow(clocks: VirtualClocks, real: Function, kind: type[datetime.datetime]) -> Any:
    return _now(clocks, real, kind, datetime.UTC).replace(tzinfo=None)


@contextmanager
def _local_time_zone(zone: str) -> Iterator[None]:
    """Make local time the scenario's, so that the host's zone never matters. Windows cannot."""
    before = os.environ.get("TZ")
    if not hasattr(time, "tzset") or (zone, zone) == time.tzname:
        yield
        return
    os.environ["TZ"] = zone
    time.tzset()
    try:
        yield
    finally:
        if before is None:
            os.environ.pop("TZ", None)
        else:
            os.environ["TZ"] = before
        time.tzset()


_PATCHES: Final[PatchSet[VirtualClocks]] = PatchSet(_time_module, _datetime_class)
