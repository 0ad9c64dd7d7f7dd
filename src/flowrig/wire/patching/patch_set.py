"""Patches that change what functions do for some threads, and for no other."""

import inspect
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from threading import get_ident
from types import BuiltinFunctionType, ModuleType
from typing import Any, Generic, Protocol, TypeVar

from flowrig.core.errors import ScenarioError
from flowrig.wire.patching import cpython

Function = Callable[..., Any]
Patch = AbstractContextManager[None]
Replacement = Callable[..., Any]
"""What is called in place of a function. Its first arguments are the thread's handler and that function."""


class Handler(Protocol):
    """What a thread's patched calls go to."""

    @property
    def is_active(self) -> bool:
        """Whether it takes the present call. If not, the real function does."""


_Handler = TypeVar("_Handler", bound=Handler)


class PatchSet(Generic[_Handler]):
    """Patches that are installed while any thread has a handler, and are then removed."""

    def __init__(self, *groups: Callable[[], Iterable[Patch]]) -> None:
        self.handlers: dict[int, _Handler] = {}
        """The handler of each thread that has one, by the thread's identifier."""
        self._groups = groups
        self._installed = ExitStack()
        self._lock = threading.RLock()

    @contextmanager
    def applied(self, handler: _Handler) -> Iterator[None]:
        """Give the calling thread a handler for the length of a `with` block."""
        thread = get_ident()
        with self._lock:
            if not self.handlers:
                self._install()
            outer, self.handlers[thread] = self.handlers.get(thread), handler
        try:
            yield
        finally:
            with self._lock:
                if outer is None:
                    del self.handlers[thread]
                else:
                    self.handlers[thread] = outer
                if not self.handlers:
                    self._installed.close()

    def wrap(self, real: Function, replacement: Replacement) -> Function:
        """Return a function that calls `replacement` in a thread with an active handler, and else `real`."""
        handlers = self.handlers

        def patched(*args: Any, **kwargs: Any) -> Any:
            handler = handlers.get(get_ident())
            if handler is None or not handler.is_active:
                return real(*args, **kwargs)
            return replacement(handler, real, *args, **kwargs)

        return patched

    def builtin(self, module: ModuleType, name: str, replacement: Replacement) -> Patch:
        """Return the patch of a function that is written in C, under whichever names it was imported."""
        function = getattr(module, name)
        if not isinstance(function, BuiltinFunctionType):
            raise ScenarioError(
                f"{module.__name__}.{name} is patched already; remove that patch, as flowrig has its own"
            )
        return cpython.redirected(function, self.wrap(cpython.copy_of(function), replacement))

    def attribute(self, owner: object, name: str, replacement: Replacement) -> Patch:
        """Return the patch of a function that a class or a module has in Python."""
        return assigned(owner, name, self.wrap(inspect.getattr_static(owner, name), replacement))

    def _install(self) -> None:
        if not cpython.is_supported():
            raise ScenarioError("client code can run in virtual time only on CPython with its GIL")
        with ExitStack() as stack:
            for group in self._groups:
                for patch in group():
                    stack.enter_context(patch)
            self._installed = stack.pop_all()


@contextmanager
def assigned(owner: object, name: str, value: object) -> Iterator[None]:
    """Set an attribute for the length of a `with` block."""
    before = dict(vars(owner))
    setattr(owner, name, value)
    try:
        yield
    finally:
        if name in before:
            setattr(owner, name, before[name])
        else:
            delattr(owner, name)
