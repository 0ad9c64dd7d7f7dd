"""Stops a thread from reaching the real network through Python. `seccomp` does so for code in C."""

import _socket
import _thread
import os
import socket
import ssl
import subprocess
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from types import BuiltinFunctionType, ModuleType
from typing import Final, NoReturn

from flowrig.clients.frames import is_called_by_tool
from flowrig.wire.patching import cpython
from flowrig.wire.patching.patch_set import Patch, PatchSet, Replacement

NETWORK: Final = (
    "tries to use the real network, and was stopped before anything was sent; only httpx, httpx2, requests "
    "and urllib3 reach the targets, so replace this call for the test"
)
THREAD: Final = "starts a thread, which cannot be simulated; use ThreadPoolExecutor or asyncio, which can"
_PROCESS: Final = "starts a process, which could reach the network; replace that call for the test"

_SOCKET_METHODS: Final = ("connect", "connect_ex", "listen", "send", "sendall", "sendto", "sendmsg")
_LOOKUPS: Final = ("getaddrinfo", "gethostbyname", "gethostbyname_ex", "gethostbyaddr", "getnameinfo")
_PROCESS_STARTS: Final = ("system", "fork", "forkpty", "execv", "execve", "posix_spawn", "posix_spawnp")

Refuse = Callable[[str], NoReturn]
"""Stops the calling code, given a problem that goes on from "the client code"."""


@contextmanager
def network_refused(refuse: Refuse) -> Iterator[None]:
    """Refuse the calling thread's connections and name lookups, and its writes to earlier connections."""
    with _NETWORK_PATCHES.applied(_Guard(refuse)):
        yield


@contextmanager
def spawning_refused(refuse: Refuse) -> Iterator[None]:
    """Refuse the calling thread's new processes and threads, which the guard would not cover."""
    with _SPAWNING_PATCHES.applied(_Guard(refuse)):
        yield


@dataclass(frozen=True)
class _Guard:
    refuse: Refuse

    @property
    def is_active(self) -> bool:
        return not is_called_by_tool()


def _refusal(problem: str) -> Replacement:
    return lambda guard, /, *args, **kwargs: guard.refuse(problem)


def _network() -> Iterator[Patch]:
    patches, refusal, methods = _NETWORK_PATCHES, _refusal(NETWORK), vars(_socket.socket)
    for name in filter(methods.__contains__, _SOCKET_METHODS):
        yield cpython.replaced_in_type(_socket.socket, name, patches.wrap(methods[name], refusal))
    for name in ("send", "write", "do_handshake"):
        yield patches.attribute(ssl.SSLSocket, name, refusal)
    yield patches.attribute(socket.socket, "sendfile", refusal)
    yield from _builtins(patches, _socket, _LOOKUPS, NETWORK)


def _spawning() -> Iterator[Patch]:
    builtins = partial(_builtins, _SPAWNING_PATCHES)
    yield _SPAWNING_PATCHES.attribute(subprocess.Popen, "_execute_child", _refusal(_PROCESS))
    yield from builtins(os, _PROCESS_STARTS, _PROCESS)
    yield from builtins(subprocess, ["_fork_exec"], _PROCESS)
    yield from builtins(_thread, ["start_new_thread", "start_joinable_thread"], THREAD)


def _builtins(
    patches: PatchSet[_Guard], module: ModuleType, names: Iterable[str], problem: str
) -> Iterator[Patch]:
    for name in names:
        if isinstance(getattr(module, name, None), BuiltinFunctionType):  # not every platform has each
            yield patches.builtin(module, name, _refusal(problem))


_NETWORK_PATCHES: Final[PatchSet[_Guard]] = PatchSet(_network)
_SPAWNING_PATCHES: Final[PatchSet[_Guard]] = PatchSet(_spawning)
