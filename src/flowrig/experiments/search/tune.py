"""Finds the cheapest settings that meet a scenario's expectations."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any, Final

from flowrig.calibration.subjects import Subject
from flowrig.clients.functions import ClientsLike, check_varied
from flowrig.core.errors import FlowrigError, InputError, Problem, quote
from flowrig.experiments.execution.workers import Workers
from flowrig.experiments.measuring import FigureName, names_of
from flowrig.experiments.models import Models
from flowrig.experiments.search.cases import Case
from flowrig.experiments.search.optimizer import Optimizer, Point, Score
from flowrig.experiments.search.space import Space
from flowrig.experiments.search.trials import Trial, TrialPlan, pricing_runs
from flowrig.experiments.search.tuning import FinalPrices, Tuning
from flowrig.runner import run

_MOST_TRIALS: Final = 300
_FEWEST_TRIALS: Final = 100
_REFUTATIONS_KEPT: Final = 8
_FINALISTS: Final = 8
_CLOSE: Final = 0.05
"""A finalist costs at most this share more than the cheapest."""
_FINER: Final = 4
"""A finalist is priced on this many times the runs."""
_FINAL_ROUND: Final = 1_001
_REPORTED_ROUND: Final = 1_002
"""The numbers of these two rounds give them seeds that no round of the search has."""


def tune(
    scenario: Subject,
    vary: Mapping[str, object] | None = None,
    *,
    minimize: str = "calls",
    expect: str | Sequence[str] | None = None,
    move_outages: bool = True,
    max_trials: int | None = None,
    runs: int | None = None,
    seed: int | None = None,
    clients: ClientsLike | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    dask: Any = None,
    progress: bool = True,
) -> Tuning:
    """Find the settings that meet a scenario's `expect` at the lowest cost, wherever its outages fall.

    The answer is confirmed on seeds that the search did not use. Of equally cheap settings, those nearest
    to the scenario's own win. Ctrl-C returns the trials so far, with `interrupted` set.

    Args:
        scenario: A scenario, as for `flowrig.run`; or a recording or a fit, whose models then all count.
        vary: The values to try by each setting's path, as a list or as a range such as `"1m..30m"`. The
            default is the retries, delay and backoff of each row that an answer can reach.
        minimize: The figure whose mean is the cost. For `completed` and `completed_rate`, more is cheaper.
        expect: Expectations in place of the scenario's own.
        move_outages: False leaves each outage where it is written, as for a planned maintenance window.
        max_trials: The most combinations to try. The default is from 100 to 300, by the size of the grid.
        runs: How many runs a limit on a mean is judged on, in place of the scenario's `runs`.
        seed: The first seed, in place of the scenario's own.
        clients: By an endpoint step's name, your own function that makes its calls, as for `flowrig.run`.
        workers: The most processes to use. The default is one for each core.
        executor: A `concurrent.futures` executor to use in their place, which is left open.
        dask: A `distributed.Client`, or its scheduler's address, on which to do the runs.
        progress: Whether to show a progress bar once the work has taken half a second.

    Example:
        >>> send = {"type": "endpoint", "target": "erp"}
        >>> erp = {"outages": [{"from": "20m", "for": "10m"}]}
        >>> arrivals = {"every": "50s", "for": "1h"}
        >>> scenario = {"arrivals": arrivals, "steps": {"send": send}, "targets": {"erp": erp}}
        >>> vary = {"steps.send.actions.502-504.retries": "1..15"}
        >>> flowrig.tune(scenario, vary, expect="errored == 0").settings
        {'steps.send.actions.502-504.retries': 11}
    """
    models = Models.of(scenario, clients=clients, seed=seed, expect=expect, runs=runs)
    with models.workers(workers, executor, dask, progress=progress) as pool:
        return tune_models(
            models, vary, pool, minimize=minimize, move_outages=move_outages, max_trials=max_trials
        )


def tune_models(
    models: Models,
    vary: Mapping[str, object] | None,
    workers: Workers,
    *,
    minimize: str,
    move_outages: bool,
    max_trials: int | None,
) -> Tuning:
    """Do what `tune` does, for models that are loaded and on workers that are open."""
    check_varied(models.best, vary or ())
    with InputError.about("minimize"):
        minimized = FigureName.parse(minimize, models.best)
    counts_losses = minimized.kind.is_loss or minimized.kind.better == "higher"
    models = models if counts_losses else models.with_default_expectation()
    if not (models.best.expect or counts_losses):
        message = "nothing is expected, so losing every token would be cheapest; add expect: [errored == 0]"
        raise models.best.error(("expect",), message)
    if max_trials is not None and max_trials < 1:
        raise InputError(Problem(f"{quote(max_trials)} is too few; write 1 or more", "max_trials"))
    space = Space.of(models.scenarios, vary)
    budget = max_trials or max(_FEWEST_TRIALS, min(_MOST_TRIALS, space.size // 11))
    return _Search(models, space, minimized, workers, budget, move_outages=move_outages).result()


class _Search:
    def __init__(
        self,
        models: Models,
        space: Space,
        minimized: FigureName,
        workers: Workers,
        budget: int,
        *,
        move_outages: bool,
    ) -> None:
        self._models, self._space, self._workers, self._budget = models, space, workers, budget
        self._calls = run(models.best, seed=models.best.seed).summary["calls"]
        runs = pricing_runs(models, self._calls, 0, move_outages=move_outages)
        self._plan = TrialPlan(names_of(models.best, more=[minimized]), minimized, runs, move_outages)
        self._optimizer = Optimizer(space.shape, space.start, models.best.seed)
        self._trials: dict[Point, Trial] = {}
        self._checked: set[Point] = set()
        self._refutations: list[Case] = []
        self._finer_costs: dict[Point, float] = {}

    def result(self) -> Tuning:
        chosen, prices = None, None
        try:
            chosen = self._confirmed()
            prices = self._compare_with_today(chosen or self._best())
        except KeyboardInterrupt:
            if not self._trials:
                raise
        point = chosen or self._best()
        return Tuning(
            self._models, self._space, self._plan, self._trials, point, prices, found=chosen is not None
        )

    def _confirmed(self) -> Point | None:
        """Search until the winner holds in a round on new seeds, or nothing is left that could."""
        for round_number in count(1):
            self._explore()
            if (winner := self._winner()) is None or not self._refute(winner, round_number):
                break
        return winner

    def _winner(self) -> Point | None:
        """Return the best of the few cheapest, priced on more runs, since a few runs can misorder them."""
        scores = self._scores()
        by_cost: dict[float, Point] = {}
        for point in sorted((each for each in scores if not scores[each].shortfall), key=scores.__getitem__):
            by_cost.setdefault(scores[point].cost, point)
        lowest = min(by_cost, default=0)
        close = [point for cost, point in by_cost.items() if cost <= lowest + abs(lowest) * _CLOSE]
        finalists = close[:_FINALISTS]
        if len(finalists) < 2:
            return next(iter(by_cost.values()), None)
        plan = self._finer_plan(_FINAL_ROUND)
        new = [each for each in finalists if each not in self._finer_costs]
        prices = self._workers.values([partial(plan.price, self._changed(each)) for each in new])
        self._finer_costs |= dict(zip(new, map(plan.cost, prices), strict=True))
        return min(finalists, key=lambda point: (self._finer_costs[point], scores[point].distance))

    def _finer_plan(self, round_number: int) -> TrialPlan:
        moves = self._plan.move_outages
        return replace(
            self._plan,
            runs=pricing_runs(self._models, self._calls, round_number, move_outages=moves, times=_FINER),
        )

    def _changed(self, point: Point) -> Models:
        return self._models.replace(self._space.settings(point))

    def _explore(self) -> None:
        while batch := self._optimizer.next_batch(self._scores())[: self._budget - len(self._trials)]:
            self._price(batch)
            # Only the best so far is put to the hard cases, since the search goes on from it.
            while not self._trials[best := self._best()].shortfall and best not in self._checked:
                self._checked.add(best)
                self._refute(best, 0)

    def _price(self, batch: list[Point]) -> None:
        jobs = [partial(_price, self._plan, self._models, self._space.settings(each)) for each in batch]
        finished: dict[int, Trial | FlowrigError] = {}
        try:
            self._workers.run(jobs, finished, self._calls * len(self._plan.runs), unit="trial")
        finally:
            for at, outcome in sorted(finished.items()):
                self._trials[batch[at]] = outcome if isinstance(outcome, Trial) else Trial(error=str(outcome))
        errors = [each for _, each in sorted(finished.items()) if isinstance(each, FlowrigError)]
        # A lost worker says nothing about its settings, and if none is valid the path is probably wrong.
        if lost := [each for each in errors if not isinstance(each, InputError)]:
            raise lost[0]
        if all(each.error for each in self._trials.values()):
            raise errors[0]

    def _refute(self, point: Point, round_number: int) -> bool:
        """Return whether a round of cases breaks a point. A case that does is put to later points first."""
        changed = self._changed(point)
        job = partial(self._plan.check, changed, round_number, self._refutations[:_REFUTATIONS_KEPT])
        (failure,) = self._workers.values([job])
        if failure is not None:
            self._trials[point] = self._trials[point].failed_by(failure, changed.best)
            self._refutations = [failure.case, *(case for case in self._refutations if case != failure.case)]
        return failure is not None

    def _scores(self) -> dict[Point, Score]:
        return {
            point: Score(trial.shortfall, self._plan.cost(trial), self._optimizer.distance(point))
            for point, trial in self._trials.items()
        }

    def _best(self) -> Point:
        scores = self._scores()
        return min(scores, key=scores.__getitem__)

    def _compare_with_today(self, point: Point) -> FinalPrices:
        """Price both on new seeds, since the winner of many trials owes some of its lead to chance."""
        plan, changed = self._finer_plan(_REPORTED_ROUND), self._changed(point)
        jobs = [
            partial(self._plan.price_and_check, self._models),
            partial(plan.price, self._models),
            partial(plan.price, changed),
        ]
        return FinalPrices(*self._workers.values(jobs))


def _price(plan: TrialPlan, models: Models, settings: Mapping[str, object]) -> Trial:
    return plan.price(models.replace(settings))
