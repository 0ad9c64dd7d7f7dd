"""A modelled target. A request meets its outages, its rate limit, its capacity and then its answers."""

import sys
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Final, NamedTuple

from flowrig.core.units import LONGEST, SECOND
from flowrig.engine.calls import (
    APPLIED,
    CAPACITY,
    GATEWAY_TIMEOUT,
    NO_CAUSE,
    NOT_APPLIED,
    OUTAGE,
    RATE_LIMIT,
    Call,
    Reply,
)
from flowrig.engine.clock import NORMAL, WORK_DONE
from flowrig.engine.targets.episodes import Schedule, episodes_of
from flowrig.engine.targets.idempotency import AppliedRequests
from flowrig.engine.timers import Timers
from flowrig.engine.world import World
from flowrig.rules.codes import SUCCESSFUL, TIMEOUT
from flowrig.scenario.targets import STALL, Answer, Idempotency, Outage, SharedAnswer

_GATEWAY_GAVE_UP: Final = Reply(504, NOT_APPLIED, lambda key: 0, cause=GATEWAY_TIMEOUT)


class _Trouble(NamedTuple):
    """What one outage does to a request."""

    reply: Reply | None
    """This is None for a stall."""
    end: int
    meets: Callable[[int], bool] | None
    """Draws whether a message meets the outage, if not all do."""


