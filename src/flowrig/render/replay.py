"""A replay beside its recording, as plain text and as HTML."""

from typing import TYPE_CHECKING

from markupsafe import Markup

from flowrig.core.text import paragraphs, safe_for_terminal
from flowrig.render import markup
from flowrig.render.applicable import applicable_figures, applicable_headlines
from flowrig.render.replay_words import replay_findings, replay_provenance, replay_title
from flowrig.render.result_text import figure_lines, lead_lines
from flowrig.render.tables import Grid
from flowrig.scenario.figures import FIGURES

if TYPE_CHECKING:
    from flowrig.results.replay import Replay


def describe_replay(replay: "Replay") -> str:
    """Return what a replay comes to, and then the figures of each side, the notes and the verdicts."""
    title = f"{replay_title(replay)} ({replay_provenance(replay)})"
    figures = [_both_sides(replay).text()] if replay.recorded else figure_lines(replay)
    lead = lead_lines(replay, replay_findings(replay))
    return safe_for_terminal(paragraphs([title], lead, figures, replay.notes, replay.verdicts))


def replay_html(replay: "Replay") -> str:
    """Return what a notebook displays for a replay."""
    from flowrig.render.result_html import lead_html

    parts = (
        markup.heading(replay_title(replay), replay_provenance(replay)),
        lead_html(replay, replay_findings(replay)),
        replay_figures_html(replay),
        replay_picture(replay),
    )
    return str(markup.block(*parts))


def replay_figures_html(replay: "Replay") -> Markup:
    """Return the main figures of each side with their ranges, and then the verdicts and the notes."""
    from flowrig.render.result_html import headline_html, verdicts_html

    if not replay.recorded:
        return headline_html({"": replay}) + verdicts_html(replay)
    return _both_sides(replay).html() + verdicts_html(replay, replay.kind)


def replay_picture(replay: "Replay") -> object:
    """Return the plots of a replay, beside those of the recording if it has calls to compare with."""
    from flowrig.render.plots.panels import panels_for
    from flowrig.render.plots.pictures import overview_picture, side_by_side_picture

    if not (replay.recorded and replay.recording.calls):
        return overview_picture(replay)
    runs = dict(zip(side_labels(replay), replay.runs.values(), strict=True))
    return side_by_side_picture(runs, panels_for(*runs.values()))


def side_labels(replay: "Replay") -> list[str]:
    """Return a heading for each side. A recording whose messages were copied is no longer as recorded."""
    facts = replay.recording
    recorded = "recorded" if facts.scale == facts.speed == 1 else "recorded, scaled"
    return [recorded, replay.kind][: len(replay.runs)]


def _both_sides(replay: "Replay") -> Grid:
    runs = list(replay.runs.values())
    headlines, applicable = applicable_headlines(runs), applicable_figures(runs)
    rows = []
    for name, figure in FIGURES.items():
        is_usual = figure.is_maximum or (figure.group == "duration" and not figure.is_derived)
        if (
            name in headlines
            or (is_usual and name in applicable)
            or (figure.is_loss and replay.ranges[name][1] > 0)
        ):
            was, now = (figure.format(run.summary[name]) for run in runs)
            is_known = replay.recording.calls or name == "callbacks_refused"  # callbacks tell of nothing else
            rows.append([name, was if is_known else "", now, replay.range_in_words(name)])
    if any(row[-1] for row in rows):
        rows = [[name, was, now, span or "always"] for name, was, now, span in rows]
        return Grid(["", *side_labels(replay), "range"], rows, "<>><")
    return Grid(["", *side_labels(replay)], [row[:-1] for row in rows], "<>>")
