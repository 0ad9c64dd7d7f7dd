"""A target's memory of the requests that it has applied, by which it spares a repeat."""

from collections.abc import Hashable

from flowrig.engine.calls import APPLIED, DONE, HARMLESS, MAYBE_APPLIED, NOT_APPLIED, Call
from flowrig.engine.world import World
from flowrig.scenario.targets import Idempotency


class AppliedRequests:
    """Applies each request once. An idempotency key counts at its own step only."""

    def __init__(self, world: World, target: str, settings: Idempotency) -> None:
        self._clock, self._warnings, self._target = world.clock, world.recorder.warnings, target
        self._header, self._kept_for = settings.header, settings.for_
        # By identity. These are apart so that what the settings do not need takes no memory.
        self._applied: dict[Hashable, int] = {}
        self._since: dict[Hashable, int] = {}
        self._first_requests: dict[Hashable, int] = {}

    def applied(self, call: Call, how: int) -> None:
        """Report to a call's caller that it was applied, unless it repeats one that already was."""
        request, now = call.message.request, self._clock.now
        if (identity := self._identity(call)) is None:
            call.caller.applied(call, how)
            return
        before = self._applied.get(identity, NOT_APPLIED)
        if self._kept_for and (not before or now - self._since[identity] >= self._kept_for):
            before, self._since[identity] = NOT_APPLIED, now
        if self._header and not before:
            self._first_requests[identity] = request
        elif self._header and self._first_requests[identity] != request:
            self._warn_of_shared_key(call)
        if before in DONE or before == how == MAYBE_APPLIED:
            return
        self._applied[identity] = how
        if before == MAYBE_APPLIED:  # now it is surely done, but once, and the earlier call counts for it
            call.caller.applied(call, APPLIED)
            how = NOT_APPLIED
        call.caller.applied(call, how)

    def _identity(self, call: Call) -> Hashable | None:
        if call.message.request == HARMLESS:
            return None
        if self._header is None:
            return call.message.request
        key = call.caller.header(call, self._header.lower())
        return (call.caller.name, key) if key else None

    def _warn_of_shared_key(self, call: Call) -> None:
        warning = (
            f"Different requests from {call.caller.name} had the same {self._header}, so {self._target} "
            "answered the later ones without doing their work."
        )
        self._warnings[warning] = None
