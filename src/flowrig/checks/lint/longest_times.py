"""Works out the most microseconds that a lone token can spend at a step."""

import math

from flowrig.checks.lint.bounds import bounds_of, delays_of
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
