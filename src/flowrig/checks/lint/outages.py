"""Sets how long a step keeps trying against each outage of its target."""

from collections.abc import Iterator
from typing import NamedTuple

from flowrig.checks.lint.answers import is_routed
from flowrig.checks.lint.bounds import Bounds, bounds_of, envelope, in_words
from flowrig.checks.lint.findings import Finding, Level
from flowrig.checks.lint.longest_times import fixed_deadline
from flowrig.checks.lint.survival import Survival
from flowrig.core.units import SECOND
from flowrig.rules.codes import CIRCUIT_OPEN
from flowrig.rules.retry import SUCCESS, ActionTable
from flowrig.scenario.model import Scenario
from flowrig.scenario.routes import EXPIRE
from flowrig.scenario.steps import EndpointStep
from flowrig.scenario.targets import STALL, Outage


class _Downtime(NamedTuple):
    """An outage as one step meets it, with any others that touch it and use the same row."""

    position: int
    outage: Outage
    start: Bounds
    length: Bounds
    answer: int
    row: object
    survives: Bounds

    @property
    def latest_end(self) -> float:
        return self.start.most + self.length.most


def outage_findings(scenario: Scenario, name: str, step: EndpointStep) -> Iterator[Finding]:
    """Report what each retrying row survives, and set that against each of the target's outages."""
    survival = Survival(scenario, step)
    for codes, row in step.actions.items():
        if row.allowed and (firsts := [low for low, _ in codes.ranges if low != CIRCUIT_OPEN]):
            survives = envelope(map(survival.of_answer, firsts))
            message = f"this row outlasts {_outage_in_words(survives)}"
            if row.action == "retry" and step.budget:
                message += ", as far as the budget allows"
            if row.retry_after:
                message += ", unless Retry-After changes its delays"
            problem = scenario.problem(("steps", name, "actions", str(codes)), message)
            yield Finding("outage", "note", problem, _figures(survives))
    downtimes, pause = _downtimes(scenario, step, survival), survival.longest_pause()
    for each in downtimes:
        level, message = _judge(scenario, name, each, downtimes, pause)
        where = ("targets", step.target, "outages", each.position)
        problem = scenario.problem(where, f"{each.length} of {each.outage.status}: {message}")
        figures = {**_figures(each.survives), "outage_s": each.length.most / SECOND}
        yield Finding("outage", level, problem, figures)


def _figures(survives: Bounds) -> dict[str, float]:
    return {"least_s": survives.least / SECOND, "most_s": survives.most / SECOND}


def _outage_in_words(survives: Bounds) -> str:
    least, most = map(in_words, survives)
    if least == most:
        return f"an outage of {least}"
    return (
        f"an outage of {least}, and at best one of {most}"
        if survives.least
        else f"at best an outage of {most}"
    )


def _judge(
    scenario: Scenario, name: str, own: _Downtime, downtimes: list[_Downtime], pause: float
) -> tuple[Level, str]:
    """Return whether a message gets through an outage, and what becomes of it if it may not."""
    step, survives = scenario.endpoint(name), own.survives
    # A breaker and a total timeout count failures of every kind, and a row counts only its own.
    adding_up = [
        each
        for each in _chain(own, downtimes, pause)
        if each.row == own.row or step.breaker or step.total_timeout
    ]
    surely = min(each.survives.least for each in adding_up)
    tries = f"{name} keeps trying for only {survives}" if survives.most else f"{name} does not try again"
    if _span(adding_up) <= surely:
        for block in scenario.flow.positions[name].blocks:
            if (deadline := fixed_deadline(scenario.steps[block])) <= own.length.most:
                expires = scenario.flow.routes(block)["on_deadline"] == EXPIRE
                message = (
                    f"the deadline of {block}, {in_words(deadline)}, can pass while {name} is still trying"
                )
                return "warning" if expires else "note", message
        return "note", f"{name} outlasts it, since it keeps trying for {survives}"
    if own.length.most <= survives.least:
        message = f"{tries}, so a message that also meets the next outage may be given up"
    else:
        verb = "is" if _is_surely_too_long(own, downtimes) else "may be"
        message = f"{tries}, so a message that is sent as it begins {verb} given up"
    if is_routed(scenario, name, own.answer):
        return "note", f"{message}; a route handles that"
    if (restart := scenario.restart) and restart.max_restarts:
        # The first restart may come at once, and each further one is a period later.
        chain = _chain(own, downtimes, pause + restart.every + scenario.job_queue.every)
        least = min(each.survives.least for each in chain)
        after_it = step.breaker.open + pause if step.breaker and not least else 0
        if _span(chain) + after_it <= least + (restart.max_restarts - 1) * restart.every:
            return "note", f"{message}; restarts outlast the outage"
        message += ", and its restarts may run out too"
    return "warning", f"{message}; allow more retries or reschedules"


def _is_surely_too_long(own: _Downtime, downtimes: list[_Downtime]) -> bool:
    is_overlapped = any(
        each is not own and each.start.least < own.latest_end and own.start.least < each.latest_end
        for each in downtimes
    )
    meets_all = own.outage.share is None or own.outage.share >= 1
    return own.length.least > own.survives.most and meets_all and not is_overlapped


def _chain(first: _Downtime, downtimes: list[_Downtime], pause: float) -> list[_Downtime]:
    """Return an outage, and the later ones that a message can meet in turn if its calls are `pause` apart."""
    chain, end = [first], first.latest_end
    for each in downtimes:
        if each is not first and each.latest_end > first.start.least and each.start.least <= end + pause:
            chain.append(each)
            end = max(end, each.latest_end)
    return chain


def _span(chain: list[_Downtime]) -> float:
    """Return the most time from the start of the first outage until all are over."""
    first, *later = chain
    return max([first.length.most, *(each.latest_end - first.start.least for each in later)])


def _downtimes(scenario: Scenario, step: EndpointStep, survival: Survival) -> list[_Downtime]:
    """Return the outages that a step does not take for a success, in the order in which they can start."""
    table, outages = ActionTable(step.actions), scenario.targets[step.target].outages
    joined: list[_Downtime] = []
    for position, outage in sorted(enumerate(outages), key=lambda each: bounds_of(each[1].from_)):
        answer, start, length = survival.answer_in(outage), bounds_of(outage.from_), bounds_of(outage.for_)
        if outage.status != STALL and table.decide(answer) == SUCCESS:
            continue
        row = table.row_for(answer)
        new = _Downtime(position, outage, start, length, answer, row, survival.of_outage(outage))
        last = joined[-1] if joined else None
        if last and last.row == row and start.most <= last.start.least + last.length.least:
            together = Bounds(
                max(last.length.least, start.least + length.least - last.start.most),
                max(last.length.most, new.latest_end - last.start.least),
            )
            joined[-1] = last._replace(length=together, survives=envelope([last.survives, new.survives]))
        else:
            joined.append(new)
    return joined
