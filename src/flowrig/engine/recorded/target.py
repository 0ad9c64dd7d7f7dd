"""A target that answers from a recording. This module brings in pandas, so it is loaded only when needed."""

from functools import lru_cache, partial
from http import HTTPStatus
from itertools import cycle

import numpy as np
from typing_extensions import override

from flowrig.engine.calls import NOT_APPLIED, Call, Reply, applied_after
from flowrig.engine.clock import NORMAL
from flowrig.engine.recorded.playback import Playback
from flowrig.engine.recorded.responses import RecordedResponses
from flowrig.engine.recorded.traces import sources_on, trace_of
from flowrig.engine.targets.modelled import ModelledTarget
from flowrig.engine.tokens import Token
from flowrig.engine.world import World
from flowrig.rules.codes import TIMEOUT
from flowrig.traffic.history import ONLY_JUST_LATE
from flowrig.traffic.trace import UNKNOWN


class RecordedTarget(ModelledTarget):
    """The recording replaces the answers alone, so outages, a rate limit and capacity can be added to it."""

    def __init__(self, world: World, name: str) -> None:
        super().__init__(world, name)
        scenario, recorded, where = world.scenario, self.settings.recorded, ("targets", name, "recorded")
        assert recorded
        self._playback = Playback.of(scenario, recorded, where)
        self._trace = trace = self._playback.trace
        if recorded.by == "time" and not trace.is_timed:
            raise scenario.error((*where, "by"), "the recording has no times; write by: attempt")
        self._own_timeouts = recorded.own_timeouts
        self._answers_timeouts = recorded.assume == "mild" and not recorded.own_timeouts
        self._limit_stands_in = bool(recorded.without and self.settings.rate_limit)
        self._codes, self._durations, self._waits = (
            trace.codes.data,
            trace.durations.data,
            trace.retry_afters.data,
        )
        self._as_in = lru_cache(maxsize=4096)(self._reply_in)
        arrivals = world.arrivals
        own = [at for at, each in sources_on(recorded, scenario).items() if trace_of(each, scenario) is trace]
        self._rows, self._arrivals = arrivals.rows_from(own).data, arrivals.moments.data
        if recorded.by == "attempt" or not trace.is_timed:
            for setting in (each for each in ("without", "assume") if getattr(recorded, each)):
                raise scenario.error((*where, setting), "this goes with by: time only; remove it")
            self._in_turn = cycle(trace.messages.first_calls.data)
            self._row_by_request: dict[int, int] = {}
            self.respond = self._by_attempt
        else:
            passed_over = np.isin(trace.codes, recorded.without or ())
            if passed_over.all():
                raise scenario.error((*where, "without"), "the recording has no other answer; remove this")
            self._responses = RecordedResponses(trace, passed_over, recorded.assume)
            self._draw = world.streams.fraction(f"targets.{name}.recorded")
            self.respond = self._by_time

    @override
    def receive(self, call: Call) -> bool:
        # A limit that stands for recorded answers was not met during the recorded outages either.
        if self._limit_stands_in and self._responses.is_down(self._playback.on_trace(self._clock.now)):
            return self._give(call, self.respond(call))
        return super().receive(call)

    def _own_row(self, token: Token) -> int | None:
        """Return the recorded call that a token arrived as. One that a stand-in let in has none."""
        index = token.number - 1
        if index < len(self._rows) and self._rows[index] >= 0 and self._arrivals[index] == token.arrived:
            return self._rows[index]
        return None

    def _by_time(self, call: Call) -> Reply:
        token, moment = call.token, self._playback.on_trace(self._clock.now)
        draw = partial(self._draw, call.key)
        if (row := self._own_row(token)) is None:
            return self._as_in(self._responses.for_unrecorded(moment, draw))
        if self._clock.now == token.arrived:  # exactly, whatever rounding a speed has brought
            moment = int(self._trace.starts[row])
        return self._as_in(self._responses.for_message(row, call.attempt - 1, moment, draw))

    def _by_attempt(self, call: Call) -> Reply:
        row = self._own_row(call.token)
        if row is None and (row := self._row_by_request.get(call.message.request)) is None:
            row = self._row_by_request[call.message.request] = next(self._in_turn)
        if call.attempt > 1:
            row = self._trace.messages.from_call(row)[: call.attempt][-1]
        return self._as_in(row)

    def _reply_in(self, row: int) -> Reply:
        code, duration, wait = self._codes[row], self._durations[row], self._waits[row]
        if code == TIMEOUT and duration > 0 and self._answers_timeouts:
            code, duration = HTTPStatus.OK.value, round(duration * ONLY_JUST_LATE)
        latency = self.latency if duration == UNKNOWN else lambda key: duration
        applied = NOT_APPLIED if self._trace.turned_away[row] else applied_after(code)
        return Reply(code, applied, latency, None if wait == UNKNOWN else wait)

    def _give(self, call: Call, reply: Reply) -> bool:
        if reply.code == TIMEOUT and self._own_timeouts and not reply.cause:
            done = self._clock.now + reply.latency(call.key)
            if done < call.gives_up:
                call.reply = reply
                self._clock.at(done, NORMAL, self._apply_and_answer, call)
                return True
        return super()._give(call, reply)
