"""Compares two scenarios on common random numbers: what is better, what is worse, and for which tokens."""

import math
from collections.abc import Mapping
from concurrent.futures import Executor
from functools import cached_property, partial
from typing import TYPE_CHECKING, Final, NamedTuple

import pandas as pd

from flowrig.calibration.subjects import Subject
from flowrig.clients.functions import ClientsLike, workers_for
from flowrig.core.text import counted, printable
from flowrig.experiments.judging import judge_sample
from flowrig.experiments.measuring import (
    FigureName,
    Figures,
    Sample,
    counted_tokens,
    figures_of,
    names_of,
    planned_tokens,
)
from flowrig.experiments.models import Models
from flowrig.render.changes import changes_table
from flowrig.render.comparison_words import comparison_sentences, doubtful_among
from flowrig.render.tables import Block, Grid, as_html, as_text, averaged, seeds_in_words, signed
from flowrig.results.intervals import CONFIDENCE, Estimate
from flowrig.results.result import Result
from flowrig.runner import run
from flowrig.scenario.loading import ScenarioLike
from flowrig.scenario.model import Scenario

if TYPE_CHECKING:
    from matplotlib.axes import Axes

DEFAULT_RUNS: Final = 20

_ABSENT: Final = "absent"
_TOKENS_SHOWN: Final = 5


class _PairedRuns(NamedTuple):
    before: Figures
    after: Figures
    changed: pd.DataFrame
    has_same_arrivals: bool


class Comparison:
    """The paired differences between two scenarios, as `flowrig.compare` returns them.

    A difference is after minus before. Times are seconds.

    Attributes:
        before: The first scenario.
        after: The second scenario.
        seeds: The seeds on which both were run.
    """

    def __init__(
        self, before: Scenario, after: Scenario, pairs: Mapping[int, _PairedRuns], models: int
    ) -> None:
        self._models = models
        self.before, self.after = before, after
        self.seeds = list(pairs)
        self._pairs, self._names = pairs, _shared_names(before, after)
        self._samples = {
            "before": Sample({seed: pair.before for seed, pair in pairs.items()}),
            "after": Sample({seed: pair.after for seed, pair in pairs.items()}),
        }

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each figure: the means `before` and `after`, their `difference`, and a `verdict`.

        `low` and `high` are the difference's 95% interval. The verdict is better, worse, no difference,
        changed (for `tokens`, where neither way is better), or undefined if some run lacks the figure. It is
        lower, and not better, for a figure that may have fallen only because fewer tokens got that far.
        """
        index = pd.Index(map(str, self._names), name="figure")
        columns = ["before", "after", "difference", "low", "high", "verdict"]
        table = pd.DataFrame(map(self._row, self._names), index, columns)
        verdicts = dict(zip(index, table["verdict"], strict=True))
        fewer_arrive = verdicts["tokens"] == "changed" and table["difference"]["tokens"] < 0
        doubtful = doubtful_among(verdicts, fewer_arrive=fewer_arrive)
        return table.assign(verdict=table["verdict"].mask(index.isin(doubtful), "lower"))

    @cached_property
    def runs(self) -> pd.DataFrame:
        """A row for each run: its `side` (before or after), its `seed` and its figures."""
        sides = [
            {"side": side, "seed": self.seeds, **{str(name): sample.values(name) for name in self._names}}
            for side, sample in self._samples.items()
        ]
        return pd.concat(map(pd.DataFrame, sides), ignore_index=True)

    @cached_property
    def changed(self) -> pd.DataFrame:
        """A row for each token of each `seed` whose outcome `before` is not its outcome `after`."""
        return pd.concat([pair.changed for pair in self._pairs.values()], ignore_index=True)

    @property
    def notes(self) -> list[str]:
        """The remarks that a reader needs in order to read the table rightly."""
        notes = []
        if self._models > 1:
            notes.append(f"The runs take turns among the {self._models} models that explain the recording.")
        if len(self.seeds) == 1:
            notes.append("One run gives no interval, so a difference may be due to chance.")
        if not all(pair.has_same_arrivals for pair in self._pairs.values()):
            notes.append("The two have different arrivals, so tokens are matched by their number alone.")
        if self.table["verdict"]["completed_rate"] in ("better", "worse"):
            notes.append(
                "Durations are those of completed tokens, which are not the same ones on both sides."
            )
        return notes

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw each figure's paired difference with its interval, on `ax` or on new axes."""
        from flowrig.render.plots import plot_comparison

        return plot_comparison(self.table, ax)

    def _row(self, name: FigureName) -> list[float | str]:
        before, after = (sample.values(name) for sample in self._samples.values())
        change = Estimate.of([new - old for old, new in zip(before, after, strict=True)])
        interval = [change.low, change.high] if change.runs > 1 else [math.nan, math.nan]
        means = [Estimate.of(before).mean, Estimate.of(after).mean, change.mean]
        return [*map(float, [*means, *interval]), _verdict(name, change)]

    def blocks(self) -> list[Block]:
        """Return a title, the conclusions, the changed settings, and then the tables and notes."""
        rows = []
        for name, (before, after, change, low, high, verdict) in zip(
            self._names, self.table.itertuples(index=False), strict=True
        ):
            if (before, after) == (0, 0) or (math.isnan(before) and math.isnan(after)):
                continue
            kind = name.kind
            interval = f"{signed(kind, low)} to {signed(kind, high)}" if low < high else ""
            means = [averaged(kind, before), averaged(kind, after), signed(kind, change)]
            rows.append([str(name), *means, interval, verdict])
        header = ["figure", "before", "after", "difference", f"{CONFIDENCE:.0%} interval", "verdict"]
        names = " against ".join(dict.fromkeys([self.after.name, self.before.name]))
        title = f"{printable(names)} (simulated, {seeds_in_words(self.seeds)})"
        return [
            title,
            " ".join(comparison_sentences(self.table)),
            changes_table(self.before, self.after),
            Grid(header, rows, "<>>><<"),
            "\n".join(self.notes),
            self._expectations(),
            *self._changed_outcomes(),
        ]

    def _expectations(self) -> Block:
        """Return each side's verdict on its own expectations."""
        standings = [
            {each.claim: each.standing.replace("fail", "FAIL") for each in judge_sample(scenario, sample)}
            for scenario, sample in zip((self.before, self.after), self._samples.values(), strict=True)
        ]
        claims = dict.fromkeys(claim for side in standings for claim in side)
        rows = [[printable(claim), *(side.get(claim, "") for side in standings)] for claim in claims]
        return Grid(["expectation", "before", "after"], rows, "<<<") if rows else ""

    def _changed_outcomes(self) -> list[Block]:
        if self.changed.empty:
            return ["No token's outcome changed."]
        rows = []
        for (before, after), tokens in self.changed.groupby(["before", "after"]):
            seed = tokens["seed"].iloc[0]
            numbers = tokens["token"][tokens["seed"] == seed]
            more = ", ..." if len(numbers) > _TOKENS_SHOWN else ""
            shown = f"seed {seed}: {', '.join(map(str, numbers.head(_TOKENS_SHOWN)))}{more}"
            rows.append([str(before), str(after), f"{len(tokens):,}", shown])
        title = f"Tokens whose outcome changed, in {counted(len(self.seeds), 'run')}:"
        return [title, Grid(["before", "after", "tokens", "for example"], rows, "<<><")]

    def __repr__(self) -> str:
        return as_text(self.blocks())

    def _repr_html_(self) -> str:
        return as_html(self.blocks())


