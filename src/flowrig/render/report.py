"""Reports as single HTML pages, with their pictures embedded and no script or outside link."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Final

from markupsafe import Markup

from flowrig.core.errors import FlowrigError
from flowrig.core.outputs import OutputKind
from flowrig.core.text import abridged, counted
from flowrig.render import markup
from flowrig.render.findings import findings, is_recording
from flowrig.render.plots.comparison import comparison_height, plot_comparison
from flowrig.render.plots.panels import panels_for
from flowrig.render.plots.pictures import overview_picture, responsive_picture, side_by_side_picture
from flowrig.render.plots.tokens import TokenPlot, notable_tokens
from flowrig.render.plots.view import View
from flowrig.render.result_html import headline_html, verdicts_html
from flowrig.render.result_text import applicable_figures, provenance
from flowrig.render.scenario import scenario_html
from flowrig.render.tables import listed
from flowrig.results.replay import Replay
from flowrig.results.result import Result
from flowrig.scenario.figures import FIGURES
from flowrig.scenario.model import Scenario
from flowrig.version import __version__

if TYPE_CHECKING:
    import pandas as pd

_SIGNATURE: Final = Markup('<meta name="generator" content="flowrig">')
REPORT: Final = OutputKind("report", rf"(?s)<!doctype html>.{{0,2000}}{_SIGNATURE}")

_LINES_AT_EACH_END: Final = 100
_PAGE: Final = Markup("""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
{signature}
<title>{title}</title>
<style>
body {{ font: 15px/1.45 system-ui, sans-serif; color: #222; background: #fff; max-width: 1000px;
       margin: 2em auto; padding: 0 1em; overflow-wrap: break-word }}
