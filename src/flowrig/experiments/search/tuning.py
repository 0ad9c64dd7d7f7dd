"""The result that `flowrig.tune` returns."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import pandas as pd

from flowrig.core.dtypes import TEXT
from flowrig.core.text import counted, printable
from flowrig.core.units import humanize
from flowrig.experiments.labels import label_of
from flowrig.experiments.measuring import FigureName, names_of
from flowrig.experiments.models import Models
from flowrig.experiments.search.commands import set_options
from flowrig.experiments.search.optimizer import Point
from flowrig.experiments.search.placements import has_disruptions
from flowrig.experiments.search.space import Space, is_same, own_value
from flowrig.experiments.search.trials import Trial, TrialPlan
from flowrig.render.tables import Block, Grid, as_html, as_text, averaged
from flowrig.scenario.figures import FIGURES
from flowrig.scenario.keys import mask_setting

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class FinalPrices(NamedTuple):
    """Today's settings on the search's own runs, and both today's and the chosen ones on new seeds."""

    today_as_a_trial: Trial
    today: Trial
    tuned: Trial


class Tuning:
    """The settings that `flowrig.tune` chose, and all that it tried. Times are seconds.

    Attributes:
        found: Whether the settings meet `expect`, and were confirmed on new seeds.
        settings: The chosen values by path. If nothing was found, these are the nearest.
        scenario: The scenario with those settings, and with its outages where they were written.
        missed: The expectations that the settings miss, or None.
        interrupted: Whether Ctrl-C cut the search short.
    """

    def __init__(
        self,
        models: Models,
        space: Space,
        plan: TrialPlan,
        trials: Mapping[Point, Trial],
        best: Point,
        prices: FinalPrices | None,
        *,
        found: bool,
    ) -> None:
        self.found, self.interrupted = found, prices is None
        self.settings = space.settings(best)
        self.scenario = models.best.replace(self.settings)
        self.missed = trials[best].missed
        self._models, self._space, self._minimized = models, space, plan.minimized
        self._trials, self._best, self._cost = trials, best, plan.cost
        self._prices = prices or FinalPrices(Trial(), Trial(), trials[best])
        self._moves_outages = plan.move_outages and any(map(has_disruptions, models.scenarios))

    @cached_property
    def trials(self) -> pd.DataFrame:
        """A row for each combination tried: its settings, each figure's mean, and what it `missed`.

        `meets_expect` holds for the runs that it was given, which are more for a better combination.
        `chosen` marks the answer, and `error` says why a combination could not be run.
        """
        trials = self._trials.values()
        table = pd.DataFrame(
            [self._space.labelled(point) | each.means for point, each in self._trials.items()]
        )
        table = table.assign(
            meets_expect=[not each.shortfall for each in trials],
            missed=pd.Series([each.missed for each in trials], dtype=TEXT),
            chosen=[point == self._best for point in self._trials],
            error=pd.Series([each.error for each in trials], dtype=TEXT),
        )
        table.attrs = {"settings": list(self.settings), "minimize": str(self._minimized)}
        return table

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each figure, with its mean `today` and `tuned`, on seeds that the search did not use."""
        means = {"today": self._prices.today.means, "tuned": self._prices.tuned.means}
        return pd.DataFrame(means, list(means["tuned"]), dtype=float).rename_axis("figure")

    @property
    def set_options(self) -> str:
        """The `--set` options that give these settings to any command, without those that are as today."""
        return set_options(self._changes or self.settings, self.scenario)

    @property
    def _changes(self) -> dict[str, object]:
        today = self._models.best
        return {
            path: value for path, value in self.settings.items() if not is_same(value, own_value(today, path))
        }

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw each trial's cost against its loss, with the frontier and the choice, on `ax` or new axes."""
        from flowrig.render.plots.search import plot_trials

        return plot_trials(
            self.trials, str(self._minimized), str(self._loss()), self._prices.today_as_a_trial.means, ax
        )

    def _loss(self) -> FigureName:
        """Return the figure to set against the cost: a loss that trials had, or else the most missed one."""
        missed = self.trials["missed"].dropna()
        misses = {
            FigureName(line.scope, line.figure): int(missed.str.contains(str(line), regex=False).sum())
            for line in self._models.best.expect
        }
        names = sorted(misses, key=lambda name: (not (name.kind.is_loss and misses[name]), -misses[name]))
        usual = (FigureName(None, figure) for figure in ("errored", "calls"))
        return next(name for name in [*names, *usual] if name != self._minimized)

    def blocks(self) -> list[Block]:
        """Return the conclusion, the settings and the figures as paragraphs and tables of text."""
        scenario = self._models.best
        label = "tuned" if self.found else "so far" if self.interrupted else "nearest"
        settings = [
            [path, str(label_of(mask_setting(path, own_value(scenario, path), scenario))), str(value)]
            for path, value in self._space.labelled(self._best).items()
            if path in (self._changes or self.settings)
        ]
        expected = {self._minimized, *(FigureName(line.scope, line.figure) for line in scenario.expect)}
        figures = [
            [str(name), *(averaged(name.kind, value) for value in self.table.loc[[str(name)]].to_numpy()[0])]
            for name in names_of(scenario, more=[self._minimized])
            if name in expected or (name.kind.headline == "always" and self.table.loc[str(name)].any())
        ]
        missed = self._prices.today_as_a_trial.missed or self._prices.today.missed
        today = f"Today's settings miss {missed}." if missed else "Today's settings meet expect."
        return [
            "\n".join([self._conclusion(), *self._price_in_time()]),
            Grid(["setting", "today", label], settings, "<>>"),
            "" if self.interrupted else Grid(["mean", "today", label], figures, "<>>"),
            today if scenario.expect and not self.interrupted else "",
            self.set_options,
        ]

    def _conclusion(self) -> str:
        name, models = f"{printable(self._models.best.name)} (simulated)", len(self._models.scenarios)
        tried = f"{len(self._trials):,} of {counted(self._space.size, 'combination')}"
        if self.interrupted and not self.found:
            return f"{name}: interrupted after {tried}. The best so far is not confirmed."
        kind = self._minimized.kind
        extremes = ("fewest", "most") if kind.kind == "count" else ("lowest", "highest")
        best = f"{extremes[kind.better == 'higher']} {self._minimized}"
        if not self._models.best.expect:
            return f"{name}: {tried} were tried, and these settings have the {best}."
        goal = "expect"
        goal += f" ({', '.join(map(str, self.scenario.expect))})" if self._models.recording else ""
        goal += " wherever the outages fall" if self._moves_outages else ""
        goal += f" under all {models} models" if models > 1 else ""
        if self.found:
            return (
                f"{name}: these settings meet {goal}, on new seeds too.\n"
                f"{tried} were tried. Of those that meet it, these have the {best}{self._if_close()}."
            )
        nothing = "nothing" if len(self._trials) == self._space.size else "nothing that was tried"
        return f"{name}: {nothing} meets {goal}.\n{tried} were tried, and the nearest misses {self.missed}."

    def _if_close(self) -> str:
        """Return a clause if a trial that meets `expect` looked cheaper, before the closest had more runs."""
        costs = {point: self._cost(each) for point, each in self._trials.items() if not each.shortfall}
        return " when the closest are given more runs" if min(costs.values()) < costs[self._best] else ""

    def _price_in_time(self) -> list[str]:
        """Return a sentence if the choice makes tokens much slower, and nothing that was asked forbids it."""
        asked = [self._minimized.figure, *(line.figure for line in self.scenario.expect if not line.scope)]
        if not self.found or self.interrupted or any(FIGURES[each].kind == "seconds" for each in asked):
            return []
        today, tuned = (each.means["duration_max"] for each in (self._prices.today, self._prices.tuned))
        if not tuned > 2 * today:
            return []
        return [
            f"Nothing limits waiting overall, so the slowest token now takes {humanize(tuned)} and not "
            f"{humanize(today)}. If that matters, add a limit on duration_max to expect."
        ]

    def __repr__(self) -> str:
        return as_text(self.blocks())

    def _repr_html_(self) -> str:
        return as_html(self.blocks())
