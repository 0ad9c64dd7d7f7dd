"""An asyncio event loop in virtual time.

It is the standard loop, run by a green thread. Where the standard loop would wait for sockets, this one
waits on the simulation's clock. A blocking call in a coroutine therefore holds up the whole loop, as it
does in production.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Final, NoReturn

from typing_extensions import override

from flowrig.clients.scheduler import GreenThread, Scheduler
from flowrig.wire.patching.clocks import RESOLUTION, micros_in
from flowrig.wire.patching.cpython import keep_for_ever

_ROUNDS_TO_UNWIND: Final = 20


class VirtualLoop(asyncio.BaseEventLoop):
    """An event loop whose time is `monotonic()`, and which calls `refuse` if asked for a socket."""

    _scheduled: list[asyncio.TimerHandle]
    _stopping: bool

    def __init__(
        self, scheduler: Scheduler, monotonic: Callable[[], float], refuse: Callable[[], NoReturn]
    ) -> None:
        self._scheduler, self._monotonic, self._refuse = scheduler, monotonic, refuse
        self._sleeper: GreenThread | None = None
        self._rounds_since_stop = 0
        self.on_close: Callable[[], object] = lambda: None
        super().__init__()
        self._selector, self._clock_resolution = self, RESOLUTION

    @override
    def time(self) -> float:
        return self._monotonic()

    def select(self, timeout: float | None) -> tuple[()]:
        """Wait until the next timer is due, or until there is something else to do."""
        if timeout == 0:
            self._rounds_since_stop += self._scheduler.is_stopped
            if self._rounds_since_stop > _ROUNDS_TO_UNWIND and not self._stopping:
                self._scheduler.exit()
            return ()
        self._sleeper = self._scheduler.current
        try:
            # The timeout that asyncio gives is a day at most, which would wake an endless sleep for ever.
            self._scheduler.wait(micros_in(self._scheduled[0].when() - self.time()) if timeout else None)
        finally:
            self._sleeper = None
        return ()

    @override
    def call_soon(self, callback: Any, *args: Any, context: Any = None) -> asyncio.Handle:  # type: ignore[override]
        if self._sleeper:
            self._write_to_self()
        return super().call_soon(callback, *args, context=context)

    @override
    async def shutdown_default_executor(self, timeout: float | None = None) -> None:
        """Do nothing, since the executor has no real threads to join."""

    @override
    def close(self) -> None:
        super().close()
        self.on_close()

    def unwind(self) -> None:
        """End every task, so that no `finally` clause is left to run later, when nothing guards it."""
        self.set_exception_handler(lambda loop, context: None)
        for _ in range(0 if self.is_running() else _ROUNDS_TO_UNWIND):
            if not (tasks := asyncio.all_tasks(self)):
                break
            for task in tasks:
                task.cancel()
            self.stop()
            with suppress(BaseException):
                self.run_forever()  # which returns after one round
        keep_for_ever(*asyncio.all_tasks(self))
        if not self.is_running():
            self.close()

    def _write_to_self(self) -> None:
        if self._sleeper:
            self._scheduler.wake(self._sleeper)
            self._sleeper = None

    def _process_events(self, events: object) -> None:
        pass

    def _use_socket(self, *args: object, **kwargs: object) -> NoReturn:
        self._refuse()

    create_connection = create_datagram_endpoint = create_unix_connection = _use_socket
    create_server = create_unix_server = connect_accepted_socket = getaddrinfo = getnameinfo = _use_socket
    sock_connect = sock_sendall = sock_sendto = sock_recv = sock_accept = _use_socket
    add_reader = add_writer = subprocess_exec = subprocess_shell = _use_socket
