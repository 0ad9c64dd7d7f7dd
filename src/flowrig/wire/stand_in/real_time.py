"""Stops a stand-in whose client goes by the real clock, at the point where that would change an answer."""

import asyncio
import math
import sys
import time
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import BuiltinFunctionType, FrameType
from typing import Final

from flowrig.core.units import SECOND, humanize
from flowrig.engine.simulation import Simulation
from flowrig.rules.codes import SUCCESSFUL
from flowrig.wire.patching.clocks import has_virtual_clocks
from flowrig.wire.stand_in.messages import InboundRequest, InboundResponse, Pending
from flowrig.wire.stand_in.real_deadlines import RealDeadline, deadlines_in, is_binding, timeouts_on
from flowrig.wire.stand_in.timekeeper import Timekeeper

if sys.platform != "win32":
    import resource

_ADVICE: Final = (
    "call the client inside `with stand_in.virtual_time():`, "
    "or run it with flowrig.run(scenario, clients={STEP: function})"
)
# Each starts a piece of the user's code: a test, a cell, a task or a thread.
_RUNNERS: Final = ("_pytest.", "unittest.case", "IPython.", "doctest", "asyncio.events", "threading")
_SHORTEST_PAUSE_S: Final = 0.02
_LEAST_PAUSED_S: Final = 0.25
_MOST_PAUSED_S: Final = 10.0
_TIMERS_FOR_EACH_WAIT: Final = 10


@dataclass(slots=True)
class _Pauses:
    """The real time that one piece of code has spent asleep between its calls, in seconds."""

    total: float
    idle_before: float
    sleeps_before: int

    def until_now(self) -> float:
        """Return the total, with the pause since the last call."""
        pause = _idle_time() - self.idle_before
        # A busy machine also holds a thread up, but then the thread has not gone to sleep.
        has_slept = sys.platform == "win32" or _sleeps() > self.sleeps_before
        return self.total + pause if has_slept and pause >= _SHORTEST_PAUSE_S else self.total


class RealTimeCheck:
    """Watches a client's time limits and its pauses. It patches nothing, and has no say in virtual time."""

    def __init__(self, simulation: Simulation, timekeeper: Timekeeper) -> None:
        self._simulation, self._clock, self._time = simulation, simulation.clock, timekeeper
        self._due: dict[Hashable, float] = {}
        self._pauses: dict[FrameType, _Pauses] = {}
        self._polls: dict[Hashable, _Pauses] = {}
        self._waits_unchecked = 0

    @contextmanager
    def waiting_for(self, call: Pending) -> Iterator[None]:
        """Check a client's time limits and its pauses, around its wait for an answer."""
        if not self._applies():
            yield
            return
        frames = _client_frames()
        origin, deadlines = frames[-1], self._deadlines_under_way(frames)
        paused = self._pauses[origin].until_now() if origin in self._pauses else 0
        yield
        self._check_deadlines(deadlines)
        enough = call.target_changes_in / SECOND
        if enough < math.inf and call.response and call.response.code not in SUCCESSFUL:
            enough = min(enough, _MOST_PAUSED_S)  # so that a retry loop need not sit out a whole outage
        self._check_pauses(paused, enough)
        self._pauses[origin] = _Pauses(paused, _idle_time(), _sleeps())

    def note_instant_answer(self, request: InboundRequest, response: InboundResponse) -> None:
        """Check the pauses of a client that polls, or retries, a URL whose answers take no simulated time."""
        if not self._applies() or (response.code in SUCCESSFUL and request.method != "GET"):
            return
        key = (_client_frames()[-1], request.path, bytes(request.body))
        paused = self._polls[key].until_now() if key in self._polls else 0
        with self._time:
            now, next_moment = self._clock.now, self._simulation.next_moment()
        if next_moment is not None:
            self._check_pauses(paused, min((next_moment - now) / SECOND, _MOST_PAUSED_S))
        self._polls = {key: _Pauses(paused, _idle_time(), _sleeps())}

    @contextmanager
    def sleeping(self) -> Iterator[None]:
        """Check a client's time limits, around a sleep on the stand-in's clock."""
        self.forget_pauses()
        deadlines = self._deadlines_under_way(_client_frames()) if self._applies() else []
        yield
        self._check_deadlines(deadlines)

    def forget_pauses(self) -> None:
        """Note that the calling code moves the clock itself, or is the test and no retry loop."""
        self._polls = {}
        if self._pauses:
            self._pauses.pop(_client_frames()[-1], None)

    def _deadlines_under_way(self, frames: list[FrameType]) -> list[RealDeadline]:
        """Return the time limits that are running, and note when each that is new will be due."""
        # A test that has replaced the clock has seen to its own limits.
        found = [*deadlines_in(frames)] if type(time.monotonic) is BuiltinFunctionType else []
        if loop := asyncio._get_running_loop():
            self._waits_unchecked += 1
            # Among many tasks, looking at every timer at every wait would take quadratic time.
            if self._waits_unchecked * _TIMERS_FOR_EACH_WAIT >= len(getattr(loop, "_scheduled", ())):
                self._waits_unchecked = 0
                found += timeouts_on(loop)
        for key, seconds, _ in found:
            self._due.setdefault(key, self._clock.now + seconds * SECOND)
        return found

    def _check_deadlines(self, deadlines: list[RealDeadline]) -> None:
        """Raise ScenarioError if simulated time has passed a limit that is still running."""
        for key, seconds, name in deadlines:
            if seconds > 0 and self._due[key] <= self._clock.now and is_binding(key):
                self._time.stop(
                    f"{name} goes by the real clock, and has missed its limit in simulated time; {_ADVICE}"
                )

    def _check_pauses(self, paused: float, enough: float) -> None:
        """Raise ScenarioError if real pauses have lasted long enough to change an answer."""
        if paused >= max(enough, _LEAST_PAUSED_S):
            self._time.stop(
                f"the client has paused for {humanize(paused)} of real time, in which the stand-in's clock "
                f"stood still; {_ADVICE}"
            )

    def _applies(self) -> bool:
        return self._time.speed is None and not has_virtual_clocks()


def _client_frames() -> list[FrameType]:
    """Return the caller's frames, up to the first of its test, cell, task or thread."""
    frames = [sys._getframe(1)]
    while (caller := frames[-1].f_back) and not caller.f_globals.get("__name__", "").startswith(_RUNNERS):
        frames.append(caller)
    return frames


def _idle_time() -> float:
    return time.perf_counter() - time.process_time()


def _sleeps() -> int:
    return 0 if sys.platform == "win32" else resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw
