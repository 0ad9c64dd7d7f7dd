"""The few pieces of HTML that every display is made of. Whatever is not `Markup` is escaped.

Styles are inline, since notebooks and code hosts drop style sheets, and text takes the page's own
colour, so that it reads in a dark theme too.
"""

from base64 import b64encode
from collections.abc import Container, Iterable, Sequence
from typing import Final

from markupsafe import Markup, escape

# From Okabe and Ito's palette, which people with any common colour blindness can tell apart.
BLUE: Final = "#0072b2"
RED: Final = "#d55e00"
AMBER: Final = "#f0b323"
SKY: Final = "#a6d4f0"
PINK: Final = "#cc79a7"
GREY: Final = "#999999"
INK: Final = "#222222"
OUTCOME_COLOURS: Final = {
    "completed": BLUE,
    "errored": RED,
    "expired": AMBER,
    "cancelled": "#aa4499",
    "unfinished": GREY,
}

SVG: Final = "image/svg+xml"

_CELL: Final = Markup('<{0}{1} style="{2};padding:2px min(14px,2vw) 2px 4px;vertical-align:top">{3}</{0}>')
_LONGEST_WORD: Final = 20
_LEAST_FOR_PROSE: Final = 16
_PHONE_WIDTH: Final = 54
"""How many letters of a table fit across a phone."""


def joined(parts: Iterable[object]) -> Markup:
    """Concatenate parts, escaping those that are not `Markup`."""
    return Markup().join(map(escape, parts))


def block(*parts: object) -> Markup:
    """Wrap a whole display. Its classes keep a notebook from reading `$` as the start of a formula."""
    return Markup('<div class="tex2jax_ignore mathjax_ignore">{}</div>').format(joined(parts))


def heading(text: object, remark: object = "") -> Markup:
    """Return a bold line, followed by a fainter remark."""
    layout = Markup('<p style="margin:10px 0 4px"><b>{}</b> <span style="opacity:.7">{}</span></p>')
    return layout.format(text, remark)


def paragraph(text: object) -> Markup:
    """Return a paragraph with narrow margins."""
    return Markup('<p style="margin:4px 0">{}</p>').format(text)


def bullets(items: Iterable[object]) -> Markup:
    """Return a list with a bullet before each item."""
    listed = joined(map(Markup("<li>{}</li>").format, items))
    return Markup('<ul style="margin:4px 0;padding-left:1.3em">{}</ul>').format(listed)


def lines(text: object) -> Markup:
    """Return preformatted text, whose long lines wrap."""
    return Markup('<pre style="margin:4px 0;line-height:1.35;white-space:pre-wrap">{}</pre>').format(text)


def log_lines(entries: Iterable[object]) -> Markup:
    """Return aligned lines, each of which wraps with an indent so that the next is easy to find."""
    line = Markup('<span style="display:block;padding-left:2em;text-indent:-2em">{}</span>')
    return lines(joined(map(line.format, entries)))


def coloured(text: object, colour: str) -> Markup:
    """Return bold text in a CSS colour."""
    return Markup('<b style="color:{}">{}</b>').format(colour, text)


def folded(title: object, content: object) -> Markup:
    """Return content that stays collapsed until its title is clicked."""
    return Markup('<details style="margin:6px 0"><summary>{}</summary>{}</details>').format(title, content)


def table(header: Sequence[object], rows: Iterable[Sequence[object]], numbers: Container[int] = ()) -> Markup:
    """Return a table. `numbers` holds the positions of the columns to align on the right.

    One that cannot fit a phone gets the class `wide` and labelled cells, so that a report can stack them.
    """
    rows = list(rows)
    columns = enumerate(zip(header, *rows, strict=True)) if header else ()
    least = sum(2 + max(_least_width(cell, at in numbers) for cell in cells) for at, cells in columns)
    labels = [Markup(' data-label="{}"').format(name) for name in header] if least > _PHONE_WIDTH else []

    def row(tag: str, cells: Sequence[object]) -> Markup:
        styled = (
            _CELL.format(tag, labels[at] if labels else "", _style(cell, at in numbers), cell)
            for at, cell in enumerate(cells)
        )
        return Markup("<tr>{}</tr>").format(joined(styled))

    layout = Markup(
        '<table{} style="margin:8px 0;border-collapse:collapse;table-layout:auto">'
        "<thead>{}</thead><tbody>{}</tbody></table>"
    )
    body = joined(row("td", cells) for cells in rows)
    return layout.format(Markup(' class="wide"') if labels else "", row("th", header) if header else "", body)


def _least_width(cell: object, is_number: bool) -> int:
    """Return the letters that a cell needs on one line. Those of most other scripts are twice as wide."""
    text = Markup(escape(cell)).striptags()
    words = [text] if is_number else [*text.split(), text[:_LEAST_FOR_PROSE]]
    return max((len(word) * (1 if word.isascii() else 2) for word in words), default=0)


def _style(cell: object, is_number: bool) -> str:
    """Align a cell. One with a very long word, such as a path, may break anywhere so that its table fits."""
    if is_number:
        return "text-align:right" + ";white-space:nowrap" * (len(str(cell)) <= _LONGEST_WORD)
    is_wide = not isinstance(cell, Markup) and max(map(len, str(cell).split()), default=0) > _LONGEST_WORD
    return "text-align:left" + ";overflow-wrap:anywhere;min-width:7em" * is_wide


def data_url(content: bytes, media_type: str) -> str:
    """Return a `data:` URL that holds the content."""
    return f"data:{media_type};base64,{b64encode(content).decode()}"


def image(svg: bytes, description: str, width: float) -> Markup:
    """Return an embedded image that is at most `width` pixels wide, with its alternative text."""
    layout = Markup('<img src="{}" alt="{}" width="{:.0f}" style="max-width:100%;height:auto">')
    return layout.format(data_url(svg, SVG), description, width)
