"""What all client code in one run shares: its clocks, its locks, its event loop and its executors."""

import contextvars
import sys
from types import FrameType
from typing import TYPE_CHECKING, Final, NoReturn
from weakref import WeakKeyDictionary

from typing_extensions import override

from flowrig.clients.errors import ClientError
from flowrig.clients.event_loop import VirtualLoop
from flowrig.clients.executors import Executors
from flowrig.clients.frames import UserCode, stack_from
from flowrig.clients.locks import Locks
from flowrig.clients.network_guard import NETWORK
from flowrig.clients.progress_guard import ProgressGuard
from flowrig.clients.scheduler import GreenThread, Scheduler
from flowrig.clients.waiting import Slots
from flowrig.core.errors import Problem
from flowrig.engine.world import World
from flowrig.wire.patching.clocks import VirtualClocks

if TYPE_CHECKING:
    from flowrig.clients.invocation import Invocation

_IN_FINALIZER: Final = (
    "waits or sends a request in a finalizer, such as __del__, which the garbage collector may run during "
    "any delivery; close that object in the function"
)
_REAL_SIGNAL: Final = "waits for a real thread, which is outside the simulation; do that work in the function"
_DEADLOCK: Final = "waits for a lock, an event or a queue that nothing in the run will release"

INVOCATION: Final[contextvars.ContextVar["Invocation"]] = contextvars.ContextVar("flowrig_invocation")


class Runtime:
    """The surroundings of client code during one run."""

    def __init__(self, world: World, code: UserCode) -> None:
        self.world, self.code = world, code
        self.progress = ProgressGuard(world)
        self.scheduler = Scheduler(world.clock, self._may_go_on, self._finalizer_error)
        self.clocks = _RunClocks(self)
        self.locks = Locks(self.scheduler)
        self.executors = Executors(self.scheduler)
        self.context = contextvars.copy_context()
        self.latest: Invocation | None = None
        """The invocation that began last, which stands in for code that runs outside any."""
        self.pool_waits = 0
        """How many requests have had to wait for a connection of their client's pool."""
        self._loops: dict[VirtualLoop, None] = {}
        self._main_loop: VirtualLoop | None = None
        self._pools: WeakKeyDictionary[object, Slots] = WeakKeyDictionary()

    @property
    def is_active(self) -> bool:
        """Whether client code is running, and not the engine."""
        return self.scheduler.current is not None

    @property
    def invocation(self) -> "Invocation":
        """The call of a client function to which the running code belongs."""
        invocation = INVOCATION.get(self.latest)
        assert invocation is not None
        return invocation

    @property
    def main_loop(self) -> VirtualLoop:
        """The one event loop on which every async client function runs."""
        if self._main_loop is None:
            self._main_loop = self.new_event_loop()
            self.scheduler.spawn(self._main_loop.run_forever, self.context.copy())
        return self._main_loop

    def new_event_loop(self) -> VirtualLoop:
        """Return a new event loop in virtual time."""
        loop = VirtualLoop(self.scheduler, self.clocks.monotonic, lambda: self.refuse(NETWORK))
        self._loops[loop] = None
        loop.on_close = lambda: self._loops.pop(loop, None)
        return loop

    def connections_of(self, pool: object, count: int) -> Slots:
        """Return the places of a connection pool, which has `count` of them."""
        if (slots := self._pools.get(pool)) is None:
            slots = self._pools[pool] = Slots(count)
        return slots

    def refuse(self, problem: str) -> NoReturn:
        """Stop the run because of what the running code does. `problem` goes on from "the client code"."""
        self.scheduler.fail(self.error(problem, sys._getframe(), INVOCATION.get(self.latest)))
        self.scheduler.exit()

    def error(self, problem: str, frame: FrameType | None, invocation: "Invocation | None") -> ClientError:
        """Return an error that names the user's innermost line from a frame, or else the invocation's."""
        line = self.code.first_line(stack_from(frame)) or (invocation and invocation.line())
        return ClientError(Problem(f"the client code {problem}", None, *line or ()))

    def note_real_release(self, lock: object) -> None:
        """Stop the run if a real thread is releasing a lock that a green thread waits for."""
        if self.locks.is_held(lock):
            waiting = self.locks.waiting_threads()
            if self.locks.forget(lock):
                self.scheduler.fail(self._error_in(waiting[0], _REAL_SIGNAL))

    def check_for_deadlock(self) -> None:
        """Raise ClientError if the run has ended with code waiting for a lock that nothing will release."""
        if self.progress.is_waiting_in_vain and not self.scheduler.has_timeouts:
            for thread in self.locks.waiting_threads():
                raise self._error_in(thread, _DEADLOCK)

    def close(self) -> None:
        """Unwind all client code that is still waiting, and release the locks that it holds."""
        self.scheduler.close()
        for loop in list(self._loops):
            self.scheduler.run_now(loop.unwind, self.context.copy())
        self.scheduler.collect_garbage()
        self.locks.release_all()

    def _error_in(self, thread: GreenThread, problem: str) -> ClientError:
        return self.error(problem, thread.greenlet.gr_frame, next(iter(self.progress.under_way), self.latest))

    def _finalizer_error(self) -> ClientError:
        return self.error(_IN_FINALIZER, sys._getframe(), self.latest)

    def _may_go_on(self, thread: GreenThread) -> bool:
        if problem := self.progress.count_wait():
            raise self._error_in(thread, problem)
        return not self.progress.is_over


class _RunClocks(VirtualClocks):
    """The clocks that green threads see."""

    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime.world)
        self._runtime, self._scheduler = runtime, runtime.scheduler

    @property
    @override
    def is_active(self) -> bool:
        return self._scheduler.current is not None

    @override
    def _turns(self) -> int:
        return self._scheduler.turns

    @override
    def _wait(self, micros: int) -> None:
        self._scheduler.wait(micros)

    @override
    def refuse(self, problem: str) -> NoReturn:
        self._runtime.refuse(problem)
