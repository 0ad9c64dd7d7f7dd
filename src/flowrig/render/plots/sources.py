"""The outcomes of each source's tokens, since their sum can hide one source's trouble."""

from typing import Final

from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from flowrig.render.markup import INK, OUTCOME_COLOURS
from flowrig.render.plots.style import finish, nothing, patch, plain, short, size_of
from flowrig.render.plots.view import View
from flowrig.render.tables import percent

_POINTS_A_BAR: Final = 18
_LONGEST_NAME: Final = 34


def draw_sources(view: View, ax: Axes) -> Axes:
    """Draw a bar of outcomes for each source, the worst first, for as many as there is room for."""
    tokens = view.table("tokens")
    if tokens.empty:
        return nothing(ax, "No token arrived")
    counts = tokens.groupby(["source", "outcome"], sort=False).size().unstack(fill_value=0)
    totals = counts.sum(axis=1)
    shares = counts.div(totals, axis=0).reindex(columns=list(OUTCOME_COLOURS), fill_value=0)
    shown = shares.sort_values("completed", kind="stable").head(max(int(size_of(ax)[1] / _POINTS_A_BAR), 1))
    rows, left, key = range(len(shown)), shown["completed"] * 0, []
    for outcome in sorted(OUTCOME_COLOURS, key=lambda name: name == "completed"):
        if shown[outcome].any():
            ax.barh(rows, shown[outcome], 0.3, left, color=OUTCOME_COLOURS[outcome], label=outcome)
            key.append(patch(OUTCOME_COLOURS[outcome], outcome))
            left = left + shown[outcome]
    for row, name in enumerate(shown.index):
        label = plain(f"{short(name, _LONGEST_NAME)} ({totals[name]:,})")
        ax.text(0.01, row - 0.18, label, va="bottom", size=8.5, color=INK)
    ax.set(xlim=(0, 1), ylim=(len(shown) - 0.7, -0.85), yticks=[])
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    least = shown["completed"].iloc[0]
    finding = f"{short(shown.index[0])} fared worst: {percent(least, 1)} completed"
    hidden = f"; {len(shares) - len(shown):,} better sources not shown" * (len(shares) > len(shown))
    return finish(
        ax, finding if least < 1 else "Every source's tokens completed", key, x=f"share of its tokens{hidden}"
    )
