"""What every plot shares: colours, the frame, a title and a legend. Global style is left alone."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Final

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import FixedLocator, MaxNLocator, StrMethodFormatter
from rich.cells import cell_len

from flowrig.render.markup import GREY, INK
from flowrig.render.plots.svg import AnyScriptFigure
from flowrig.render.tables import percent
from flowrig.render.widths import fitted, wrapped_lines
from flowrig.scenario.figures import Figure

BREAKER: Final = "#117733"
SHADE: Final = "#dddddd"
SLATE: Final = "#5b6b7b"
WIDTH: Final = 8.0
HEIGHT: Final = 3.4

_TITLE_SIZE: Final = 10.5
_TEXT_SIZE: Final = 8.5
_LONGEST_NAME: Final = 28


def new_axes(ax: Axes | None, width: float = WIDTH, height: float = HEIGHT) -> Axes:
    """Return `ax`, or else new axes made through pyplot, so that a notebook shows them. Sizes are inches."""
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt

    return plt.figure(
        figsize=(width, height), layout="constrained", FigureClass=AnyScriptFigure
    ).add_subplot()


def size_of(ax: Axes) -> tuple[float, float]:
    """Return the width and height of the axes in points."""
    return ax.bbox.width * 72 / ax.figure.dpi, ax.bbox.height * 72 / ax.figure.dpi


def plain(text: object) -> str:
    """Escape text so that matplotlib does not take it for a formula."""
    return str(text).replace("$", r"\$")


def short(name: object, longest: int = _LONGEST_NAME) -> str:
    """Return a name on one line, cut to the width of `longest` Latin letters."""
    return fitted(" ".join(str(name).split()), longest)


def mean_text(figure: Figure, value: float) -> str:
    """Format a mean to about three digits, since further ones would be noise."""
    if figure.kind == "share":
        return percent(value, 1)
    return figure.format(
        value if figure.kind == "seconds" else round(value) if value >= 100 else float(f"{value:.3g}")
    )


def patch(colour: str, label: str) -> Artist:
    """Return a legend entry for a filled area."""
    return Patch(facecolor=colour, label=label)


def mark(marker: str, colour: str, label: str) -> Artist:
    """Return a legend entry for a marker."""
    return Line2D([], [], marker=marker, color=colour, linestyle="", markersize=6, label=label)


def count_up_to(ax: Axes, most: float) -> None:
    """Give the vertical axis whole-number ticks from zero to `most`."""
    ax.set_ylim(0, max(most, 1) * 1.12)
    ax.yaxis.set_major_locator(MaxNLocator(4, integer=True, steps=[1, 2, 5, 10]))
    ax.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))


def finish(ax: Axes, title: str, key: Sequence[Artist] = (), *, x: str = "", y: str = "") -> Axes:
    """Frame and label the plot. The title and the legend `key` stand above it, where they cover no data."""
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)
    ax.tick_params(labelsize=_TEXT_SIZE, color=GREY, labelcolor=INK, length=3)
    ax.set_xlabel(plain(x), fontsize=_TEXT_SIZE, color=INK)
    ax.set_ylabel(plain(y), fontsize=_TEXT_SIZE, color=INK)
    width = _width_after_layout(ax)
    rows = _add_key(ax, key, width) if key else 0
    lines = _title_lines(title, max(20, int((width + 20) / (0.53 * _TITLE_SIZE))))
    ax.set_title(
        plain("\n".join(lines)), x=0, y=1, ha="left", pad=8 + 12.5 * rows, fontsize=_TITLE_SIZE, color=INK
    )
    return ax


def _width_after_layout(ax: Axes) -> float:
    """Return the points that the axes will be wide, once long labels on their left have been given room."""
    width = size_of(ax)[0]
    if not isinstance(ax.yaxis.get_major_locator(), FixedLocator):
        return width
    longest = max((cell_len(label.get_text()) for label in ax.get_yticklabels()), default=0)
    return min(width, ax.figure.bbox.width * 72 / ax.figure.dpi - 0.65 * _TEXT_SIZE * longest - 50)


def _title_lines(title: str, room: int) -> list[str]:
    """Break a title after its first clause if that takes no more lines, and otherwise into even lines."""
    lines = wrapped_lines(title, room)
    by_clause = [
        line for part in title.replace("; ", ";\n", 1).splitlines() for line in wrapped_lines(part, room)
    ]
    if "; " in title and len(by_clause) == len(lines):
        return by_clause
    evenly = wrapped_lines(title, min(cell_len(title) // len(lines) + 8, room))
    return evenly if len(evenly) == len(lines) else lines


def title_height(ax: Axes) -> float:
    """Return the points that the title and the legend of a finished plot take up above its axes."""
    pad = ax.titleOffsetTrans.transform((0, 0))[1] * 72 / ax.figure.dpi  # type: ignore[attr-defined]
    return float(pad + 1.25 * _TITLE_SIZE * len(ax.get_title().splitlines()))


def _add_key(ax: Axes, key: Sequence[Artist], width: float) -> int:
    """Lay the legend out in as few rows as fit, and return the number of rows."""
    labels = [str(entry.get_label()) for entry in key]
    widths = [(0.57 * cell_len(label) + 2.6) * _TEXT_SIZE for label in labels]
    for rows in range(1, len(key) + 1):
        columns = -(-len(key) // rows)
        tall = len(key) - columns * (rows - 1)  # matplotlib fills the first columns and shortens the rest
        starts = [column * (rows - 1) + min(column, tall) for column in range(columns + 1)]
        if sum(max(widths[a:b], default=0) for a, b in pairwise(starts)) <= width + 20:
            break
    ax.legend(
        key,
        [plain(label) for label in labels],
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=columns,
        frameon=False,
        fontsize=_TEXT_SIZE,
        labelcolor=INK,
        borderpad=0,
        borderaxespad=0.3,
        handlelength=1.2,
        handletextpad=0.4,
        columnspacing=1,
        labelspacing=0.3,
    )
    return rows


def nothing(ax: Axes, why: str) -> Axes:
    """Draw an empty frame whose title says why it is empty."""
    ax.set(xticks=[], yticks=[])
    return finish(ax, why)
