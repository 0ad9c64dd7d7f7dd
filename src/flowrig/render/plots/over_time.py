"""Counts along the run's clock: outcomes, calls, duplicates, callbacks and the backlog."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import timedelta
from typing import Final, Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from flowrig.core.arrays import Floats, Ints
from flowrig.core.errors import ResultError, quote
from flowrig.core.text import counted
from flowrig.core.units import SECOND
from flowrig.render.markup import AMBER, BLUE, GREY, INK, OUTCOME_COLOURS, PINK, RED, SKY
from flowrig.render.plots.episodes import shade_episodes
from flowrig.render.plots.style import BREAKER, SLATE, count_up_to, finish, nothing, patch, short
from flowrig.render.plots.time_axes import exact, run_time_axis
from flowrig.render.plots.view import View
from flowrig.render.tables import percent
from flowrig.results.backlog import highest_between
from flowrig.results.timeline import backlog_of
from flowrig.rules.codes import CIRCUIT_OPEN, FAULTS, HIGHEST_STATUS, LOWEST_STATUS, Code

By = Literal["arrived", "finished"]
_Layer = tuple[str, str, Floats]
"""A name, its colour, and the moments to count."""

_FEW_ARRIVALS: Final = 5
# Each group of answers keeps its colour from run to run. A code goes to the first group that has it.
_ANSWERS: Final = (
    ("429", PINK, [429]),
    ("503", "#882255", [503]),
    ("500", RED, [500]),
    ("504", AMBER, [504]),
    ("other 5xx", "#9988dd", range(500, 600)),
    ("other 4xx", "#999933", range(400, 500)),
    ("1xx and 3xx", SKY, [*range(100, 200), *range(300, 400)]),
    ("timeout", INK, [FAULTS["timeout"]]),
    ("connect_error", "#44aa99", [FAULTS["connect_error"]]),
    ("circuit_open", BREAKER, [CIRCUIT_OPEN]),
    ("unanswered", GREY, [0]),
    ("2xx", BLUE, range(200, 300)),
)
_STEP_COLOURS: Final = ("#332288", "#44aa99", PINK)
_TAKEN: Final = ("accepted", "saved", "buffered")
_REASONS: Final = {
    "accepted": ("accepted", BLUE),
    "saved": ("saved", SKY),
    "buffered": ("buffered", "#44aa99"),
    "early": ("early", PINK),
    "late": ("late", AMBER),
    "invalid": ("invalid", RED),
    "bad_key": ("wrong key", INK),
    "unknown": ("unknown token", GREY),
}


def outcome_moments(view: View, by: By | None = None) -> tuple[By, Floats]:
    """Return which moment of each token to plot, and those moments in seconds.

    The default is the arrival, which shows who was affected. If all tokens came together it is the end.
    """
    if by not in (None, "arrived", "finished"):
        raise ResultError(f"by: {quote(by)} is not a moment of a token; write arrived or finished")
    arrived, finished = view.column("tokens", "arrived"), view.column("tokens", "finished")
    together = np.count_nonzero(np.diff(arrived)) < _FEW_ARRIVALS and not np.isnan(finished).any()
    by = by or ("finished" if together else "arrived")
    return by, arrived if by == "arrived" else finished


def draw_outcomes(view: View, ax: Axes, by: By | None = None) -> Axes:
    """Draw the tokens of each interval, stacked by outcome."""
    masks = view.masks("tokens", "outcome", OUTCOME_COLOURS)
    if not masks:
        return nothing(ax, view.title("No token arrived"))
    by, moments = outcome_moments(view, by)
    finding = _outcomes_finding(view, {name: int(mask.sum()) for name, mask in masks.items()})
    if np.isnan(moments).all():
        return nothing(ax, view.title(finding))
    # Losses go at the bottom, where a common baseline makes a few of them visible.
    names = sorted(masks, key=lambda name: name == "completed")
    layers = [(name, OUTCOME_COLOURS[name], moments[masks[name]]) for name in names]
    return _stack(view, ax, layers, finding, "arrivals" if by == "arrived" else "finished")


def _outcomes_finding(view: View, counts: Mapping[str, int]) -> str:
    total, lost = sum(counts.values()), {name: n for name, n in counts.items() if name != "completed"}
    if not lost:
        return f"All {total:,} tokens completed" if total > 1 else "The one token completed"
    tokens, parts = view.table("tokens"), []
    for name, count in lost.items():
        steps = tokens["step"][tokens["outcome"] == name].unique()
        where = f" at {short(steps[0])}" if len(steps) == 1 < len(view.result.scenario.steps) else ""
        parts.append(f"{count:,} {name}{where}")
    return (
        f"{percent(counts.get('completed', 0), total)} of {counted(total, 'token')} completed; "
        + ", ".join(parts)
    )


def draw_attempts(view: View, ax: Axes) -> Axes:
    """Draw the calls of each interval, stacked by answer."""
    calls = view.table("attempts")
    if calls.empty:
        return nothing(ax, view.title("No call was made"))
    codes = calls["status"].to_numpy(np.int64, na_value=0, copy=True)
    for fault, rows in view.masks("attempts", "fault", FAULTS).items():
        codes[rows] = FAULTS[fault]
    counts, sent = np.bincount(codes, minlength=HIGHEST_STATUS + 1), view.column("attempts", "sent")
    layers, left = [], set(np.flatnonzero(counts).tolist())
    for name, colour, members in _ANSWERS:
        if found := sorted(left.intersection(members)):
            left -= set(found)
            label = ", ".join(str(Code(code)) for code in found) if found[0] and len(found) < 3 else name
            layers.append((label, colour, sent[np.isin(codes, found)]))
    return _stack(view, ax, layers, _calls_finding(calls, codes), "calls")


def _calls_finding(calls: pd.DataFrame, codes: Ints) -> str:
    # No action table judges the calls of a client's own code, so there the status decides.
    is_judged = calls["action"].notna().to_numpy()
    has_failed = np.where(
        is_judged, (calls["action"] != "success").to_numpy(bool), (codes < LOWEST_STATUS) | (codes >= 400)
    )
    failures = np.bincount(codes[has_failed & (codes != 0) & (codes != CIRCUIT_OPEN)], minlength=1)
    stopped = int(np.count_nonzero(codes == CIRCUIT_OPEN))
    failed, total = int(failures.sum()), len(calls) - stopped
    if failed:
        how = "all" if failures.max() == failed else "most often"
        finding = f"{failed:,} of {counted(total, 'call')} failed ({percent(failed, total)}), "
        finding += f"{how} with {Code(int(failures.argmax()))}"
    else:
        finding = f"None of {total:,} calls failed" if total > 1 else "The one call did not fail"
    finding += f"; the breaker stopped {stopped:,} more" * bool(stopped)
    duplicates = int(calls["duplicate"].sum())
    return finding + f"; {counted(duplicates, 'duplicate')}" * bool(duplicates)


def duplicate_moments(view: View) -> Floats:
    """Return when each duplicate was sent, in seconds."""
    return view.column("attempts", "sent").compress(view.table("attempts")["duplicate"].to_numpy(bool))


def draw_duplicates(view: View, ax: Axes) -> Axes:
    """Draw the duplicates of each interval, stacked by step."""
    calls, sent = view.table("attempts"), duplicate_moments(view)
    if not len(sent):
        return nothing(ax, view.title("Nothing was done twice"))
    repeats = calls[calls["duplicate"].to_numpy(bool)]
    steps = repeats["step"].fillna(repeats["target"])  # a client's call to a stand-in may have no step
    names = list(steps.value_counts().index[: len(_STEP_COLOURS)])
    layers = [
        (f"at {short(name)}", colour, sent[(steps == name).to_numpy(bool)])
        for name, colour in zip(names, _STEP_COLOURS, strict=False)
    ]
    layers.append(("elsewhere", GREY, sent[~steps.isin(names).to_numpy(bool)]))
    verb = "may have repeated" if calls["applied"].isna().any() else "repeated"
    finding = f"{counted(len(sent), 'request')} {verb} work that was already done"
    # The same intervals as for all calls, so that the two plots can be read together.
    return _stack(replace(view, events=view.events or len(calls)), ax, layers, finding, "duplicates")


def usual_callback_moments(view: View) -> Floats:
    """Return when the callbacks were sent, without a few stragglers that would squeeze the rest."""
    sent = view.column("callbacks", "sent")
    if not len(sent):
        return sent
    most = np.percentile(sent, 99, method="higher")
    return sent[sent <= most] if 0 < most - sent[0] < (sent[-1] - sent[0]) / 2 else sent


def draw_callbacks(view: View, ax: Axes) -> Axes:
    """Draw the inbound requests of each interval, stacked by why they were accepted or refused."""
    masks = view.masks("callbacks", "reason", _REASONS)
    if not masks:
        return nothing(ax, view.title("No callback was sent"))
    sent = view.column("callbacks", "sent")
    refused = {_REASONS[name][0]: int(rows.sum()) for name, rows in masks.items() if name not in _TAKEN}
    if refused:
        finding = f"{sum(refused.values()):,} of {counted(len(sent), 'callback')} refused as "
        finding += ", ".join(
            f"{count:,} {name}" if len(refused) > 1 else name for name, count in refused.items()
        )
    else:
        finding = (
            f"All {len(sent):,} callbacks were accepted" if len(sent) > 1 else "The one callback was accepted"
        )
    if overdue := view.result.summary_of(view.source)["overdue"]:
        finding += f"; {counted(overdue, 'token')} missed a deadline"
    names = sorted(masks, key=lambda name: name in _TAKEN)
    layers = [(*_REASONS[name], sent[masks[name]]) for name in names]
    shown = [*usual_callback_moments(view)[[0, -1]], *view.at_least]
    if view.between or max(shown) >= sent[-1]:
        return _stack(view, ax, layers, finding, "callbacks", episodes=False)
    view = replace(view, between=(timedelta(seconds=min(shown)), timedelta(seconds=max(shown) + 0.001)))
    _stack(view, ax, layers, finding, "callbacks", episodes=False)
    ax.xaxis.label.set_text(
        f"{ax.get_xlabel()}; {np.count_nonzero(sent >= ax.get_xlim()[1]):,} more came later"
    )
    return ax


def draw_backlog(view: View, ax: Axes) -> Axes:
    """Draw the most messages under way in each interval."""
    result, deliveries = view.result, view.table("deliveries")
    if deliveries.empty:
        return nothing(ax, view.title("No message was sent"))
    micros, peaks, after = backlog_of(result.scenario.start_moment, deliveries)
    changes, calls = micros / SECOND, view.column("attempts", "sent")
    edges = view.edges(changes, calls)
    if view.every is None:  # a level is not a count, so it can take finer intervals
        edges = np.linspace(edges[0], edges[-1], 4 * len(edges) - 3)
    levels = highest_between(edges, changes, peaks, after)
    ax.fill_between(edges, np.append(levels, 0), step="post", color=SLATE, linewidth=0)
    count_up_to(ax, levels.max())
    finding = f"The backlog peaked at {counted(peaks.max(), 'message')}"
    key = [patch(SLATE, "under way at endpoint steps"), *shade_episodes(view, ax, edges[0], edges[-1])]
    label = run_time_axis(ax, result.scenario, edges[0], edges[-1])
    return finish(ax, view.title(finding), key, x=label, y="messages")


def _stack(
    view: View,
    ax: Axes,
    layers: list[_Layer],
    finding: str,
    what: str,
    *,
    episodes: bool = True,
) -> Axes:
    edges = view.edges(*(moments for _, _, moments in layers))
    below, key = np.zeros(len(edges)), []
    for name, colour, moments in layers:
        # The count past the last edge is dropped, but keeps the last interval half-open like the others.
        counts = np.histogram(moments[~np.isnan(moments)], np.append(edges, np.inf))[0]
        counts[-1] = 0
        if counts.any():
            ax.fill_between(edges, below, below + counts, step="post", color=colour, linewidth=0, label=name)
            key.append(patch(colour, name))
        below = below + counts
    count_up_to(ax, below.max())
    key += shade_episodes(view, ax, edges[0], edges[-1]) if episodes else []
    label = run_time_axis(ax, view.result.scenario, edges[0], edges[-1])
    return finish(ax, view.title(finding), key, x=label, y=f"{what} per {exact(edges[1] - edges[0])}")
