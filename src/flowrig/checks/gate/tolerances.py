"""Judges whether a figure has got worse than its baseline by more than is allowed."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean
from typing import Final, Self

from flowrig.core.units import Share
from flowrig.experiments.judging import Judgement, by_interval, in_words, why_untested
from flowrig.experiments.measuring import FigureName, Sample
from flowrig.render.tables import averaged, signed
from flowrig.results.intervals import CONFIDENCE, Estimate, runs_to_clear, student
from flowrig.results.verdicts import ABOUT_PROGRESS
from flowrig.scenario.figures import FIGURES, parse_amount
from flowrig.scenario.model import Scenario

DECIMALS: Final = 8
"""A baseline keeps this many, so each new figure is rounded alike before the two are compared."""

# All are far stricter than the 1% that is promised, since a gate has several tolerances.
_CHANCE_THAT_HARMLESS_PASSES: Final = 0.9995
_CONFIDENCE_OF_OTHER_TRAFFIC: Final = 0.9999
_CONFIDENCE_OF_UNPAIRED_CHANGE: Final = 0.998


@dataclass(frozen=True)
class Tolerance:
    """How much worse than its baseline one figure may get."""

    name: FigureName
    text: str
    amount: float
    is_relative: bool
    """Whether the amount is a share of the baseline's mean, not in the figure's own unit."""

    @classmethod
    def parse(cls, name: object, amount: object, scenario: Scenario) -> Self:
        """Read a figure's name and an amount such as `2`, `30s` or `10%`. Raise ValueError if it is wrong."""
        own, text = FigureName.parse(name, scenario), str(amount).strip()
        if own.kind.better is None:
            raise ValueError(f"neither more nor fewer {own.figure} is worse; put a limit under expect")
        if text.endswith("%") and own.kind.kind != "share":
            return cls(own, text, float(Share.parse(text)), is_relative=True)
        return cls(own, text, parse_amount(own.figure, text), is_relative=False)

    def allowance(self, before: Sample) -> float:
        """Return the worsening that is allowed, in the figure's own unit."""
        return self.amount * (fmean(before.values(self.name)) if self.is_relative else 1)

    def runs_needed(self, before: Sample) -> int | None:
        """Return how many runs let a harmless change pass, even if it changes every random draw."""
        deviation = math.sqrt(2) * Estimate.of(before.values(self.name)).deviation
        return runs_to_clear(self.allowance(before), deviation, _CHANCE_THAT_HARMLESS_PASSES)

    @property
    def claim(self) -> str:
        """The tolerance as the name of a check."""
        return f"{self.name} no worse by {self.text}"

    def judge(
        self, before: Sample, after: Sample, traffic: Iterable[FigureName], *, paired: bool
    ) -> Judgement:
        """Judge new runs against the saved ones. If they are `paired`, they have the same random draws.

        `traffic` names the token counts that must not have changed for the comparison to be fair.
        """
        name, kind = self.name, self.name.kind
        unfair = (_other_traffic(each, name, before, after, paired) for each in traffic if before.has(each))
        if refused := why_untested(name, after) or next(filter(None, unfair), None):
            return Judgement(self.claim, name, "fail", *refused)
        change, allowance = _change(name, before, after, paired), round(self.allowance(before), DECIMALS)
        sign = -1 if kind.better == "higher" else 1
        old, new = (averaged(kind, fmean(sample.values(name))) for sample in (before, after))
        finding = (
            f"{name} went from {old} to {new}: {in_words(change, partial(signed, kind))}; "
            f"{signed(kind, sign * allowance)} is allowed"
        )
        scores = _paired_changes(name, before, after) if paired else after.values(name)
        seed = after.seeds[max(range(len(scores)), key=lambda run: sign * scores[run])]
        worse = replace(change, mean=-change.mean, low=-change.high, high=-change.low) if sign < 0 else change
        if not paired and worse.high > allowance:
            # Without pairs, an unchanged scenario could never show that it is within a tight tolerance.
            chance = _change(name, before, after, paired, _CONFIDENCE_OF_UNPAIRED_CHANGE)
            if min(sign * chance.low, sign * chance.high) <= 0:
                return Judgement(self.claim, name, "pass", f"{finding}, and chance explains the rest", seed)
        return by_interval(
            self.claim, name, worse, allowance, lambda value: value <= allowance, finding, seed
        )


