"""The widgets that edit a scenario: one for a setting, and one for an action table."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Final

import ipywidgets as widgets
from markupsafe import Markup
from typing_extensions import override

from flowrig.core.errors import Problem, ScenarioError
from flowrig.core.units import Duration
from flowrig.notebook.parameters import (
    Parameter,
    SettingPath,
    around,
    nearest,
    path_of,
    typed,
    value_at,
    written,
)
from flowrig.render import markup
from flowrig.render.scenario_words import row_extras
from flowrig.rules.retry import EXTENSIONS, Row
from flowrig.scenario.model import Scenario

_USUAL_RETRIES: Final = 5
_RETRIES: Final = [str(count) for count in (*range(11), 12, 15, 20, 25, 30, 40, 50, 75, 100)]
_COLUMNS: Final = {
    "answer": 110,
    "action": 110,
    "retries": 178,
    "delay": 178,
    "delays, jitter, to and so on": 180,
}


def sized(width: int) -> widgets.Layout:
    """Return a layout with a fixed width in pixels."""
    return widgets.Layout(width=f"{width}px", flex="none")


def close_all(widget: widgets.Widget) -> None:
    """Close a widget with its children, layouts and styles, each of which the kernel otherwise keeps."""
    for part in (
        *getattr(widget, "children", ()),
        getattr(widget, "layout", None),
        getattr(widget, "style", None),
    ):
        if part is not None:
            close_all(part)
    widget.close()


class ValueInput:
    """A box to type a value in, and a slider that fills it."""

    def __init__(self, values: list[str], label: str, edited: Callable[[], None]) -> None:
        self._values = values
        self.text = widgets.Text(continuous_update=False, tooltip=label, layout=sized(70 if values else 174))
        self.slider = widgets.IntSlider(
            max=max(len(values) - 1, 0), readout=False, tooltip=label, layout=sized(100)
        )
        self.slider.layout.display = None if values else "none"
        self.slider.observe(self._slide, "value")
        self.text.observe(lambda _: edited(), "value")
        self.parts = [self.slider, self.text]

    def _slide(self, change: Any) -> None:
        self.text.value = self._values[change.new]

    def show(self, text: str) -> None:
        """Put a value in the box, and move the slider to the nearest position."""
        if (position := nearest(self._values, text)) is not None:
            self.slider.unobserve(self._slide, "value")
            self.slider.value = position
            self.slider.observe(self._slide, "value")
        self.text.value = text

    def enable(self, enabled: bool) -> None:
        """Show the box and the slider, or hide them while keeping their room."""
        for part in self.parts:
            part.disabled = not enabled
            part.layout.visibility = None if enabled else "hidden"


class Control(ABC):
    """Edits one setting, and shows what is wrong with it underneath."""

    def __init__(self, path: str, place: SettingPath, edited: Callable[["Control"], None]) -> None:
        self.path, self.place = path, place
        self.message = widgets.HTML(layout=widgets.Layout(display="none"))
        self.widget = widgets.VBox(layout=widgets.Layout(flex="none"))
        self._on_edit, self._is_quiet = edited, False

    @abstractmethod
    def read(self) -> Any:
        """Return the value, as `Scenario.replace` takes it."""

    @abstractmethod
    def show(self, scenario: Scenario) -> None:
        """Display the scenario's value, without counting that as an edit."""

    def show_errors(self, messages: list[str]) -> None:
        """Display these messages under the control, in place of any earlier ones."""
        self.message.value = error_html(messages)
        self.message.layout.display = None if messages else "none"

    def _edited(self) -> None:
        if not self._is_quiet:
            self._on_edit(self)

    @contextmanager
    def _quietly(self) -> Iterator[None]:
        self._is_quiet = True
        try:
            yield
        finally:
            self._is_quiet = False


def error_html(messages: list[str]) -> str:
    """Return error messages as HTML alerts."""
    layout = Markup('<div role="alert" style="line-height:1.4">{}</div>')
    return (
        str(markup.block(*(layout.format(markup.coloured(each, markup.RED)) for each in messages)))
        if messages
        else ""
    )


class SettingControl(Control):
    """A label, a slider and a box for one parameter."""

    def __init__(self, parameter: Parameter, label: str, edited: Callable[[Control], None]) -> None:
        super().__init__(parameter.path, parameter.place, edited)
        self.input = ValueInput(parameter.values, parameter.path, self._edited)
        wrapping = Markup('<div style="line-height:1.15;overflow-wrap:anywhere">{}</div>').format(
            Markup(".<wbr>").join(label.split("."))
        )
        name = widgets.HTML(
            markup.block(wrapping), tooltip=f"{parameter.path}\n{parameter.meaning}", layout={"flex": "1 1 0"}
        )
        line = widgets.HBox([name, *self.input.parts], layout=widgets.Layout(align_items="center"))
        self.widget.children = [line, self.message]

    @override
    def read(self) -> Any:
        return typed(self.input.text.value, self.path)

    @override
    def show(self, scenario: Scenario) -> None:
        with self._quietly():
            self.input.show(written(value_at(scenario, self.place)))


