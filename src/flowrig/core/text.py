"""Helpers for text that people read: counts, shortening and columns."""

import re
from collections.abc import Iterable, Sequence
from typing import Final

_NOT_IN_XML: Final = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
# Control characters, other line breaks, and the marks that reverse the direction of text.
_CONTROL: Final = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# The first character of a command to GitHub Actions, Azure Pipelines or TeamCity.
_LOG_COMMAND: Final = re.compile(r"^[^\S\n]*:(?=: *[a-z])|#(?=#(?:vso|teamcity)?\[)", re.M | re.I)


def counted(count: float, noun: str, plural: str | None = None) -> str:
    """Return a count with its noun, such as `1 call` or `1,200 calls`."""
    return f"{count:,.0f} {noun if round(count) == 1 else plural or f'{noun}s'}"


def shortened(text: str, longest: int) -> str:
    """Return the text cut to at most `longest` characters, ending in an ellipsis if it was cut."""
    return text if len(text) <= longest else f"{text[: longest - 1]}…"


def abridged(lines: list[str], each_end: int) -> list[str]:
    """Return the first and last `each_end` lines, with a count of those left out between them."""
    hidden = len(lines) - 2 * each_end
    return [*lines[:each_end], f"({hidden:,} more lines)", *lines[-each_end:]] if hidden > 1 else lines


def columns(rows: Sequence[Sequence[str]], align: str) -> list[str]:
    """Return the rows as aligned lines. `align` has `<` or `>` for each column."""
    widths = [max(map(_terminal_width, column)) for column in zip(*rows, strict=True)]

    def padded(cell: str, side: str, width: int) -> str:
        return f"{cell:{side}{width + len(cell) - _terminal_width(cell)}}"

    return ["  ".join(map(padded, row, align, widths)).rstrip() for row in rows]


def _terminal_width(text: str) -> int:
    """Return how many columns a text takes. A Japanese letter takes two."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def paragraphs(*groups: Iterable[object]) -> str:
    """Join groups of lines with a blank line between them, leaving out empty groups."""
    return "\n\n".join(filter(None, ("\n".join(map(str, lines)) for lines in groups)))


def fit_for_xml(text: str) -> str:
    """Replace each character that XML cannot hold, even as an entity, with U+FFFD."""
    return _NOT_IN_XML.sub("\ufffd", text)


def printable(text: str) -> str:
    """Return a user's name or value as one line, with escapes such as `\\n` for its control characters."""
    return safe_for_terminal(text.replace("\n", "\\n").replace("\t", "\\t"))


def safe_for_terminal(text: str) -> str:
    """Return the lines so that they cannot steer a terminal, or give a command to a CI runner."""
    escaped = _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))
    return _LOG_COMMAND.sub(r"\g<0> ", escaped)
