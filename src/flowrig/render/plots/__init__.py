"""Plots of a run. Each takes `ax`, returns it, and leaves matplotlib's global style alone."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, TypedDict, Unpack

from matplotlib.axes import Axes

from flowrig.render.plots.batches import draw_batches
from flowrig.render.plots.comparison import plot_comparison
from flowrig.render.plots.durations import draw_durations
from flowrig.render.plots.over_time import (
    By,
    draw_attempts,
    draw_backlog,
    draw_callbacks,
    draw_duplicates,
    draw_outcomes,
)
from flowrig.render.plots.panels import draw_overview, plot_side_by_side
from flowrig.render.plots.sources import draw_sources
from flowrig.render.plots.style import new_axes
from flowrig.render.plots.sweep import plot_sweep
from flowrig.render.plots.tokens import TokenPlot, lanes_that_fit
from flowrig.render.plots.view import Length, TimeRange, View

if TYPE_CHECKING:
    from flowrig.results.result import Result

__all__ = ["Plots", "plot_comparison", "plot_side_by_side", "plot_sweep"]


class Zoom(TypedDict, total=False):
    """The options of the plots whose horizontal axis is the run's clock."""

    source: str | None
    """The name of the only source whose tokens count."""
    between: TimeRange | None
    """The range to show, as offsets from the start: `("2h", "3h")`. The title still covers the whole run."""
    every: Length | None
    """The length of an interval, like `1m`."""


class Plots:
    """The plots of one run, as given by `result.plot`. The data of a time axis is in seconds.

    Example:
        >>> result = flowrig.run("scenarios/retry-storm.yaml")
        >>> result.plot.backlog().get_title()
        'The backlog peaked at 400 messages'
    """

    def __init__(self, result: "Result") -> None:
        self._result = result

    def outcomes(self, ax: Axes | None = None, *, by: By | None = None, **zoom: Unpack[Zoom]) -> Axes:
        """Plot the number of tokens in each interval, by outcome.

        Args:
            ax: The axes to draw on. By default a new pyplot figure is made.
            by: Whether a token counts when it `arrived` or when it `finished`. The default is `arrived`,
                unless all tokens came in a few bursts.
            **zoom: `source`, a source's name; `between`, two offsets from the start, like
                `("2h", "3h")`; and `every`, the length of an interval, like `"1m"`.
        """
        return draw_outcomes(View(self._result, **zoom), new_axes(ax), by)

    def attempts(self, ax: Axes | None = None, **zoom: Unpack[Zoom]) -> Axes:
        """Plot the number of calls in each interval, by answer, with outages, slowdowns and open breakers.

        Args:
            ax: The axes to draw on. By default a new pyplot figure is made.
            **zoom: `source`, a source's name; `between`, two offsets from the start, like
                `("2h", "3h")`; and `every`, the length of an interval, like `"1m"`.
        """
        return draw_attempts(View(self._result, **zoom), new_axes(ax))

    def duplicates(self, ax: Axes | None = None, **zoom: Unpack[Zoom]) -> Axes:
        """Plot the number of duplicates in each interval, by step.

        Args:
            ax: The axes to draw on. By default a new pyplot figure is made.
            **zoom: `source`, a source's name; `between`, two offsets from the start, like
                `("2h", "3h")`; and `every`, the length of an interval, like `"1m"`.
        """
        return draw_duplicates(View(self._result, **zoom), new_axes(ax))

    def backlog(self, ax: Axes | None = None, **zoom: Unpack[Zoom]) -> Axes:
        """Plot the most messages under way at endpoint steps in each interval.

        Args:
            ax: The axes to draw on. By default a new pyplot figure is made.
            **zoom: `source`, a source's name; `between`, two offsets from the start, like
                `("2h", "3h")`; and `every`, the length of an interval, like `"1m"`.
        """
        return draw_backlog(View(self._result, **zoom), new_axes(ax))

    def callbacks(self, ax: Axes | None = None, **zoom: Unpack[Zoom]) -> Axes:
        """Plot the inbound requests in each interval: early, accepted, late, or otherwise refused.

        Args:
            ax: The axes to draw on. By default a new pyplot figure is made.
            **zoom: `source`, a source's name; `between`, two offsets from the start, like
                `("2h", "3h")`; and `every`, the length of an interval, like `"1m"`.
        """
        return draw_callbacks(View(self._result, **zoom), new_axes(ax))

    def durations(self, ax: Axes | None = None, *, source: str | None = None) -> Axes:
        """Plot the share of tokens that completed within each time, with percentiles and deadlines.

        Args:
            ax: The axes to draw on. By default a new pyplot figure is made.
            source: The name of the only source whose tokens count.
        """
        return draw_durations(View(self._result, source), new_axes(ax))

    def batches(self, ax: Axes | None = None) -> Axes:
        """Plot each restart batch's successes and failures, and how long it took.

        Args:
            ax: The axes to draw on. By default a new pyplot figure is made.
        """
        return draw_batches(View(self._result), new_axes(ax))

    def sources(self, ax: Axes | None = None) -> Axes:
        """Plot the share of each outcome among each source's tokens, the worst source first.

        Args:
            ax: The axes to draw on. By default a new pyplot figure is made.
        """
        return draw_sources(View(self._result), new_axes(ax))

    def tokens(self, tokens: int | Iterable[int] | None = None, ax: Axes | None = None) -> Axes:
        """Plot the calls, waits, restarts and deadlines of some tokens, each from its own arrival.

        Each branch of a `parallel` step and each item of a `for_each` step has a lane of its own.

        Args:
            tokens: Up to 40 token numbers. By default a few notable ones are chosen.
            ax: The axes to draw on. By default a new pyplot figure is made.
        """
        plot = TokenPlot(View(self._result), tokens, lanes_that_fit(ax))
        return plot.draw(new_axes(ax, 9, plot.height))

    def overview(self, ax: Axes | None = None, *, plots: Sequence[str] | None = None) -> Axes:
        """Draw several plots as panels inside one axes.

        Args:
            ax: The axes to draw on. By default a new pyplot figure is made.
            plots: The names of the plots, like `["outcomes", "attempts"]`. By default they are all those
                that have something to show.
        """
        return draw_overview(self._result, ax, plots)

    __call__ = overview

    def __repr__(self) -> str:
        names = [name for name in vars(Plots) if not name.startswith("_")]
        return f"Call one of: {', '.join(f'{name}()' for name in names)}"
