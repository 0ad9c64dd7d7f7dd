"""Judges one case of a search: a variation of a scenario, on some seeds, as `flowrig test` would judge it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Final

from flowrig.experiments.judging import Judgement, is_about_every_run, judge_sample
from flowrig.experiments.measuring import Figures, Sample, figures_of, names_of
from flowrig.experiments.models import Models
from flowrig.experiments.search.early_stop import run_unless_missed
from flowrig.scenario.model import Scenario

_CALLS_IN_A_ROUND: Final = 30_000
_SEEDS_IN_A_ROUND: Final = 1_000_000


@dataclass(frozen=True)
class Case:
    """One way to put a model to the test."""

    model: int
    """The position of the scenario among the models."""
    seed: int
    changes: Mapping[str, object] = field(default_factory=dict)


@dataclass(frozen=True)
class CaseResult:
    """What running a case showed. It is true if every expectation held."""

    case: Case
    sample: Sample
    missed: list[Judgement]

    def __bool__(self) -> bool:
        return not self.missed

    @property
    def claims(self) -> str:
        """The expectations that were missed, on one line."""
        return "; ".join(each.brief for each in self.missed)


def run_case(models: Models, case: Case) -> CaseResult:
    """Run a case on as many seeds as its verdict needs. Each run is whole, so its figures can be shown."""
    result = _judged(models, case, stops_early=False)
    assert result is not None
    return result


def passing(models: Models, case: Case) -> CaseResult | None:
    """Return a case's result if it holds, or else None as soon as that is certain."""
    return _judged(models, case, stops_early=True) or None


def first_failure(models: Models, cases: Iterable[Case]) -> CaseResult | None:
    """Run cases until one misses an expectation, and return that one."""
    return next((result for case in cases if not (result := run_case(models, case))), None)


def _judged(models: Models, case: Case, *, stops_early: bool) -> CaseResult | None:
    scenario = models.scenarios[case.model]
    scenario = scenario.replace(case.changes) if case.changes else scenario
    names, seeds = names_of(scenario), range(case.seed, case.seed + runs_in_a_case(scenario))
    # One run settles these, whatever the others show.
    decisive = [line for line in scenario.expect if len(seeds) == 1 or is_about_every_run(line)]
    strict = {str(line) for line in scenario.expect if is_about_every_run(line)}
    runs: dict[int, Figures] = {}
    for seed in seeds:
        if (result := run_unless_missed(scenario, seed, decisive if stops_early else ())) is None:
            return None
        runs[seed] = figures_of(result, names)
        alone = Sample({seed: runs[seed]})
        if missed := [each for each in judge_sample(scenario, alone) if not each and each.claim in strict]:
            return CaseResult(case, alone, missed)
    return CaseResult(case, Sample(runs), [each for each in judge_sample(scenario, Sample(runs)) if not each])


def runs_in_a_case(scenario: Scenario) -> int:
    """Return the scenario's `runs` if it limits a mean. Otherwise each run can be a case of its own."""
    return 1 if all(map(is_about_every_run, scenario.expect)) else scenario.runs


def cases_in_a_round(models: Models, calls: float, fewest: int, most: int) -> int:
    """Return how many cases each model gets: more if its runs, of this many calls, are small."""
    scenario, count = models.best, len(models.scenarios)
    each = runs_in_a_case(scenario)
    affordable = int(_CALLS_IN_A_ROUND // (max(calls, 1) * each * count))
    return max(fewest, min(affordable, most), scenario.runs // (each * count))


def round_seed(scenario: Scenario, number: int) -> int:
    """Return the first seed of a round of cases. Round 0 has the scenario's own, and no two share any."""
    return scenario.seed + number * _SEEDS_IN_A_ROUND
