"""A sweep's rows as lines with intervals, or as a heat map, with what meets `expect` marked."""

from dataclasses import dataclass
from math import ceil
from typing import Any, Final, Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, MaxNLocator

from flowrig.core.arrays import Floats
from flowrig.core.errors import ResultError, quote, suggest
from flowrig.render.markup import INK, OUTCOME_COLOURS, PINK
from flowrig.render.plots.style import (
    HEIGHT,
    SHADE,
    SLATE,
    finish,
    mark,
    mean_text,
    new_axes,
    nothing,
    plain,
    short,
    size_of,
)
from flowrig.render.plots.time_axes import lengths_on
from flowrig.render.tables import figure_named
from flowrig.results.intervals import student
from flowrig.scenario.figures import FIGURES, Figure

_LINES: Final = tuple(zip(("#332288", "#44aa99", PINK, "#999933", "#882255", SLATE), "osD^vP", strict=True))
_LONGEST_LABEL: Final = 22


@dataclass
class _SweepMeans:
    """A figure's means, with a column for each value of the first setting and a row for the others."""

    name: str
    figure: Figure
    paths: list[str]
    columns: list[str]
    rows: list[str]
    mean: Floats
    margin: Floats
    meets: Floats
    """1 or 0, and NaN where nothing was judged."""
    runs: int


def plot_sweep(
    rows: pd.DataFrame,
    figure: str = "completed_rate",
    ax: Axes | None = None,
    *,
    kind: Literal["lines", "heatmap"] | None = None,
) -> Axes:
    """Plot one figure's mean over a sweep, and mark the settings that meet `expect`.

    Values stand evenly spaced in the order swept. A line's band is the 95% interval of the mean.

    Args:
        rows: The table that `flowrig.sweep` returned.
        figure: The name of a figure, like `errored`.
        ax: The axes to draw on. By default a new pyplot figure is made.
        kind: `lines` or `heatmap`. The default is lines for one setting and a heat map for more.

    Example:
        >>> retries = {"steps.export.actions.429.retries": [5, 20]}
        >>> rows = flowrig.sweep("scenarios/retry-storm.yaml", retries, workers=1, progress=False)
        >>> ax = flowrig.plot_sweep(rows, "errored")
    """
    grid = _gather(rows, figure)
    if kind not in (None, "lines", "heatmap"):
        raise ResultError(f"kind: {quote(kind)} is not a kind of plot; write lines or heatmap")
    if kind == "lines" and len(grid.rows) > len(_LINES):
        raise ResultError(f"{len(grid.rows)} lines are too many to tell apart; write kind='heatmap'")
    as_lines = kind == "lines" or (kind is None and len(grid.rows) <= 1)
    ax = new_axes(ax, height=HEIGHT if as_lines else min(1.6 + 0.4 * len(grid.rows), 9))
    if np.isnan(grid.mean).all():
        return nothing(ax, f"No run has a value for {short(figure)}")
    _label_values(ax, grid)
    return _draw_lines(ax, grid) if as_lines else _draw_heat_map(ax, grid)


def _gather(rows: pd.DataFrame, name: str) -> _SweepMeans:
    known = list(map(str, rows.columns))
    figures = [column for column in known if column.rpartition(".")[2] in FIGURES]
    if name not in figures:
        raise ResultError(f"the sweep has no figure {quote(name)}; {suggest(name, figures)}")
    paths = list(rows.attrs.get("settings") or known[: known.index("seed") if "seed" in known else 0])
    if not paths:
        raise ResultError("these rows have no swept setting; give what flowrig.sweep returned")
    labels = rows[paths].astype(object).map(_label)
    others = labels[paths[1:]].to_numpy().tolist()
    x, columns = pd.factorize(labels[paths[0]])
    y, lines = pd.factorize(pd.Series([", ".join(each) for each in others], dtype=object))
    meets = rows.get("meets_expect", pd.Series(np.nan, rows.index)).to_numpy(float, na_value=np.nan)
    cells = pd.DataFrame({"value": rows[name].to_numpy(float, na_value=np.nan), "meets": meets}).groupby(
        [y, x]
    )
    every = pd.MultiIndex.from_product([range(len(lines)), range(len(columns))])

    def spread(values: "pd.Series[Any]") -> Floats:
        return values.reindex(every).to_numpy(np.float64).reshape(len(lines), len(columns))

    runs = spread(cells.size())
    margin = np.nan_to_num(np.vectorize(student, otypes=[float])(runs) * spread(cells["value"].sem()))
    mean, met = (
        spread(cells["value"].mean().where(cells["value"].count() == cells.size())),
        spread(cells["meets"].min()),
    )
    most = int(np.nanmax(runs, initial=0))
    return _SweepMeans(name, figure_named(name), paths, list(columns), list(lines), mean, margin, met, most)


def _label(value: object) -> str:
    if value is None or value != value or value is pd.NA:
        return "none"
    return f"{value:g}" if isinstance(value, float) else str(value)


def _label_values(ax: Axes, grid: _SweepMeans) -> None:
    """Label the horizontal axis with the swept values, skipping some if they do not all fit."""
    labels = [short(label, _LONGEST_LABEL) for label in grid.columns]
    room = 0.75 * size_of(ax)[0] / (5.2 * max(map(len, labels)) + 8)
    step = ceil(len(labels) / max(room, 1))
    is_slanted = step > 1 and len(labels) <= 20
    shown = range(0, len(labels), 1 if is_slanted else step)
    slant = {"rotation": 30, "ha": "right", "rotation_mode": "anchor"} if is_slanted else {}
    ax.set_xticks(shown, [plain(labels[at]) for at in shown], minor=False, **slant)


