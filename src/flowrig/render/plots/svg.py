"""Figures as SVG whose text stays text, so that the browser's fonts draw it in any script."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, Final

import matplotlib as mpl
from matplotlib.backend_bases import RendererBase
from matplotlib.figure import Figure
from matplotlib.font_manager import findfont, get_font
from matplotlib.text import Text
from typing_extensions import override

from flowrig.core.text import fit_for_xml
from flowrig.render import markup

PIXELS_AN_INCH: Final = 100

_NO_METADATA: Final = dict.fromkeys(["Creator", "Date", "Format", "Type"])


class AnyScriptFigure(Figure):
    """A figure that a notebook shows as SVG if matplotlib's font lacks some of its letters."""

    @override
    def draw(self, renderer: RendererBase) -> None:
        # A notebook draws each figure once without showing it, and would warn of every missing letter.
        is_unseen = not self.canvas.is_saving() and "inline" in mpl.get_backend()
        with _missing_letters_ignored() if is_unseen else nullcontext():
            super().draw(renderer)

    def _ipython_display_(self) -> None:
        if all(map(_has_its_letters, self.findobj(Text))):
            raise NotImplementedError  # IPython then shows it as it does any figure
        from IPython.display import display_html

        titles = ". ".join(filter(None, (ax.get_title() for ax in self.axes)))
        image = markup.image(svg_of(self), titles, self.get_figwidth() * PIXELS_AN_INCH)
        display_html(str(image), raw=True)  # type: ignore[no-untyped-call]


def _has_its_letters(text: Text) -> bool:
    if (words := text.get_text()).isascii():
        return True
    font = get_font(findfont(text.get_fontproperties()))
    return all(letter.isspace() or font.get_char_index(ord(letter)) for letter in words)


def svg_of(figure: Figure) -> bytes:
    """Return a figure as compact SVG. The same figure gives the same bytes."""
    svg = io.StringIO()
    with _text_left_to_the_browser():
        figure.savefig(svg, format="svg", facecolor="white", metadata=_NO_METADATA)
    return _compact(fit_for_xml(svg.getvalue())).encode()


def _compact(svg: str) -> str:
    """Cut paths' coordinates to a hundredth of a point and drop indentation, to keep notebooks small."""
    paths = re.sub(
        r'<path (?:id="\w+" )?d="[^"]*', lambda found: re.sub(r"(?<=\.\d\d)\d+| ?\n", "", found[0]), svg
    )
    return re.sub(r">\n *<", "><", paths)


@contextmanager
def _text_left_to_the_browser() -> Iterator[None]:
    settings: dict[Any, Any] = {
        "svg.fonttype": "none",
        "svg.hashsalt": "flowrig",  # so that the same plot gives the same bytes
        "font.sans-serif": ["DejaVu Sans"],
        "savefig.bbox": None,
    }
    with mpl.rc_context(settings), _missing_letters_ignored():
        yield


@contextmanager
def _missing_letters_ignored() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        yield
