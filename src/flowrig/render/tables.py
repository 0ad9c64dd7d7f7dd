"""Tables of text that can be shown both in a terminal and in a notebook."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from markupsafe import Markup

from flowrig.core.text import columns, printable, safe_for_terminal
from flowrig.render import markup
from flowrig.scenario.figures import FIGURES, Figure


@dataclass(frozen=True)
class Grid:
    """A table whose cells are already formatted as text."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    align: str
    """One character for each column: `<` aligns it left and `>` right."""

    def text(self) -> str:
        """Return the table as aligned lines."""
        return "\n".join(
            columns([list(map(printable, row)) for row in (self.header, *self.rows)], self.align)
        )

    def html(self) -> Markup:
        """Return the table as HTML."""
        return markup.table(self.header, self.rows, [at for at, side in enumerate(self.align) if side == ">"])


Block = str | Grid


def as_text(blocks: Iterable[Block]) -> str:
    """Return paragraphs and tables as plain text, with a blank line between them."""
    parts = (block.text() if isinstance(block, Grid) else block for block in blocks if block)
    return safe_for_terminal("\n\n".join(parts))


def as_html(blocks: Iterable[Block]) -> str:
    """Return paragraphs and tables as one block of HTML."""
    parts = [block.html() if isinstance(block, Grid) else _paragraph(block) for block in blocks if block]
    return str(markup.block(*parts))


def _paragraph(text: str) -> Markup:
    return markup.paragraph(Markup("<br>").join(text.splitlines()))


def seeds_in_words(seeds: Sequence[int]) -> str:
    """Return a phrase such as `seed 3` or `20 runs, seeds 0 to 19`."""
    return f"seed {seeds[0]}" if len(seeds) == 1 else f"{len(seeds):,} runs, seeds {seeds[0]} to {seeds[-1]}"


def figure_named(name: str) -> Figure:
    """Return the declaration of a figure, whose name may follow that of a source or step."""
    return FIGURES[name.rpartition(".")[2]]


def averaged(figure: Figure, value: float) -> str:
    """Format a mean with fewer digits than an exact figure, since the rest would be noise."""
    if figure.kind == "count" and abs(value) >= 1:
        value = round(value, 1 if abs(value) >= 10 else 2)
    return figure.format(value)


def signed(figure: Figure, change: float) -> str:
    """Format a change in a mean, with its sign."""
    sign = "+" if change > 0 else "-" if change < 0 else ""
    return sign + averaged(figure, abs(change))


def listed(parts: Sequence[str], most: int = 4) -> str:
    """Return `a, b and c`, ending in `and 3 more` if there are more than `most`."""
    *first, last = parts if len(parts) <= most else [*parts[: most - 1], f"{len(parts) - most + 1:,} more"]
    return f"{', '.join(first)} and {last}" if first else last


def percent(part: float, whole: float) -> str:
    """Format a share for a sentence, without ever rounding it to 0% or 100%."""
    share = 100 * part / whole
    texts = (f"{share:.{digits}f}" for digits in range(0 if 10 <= share <= 90 else 1, 8))
    text = next((each for each in texts if 0 < float(each) < 100), f"{share:.0f}")
    return f"{text.removesuffix('.0')}%"
