"""Two changes that Python has no syntax for: to a built-in function, and to a built-in type.

Assigning to `time.sleep` would miss `from time import sleep`, and `datetime` and the lock types refuse
assignment altogether. Both changes are made in the objects themselves, and are undone exactly.
"""

import ctypes
import gc
import sys
import sysconfig
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from types import BuiltinFunctionType
from typing import Any, Final

_FASTCALL_WITH_KEYWORDS: Final = 0x80 | 0x02
_CODE_FIELDS: Final = ("definition", "self", "call")
_NEW_FUNCTION: Final = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)

_retired: deque[object] = deque(maxlen=1024)  # another thread may be just entering one of these


class _MethodDefinition(ctypes.Structure):
    """C's `PyMethodDef`."""

    _fields_ = (
        ("name", ctypes.c_char_p),
        ("code", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


class _FunctionFields(ctypes.Structure):
    """C's `PyCFunctionObject`, after the header that every object has."""

    _fields_ = tuple((name, ctypes.c_void_p) for name in ("definition", "self", "module", "weakrefs", "call"))


class _Function(ctypes.Structure):
    _fields_ = (("header", ctypes.c_byte * object.__basicsize__), ("fields", _FunctionFields))


def is_supported() -> bool:
    """Return whether this interpreter lays its functions out as this module expects, and has a GIL."""
    if sys.implementation.name != "cpython" or sysconfig.get_config_var("Py_GIL_DISABLED"):
        return False
    size_fits = BuiltinFunctionType.__basicsize__ == ctypes.sizeof(_Function)
    return size_fits and _Function.from_address(id(len)).fields.self == id(sys.modules["builtins"])


def copy_of(function: BuiltinFunctionType) -> Callable[..., Any]:
    """Return a second function object for the same C code, which `redirected` leaves alone."""
    fields = _Function.from_address(id(function)).fields
    return _new_function(fields.definition, function.__self__)


@contextmanager
def redirected(function: BuiltinFunctionType, replacement: Callable[..., Any]) -> Iterator[None]:
    """Make a built-in function call `replacement`, under whichever names it has been imported."""
    substitute = _new_function(_forwarding_definition(function.__name__), replacement)
    _swap_code(function, substitute)
    try:
        yield
    finally:
        _swap_code(function, substitute)
        _retired.append(substitute)


@contextmanager
def replaced_in_type(kind: type, name: str, value: object) -> Iterator[None]:
    """Replace an attribute that a built-in type defines."""
    (attributes,) = gc.get_referents(vars(kind))  # the dict behind the read-only view
    original = attributes[name]

    def assign(value: object) -> None:
        attributes[name] = value
        ctypes.pythonapi.PyType_Modified(ctypes.py_object(kind))

    assign(value)
    try:
        yield
    finally:
        assign(original)


def raise_in_thread(thread_id: int, kind: type[BaseException]) -> None:
    """Raise an exception in another thread, as soon as that thread runs Python code."""
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread_id), ctypes.py_object(kind))


def keep_for_ever(*objects: object) -> None:
    """Never let these objects be freed. A list of them would be cleared when the interpreter exits."""
    for each in objects:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(each))


@cache
def _forwarding_definition(name: str) -> int:
    """Return the address of a definition for built-in functions that call the object in their `self`."""
    code = ctypes.cast(ctypes.pythonapi.PyObject_Vectorcall, ctypes.c_void_p)
    definition = _MethodDefinition(name.encode(), code, _FASTCALL_WITH_KEYWORDS, None)
    keep_for_ever(definition)  # a function reads its definition even while it is being freed
    return ctypes.addressof(definition)


def _new_function(definition: int, self: object) -> Callable[..., Any]:
    function: Callable[..., Any] = _NEW_FUNCTION(("PyCFunction_NewEx", ctypes.pythonapi))(
        definition, self, None
    )
    return function


def _swap_code(one: object, other: object) -> None:
    """Exchange what two built-in functions do. Each takes over the other's reference to its `self`."""
    first, second = (_Function.from_address(id(each)).fields for each in (one, other))
    holders = [first] * len(_CODE_FIELDS) + [second] * len(_CODE_FIELDS)
    values = [getattr(source, name) for source in (second, first) for name in _CODE_FIELDS]
    # This loop runs in C and holds the GIL, so no other thread meets a function that is half changed.
    deque(map(setattr, holders, _CODE_FIELDS * 2, values), maxlen=0)
