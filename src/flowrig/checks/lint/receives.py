"""Finds what can go wrong at a receive step."""

import math
from collections.abc import Iterator

from flowrig.checks.lint.answers import applied_codes
from flowrig.checks.lint.bounds import bounds_of, delays_of, in_words
from flowrig.checks.lint.findings import Finding
from flowrig.checks.lint.upstream import Upstream
from flowrig.core.units import SECOND
from flowrig.rules.questetra.deadline import ARRIVED, ENTERED
from flowrig.rules.questetra.receive import Form, ReceiveTask
from flowrig.rules.retry import RETRY, SUCCESS, ActionTable
from flowrig.scenario.model import Scenario
from flowrig.scenario.routes import STAY
from flowrig.scenario.steps import Callback, ReceiveStep
from flowrig.scenario.steps.blocks import ParallelStep
from flowrig.scenario.targets import STALL


def missing_guards(scenario: Scenario, name: str, step: ReceiveStep) -> Iterator[Finding]:
    """Report a receive step that may wait for ever, or that anyone may call."""
    is_unbounded = not _is_left_in_time(scenario, name)
    if is_unbounded and step.deadline is None:
        message = "there is no deadline, so a token whose request never comes waits for ever; add one"
        yield Finding("no-deadline", "warning", scenario.problem(("steps", name), message))
    elif is_unbounded and step.on_deadline == STAY:
        message = "the token stays past its deadline, so one whose request never comes waits for ever"
        yield Finding("no-deadline", "note", scenario.problem(("steps", name, "on_deadline"), message))
    if not step.api_key and not scenario.process:  # a process's own engine guards its messages
        message = "the API key is blank, so whoever reaches the URL can move a token on; write {env: NAME}"
        yield Finding("blank-key", "warning", scenario.problem(("steps", name, "api_key"), message))


def _is_left_in_time(scenario: Scenario, name: str) -> bool:
    """Return whether a block around a step ends without it, by a deadline or by enough other branches."""
    flow = scenario.flow
    waiting = [
        each
        for each, step in scenario.receivers.items()
        if "on_deadline" not in flow.routes(each) or step.on_deadline == STAY
    ]
    for depth, block in enumerate(flow.positions[name].blocks):
        step = flow.steps[block]
        if flow.routes(block).get("on_deadline", STAY) != STAY:
            return True
        paths = [(*flow.positions[each].blocks, each) for each in waiting]
        stuck = {flow.positions[path[depth + 1]].branch for path in paths if block in path}
        if isinstance(step, ParallelStep) and len(step.branches) - len(stuck) >= step.needed:
            return True
    return False


def early_callbacks(scenario: Scenario, name: str, step: ReceiveStep, paths: Upstream) -> Iterator[Finding]:
    """Warn of a callback that can come before its token and does not retry for long enough."""
    status = ReceiveTask({}).judge(True, "early", Form({}, False, (), ()), {}).status
    for position, callback in enumerate(step.callbacks):
        if callback.from_ == ENTERED or not callback.chance:
            continue
        lead = _longest_way(scenario, callback, name, paths) - bounds_of(callback.after).least
        table = ActionTable(callback.actions)
        found = table.row_for(status) if table.decide(status) == RETRY else None
        persists = delays_of(found[1]).least if found else 0
        # No retries are sure to outlast a way that can take any time, so there any delay will do.
        covered = persists + (step.buffer or 0)
        if lead <= covered or (covered and math.isinf(lead)):
            continue
        when = "before" if math.isinf(lead) else f"up to {in_words(lead)} before"
        how = f"retries for only {in_words(persists)}" if found else "does not retry"
        message = (
            f"this can come {when} its token does; it is then refused with {status}, and {how}; "
            f"give it a row for {status} that retries for long enough, or the step a buffer"
        )
        problem = scenario.problem(("steps", name, "callbacks", position), message)
        figures = {"lead_s": lead / SECOND, "retries_s": persists / SECOND}
        yield Finding("early-callback", "warning", problem, figures)


def _longest_way(scenario: Scenario, callback: Callback, goal: str, paths: Upstream) -> float:
    """Return the most microseconds from what triggers a callback until its token reaches the step."""
    if callback.from_ == ARRIVED:
        return paths.longest_way(paths.entrances, goal)
    sender = scenario.endpoint(callback.from_)
    target, table = scenario.targets[sender.target], ActionTable(sender.actions)
    can_apply_unnoticed = (
        target.recorded is not None  # it may hold anything, and is not read here
        or any(table.decide(code) != SUCCESS for code in applied_codes(target))
        or bounds_of(target.latency).most >= sender.timeout
        or any(
            outage.status == STALL and bounds_of(outage.for_).most >= sender.timeout
            for outage in target.outages
        )
    )
    flow = scenario.flow
    own, theirs = ((*flow.positions[each].blocks, each) for each in (goal, callback.from_))
    fork = next((pair for pair in zip(own, theirs, strict=False) if pair[0] != pair[1]), None)
    if fork and flow.positions[fork[0]].branch != flow.positions[fork[1]].branch:
        # The sender runs in another branch, so at worst its request is applied as the block begins.
        return paths.longest_way(flow.positions[fork[0]].blocks[-1:], goal)
    return math.inf if can_apply_unnoticed else paths.longest_way(paths.after[callback.from_], goal)
