"""Works out which answers a target can give, without running it."""

from typing import Final

from flowrig.rules.codes import Code
from flowrig.scenario.targets import STALL, Answer, Target

GATEWAY_TIMEOUT: Final = Code(504)


def answers_of(target: Target) -> list[Answer]:
    """Return every answer that the scenario gives a target."""
    gateway = target.gateway_timeout and Answer.model_construct(status=GATEWAY_TIMEOUT, applied=True)
    refusals = [*target.outages, target.rate_limit, target.capacity, gateway or None]
    usual = target.script or [answer for answer, share in target.answers() if share]
    return [answer for answer in [*refusals, *usual] if answer and str(answer.status) != STALL]
