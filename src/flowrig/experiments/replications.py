"""Runs one scenario over several seeds, for a confidence interval on each figure."""

from concurrent.futures import Executor
from functools import cached_property
from typing import TYPE_CHECKING

from flowrig.clients.functions import ClientsLike, with_clients, workers_for
from flowrig.core.text import printable
from flowrig.experiments.execution.workers import Workers
from flowrig.experiments.judging import Judgement, judge_sample
from flowrig.experiments.measuring import FigureName, Sample, measure, names_of, seeds_for
from flowrig.render.tables import Block, Grid, as_html, as_text, averaged, seeds_in_words
from flowrig.results.intervals import CONFIDENCE, Estimate
from flowrig.scenario.loading import ScenarioLike, load
from flowrig.scenario.model import Scenario

if TYPE_CHECKING:
    import pandas as pd


class Replications:
    """The runs of one scenario, as `flowrig.replicate` returns them. Times are seconds.

    Attributes:
        scenario: The scenario, with the first run's seed.
        seeds: The seed of each run.
    """

    def __init__(self, scenario: Scenario, sample: Sample) -> None:
        self.scenario = scenario
        self.seeds = sample.seeds
        self._sample, self._names = sample, names_of(scenario)

    @cached_property
    def verdicts(self) -> list[Judgement]:
        """A verdict for each line under `expect`, judged over all the runs."""
        return judge_sample(self.scenario, self._sample)

    @property
    def passed(self) -> bool:
        """Whether no expectation failed or was too close to call."""
        return all(self.verdicts)

    @cached_property
    def runs(self) -> "pd.DataFrame":
        """A row for each run: its seed and its figures."""
        import pandas as pd

        figures = {str(name): self._sample.values(name) for name in self._names}
        return pd.DataFrame({"seed": self.seeds, **figures})

    @cached_property
    def table(self) -> "pd.DataFrame":
        """A row for each figure: `mean`, its 95% interval from `low` to `high`, `min` and `max`."""
        import pandas as pd

        index = pd.Index(map(str, self._names), name="figure")
        columns = ["mean", "low", "high", "min", "max"]
        table = pd.DataFrame(map(self._row, self._names), index, columns, dtype=float)
        return table if len(self.seeds) > 1 else table.assign(low=float("nan"), high=float("nan"))

    def grid(self) -> Grid:
        """Return the figures as a table of text, without those that say nothing, being missing or zero."""
        rows, expected = [], {line.name for line in self.scenario.expect}
        for name in self._names:
            mean, low, high, least, most = (averaged(name.kind, value) for value in self._row(name))
            is_news = (
                any(self._sample.values(name)) or name.kind.headline == "always" or str(name) in expected
            )
            if least != "undefined" and is_news:
                varies = least != most or mean != least
                interval = f"{low} to {high}" if varies and mean != "undefined" else ""
                rows.append([str(name), mean, interval, f"{least} to {most}" if varies else ""])
        return Grid(["figure", "mean", f"{CONFIDENCE:.0%} interval", "range of runs"], rows, "<><<")

    def _row(self, name: FigureName) -> list[float]:
        values = self._sample.values(name)
        estimate = Estimate.of(values).within_range_of(name.kind)
        defined = [value for value in values if value == value] or values
        return [estimate.mean, estimate.low, estimate.high, min(defined), max(defined)]

    def _blocks(self) -> list[Block]:
        title = f"{printable(self.scenario.name)} (simulated, {seeds_in_words(self.seeds)})"
        return [title, self.grid(), "\n".join(map(str, self.verdicts))]

    def __repr__(self) -> str:
        return as_text(self._blocks())

    def _repr_html_(self) -> str:
        return as_html(self._blocks())


def replicate(
    scenario: ScenarioLike,
    *,
    runs: int | None = None,
    seed: int | None = None,
    clients: ClientsLike | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    progress: bool = True,
) -> Replications:
    """Run a scenario with its seed and those that follow, to see how much each figure varies by chance.

    Args:
        scenario: A scenario, the path of its file, or its settings as a dict.
        runs: How many runs to do, in place of the scenario's `runs`.
        seed: The first run's seed, in place of the scenario's own.
        clients: By an endpoint step's name, your own function that makes its calls, as for `flowrig.run`.
        workers: The most processes to use. The default is one for each core.
        executor: A `concurrent.futures` executor to use in their place, which is left open.
        progress: Whether to show a progress bar once the work has taken half a second.

    Example:
        >>> replications = flowrig.replicate("scenarios/order-sync.yaml", runs=3)
        >>> list(replications.table.columns)
        ['mean', 'low', 'high', 'min', 'max']
    """
    scenario = with_clients(load(scenario).with_seed(seed), clients)
    with Workers(workers_for(scenario, workers, executor), executor, progress=progress) as pool:
        return Replications(scenario, measure(scenario, seeds_for(scenario, runs), names_of(scenario), pool))
