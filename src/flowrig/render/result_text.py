"""A result's summary as plain text."""

from collections.abc import Sequence
from functools import partial
from textwrap import wrap
from typing import TYPE_CHECKING, Final

from flowrig.core.text import columns, paragraphs, printable, safe_for_terminal
from flowrig.render.applicable import MOST_SOURCES, applicable_figures, applicable_headlines, is_recording
from flowrig.render.findings import failed_expectations, findings
from flowrig.render.tables import Grid, percent
from flowrig.scenario.figures import FIGURES, figures_in

if TYPE_CHECKING:
    from flowrig.results.result import Result

_LINE_LENGTH: Final = 100
_LONGEST_PARAGRAPH: Final = 400


class PlainText(str):
    """A string that displays as its own lines at a prompt and in a notebook, without `print`."""

    def __repr__(self) -> str:
        return str(self)


def describe(result: "Result") -> str:
    """Return what a run comes to, and then its figures, notes and verdicts, as aligned text."""
    title = f"{printable(result.scenario.name)} ({provenance(result)})"
    sources = [grid.text()] if (grid := by_source(result)) else []
    return safe_for_terminal(
        paragraphs(
            [title],
            lead_lines(result, findings(result)),
            figure_lines(result),
            sources,
            result.notes,
            result.verdicts,
        )
    )


def as_points(sentences: Sequence[str]) -> tuple[str, Sequence[str]]:
    """Return the sentences as one paragraph or, if that would be long, as the first and the others."""
    whole = " ".join(sentences)
    return (whole, []) if len(whole) <= _LONGEST_PARAGRAPH else (sentences[0], sentences[1:])


def lead_lines(result: "Result", sentences: Sequence[str]) -> list[str]:
    """Return any bug in the user's own code, and then the sentences and what the run fails of `expect`."""
    lines = partial(wrap, width=_LINE_LENGTH, break_long_words=False, break_on_hyphens=False)
    opening, points = as_points([*sentences, *failed_expectations(result)])
    listed = [line for each in points for line in lines(each, initial_indent="- ", subsequent_indent="  ")]
    return [*result.bugs, *lines(opening), *listed]


def figure_lines(result: "Result") -> list[str]:
    """Return an aligned line for each figure that applies."""
    summary = result.summary
    shown = {name: FIGURES[name].format(summary[name]) for name in applicable_figures([result])}

    def among(group: str) -> list[str]:
        return [name for name in figures_in(group) if name in shown]

    rows = [("tokens", shown["tokens"], "")]
    for name in among("outcome"):
        rows.append(
            (f"  {name}", shown[name], percent(summary[name], summary["tokens"]) if summary[name] else "")
        )
    if "calls" in shown:
        each = f"{shown['calls_per_token']} per token" if summary["calls_per_token"] > 0 else ""
        rows.append(("calls", shown["calls"], each))
    rows += [(name, shown[name], FIGURES[name].meaning) for name in (*among("detail"), *among("duration"))]
    return columns(rows, "<><")


def by_source(result: "Result") -> Grid | None:
    """Return the main figures of each source if there are several, since their sum can hide one's trouble."""
    sources = result.scenario.source_names
    if not 1 < len(sources) <= MOST_SOURCES:
        return None
    losses = [name for name in applicable_headlines([result]) if FIGURES[name].is_loss]
    names = ["tokens", *losses, "duration_p95", "duration_max"]
    summaries = {source: result.summary_of(source) for source in sources}
    rows = [
        [source, *(FIGURES[name].format(own[name]) for name in names)] for source, own in summaries.items()
    ]
    return Grid(["source", *names], rows, "<" + ">" * len(names))


def provenance(result: "Result") -> str:
    """Return where a run's answers came from: a live server, a recording or a model."""
    if result.lag_s is not None:
        return f"live, seed {result.seed}"
    if is_recording(result.scenario):
        return "recorded"
    is_recorded = any(target.recorded for target in result.scenario.targets.values())
    return f"{'simulated on recorded answers' if is_recorded else 'simulated'}, seed {result.seed}"
