"""How far the explorer's figures depend on chance: runs on further seeds, and the sentences about them."""

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Final, NamedTuple, Self

from flowrig.core.text import counted
from flowrig.engine.simulation import Progress
from flowrig.experiments.models import Models
from flowrig.render.tables import signed
from flowrig.results.intervals import CONFIDENCE, Estimate
from flowrig.results.result import Result
from flowrig.runner import run
from flowrig.scenario.figures import FIGURES

_RUNS: Final = 10
_MOST_SECONDS: Final = 10
_FEWEST_RUNS: Final = 3


class Losses(NamedTuple):
    """What went wrong in one run."""

    incomplete: float
    """The tokens that did not complete."""
    duplicates: float

    @classmethod
    def of(cls, result: Result) -> Self:
        """Return the losses of a run."""
        summary = result.summary
        return cls(summary["tokens"] - summary["completed"], summary["duplicates"])


def measure_losses(sides: Sequence[Models], checkpoint: Progress) -> list[list[Losses]]:
    """Run the sides on the same seeds, for a few seconds at most, and return their losses on each seed.

    A recording's models take turns. The list is empty if too few seeds or not all the models had their turn.
    """
    give_up = time.monotonic() + _MOST_SECONDS

    def in_time(done: int, total: int) -> None:
        checkpoint(done, total)
        if time.monotonic() > give_up:
            raise TimeoutError

    rows = []
    with suppress(TimeoutError):
        for seed, model in sides[-1].planned_runs(None, _RUNS).items():
            in_time(0, 1)  # a small run reaches no checkpoint of its own
            rows.append(
                [Losses.of(run(each.scenarios[model], seed=seed, progress=in_time)) for each in sides]
            )
    return rows if len(rows) >= max(_FEWEST_RUNS, len(sides[-1].scenarios)) else []


def change_in_words(pinned: Result, now: Result) -> str:
    """Return what is lost and done twice in a run, against the pinned run."""
    old, new = Losses.of(pinned), Losses.of(now)
    incomplete, duplicates = new.incomplete - old.incomplete, new.duplicates - old.duplicates
    counts = " against ".join(
        f"{Losses.of(each).incomplete:,.0f} of {each.summary['tokens']:,.0f}" for each in (now, pinned)
    )
    if incomplete:
        text = (
            f"{_more(incomplete, 'token fails', 'tokens fail')} to complete than in the pinned run: {counts}."
        )
    elif new.incomplete:
        text = f"As many tokens fail to complete as in the pinned run: {counts}."
    else:
        text = "Every token completes, as in the pinned run."
    if duplicates:
        counts = f"{new.duplicates:,.0f} against {old.duplicates:,.0f}"
        text += f" {_more(duplicates, 'request is', 'requests are')} done twice: {counts}."
    return text


def one_run_in_words(models: int, is_pinned: bool) -> str:
    """Return what to say of a run for which there are no further seeds."""
    if models > 1:
        return f"This is one run of one of the {models} models that fit the recording; others may differ."
    return "That is one run of each, so it may be chance." if is_pinned else "This is one run, on one seed."


def variation_in_words(rows: Sequence[Sequence[Losses]], models: int) -> str:
    """Return the range of one side's losses, or the interval of the difference between two sides."""
    runs = f"{len(rows)} seeds" + f" and the {models} models that fit the recording" * (models > 1)
    sides = [list(zip(*side, strict=True)) for side in zip(*rows, strict=True)]
    if len(sides) == 1:
        ((incomplete, duplicates),) = sides
        lost = (
            f"{_range(incomplete, 'token')} did not complete" if any(incomplete) else "all tokens completed"
        )
        twice = _range(duplicates, "request was", "requests were") if any(duplicates) else "nothing was"
        return f"Over {runs}, {lost} and {twice} done twice."
    incomplete_change, duplicates_change = (
        Estimate.of([new - old for old, new in zip(*pair, strict=True)]) for pair in zip(*sides, strict=True)
    )
    text = f"Over {runs}, the mean difference is {_interval(incomplete_change)}"
    if duplicates_change.low or duplicates_change.high:
        text += f", and {_interval(duplicates_change)} in duplicates"
    return f"{text}."


def _more(change: float, noun: str, plural: str) -> str:
    return counted(abs(change), noun, plural).replace(" ", " more " if change > 0 else " fewer ", 1)


def _range(values: Sequence[float], noun: str, plural: str | None = None) -> str:
    if min(values) == max(values):
        return counted(values[0], noun, plural)
    return f"{min(values):,.0f} to {max(values):,.0f} {plural or f'{noun}s'}"


def _interval(change: Estimate) -> str:
    low, high = (signed(FIGURES["tokens"], end) for end in (change.low, change.high))
    if change.low == change.high:
        return f"{low} (the same for every seed)"
    doubt = ", so it may be chance" if change.low <= 0 <= change.high else ""
    return f"{low} to {high} ({CONFIDENCE:.0%} interval{doubt})"
