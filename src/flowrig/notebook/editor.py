"""All the controls of one scenario, and the changes that they make to it."""

from collections.abc import Callable, Iterable
from typing import Any, Final

import ipywidgets as widgets

from flowrig.core.errors import FlowrigError, InputError, Problem
from flowrig.notebook.controls import Control, SettingControl, TableControl, sized
from flowrig.notebook.parameters import Parameter, SettingPath, labels_of
from flowrig.scenario.model import Scenario

_MOST_SETTINGS: Final = 40
_MOST_TABLES: Final = 12
_PAGE_HEIGHT: Final = "176px"  # more would push the picture off a laptop's screen


class Editor:
    """The widgets that edit a scenario. `on_edit` is called whenever the user changes one."""

    def __init__(self, scenario: Scenario, parameters: list[Parameter], on_edit: Callable[[], None]) -> None:
        self._original, self._on_edit = scenario, on_edit
        self._edited: list[Control] = []
        self._is_resetting = False
        shown, places = parameters[:_MOST_SETTINGS], _table_places(scenario)
        self.settings = {
            parameter.path: SettingControl(parameter, label, self._record_edit)
            for parameter, label in zip(shown, labels_of(shown), strict=True)
        }
        tables = [TableControl(scenario, place, self._record_edit) for place in places[:_MOST_TABLES]]
        self.tables = {table.path: table for table in tables}
        self.controls: list[Control] = [*self.settings.values(), *tables]
        self.seed = widgets.IntText(scenario.seed, description="seed", layout=sized(110))
        self.seed.style.description_width = "initial"
        self.restarts = widgets.Checkbox(True, description="restarts", indent=False, layout=sized(80))
        self.restarts.layout.display = None if scenario.restart else "none"
        for each in (self.seed, self.restarts):
            each.observe(lambda _: None if self._is_resetting else on_edit(), "value")
        columns = "repeat(auto-fill, minmax(370px, 1fr))"
        self.pages = {"Settings": _page(self.settings.values(), len(parameters) - len(shown), columns)}
        if tables:
            self.pages["Action tables"] = _page(tables, len(places) - len(tables), "100%")
        self.show(scenario)

    def read_changes(self) -> dict[str, Any]:
        """Return the edits as `Scenario.replace` takes them, or raise ScenarioError if one cannot be read."""
        changes = {each.path: each.read() for each in self._edited if not self._is_switched_off(each)}
        changes |= {} if self.restarts.value else {"restart": None}
        return changes | ({} if self.seed.value == self._original.seed else {"seed": self.seed.value})

    def show(self, scenario: Scenario) -> None:
        """Display a scenario's values, and no error."""
        for control in self.controls:
            control.show_errors([])
            control.widget.layout.display = "none" if self._is_switched_off(control) else None
            if not self._is_switched_off(control):
                control.show(scenario)

    def show_error(self, error: FlowrigError) -> str:
        """Put each message by the control that it is about, or else by the one edited last.

        Return each such control's path and first message, or the whole error if nothing has been edited.
        """
        problems = error.problems if isinstance(error, InputError) else [Problem(str(error))]
        messages: dict[Control, list[str]] = {}
        for problem in problems if self._edited else ():
            setting = problem.setting or problem.file or ""
            about = [each for each in self._edited if f"{setting}.".startswith(f"{each.path}.")]
            control = (about or self._edited)[-1]
            detail = setting.removeprefix(control.path).removeprefix(".")
            messages.setdefault(control, []).append(str(Problem(problem.message, detail)))
        for control in self.controls:
            control.show_errors(messages.get(control, []))
        # It is said again in full, since the control may be scrolled out of view.
        told = [f"{control.path}: {texts[0]}" for control, texts in messages.items()] or map(str, problems)
        return " ".join(f"{text.removesuffix('.')}." for text in told)

    def reset(self) -> None:
        """Discard every edit, without calling `on_edit`."""
        self._edited.clear()
        self._is_resetting = True
        self.seed.value, self.restarts.value = self._original.seed, True
        self._is_resetting = False
        for table in self.tables.values():
            table.remove_unnamed_rows()
        self.show(self._original)

    def _record_edit(self, control: Control) -> None:
        """Put the latest edit last, so that it wins where two controls hold one setting."""
        self._edited = [*(each for each in self._edited if each is not control), control]
        self._on_edit()

    def _is_switched_off(self, control: Control) -> bool:
        return control.place[0] == "restart" and not self.restarts.value


def _page(controls: Iterable[Control], left_out: int, columns: str) -> widgets.GridBox:
    children = [control.widget for control in controls]
    if left_out:
        children.append(widgets.Label(f"{left_out:,} more are left out; name the settings that you want."))
    layout = widgets.Layout(
        grid_template_columns=columns,
        grid_auto_rows="max-content",
        grid_gap="0 16px",
        max_height=_PAGE_HEIGHT,
    )
    layout.overflow = "auto"
    return widgets.GridBox(children, layout=layout)


def _table_places(scenario: Scenario) -> list[SettingPath]:
    return [
        tuple(map(str, (*scenario.flow.positions[name].where, *table.where)))
        for name, step in scenario.steps.items()
        if name not in (scenario.clients or ())
        for table in step.action_tables()
    ]
