"""The verdict on each line under `expect`, for one run."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Final

import numpy as np

from flowrig.engine.records import Records
from flowrig.scenario.expectations import Expectation
from flowrig.scenario.figures import FIGURES
from flowrig.scenario.model import Scenario

_MOST_UNFINISHED: Final = 0.05
ABOUT_PROGRESS: Final = ("unfinished", "completed", "completed_rate")


@dataclass(frozen=True)
class Verdict:
    """Whether one expectation held. As a truth value it is `passed`."""

    expectation: Expectation
    value: float
    passed: bool
    remark: str = ""

    def __bool__(self) -> bool:
        return self.passed

    @property
    def finding(self) -> str:
        """The figure that was judged, in words."""
        found = f"{self.expectation.name} is {FIGURES[self.expectation.figure].format(self.value)}"
        is_known = self.expectation.is_known_failure and not self.passed
        return "; ".join(filter(None, [found, self.remark, "a known failure" if is_known else ""]))

    def __str__(self) -> str:
        return f"{'pass' if self.passed else 'FAIL'}  {self.expectation}  ({self.finding})"


def judge(expectation: Expectation, figures: Mapping[str, float], inconclusive: str | None = None) -> Verdict:
    """Return the verdict on an expectation, given the figures of the source or step that it is about."""
    value = figures[expectation.figure]
    if not figures["tokens"]:
        return Verdict(expectation, value, False, "no token arrived, so nothing was tested")
    if inconclusive and expectation.is_met_by(value):
        return Verdict(expectation, value, False, inconclusive)
    left_out = figures["tokens"] - figures["completed"]
    is_partial = left_out and FIGURES[expectation.figure].group == "duration"
    remark = f"this leaves out {left_out:,.0f} that did not complete" if is_partial else ""
    return Verdict(expectation, value, expectation.is_met_by(value), remark)


def why_inconclusive(scenario: Scenario, records: Records, summary: Mapping[str, float]) -> str | None:
    """Return why `until` stopped a run before it had tested enough, or None if it did not.

    Whatever would go wrong later is missing from the figures, so they cannot be allowed to pass.
    """
    if scenario.until is None:
        return None
    arrived = np.bincount(records.tokens["source"], minlength=len(records.sources))
    for name in scenario.source_names:
        if not arrived[records.sources.index(name)]:
            return f"but no token of {name} had arrived by until: {scenario.until}, so it was not tested"
    is_watched = any(line.figure in ABOUT_PROGRESS for line in scenario.expect)
    if not is_watched and summary["unfinished"] > _MOST_UNFINISHED * summary["tokens"]:
        return (
            f"but {summary['unfinished']:,} of {summary['tokens']:,} tokens were unfinished at until: "
            f"{scenario.until}; run for longer, or put a limit on unfinished, completed or completed_rate"
        )
    return None
