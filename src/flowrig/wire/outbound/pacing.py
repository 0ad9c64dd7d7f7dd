"""Moving a simulation at the wall clock's pace, while its calls go to real servers.

With no call in flight nothing outside can touch the run, so it is worked out at once up to its next
live call, and only that call waits for its time. Thus no time is spent after the last one.
"""

from collections import deque
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from queue import Empty, SimpleQueue
from typing import Final

import httpx
import numpy as np

from flowrig.core.units import MILLISECOND, SECOND
from flowrig.engine.calls import MAYBE_APPLIED, Call, Reply
from flowrig.engine.clock import NORMAL, WORK_DONE
from flowrig.engine.records import Records
from flowrig.engine.runaway import HORIZON
from flowrig.engine.simulation import Simulation
from flowrig.engine.world import World
from flowrig.wire.outbound.call_log import CallLog
from flowrig.wire.outbound.caps import CallMeter
from flowrig.wire.outbound.exchange import CallInfo, Exchange, Outcome
from flowrig.wire.outbound.journal import CallJournal
from flowrig.wire.outbound.live import Live
from flowrig.wire.outbound.sockets import Senders, perform_live, wall_clock

_LONGEST_WAIT: Final = 100 * MILLISECOND


class LiveTarget:
    """Takes calls from the engine, and leaves them for the pacer to send when their time has come."""

    def __init__(self, world: World, name: str, live: Live, exchange: Exchange, pacer: "Pacer") -> None:
        self._world, self._pacer, self.exchange = world, pacer, exchange
        self.meter, self.senders = CallMeter(live), Senders(live.verify)
        self.journal = live.journal and CallJournal(live.journal)
        self.latest_sends: deque[int] = deque(maxlen=live.max_per_second)
        exchange.draw_from(world.streams)
        pacer.targets.append(self)

    def receive(self, call: Call) -> bool:
        """Queue a call for the pacer. Return False, since no answer is certain."""
        token, world = call.token, self._world
        moment = world.epoch + call.sent
        info = CallInfo(
            token.number,
            call.caller.name,
            call.attempt,
            call.message.execution.data,
            moment,
            world.scenario.zone,
            call.key,
        )
        self._pacer.unsent.append(_LiveCall(self, call, Outcome(self.exchange.request_for(info))))
        return False

    def next_slot(self) -> int:
        """Return the wall time at which `max_per_second` allows another call, however fast the run goes."""
        sends = self.latest_sends
        return sends[0] + SECOND if len(sends) == sends.maxlen else 0


@dataclass(eq=False, slots=True)
class _LiveCall:
    target: LiveTarget
    call: Call
    outcome: Outcome
    """The sender's thread fills this in."""
    lag: int = 0
    ended: int = 0
    error: Exception | None = None


