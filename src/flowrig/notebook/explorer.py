"""`flowrig.explore`: notebook controls that run a scenario again whenever a setting changes."""

import threading
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any, Final

import ipywidgets as widgets

from flowrig.calibration.subjects import Subject
from flowrig.clients.functions import ClientsLike, check_varied
from flowrig.core.errors import FlowrigError, ResultError
from flowrig.engine.simulation import Progress
from flowrig.experiments.models import Models
from flowrig.notebook.background import Worker, running_loop
from flowrig.notebook.controls import close_all, sized
from flowrig.notebook.editor import Editor
from flowrig.notebook.export import exported_yaml
from flowrig.notebook.interrupts import stop_on_interrupt
from flowrig.notebook.panes import ExportPane, RunPane, StatusPane, StoryPane
from flowrig.notebook.parameters import Parameter, named_parameter, own_parameters
from flowrig.notebook.variation import measure_losses, one_run_in_words, variation_in_words
from flowrig.results.result import Result
from flowrig.runner import run
from flowrig.scenario.model import Scenario

PAUSE_SECONDS: Final = 0.02
"""How long the controls must rest before a run starts, so that a drag is one run."""

_FIRST_RUN_SECONDS: Final = 1.0
_SECONDS_BEFORE_MORE_SEEDS: Final = 0.5  # so that they do not slow the next move of a slider
_STORY, _EXPORT = "Token story", "Take away"

Named = Iterable[str] | Mapping[str, Sequence[object] | None]


def explore(
    scenario: Subject,
    settings: Named | None = None,
    *,
    seed: int | None = None,
    clients: ClientsLike | None = None,
) -> "Explorer":
    """Return notebook controls for a scenario, with the figures and a picture of each run.

    In a notebook the runs are done in the background, and so is the first if it takes over a second.

    Args:
        scenario: A scenario, the path of its file, or its settings as a mapping. It may also be a
            recording or a `Fit`, of which the best model is drawn and all are run for a range.
        settings: The paths to make controls for, in place of those that the scenario sets. A mapping
            also gives each slider's values, like `{"job_queue.every": ["1m", "5m"]}`.
        seed: The seed to start with, in place of the scenario's own.
        clients: By an endpoint step's name, your own function that makes its calls, as for `flowrig.run`.

    Example:
        >>> explorer = flowrig.explore("scenarios/retry-storm.yaml", ["steps.export.actions.429.retries"])
        >>> explorer.result.summary["errored"]
        280
        >>> explorer.close()
    """
    models = Models.of(scenario, seed=seed, clients=clients)
    best = models.best
    if settings is None:
        parameters = [each for each in own_parameters(best) if _has_effect(best, each.path)]
    else:
        values = settings if isinstance(settings, Mapping) else {}
        paths = [settings] if isinstance(settings, str) else settings
        parameters = [named_parameter(best, path, values.get(path)) for path in paths]
        check_varied(best, [each.path for each in parameters])
    return Explorer(models, parameters)


