"""A result as HTML: what it comes to, its headline figures, its verdicts and its plots."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from markupsafe import Markup

from flowrig.render import markup
from flowrig.render.applicable import applicable_headlines
from flowrig.render.comparison_words import doubtful_among
from flowrig.render.findings import failed_expectations, findings
from flowrig.render.plots.pictures import overview_picture
from flowrig.render.result_text import as_points, by_source, provenance
from flowrig.scenario.figures import FIGURES, Figure

if TYPE_CHECKING:
    from flowrig.results.result import Result


def result_html(result: "Result") -> str:
    """Return what a notebook displays for a result."""
    parts = (
        markup.heading(result.scenario.name, provenance(result)),
        lead_html(result, findings(result)),
        figures_html(result),
        overview_picture(result),
    )
    return str(markup.block(*parts))


def lead_html(result: "Result", sentences: Sequence[str]) -> Markup:
    """Return any bug in the user's own code, and then the sentences and what the run fails of `expect`."""
    bugs = (markup.paragraph(markup.coloured(bug, markup.RED)) for bug in result.bugs)
    opening, points = as_points([*sentences, *failed_expectations(result)])
    return markup.joined([*bugs, markup.paragraph(opening), markup.bullets(points) if points else ""])


def figures_html(result: "Result") -> Markup:
    """Return the headline figures, those of each source if there are several, the verdicts and the notes."""
    sources = by_source(result)
    return markup.joined(
        [headline_html({"": result}), sources.html() if sources else "", verdicts_html(result)]
    )


def headline_html(results: Mapping[str, "Result"]) -> Markup:
    """Return the headline figures as cards that wrap on a narrow page, each with a value for every run.

    Two runs also get the change from the first to the second.
    """
    summaries = [result.summary for result in results.values()]
    card = Markup(
        '<div title="{}: {}" style="display:inline-block;vertical-align:top;margin:2px 18px 2px 0">'
        '<span style="opacity:.7">{}</span> <div style="white-space:nowrap">{}</div></div> '
    )
    changes = _changes(*summaries) if len(summaries) == 2 else {}
    cards = []
    for name in applicable_headlines(results.values()):
        figure = FIGURES[name]
        shown = Markup(" → ").join(_value(figure, summary[name]) for summary in summaries)
        shown += Markup(" <div>{}</div>").format(changes[name]) if changes else ""
        cards.append(card.format(name, figure.meaning, figure.label or name, shown))
    order = markup.heading(" → ".join(results)) if len(results) > 1 else ""
    return Markup('{}<div style="margin:4px 0">{}</div>').format(order, markup.joined(cards))


def verdicts_html(result: "Result", label: str = "") -> Markup:
    """Return the verdict on each expectation, and then the notes. `label` says whose they are."""
    rows = [
        (
            markup.coloured("pass", markup.BLUE) if verdict else markup.coloured("FAIL", markup.RED),
            verdict.expectation,
            verdict.finding,
        )
        for verdict in result.verdicts
    ]
    header = ("", f"expectations ({label})", "") if label else ()
    return markup.joined([markup.table(header, rows) if rows else "", *map(markup.paragraph, result.notes)])


def _value(figure: Figure, value: float) -> str:
    text = figure.format(value)
    return Markup("<b>{}</b>").format(text) if value > 0 and figure.is_loss else text


def _changes(before: Mapping[str, float], after: Mapping[str, float]) -> dict[str, object]:
    """Return each figure's change, coloured by whether it is better. A doubtful gain gets no colour."""
    differences = {name: after[name] - before[name] for name in FIGURES}
    verdicts = {
        name: "better" if (difference > 0) == (FIGURES[name].better == "higher") else "worse"
        for name, difference in differences.items()
        if abs(difference) > 0 and FIGURES[name].better
    }
    doubtful = doubtful_among(verdicts, fewer_arrive=differences["tokens"] < 0)
    changes: dict[str, object] = {}
    for name, difference in differences.items():
        text = f"{'+' if difference > 0 else '-'}{FIGURES[name].format(abs(difference))}"
        if math.isnan(difference) or not difference:
            changes[name] = "" if difference else "same"
        elif name in verdicts and name not in doubtful:
            changes[name] = markup.coloured(text, markup.BLUE if verdicts[name] == "better" else markup.RED)
        else:
            changes[name] = text
    return changes
