"""What an experiment runs: one scenario, or each model that explains a recording."""

import math
import os
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Final, Self

from flowrig.calibration.subjects import Subject, is_recording, scenarios_of
from flowrig.clients.functions import ClientsLike, with_clients, workers_for
from flowrig.core.errors import InputError, Problem
from flowrig.experiments.execution.workers import Workers
from flowrig.experiments.measuring import seeds_for
from flowrig.results.result import Result
from flowrig.runner import run
from flowrig.scenario.model import Scenario

_RUNS_OF_A_MODEL: Final = 3
_PASSING_REFUSALS: Final = (408, 429, 499)
_DEVIATIONS_ALLOWED: Final = 5


@dataclass(frozen=True)
class Models:
    """The scenarios that an answer has to hold for, the likeliest first."""

    scenarios: tuple[Scenario, ...]
    recording: str | None = None
    """What a command calls the recording that they explain, if they come from one."""
    changes: Mapping[str, object] = field(default_factory=dict)
    """The settings that were changed since they were loaded."""
    ranks: tuple[int, ...] = ()
    """Where each stood among all the recording's models, if some were left out."""

    @classmethod
    def of(
        cls,
        subject: Subject,
        *,
        changes: Mapping[str, object] | None = None,
        seed: int | None = None,
        expect: str | Sequence[str] | None = None,
        runs: int | None = None,
        clients: ClientsLike | None = None,
    ) -> Self:
        """Load what a user gave, with these settings in place of its own."""
        options = {"expect": [expect] if isinstance(expect, str) else expect, "runs": runs}
        given = {path: value for path, value in options.items() if value is not None}
        recording = _recording_name(subject)
        models = cls(tuple(scenarios_of(subject)), recording).replace({**(changes or {}), **given})
        seeded = tuple(each.with_seed(seed) for each in models.scenarios)
        return replace(models, scenarios=seeded).with_clients(clients)

    @property
    def best(self) -> Scenario:
        """The scenario, or the model that explains the recording best."""
        return self.scenarios[0]

    def planned_runs(self, runs: int | None, usual: int = 1) -> dict[int, int]:
        """Return the position of the model that each seed is run on. The models take turns.

        There are `usual` runs, and a few of each model, unless `runs` or the scenario asks for a number.
        """
        count = len(self.scenarios)
        if runs is None and self.best.runs == 1:
            runs = usual if count == 1 else count * max(_RUNS_OF_A_MODEL, -(-usual // count))
        seeds = seeds_for(self.best, runs)
        return {seeds[0] + number: number % count for number in range(max(len(seeds), count))}

    def workers(
        self, count: int | None, executor: Executor | None = None, dask: Any = None, *, progress: bool
    ) -> Workers:
        """Return the place for these models' runs. Code that no other process can import stays here."""
        return Workers(workers_for(self.best, count, executor, dask), executor, dask, progress=progress)

    def with_default_expectation(self) -> Self:
        """Return a copy that expects no loss, if these are a recording's models and nothing else is expected.

        It allows for the requests that the service refuses for good, which no setting can save.
        """
        if self.recording is None or self.best.expect:
            return self
        refused = 0
        for scenario in self.scenarios:
            calls = run(scenario).attempts
            is_refusal = calls["status"].between(400, 499) & ~calls["status"].isin(_PASSING_REFUSALS)
            refused = max(refused, calls["token"][is_refusal.fillna(False)].nunique())
        allowed = math.ceil(refused + _DEVIATIONS_ALLOWED * math.sqrt(refused))
        return self.replace({"expect": [f"errored <= {allowed}" if allowed else "errored == 0"]})

    def only(self, positions: Sequence[int]) -> Self:
        """Return a copy with just these of a recording's models."""
        return replace(self, scenarios=tuple(self.scenarios[at] for at in positions), ranks=tuple(positions))

    def with_clients(self, clients: ClientsLike | None) -> Self:
        """Return a copy in which these functions make their steps' calls."""
        return replace(self, scenarios=tuple(with_clients(each, clients) for each in self.scenarios))

    def replace(self, changes: Mapping[str, object]) -> Self:
        """Return a copy with these settings changed in every scenario."""
        if not changes:
            return self
        scenarios = tuple(each.replace(changes) for each in self.scenarios)
        return replace(self, scenarios=scenarios, changes={**self.changes, **changes})


def _recording_name(subject: object) -> str | None:
    """Return what a command calls a recording, or None for a scenario. Raise InputError for a result."""
    if isinstance(subject, Result):
        raise InputError(
            "an experiment makes its own runs, so give the result's .scenario and not the result"
        )
    if not isinstance(subject, str | os.PathLike):
        return None if isinstance(subject, Scenario | Mapping) else "RECORDING"
    if Path(subject).is_dir():
        message = "is a folder; an experiment makes its own runs, so name a scenario file or a recording"
        raise InputError(Problem(message, file=str(subject)))
    return str(subject) if is_recording(Path(subject)) else None