class Explorer:
    """The controls and results that `explore` returns. It displays itself as the last value of a cell.

    Attributes:
        widget: The whole display, to put in a layout of your own.
    """

    def __init__(self, models: Models, parameters: list[Parameter]) -> None:
        self._pinned: Result | None = None
        self._models = models
        self._result: Result | None = None
        self._first_result: Result | None = None
        self._error: BaseException | None = None
        self._changes: dict[str, Any] = {}
        self._pinned_changes: dict[str, Any] = {}
        self._lock = threading.RLock()
        self._runner, self._more_seeds = Worker(self._lock, self._show_progress), Worker(self._lock)
        self.editor = Editor(models.best, parameters, self._start_run)
        self.status, self.run_pane = StatusPane(self.stop, self._start_run), RunPane(models.best)
        self.story_pane, self.export_pane = StoryPane(), ExportPane()
        pages = {**self.editor.pages, _STORY: self.story_pane.widget, _EXPORT: self.export_pane.widget}
        self.tabs = widgets.Tab(list(pages.values()), titles=list(pages))
        self.tabs.observe(lambda _: self._show_tab(), "selected_index")
        self._unpin = widgets.Button(description="Unpin", disabled=True, layout=sized(70))
        self.widget = widgets.VBox(
            [self.tabs, self._make_toolbar(), self.status.widget, self.run_pane.widget]
        )
        try:
            self._start_run()
            self._runner.wait(_FIRST_RUN_SECONDS)
            if self._error:
                raise self._error
        except BaseException:
            self.close()
            raise
        stop_on_interrupt(self)

    @property
    def result(self) -> Result:
        """The run of the last settings without a mistake. If that run is under way, this waits for it."""
        self._wait()
        if self._result is None:
            raise self._error or ResultError("the first run was stopped; change a setting, or call reset()")
        return self._result

    @property
    def scenario(self) -> Scenario:
        """The scenario of that run, with its changes and its seed."""
        return self.result.scenario

    @property
    def changes(self) -> dict[str, Any]:
        """The argument for `Scenario.replace` that makes that scenario from the original."""
        self._wait()
        return dict(self._changes)

    @property
    def pinned(self) -> Result | None:
        """The run that the next ones are shown against, if there is one."""
        return self._pinned

    @property
    def yaml(self) -> str:
        """That scenario as the text of a file in the current folder, with `{env: NAME}` for each key."""
        return exported_yaml(self.scenario)

    def pin(self) -> None:
        """Keep this run, and show the next ones against it."""
        self._set_pinned(self.result)

    def unpin(self) -> None:
        """Stop showing the pinned run."""
        self._set_pinned(None)

    def reset(self) -> None:
        """Go back to the scenario as it was given."""
        with self._lock:
            self._runner.cancel()
            self.editor.reset()
            if self._first_result:
                self._show_result(self._first_result, {})
            else:
                self._start_run()

    def stop(self) -> None:
        """Stop the run that is under way, and keep the last one that finished in view."""
        with self._lock:
            self._more_seeds.cancel()
            if self._runner.cancel():
                self.status.show_stopped(self._mark_outdated())

    def close(self) -> None:
        """Remove the widgets, and free what the kernel holds for them."""
        self.stop()
        close_all(self.widget)

    def _wait(self) -> None:
        try:
            self._runner.wait()
        except KeyboardInterrupt:
            self.stop()
            raise

    def _make_toolbar(self) -> widgets.HBox:
        pin = widgets.Button(description="Pin this run", icon="thumbtack", layout=sized(110))
        reset = widgets.Button(description="Reset", tooltip="Back to the scenario as given", layout=sized(70))
        pin.on_click(lambda _: self._set_pinned(self._result))  # `pin` would wait, and lock the other buttons
        self._unpin.on_click(lambda _: self.unpin())
        reset.on_click(lambda _: self.reset())
        for choice in self.run_pane.plots:
            choice.observe(lambda _: self._show_picture(), "value")
        tools = [pin, self._unpin, reset, *self.run_pane.plots, self.editor.seed, self.editor.restarts]
        return widgets.HBox(tools, layout=widgets.Layout(flex_flow="row wrap"))

    def _set_pinned(self, result: Result | None) -> None:
        with self._lock:
            self._pinned, self._pinned_changes, self._unpin.disabled = result, self._changes, result is None
            self._show_run()

    def _start_run(self) -> None:
        def work(checkpoint: Progress) -> Result:
            return run(self._models.replace(changes).best, progress=checkpoint)

        with self._lock:
            self._more_seeds.cancel()
            self._error = None
            try:
                changes = self.editor.read_changes()
            except FlowrigError as error:
                self._runner.cancel()
                self._show_error(error)
            else:
                self._runner.start(work, partial(self._finish_run, changes), PAUSE_SECONDS)

    def _finish_run(self, changes: dict[str, Any], outcome: Future[Result]) -> None:
        if error := outcome.exception():
            self._show_error(error)
        else:
            self._show_result(outcome.result(), changes)

    def _show_progress(self, share: float, seconds: float) -> None:
        self.status.show_progress(share, seconds, self._mark_outdated())

    def _show_error(self, error: BaseException) -> None:
        self._error = error
        text = self.editor.show_error(error) if isinstance(error, FlowrigError) else f"It failed: {error!r}."
        self.status.show_error(text, self._mark_outdated())

    def _mark_outdated(self) -> bool:
        """Fade the run in view, which no longer matches the controls, and return whether there is one."""
        self.run_pane.fade(True)
        return self._result is not None

    def _show_result(self, result: Result, changes: dict[str, Any]) -> None:
        self._changes, self._result = changes, result
        if not changes:
            self._first_result = result
        self._show_run()
        self.run_pane.fade(False)
        self.status.clear()
        self.editor.show(result.scenario)

    def _show_run(self) -> None:
        if self._result is None:
            return
        self._show_picture()
        self.run_pane.show_figures(self._result, self._pinned)
        self.run_pane.show_certainty(one_run_in_words(len(self._models.scenarios), self._pinned is not None))
        self._show_tab()
        # Nobody watches a script's explorer, and a user's own code is not called more often than asked.
        if running_loop() and not self._models.best.clients:
            self._start_more_seeds()

    def _start_more_seeds(self) -> None:
        """Find out how far the losses in view depend on the seed, or on which model of a recording is run."""
        sides = [self._pinned_changes, self._changes] if self._pinned else [self._changes]

        def work(checkpoint: Progress) -> str | None:
            rows = measure_losses([self._models.replace(changes) for changes in sides], checkpoint)
            return variation_in_words(rows, len(self._models.scenarios)) if rows else None

        def show(outcome: Future[str | None]) -> None:
            if not outcome.exception() and (text := outcome.result()):
                self.run_pane.show_certainty(text)

        self._more_seeds.start(work, show, _SECONDS_BEFORE_MORE_SEEDS)

    def _show_picture(self) -> None:
        if self._result:
            self.run_pane.show_picture(self._result, self._pinned)

    def _show_tab(self) -> None:
        """Draw only the tab in view, so that a slider does not wait for the others."""
        title = self.tabs.titles[self.tabs.selected_index or 0]
        if title == _STORY and self._result:
            self.story_pane.show(self._result)
        elif title == _EXPORT and self._result:
            self.export_pane.show(self._result.scenario, self._changes, self._models.best.clients or {})

    def __repr__(self) -> str:
        paths = "\n".join(f"  {control.path}" for control in self.editor.controls)
        return f"An explorer of {self._models.best.name}. In a running notebook it has controls for:\n{paths}"

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        return {**self.widget._repr_mimebundle_(**options), "text/plain": repr(self)}


def _has_effect(scenario: Scenario, path: str) -> bool:
    try:
        check_varied(scenario, [path])
    except FlowrigError:
        return False
    return True
