"""A table of limits in words."""

import math
from typing import TYPE_CHECKING, Any

from flowrig.core.text import printable
from flowrig.core.units import SECOND, Duration
from flowrig.render.tables import Block, Grid

if TYPE_CHECKING:
    import pandas as pd


def amount_text(amount: float, unit: str) -> str:
    """Return an amount exactly, as a scenario would have it: `4m30s`, `2.5x`, `600/h`."""
    return str(Duration(round(amount * SECOND))) if unit == "s" else f"{amount:.12g}{unit}"


def survival_text(row: Any) -> str:
    """Return what a row survives: an amount, `none`, `any`, or the most that was tried."""
    if math.isinf(row.survives):
        return "any" if row.trouble == "load" or isinstance(row.target, str) else "the whole range"
    if math.isnan(row.survives) or (row.survives == 0 and isinstance(row.target, str)):
        return "none"
    return ("at least " if math.isnan(row.breaks) else "") + amount_text(row.survives, row.unit)


def trouble_text(row: Any) -> str:
    """Return a row's trouble with its target, like `erp 503`."""
    return printable(f"{row.target} {row.trouble}" if isinstance(row.target, str) else row.trouble)


def limits_sentences(rows: list[Any]) -> list[str]:
    """Return which outages break a scenario soonest, and how much load or how far a setting it bears."""
    outages = [row for row in rows if isinstance(row.target, str) and not math.isnan(row.survives)]
    fatal: dict[str, list[str]] = {}
    for row in (row for row in outages if not row.survives):
        fatal.setdefault(printable(row.target), []).append(row.trouble)
    causes = [
        f"{' or '.join(', '.join(kinds).rsplit(', ', 1))} at {target}" for target, kinds in fatal.items()
    ]
    sentences = [f"A single {', or '.join(causes)} breaks it."] if fatal else []
    if limited := [row for row in outages if row.survives and math.isfinite(row.breaks)]:
        weakest = min(limited, key=lambda row: row.survives)
        sentences.append(
            f"{'Otherwise its' if fatal else 'Its'} weakest spot is {weakest.trouble} at "
            f"{printable(weakest.target)}, which it survives for {survival_text(weakest)}."
        )
    elif outages and all(math.isinf(row.survives) for row in outages):
        sentences.append("No outage that was tried breaks it.")
    for row in (row for row in rows if not isinstance(row.target, str) and math.isfinite(row.survives)):
        if row.trouble != "load":
            sentences.append(f"It holds with {trouble_text(row)} as far as {survival_text(row)}.")
        elif row.survives:
            sentences.append(f"It bears {survival_text(row)} its load.")
    return sentences


def limits_blocks(table: "pd.DataFrame") -> list[Block]:
    """Return a title, the answer, the table, its notes, and the command that reproduces each break."""
    rows: list[Any] = list(table.itertuples())
    cells = [
        [
            row.target if isinstance(row.target, str) else "",
            row.trouble,
            survival_text(row),
            amount_text(row.breaks, row.unit) if math.isfinite(row.breaks) else "",
            row.missed if isinstance(row.missed, str) else "",
        ]
        for row in rows
    ]
    about: dict[str, list[str]] = {}
    for row in (row for row in rows if isinstance(row.note, str)):
        about.setdefault(row.note, []).append(trouble_text(row))
    notes = [f"{', '.join(troubles)}: {note}" for note, troubles in about.items()]
    if table.attrs.get("interrupted"):
        notes.append("The search was interrupted, so some rows are missing.")
    commands = [f"{trouble_text(row)}: {row.reproduce}" for row in rows if isinstance(row.reproduce, str)]
    name = printable(table.attrs.get("name", "the scenario"))
    return [
        f"What {name} survives, wherever an outage falls (simulated)",
        " ".join(limits_sentences(rows)),
        Grid(["target", "trouble", "survives", "breaks at", "what breaks first"], cells, "<<>><"),
        "\n".join(notes),
        "\n".join(["To see each break:", *commands]) if commands else "",
    ]
