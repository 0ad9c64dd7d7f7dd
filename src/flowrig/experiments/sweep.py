"""Runs every combination of some settings, and tabulates the runs."""

import itertools
import logging
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field
from functools import partial
from statistics import fmean
from typing import Any, Final

import pandas as pd

from flowrig.calibration.subjects import Subject
from flowrig.clients.functions import ClientsLike, check_varied
from flowrig.core.dtypes import TEXT
from flowrig.core.errors import FlowrigError, InputError, Problem, ScenarioError, quote
from flowrig.core.text import counted, printable
from flowrig.experiments.execution.workers import Job, Workers
from flowrig.experiments.judging import judge_sample
from flowrig.experiments.labels import label_of, masked_labels
from flowrig.experiments.measuring import FigureName, Figures, Sample, jobs_for, names_of, planned_tokens
from flowrig.experiments.models import Models
from flowrig.experiments.search.cases import run_case
from flowrig.experiments.search.commands import reproduce
from flowrig.experiments.search.placements import has_disruptions, moved_cases
from flowrig.experiments.search.ranges import is_range, values_in
from flowrig.scenario.model import Scenario

MOST_ROWS: Final = 1_000_000

_MOST_RUNS_OF_A_PLACEMENT: Final = 10

_log = logging.getLogger("flowrig")


@dataclass(eq=False)
class _Combination:
    labels: dict[str, Any]
    plan: dict[int, int]
    """The position of the model that each seed is run on."""
    models: Models | None = None
    outcomes: dict[int, Figures | FlowrigError] = field(default_factory=dict)

    @property
    def errors(self) -> list[FlowrigError]:
        return [outcome for outcome in self.outcomes.values() if isinstance(outcome, FlowrigError)]

    @property
    def sample(self) -> Sample | None:
        """Its runs, if all of them were done, since fewer could pass by chance."""
        runs = {seed: outcome for seed, outcome in self.outcomes.items() if isinstance(outcome, dict)}
        return Sample(runs) if len(runs) == len(self.plan) else None

    def jobs(self, more: list[FigureName]) -> Iterator[tuple[int, Job[Figures]]]:
        if self.models:
            names = names_of(self.models.best, more=more)
            for seed, model in self.plan.items():
                yield seed, jobs_for(self.models.scenarios[model], [seed], names)[0]

    def missed(self) -> str | None:
        """Return the expectations that it does not meet under every model, or None if it cannot be judged."""
        if not (self.models and self.models.best.expect and (sample := self.sample)):
            return None
        verdicts = (
            verdict
            for model, scenario in enumerate(self.models.scenarios)
            for verdict in judge_sample(
                scenario, sample.only(seed for seed in self.plan if self.plan[seed] == model)
            )
        )
        return "; ".join(dict.fromkeys(verdict.brief for verdict in verdicts if not verdict))


