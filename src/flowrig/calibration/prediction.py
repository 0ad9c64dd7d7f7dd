"""Running one question against every model that counts, for a typical run and the range of each figure."""

import math
from collections.abc import Sequence
from typing import Final, NamedTuple

from flowrig.calibration.backtester import affordable_seeds
from flowrig.calibration.progress import ProgressMeter
from flowrig.engine.records import Records
from flowrig.engine.simulation import simulate
from flowrig.results.replay import FigureRanges
from flowrig.results.summary import Summary, summarize
from flowrig.scenario.model import Scenario

_SEEDS_OF_THE_BEST: Final = 21
_SEEDS_OF_A_RIVAL: Final = 5
_AGREEING: Final = 4


class Run(NamedTuple):
    """One run of one model."""

    scenario: Scenario
    records: Records
    summary: Summary


class Prediction(NamedTuple):
    """What all the runs of all the models came to."""

    typical: list[Run]
    """A typical run of each model, the best model's first."""
    ranges: FigureRanges
    runs: int


def predict(scenarios: Sequence[Scenario], calls: int, meter: ProgressMeter) -> Prediction:
    """Run each model's scenario with its own seed and those that follow.

    The best model's comes first, and `calls` is the size of the recording.
    """
    wanted = [_SEEDS_OF_THE_BEST, *[_SEEDS_OF_A_RIVAL] * (len(scenarios) - 1)]
    seeds = [affordable_seeds(calls, each) for each in wanted]
    meter.stage(1, sum(seeds))
    by_model = [_runs(scenario, count, meter) for scenario, count in zip(scenarios, seeds, strict=True)]
    summaries = [run.summary for runs in by_model for run in runs]
    meter.finish()
    return Prediction([_typical(runs) for runs in by_model], _ranges_of(summaries), len(summaries))


def _runs(scenario: Scenario, count: int, meter: ProgressMeter) -> list[Run]:
    """Run a scenario so many times, or fewer if chance proves to play no part in its counts."""
    runs: list[Run] = []
    for seed in range(scenario.seed, scenario.seed + count):
        records = _simulate(seeded := scenario.with_seed(seed))
        runs.append(Run(seeded, records, summarize(records, seeded)))
        meter.tick()
        if (
            len(runs) >= _AGREEING
            and len({(run.summary["completed"], run.summary["calls"]) for run in runs}) == 1
        ):
            break
    return runs


def _simulate(scenario: Scenario) -> Records:
    if not scenario.clients:
        return simulate(scenario)
    from flowrig.clients.running import simulate_clients  # brings in httpx and greenlet

    return simulate_clients(scenario)


def _ranges_of(summaries: Sequence[Summary]) -> FigureRanges:
    """Return each figure's lowest and highest value among the runs that have it."""
    values = {name: [each[name] for each in summaries if not math.isnan(each[name])] for name in summaries[0]}
    return {name: (min(each, default=math.nan), max(each, default=math.nan)) for name, each in values.items()}


def _typical(runs: list[Run]) -> Run:
    """Return the first run with the median of completed tokens, and then of calls."""
    outcomes = [(run.summary["completed"], run.summary["calls"]) for run in runs]
    return runs[outcomes.index(sorted(outcomes)[len(outcomes) // 2])]
