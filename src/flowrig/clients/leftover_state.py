"""Keeps one run from inheriting another's state, such as a circuit breaker that was left open.

Before a run, every object that the functions can reach is noted, and afterwards, what the run changed in it.
The next run first takes those changes back. Until then they can be inspected, and a value that the user
sets in between is kept. A list or dict that the code only adds to is a log, and is never touched.
"""

import asyncio
import dis
import functools
import operator
import random
import sys
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from types import CellType, CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any, Final

from flowrig.clients.frames import UserCode

MOST_OBJECTS: Final = 200_000

_RUNS_REMEMBERED: Final = 16
_OLDEST_READING: Final = 30 * 86_400
_MISSING: Final = object()
_WHOLE: Final = object()
_ADDING: Final = ("append", "extend", "add")
_LOGS: Final = (list, dict, set, deque)
_READS: Final = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF")
_CACHED_FUNCTION: Final = type(functools.cache(len))
_WITHOUT_STATE: Final = frozenset({str, bytes, int, float, bool, type(None), datetime})
_NOT_ENTERED: Final = (threading.Thread, asyncio.AbstractEventLoop)
_PACKAGES_NOT_ENTERED: Final = frozenset({
    "IPython", "_io", "_pytest", "enum", "flowrig", "ipykernel", "ipywidgets", "logging", "matplotlib",
    "numpy", "pandas", "respx", "typing", "unittest", "weakref",
})  # fmt: skip

_Values = dict[Any, Any]
_Changes = dict[Any, tuple[Any, Any]]

_history: deque[dict[int, tuple[object, _Changes]]] = deque(maxlen=_RUNS_REMEMBERED)
"""For each recent run, each object that it changed, with the values from before and after."""


class ReachableState:
    """The objects that some functions can reach, as they are once earlier runs' changes are taken back."""

    def __init__(self, functions: Iterable[object], code: UserCode) -> None:
        self._code = code
        self._changed_before = {place for changed in _history for place in changed}
        self._before: dict[int, tuple[object, _Values]] = {}
        self._readings: list[tuple[object, Any, Any, Any]] = []
        self.modules: set[str] = set()
        """The names of the modules that were met, and of those of the functions and classes."""
        self.thread_locals: list[threading.local] = []
        seen: dict[int, object] = {}
        pending = list(functions)
        while pending and len(seen) < MOST_OBJECTS:
            if type(each := pending.pop()) not in _WITHOUT_STATE and id(each) not in seen:
                seen[id(each)] = each
                pending += self._enter(each)
        self.is_whole = not pending
        self._moments = [
            (holder, key, value)
            for holder, values in self._before.values()
            for key, value in values.items()
            if type(value) is float or type(value) is datetime
        ]

    def move_clock_readings(self, start: datetime) -> None:
        """Make each saved reading of the real clock, such as a limiter's last refill, the run's start."""
        now = time.time()
        for holder, key, value in self._moments:
            if (moved := _moved(value, now, start)) is not None:
                self._readings.append((holder, key, value, moved))
                _write(holder, key, moved)

    def latest_monotonic_reading(self) -> float:
        """Return the latest saved reading of the monotonic clock, or else a new one.

        A run that starts from it does not depend on the real time since a rate limiter was made.
        """
        now = time.monotonic()
        values = (value for *_, value in self._moments if type(value) is float and round(value, 4) != value)
        return max((value for value in values if now - _OLDEST_READING < value <= now), default=now)

    def note_changes(self) -> None:
        """Remember what has changed since, for the next run to take back."""
        for holder, key, reading, moved in self._readings:
            if _read(holder, [key]).get(key) is moved:
                _write(holder, key, reading)
        changed = {}
        for place, (holder, before) in self._before.items():
            after = _read(holder, before if _is_namespace(holder) else None)
            if after.keys() == before.keys() and all(map(operator.is_, after.values(), before.values())):
                continue
            changes = {
                key: (before.get(key, _MISSING), after.get(key, _MISSING))
                for key in (*before, *after)
                if not _is_same(key, before.get(key, _MISSING), after.get(key, _MISSING))
            }
            if changes:
                changed[place] = holder, changes
        if changed:
            _history.append(changed)

    def _enter(self, each: Any) -> Iterable[object]:
        """Note an object's own values, and return the objects that it leads to."""
        kind = type(each)
        if kind is dict:
            return self._note(each)
        if kind is FunctionType:
            return self._enter_function(each)
        if kind is MethodType:
            return each.__self__, each.__func__
        if kind in (tuple, frozenset):
            return list(each)
        if issubclass(kind, ModuleType):
            self.modules.add(each.__name__)
            return self._note(vars(each), _public(vars(each))) if self._code.includes(vars(each)) else ()
        if issubclass(kind, type):
            is_own = self._code.includes_module(each.__module__)
            methods = [
                value for name, value in vars(each).items() if name.startswith("__") and callable(value)
            ]
            return [*self._note(each, _public(vars(each))), *methods, *each.__bases__] if is_own else ()
        if issubclass(kind, threading.local):
            self.thread_locals.append(each)
            return ()
        self.modules.add(module := str(kind.__module__))
        if module.partition(".")[0] in _PACKAGES_NOT_ENTERED or issubclass(kind, _NOT_ENTERED):
            return ()
        found = [kind, *self._note(each)]
        with suppress(AttributeError):
            found.append(object.__getattribute__(each, "__dict__"))
        return found

    def _enter_function(self, function: FunctionType) -> Iterator[object]:
        self.modules.add(str(function.__module__))
        code, namespace = function.__code__, function.__globals__
        uses = _outer_names(code)

        def is_read(name: str, value: object) -> bool:
            return uses[name] or not isinstance(value, _LOGS)

        yield from (function.__defaults__, function.__kwdefaults__, function.__dict__)
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            if name in uses and is_read(name, next(iter(_read(cell, None).values()), None)):
                yield cell
        if self._code.includes(namespace):
            yield from map(sys.modules.get, _modules_imported(code))
            names = [name for name in uses if name not in code.co_freevars]
            yield from self._note(namespace, [name for name in names if is_read(name, namespace.get(name))])

    def _note(self, holder: object, names: Iterable[str] | None = None) -> list[object]:
        """Take back what earlier runs changed in an object or in its `names`, and return its values."""
        if names is None and _is_namespace(holder):
            return []
        values = _read(holder, names)
        for changed in reversed(_history) if id(holder) in self._changed_before else ():
            changes = changed[id(holder)][1] if id(holder) in changed else {}
            for key in [key for key in changes if names is None or key in values]:
                before, after = changes.pop(key)
                if _is_same(key, values.get(key, _MISSING), after):
                    _write(holder, key, before)
                    values[key] = before
        self._before.setdefault(id(holder), (holder, {}))[1].update(values)
        return list(values.values())


