"""Finds the longest outages and the highest load that a scenario's expectations survive."""

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from functools import partial
from typing import Any, Final

from flowrig.calibration.subjects import Subject
from flowrig.clients.functions import ClientsLike
from flowrig.core.errors import FlowrigError, Problem, ScenarioError, TrafficError
from flowrig.core.units import SECOND, humanize
from flowrig.experiments.execution.workers import Workers
from flowrig.experiments.measuring import FigureName
from flowrig.experiments.models import Models
from flowrig.experiments.search.boundary import Boundary, find_boundary
from flowrig.experiments.search.cases import Case, CaseResult, run_case
from flowrig.experiments.search.commands import reproduce
from flowrig.experiments.search.limits_table import LimitRow, Limits
from flowrig.experiments.search.placements import first_calls
from flowrig.experiments.search.ranges import magnitude, values_in
from flowrig.experiments.search.stresses import (
    LOAD,
    TROUBLES,
    Load,
    MeasuredStress,
    OutageLength,
    SettingValue,
    trouble_free,
)
from flowrig.render.limits_words import amount_text
from flowrig.results.result import Result
from flowrig.runner import run
from flowrig.scenario.model import Scenario

Wanted = Mapping[tuple[str | None, str], float]
"""The targets and troubles to search, each with an amount that the search has to try exactly, or 0."""

_RUNS_IN_A_SEARCH: Final = 50
_MOST_LOST_FOR_GOOD: Final = 0.5

_log = logging.getLogger("flowrig")


class FailsWithoutTroubleError(ScenarioError):
    """The scenario misses an expectation with no outage and no extra load, so it has no limits to find."""


def limits(
    scenario: Subject,
    *,
    vary: Mapping[str, object] | None = None,
    expect: str | Sequence[str] | None = None,
    runs: int | None = None,
    seed: int | None = None,
    clients: ClientsLike | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    dask: Any = None,
    progress: bool = True,
) -> Limits:
    """Find the longest outage of each kind, and the highest load, that a scenario's `expect` survives.

    It returns a DataFrame with a row for each `target` and `trouble`. `survives` held wherever the outage
    was put, and on seeds that the search had not used; it is infinite if nothing breaks the scenario.
    `breaks` is the least that `missed` an expectation: the next value, or a tenth higher where that depends
    on chance. Their `unit` is `s` for seconds or `x` for a factor on the arrivals. `reproduce` is a command
    that shows the break. Ctrl-C returns the finished rows, with `attrs["interrupted"]` set.

    Args:
        scenario: A scenario, as for `flowrig.run`; or a recording or a fit, whose models then all count.
        vary: Settings to search instead, each by its path with a list or a range such as `"1m..30m"`.
        expect: Expectations in place of the scenario's own.
        runs: How many runs a limit on a mean is judged on, in place of the scenario's `runs`.
        seed: The first seed, in place of the scenario's own.
        clients: By an endpoint step's name, your own function that makes its calls, as for `flowrig.run`.
        workers: The most processes to use. The default is one for each core.
        executor: A `concurrent.futures` executor to use in their place, which is left open.
        dask: A `distributed.Client`, or its scheduler's address, on which to do the runs.
        progress: Whether to show a progress bar once the work has taken half a second.

    Example:
        >>> row = {"action": "retry", "retries": 5, "delay": "1m"}
        >>> send = {"type": "endpoint", "target": "erp", "actions": {200: "success", 503: row}}
        >>> scenario = {"arrivals": {"at": ["0s"]}, "steps": {"send": send}, "targets": {"erp": {}}}
        >>> table = flowrig.limits(scenario, expect="errored == 0").set_index("trouble")
        >>> float(table.loc["503", "survives"])
        300.0
    """
    models = Models.of(scenario, clients=clients, seed=seed, expect=expect, runs=runs)
    with models.workers(workers, executor, dask, progress=progress) as pool:
        return setting_limits(models, vary, pool) if vary else trouble_limits(models, pool)


def all_troubles(models: Models) -> list[tuple[str | None, str]]:
    """Return each target that a step calls with each kind of outage, and then the load."""
    targets = dict.fromkeys(step.target for step in models.best.endpoints.values())
    return [*((target, trouble) for target in targets for trouble in TROUBLES), (None, LOAD)]


def trouble_limits(models: Models, workers: Workers, wanted: Wanted | None = None) -> Limits:
    """Search the limits of the `wanted` troubles, by default all."""
    models = _expecting(_without_replayed_trouble(models))
    results = []
    for model, scenario in enumerate(models.scenarios):
        results.append(result := run_case(models, Case(model, scenario.seed, trouble_free(scenario))))
        if not result:
            raise _fails_without_trouble(models, result)
    tokens = max(results[0].sample.values(FigureName(None, "tokens")))
    jobs = [
        partial(_outage_limit, models, target, trouble, required)
        if target
        else partial(_load_limit, models, tokens, required)
        for (target, trouble), required in (wanted or dict.fromkeys(all_troubles(models), 0)).items()
    ]
    return _table(models, jobs, workers, tokens)


def setting_limits(models: Models, vary: Mapping[str, object], workers: Workers) -> Limits:
    """Search the limit of each of these settings by itself."""
    models = _expecting(models)
    jobs = []
    for path, given in vary.items():
        values = values_in(path, given)
        if not all(map(magnitude, values)):
            raise ScenarioError(
                Problem("a limit needs numbers or durations; use sweep for other values", path)
            )
        for value in (values[0], values[-1]):
            models.replace({path: value})
        jobs.append(partial(_setting_limit, models, path, values))
    return _table(models, jobs, workers, 0)


