"""The figures that sum up a run. Each is declared here once, and every table, page and plot reads this.

They are declared beside the scenario because `expect` names them. `results.summary.Measurements` has a
property of the same name that measures each.
"""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Final, Literal

from flowrig.core.errors import quote, suggest
from flowrig.core.units import Duration, Share, humanize


@dataclass(frozen=True)
class Figure:
    """The unit, the meaning and the prominence of one figure."""

    kind: Literal["count", "ratio", "share", "seconds"]
    better: Literal["lower", "higher"] | None
    meaning: str
    _: KW_ONLY
    label: str = ""
    """What to call it at the top of a page, if its name is not plain words."""
    group: Literal["total", "outcome", "detail", "duration"] = "detail"
    """Its part of a printed summary. A detail is listed with its meaning."""
    headline: Literal["always", "if any", "never"] = "never"
    """When it is among the few figures at the top of a page or of a side-by-side table."""
    is_loss: bool = False
    """Whether it counts work that was lost or done twice, which outweighs any change in speed or calls."""
    is_derived: bool = False
    """Whether it follows from other figures, so that a plot with little room can omit it."""
    is_maximum: bool = False
    """Whether it is a worst case, so that a limit on it must hold in every run and not on average."""

    def format(self, value: float) -> str:
        """Return a value with its unit, such as `1,200`, `99.5%` or `2m 5s`."""
        if math.isnan(value):
            return "undefined"
        if self.kind == "seconds":
            return humanize(value)
        if self.kind == "share":
            # Rounding must never pass off a loss as 100%, nor a few as none.
            text = f"{value * 100:.4g}"
            return f"{value * 100:.8g}%" if text == "100" else f"{text}%"
        return f"{value:,.0f}" if value == round(value) else f"{value:,.3f}".rstrip("0").rstrip(".")


FIGURES: Final = {
    "tokens": Figure("count", None, "tokens that arrived", group="total", headline="always"),
    "completed": Figure("count", "higher", "tokens that reached the end", group="outcome", headline="always"),
    "errored": Figure(
        "count",
        "lower",
        "tokens that were given up after an error",
        group="outcome",
        headline="always",
        is_loss=True,
    ),
    "expired": Figure(
        "count",
        "lower",
        "tokens that ran out of time or were sent away",
        group="outcome",
        headline="always",
        is_loss=True,
    ),
    "cancelled": Figure(
        "count", "lower", "tokens that ended as cancelled", group="outcome", headline="if any", is_loss=True
    ),
    "unfinished": Figure(
        "count",
        "lower",
        "tokens still waiting when the run ended",
        group="outcome",
        headline="if any",
        is_loss=True,
    ),
    "completed_rate": Figure(
        "share", "higher", "the completed share of all tokens", group="total", is_derived=True
    ),
    "calls": Figure("count", "lower", "outbound calls", group="total", headline="always"),
    "calls_per_token": Figure(
        "ratio", "lower", "outbound calls for each token", group="total", is_derived=True
    ),
    "duplicates": Figure(
        "count",
        "lower",
        "requests that repeated work already done",
        label="done twice",
        headline="always",
        is_loss=True,
    ),
    "errored_but_applied": Figure(
        "count",
        "lower",
        "errored tokens whose request was applied all the same",
        label="errored, yet applied",
        headline="if any",
    ),
    "callbacks_refused": Figure(
        "count", "lower", "inbound requests that were refused", label="callbacks refused", headline="if any"
    ),
    "batches": Figure("count", "lower", "restart batches", label="restart batches", headline="if any"),
    "overdue": Figure(
        "count", "lower", "tokens that missed any deadline", label="missed a deadline", headline="if any"
    ),
    "backlog_max": Figure("count", "lower", "the most messages under way at endpoint steps", is_maximum=True),
    "recovery_time": Figure(
        "seconds",
        "lower",
        "the longest time from an outage's end until its backlog was gone",
        label="recovery time",
        headline="if any",
    ),
    "duration_p50": Figure("seconds", "lower", "the median time to complete", group="duration"),
    "duration_p95": Figure(
        "seconds",
        "lower",
        "the time within which 95% completed",
        label="p95 time to complete",
        group="duration",
        headline="always",
    ),
    "duration_p99": Figure(
        "seconds", "lower", "the time within which 99% completed", group="duration", is_derived=True
    ),
    "duration_max": Figure(
        "seconds", "lower", "the longest time to complete", group="duration", is_maximum=True
    ),
}


def figures_in(group: str) -> list[str]:
    """Return the names of the figures in one group, in the order in which they are declared."""
    return [name for name, figure in FIGURES.items() if figure.group == group]


def headline_figures(summaries: Iterable[Mapping[str, float]]) -> list[str]:
    """Return the names of the figures to show at the top of a page about these runs."""
    nonzero = {name for summary in summaries for name, value in summary.items() if value > 0}
    return [
        name
        for name, figure in FIGURES.items()
        if figure.headline == "always" or (figure.headline == "if any" and name in nonzero)
    ]


def check_figure(name: str) -> None:
    """Raise ValueError, with the nearest name, unless a figure has this name."""
    if name not in FIGURES:
        raise ValueError(f"there is no figure {quote(name)}; {suggest(name, FIGURES)}")


def parse_amount(figure: str, text: str) -> float:
    """Read an amount of a figure as seconds, a fraction of 1 or a plain number, as the figure needs."""
    kind = FIGURES[figure].kind
    if kind == "seconds":
        return Duration.parse(text).seconds
    if kind == "share":
        return float(Share.parse(text))
    if not re.fullmatch(r"[0-9]{1,3}(?:_?[0-9]{1,3}){0,4}(?:\.[0-9]{1,20})?", text):
        share = ", or limit a share with completed_rate >= 99%" if text.endswith("%") else ""
        raise ValueError(f"{figure} is a plain number, not {quote(text)}; write one like 0 or 1.5{share}")
    return float(text)
