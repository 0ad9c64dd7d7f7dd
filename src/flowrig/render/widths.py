"""Fitting text into a picture. Room is counted in Latin letters, and a Japanese letter takes two."""

import re
from collections.abc import Iterator

from rich.cells import cell_len, chop_cells


def fitted(text: str, room: int) -> str:
    """Return the text without its middle if it is too long, since long names often differ only at one end."""
    if cell_len(text) <= room:
        return text
    end = chop_cells(text[::-1], max((room - 1) // 2, 2))[0][::-1]
    return f"{chop_cells(text, max(room - 1 - cell_len(end), 2))[0]}…{end}"


def wrapped_lines(text: str, room: int) -> list[str]:
    """Return the text broken into lines at its spaces, and within a word only if that is too long."""
    lines: list[str] = []
    for space, piece in _pieces(text, room):
        if lines and cell_len(lines[-1] + space + piece) <= room:
            lines[-1] += space + piece
        else:
            lines.append(piece)
    return lines


def _pieces(text: str, room: int) -> Iterator[tuple[str, str]]:
    """Yield each piece that stays together, with the space before it. A long name parts after `_` or `.`."""
    for word in text.split():
        parts = [word] if cell_len(word) <= room else re.findall(r"[^_./]+[_./]*|[_./]+", word)
        for at, piece in enumerate(piece for part in parts for piece in chop_cells(part, room)):
            yield "" if at else " ", piece
