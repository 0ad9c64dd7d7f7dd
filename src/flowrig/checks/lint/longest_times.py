"""Works out the most microseconds that a lone token can spend at a step, and in a loop of steps."""

import math
from collections.abc import Collection

from flowrig.checks.lint.bounds import bounds_of, delays_of
from flowrig.scenario.flow import walk
from flowrig.scenario.model import Scenario
from flowrig.scenario.routes import STAY
from flowrig.scenario.steps import EndpointStep
from flowrig.scenario.steps.base import Step, StepWithDeadline
from flowrig.scenario.steps.blocks import Block, ForEachStep


def starts_all_at_once(step: Step) -> bool:
    """Return whether a step is a block in which no branch or item waits for its turn."""
    return isinstance(step, Block) and not (isinstance(step, ForEachStep) and step.concurrency)


def fixed_deadline(step: Step) -> float:
    """Return the time after which a step is left, or infinity if that is never or depends on the token."""
    if isinstance(step, StepWithDeadline) and step.deadline and step.on_deadline != STAY:
        return math.inf if step.deadline.fixed_wait is None else step.deadline.fixed_wait
    return math.inf


def longest_visit(scenario: Scenario, name: str) -> float:
    """Return the longest that one visit to a step can take. A block's own steps are counted apart."""
    step = scenario.steps[name]
    if isinstance(step, EndpointStep):
        own = _longest_sending(scenario, step)
    elif starts_all_at_once(step):
        own = 0
    else:
        own = fixed_deadline(step) if step.known_timing is None else bounds_of(step.known_timing).most
    return min(
        [own, *(fixed_deadline(scenario.steps[each]) for each in scenario.flow.positions[name].blocks)]
    )


class Loop:
    """The steps through which a token can come back to one step."""

    def __init__(self, scenario: Scenario, name: str) -> None:
        self._scenario, self._flow, self._name = scenario, scenario.flow, name
        self._after = {each: self._successors(each) for each in scenario.steps}
        before: dict[str, list[str]] = {each: [] for each in scenario.steps}
        for each, places in self._after.items():
            for place in places:
                before[place].append(each)
        self._steps = walk([name], self._after.__getitem__) & walk([name], before.__getitem__)
        self._limits = {each: limit for each in self._steps if (limit := self._limit(each))}

    def most_visits(self, name: str) -> float:
        """Return how often a token can come to one of these steps, as far as `max_visits` limits that."""
        others = {each: limit for each, limit in self._limits.items() if each != name}
        by_others = math.inf if self._can_return(name, others) else 1 + sum(others.values())
        return min(self._limits.get(name, math.inf), by_others)

    def longest_time(self) -> float:
        """Return the longest from the start of the first visit to the step until the end of the last."""
        visits = self.most_visits(self._name)
        total = visits * longest_visit(self._scenario, self._name)
        for each in self._steps - {self._name}:
            if math.isfinite(total) and (time := longest_visit(self._scenario, each)):
                is_once_a_lap = not self._can_return(each, [self._name])
                total += time * (visits - 1 if is_once_a_lap else self.most_visits(each))
        return total

    def _limit(self, name: str) -> int | None:
        step = self._scenario.steps[name]
        is_counted_anew = step.visits_counted and self._flow.can_revisit(step.visits_counted.per)
        return None if is_counted_anew else step.max_visits

    def _can_return(self, name: str, used_up: Collection[str]) -> bool:
        """Return whether a token can come back to a step once those in `used_up` take no more visits."""

        def onward(each: str) -> list[str]:
            places = self._flow.exits(each, "on_max_visits") if each in used_up else self._after[each]
            return [place for place in places if place in self._steps]

        return name in walk(onward(name), onward)

    def _successors(self, name: str) -> list[str]:
        """Return the steps that can follow one. A block can be left from anywhere inside it."""
        flow = self._flow
        leaving = [
            place
            for block in flow.positions[name].blocks
            for route in flow.routes(block)
            for place in flow.exits(block, route)
        ]
        return [place for place in (*flow.exits(name), *leaving) if place in flow.steps]


def _longest_sending(scenario: Scenario, step: EndpointStep) -> float:
    """Return the longest visit to an endpoint step, with all its retries, reschedules and restarts."""
    rows, queue, restart = step.actions.values(), scenario.job_queue, scenario.restart
    pickup = step.timeout + sum(
        delays_of(row).most + (row.allowed or 0) * step.timeout for row in rows if row.action == "retry"
    )
    reschedules = sum(row.allowed or 0 for row in rows if row.action == "reschedule")
    delivery = min((reschedules + 1) * pickup + reschedules * queue.every, step.total_timeout or math.inf)
    delivery += queue.every if queue.first_try == "next_run" else 0
    if restart is None:
        return delivery
    wait: float = restart.every
    if restart.gap is not None:  # a task may be in the last batch of a round that holds every token
        tokens = sum(source.planned_tokens for source in scenario.arrivals)
        wait += tokens // restart.batch_size * (delivery + restart.gap)
    return delivery + restart.max_restarts * (wait + delivery)
