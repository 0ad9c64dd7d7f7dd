"""What testing one scenario file found, for the command, its reports and the pytest plugin."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from flowrig.experiments.judging import Judgement
from flowrig.render.tables import Grid


@dataclass(frozen=True)
class Check:
    """The verdict on one expectation or tolerance."""

    judgement: Judgement
    details: str = ""
    """For a failure: the seed, how to reproduce it, and a token's story."""
    is_known_failure: bool = False
    """Whether it failed, as the scenario says that it does. That does not fail the file."""


@dataclass
class FileReport:
    """What testing one scenario file found."""

    file: Path
    seeds: Sequence[int] = ()
    figures: Grid | None = None
    checks: list[Check] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    baseline: Path | None = None
    """The baseline that it was compared with, if any."""
    changed: list[str] = field(default_factory=list)
    """A line for each setting or input file that is not as it was in the baseline."""
    error: str | None = None
    """Why it could not be tested."""
    seconds: float = 0

    @classmethod
    def unfinished(cls, file: Path) -> Self:
        """Return the report that stands for a file until its test has ended."""
        return cls(file, error=f"{file}: the test was stopped before it had finished")

    @property
    def passed(self) -> bool:
        """Whether it could be tested, and every check passed or is a known failure."""
        return self.error is None and all(check.judgement or check.is_known_failure for check in self.checks)
