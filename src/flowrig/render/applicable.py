"""What applies to a run, so that a page can leave out the rest: its figures, a wall clock, its settings."""

from collections.abc import Iterable
from math import isnan
from typing import TYPE_CHECKING, Final

from flowrig.scenario.figures import FIGURES, headline_figures
from flowrig.scenario.model import Scenario
from flowrig.scenario.routes import EXPIRE

if TYPE_CHECKING:
    from flowrig.results.result import Result

MOST_SOURCES: Final = 20
"""With more sources than this, a summary does not tell them apart."""


def applicable_figures(results: Iterable["Result"]) -> list[str]:
    """Return the figures to list: those that are above zero in some run, or that are news when zero."""
    runs = [(result, result.summary) for result in results]
    return [
        name
        for name, figure in FIGURES.items()
        if any(
            summary[name] > 0
            or (figure.headline != "if any" and not isnan(summary[name]) and can_occur(name, result))
            for result, summary in runs
        )
    ]


def applicable_headlines(results: Iterable["Result"]) -> list[str]:
    """Return the applicable figures that belong at the top of a page."""
    results = list(results)
    headlines = headline_figures(result.summary for result in results)
    return [name for name in applicable_figures(results) if name in headlines]


def can_occur(figure: str, result: "Result") -> bool:
    """Return whether the scenario has anything that could lift a figure above zero."""
    scenario = result.scenario
    endpoints = scenario.endpoints.values()
    if figure == "expired":
        return any(
            step.ends_as == "expired" if step.ends_as else _can_expire(scenario, name)
            for name, step in scenario.steps.items()
        )
    if figure == "duplicates":
        if is_recording(scenario) and all(source.fold is None for source in scenario.arrivals):
            return False  # each call is a token of its own
        return bool(result.clients) or not all(step.is_repeatable for step in endpoints)
    if figure in ("errored", "calls", "calls_per_token", "backlog_max"):
        return bool(endpoints)
    # A recording without durations takes no time at all.
    return (
        FIGURES[figure].group != "duration"
        or not is_recording(scenario)
        or result.summary["duration_max"] > 0
    )


def _can_expire(scenario: Scenario, step: str) -> bool:
    return any(EXPIRE in scenario.flow.exits(step, route) for route in scenario.flow.routes(step))


def is_recording(scenario: Scenario) -> bool:
    """Return whether a scenario only plays a recording back, so that its action table is not the client's."""
    answers = [target.recorded for target in scenario.targets.values()]
    return bool(answers) and all(each and each.by == "attempt" and each.own_timeouts for each in answers)


def has_wall_clock(scenario: Scenario) -> bool:
    """Return whether a scenario sets `start`. If not, moments are told as the time since the start."""
    return bool(scenario.start != Scenario.model_fields["start"].default)
