"""A replay beside its recording, as plain text and as HTML."""

from typing import TYPE_CHECKING

from flowrig.core.text import columns, paragraphs
from flowrig.render.result_text import describe
from flowrig.scenario.figures import FIGURES, headline_figures

if TYPE_CHECKING:
    from flowrig.results.replay import Replay


def describe_replay(replay: "Replay") -> str:
    """Return the figures of both sides with their ranges, and then the notes and verdicts."""
    if not replay.recorded:
        return describe(replay)
    summaries = [run.summary for run in replay.runs.values()]
    headline = headline_figures(summaries)
    names = [
        name
        for name, figure in FIGURES.items()
        if name in headline
        or (figure.is_loss and replay.ranges[name][1] > 0)
        or figure.is_maximum
        or (figure.group == "duration" and not figure.is_derived)
    ]
    rows = [[name, *(FIGURES[name].format(each[name]) for each in summaries)] for name in names]
    if not replay.recorded.scenario.arrivals:  # a recording of callbacks alone knows nothing of the rest
        rows = [[name, was if name == "callbacks_refused" else "", now] for name, was, now in rows]
    spans = {name: replay.range_in_words(name) for name in names}
    rows = [[*row, spans[row[0]]] for row in rows]
    table = columns([["", *replay.runs, "range" * any(spans.values())], *rows], "<>><")
    return paragraphs([replay.scenario.name], table, replay.notes, replay.verdicts)


def replay_html(replay: "Replay") -> str:
    """Return the main figures and the plots of both sides, for a notebook."""
    from flowrig.render import markup
    from flowrig.render.plots.panels import panels_for
    from flowrig.render.plots.pictures import side_by_side_picture
    from flowrig.render.result_html import headline_html, result_html, verdicts_html

    if not replay.recorded:
        return result_html(replay)
    return markup.block(
        markup.heading(replay.scenario.name, " against ".join(replay.runs)),
        headline_html(replay.runs),
        markup.paragraph(_headline_ranges(replay)),
        verdicts_html(replay),
        side_by_side_picture(replay.runs, panels_for(*replay.runs.values())),
    )


def _headline_ranges(replay: "Replay") -> str:
    names = [name for name, figure in FIGURES.items() if figure.headline != "never" or figure.is_loss]
    spans = [f"{name} {span}" for name in names if (span := replay.range_in_words(name))]
    return f"Ranges: {'; '.join(spans)}." if spans else ""