class Pacer:
    """Runs a simulation against the wall clock.

    Wall times are microseconds from `wall_clock`, and the run's moment is the wall time minus `_zero`.
    """

    def __init__(self, speed: float, call_log: CallLog) -> None:
        self._speed, self._call_log = speed, call_log
        self.targets: list[LiveTarget] = []
        self.unsent: deque[_LiveCall] = deque()
        self.lag = 0
        """The furthest that any call was behind its time."""
        self.was_interrupted = False
        self._in_flight: set[_LiveCall] = set()
        self._ended: SimpleQueue[_LiveCall] = SimpleQueue()
        self._idle_since = self._next_report = 0

    def run(self, simulation: Simulation) -> None:
        """Run to the end, to `interrupt`, or to a cap, which raises OverCapError."""
        self._simulation, self._clock = simulation, simulation.clock
        self._began = self._zero = wall_clock()
        until = simulation.world.scenario.until
        end = HORIZON if until is None else int(until)
        try:
            while not self.was_interrupted and self._step(end):
                self._report_progress()
        finally:
            for target in self.targets:
                target.senders.close()
        if not self.was_interrupted:
            simulation.run()

    def interrupt(self) -> None:
        """End the run after the current event, so that its records are complete."""
        self.was_interrupted = True

    def records(self) -> Records:
        """Return the run's records, without the calls that it was stopped before sending."""
        records = self._simulation.records()
        unsent = np.isin(records.attempts["call"], [live_call.call.number for live_call in self.unsent])
        return replace(records, attempts=records.attempts[~unsent])

    def _step(self, end: int) -> bool:
        """Send a call, take in a response, or move the clock. Return whether there is more to do."""
        if self.unsent:
            self._send_when_due(self.unsent[0])
            return True
        due = self._simulation.next_moment()
        moment = end if due is None else min(due, end)
        if self._in_flight and self._wait_for_response(self._zero + moment):
            return True
        if due is None or due > end:
            return False
        self._simulation.advance_to(due)
        return True

    def _send_when_due(self, live_call: _LiveCall) -> None:
        target, call = live_call.target, live_call.call
        spare = 0 if self._in_flight else round((call.sent - self._idle_since) * (1 - 1 / self._speed))
        due = max(self._zero + call.sent - spare, target.next_slot())
        target.meter.count(call.number, call.sent, due - self._began)
        while self._wait_for_response(due):
            if self.was_interrupted:
                return
        if target.journal:
            url = target.exchange.mask(str(live_call.outcome.request.url))
            target.journal.note_sending(call.number, live_call.outcome, url)
        now = wall_clock()
        self._zero = min(self._zero, now - call.sent)  # the time that speed has saved
        self._in_flight.add(self.unsent.popleft())
        target.latest_sends.append(now)
        call.applied = MAYBE_APPLIED
        self._clock.at(call.gives_up, WORK_DONE, self._give_up, live_call)
        target.senders.submit(partial(self._perform, live_call, self._zero + call.sent))

    def _perform(self, live_call: _LiveCall, due: int, transport: httpx.BaseTransport) -> None:
        """Make the call. This runs in a sender's thread."""
        live_call.lag = wall_clock() - due
        try:
            time_left = live_call.call.timeout - live_call.lag  # nothing is sent once the run has given up
            perform_live(live_call.target.exchange, live_call.outcome, transport, time_left)
        except Exception as error:  # a fault of ours, which the run's own thread must raise
            live_call.error = error
        live_call.ended = wall_clock()
        self._ended.put(live_call)

    def _wait_for_response(self, wall_time: int) -> bool:
        """Wait until a wall time. Return True, and sooner, if a call ends or the user presses Ctrl-C."""
        while not self.was_interrupted:
            left = wall_time - wall_clock()
            with suppress(Empty):
                live_call = self._ended.get(timeout=min(max(left, 0), _LONGEST_WAIT) / SECOND)
                live_call.target.meter.in_flight.discard(live_call.call.number)  # even if the run is behind
                if live_call in self._in_flight:
                    self._clock.at(
                        max(self._clock.now, live_call.ended - self._zero), NORMAL, self._deliver, live_call
                    )
                return True
            if left <= 0:
                return False
        return True

    def _deliver(self, live_call: _LiveCall) -> None:
        if live_call not in self._in_flight:
            return
        call, outcome = live_call.call, live_call.outcome
        if live_call.error:
            raise RuntimeError("a live call failed inside flowrig") from live_call.error
        self._end(live_call, outcome)
        call.caller.answered(call, Reply(outcome.code, outcome.applied, lambda token: 0, outcome.retry_after))

    def _give_up(self, live_call: _LiveCall) -> None:
        if live_call in self._in_flight:
            outcome = copy(live_call.outcome)
            outcome.time_out()
            self._end(live_call, outcome)

    def _end(self, live_call: _LiveCall, outcome: Outcome) -> None:
        self._in_flight.remove(live_call)
        self._idle_since = self._clock.now
        self.lag = max(self.lag, live_call.lag)
        live_call.target.meter.in_flight.discard(live_call.call.number)
        self._call_log.enter(live_call.call.number, live_call.target.exchange, outcome)
        live_call.outcome.response = None  # the call stays in the event queue until its timeout
        live_call.call.caller.applied(live_call.call, outcome.applied)
        if journal := live_call.target.journal:
            journal.note_end(live_call.call.number, outcome)

    def _report_progress(self) -> None:
        if (now := wall_clock()) >= self._next_report:
            self._next_report = now + _LONGEST_WAIT
            self._clock.checkpoint()
