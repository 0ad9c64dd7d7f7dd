"""The results of searches: what each trouble may last as bars, and trials as cost against loss."""

import math
from collections.abc import Mapping
from typing import Any, Final

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator

from flowrig.core.units import humanize
from flowrig.render.limits_words import survival_text, trouble_text
from flowrig.render.markup import BLUE, GREY, INK, RED, SKY
from flowrig.render.plots.style import finish, mark, mean_text, new_axes, nothing, plain, short
from flowrig.render.tables import figure_named

_TICKS: Final = (0.1, 1, 10, 60, 600, 3600, 6 * 3600, 86_400, 7 * 86_400, 60 * 86_400)


def plot_limits(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Plot the longest outage of each kind that is survived, as bars on a logarithmic scale.

    Args:
        table: The table that `flowrig.limits` returned.
        ax: The axes to draw on. By default a new pyplot figure is made.

    Example:
        >>> send = {"type": "endpoint", "target": "erp"}
        >>> scenario = {"arrivals": {"at": ["0s"]}, "steps": {"send": send}, "targets": {"erp": {}}}
        >>> table = flowrig.limits(scenario, expect="errored == 0")
        >>> flowrig.plot_limits(table).get_xlabel()
        'the longest outage that is survived'
    """
    every: list[Any] = list(table.itertuples())
    rows = [row for row in every if isinstance(row.target, str)]
    others = [
        f"{trouble_text(row)}: {survival_text(row)}" for row in every if not isinstance(row.target, str)
    ]
    ax = new_axes(ax, height=limits_height(table))
    if not rows:
        return nothing(ax, "; ".join(others) or "There is no limit to show")
    lengths = [row.survives for row in rows if 0 < row.survives < math.inf] or [60]
    left, right = min(lengths) / 10, max(lengths) * 5
    for position, row in enumerate(rows):
        end = min(max(row.survives, left), right)
        ax.barh(position, end - left, 0.62, left, color=SKY if end == right else BLUE)
        is_inside = end * end > left * right
        ax.annotate(
            survival_text(row),
            (end, position),
            (-4 if is_inside else 4, 0),
            textcoords="offset points",
            ha="right" if is_inside else "left",
            va="center",
            size=8.5,
            color=RED if not row.survives else "white" if is_inside and end < right else INK,
        )
    ax.set(xscale="log", xlim=(left, right), ylim=(len(rows) - 0.4, -0.6))
    ticks = [tick for tick in _TICKS if left <= tick <= right]
    ax.set_xticks(ticks, list(map(humanize, ticks)))
    ax.xaxis.set_minor_locator(NullLocator())
    ax.set_yticks(range(len(rows)), [plain(short(trouble_text(row))) for row in rows])
    return finish(ax, "; ".join([_weakest(rows), *others]), x="the longest outage that is survived")


def limits_height(table: pd.DataFrame) -> float:
    """Return the height in inches that the plot of this table needs."""
    return 1.1 + 0.28 * max(int(table["target"].notna().sum()), 3)


def _weakest(rows: list[Any]) -> str:
    weakest = min(rows, key=lambda row: row.survives)
    if math.isinf(weakest.survives):
        return "No outage breaks it"
    if not weakest.survives:
        return f"{sum(not row.survives for row in rows)} of {len(rows)} kinds of outage break it at once"
    return f"The weakest spot is {trouble_text(weakest)}, at {survival_text(weakest)}"


def plot_trials(
    trials: pd.DataFrame, cost: str, loss: str, today: Mapping[str, float], ax: Axes | None = None
) -> Axes:
    """Plot two figures of each trial against each other, with the best trade-offs, the choice and today."""
    ax = new_axes(ax, height=4)
    shown = trials.dropna(subset=[cost, loss])
    if shown.empty:
        return nothing(ax, f"No trial has both {cost} and {loss}")
    meets, chosen = shown["meets_expect"], shown[shown["chosen"]]
    frontier = _frontier(shown, cost, loss)
    ax.plot(frontier[cost], frontier[loss], color=GREY, linewidth=1, drawstyle="steps-post", zorder=1)
    key = [Line2D([], [], color=GREY, linewidth=1, label="frontier")]
    groups = [
        (shown[~meets], "x", RED, 16, "misses expect"),
        (shown[meets], "o", BLUE, 16, "meets expect"),
        (pd.DataFrame([today], columns=[cost, loss]).dropna(), "D", GREY, 50, "today"),
        (chosen, "*", INK, 190, "chosen" if chosen["meets_expect"].all() else "nearest"),
    ]
    marks = []
    for points, marker, colour, size, label in groups:
        if len(points):
            ax.scatter(points[cost], points[loss], size, colour, marker=marker, linewidths=1, zorder=2)
            marks.append(mark(marker, colour, label))
    for axis, name in [(ax.xaxis, cost), (ax.yaxis, loss)]:
        axis.set_major_locator(MaxNLocator(5))
        axis.set_major_formatter(
            FuncFormatter(lambda value, _, name=name: mean_text(figure_named(name), value))
        )
    title = f"{meets.sum():,} of {len(trials):,} combinations tried meet expect"
    return finish(ax, title, [*marks, *key], x=f"mean {cost}", y=f"mean {loss}")


def _frontier(trials: pd.DataFrame, cost: str, loss: str) -> pd.DataFrame:
    """Return the trials that no other beats on both figures, from the cheapest."""
    costs, losses = (
        trials[name].to_numpy() * (-1 if figure_named(name).better == "higher" else 1)
        for name in (cost, loss)
    )
    order = np.lexsort((losses, costs))
    least_so_far = np.minimum.accumulate(losses[order])
    return trials.iloc[order[np.diff(least_so_far, prepend=np.inf) < 0]]