class ModelledTarget:
    """Answers calls as a target's settings say."""

    def __init__(self, world: World, name: str) -> None:
        self._world, self._clock, self.name = world, world.clock, name
        self.settings = settings = world.scenario.targets[name]
        self.latency = world.streams.timing(f"targets.{name}.latency", settings.latency)
        self.respond: Callable[[Call], Reply] = self._scripted() if settings.script else self._at_random()
        """Gives the answer to a request that gets this far. A mock or a recording takes this part over."""
        self._when_done = self._apply_and_answer  # bound once, not for each call in flight
        self._over_limit = lru_cache(maxsize=4096)(self._told_to_wait)
        idempotency = Idempotency.model_construct() if settings.idempotent is True else settings.idempotent
        self._applied_requests = AppliedRequests(world, name, idempotency) if idempotency else None
        self._plan_episodes()
        self._limiter = settings.rate_limit and settings.rate_limit.limiter()
        self._limit_is_first = bool(settings.rate_limit and settings.rate_limit.first)
        if settings.rate_limit:
            self._refusal = self._reply(settings.rate_limit, "rate_limit", RATE_LIMIT)
        self._gateway_timeout = settings.gateway_timeout
        self._gateway = Timers(world.clock, self._give_up_at_gateway)
        self._has_front = bool(self._outages or self._limiter or self._gateway_timeout)
        self._has_servers = settings.capacity is not None
        if capacity := settings.capacity:
            self._free_servers = capacity.servers
            self._room = sys.maxsize if capacity.queue is None else capacity.queue
            self._queue: deque[Call] = deque()
            self._full = self._reply(capacity, "capacity", CAPACITY)

    def receive(self, call: Call) -> bool:
        """Take a call, and return whether an answer in time is already certain."""
        if not self._has_front:
            respond = self.respond  # as `self.respond(call)`, Python would look for a method each time
            return self._queue_up(call) if self._has_servers else self._give(call, respond(call))
        if self._gateway_timeout and self._gateway_timeout < call.timeout:
            call.timeout = self._gateway_timeout  # to the target, the gateway is the caller
            if not self._admit(call):
                self._gateway.start(call.gives_up, call)
            return True
        return self._admit(call)

    def _admit(self, call: Call, was_stalled: bool = False) -> bool:
        now, limiter = self._clock.now, self._limiter
        if limiter and self._limit_is_first and not was_stalled and (wait := limiter.wait(now)):
            return self._give(call, self._over_limit(-(-wait // SECOND)))
        for reply, end, meets in self._outages.at(now) if self._outages else ():
            if meets is None or meets(call.key):
                return self._give(call, reply) if reply else self._stall(call, end)
        if limiter and not self._limit_is_first and (wait := limiter.wait(now)):
            return self._give(call, self._over_limit(-(-wait // SECOND)))
        return self._queue_up(call) if self._has_servers else self._give(call, self.respond(call))

    def _queue_up(self, call: Call) -> bool:
        if self._free_servers:
            self._free_servers -= 1
            return self._serve(call)
        if len(self._queue) >= self._room:
            return self._give(call, self._full)
        self._queue.append(call)
        return False

    def _give(self, call: Call, reply: Reply) -> bool:
        """Answer after the latency, without holding a server."""
        call.reply = reply
        clock, latency = self._clock, reply.latency
        done = clock.now + (self._slowed_latency(call) if self._slowdowns else latency(call.key))
        if done - call.sent < call.timeout and reply.code != TIMEOUT:
            clock.at(done, NORMAL, self._when_done, call)
            return True
        if reply.applied:
            clock.at(done, WORK_DONE, self._apply, call)
        return False

    def _serve(self, call: Call) -> bool:
        call.reply = reply = self.respond(call)
        clock, latency = self._clock, reply.latency
        done = clock.now + (self._slowed_latency(call) if self._slowdowns else latency(call.key))
        clock.at(done, WORK_DONE, self._free_server, call)
        if done - call.sent < call.timeout and reply.code != TIMEOUT:
            clock.at(done, NORMAL, self._answer, call)
            return True
        return False

    def _slowed_latency(self, call: Call) -> int:
        """Return the latency under the first slowdown in force. A refusal is no work, and is not slowed."""
        assert self._slowdowns
        latency, factors = call.reply.latency(call.key), self._slowdowns.at(self._clock.now)
        return min(round(latency * factors[0]), LONGEST) if factors and not call.reply.cause else latency

    def _free_server(self, call: Call) -> None:
        if call.reply.applied:
            self._apply(call)
        if not self._queue:
            self._free_servers += 1
        elif self._serve(waiting := self._queue.popleft()) and self._gateway_timeout:
            self._gateway.cancel(waiting)

    def _apply(self, call: Call) -> None:
        (self._applied_requests or call.caller).applied(call, call.reply.applied)

    def _answer(self, call: Call) -> None:
        call.caller.answered(call, call.reply)

    def _apply_and_answer(self, call: Call) -> None:
        reply = call.reply
        if reply.applied:
            (self._applied_requests or call.caller).applied(call, reply.applied)
        call.caller.answered(call, reply)

    def _stall(self, call: Call, until: int) -> bool:
        self._clock.at(until, WORK_DONE, self._resume, call)
        return False

    def _resume(self, call: Call) -> None:
        if self._admit(call, was_stalled=True):
            self._gateway.cancel(call)

    def _give_up_at_gateway(self, call: Call) -> None:
        call.caller.answered(call, _GATEWAY_GAVE_UP)

    def _told_to_wait(self, seconds: int) -> Reply:
        """Return the rate limit's refusal. Whole seconds are all that Retry-After can carry."""
        reply = self._refusal
        return reply if reply.retry_after is not None else replace(reply, retry_after=seconds * SECOND)

    def _reply(self, answer: Answer, setting: str, cause: int = NO_CAUSE) -> Reply:
        latency = self.latency
        if answer.latency is not None:
            latency = self._world.streams.timing(f"targets.{self.name}.{setting}.latency", answer.latency)
        applied = APPLIED if answer.is_applied else NOT_APPLIED
        retry_after = None if answer.retry_after is None else int(answer.retry_after)
        body = answer.json_ or (self.settings.json_ if answer.status in SUCCESSFUL else None)
        return Reply(int(answer.status), applied, latency, retry_after, cause, body)

    def _plan_episodes(self) -> None:
        settings = self.settings
        episodes = episodes_of(self.name, settings, self._world.streams)
        outages = [
            (drawn.began, drawn.ended, self._trouble(outage, position, drawn.ended))
            for position, (outage, drawn) in enumerate(zip(settings.outages, episodes, strict=False))
        ]
        self._outages = Schedule(outages) if outages else None
        slowdowns = [(each.from_, each.end, each.factor) for each in settings.slowdowns]
        self._slowdowns = Schedule(slowdowns) if slowdowns else None
        self._world.recorder.episodes += episodes

    def _trouble(self, outage: Outage, position: int, end: int) -> _Trouble:
        reply = None if outage.status == STALL else self._reply(outage, f"outages.{position}", OUTAGE)
        if (share := outage.share) is None:
            return _Trouble(reply, end, None)
        draw = self._world.streams.fraction(f"targets.{self.name}.outages.{position}.share")
        return _Trouble(reply, end, lambda key: draw(key) < share)

    def _scripted(self) -> Callable[[Call], Reply]:
        replies = [self._reply(answer, f"script.{n}") for n, answer in enumerate(self.settings.script or ())]
        last, positions = len(replies) - 1, dict[int, int]()

        def respond(call: Call) -> Reply:
            number = call.message.execution.token.number
            position = positions.get(number, 0)
            if position < last:
                positions[number] = position + 1
            return replies[position]

        return respond

    def _at_random(self) -> Callable[[Call], Reply]:
        answers = self.settings.answers()
        replies = [self._reply(answer, f"responses.{n}") for n, (answer, _) in enumerate(answers)]
        if len(replies) == 1:
            return lambda call: replies[0]
        draw = self._world.streams.choice(f"targets.{self.name}.responses", [share for _, share in answers])
        is_lasting = [isinstance(answer, SharedAnswer) and answer.lasting for answer, _ in answers]
        if not any(is_lasting):
            return lambda call: replies[draw(call.key)]
        lasting: dict[int, Reply] = {}

        def respond(call: Call) -> Reply:
            if (key := call.key) in lasting:
                return lasting[key]
            if is_lasting[drawn := draw(key)]:
                lasting[key] = replies[drawn]
            return replies[drawn]

        return respond
