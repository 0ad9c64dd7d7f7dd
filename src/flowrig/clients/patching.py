"""The patches that give client code its randomness, locks, threads, event loops and HTTP transports.

Each patched function does what it did before, except when a green thread of a run calls it. Everything is
put back when the run ends.
"""

import asyncio
import queue
import random
import signal
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec
from threading import get_ident
from types import ModuleType
from typing import Any, Final

from flowrig.clients import httpx_transport
from flowrig.clients.event_loop import VirtualLoop
from flowrig.clients.frames import is_called_by_tool, packages_on
from flowrig.clients.locks import LOCK, RLOCK
from flowrig.clients.network_guard import THREAD
from flowrig.clients.runtime import Runtime
from flowrig.wire.patching import cpython
from flowrig.wire.patching.patch_set import Function, Patch, PatchSet, assigned

_HANDOVER: Final = (
    "hands work to a real thread, which is outside the simulation; do the work in the function itself"
)
_REAL_LOOP: Final = "runs an event loop that was made outside the run; use asyncio.run, or an async function"
_SIGNAL: Final = "uses a signal, which follows the real clock; use the HTTP client's own timeout"


def patched(runtime: Runtime) -> AbstractContextManager[None]:
    """Put the calling thread under a runtime, for the length of a `with` block."""
    return _PATCHES.applied(runtime)


def is_in_run() -> bool:
    """Return whether the calling thread is running client code."""
    return get_ident() in _PATCHES.handlers


def _randomness() -> Iterator[Patch]:
    """Give each delivery random draws of its own. Keys and UUIDs stay unpredictable."""
    shared = vars(random)["_inst"]
    for name in ("random", "getrandbits"):  # every other function of the module draws through these two
        yield _PATCHES.builtin(random, name, partial(_draw, name))
        yield assigned(shared, name, getattr(random, name))
    yield assigned(shared, "gauss_next", None)
    yield _PATCHES.attribute(
        random.SystemRandom, "random", lambda runtime, real, _: _draw("random", runtime, real)
    )
    yield _PATCHES.attribute(random.Random, "seed", _seed)


def _draw(name: str, runtime: Runtime, _: Function, *args: int) -> Any:
    return getattr(runtime.invocation.random, name)(*args)


def _seed(
    runtime: Runtime, real: Function, generator: random.Random, a: Any = None, version: int = 2
) -> None:
    real(generator, random.getrandbits(128) if a is None else a, version)


def _concurrency() -> Iterator[Patch]:
    for kind in (LOCK, RLOCK):
        for name in ("acquire", "__enter__"):
            yield cpython.replaced_in_type(kind, name, _acquiring(vars(kind)[name]))
        for name in ("release", "__exit__"):
            yield cpython.replaced_in_type(kind, name, _releasing(vars(kind)[name]))
    yield _PATCHES.attribute(threading.Condition, "wait", _wait_on_condition)
    yield _PATCHES.attribute(
        ThreadPoolExecutor, "submit", lambda runtime, _, *args, **kw: runtime.executors.submit(*args, **kw)
    )
    yield _PATCHES.attribute(ThreadPoolExecutor, "shutdown", _shut_down)
    yield _PATCHES.attribute(queue.Queue, "put", _put)
    for owner in (asyncio, asyncio.events):
        yield _PATCHES.attribute(owner, "new_event_loop", lambda runtime, _: runtime.new_event_loop())
    yield _PATCHES.attribute(asyncio.BaseEventLoop, "run_forever", partial(_only_on_virtual_loop, _REAL_LOOP))
    yield _PATCHES.attribute(
        asyncio.BaseEventLoop, "call_soon_threadsafe", partial(_only_on_virtual_loop, _HANDOVER)
    )
    yield _PATCHES.attribute(threading.Thread, "start", partial(_refuse, THREAD))
    yield _PATCHES.attribute(signal, "signal", partial(_refuse, _SIGNAL))
    for name in ("alarm", "setitimer") if hasattr(signal, "alarm") else ():
        yield _PATCHES.builtin(signal, name, partial(_refuse, _SIGNAL))