def _finding(grid: _SweepMeans) -> str:
    low, high = (mean_text(grid.figure, end(grid.mean)) for end in (np.nanmin, np.nanmax))
    finding = (
        f"{short(grid.name)} {f'is {low} throughout' if low == high else f'ranges from {low} to {high}'}"
    )
    if np.isnan(grid.meets).all():
        return finding
    passing = int(np.count_nonzero(grid.meets == 1))
    return f"{finding}; {passing:,} of {grid.meets.size:,} settings meet{'s' * (passing == 1)} expect"


def _hue(grid: _SweepMeans) -> str:
    return OUTCOME_COLOURS.get(grid.name.rpartition(".")[2].removesuffix("_rate"), SLATE)


def _draw_lines(ax: Axes, grid: _SweepMeans) -> Axes:
    x, key = np.arange(len(grid.columns)), []
    most = 1 if grid.figure.kind == "share" else np.inf
    for row, name in enumerate(grid.rows):
        colour, marker = _LINES[row]
        colour = _hue(grid) if len(grid.rows) == 1 else colour
        mean, margin, fails = grid.mean[row], grid.margin[row], grid.meets[row] == 0
        low, high = np.maximum(mean - margin, 0), np.minimum(mean + margin, most)
        ax.fill_between(x, low, high, color=colour, alpha=0.2, linewidth=0)
        ax.vlines(x, low, high, color=colour, linewidth=1)
        (line,) = ax.plot(x, mean, color=colour, marker=marker, markevery=(~fails).tolist(), clip_on=False)
        ax.plot(x[fails], mean[fails], marker, color=colour, markerfacecolor="white", clip_on=False)
        if name:
            line.set_label(f"{_last_words(grid.paths[1:])} {short(name, _LONGEST_LABEL)}")
            key.append(line)
    entries: list[Any] = key
    if not np.isnan(grid.meets).all():
        entries.append(mark("o", INK, "meets expect"))
        entries.append(Line2D([], [], marker="o", color=INK, mfc="white", linestyle="", label="does not"))
    if grid.margin.any():
        entries.append(Patch(color=INK, alpha=0.2, linewidth=0, label=f"95% interval, {grid.runs:,} runs"))
    ax.set_xlim(-0.4, len(x) - 0.6)
    if grid.figure.kind != "share":
        ax.set_ylim(0, ax.get_ylim()[1] if np.nanmax(grid.mean) else 1)
    elif ax.get_ylim()[1] > 1:
        bottom = max(ax.get_ylim()[0], 0)
        ax.set_ylim(bottom, 1 + 0.05 * (1 - bottom))  # so that a line at 100% stays clear of the key
    if grid.figure.kind == "seconds":
        lengths_on(ax.yaxis)
    else:
        ax.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        ax.yaxis.set_major_formatter(FuncFormatter(lambda value, _: grid.figure.format(round(value, 10))))
    return finish(ax, _finding(grid), entries, x=grid.paths[0], y=short(grid.name))


def _draw_heat_map(ax: Axes, grid: _SweepMeans) -> Axes:
    hue = _hue(grid)
    colours = LinearSegmentedColormap.from_list("sweep", ["white", hue]).with_extremes(bad=SHADE)
    low, high = np.nanmin(grid.mean), np.nanmax(grid.mean)
    scale = Normalize(low, high if high > low else low + 1)
    mesh = ax.imshow(grid.mean, colours, scale, aspect="auto", origin="lower", interpolation="nearest")
    texts = np.vectorize(lambda value: "n/a" if np.isnan(value) else mean_text(grid.figure, value))(grid.mean)
    width, height = size_of(ax)
    if (
        5.6 * np.char.str_len(texts).max() + 6 < 0.9 * width / len(grid.columns)
        and len(grid.rows) < height / 14
    ):
        for (row, column), text in np.ndenumerate(texts):
            is_dark = scale(grid.mean[row, column]) > 0.75 and hue != OUTCOME_COLOURS["expired"]
            ax.text(column, row, text, ha="center", va="center", size=8.5, color="white" if is_dark else INK)
    else:
        labels = FuncFormatter(lambda value, _: mean_text(grid.figure, value))
        ax.figure.colorbar(mesh, ax=ax, format=labels, pad=0.02).ax.tick_params(labelsize=8.5)
    shown = range(0, len(grid.rows), ceil(len(grid.rows) / (height / 16)))
    ax.set_yticks(shown, [plain(short(grid.rows[at], _LONGEST_LABEL)) for at in shown])
    outline = _outline(grid.meets == 1)
    ax.add_collection(
        LineCollection(outline, colors=INK, linewidths=2.2, capstyle="projecting", clip_on=False, zorder=5)
    )
    key = [Patch(fill=False, edgecolor=INK, linewidth=2, label="meets expect")] if outline else []
    means = f" (means of {grid.runs:,} runs)" if grid.runs > 1 else ""
    return finish(ax, _finding(grid), key, x=grid.paths[0] + means, y=_last_words(grid.paths[1:]))


def _last_words(paths: list[str]) -> str:
    return ", ".join(short(".".join(path.split(".")[-2:])) for path in paths)


def _outline(inside: Any) -> list[list[tuple[float, float]]]:
    """Return the edges between cells inside the region and cells outside it."""
    padded = np.pad(inside, 1)
    upright = [[(x - 0.5, y - 1.5), (x - 0.5, y - 0.5)] for y, x in np.argwhere(np.diff(padded, axis=1))]
    level = [[(x - 1.5, y - 0.5), (x - 0.5, y - 0.5)] for y, x in np.argwhere(np.diff(padded, axis=0))]
    return upright + level
