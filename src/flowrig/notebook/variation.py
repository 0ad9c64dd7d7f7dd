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
_DONE_TWICE: Final = ("request is done twice", "requests are done twice")


class Losses(NamedTuple):
    """What went wrong in one run."""

    incomplete: float
    """The tokens that did not complete."""
    duplicates: float
    are_all_lost: bool = True
    """Whether all of those tokens errored or expired, and none was cancelled or is unfinished."""

    @classmethod
    def of(cls, result: Result) -> Self:
        """Return the losses of a run."""
        summary = result.summary
        incomplete = summary["tokens"] - summary["completed"]
        return cls(incomplete, summary["duplicates"], incomplete == summary["errored"] + summary["expired"])


def measure_losses(sides: Sequence[Models], checkpoint: Progress) -> list[list[Losses]]:
    """Run the sides on the same seeds, for a few seconds at most, and return their losses on each seed.

    A recording's models take turns. The list is empty if too few seeds or not all the models had their turn.
    """
    give_up = time.monotonic() + _MOST_SECONDS

    def in_time(done: int, total: int) -> None:
        checkpoint(done, total)
        if time.monotonic() > give_up:
            raise TimeoutError

    rows, models = [], len(sides[-1].scenarios)
    with suppress(TimeoutError):
        for seed, model in sides[-1].planned_runs(max(_RUNS, _FEWEST_RUNS * models)).items():
            in_time(0, 1)  # a small run reaches no checkpoint of its own
            rows.append(
                [Losses.of(run(each.scenarios[model], seed=seed, progress=in_time)) for each in sides]
            )
    return rows if len(rows) >= max(_FEWEST_RUNS, models) else []


def change_in_words(pinned: Result, now: Result) -> str:
    """Return what is lost and done twice in a run, against the pinned run."""
    old, new = Losses.of(pinned), Losses.of(now)
    counts = (
        f"{new.incomplete:,.0f} of {now.summary['tokens']:,.0f} against "
        f"{old.incomplete:,.0f} of {pinned.summary['tokens']:,.0f}"
    )
    singular, plural = _words_for([old, new])
    if change := new.incomplete - old.incomplete:
        text = f"{_more(change, singular, plural)} than in the pinned run: {counts}."
    elif new.incomplete:
        text = f"As many {plural} as in the pinned run: {counts}."
    else:
        text = "Every token completes, as in the pinned run."
    if change := new.duplicates - old.duplicates:
        text += f" {_more(change, *_DONE_TWICE)}: {new.duplicates:,.0f} against {old.duplicates:,.0f}."
    return text


def one_run_in_words(models: int, is_pinned: bool) -> str:
    """Return what to say of a run for which there are no further seeds."""
    if models > 1:
        return f"This is one run of one of the {models} models that fit the recording; others may differ."
    return "That is one run of each, so it may be chance." if is_pinned else "This is one run, on one seed."


def variation_in_words(rows: Sequence[Sequence[Losses]], models: int) -> str:
    """Return the range of one side's losses, or the interval of the difference between two sides."""
    runs = f"{len(rows)} seeds" + f" and the {models} models that fit the recording" * (models > 1)
    if len(rows[0]) == 1:
        losses = [only for (only,) in rows]
        incomplete = _range([each.incomplete for each in losses], *_words_for(losses))
        duplicates = _range([each.duplicates for each in losses], *_DONE_TWICE)
        told = [incomplete or "every token completes", duplicates or "nothing is done twice"]
        return f"Over {runs}, {' and '.join(told)}."
    tokens = Estimate.of([new.incomplete - old.incomplete for old, new in rows])
    repeats = Estimate.of([new.duplicates - old.duplicates for old, new in rows])
    in_duplicates = f", and {_interval(repeats)} in duplicates" if repeats.low or repeats.high else ""
    return f"Over {runs}, the mean difference is {_interval(tokens)}{in_duplicates}."


def _words_for(losses: Sequence[Losses]) -> tuple[str, str]:
    """Return what to say of one token that did not complete, and of several."""
    if all(each.are_all_lost for each in losses):
        return "token is lost", "tokens are lost"
    return "token fails to complete", "tokens fail to complete"


def _more(change: float, singular: str, plural: str) -> str:
    return counted(abs(change), singular, plural).replace(" ", " more " if change > 0 else " fewer ", 1)


def _range(counts: Sequence[float], singular: str, plural: str) -> str | None:
    """Return the range of some counts in words, or None if all are zero."""
    least, most = min(counts), max(counts)
    if least == most:
        return counted(most, singular, plural) if most else None
    return f"{least:,.0f} to {most:,.0f} {plural}"


def _interval(change: Estimate) -> str:
    low, high = (signed(FIGURES["tokens"], end) for end in (change.low, change.high))
    if change.low == change.high:
        return f"{low} (the same for every seed)"
    doubt = ", so it may be chance" if change.low <= 0 <= change.high else ""
    return f"{low} to {high} ({CONFIDENCE:.0%} interval{doubt})"
