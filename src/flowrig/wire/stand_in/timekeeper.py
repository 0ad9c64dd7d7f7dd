"""The stand-in's clock, which is moved by hand or follows the wall clock, and the waits on it."""

import threading
import time
from datetime import datetime
from typing import Final, NoReturn

from flowrig.core.errors import InputError, ScenarioError
from flowrig.core.units import SECOND, local_moment
from flowrig.engine.runaway import HORIZON
from flowrig.engine.simulation import Simulation
from flowrig.engine.timers import Timers
from flowrig.wire.stand_in.messages import NO_ANSWER, InboundResponse, Pending

_SEVERAL_THREADS: Final = (
    "several threads wait on the stand-in's clock, and it would add up waits that overlap in real life; "
    "run the client with flowrig.run(scenario, clients={STEP: function}), or use asyncio tasks; if the "
    "threads take turns, call advance('0s') between them from the thread that made the stand-in"
)


class Timekeeper:
    """Owns the clock and its lock. Use the simulation only within `with timekeeper:`."""

    def __init__(self, simulation: Simulation) -> None:
        self._simulation, self._clock = simulation, simulation.clock
        self.lock = threading.RLock()
        self.speed: float | None = None
        """Simulated seconds in a real one; None for a manual clock."""
        self.uses = 0
        """How often the simulation has been entered."""
        self._last_sync = 0.0
        self._broken: ScenarioError | None = None
        self._timeouts = Timers[Pending](simulation.clock, lambda pending: self.end(pending, NO_ANSWER))
        self._creator = threading.current_thread()
        self._mover: threading.Thread | None = None
        """The thread whose waits have been moving the clock."""
        self.server_thread: threading.Thread | None = None
        """The thread that serves sockets, whose waits are those of its clients."""

    def __enter__(self) -> None:
        self.lock.acquire()
        self.uses += 1
        try:
            self.advance(self._real_time_passed())
        except BaseException:
            self.lock.release()
            raise

    def __exit__(self, *error: object) -> None:
        self.lock.release()

    @property
    def now(self) -> datetime:
        """The simulated moment, in the scenario's time zone."""
        world = self._simulation.world
        return local_moment(world.epoch + self._clock.now, world.scenario.zone)

    def set_speed(self, speed: float | None) -> None:
        """Follow the wall clock at this speed from now on, or stop following it if the speed is None."""
        with self.lock:
            self.speed, self._last_sync = speed, time.perf_counter()

    def advance(self, micros: int) -> None:
        """Move the clock on by so many microseconds, and do all that is due up to and including then."""
        if self._broken:  # it stopped in mid-move, so there is no going on
            raise ScenarioError(*self._broken.problems)
        if self._clock.now + micros > HORIZON:
            raise InputError("the clock cannot go further than 500 years")
        try:
            self._simulation.advance_to(self._clock.now + micros)
        except ScenarioError as error:
            self._broken = error
            raise

    def advance_by_hand(self, micros: int) -> None:
        """Advance for the test itself, after which any one thread may take its turn at waiting."""
        if threading.current_thread() is self._creator:
            self._mover = None
            self.advance(micros)
        else:
            self.advance_for_a_wait(micros)

    def advance_for_a_wait(self, micros: int) -> None:
        """Advance because this thread waits, or raise ScenarioError if another thread's waits did so too.

        A thread that has ended counts, since it may have ended only because its waits took no real time.
        """
        thread = threading.current_thread()
        if micros and thread is not self.server_thread:
            other = None if self._mover in (thread, self._creator) else self._mover
            if other and (other.is_alive() or thread is not self._creator):
                self.stop(_SEVERAL_THREADS)
            self._mover = thread
        self.advance(micros)

    def stop(self, reason: str) -> NoReturn:
        """Raise ScenarioError now and at every later use, so that a client cannot swallow it."""
        self._broken = ScenarioError(reason)
        raise self._broken

    def settle(self) -> None:
        """Do what a request has just set off for this same instant."""
        if self._clock.next_moment() == self._clock.now:
            self.advance(0)

    def wait(self, timeout: int) -> Pending:
        """Return a pending response, which times out after `timeout` microseconds unless it is ended."""
        pending = Pending()
        self._timeouts.start(min(self._clock.now + timeout, HORIZON), pending)
        return pending

    def end(self, pending: Pending, response: InboundResponse) -> None:
        """Give a pending response its answer, and wake whoever waits for it."""
        self._timeouts.cancel(pending)
        pending.response, pending.ended = response, self._clock.now
        pending.on_end()

    def advance_until_one_ends(self, at_most: int | None = None) -> None:
        """Move the clock until a pending response has been answered or has timed out, or by `at_most`."""
        waiting, end = len(self._timeouts.running), HORIZON if at_most is None else self._clock.now + at_most
        while 0 < waiting == len(self._timeouts.running):
            moment = self._simulation.next_moment() or self._clock.now
            self.advance_for_a_wait(min(moment, end) - self._clock.now)
            if moment >= end:
                return

    def _real_time_passed(self) -> int:
        if self.speed is None:
            return 0
        before, self._last_sync = self._last_sync, time.perf_counter()
        return min(round((self._last_sync - before) * self.speed * SECOND), HORIZON - self._clock.now)