def compare(
    before: Subject,
    after: ScenarioLike,
    *,
    runs: int | None = None,
    seed: int | None = None,
    clients: ClientsLike | None = None,
    after_clients: ClientsLike | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    progress: bool = True,
) -> Comparison:
    """Run two scenarios on the same random draws, and return what is better or worse in the second.

    Args:
        before: A scenario, as for `flowrig.run`; or a recording or a fit, whose models then all count.
        after: Another scenario, or just the changes by path, as for `Scenario.replace`.
        runs: How many runs to do of each. The default is the first scenario's `runs`, or 20 if that is 1.
        seed: The first run's seed, in place of the scenario's own.
        clients: By an endpoint step's name, your own function that makes its calls, as for `flowrig.run`.
        after_clients: The functions for the second scenario, if they are others.
        workers: The most processes to use. The default is one for each core.
        executor: A `concurrent.futures` executor to use in their place, which is left open.
        progress: Whether to show a progress bar once the work has taken half a second.

    Example:
        >>> comparison = flowrig.compare("scenarios/order-sync.yaml", {"job_queue.every": "5m"}, runs=2)
        >>> comparison.table.loc["tokens", "verdict"]
        'no difference'
    """
    old = Models.of(before, seed=seed, clients=clients)
    new = old.replace(after) if isinstance(after, Mapping) and "steps" not in after else Models.of(after)
    return compare_models(
        old, new.with_clients(after_clients or clients), workers, executor, runs=runs, progress=progress
    )


def compare_models(
    before: Models,
    after: Models,
    workers: int | None,
    executor: Executor | None = None,
    *,
    runs: int | None,
    progress: bool,
) -> Comparison:
    """Do what `compare` does, for models that are loaded. Each run has the same model on both sides."""
    plan = before.planned_runs(runs, DEFAULT_RUNS)
    jobs = [
        partial(_run_both, before.scenarios[model], after.scenarios[model % len(after.scenarios)], seed)
        for seed, model in plan.items()
    ]
    with before.workers(workers_for(after.best, workers, executor), executor, progress=progress) as pool:
        pairs = dict(zip(plan, pool.values(jobs, planned_tokens(before.best)), strict=True))
    return Comparison(before.best, after.best.with_seed(before.best.seed), pairs, len(before.scenarios))


def _shared_names(before: Scenario, after: Scenario) -> list[FigureName]:
    scopes = {None, *before.source_names, *before.steps} & {None, *after.source_names, *after.steps}
    return [name for name in names_of(before, after) if name.scope in scopes]


def _run_both(before: Scenario, after: Scenario, seed: int) -> _PairedRuns:
    old, new = run(before, seed=seed), run(after, seed=seed)
    names = _shared_names(before, after)
    tokens = _outcomes(old).add_suffix("_before").join(_outcomes(new).add_suffix("_after"), how="outer")
    outcomes = {side: tokens[f"outcome_{side}"].fillna(_ABSENT) for side in ("before", "after")}
    changed = tokens.assign(seed=seed, **outcomes)[outcomes["before"] != outcomes["after"]].reset_index()
    columns = ["seed", "token", "before", "after", "step_before", "step_after"]
    has_same_arrivals = tokens["offset_before"].equals(tokens["offset_after"])
    was, now = (figures_of(each, [*names, *names_of(each.scenario)]) for each in (old, new))
    return _PairedRuns(was, now, changed[columns], has_same_arrivals)


def _outcomes(result: Result) -> pd.DataFrame:
    tokens = counted_tokens(result)
    return tokens[["outcome", "step"]].assign(offset=tokens["arrived"] - result.start)


def _verdict(name: FigureName, change: Estimate) -> str:
    if math.isnan(change.mean):
        return "undefined"
    if change.low <= 0 <= change.high:
        return "no difference"
    if name.kind.better is None:
        return "changed"
    return "better" if (change.mean > 0) == (name.kind.better == "higher") else "worse"
