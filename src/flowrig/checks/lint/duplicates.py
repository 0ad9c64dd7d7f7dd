"""Finds the requests that a target can apply twice, and idempotency keys that cannot prevent it."""

import math
from collections.abc import Iterator
from typing import Final

from flowrig.checks.lint.answers import applied_codes, is_routed, listed_codes
from flowrig.checks.lint.bounds import in_words
from flowrig.checks.lint.findings import Finding
from flowrig.checks.lint.longest_times import longest_visit
from flowrig.checks.lint.loops import Loops, block_exits
from flowrig.rules.codes import CONNECT_ERROR, MAY_HAVE_WORKED
from flowrig.rules.retry import RESCHEDULE, RETRY, SUCCESS, ActionTable
from flowrig.scenario.model import Scenario
from flowrig.scenario.steps import EndpointStep
from flowrig.scenario.steps.endpoint import row_route
from flowrig.scenario.targets import Idempotency
from flowrig.scenario.templates import PLACEHOLDER

_MAY_BE_APPLIED: Final = (*MAY_HAVE_WORKED, CONNECT_ERROR)  # which may be a connection that broke midway


def repeated_request(scenario: Scenario, name: str, step: EndpointStep, loops: Loops) -> Iterator[Finding]:
    """Warn of a request that is sent again when its work may be done, unless that is harmless."""
    if step.is_repeatable or scenario.targets[step.target].idempotent is True:
        return
    table = ActionTable(step.actions)
    decisions = {
        code: table.decide(code) for code in {*_MAY_BE_APPLIED, *applied_codes(scenario.targets[step.target])}
    }
    again = {code for code, decision in decisions.items() if decision in (RETRY, RESCHEDULE)}
    causes = [f"it is sent again after {listed_codes(again, 'or')}"] if again else []
    failures = {
        code for code in decisions if decisions[code] != SUCCESS and not is_routed(scenario, name, code)
    }
    restarts = scenario.restart.max_restarts if scenario.restart and failures else 0
    if restarts and failures - again:
        causes.append(f"it is restarted after {listed_codes(failures - again, 'or')}")
    visits = loops.most_visits(name) if _leads_back(scenario, name, set(decisions)) else 1
    if visits > 1:
        causes.append("a route leads back to it")
    if not causes or (remedy := _remedy(scenario, name, loops if visits > 1 else None)) is None:
        return
    risky = dict(found for code in again if (found := table.row_for(code))).values()
    retries, reschedules = (
        sum(row.allowed or 0 for row in risky if row.action == action) for action in ("retry", "reschedule")
    )
    pickups = 1 + sum(row.allowed or 0 for row in step.actions.values() if row.action == "reschedule")
    most = (pickups * retries + reschedules + 1) * (restarts + visits)
    times = "again and again" if math.isinf(most) else f"up to {most:,} times"
    message = f"one {step.method} can be applied {times}: {' and '.join(causes)}, when the work may be done"
    where = ("steps", name) if causes[0].startswith("a route") else ("steps", name, "actions")
    yield Finding(
        "repeated-post", "warning", scenario.problem(where, f"{message}; {remedy}"), {"most_applied": most}
    )


def shared_key(scenario: Scenario, name: str, step: EndpointStep) -> Iterator[Finding]:
    """Warn of an idempotency key that is the same for different requests, so that the target drops some."""
    if (found := scenario.idempotency_key(step)) is None:
        return
    setting, header, value = found
    inserted = {match[0].strip("{} ") for match in PLACEHOLDER.finditer(value)}
    needed = ["token", *(["index"] if scenario.flow.loops_around(name) else [])]
    if lacking := [f"{{{{{item}}}}}" for item in needed if item not in inserted]:
        message = f"different requests can share this key, and {step.target} then drops all but the first"
        problem = scenario.problem(
            ("steps", name, setting, header), f"{message}; put {' and '.join(lacking)} in it"
        )
        yield Finding("shared-key", "warning", problem)


def _remedy(scenario: Scenario, name: str, loops: Loops | None) -> str | None:
    """Return what would make a repeat harmless, or None if the target already spares it.

    `loops` is given if a route leads back to the step.
    """
    step = scenario.endpoint(name)
    idempotent = scenario.targets[step.target].idempotent
    if not isinstance(idempotent, Idempotency):
        return f"make {step.target} idempotent, or write repeatable: true if that is harmless"
    if idempotent.header and scenario.idempotency_key(step) is None:
        return f"send the header {idempotent.header}, by which {step.target} knows a repeat"
    if idempotent.for_ is None:
        return None
    span = loops.longest_time(name) if loops else longest_visit(scenario, name)
    if span < idempotent.for_:
        return None
    later = "at any later time" if math.isinf(span) else f"up to {in_words(span)} later"
    return f"{step.target} forgets a request after {idempotent.for_}, but a repeat can come {later}"


def _leads_back(scenario: Scenario, name: str, risky: set[int]) -> bool:
    """Return whether a token can come back after a success, or after an answer that may hide one."""
    flow, step = scenario.flow, scenario.endpoint(name)
    routes = ["next", "on_error"] + [
        row_route(codes)
        for codes, row in step.actions.items()
        if row.action == "success" or risky.intersection(codes.members)
    ]
    by_answer = step.routes_by_answer()
    routes += [by_answer[code] for code in risky & by_answer.keys()]
    settled = [codes for codes, row in step.actions.items() if row.action == "success"]
    if risky <= {code for codes in settled for code in codes.members} | by_answer.keys():
        routes.remove("on_error")
    onward = [place for route in routes for place in flow.exits(name, route)]
    return name in flow.reachable([*onward, *block_exits(flow, name)])
