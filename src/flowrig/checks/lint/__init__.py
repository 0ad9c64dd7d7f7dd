"""Finds the risks in a scenario without running it."""

from collections.abc import Iterable, Iterator

from flowrig.checks.lint import duplicates, endpoints, receives
from flowrig.checks.lint.data_items import unset_items
from flowrig.checks.lint.findings import RULES, Finding, Findings
from flowrig.checks.lint.loops import Loops
from flowrig.checks.lint.outages import outage_findings
from flowrig.checks.lint.upstream import Upstream
from flowrig.checks.lint.vendors import out_of_range
from flowrig.core.errors import InputError, Problem, quote, suggest
from flowrig.scenario.loading import ScenarioLike, load
from flowrig.scenario.model import Scenario

__all__ = ["Finding", "Findings", "lint"]


def lint(scenario: ScenarioLike, *, ignore: Iterable[str] = ()) -> Findings:
    """Return the risks in a scenario's settings, each with its file and line, without running it.

    Args:
        scenario: A scenario, the path of its file, or its settings as a dict.
        ignore: The names of the rules to leave out.

    Example:
        >>> findings = flowrig.lint("scenarios/order-sync.yaml")
        >>> "outage" in {finding.rule for finding in findings}
        True
    """
    ignored = [ignore] if isinstance(ignore, str) else list(ignore)
    for rule in ignored:
        if rule not in RULES:
            raise InputError(Problem(f"there is no rule {quote(rule)}; {suggest(rule, RULES)}", "ignore"))
    found = [finding for finding in _findings(load(scenario)) if finding.rule not in ignored]
    return Findings(sorted(found, key=lambda finding: finding.problem.line or 0))


def _findings(scenario: Scenario) -> Iterator[Finding]:
    paths, loops = Upstream(scenario), Loops(scenario)
    for name in scenario.steps:
        if name not in paths.reachable:
            message = "no token can get here; lead a route or a source to it, or remove it"
            yield Finding("unreachable", "warning", scenario.problem(("steps", name), message))
    for name, endpoint in scenario.endpoints.items():
        yield from endpoints.falls_through(scenario, name, endpoint)
        yield from duplicates.repeated_request(scenario, name, endpoint, loops)
        yield from duplicates.shared_key(scenario, name, endpoint)
        yield from endpoints.blocked_handler(scenario, name, endpoint)
        yield from outage_findings(scenario, name, endpoint)
    for name, receiver in scenario.receivers.items():
        yield from receives.missing_guards(scenario, name, receiver)
        yield from receives.early_callbacks(scenario, name, receiver, paths)
    for name in scenario.steps:
        yield from unset_items(scenario, name, paths)
        yield from _unused_routes(scenario, name)
    yield from out_of_range(scenario)


def _unused_routes(scenario: Scenario, name: str) -> Iterator[Finding]:
    step = scenario.steps[name]
    for limit in ("deadline", "max_visits"):
        if f"on_{limit}" in step.model_fields_set and not getattr(step, limit):
            message = f"no token takes this route, since the step has no {limit}; add one, or remove this"
            yield Finding("unreachable", "warning", scenario.problem(("steps", name, f"on_{limit}"), message))
