"""Several plots in one: the overview of a run, and two runs side by side."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import ceil
from typing import TYPE_CHECKING, Any, Final, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.transforms import Bbox, TransformedBbox

from flowrig.core.arrays import Floats
from flowrig.core.errors import ResultError, quote, suggest
from flowrig.render.markup import INK
from flowrig.render.plots.batches import draw_batches
from flowrig.render.plots.durations import draw_durations, duration_extent
from flowrig.render.plots.over_time import (
    draw_attempts,
    draw_backlog,
    draw_callbacks,
    draw_duplicates,
    draw_outcomes,
    duplicate_moments,
    outcome_moments,
    usual_callback_moments,
)
from flowrig.render.plots.sources import draw_sources
from flowrig.render.plots.style import plain, short, size_of, title_height
from flowrig.render.plots.svg import AnyScriptFigure
from flowrig.render.plots.view import View

if TYPE_CHECKING:
    from flowrig.results.result import Result

PANELS: Final[dict[str, Callable[[View, Axes], Axes]]] = {
    "outcomes": draw_outcomes,
    "durations": draw_durations,
    "attempts": draw_attempts,
    "duplicates": draw_duplicates,
    "backlog": draw_backlog,
    "callbacks": draw_callbacks,
    "batches": draw_batches,
    "sources": draw_sources,
}
FULL_WIDTH: Final = 11.0
ROW_HEIGHT: Final = 2.9

_BY_SOURCE: Final = ("outcomes", "durations")
_MOST_SOURCES_APART: Final = 3
_LINED_UP: Final = ("outcomes", "attempts", "duplicates", "backlog")
# Points around each panel for its labels: fixed, because a layout engine would double the time to draw.
_LEFT, _RIGHT, _BELOW, _ABOVE, _HEADING = 56, 26, 44, 58, 16


class Panel(NamedTuple):
    """One plot of an overview, about all tokens or those of one source."""

    plot: str
    source: str | None = None


def panels_for(*results: "Result") -> list[str]:
    """Return the names of the plots that have something to show for any of these runs."""
    if not any(result.summary["tokens"] for result in results):
        return ["attempts" if any(result.summary["calls"] for result in results) else "outcomes"]
    return [name for name in PANELS if any(_has_something_to_show(name, result) for result in results)]


def _has_something_to_show(plot: str, result: "Result") -> bool:
    summary = result.summary
    is_timed = summary["duration_max"] != 0  # a log without durations is not
    if plot == "sources":
        return len(result.scenario.source_names) > 1
    if plot == "duplicates":
        return summary["duplicates"] > 0
    if plot in ("callbacks", "batches"):
        return not getattr(result, plot).empty
    needs_calls, needs_times = plot in ("attempts", "backlog"), plot in ("durations", "backlog")
    return (is_timed or not needs_times) and not (needs_calls and result.attempts.empty)


def whole_figure(ax: Axes | None, rows: int) -> Axes:
    """Return `ax`, or else new axes that fill a pyplot figure with room for so many rows of panels."""
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt

    return plt.figure(figsize=(FULL_WIDTH, ROW_HEIGHT * rows), FigureClass=AnyScriptFigure).add_axes(
        (0, 0, 1, 1)
    )


def overview_panels(result: "Result", plots: Sequence[str] | None) -> list[Panel]:
    """Return a panel for each named plot, or else for all that have something to show.

    In the second case a few sources each get their own outcomes and durations, which a sum would blur.
    """
    if plots is not None:
        return [Panel(name) for name in _checked(plots)]
    names = panels_for(result)
    sources = [name for name in result.scenario.source_names if result.summary_of(name)["tokens"]]
    if not 1 < len(sources) <= _MOST_SOURCES_APART:
        return list(map(Panel, names))
    apart = [Panel(name, source) for source in sources for name in names if name in _BY_SOURCE]
    return [*apart, *(Panel(name) for name in names if name not in (*_BY_SOURCE, "sources"))]


def draw_panels(result: "Result", panels: Sequence[Panel], axes: Sequence[Axes]) -> None:
    """Draw each panel on its axes. Those along the run's clock cover the same time."""
    views = {panel.source: View(result, panel.source) for panel in panels}
    together = _extent([_moments(views[source], name) for name, source in panels if name in _LINED_UP])
    for (name, source), ax in zip(panels, axes, strict=True):
        PANELS[name](replace(views[source], at_least=together) if name in _LINED_UP else views[source], ax)


def draw_overview(result: "Result", ax: Axes | None, plots: Sequence[str] | None) -> Axes:
    """Draw the overview's panels in two columns inside one axes."""
    panels = overview_panels(result, plots)
    ax = whole_figure(ax, ceil(len(panels) / 2))
    draw_panels(result, panels, axes := _grid(ax, len(panels), min(len(panels), 2)))
    _make_room_for_titles(ax, axes)
    return ax