def _moved(value: object, now: float, start: datetime) -> float | datetime | None:
    """Return the run's start in the form of a value, if that looks like a reading of the real clock."""
    if type(value) is float and value % 1 and now - _OLDEST_READING < value <= now:
        return start.timestamp()
    if type(value) is not datetime or not value.microsecond:
        return None
    if abs(datetime.fromtimestamp(now, value.tzinfo) - value).total_seconds() > _OLDEST_READING:
        return None
    return start.astimezone(value.tzinfo) if value.tzinfo else start.replace(tzinfo=None)


def _is_namespace(holder: object) -> bool:
    return isinstance(holder, type) or (type(holder) is dict and "__builtins__" in holder)


def _public(namespace: Iterable[str]) -> list[str]:
    return [name for name in namespace if not name.startswith("__")]


def _read(holder: Any, names: Iterable[Any] | None) -> _Values:
    """Return an object's own values: by key, by slot, or under `_WHOLE` if they cannot be told apart."""
    kind = type(holder)
    if issubclass(kind, dict | type):
        values = holder if issubclass(kind, dict) else vars(holder)
        return dict(values) if names is None else {name: values.get(name, _MISSING) for name in names}
    if issubclass(kind, list | deque | set):
        return {_WHOLE: tuple(holder)}
    if kind is random.Random:
        return {_WHOLE: holder.getstate()}
    if kind is _CACHED_FUNCTION:
        return {_WHOLE: (holder.cache_info().currsize,)}
    found = {}
    for slot in _slots_of(kind):  # type: ignore[arg-type]
        with suppress(AttributeError, ValueError):
            found[slot] = slot.__get__(holder)
    return found


def _write(holder: Any, key: Any, value: Any) -> None:
    if isinstance(holder, dict):
        holder.pop(key, None) if value is _MISSING else holder.__setitem__(key, value)
    elif isinstance(holder, type):
        delattr(holder, key) if value is _MISSING else setattr(holder, key, value)
    elif key is not _WHOLE:
        with suppress(AttributeError):  # a member of a C type may be read-only
            key.__delete__(holder) if value is _MISSING else key.__set__(holder, value)
    elif isinstance(holder, random.Random):
        holder.setstate(value)
    elif isinstance(holder, list | deque | set):
        holder.clear()
        holder.update(value) if isinstance(holder, set) else holder.extend(value)
    else:
        holder.cache_clear()


def _is_same(key: object, one: Any, other: Any) -> bool:
    if key is not _WHOLE:
        return one is other
    return len(one) == len(other) and all(map(_is_same_item, one, other))


def _is_same_item(one: Any, other: Any) -> bool:
    if type(one) is type(other) is tuple:
        return _is_same(_WHOLE, one, other)
    return one is other or (type(one) is type(other) is int and one == other)


@functools.lru_cache(maxsize=1024)
def _slots_of(kind: type) -> list[Any]:
    if kind is CellType:
        return [vars(CellType)["cell_contents"]]
    members = (value for base in kind.__mro__ for value in vars(base).values())
    return [value for value in members if type(value) is MemberDescriptorType]


@functools.lru_cache(maxsize=1024)
def _outer_names(code: CodeType) -> dict[str, bool]:
    """Return the outer names that some code loads, each with whether it does more than add entries to it."""
    steps = list(dis.get_instructions(code))
    uses = [
        (step.argval, not _only_adds(steps[position + 1 : position + 20]))
        for position, step in enumerate(steps)
        if step.opname in _READS
    ]
    uses += [
        use for each in code.co_consts if isinstance(each, CodeType) for use in _outer_names(each).items()
    ]
    return dict(sorted(uses))  # so that True, which sorts last, is the one that stays


def _modules_imported(code: CodeType) -> list[str]:
    return [step.argval for step in dis.get_instructions(code) if step.opname == "IMPORT_NAME"]


def _only_adds(steps: list[dis.Instruction]) -> bool:
    """Return whether the value just loaded is used as in `x.append(...)` or `x[...] = ...`."""
    if steps and steps[0].opname in ("LOAD_ATTR", "LOAD_METHOD"):
        return steps[0].argval in _ADDING
    above = 0
    for step in steps:
        if step.opname == "STORE_SUBSCR":
            return above == 1
        if (above := above + dis.stack_effect(step.opcode, step.arg)) <= 0:
            break
    return False
