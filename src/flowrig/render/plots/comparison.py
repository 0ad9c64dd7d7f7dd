"""A comparison's paired differences, each as a share of its figure before."""

import re
from typing import Any, Final

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator

from flowrig.render.comparison_words import comparison_sentences
from flowrig.render.markup import BLUE, GREY, INK, RED
from flowrig.render.plots.style import (
    finish,
    mark,
    mean_text,
    new_axes,
    nothing,
    plain,
    short,
    size_of,
)
from flowrig.render.tables import figure_named
from flowrig.scenario.figures import FIGURES

_LABELS: Final = {"lower": "lower, with more lost"}
_VERDICTS: Final = {
    "better": ("o", BLUE),
    "worse": ("s", RED),
    "lower": ("v", GREY),
    "changed": ("D", INK),
    "no difference": ("o", GREY),
}
_WIDEST: Final = 2.0
"""A rise of more than 200% is drawn as an arrow, so that it does not squeeze the others."""


def plot_comparison(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Plot the change in each figure of a comparison's `table`, unless it is zero on both sides."""
    rows: list[Any] = [
        row
        for row in table.itertuples()
        if row.verdict in _VERDICTS
        and (row.before or row.after)
        and not (row.Index in FIGURES and FIGURES[str(row.Index)].is_derived)
        and (row.Index != "tokens" or row.difference)
    ]
    ax = new_axes(ax, height=comparison_height(table))
    if not rows:
        return nothing(ax, "Neither side has a figure to compare")
    reach = [0.05]
    for position, row in enumerate(rows):
        marker, colour = _VERDICTS[row.verdict]
        changes = np.array([row.difference, row.low, row.high])
        middle, low, high = (
            np.clip(changes / row.before, -1, _WIDEST) if row.before else [_WIDEST, np.nan, np.nan]
        )
        ax.plot([0, middle], [position] * 2, color=colour, linewidth=0.7, linestyle=":")
        ax.plot([low, high], [position] * 2, color=colour, linewidth=2.2, solid_capstyle="butt")
        ax.plot(middle, position, ">" if middle >= _WIDEST else marker, color=colour, markersize=5.5)
        means = " → ".join(mean_text(figure_named(row.Index), value) for value in (row.before, row.after))
        ax.text(1.02, position, means, transform=ax.get_yaxis_transform(), va="center", size=8.5, color=INK)
        reach += [middle, low, high]
    least, most = min(np.nanmin(reach), -0.05), np.nanmax(reach)
    ax.axvline(0, color=GREY, linewidth=0.8, zorder=0)
    ax.set(xlim=(least - 0.05 * (most - least), most + 0.05 * (most - least)), ylim=(len(rows) - 0.4, -0.6))
    ax.set_yticks(range(len(rows)), [plain(short(row.Index)) for row in rows])
    ax.xaxis.set_major_locator(
        MaxNLocator(min(7, max(2, int(size_of(ax)[0] / 70))), steps=[1, 2, 2.5, 5, 10])
    )
    ax.xaxis.set_major_formatter(
        FuncFormatter(lambda share, _: f"{share * 100:+.3g}%" if abs(share) > 1e-9 else "0")
    )
    verdicts = {row.verdict for row in rows}
    key = [
        mark(*style, _LABELS.get(verdict, verdict))
        for verdict, style in _VERDICTS.items()
        if verdict in verdicts
    ]
    key += [mark(">", INK, "off the scale")] if most >= _WIDEST else []
    interval = ", with its 95% interval" if any(row.low < row.high for row in rows) else ""
    return finish(
        ax, re.split(r" \(|\.$", comparison_sentences(table)[0])[0], key, x=f"change from before{interval}"
    )


def comparison_height(table: pd.DataFrame) -> float:
    """Return the height in inches that the plot of this table needs."""
    return 1.2 + 0.24 * max(int(((table["before"] > 0) | (table["after"] > 0)).sum()) - 2, 4)