def plot_side_by_side(
    results: Mapping[str, "Result"],
    plots: Sequence[str] = ("outcomes", "attempts", "durations"),
    ax: Axes | None = None,
    *,
    source: str | None = None,
) -> Axes:
    """Plot several runs with a column for each run, and a row for each plot on a shared scale.

    Args:
        results: The runs, by the heading of their column.
        plots: The names of the plots: `outcomes`, `durations`, `attempts`, `duplicates`, `backlog`,
            `callbacks`, `batches` or `sources`.
        ax: The axes to draw on. By default a new pyplot figure is made.
        source: The name of the only source whose tokens count.

    Example:
        >>> storm = flowrig.load("scenarios/retry-storm.yaml")
        >>> patient = storm.replace({"steps.export.actions.429.retries": 20})
        >>> ax = flowrig.plot_side_by_side({"5 retries": flowrig.run(storm), "20": flowrig.run(patient)})
    """
    ax, views = whole_figure(ax, len(_checked(plots))), [View(each, source) for each in results.values()]
    panels = _grid(ax, len(plots) * len(views), len(views), _HEADING)
    width, height = size_of(ax)
    for column, name in enumerate(results):
        left = column / len(views) + _LEFT / width
        heading = plain(short(name, 100 // len(views)))
        ax.text(
            left, 1 - 8 / height, heading, va="top", weight="bold", size=11, color=INK, transform=ax.transAxes
        )
    for row, name in enumerate(plots):
        draw_row(name, views, panels[row * len(views) :][: len(views)])
    _make_room_for_titles(ax, panels)
    return ax


def draw_row(name: str, views: list[View], panels: list[Axes]) -> None:
    """Draw one plot of several runs, on shared scales."""
    if name == "batches":
        for view, panel in zip(views, panels, strict=True):
            draw_batches(view, panel, views)
        return
    if name == "sources":
        for view, panel in zip(views, panels, strict=True):
            draw_sources(view, panel)
        return
    moments = [_moments(view, name) for view in views]
    for view, panel in zip(views, panels, strict=True):
        PANELS[name](replace(view, at_least=_extent(moments), events=max(map(len, moments))), panel)
    drawn = [panel for panel in panels if panel.has_data()]
    top = max((panel.get_ylim()[1] for panel in drawn), default=1)
    for panel in drawn:
        panel.set_ylim(0, top)


def _checked(names: Sequence[str]) -> Sequence[str]:
    for name in names or [""]:
        if name not in PANELS:
            raise ResultError(f"there is no plot {quote(name)}; {suggest(name, PANELS)}")
    return names


def _moments(view: View, name: str) -> Floats:
    if name == "outcomes":
        return outcome_moments(view)[1]
    if name == "durations":
        return duration_extent(view)
    if name == "backlog":
        return np.concatenate([view.column("deliveries", "began"), view.column("deliveries", "ended")])
    if name == "duplicates":
        return duplicate_moments(view)
    return usual_callback_moments(view) if name == "callbacks" else view.column("attempts", "sent")


def _extent(parts: list[Floats]) -> tuple[float, ...]:
    moments = np.concatenate([[], *parts])
    known = moments[~np.isnan(moments)]
    return (float(known.min()), float(known.max())) if len(known) else ()


def _make_room_for_titles(ax: Axes, panels: Sequence[Axes]) -> None:
    """Lower the top of each panel whose title and legend need more than the usual room."""
    for panel in panels:
        if (lacking := title_height(panel) + 4 - _ABOVE) > 0:
            left, bottom, width, height = panel.bbox.transformed(ax.transAxes.inverted()).bounds
            height = max(height - lacking / size_of(ax)[1], height / 2)
            box = TransformedBbox(
                Bbox.from_bounds(left, bottom, width, height), ax.transAxes - ax.figure.transSubfigure
            )
            panel.set_axes_locator(partial(_fixed_place, box))


def _fixed_place(box: Any, panel: Axes, renderer: object) -> Any:
    return box


def _grid(ax: Axes, count: int, columns: int, heading: float = 0) -> list[Axes]:
    """Return `count` panels inside `ax`, which is itself hidden."""
    ax.set_axis_off()
    width, height = size_of(ax)
    wide, tall = width / columns, (height - heading) / ceil(count / columns)
    squeeze = min(1, 0.55 * tall / (_BELOW + _ABOVE), 0.5 * wide / (_LEFT + _RIGHT))
    return [
        ax.inset_axes(
            (
                (at % columns * wide + _LEFT * squeeze) / width,
                (height - heading - (at // columns + 1) * tall + _BELOW * squeeze) / height,
                (wide - (_LEFT + _RIGHT) * squeeze) / width,
                (tall - (_BELOW + _ABOVE) * squeeze) / height,
            )
        )
        for at in range(count)
    ]
