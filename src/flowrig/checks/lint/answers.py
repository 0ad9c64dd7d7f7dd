"""Works out what a target's answers do, and where each takes a message."""

from collections.abc import Iterable

from flowrig.rules.codes import FAULT_NAMES, Code
from flowrig.scenario.model import Scenario
from flowrig.scenario.possible_answers import answers_of
from flowrig.scenario.targets import Target


def applied_codes(target: Target) -> set[int]:
    """Return the answers after which the scenario says that the work is done."""
    return {answer.status for answer in answers_of(target) if answer.is_applied}


def is_routed(scenario: Scenario, name: str, code: int) -> bool:
    """Return whether a message that fails on this answer takes a route, and so is no errored task."""
    flow = scenario.flow
    if code in scenario.endpoint(name).routes_by_answer():
        return True
    return any("on_error" in flow.routes(each) for each in (name, *flow.positions[name].blocks))


def listed_codes(codes: Iterable[int], last: str = "and") -> str:
    """Return codes as a phrase, with the statuses first."""
    *others, final = (str(Code(code)) for code in sorted(codes, key=lambda code: (code in FAULT_NAMES, code)))
    return f"{', '.join(others)} {last} {final}" if others else final