class RowEditor:
    """The widgets that edit one row of an action table."""

    def __init__(self, row: Row, edited: Callable[[], None], remove: Callable[["RowEditor"], None]) -> None:
        self.answer = widgets.Text(placeholder="500-599", continuous_update=False, layout=sized(106))
        self.action = widgets.Dropdown(options=["success", "retry", "reschedule", "error"], layout=sized(106))
        self.retries = ValueInput(sorted({*_RETRIES, str(row.retries or 0)}, key=int), "retries", edited)
        self.delay = ValueInput(list(map(written, around(row.delay or Duration(0)))), "delay", edited)
        self.delay.text.placeholder = "0s"
        self.more = widgets.Text(
            placeholder="backoff: 2, jitter: full",
            continuous_update=False,
            layout=widgets.Layout(flex="1 1 60px", min_width="60px", max_width="420px"),
        )
        self.remove = widgets.Button(icon="trash", tooltip="Remove this row", layout=sized(36))
        self.remove.on_click(lambda _: remove(self))
        self.action.observe(lambda _: self._fit_action(), "value")
        for each in (self.answer, self.action, self.more):
            each.observe(lambda _: edited(), "value")
        self.widget = widgets.HBox(
            [self.answer, self.action, *self.retries.parts, *self.delay.parts, self.more, self.remove]
        )

    def show(self, codes: str, row: Row) -> None:
        """Display a row and the answers that it matches."""
        self.answer.value, self.action.value = codes, row.action
        # The hidden box of a success or error row holds a count, ready for when its action is changed.
        self.retries.show(written(row.retries) if row.allowed is not None else str(_USUAL_RETRIES))
        self.delay.show(written(row.delay))
        self.more.value = written(row_extras(row))[1:-1]
        self._fit_action()

    def _fit_action(self) -> None:
        self.retries.enable(self.action.value in ("retry", "reschedule"))
        self.delay.enable(self.action.value == "retry")
        self.more.placeholder = "backoff: 2, jitter: full" if self.action.value == "retry" else "to: a step"

    def read(self, path: str) -> dict[str, Any]:
        """Return the row's settings. `path` names the table in error messages."""
        row = {"action": self.action.value}
        if self.action.value in ("retry", "reschedule"):
            row["retries"] = self.retries.text.value.strip() or None
        if self.action.value == "retry":
            row["delay"] = self.delay.text.value.strip() or None
        more = typed(f"{{{self.more.value}}}", path)
        # A row that has just stopped being a retry row still has its waits in the box.
        ignored = () if self.action.value == "retry" else EXTENSIONS
        return row | {key: each for key, each in more.items() if key not in ignored}


class TableControl(Control):
    """An action table whose rows can be changed, added and removed."""

    def __init__(self, scenario: Scenario, place: SettingPath, edited: Callable[[Control], None]) -> None:
        super().__init__(path_of(scenario, place), place, edited)
        self.rows: list[RowEditor] = []
        self.add = widgets.Button(description="Add a row", icon="plus", layout=sized(106))
        self.add.on_click(
            lambda _: self._add("", Row.model_construct(action="reschedule", retries=_USUAL_RETRIES))
        )
        self._body = widgets.VBox()
        title = widgets.HTML(markup.block(Markup("<b>{}</b>").format(self.path.removeprefix("steps."))))
        header = widgets.HBox(
            [widgets.Label(name, layout=sized(width - 4)) for name, width in _COLUMNS.items()]
        )
        self.widget.children = [widgets.HBox([title, self.add]), self.message, header, self._body]

    @override
    def read(self) -> dict[str, Any]:
        table = {}
        for row in self.rows:
            if (answer := row.answer.value.strip()) in table:
                raise ScenarioError(Problem(f"{answer} has two rows; keep one", self.path))
            if answer:  # a new row counts once it names its answer
                table[answer] = row.read(self.path)
        return table

    @override
    def show(self, scenario: Scenario) -> None:
        rows = list((value_at(scenario, self.place) or {}).items())
        with self._quietly():
            named = [editor for editor in self.rows if editor.answer.value.strip()]
            for editor, (codes, row) in zip(named, rows, strict=False):
                editor.show(str(codes), row)
            for editor in named[len(rows) :]:
                self._remove(editor)
        for codes, row in rows[len(named) :]:
            self._add(str(codes), row)

    def remove_unnamed_rows(self) -> None:
        """Remove the rows that name no answer, without counting that as an edit."""
        with self._quietly():
            for editor in [each for each in self.rows if not each.answer.value.strip()]:
                self._remove(editor)

    def _add(self, codes: str, row: Row) -> None:
        with self._quietly():
            self.rows.append(RowEditor(row, self._edited, self._remove))
            self.rows[-1].show(codes, row)
        self._body.children = [each.widget for each in self.rows]

    def _remove(self, editor: RowEditor) -> None:
        self.rows.remove(editor)
        self._body.children = [each.widget for each in self.rows]
        close_all(editor.widget)
        self._edited()
