"""Finds values that flowrig can simulate but that Questetra cannot be set to."""

from collections.abc import Iterator

from flowrig.checks.lint.findings import Finding
from flowrig.scenario.model import Scenario


def out_of_range(scenario: Scenario) -> Iterator[Finding]:
    """Warn of each receive step's setting that is outside Questetra's range.

    Business Central's limits hold only under that `platform`, where loading already refuses a breach.
    """
    for name, step in scenario.receivers.items():
        for where, message in step.vendor_mistakes():
            yield Finding("vendor-range", "warning", scenario.problem(("steps", name, *where), message))
