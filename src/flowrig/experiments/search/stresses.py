"""The kinds of stress whose limits are searched for: an outage's length, the load, and any one setting."""

import math
from abc import abstractmethod
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import partial
from itertools import islice
from typing import Final

from typing_extensions import override

from flowrig.core.units import DAY, HOUR, MILLISECOND, MINUTE, SECOND, Duration, Rate
from flowrig.experiments.models import Models
from flowrig.experiments.search.boundary import CaseAt, Stress
from flowrig.experiments.search.cases import Case, cases_in_a_round, round_seed, runs_in_a_case
from flowrig.experiments.search.placements import (
    FEWEST_PLACEMENTS,
    MOST_PLACEMENTS,
    first_calls,
    hard_starts,
    moved_cases,
    without_disruptions,
)
from flowrig.experiments.search.ranges import DECIMAL_STEPS, DURATION_STEPS, magnitude, round_numbers
from flowrig.results.result import Result
from flowrig.runner import run
from flowrig.scenario.arrivals import Source
from flowrig.scenario.figures import FIGURES
from flowrig.scenario.model import Scenario
from flowrig.scenario.values import MOST_TOKENS

TROUBLES: Final = ("503", "500", "429", "timeout", "connect_error", "stall")
LOAD: Final = "load"

_RESOLUTION: Final = 0.02
_MARGIN: Final = 0.1
_TEN_YEARS: Final = 3650 * DAY
_LENGTHS: Final = (
    *(count * SECOND for count in (1, 5, 20)),
    *(count * MINUTE for count in (1, 5, 20)),
    *(count * HOUR for count in (1, 4)),
    *(count * DAY for count in (1, 7)),
    _TEN_YEARS,
)
_PERCENT: Final = 100
_MOST_TOKENS_UNDER_LOAD: Final = 100_000
_MOST_RUNGS: Final = 32


class MeasuredStress(Stress):
    """A stress whose levels stand for amounts that can be reported."""

    target: str | None = None
    trouble: str
    unit: str

    @abstractmethod
    def amount(self, level: int) -> float:
        """Return the amount at a level, in the stress's unit."""

    @override
    def with_margin(self, level: int) -> int:
        return max(0, bisect_right(range(level), self.amount(level) * (1 - _MARGIN), key=self.amount) - 1)

    def is_unbounded(self, level: int) -> bool:
        """Return whether holding at this level means that no higher one would break."""
        return level == self.rungs[-1]


def trouble_free(scenario: Scenario, target: str | None = None) -> dict[str, object]:
    """Return the changes that remove the scenario's own outages, for a search that gives `target` one.

    An expectation on `recovery_time` goes too where no outage will be met, as that figure is then undefined.
    """
    steps = {name for name, step in scenario.endpoints.items() if step.target == target}
    sources = zip(scenario.source_names, scenario.arrivals, strict=True)
    reaching = {name for name, each in sources if steps & scenario.flow.reachable([scenario.entry_of(each)])}
    scopes = {None, *steps, *reaching} if steps else set()
    kept = [str(line) for line in scenario.expect if line.figure != "recovery_time" or line.scope in scopes]
    return without_disruptions(scenario) | ({"expect": kept} if len(kept) < len(scenario.expect) else {})