h2 {{ margin-top: 1.8em; font-size: 1.2em; border-bottom: 1px solid #ccc }}
section {{ overflow-x: auto }}
picture img {{ width: 100% }}
table {{ border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums }}
th, td {{ padding: 2px 14px 2px 4px; border-bottom: 1px solid #eee }}
pre {{ font-size: 12.5px; overflow-wrap: anywhere }}
summary {{ cursor: pointer }}
footer {{ margin-top: 3em; color: #666; font-size: 13px }}
@media (max-width: 600px) {{
  body {{ padding: 0 8px }}
  table {{ font-size: 11.5px }}
  tr:has(> :nth-child(6)) {{ display: grid; grid-template-columns: 11em 11.5em 8em }}
  tr:has(> :nth-child(6)) > * {{ text-align: left !important }}
  tr:has(> :nth-child(6)) > :nth-child(-n+3) {{ border: 0 }}
}}
@media print {{
  body {{ margin: 0 }}
  section {{ overflow: visible }}
  details::details-content {{ content-visibility: visible }}
  h2, summary {{ break-after: avoid }}
  tr, img {{ break-inside: avoid }}
}}
</style>
</head>
<body>
<h1>{title}</h1>
<p>{lead}</p>
{sections}
<footer>Made with flowrig {version}. A token is one piece of work, such as an order, on its way through the
steps. It is errored if a call failed for good, and expired if it was sent away, as after a deadline.</footer>
</body>
</html>
""")

Section = tuple[str, object]


def run_report(result: Result) -> str:
    """Return the page about one run."""
    lead = " ".join([*result.bugs, *findings(result), _standing(result)])
    return page(result.scenario.name, lead, _alone(result))


def comparison_report(before: Result, after: Result, table: "pd.DataFrame", conclusions: Markup) -> str:
    """Return the page that compares two scenarios.

    `table` and `conclusions` cover all runs; `before` and `after` are the runs with the first seed.
    """
    runs = {"before": before, "after": after}
    differences = responsive_picture(lambda ax: plot_comparison(table, ax), 9, comparison_height(table))
    return page(
        " against ".join(dict.fromkeys([after.scenario.name, before.scenario.name])),
        "Two scenarios, simulated with the same random draws.",
        [
            ("What difference it makes", markup.joined([conclusions, differences])),
            (f"One of the runs, with seed {before.seed}", _side_by_side(runs)),
            *_details(runs),
        ],
    )


def replay_report(replay: Replay) -> str:
    """Return the page about a recording, alone or beside a what-if or a live run, each under its label."""
    runs = replay.runs
    recorded, *others = runs.values()
    if not others:
        lead = " ".join([_recording_words(recorded.scenario), *findings(recorded)])
        return page(recorded.scenario.name, lead, _alone(recorded))
    sections = [
        *_uncertainty(recorded, others[-1]),
        (" against ".join(runs).capitalize(), _side_by_side(runs)),
        *_details(runs),
    ]
    return page(recorded.scenario.name, _replay_lead(recorded, others[-1]), sections)


def _recording_words(scenario: Scenario) -> str:
    changes = [
        f"{factor:g} times {what}"
        for source in scenario.arrivals
        for factor, what in [(source.scale, "its traffic"), (source.speed, "its speed")]
        if factor not in (None, 1)
    ]
    return (
        f"A recording's own answers, replayed at {listed(changes)}."
        if changes
        else "A recording, as it went."
    )


def _replay_lead(recorded: Result, other: Result) -> str:
    def shortfall(result: Result) -> str:
        tokens = result.summary["tokens"]
        return f"{tokens - result.summary['completed']:,} of {counted(tokens, 'message')} did not complete"

    if not recorded.scenario.arrivals:
        return " ".join(["A recording's callbacks, sent to a simulated scenario.", *findings(other)])
    was = f"In the recording, {shortfall(recorded)}."
    if other.lag_s is not None:
        return f"{was} Sent again to a live server, {shortfall(other)}."
    if isinstance(other, Replay) and other.range_in_words("completed_rate"):
        least, most = (other.summary["tokens"] * (1 - rate) for rate in other.ranges["completed_rate"][::-1])
        span = f"from {least:,.0f} to {most:,.0f}"
        return f"{was} Simulated with the other settings, {span} would not. The plots show one typical run."
    return f"{was} Simulated with the other settings, {shortfall(other)}."


def _uncertainty(recorded: Result, other: Result) -> Iterator[Section]:
    """Yield a what-if's ranges, and how well its model reproduces the recording."""
    if not isinstance(other, Replay):
        return
    rows = [
        (name, FIGURES[name].format(recorded.summary[name]), span)
        for name in FIGURES
        if (span := other.range_in_words(name))
    ]
    yield (
        "The range over all models and seeds",
        rows and markup.table(("figure", "recorded", "what if"), rows, [1, 2]),
    )
    with suppress(FlowrigError):  # a live run, or a recording without times, has no back-test
        yield (
            "Back-test: the best model with the recorded client",
            responsive_picture(other.plot_backtest, 9, 3.2),
        )


def _alone(result: Result) -> list[Section]:
    return [
        (
            f"What happened ({provenance(result)})",
            markup.joined([headline_html({"": result}), verdicts_html(result)]),
        ),
        ("Over time", overview_picture(result)),
        *_details({"": result}),
    ]


def page(title: str, lead: str, sections: Iterable[Section]) -> str:
    """Return a whole page: its title, an opening paragraph, and each section that has any content."""
    body = (Markup("<h2>{}</h2>\n<section>{}</section>\n").format(*each) for each in sections if each[1])
    return str(
        _PAGE.format(
            signature=_SIGNATURE,
            title=title,
            lead=lead,
            sections=markup.joined(body),
            version=__version__,
        )
    )


def _standing(result: Result) -> str:
    verdicts = result.verdicts
    if not verdicts:
        return ""
    return f"It meets {sum(map(bool, verdicts))} of its {counted(len(verdicts), 'expectation')}."


def _side_by_side(runs: dict[str, Result]) -> Markup:
    label, last = list(runs.items())[-1]
    drawn = side_by_side_picture(runs, panels_for(*runs.values()))
    return markup.joined([headline_html(runs), verdicts_html(last, label), drawn])


def _details(runs: Mapping[str, Result]) -> list[Section]:
    """Return the sections with every figure of each run, and the tokens and scenario of the last."""
    label, last = list(runs.items())[-1]
    which = f" ({label})" if label else ""
    rows = [
        (name, *(figure.format(each.summary[name]) for each in runs.values()), figure.meaning)
        for name, figure in ((name, FIGURES[name]) for name in applicable_figures(runs.values()))
    ]
    return [
        (f"Some tokens{which}", _stories(last)),
        ("All figures", markup.table(("figure", *runs, "meaning"), rows, range(1, len(runs) + 1))),
        (
            f"The scenario{which}",
            not is_recording(last.scenario) and scenario_html(last.scenario, last.clients),
        ),
    ]


def _stories(result: Result) -> Markup:
    if not (tokens := notable_tokens(View(result))):
        return Markup()
    plot = TokenPlot(View(result), tokens)
    parts: list[object] = [responsive_picture(plot.draw, 9.8, plot.height)]
    for token in tokens:
        headline, *story = result.explain(token).splitlines()
        parts.append(markup.folded(headline, markup.lines("\n".join(abridged(story, _LINES_AT_EACH_END)))))
    return markup.joined(parts)
