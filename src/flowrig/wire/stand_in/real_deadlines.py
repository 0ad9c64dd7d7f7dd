"""Finds the time limits that client code keeps by the real clock, which simulated time never reaches.

Reading the clock is no sign of one, since libraries do so for their statistics. So this looks for the limit
itself: in tenacity, stamina and backoff, among asyncio's timers, and in the loops of the calling code.
"""

import ast
import asyncio
import linecache
import re
import time
from collections.abc import Hashable, Iterable, Iterator
from functools import lru_cache
from types import CodeType, FrameType
from typing import Any, Final, NamedTuple

_CLOCK_NAMES: Final = frozenset(
    {"monotonic", "monotonic_ns", "perf_counter", "perf_counter_ns", "time", "time_ns", "now", "utcnow"}
)
_CLOCK_CALL: Final = re.compile(
    r"(time\.)?(monotonic|perf_counter|time)(_ns)?|loop\.time|(\w+\.)?datetime\.(utc)?now"
)
_TIMEOUT_CALLBACKS: Final = ("_release_waiter", "_on_timeout", "_timeout")  # of asyncio and anyio
_UNKNOWN_LIMIT_S: Final = 1.0
_LONGEST_LIMIT_S: Final = 7 * 86_400


class RealDeadline(NamedTuple):
    """A time limit that is running."""

    key: Hashable
    """This stays the same for as long as the limit runs."""
    seconds: float
    name: str


def deadlines_in(frames: Iterable[FrameType]) -> Iterator[RealDeadline]:
    """Yield the time limits of the retry loops that these frames are in."""
    for frame in frames:
        names = frame.f_code.co_varnames
        if "max_time_value" in names:
            yield from _of_backoff(frame)
        elif "retry_state" in names or "attempt" in names:
            yield from _of_tenacity(frame.f_locals)
        if not _CLOCK_NAMES.isdisjoint(frame.f_code.co_names) and "max_time_value" not in names:
            yield from _of_own_loop(frame)


def timeouts_on(loop: asyncio.AbstractEventLoop) -> Iterator[RealDeadline]:
    """Yield the timeouts that are running on an event loop."""
    now = loop.time()
    for timer in getattr(loop, "_scheduled", ()):
        if getattr(timer._callback, "__name__", "") in _TIMEOUT_CALLBACKS:
            yield RealDeadline(timer, timer.when() - now, "an asyncio timeout, such as wait_for,")


def is_binding(key: Hashable) -> bool:
    """Return whether the limit with this key still holds for the client."""
    return not isinstance(key, asyncio.TimerHandle) or not (key.cancelled() or _is_watchdog(key))


def _is_watchdog(timer: Any) -> bool:
    """Return whether a timer is that of `asyncio.run(asyncio.wait_for(...))`, which is outside the client."""
    if timer._args:  # in Python 3.11, the future that the task waits for
        tasks = [getattr(wake_up, "__self__", None) for wake_up, _ in timer._args[0]._callbacks or ()]
    else:
        tasks = [getattr(getattr(timer._callback, "__self__", None), "_task", None)]
    return any(
        isinstance(task, asyncio.Task)
        and getattr(task.get_coro(), "cr_code", None) is asyncio.wait_for.__code__
        and any(
            getattr(done, "__name__", "") == "_run_until_complete_cb" for done, _ in task._callbacks or ()
        )
        for task in tasks
    )


def _of_backoff(frame: FrameType) -> Iterator[RealDeadline]:
    if (seconds := frame.f_locals.get("max_time_value")) is not None:
        yield RealDeadline(frame, seconds, "backoff's max_time")


def _of_tenacity(variables: dict[str, Any]) -> Iterator[RealDeadline]:
    state: Any = variables.get("retry_state", variables.get("attempt"))
    for name in ("_t_attempt", "retry_state"):  # from stamina's attempt to tenacity's, and on to its state
        state = getattr(state, name, state)
    stops = [state.retry_object.stop] if type(state).__name__ == "RetryCallState" else []
    while stops:
        stops += getattr(stop := stops.pop(), "stops", ())
        if hasattr(stop, "max_delay"):
            name = f"tenacity's {type(stop).__name__}, or stamina's timeout,"
            yield RealDeadline((state, stop), stop.max_delay, name)


def _of_own_loop(frame: FrameType) -> Iterator[RealDeadline]:
    if terms := _terms_compared_with_clock(frame.f_code, frame.f_lineno):
        variables = {**frame.f_globals, **frame.f_locals}
        values = [variables.get(term) if isinstance(term, str) else term for term in terms]
        limits = [seconds for value in values if (seconds := _as_limit(value))]
        name = f"the loop at {frame.f_code.co_filename}:{frame.f_lineno}"
        yield RealDeadline(frame, min(limits, default=_UNKNOWN_LIMIT_S), name)


def _as_limit(value: object) -> float | None:
    """Return the seconds that a value stands for, if it is a moment in the future or a round duration."""
    if not isinstance(value, int | float):
        return None
    if round(value, 3) == value:
        return value if 0 < value <= _LONGEST_LIMIT_S else None
    ahead = (value - now for now in (time.monotonic(), time.time()))
    return next((seconds for seconds in ahead if 0 < seconds <= _LONGEST_LIMIT_S), None)


@lru_cache(maxsize=1024)
def _terms_compared_with_clock(code: CodeType, line: int) -> list[object]:
    """Return the names and constants that the loops around a line compare with a reading of the clock."""
    try:
        tree = ast.parse("".join(linecache.getlines(code.co_filename)))
    except SyntaxError:
        return []
    terms: list[object] = []
    for loop in ast.walk(tree):
        if isinstance(loop, ast.While | ast.For) and loop.lineno <= line <= (loop.end_lineno or line):
            assignments = [
                each for each in ast.walk(loop) if isinstance(each, ast.Assign) and _reads_clock(each)
            ]
            readings = {ast.unparse(each.targets[0]) for each in assignments}
            comparisons = [
                each
                for each in ast.walk(loop)
                if isinstance(each, ast.Compare) and (_reads_clock(each) or readings & {*_terms_in(each)})
            ]
            if comparisons:
                terms += [None, *(term for each in (*comparisons, *assignments) for term in _terms_in(each))]
                terms = [term for term in terms if term not in readings]
    return terms


def _reads_clock(node: ast.AST) -> bool:
    calls = (each for each in ast.walk(node) if isinstance(each, ast.Call))
    return any(_CLOCK_CALL.fullmatch(ast.unparse(call.func)) for call in calls)


def _terms_in(node: ast.AST) -> Iterator[object]:
    for each in ast.walk(node):
        if isinstance(each, ast.Name | ast.Constant):
            yield each.id if isinstance(each, ast.Name) else each.value
