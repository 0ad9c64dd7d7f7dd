"""The reports about a run, a comparison and a replay."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Final

from markupsafe import Markup

from flowrig.core.text import abridged
from flowrig.render import markup
from flowrig.render.applicable import applicable_figures, is_recording
from flowrig.render.changes import changes_table
from flowrig.render.findings import completion, findings
from flowrig.render.page import Section, page
from flowrig.render.plots.comparison import comparison_height, plot_comparison
from flowrig.render.plots.panels import panels_for
from flowrig.render.plots.pictures import overview_picture, responsive_picture, side_by_side_picture
from flowrig.render.plots.tokens import TokenPlot, notable_tokens
from flowrig.render.plots.view import View
from flowrig.render.replay import replay_figures_html, replay_picture, side_labels
from flowrig.render.replay_words import replay_findings, replay_provenance, replay_title
from flowrig.render.result_html import figures_html, headline_html, lead_html, verdicts_html
from flowrig.render.result_text import provenance
from flowrig.render.scenario import scenario_html
from flowrig.render.tables import Block, as_html, seeds_in_words
from flowrig.results.replay import Replay
from flowrig.results.result import Result
from flowrig.scenario.figures import FIGURES

if TYPE_CHECKING:
    import pandas as pd

_LINES_AT_EACH_END: Final = 100
_LANES_ON_A_SHEET: Final = 36


def run_report(result: Result) -> str:
    """Return the page about one run."""
    sections = [
        ("The main figures", figures_html(result)),
        ("Over time", overview_picture(result)),
        *_details({"": result}),
    ]
    lead = lead_html(result, findings(result))
    return page(result.scenario.name, provenance(result), lead, sections)


def comparison_report(
    before: Result, after: Result, table: "pd.DataFrame", blocks: Sequence[Block], seeds: Sequence[int]
) -> str:
    """Return the page that compares two scenarios.

    `table`, `blocks` and `seeds` are the comparison's own; `before` and `after` are its first two runs.
    """
    _, sentences, changes, *tables = blocks
    runs = {"before": before, "after": after}
    differences = responsive_picture(lambda ax: plot_comparison(table, ax), 9, comparison_height(table))
    return page(
        _pair_title(before, after),
        f"simulated on the same random draws, {seeds_in_words(seeds)}",
        sentences,
        [
            ("What was changed", Markup(as_html([changes]))),
            ("What difference it makes", differences + Markup(as_html(tables))),
            (f"One of the runs, with seed {before.seed}", _side_by_side(runs)),
            *_details(runs, f"with seed {before.seed}"),
        ],
    )


def saved_pair_report(before: Result, after: Result) -> str:
    """Return the page that sets two runs that were saved side by side."""
    runs = {"before": before, "after": after}
    lead = [f"{label.capitalize()}: {completion(run)}" for label, run in runs.items()]
    return page(
        _pair_title(before, after),
        "; ".join(f"{label}: {provenance(run)}" for label, run in runs.items()),
        " ".join([*lead, "These are single runs, so a difference may be chance."]),
        [
            ("What was changed", Markup(as_html([changes_table(before.scenario, after.scenario)]))),
            ("The two runs", _side_by_side(runs)),
            *_details(runs),
        ],
    )


def replay_report(replay: Replay) -> str:
    """Return the page about a recording, alone or beside a what-if or a live run."""
    is_typical = replay.kind == "what if" and any(map(replay.range_in_words, FIGURES))
    typical = ", with one typical run of the what-if" * is_typical
    runs = dict(zip(side_labels(replay), replay.runs.values(), strict=True))
    sections = [
        ("The main figures", replay_figures_html(replay)),
        (f"Over time{typical}", replay_picture(replay)),
        (
            "Back-test: the best model with the recorded client",
            replay.has_backtest and responsive_picture(replay.plot_backtest, 9, 3.2),
        ),
        *_details(runs if replay.recorded else {"": replay}, "of that run" * is_typical),
    ]
    lead = lead_html(replay, replay_findings(replay))
    return page(replay_title(replay), replay_provenance(replay), lead, sections)


def _pair_title(before: Result, after: Result) -> str:
    old, new = before.scenario.name, after.scenario.name
    return f"{new} against {old}" if new != old else f"{new}, before and after a change"


def _side_by_side(runs: Mapping[str, Result]) -> Markup:
    verdicts = (verdicts_html(run, label) for label, run in runs.items())
    return markup.joined(
        [headline_html(runs), *verdicts, side_by_side_picture(runs, panels_for(*runs.values()))]
    )


def _details(runs: Mapping[str, Result], which_run: str = "") -> list[Section]:
    """Return the sections with every figure of each run, and the tokens and scenario of the last."""
    label, last = list(runs.items())[-1]
    which = f" ({label})" if label else ""
    rows = [
        (name, *(FIGURES[name].format(each.summary[name]) for each in runs.values()), FIGURES[name].meaning)
        for name in applicable_figures(runs.values())
    ]
    figures = markup.table(("figure", *runs, "meaning"), rows, range(1, len(runs) + 1))
    # A recording's scenario has a made-up timeout and action table, which only carry its calls.
    scenario = not is_recording(last.scenario) and scenario_html(last.scenario, last.clients)
    return [
        (f"Some tokens{which}", _stories(last)),
        (f"All figures {which_run}".strip(), figures),
        (f"The scenario{which}", scenario),
    ]


def _stories(result: Result) -> Markup:
    if not (tokens := notable_tokens(View(result))):
        return Markup()
    plot = TokenPlot(View(result), tokens, most_lanes=_LANES_ON_A_SHEET)
    parts: list[object] = [responsive_picture(plot.draw, 9, plot.height)]
    for token in tokens:
        headline, *story = result.explain(token).splitlines()
        parts.append(markup.folded(headline, markup.log_lines(abridged(story, _LINES_AT_EACH_END))))
    return markup.joined(parts)