def _acquiring(real: Function) -> Function:
    """Return a lock's `acquire`. It is quicker than `PatchSet.wrap`, as libraries take many locks."""

    def acquire(lock: object, blocking: bool = True, timeout: float = -1) -> Any:
        runtime = _PATCHES.handlers.get(get_ident())
        if runtime is None or runtime.scheduler.current is None:
            return real(lock, blocking, timeout)
        return runtime.locks.acquire(lock, blocking, timeout)

    return acquire


def _releasing(real: Function) -> Function:
    """Return a lock's `release`. From a real thread, it stops any run that is waiting for that lock."""

    def release(lock: object, *exception: object) -> None:
        runtime = _PATCHES.handlers.get(get_ident())
        if runtime is not None and runtime.scheduler.current is not None:
            runtime.locks.release(lock)
            return
        for each in [*_PATCHES.handlers.values()]:
            each.note_real_release(lock)
        real(lock, *exception)

    return release


def _wait_on_condition(runtime: Runtime, real: Function, condition: Any, timeout: float | None = None) -> Any:
    if runtime.locks.is_held(condition._lock):
        return runtime.locks.wait_on(condition, timeout)
    return real(condition, timeout)


def _shut_down(runtime: Runtime, real: Function, executor: Any, wait: bool = True, **options: bool) -> None:
    real(executor, wait=False)
    runtime.executors.finish(executor, wait, **options)


def _put(runtime: Runtime, real: Function, receiver: Any, *args: Any, **kwargs: Any) -> None:
    has_real_reader = not all(map(runtime.locks.is_held, [*receiver.not_empty._waiters]))
    if has_real_reader and "logging" not in packages_on(sys._getframe()):
        _refuse(_HANDOVER, runtime, lambda: None)
    real(receiver, *args, **kwargs)


def _only_on_virtual_loop(
    problem: str, runtime: Runtime, real: Function, loop: Any, *args: Any, **kw: Any
) -> Any:
    if isinstance(loop, VirtualLoop):
        return real(loop, *args, **kw)
    return _refuse(problem, runtime, real, loop, *args, **kw)


def _transports() -> Iterator[Patch]:
    for library in map(import_module, filter(find_spec, ("httpx", "httpx2"))):
        for transport, name, send in (
            (library.HTTPTransport, "handle_request", httpx_transport.send_blocking),
            (library.AsyncHTTPTransport, "handle_async_request", httpx_transport.send_async),
        ):
            yield _PATCHES.attribute(transport, name, partial(_send, send, library))
        yield _PATCHES.attribute(library._transports.default, "create_ssl_context", _shared_ssl_context)
        yield _PATCHES.attribute(library.Cookies, "extract_cookies", _extract_any_cookies)
    if find_spec("urllib3"):
        import urllib3

        from flowrig.clients.urllib3_transport import make_request

        yield _PATCHES.attribute(urllib3.HTTPConnectionPool, "_make_request", make_request)
        yield _PATCHES.attribute(urllib3.HTTPSConnectionPool, "_prepare_proxy", lambda *_: None)


def _send(send: Function, library: ModuleType, runtime: Runtime, _: Function, *args: Any, **kw: Any) -> Any:
    return send(library, runtime, *args, **kw)


def _extract_any_cookies(_: Runtime, real: Function, cookies: object, response: Any) -> None:
    """Skip the cookie jar if no cookie is set, since it would take a sixth of the time to find none."""
    if any(name.lower().startswith(b"set-cookie") for name, _ in response.headers.raw):
        real(cookies, response)


def _shared_ssl_context(_: Runtime, real: Function, **options: Any) -> Any:
    """Read the certificates once. For each `httpx.post`, they would cost 20 ms and most of a megabyte."""
    if options.get("verify") is True and not options.get("cert"):
        return _default_ssl_context(real, options.get("trust_env", True))
    return real(**options)


@cache
def _default_ssl_context(create: Function, trust_env: bool) -> Any:
    return create(trust_env=trust_env)


def _refuse(problem: str, runtime: Runtime, real: Function, /, *args: Any, **kwargs: Any) -> Any:
    return real(*args, **kwargs) if is_called_by_tool() else runtime.refuse(problem)


_PATCHES: Final[PatchSet[Runtime]] = PatchSet(_randomness, _concurrency, _transports)
