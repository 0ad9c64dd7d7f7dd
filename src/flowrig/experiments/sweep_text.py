"""Prints a sweep as text, with a line for each combination."""

import pandas as pd

from flowrig.core.text import counted, printable
from flowrig.experiments.measuring import FigureName
from flowrig.render.tables import Grid, as_text, averaged
from flowrig.scenario.model import Scenario

_USUAL = [FigureName(None, figure) for figure in ("completed_rate", "errored", "calls", "duration_p95")]


def describe(rows: pd.DataFrame, scenario: Scenario) -> str:
    """Return the means of the figures that are expected or ranked by, with the best combination first."""
    settings, rank_by = rows.attrs["settings"], rows.attrs["rank_by"]
    wanted = [FigureName(line.scope, line.figure) for line in scenario.expect] or _USUAL
    ranked = [FigureName.parse(rank_by)] if rank_by else []
    names = [name for name in dict.fromkeys([*wanted, *ranked]) if str(name) in rows]
    ordered = rows.sort_values("rank", kind="stable") if rank_by else rows
    lines = []
    for labels, runs in ordered.groupby(settings, sort=False):
        means = [averaged(name.kind, runs[str(name)].mean(skipna=False)) for name in names]
        lines.append(
            [*(printable(str(label)) for label in labels), *means, _standing(runs, bool(scenario.expect))]
        )
    grid = Grid([*settings, *map(str, names), ""], lines, "<" * len(settings) + ">" * len(names) + "<")
    size = f"{counted(len(lines), 'combination')}, {counted(len(rows), 'run')}"
    title = f"{printable(scenario.name)} (simulated): {size}"
    title += "; figures are means" if len(rows) > len(lines) else "; each row is one run, on one seed"
    return as_text(
        [title, grid, "No combination meets expect." if none_meets(rows) else "", *rows.attrs["notes"]]
    )


def none_meets(rows: pd.DataFrame) -> bool:
    """Return whether some combinations were judged, and none of them met `expect`."""
    return bool(rows["meets_expect"].notna().any() and not rows["meets_expect"].any())


def _standing(runs: pd.DataFrame, is_judged: bool) -> str:
    first, errors = runs.iloc[0], runs["error"].dropna()
    if len(errors):
        return f"error: {str(errors.iloc[0]).splitlines()[0]}"
    if pd.notna(first["missed"]):
        return f"misses {first['missed']}"
    if is_judged and pd.isna(first["meets_expect"]):
        return "not all of its runs were done"
    meets = ["meets expect"] if pd.notna(first["meets_expect"]) else []
    return ", ".join(meets + ([f"rank {first['rank']}"] if pd.notna(first.get("rank")) else []))
