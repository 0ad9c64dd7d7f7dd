"""Finds the answers that an action table misses, and the work that it blocks."""

import math
from collections.abc import Iterator
from typing import Final

from flowrig.checks.lint.answers import is_routed, listed_codes
from flowrig.checks.lint.bounds import delays_of, in_words
from flowrig.checks.lint.findings import Finding
from flowrig.core.units import SECOND
from flowrig.rules.codes import CIRCUIT_OPEN, CONNECT_ERROR, FAULT_NAMES, TIMEOUT
from flowrig.rules.retry import NO_ROW, ActionTable
from flowrig.scenario.model import Scenario
from flowrig.scenario.possible_answers import answers_of
from flowrig.scenario.steps import EndpointStep

_LIKELY: Final = (408, 429, 500, 502, 503, 504, TIMEOUT, CONNECT_ERROR)


def falls_through(scenario: Scenario, name: str, step: EndpointStep) -> Iterator[Finding]:
    """Report the likely answers that match no row, and so put a message in error at once."""
    table = ActionTable(step.actions)
    given = {int(answer.status) for answer in answers_of(scenario.targets[step.target])}
    if codes := {
        code
        for code in {*_LIKELY, *given, *([CIRCUIT_OPEN] if step.breaker else [])}
        if table.decide(code) == NO_ROW
    }:
        message = (
            f"no row matches {listed_codes(codes, 'or')}, so a message that gets one is given up at once"
        )
        if codes & given:
            message += f", and {step.target} does give {listed_codes(codes & given)}"
        # That product has no rows for faults, so there is nothing to be done about those.
        is_avoidable = not scenario.platform or not codes <= FAULT_NAMES.keys()
        # An error that a route handles was thought of, unless a breaker can send every message that way.
        is_avoidable &= CIRCUIT_OPEN in codes or not is_routed(scenario, name, min(codes))
        advice = "; add a row that retries it, or one that says error" if is_avoidable else ""
        problem = scenario.problem(("steps", name, "actions"), message + advice)
        yield Finding("falls-through", "warning" if is_avoidable else "note", problem)


def blocked_handler(scenario: Scenario, name: str, step: EndpointStep) -> Iterator[Finding]:
    """Report how long one message can hold up others. It can use up every retry row in turn."""
    rows = [row for row in step.actions.values() if row.action == "retry"]
    queue, limit = scenario.job_queue, step.total_timeout or math.inf
    delays = min(sum(delays_of(row).most for row in rows), limit)
    if (held := _what_is_held(scenario, step, delays)) is None:
        return
    calls = 1 + sum(row.allowed or 0 for row in rows)
    most = min(delays + calls * step.timeout, limit)
    slow = f"its {calls:,} calls each take" if calls > 1 else "its call takes"
    message = (
        f"one message can hold {held} for {f'{in_words(delays)} of delays, and ' if delays else ''}"
        f"{in_words(most)} if {slow} up to the timeout"
    )
    if any(row.retry_after for row in rows):
        message += ", or longer if Retry-After says so"
    is_harmful = queue.workers is not None and delays > queue.every
    advice = "; reschedule instead, which lets other messages pass" if is_harmful else ""
    problem = scenario.problem(("steps", name, "actions"), message + advice)
    figures = {"delays_s": delays / SECOND, "most_s": most / SECOND}
    yield Finding("blocked-handler", "warning" if is_harmful else "note", problem, figures)


def _what_is_held(scenario: Scenario, step: EndpointStep, delays: float) -> str | None:
    """Return the words for what other messages wait for while one is in progress, or None if none waits."""
    queue = scenario.job_queue
    if queue.workers is not None:
        return "the only handler" if queue.workers == 1 else f"one of the {queue.workers:,} workers"
    if delays and step.order_by:
        return f"up the later messages with the same {step.order_by}"
    if delays and step.concurrency:
        return f"one of the step's {step.concurrency:,} places" if step.concurrency > 1 else "up the step"
    # The queue's next run waits for this one, but only a message that a run has picked up is part of it.
    is_picked_up = queue.first_try == "next_run" or any(
        row.action == "reschedule" for row in step.actions.values()
    )
    return "up the job queue's next run" if is_picked_up and delays > queue.every else None
