"""Works out how long an outage one message gets through, on the retries and reschedules of its step."""

import math

from flowrig.checks.lint.bounds import Bounds, bounds_of, delays_of, longest_delay
from flowrig.core.units import Duration
from flowrig.rules.breaker import Breaker, is_failure
from flowrig.rules.codes import CIRCUIT_OPEN, TIMEOUT, Code
from flowrig.rules.retry import ActionTable, Row
from flowrig.scenario.model import Scenario
from flowrig.scenario.possible_answers import GATEWAY_TIMEOUT
from flowrig.scenario.steps import EndpointStep
from flowrig.scenario.targets import STALL, Outage


class Survival:
    """Gives, for one endpoint step, the outage that a message surely outlasts and the longest that it may.

    Times are microseconds, from the message's first call.
    """

    def __init__(self, scenario: Scenario, step: EndpointStep) -> None:
        self._step, self._table, self._queue = step, ActionTable(step.actions), scenario.job_queue
        target = scenario.targets[step.target]
        self._outages = target.outages
        self._latency, gateway = bounds_of(target.latency), target.gateway_timeout
        # How a call ends that gets no answer, and when.
        self._unanswered, self._patience = (
            (GATEWAY_TIMEOUT, gateway) if gateway and gateway < step.timeout else (TIMEOUT, step.timeout)
        )

    def answer_in(self, outage: Outage) -> int:
        """Return the answer that a call gets during an outage, as the step sees it."""
        return int(outage.status) if self._latency_in(outage).least < self._patience else self._unanswered

    def of_answer(self, code: int) -> Bounds:
        """Return the survival of an outage in which the target gives this answer at its usual speed."""
        return self.of_outage(Outage.model_construct(status=Code(code), for_=Duration(0)))

    def of_outage(self, outage: Outage) -> Bounds:
        """Return the survival of an outage of this kind, whatever its length."""
        code, latency = self.answer_in(outage), self._latency_in(outage)
        retry_after = outage.retry_after if latency.least < self._patience else None
        survives = self._until_last_call(code, latency, retry_after)
        if self._step.breaker and is_failure(code):
            survives = self._behind(self._step.breaker, code, survives, latency.most)
        if outage.status != STALL:
            return survives
        # The last call may be held until just before its timeout, if the answer still fits in.
        total, own = self._step.total_timeout or math.inf, self._latency
        held = 0 if self._step.breaker else max(0, self._patience - own.most - 1)
        return Bounds(
            max(0, min(survives.least + held, total - own.most - 1)),
            min(survives.most + max(0, self._patience - own.least - 1), total),
        )

    def longest_pause(self) -> float:
        """Return the most time between two calls that a lone message really sends in the target's outages."""
        waits = [self._longest_wait(row, None) for row in self._step.actions.values() if row.allowed]
        slowest = max((self._latency_in(outage).most for outage in self._outages), default=0)
        return max(waits, default=0) + slowest + (self._step.breaker.open if self._step.breaker else 0)

    def _latency_in(self, outage: Outage) -> Bounds:
        """Return how long a call takes to fail during an outage."""
        if outage.status in (STALL, TIMEOUT):
            return Bounds(self._patience, self._patience)
        least, most = self._latency if outage.latency is None else bounds_of(outage.latency)
        return Bounds(min(least, self._patience), min(most, self._patience))

    def _row_for(self, code: int) -> Row | None:
        """Return the row that sends a message again after this answer, if there is one."""
        found = self._table.row_for(code)
        return found[1] if found and found[1].allowed else None

    def _longest_wait(self, row: Row, retry_after: int | None) -> int:
        return longest_delay(row, retry_after) if row.action == "retry" else self._queue.every

    def _until_last_call(self, code: int, latency: Bounds, retry_after: int | None) -> Bounds:
        """Return the time from a lone message's first call to its last, if every call gets this answer."""
        if (row := self._row_for(code)) is None:
            return Bounds(0, 0)
        step, queue, repeats = self._step, self._queue, row.allowed or 0
        if row.action == "retry":
            waits = delays_of(row, retry_after)
        else:  # a first try outside a run may be rescheduled just as one starts
            waits = Bounds((repeats - (queue.first_try == "at_once")) * queue.every, repeats * queue.every)
        least = 0 if row.action == "retry" and step.budget else waits.least + repeats * latency.least
        most = waits.most + repeats * latency.most
        if step.total_timeout and step.total_timeout <= most + latency.most:
            # A call is sure to be answered in time only up to one wait and two calls before the end.
            in_time = step.total_timeout - self._longest_wait(row, retry_after) - 2 * latency.most
            return Bounds(max(0, min(least, in_time)), min(most, step.total_timeout))
        return Bounds(least, most)

    def _behind(self, breaker: Breaker, code: int, unguarded: Bounds, slowest_failure: float) -> Bounds:
        """Allow for a breaker, which other messages can open at any time.

        While it is open the retries are used up with no latency, and it can stay so after the outage.
        """
        row, open_row = self._row_for(code), self._row_for(CIRCUIT_OPEN)
        stopped = self._until_last_call(CIRCUIT_OPEN, Bounds(0, 0), None)
        if row is None or open_row is None:
            return Bounds(0, unguarded.most + stopped.most)
        # The next call after it has been open may still find a probe in flight. And one that opens on a share
        # of failures can do so on a later success, up to a wait after the outage.
        wait = max(self._longest_wait(each, None) for each in (row, open_row))
        waits = bool(self._latency.most) + (breaker.failure_rate is not None)
        stays_open = slowest_failure + breaker.open + self._latency.most + waits * wait
        most = unguarded.most
        if open_row is not row:  # each reschedule also gives the other row its retries again
            reschedules = [each.allowed or 0 for each in (row, open_row) if each.action == "reschedule"]
            most = (unguarded.most + stopped.most) * (1 + reschedules[0] if len(reschedules) == 1 else 1)
        least = max(0, min(unguarded.least, stopped.least) - stays_open)
        return Bounds(least, min(most, self._step.total_timeout or math.inf))