def sweep(
    scenario: Subject,
    settings: Mapping[str, Iterable[object]],
    *,
    runs: int | None = None,
    seed: int | None = None,
    expect: str | Sequence[str] | None = None,
    rank_by: str | None = None,
    clients: ClientsLike | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    dask: Any = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Run every combination of some settings on the same seeds, and return a row for each run.

    A row has the settings, `seed`, the figures (times in seconds), and `error` if the run could not be
    done. It also has its combination's `meets_expect`, what that `missed`, and with `rank_by` its
    `rank`. `attrs["settings"]` lists the paths, and `attrs["lost"]` counts the runs that a dead worker or
    a lack of memory cost. Ctrl-C returns the rows that have finished, with `attrs["interrupted"]` set.
    `attrs["notes"]` has the warnings that were logged, such as that the best row fails with an outage moved.

    Args:
        scenario: A scenario, as for `flowrig.run`; or a recording or a fit, whose models then all count.
        settings: The values to try, by the path of each setting, as a list or a range such as `"1m..5m"`.
        runs: How many runs to do of each combination, in place of the scenario's `runs`.
        expect: Expectations in place of the scenario's own.
        rank_by: The figure by whose mean the combinations that meet `expect` are ranked; 1 is the best.
        seed: The first run's seed, in place of the scenario's own.
        clients: By an endpoint step's name, your own function that makes its calls, as for `flowrig.run`.
        workers: The most processes to use. The default is one for each core.
        executor: A `concurrent.futures` executor to use in their place, which is left open.
        progress: Whether to show a progress bar once the work has taken half a second.
        dask: A `distributed.Client`, or its scheduler's address, on which to do the runs.

    Example:
        >>> rows = flowrig.sweep("scenarios/order-sync.yaml", {"job_queue.every": ["1m", "5m"]}, runs=1)
        >>> rows["job_queue.every"].tolist()
        ['1m', '5m']
    """
    models = Models.of(scenario, clients=clients, seed=seed, expect=expect)
    with models.workers(workers, executor, dask, progress=progress) as pool:
        rows = sweep_models(models, settings, pool, runs=runs, rank_by=rank_by)
    for note in rows.attrs["notes"]:
        _log.warning("%s", note)
    return rows


def sweep_models(
    models: Models,
    settings: Mapping[str, Iterable[object]],
    workers: Workers,
    *,
    runs: int | None,
    rank_by: str | None,
) -> pd.DataFrame:
    """Do what `sweep` does, for models that are loaded and on workers that are open."""
    check_varied(models.best, settings)
    ranked = [] if rank_by is None else [_ranking_figure(rank_by, models.best)]
    combinations = _combinations(models, settings, runs, ranked)
    slots = [(each, seed, job) for each in combinations for seed, job in each.jobs(ranked)]
    finished: dict[int, Figures | FlowrigError] = {}
    notes, interrupted = [], False
    try:
        workers.run([job for _, _, job in slots], finished, planned_tokens(models.best))
    except KeyboardInterrupt:
        interrupted = True
        notes.append(f"Interrupted: {len(finished)} of {len(slots)} runs had finished.")
    for position, outcome in sorted(finished.items()):
        combination, seed, _ = slots[position]
        combination.outcomes[seed] = outcome
    missed = {each: each.missed() for each in combinations}
    ranks = _ranks([each for each in combinations if not missed[each]], ranked[0]) if ranked else None
    lost = sum(not isinstance(outcome, dict | InputError) for outcome in finished.values())
    if ranks and not (interrupted or lost) and (best := next(iter(ranks)).models):
        try:
            notes += workers.values([partial(_doubts_about, best)])[0]
        except KeyboardInterrupt:
            interrupted = True
        except FlowrigError as error:  # which must not cost the rows
            notes.append(f"The best combination could not be tried on other seeds and outages: {error}")
    rows = _table(
        missed, names_of(*(each.models.best for each in combinations if each.models), more=ranked), ranks
    )
    if len(models.scenarios) == 1:
        rows = rows.drop(columns="model")
    rows.attrs = {
        "settings": list(settings),
        "rank_by": rank_by,
        "interrupted": interrupted,
        "lost": lost,
        "notes": [*_errors(combinations), *notes],
    }
    return rows


def _ranking_figure(text: str, scenario: Scenario) -> FigureName:
    with InputError.about("rank_by"):
        return FigureName.parse(text, scenario)


def _combinations(
    base: Models, settings: Mapping[str, Iterable[object]], runs: int | None, ranked: list[FigureName]
) -> list[_Combination]:
    distinct = {path: _distinct(path, values) for path, values in settings.items()}
    plan = base.planned_runs(runs)
    if (rows := math.prod(map(len, distinct.values())) * len(plan)) > MOST_ROWS:
        raise InputError(f"this sweep has {rows:,} runs, past the limit of {MOST_ROWS:,}; sweep fewer values")
    choices = [
        zip(masked_labels(path, each, base.best), each.values(), strict=True)
        for path, each in distinct.items()
    ]
    combinations = []
    for chosen in itertools.product(*choices):
        each = _Combination(dict(zip(settings, (label for label, _ in chosen), strict=True)), plan)
        try:
            changed = base.replace(dict(zip(settings, (value for _, value in chosen), strict=True)))
            for name in ranked:
                _ranking_figure(str(name), changed.best)
            each.models, each.plan = changed, changed.planned_runs(runs)
        except InputError as error:
            each.outcomes = dict.fromkeys(plan, error)
        combinations.append(each)
    if not any(each.models for each in combinations):  # a wrong path, most likely
        raise combinations[0].errors[0]
    return combinations


def _distinct(path: str, values: Iterable[object]) -> dict[Any, object]:
    """Return each distinct value by its label."""
    values = values_in(path, values) if is_range(values) else values
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
        raise ScenarioError(Problem(f"give a list of values to try, not {quote(values)}", path))
    labelled = {label_of(value): value for value in itertools.islice(values, MOST_ROWS + 1)}
    if not labelled:
        raise ScenarioError(Problem("there is no value to try; give at least one", path))
    return labelled


def _errors(combinations: list[_Combination]) -> Iterator[str]:
    if bad := [each for each in combinations if each.errors]:
        where = printable(", ".join(f"{path}={label}" for path, label in bad[0].labels.items()))
        count = counted(len(bad), "combination")
        yield f"{count} could not be run (see the error column). {where}: {bad[0].errors[0]}"


def _doubts_about(models: Models) -> list[str]:
    """Return a warning if these settings meet `expect` only by where an outage falls, or by their seeds."""
    if not models.best.expect:
        return []
    if models.best.runs > _MOST_RUNS_OF_A_PLACEMENT:
        if not any(map(has_disruptions, models.scenarios)):
            return []
        models = models.replace({"runs": _MOST_RUNS_OF_A_PLACEMENT})
    for result in (run_case(models, case) for case in moved_cases(models, 0)):
        if missed := "; ".join(each.claim for each in result.missed if each.standing == "fail"):
            how = (
                "with the outage moved. flowrig tune finds settings that hold wherever it falls"
                if result.case.changes
                else "on another seed, so sweep with more runs"
            )
            return [f"The best combination misses {missed} {how}. To see it: {reproduce(models, result)}"]
    return []


def _table(
    missed: Mapping[_Combination, str | None],
    names: list[FigureName],
    ranks: Mapping[_Combination, int] | None,
) -> pd.DataFrame:
    rows = [(each, seed, outcome) for each in missed for seed, outcome in each.outcomes.items()]
    figures = [outcome if isinstance(outcome, dict) else {} for _, _, outcome in rows]
    verdicts = [missed[each] for each, _, _ in rows]
    columns: dict[str, Any] = {
        **{path: [each.labels[path] for each, _, _ in rows] for path in next(iter(missed)).labels},
        "model": [each.plan[seed] for each, seed, _ in rows],
        "seed": [seed for _, seed, _ in rows],
        **{
            str(name): [run[name.scope][name.figure] if name.scope in run else math.nan for run in figures]
            for name in names
        },
        "meets_expect": pd.array([None if text is None else not text for text in verdicts], "boolean"),
        "missed": pd.array([text or None for text in verdicts], TEXT),
    }
    if ranks is not None:
        columns["rank"] = pd.array([ranks.get(each) for each, _, _ in rows], "Int64")
    columns["error"] = pd.array([None if isinstance(run, dict) else str(run) for _, _, run in rows], TEXT)
    return pd.DataFrame(columns)


def _ranks(combinations: list[_Combination], name: FigureName) -> dict[_Combination, int]:
    """Rank the combinations from 1, the best. Of two that are equal, the one listed first ranks higher."""
    sign = -1 if name.kind.better == "higher" else 1
    means = {each: sign * fmean(sample.values(name)) for each in combinations if (sample := each.sample)}
    in_order = sorted((key for key, mean in means.items() if not math.isnan(mean)), key=means.__getitem__)
    return {key: rank for rank, key in enumerate(in_order, start=1)}