class OutageLength(MeasuredStress):
    """One outage of a target, in place of the scenario's own. Level 0 is no outage at all."""

    unit = "s"

    def __init__(self, models: Models, target: str, trouble: str, required: float = 0) -> None:
        self.models, self.target, self.trouble = models, target, trouble
        self._target, self._path = target, f"targets.{target}.outages"
        lengths = round_numbers(SECOND // 10, _TEN_YEARS, DURATION_STEPS[3:], _RESOLUTION)
        self._lengths = sorted({0, MILLISECOND, *lengths, *_LENGTHS, round(required * SECOND)})
        self.rungs = [1, *(bisect_left(self._lengths, each) for each in _LENGTHS)]
        self._undisturbed: dict[tuple[int, int], Result] = {}

    @override
    def amount(self, level: int) -> float:
        return self._lengths[level] / SECOND

    @override
    def first_case(self) -> CaseAt:
        result = self.undisturbed(0, 0)
        calls = first_calls(result, self._target)
        return partial(self.case, 0, result.seed, int(calls[0]) if len(calls) else 0)

    @override
    def cases(self, level: int, round_number: int) -> Iterator[CaseAt]:
        for model, scenario in enumerate(self.models.scenarios):
            if not level:  # there is no outage to place
                yield partial(self.case, model, round_seed(scenario, round_number), 0)
                continue
            result = self.undisturbed(model, round_number)
            number = cases_in_a_round(
                self.models, result.summary["calls"], FEWEST_PLACEMENTS, MOST_PLACEMENTS
            )
            starts = hard_starts(result, self._path, {"status": self.trouble}, self._lengths[level])
            yield from (partial(self.case, model, seed, start) for seed, start in islice(starts, number))

    def case(self, model: int, seed: int, start: int, level: int) -> Case:
        """Return the case with an outage that begins at `start` microseconds."""
        scenario = self.models.scenarios[model]
        if not level:
            return Case(model, seed, trouble_free(scenario))
        outage = {
            "from": str(Duration(start)),
            "for": str(Duration(self._lengths[level])),
            "status": self.trouble,
        }
        return Case(model, seed, trouble_free(scenario, self._target) | {self._path: [outage]})

    def undisturbed(self, model: int, round_number: int) -> Result:
        """Return a model's run without any outage, on the first seed of a round."""
        if (model, round_number) not in self._undisturbed:
            scenario = self.models.scenarios[model]
            changed, seed = scenario.replace(trouble_free(scenario)), round_seed(scenario, round_number)
            self._undisturbed[model, round_number] = run(changed, seed=seed)
        return self._undisturbed[model, round_number]


class Load(MeasuredStress):
    """A factor on all arrivals, without the scenario's outages. Level 0 is the load as it is written."""

    trouble, unit = LOAD, "x"
    is_cheap_to_overshoot, aimed_cases = False, 0

    def __init__(self, models: Models, tokens: float, required: float = 0) -> None:
        self.models, self._tokens = models, max(tokens, 1)
        self._can_saturate = any(map(_depends_on_load, models.scenarios))
        highest = self._highest_factor()
        percents = round_numbers(_PERCENT, highest * _PERCENT, DECIMAL_STEPS, _RESOLUTION)
        doublings = [_PERCENT << power for power in range(highest.bit_length())]
        self._percents = sorted(
            {*percents, *doublings, max(_PERCENT, math.ceil(round(required * _PERCENT, 6)))}
        )
        self.rungs = sorted({*map(self._percents.index, doublings), len(self._percents) - 1})

    def _highest_factor(self) -> int:
        """Return the highest power of two whose runs are affordable, but 4 if the engine can run that."""
        scenario = self.models.best
        # The user's own code is slow to run, and where nothing is shared only rare answers are left to find.
        budget = _MOST_TOKENS_UNDER_LOAD // (10 if scenario.clients else 1 if self._can_saturate else 5)
        affordable = max(4, budget / runs_in_a_case(scenario) / self._tokens)
        return 1 << int(math.log2(max(1, min(affordable, MOST_TOKENS / self._tokens / 2))))

    @override
    def amount(self, level: int) -> float:
        return self._percents[level] / _PERCENT

    @override
    def is_unbounded(self, level: int) -> bool:
        return super().is_unbounded(level) and not self._can_saturate

    @override
    def first_case(self) -> CaseAt:
        return partial(self._case, 0, self.models.best.seed)

    @override
    def cases(self, level: int, round_number: int) -> Iterator[CaseAt]:
        number = cases_in_a_round(self.models, self._tokens * self.amount(level), 2, MOST_PLACEMENTS)
        for model, scenario in enumerate(self.models.scenarios):
            first, each = round_seed(scenario, round_number), runs_in_a_case(scenario)
            yield from (partial(self._case, model, first + n * each) for n in range(number))

    def _case(self, model: int, seed: int, level: int) -> Case:
        scenario, factor = self.models.scenarios[model], Decimal(self._percents[level]) / _PERCENT
        changes = {
            f"arrivals.{position}.{key}": value
            for position, source in enumerate(scenario.arrivals if level else ())
            for key, value in _scaled(source, factor).items()
        }
        return Case(model, seed, trouble_free(scenario) | changes)


def _scaled(source: Source, factor: Decimal) -> dict[str, object]:
    """Return the settings that bring `factor` times the tokens in the same time."""
    more = {} if source.count is None else {"count": math.ceil(source.count * factor)}
    if source.poisson:
        return {
            "poisson": str(Rate((source.poisson.count * factor).normalize(), source.poisson.period)),
            **more,
        }
    if source.every:
        return {"every": str(Duration(math.ceil(source.every / factor))), **more}
    if source.file:
        return {"scale": (source.scale or 1) * float(factor)}
    return {"size": math.ceil(source.size * factor)}


def _depends_on_load(scenario: Scenario) -> bool:
    """Return whether tokens compete for anything, or an expectation limits a count that grows with them."""
    queue = scenario.job_queue
    shared = [
        queue.workers,
        queue.per_run,
        scenario.restart and scenario.restart.gap,
        *(target.rate_limit or target.capacity for target in scenario.targets.values()),
        scenario.clients,  # the user's own code may have a pool or a limiter
        *(step.concurrency or step.order_by or step.breaker for step in scenario.endpoints.values()),
    ]
    counts = (
        line for line in scenario.expect if FIGURES[line.figure].kind == "count" and line.comparison[0] == "<"
    )
    return any(shared) or any(line.is_met_by(1) for line in counts)


class SettingValue(MeasuredStress):
    """The values of one setting, from the safe end of their range, with the scenario's own outages moved."""

    def __init__(self, models: Models, path: str, values: Sequence[object]) -> None:
        self.models, self.trouble, self.values = models, path, values
        amounts = [magnitude(value) or (math.nan, "") for value in values]
        self._amounts, self.unit = [number for number, _ in amounts], max(unit for _, unit in amounts)
        self.rungs = sorted({*range(0, len(values), -(-len(values) // _MOST_RUNGS)), len(values) - 1})

    @override
    def amount(self, level: int) -> float:
        return self._amounts[level]

    @override
    def with_margin(self, level: int) -> int:
        return level  # the user chose these values, and the next may be far off

    @override
    def first_case(self) -> CaseAt:
        return partial(self._case, Case(0, self.models.best.seed))

    @override
    def cases(self, level: int, round_number: int) -> Iterator[CaseAt]:
        changed = self.models.replace({self.trouble: self.values[level]})
        moves = not self.trouble.endswith((".from", ".outages", ".slowdowns"))
        return (partial(self._case, case) for case in moved_cases(changed, round_number, move=moves))

    def _case(self, case: Case, level: int) -> Case:
        # The value comes last, since it may belong to an outage that the case has moved.
        return Case(case.model, case.seed, {**case.changes, self.trouble: self.values[level]})