def hides_losses(before: Sample, after: Sample, tolerances: Iterable[Tolerance], *, paired: bool) -> bool:
    """Return whether more tokens are left unfinished than in the baseline, and no tolerance guards that."""
    unfinished = FigureName(None, "unfinished")
    if not before.has(unfinished) or any(each.name.figure in ABOUT_PROGRESS for each in tolerances):
        return False
    return _change(unfinished, before, after, paired, _CONFIDENCE_OF_OTHER_TRAFFIC).low > 0


def judge_unguarded_losses(
    before: Sample, after: Sample, guarded: Iterable[str], *, paired: bool
) -> Judgement | None:
    """Return a failure if fewer tokens complete than in the baseline, and no `guarded` figure is an outcome.

    Losing a token early improves most other figures, so their tolerances alone would pass it as a gain.
    """
    rate = FigureName(None, "completed_rate")
    if not before.has(rate) or any(
        each == rate.figure or FIGURES[each].group == "outcome" for each in guarded
    ):
        return None
    if not _change(rate, before, after, paired, _CONFIDENCE_OF_OTHER_TRAFFIC).high < 0:
        return None
    old, new = (averaged(rate.kind, fmean(sample.values(rate))) for sample in (before, after))
    finding = (
        f"completed_rate went from {old} to {new}, which flatters the other figures; "
        "if you accept that, save the baseline again, or give completed_rate a tolerance"
    )
    seed = min(zip(after.values(rate), after.seeds, strict=True))[1]
    return Judgement("as many tokens complete as in the baseline", rate, "fail", finding, seed)


def _rounded(name: FigureName, sample: Sample) -> list[float]:
    return [round(value, DECIMALS) for value in sample.values(name)]


def _paired_changes(name: FigureName, before: Sample, after: Sample) -> list[float]:
    pairs = zip(_rounded(name, before), _rounded(name, after), strict=True)
    return [round(new - old, DECIMALS) for old, new in pairs]


def _change(
    name: FigureName, before: Sample, after: Sample, paired: bool, confidence: float = CONFIDENCE
) -> Estimate:
    """Return the change in a figure's mean, with Student's interval for paired or for independent runs."""
    if paired:
        return Estimate.of(_paired_changes(name, before, after), confidence)
    old, new = (Estimate.of(_rounded(name, sample)) for sample in (before, after))
    mean, freedom = round(new.mean - old.mean, DECIMALS), old.runs + new.runs - 2
    if not (old.deviation or new.deviation):
        return Estimate(mean, mean, mean, 0, new.runs)
    variance = ((old.runs - 1) * old.deviation**2 + (new.runs - 1) * new.deviation**2) / freedom
    margin = student(freedom + 1, confidence) * math.sqrt(variance / old.runs + variance / new.runs)
    return Estimate(mean, mean - margin, mean + margin, math.sqrt(2 * variance), new.runs)


def _other_traffic(
    tokens: FigureName, judged: FigureName, before: Sample, after: Sample, paired: bool
) -> tuple[str, int] | None:
    """Return a reason to fail if a number of tokens changed, since fewer would look like a gain."""
    change = _change(tokens, before, after, paired, _CONFIDENCE_OF_OTHER_TRAFFIC)
    # An improvement upstream brings a step more tokens, which flatters only a figure that should be high.
    may_grow = tokens.scope is not None and judged.kind.better == "lower"
    if change.high >= 0 and (change.low <= 0 or may_grow):
        return None
    old, new = (averaged(tokens.kind, fmean(sample.values(tokens))) for sample in (before, after))
    where = f" at {tokens.scope}" if tokens.scope else ""
    finding = f"the baseline is of other traffic, {old} tokens a run{where} and now {new}; save it again"
    return finding, after.seeds[0]
