"""Finds the value at which a scenario stops meeting `expect`, as one kind of stress grows.

The search follows one case until it breaks, and bisects. It then tries a round of other cases, on new seeds,
at the value that held. Each that breaks lowers the value, until a whole round holds. Where new seeds
break elsewhere, the boundary depends on chance, and the answer keeps a margin below it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count, islice
from typing import ClassVar, Final

from flowrig.core.errors import ScenarioError
from flowrig.experiments.measuring import FigureName
from flowrig.experiments.models import Models
from flowrig.experiments.search.cases import Case, CaseResult, passing, round_seed, run_case

CaseAt = Callable[[int], Case]
"""Gives the same case at any level of stress."""

_MOST_CALLS: Final = 500_000
_RUNGS_PAST_A_BREAK: Final = 2


class Stress(ABC):
    """Something that can be made worse in small steps, whose levels count from 0."""

    models: Models
    rungs: Sequence[int]
    """A few rising levels, the last of them the highest, on which to look for a first break."""
    is_cheap_to_overshoot: ClassVar[bool] = True
    """Whether levels past the break are tried as well, in case one holds again."""
    aimed_cases: ClassVar[int] = 2
    """How many cases at the start of a round are aimed at the weakest spot of their own seed."""

    @abstractmethod
    def cases(self, level: int, round_number: int) -> Iterator[CaseAt]:
        """Yield a round of cases, on seeds of its own, that are hard at this level."""

    @abstractmethod
    def first_case(self) -> CaseAt:
        """Return the case with which to begin."""

    def with_margin(self, level: int) -> int:
        """Return the level to answer with if the boundary just above this one depends on chance."""
        return level


@dataclass(frozen=True)
class Boundary:
    """The highest level that held in a whole round on new seeds, and the lowest at which a case failed."""

    holds: int
    """It is -1 if not even the lowest level holds."""
    breaks: int
    """The next level, unless chance blurs the boundary."""
    failure: CaseResult | None
    """The case that fails there, or None if nothing failed."""
    confirmations: int
    """How many cases were in the round that held."""
    holds_again: int | None = None
    """A level above the break that holds as well, which shows that the result is not monotonic."""


def find_boundary(stress: Stress) -> Boundary:
    """Return the boundary of one kind of stress."""
    case_at = stress.first_case()
    level, failure = _climb(stress, case_at)
    breaks, held_higher = level + 1, None
    for round_number in count(1):
        before, cases = level, list(stress.cases(level, round_number)) if level >= 0 else []
        for other in cases:
            if level >= 0 and not passing(stress.models, other(level)):
                case_at, level = other, _descend(stress, other, level)
        if level == before >= 0 and (dip := _dip_below(stress, level, round_number)):
            held_higher, (case_at, broken) = held_higher or level, dip
            level = _descend(stress, case_at, broken)
        if level < before:
            breaks, failure = level + 1, case_at(level + 1)
        if failure and 0 < level == breaks - 1 and not _is_sharp(stress, failure, breaks, round_number + 1):
            level = stress.with_margin(level)
        if level == before:
            break
    if failure and held_higher is None and stress.is_cheap_to_overshoot:
        held_higher = _holds_above(stress, case_at, breaks)
    # The search stopped this run early, and what is reported has to come from all of it.
    whole = run_case(stress.models, failure) if failure else None
    return Boundary(level, breaks, whole, len(cases), held_higher)


def _is_sharp(stress: Stress, failure: Case, breaks: int, round_number: int) -> bool:
    """Return whether new seeds break at the same level: in the same case, or in the hardest of their own."""
    models, rounds = stress.models, (round_number, round_number + 1)
    if stress.with_margin(breaks - 1) == breaks - 1:
        return True
    if not any(passing(models, replace(failure, seed=round_seed(models.best, each) - 1)) for each in rounds):
        return True
    hardest = (islice(stress.cases(breaks, each), stress.aimed_cases) for each in rounds)
    return not any(all(passing(models, case_at(breaks)) for case_at in cases) for cases in hardest)


def _climb(stress: Stress, case_at: CaseAt) -> tuple[int, Case | None]:
    """Go up the rungs to the first break, or until the runs grow too large. Return the level that held."""
    held = -1
    for rung in stress.rungs:
        try:
            if not (result := passing(stress.models, case_at(rung))):
                level = _bisect(stress, case_at, held, rung)
                return level, case_at(level + 1)
        except ScenarioError:  # a run went past one of the engine's limits
            if held < 0:
                raise
            break
        held = rung
        if rung and max(result.sample.values(FigureName(None, "calls"))) > _MOST_CALLS:
            break
    return held, None


def _descend(stress: Stress, case_at: CaseAt, broken: int) -> int:
    """Return the level that holds just below a break. The steps down grow, since it is most often near."""
    step = 1
    while broken > 0:
        level = max(broken - step, 0)
        if passing(stress.models, case_at(level)):
            return _bisect(stress, case_at, level, broken)
        broken, step = level, step * 6
    return -1


def _bisect(stress: Stress, case_at: CaseAt, held: int, broken: int) -> int:
    """Return a level from `held` up at which the case holds, while it fails at the next."""
    while broken - held > 1:
        middle = (held + broken) // 2
        held, broken = (middle, broken) if passing(stress.models, case_at(middle)) else (held, middle)
    return held


def _dip_below(stress: Stress, level: int, round_number: int) -> tuple[CaseAt, int] | None:
    """Return a case and a level at which it fails below one that held, if a few tries find them."""
    rung = max((rung for rung in stress.rungs if rung < level), default=level)
    for lower in sorted({rung, (rung + level) // 2} - {level}):
        case_at = next(stress.cases(lower, round_number))
        if not passing(stress.models, case_at(lower)):
            return case_at, lower
    return None


def _holds_above(stress: Stress, case_at: CaseAt, broken: int) -> int | None:
    """Return one of the next rungs above a break at which a whole round holds, if there is one."""
    for rung in [rung for rung in stress.rungs if rung > broken][:_RUNGS_PAST_A_BREAK]:
        try:
            if passing(stress.models, case_at(rung)) and all(
                passing(stress.models, other(rung)) for other in stress.cases(rung, 1)
            ):
                return rung
        except ScenarioError:
            break
    return None