def _without_replayed_trouble(models: Models) -> Models:
    """Return the models of a recording whose trouble can be removed, as they do not replay its answers."""
    if models.recording is None:
        return models
    kept = [at for at, each in enumerate(models.scenarios) if not _replays_answers(each)]
    if not kept:
        message = "only its own answers explain it, so its trouble cannot be taken out; write a scenario"
        raise TrafficError(Problem(message, file=models.recording))
    return models.only(kept)


def _replays_answers(scenario: Scenario) -> bool:
    return any(target.recorded for target in scenario.targets.values())


def _expecting(models: Models) -> Models:
    models = models.with_default_expectation()
    if not models.best.expect:
        message = "nothing is expected, so nothing could break; add a line like expect: [errored == 0]"
        raise models.best.error(("expect",), message)
    return models


def _fails_without_trouble(models: Models, result: CaseResult) -> FailsWithoutTroubleError:
    missed = result.missed[0]
    message = f"{missed.claim} fails with no trouble at all ({missed.finding}), so there is no limit to find"
    if _replays_answers(models.best):
        message += " (a recorded target keeps the trouble of its recording)"
    return FailsWithoutTroubleError(
        models.best.problem(("expect",), f"{message}; see {reproduce(models, result)}")
    )


def _table(models: Models, jobs: Sequence[Callable[[], LimitRow]], workers: Workers, tokens: float) -> Limits:
    finished: dict[int, LimitRow | FlowrigError] = {}
    try:
        # The last, which is the load's, takes longest.
        workers.run([jobs[-1], *jobs[:-1]], finished, tokens * _RUNS_IN_A_SEARCH, unit="search")
    except KeyboardInterrupt:
        _log.warning("Interrupted: %d of %d searches had finished.", len(finished), len(jobs))
    rows = []
    for _, outcome in sorted(finished.items(), key=lambda each: (each[0] - 1) % len(jobs)):
        if isinstance(outcome, FlowrigError):
            raise outcome
        rows.append(outcome)
    return Limits.of(rows, models.best.name, interrupted=len(rows) < len(jobs))


def _outage_limit(models: Models, target: str, trouble: str, required: float) -> LimitRow:
    stress = OutageLength(models, target, trouble, required)
    boundary = _above_nothing(stress)
    is_called = len(first_calls(stress.undisturbed(0, 0), target))
    notes = [] if is_called else ["No call reaches this target without other trouble."]
    if boundary.failure is not None and (lasting := _lasting_failure(stress, target, boundary)):
        notes.append(lasting)
    return _row(stress, boundary, notes)


def _load_limit(models: Models, tokens: float, required: float) -> LimitRow:
    stress = Load(models, tokens, required)
    return _row(stress, _above_nothing(stress), [])


def _above_nothing(stress: MeasuredStress) -> Boundary:
    boundary = find_boundary(stress)
    if boundary.holds < 0 and boundary.failure is not None:
        raise _fails_without_trouble(stress.models, boundary.failure)
    return boundary


def _setting_limit(models: Models, path: str, values: list[object]) -> LimitRow:
    """Search from the first value, or else from the last if the first fails."""
    for ordered in (values, values[::-1]):
        stress = SettingValue(models, path, ordered)
        if (boundary := find_boundary(stress)).holds >= 0:
            return _row(stress, boundary, [])
    return _row(stress, boundary, ["It fails at both ends of the range."])


def _row(stress: MeasuredStress, boundary: Boundary, notes: list[str]) -> LimitRow:
    level, failure = boundary.holds, boundary.failure
    survives = stress.amount(level) if level >= 0 else math.nan
    if boundary.holds_again is not None:
        again = amount_text(stress.amount(boundary.holds_again), stress.unit)
        notes.append(f"The result is not monotonic: it holds again at {again}.")
    if boundary.breaks > level + 1:
        notes.append(
            "The limit depends on chance, so the answer is 10% below the earliest break that was found. "
            f"It held in all {boundary.confirmations} further tries."
        )
    row = LimitRow(stress.target, stress.trouble, survives, math.nan, stress.unit)
    if failure is not None:
        breaks, command = stress.amount(boundary.breaks), reproduce(stress.models, failure)
        row = row._replace(breaks=breaks, missed=failure.claims, reproduce=command)
    elif stress.is_unbounded(level):
        row = row._replace(survives=math.inf, breaks=math.inf)
    else:
        notes.append("More was not tried, since the runs grow too large.")
    return row._replace(note=" ".join(notes) or None)


def _lasting_failure(stress: OutageLength, target: str, boundary: Boundary) -> str | None:
    """Return a remark if tokens that arrive long after the outage still fail, as in a metastable failure."""
    assert boundary.failure is not None
    model, broken = boundary.failure.case.model, boundary.breaks
    undisturbed = stress.undisturbed(model, 0)
    calls = first_calls(undisturbed, target)
    for level in [broken, *[rung for rung in stress.rungs if rung > broken][1:2]] if len(calls) else ():
        end = int(calls[0] + stress.amount(level) * SECOND)
        if end > (calls[0] + calls[-1]) // 2:
            break
        case = stress.case(model, undisturbed.seed, int(calls[0]), level)
        result = run(stress.models.scenarios[model].replace(case.changes), seed=case.seed)
        if _lost_at_the_end(result) - _lost_at_the_end(undisturbed) > _MOST_LOST_FOR_GOOD:
            return (
                f"The failure outlasts its cause: {humanize((calls[-1] - end) / SECOND)} after an outage of "
                f"{humanize(stress.amount(level))}, new tokens still fail."
            )
    return None


def _lost_at_the_end(result: Result) -> float:
    """Return the share of the last tenth of the tokens that errored or expired."""
    last = result.tokens["outcome"].tail(max(1, len(result.tokens) // 10))
    return float(last.isin(["errored", "expired"]).mean())
