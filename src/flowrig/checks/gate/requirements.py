"""Judges the limits that `flowrig limits --require` demands, such as `503=20m`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import pandas as pd

from flowrig.checks.gate.file_report import Check, FileReport
from flowrig.core.errors import InputError, quote, suggest
from flowrig.core.units import Duration, above_zero
from flowrig.experiments.judging import Judgement
from flowrig.experiments.measuring import FigureName
from flowrig.experiments.models import Models
from flowrig.experiments.search.limits import all_troubles
from flowrig.experiments.search.ranges import magnitude
from flowrig.experiments.search.stresses import LOAD
from flowrig.render.limits_words import amount_text, survival_text, trouble_text


@dataclass(frozen=True)
class Requirements:
    """The least that has to be survived."""

    wanted: dict[tuple[str | None, str], float]
    """The seconds of outage, or the factor on the load, by target and trouble."""

    @classmethod
    def parse(cls, words: Sequence[str], models: Models) -> Self:
        """Read words like `503=20m`, which is about every target, `erp.stall=1m` and `load=2`."""
        troubles: dict[str, list[tuple[str | None, str]]] = {}
        for target, trouble in all_troubles(models):
            for name in (trouble, f"{target}.{trouble}") if target else (trouble,):
                troubles.setdefault(name, []).append((target, trouble))
        wanted: dict[tuple[str | None, str], float] = {}
        for word in words:
            name, _, text = (part.strip() for part in word.partition("="))
            with InputError.about("--require"):
                if name not in troubles:
                    raise ValueError(f"there is no trouble {quote(name)}; {suggest(name, troubles)}")
                amount = _factor(text) if name == LOAD else above_zero(Duration.parse(text)).seconds
            wanted |= {each: max(amount, wanted.get(each, 0)) for each in troubles[name]}
        return cls(wanted)

    def judge(self, file: Path, table: pd.DataFrame, seed: int) -> FileReport:
        """Return a check for each requirement, from the table of a search for the `wanted` troubles."""
        rows: list[Any] = list(table.itertuples()) if self.wanted else []
        report = FileReport(file, [seed])
        for row, least in zip(rows, self.wanted.values(), strict=True):
            claim = f"{trouble_text(row)} is survived for {amount_text(least, row.unit)}"
            finding, details = f"it survives {survival_text(row)}", ""
            if isinstance(row.missed, str):
                finding += f"; at {amount_text(row.breaks, row.unit)} it misses {row.missed}"
                details = "" if row.survives >= least else f"Reproduce: {row.reproduce}"
            judgement = Judgement(
                claim, FigureName(None, "tokens"), "pass" if row.survives >= least else "fail", finding, seed
            )
            report.checks.append(Check(judgement, details))
            report.notes += [f"{trouble_text(row)}: {row.note}"] if isinstance(row.note, str) else []
        return report


def _factor(text: str) -> float:
    amount = magnitude(text.removesuffix("x"))
    if not amount or amount[1] or amount[0] < 1:
        raise ValueError(f"{quote(text)} is not a factor of 1 or more; write it like load=2")
    return amount[0]
