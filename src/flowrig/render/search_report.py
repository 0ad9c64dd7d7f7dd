"""The HTML pages about a search for limits and about tuned settings."""

from collections.abc import Callable, Sequence

import pandas as pd
from markupsafe import Markup
from matplotlib.axes import Axes

from flowrig.render import markup
from flowrig.render.limits_words import limits_blocks
from flowrig.render.page import page
from flowrig.render.plots.pictures import responsive_picture
from flowrig.render.plots.search import limits_height, plot_limits
from flowrig.render.tables import Block, as_html


def limits_report(table: pd.DataFrame) -> str:
    """Return the page about the table that `flowrig.limits` returned."""
    _, lead, grid, notes, commands = limits_blocks(table)
    picture = responsive_picture(lambda ax: plot_limits(table, ax), 9, limits_height(table))
    sections = [
        ("Outages", picture if table["target"].notna().any() else ""),
        ("All limits", Markup(as_html([grid, notes]))),
        ("Commands", markup.log_lines(str(commands).splitlines()) if commands else ""),
    ]
    return page(f"The limits of {table.attrs['name']}", "simulated, wherever an outage falls", lead, sections)


def tuning_report(name: str, blocks: Sequence[Block], plot: Callable[[Axes], object]) -> str:
    """Return the page about tuned settings, from the blocks and the plot of what `flowrig.tune` returned."""
    lead, *rest = blocks
    sections = [("The settings", Markup(as_html(rest))), ("What was tried", responsive_picture(plot, 9, 4))]
    return page(f"Tuning {name}", "simulated", lead, sections)
