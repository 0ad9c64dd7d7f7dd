"""The explorer's panes: a run, its progress, one token's story, and the scenario to export."""

from collections.abc import Callable, Mapping
from typing import Any, Final

import ipywidgets as widgets
from markupsafe import Markup

from flowrig.clients.functions import ClientsLike
from flowrig.core.errors import ResultError
from flowrig.notebook.controls import error_html, sized
from flowrig.notebook.export import exported_python, exported_yaml
from flowrig.notebook.variation import change_in_words
from flowrig.render import markup
from flowrig.render.changes import changes_table
from flowrig.render.plots.panels import PANELS
from flowrig.render.plots.pictures import overview_picture, picture, side_by_side_picture
from flowrig.render.plots.tokens import TokenPlot, notable_tokens
from flowrig.render.plots.view import View
from flowrig.render.result_html import headline_html, verdicts_html
from flowrig.render.tables import as_html
from flowrig.results.result import Result
from flowrig.scenario.model import Scenario

_FADED: Final = "flowrig-faded"
_OUTDATED: Final = " Below is the last run that finished, which had other settings."


class RunPane:
    """What a run comes to: a few sentences, two plots of the user's choice, the figures and the verdicts."""

    def __init__(self, scenario: Scenario) -> None:
        self.plots = [
            widgets.Dropdown(options=list(PANELS), value=name, tooltip="What to plot", layout=sized(110))
            for name in ("outcomes", "attempts" if scenario.endpoints else "durations")
        ]
        self.lead, self.picture, self.figures = widgets.HTML(), widgets.HTML(), widgets.HTML()
        self._change = ""
        style = widgets.HTML(f"<style>.{_FADED} {{opacity: 0.4}}</style>", layout={"display": "none"})
        self.widget = widgets.VBox([style, self.lead, self.picture, self.figures])
        self.widget.add_class("jp-RenderedHTMLCommon")  # so that its tables look like a notebook's own

    def show_picture(self, result: Result, pinned: Result | None) -> None:
        """Draw a run. A pinned run takes the second plot's place, so that it is as quick and as small."""
        plots = list(dict.fromkeys(each.value for each in self.plots))
        self.plots[1].layout.display = "none" if pinned else None
        if pinned:
            self.picture.value = _flat(side_by_side_picture({"pinned": pinned, "now": result}, plots[:1]))
        else:
            self.picture.value = _flat(overview_picture(result, plots))

    def show_figures(self, result: Result, pinned: Result | None) -> None:
        """Display a run's figures and verdicts, against the pinned run if there is one."""
        self._change = change_in_words(pinned, result) if pinned else ""
        if pinned:
            self.figures.value = _flat(
                headline_html({"pinned": pinned, "now": result}),
                Markup(as_html([changes_table(pinned.scenario, result.scenario)])),
                verdicts_html(result, "now"),
            )
        else:
            self.figures.value = _flat(headline_html({"": result}), verdicts_html(result))

    def show_certainty(self, text: str) -> None:
        """Display, above the picture, any change from the pinned run and how far chance could move it."""
        self.lead.value = _flat(Markup("<b>{}</b> {}").format(self._change, text))

    def fade(self, is_faded: bool) -> None:
        """Fade the whole pane, or show it in full again."""
        (self.widget.add_class if is_faded else self.widget.remove_class)(_FADED)


class StatusPane:
    """A line that is there only while the run in view is not that of the controls, and says why.

    `has_run` tells each method whether an earlier run is in view.
    """

    def __init__(self, stop: Callable[[], None], run_again: Callable[[], None]) -> None:
        self.stop = widgets.Button(description="Stop", tooltip="Stop this run", layout=sized(60))
        self.run_again = widgets.Button(description="Run again", layout=sized(90))
        self.stop.on_click(lambda _: stop())
        self.run_again.on_click(lambda _: run_again())
        self.bar, self.message = widgets.FloatProgress(max=1, layout=sized(120)), widgets.HTML()
        self._tools = [self.stop, self.bar, self.run_again]
        self.widget = widgets.HBox([*self._tools, self.message], layout={"align_items": "center"})
        self.clear()

    def show_progress(self, share: float, seconds: float, has_run: bool) -> None:
        """Display the share of the run that is done, from 0 to 1, with a button to stop it."""
        self.bar.value = share
        text = f"Running: {int(share * 100)}% after {seconds:.0f} s.{_OUTDATED * has_run}"
        self._show(_flat(text), self.stop, self.bar)

    def show_stopped(self, has_run: bool) -> None:
        """Display that the run was stopped, with a button to start it again."""
        self._show(error_html([f"Stopped.{_OUTDATED * has_run}"]), self.run_again)

    def show_error(self, text: str, has_run: bool) -> None:
        """Display why the controls' settings cannot be run."""
        self._show(error_html([f"{text}{_OUTDATED * has_run}"]))

    def clear(self) -> None:
        """Hide the line."""
        self._show("")

    def _show(self, html: str, *tools: widgets.Widget) -> None:
        for tool in self._tools:
            tool.layout.display = None if tool in tools else "none"
        self.message.value, self.widget.layout.display = html, None if html else "none"


class StoryPane:
    """One token's timeline and story. It shows a notable token of each run until the user picks one."""

    def __init__(self) -> None:
        self.token = widgets.IntText(1, description="token", layout=sized(190))
        self.story = widgets.HTML()
        self.widget = widgets.VBox([self.token, self.story])
        self._result: Result | None = None
        self._suggested: int | None = 1
        self.token.observe(self._picked, "value")

    def show(self, result: Result) -> None:
        """Display the token's story in this run."""
        self._result = result
        if self._suggested is not None:
            self._suggested = next(iter(notable_tokens(View(result))), 1)
            self.token.value = self._suggested
        self._show_story(result)

    def _picked(self, change: Any) -> None:
        if change.new != self._suggested and self._result:
            self._suggested = None
            self._show_story(self._result)

    def _show_story(self, result: Result) -> None:
        try:
            story = result.explain(self.token.value)
        except ResultError as error:
            self.story.value = error_html([str(error)])
            return
        view = View(result)
        plot = TokenPlot(view, self.token.value)
        timeline = picture(plot.draw, 9.8, plot.height)
        scrolling = Markup('<div style="max-height:240px;overflow:auto">{}</div>').format(
            markup.log_lines(story.splitlines())
        )
        others = ", ".join(map(str, notable_tokens(view)))
        self.story.value = _flat(markup.paragraph(f"Worth a look: {others}"), timeline, scrolling)


class ExportPane:
    """The changed scenario, as Python and as YAML."""

    def __init__(self) -> None:
        self.widget = widgets.HTML()

    def show(self, scenario: Scenario, changes: Mapping[str, Any], clients: ClientsLike) -> None:
        """Display a scenario, with the explorer's changes that led to it and the functions that it ran."""
        text = exported_yaml(scenario)
        layout = Markup('<a download="{}.yaml" href="{}" style="text-decoration:underline">download</a>')
        link = layout.format(scenario.name, markup.data_url(text.encode(), "application/yaml"))
        selectable = Markup('<div style="max-height:120px;overflow:auto;user-select:all">{}</div>')
        self.widget.value = _flat(
            markup.heading("In Python"),
            selectable.format(markup.lines(exported_python(scenario, changes, clients))),
            markup.heading("As a file", link),
            selectable.format(markup.lines(text)),
        )


def _flat(*parts: object) -> str:
    """Return HTML with ordinary line spacing. A widget would give every line the height of a button."""
    return str(Markup('<div style="line-height:1.4">{}</div>').format(markup.block(*parts)))
