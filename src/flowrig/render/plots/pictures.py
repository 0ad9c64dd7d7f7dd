"""Plots as SVG images for HTML, alone or as panels that wrap on a narrow page.

The figures are made without pyplot, so none can be left open.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Final, NamedTuple

from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from flowrig.render import markup
from flowrig.render.plots.panels import draw_panels, draw_row, overview_panels
from flowrig.render.plots.style import plain, short, title_height
from flowrig.render.plots.svg import PIXELS_AN_INCH, svg_of
from flowrig.render.plots.view import View

if TYPE_CHECKING:
    from flowrig.results.result import Result

_POINTS_AN_INCH: Final = 72
# Inches. A panel is narrow enough to be read on a phone, and two fit a notebook side by side.
_PANEL_WIDTH, _PANEL_HEIGHT, _HEADING = 4.9, 2.55, 0.25
_LEFT, _RIGHT, _BELOW, _ABOVE = 0.72, 0.38, 0.58, 0.66


class Picture(NamedTuple):
    """A rendered plot, which embeds itself as an image wherever it is put into HTML."""

    svg: bytes
    findings: str
    """The plot's title, which serves as the image's alternative text."""
    inches: float

    def __html__(self) -> Markup:
        return markup.image(self.svg, self.findings, self.inches * PIXELS_AN_INCH)


class Gallery(NamedTuple):
    """Rows of pictures. A row's pictures stand two abreast, or one under another on a narrow page."""

    rows: list[list[Picture]]

    @property
    def findings(self) -> str:
        """The titles of all the plots."""
        return ". ".join(each.findings for row in self.rows for each in row)

    def __html__(self) -> Markup:
        line = Markup(
            '<div style="display:flex;flex-wrap:wrap;align-items:flex-end;max-width:{:.0f}px">{}</div>'
        )
        cell = Markup('<div style="flex:1 1 330px;max-width:{:.0f}px">{}</div>')
        width = _PANEL_WIDTH * PIXELS_AN_INCH
        pairs = [row[at : at + 2] for row in self.rows for at in range(0, len(row), 2)]
        # An odd picture gets an empty neighbour, so that it shrinks as the others do.
        return markup.joined(
            line.format(2 * width, markup.joined(cell.format(width, each) for each in [*pair, ""][:2]))
            for pair in pairs
        )


def picture(draw: Callable[[Axes], object], width: float, height: float) -> Picture:
    """Render what `draw` puts on new axes, in a figure of `width` by `height` inches."""
    ax = Figure((width, height), _POINTS_AN_INCH, layout="constrained").add_subplot()
    draw(ax)
    return _rendered(ax)


def responsive_picture(draw: Callable[[Axes], object], width: float, height: float) -> Markup:
    """Render a wide plot twice, so that a phone can show a narrow one instead of shrinking its text."""
    narrow = markup.data_url(picture(draw, _PANEL_WIDTH, height + 0.6).svg, markup.SVG)
    layout = Markup('<picture><source media="(max-width: 600px)" srcset="{}">{}</picture>')
    return layout.format(narrow, picture(draw, width, height))


def overview_picture(result: "Result", plots: Sequence[str] | None = None) -> Gallery:
    """Render the named plots of a run, or all that have something to show."""
    panels = overview_panels(result, plots)
    axes = [_panel() for _ in panels]
    draw_panels(result, panels, axes)
    return Gallery([list(map(_rendered_panel, axes))])


def side_by_side_picture(results: Mapping[str, "Result"], plots: Sequence[str]) -> Gallery:
    """Render a row for each named plot, with a picture of each labelled run on a shared scale."""
    views, rows = list(map(View, results.values())), []
    for name in plots:
        axes = [_panel() for _ in results]
        draw_row(name, views, axes)
        rows.append(list(map(_rendered_panel, axes, results)))
    return Gallery(rows)


def _panel() -> Axes:
    """Return axes within fixed margins, since a layout engine would double the time to draw."""
    figure = Figure((_PANEL_WIDTH, _PANEL_HEIGHT), _POINTS_AN_INCH)
    figure.set_layout_engine("none")
    return figure.add_axes(_panel_bounds(_PANEL_HEIGHT))


def _panel_bounds(height: float) -> tuple[float, float, float, float]:
    wide, tall = _PANEL_WIDTH - _LEFT - _RIGHT, _PANEL_HEIGHT - _BELOW - _ABOVE
    return _LEFT / _PANEL_WIDTH, _BELOW / height, wide / _PANEL_WIDTH, tall / height


def _rendered_panel(ax: Axes, heading: str = "") -> Picture:
    """Render a panel under its heading, and make it taller if its title and legend need that."""
    figure = ax.figure
    assert isinstance(figure, Figure)
    above = max(_ABOVE, title_height(ax) / _POINTS_AN_INCH) + _HEADING * bool(heading)
    figure.set_figheight(height := _PANEL_HEIGHT - _ABOVE + above)
    ax.set_position(_panel_bounds(height))
    if heading:
        text = plain(short(heading, 45))
        figure.text(
            _LEFT / _PANEL_WIDTH, 1 - 0.08 / height, text, va="top", weight="bold", size=11, color=markup.INK
        )
    return _rendered(ax)


def _rendered(ax: Axes) -> Picture:
    figure = ax.figure
    assert isinstance(figure, Figure)
    texts = [*(text.get_text() for text in figure.texts), ax.get_title()]
    findings = " ".join(": ".join(texts).replace(r"\$", "$").split())
    return Picture(svg_of(figure), findings, figure.get_figwidth())
