"""Timelines of a few tokens, each measured from its own arrival, with a lane for each branch and item."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import cycle
from typing import Any, Final

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from flowrig.core.errors import ResultError
from flowrig.core.text import counted
from flowrig.core.units import humanize
from flowrig.render.markup import AMBER, BLUE, INK, OUTCOME_COLOURS, PINK, RED, SKY
from flowrig.render.plots.style import (
    BREAKER,
    SHADE,
    SLATE,
    finish,
    mark,
    nothing,
    patch,
    plain,
    short,
    size_of,
)
from flowrig.render.plots.time_axes import length_axis
from flowrig.render.plots.view import View
from flowrig.render.token_rows import Lane, TokenRows, has_succeeded, is_own_code
from flowrig.scenario.model import Scenario

_MOST_TOKENS: Final = 40
_MOST_LANES: Final = 54
"""How many lanes the tokens of one plot, with their branches and items, share between them."""
_POINTS_A_LANE: Final = 16

# Each of these is drawn over those that follow it, and over the `activity` of the step.
_DELIVERY_SPANS: Final = {
    "in a call": SLATE,
    "retry delay": PINK,
    "waiting for its turn": "#999933",
    "in the job queue": "#44aa99",
}
_KNOWN_ACTIVITIES: Final = {"errored": RED, "waiting for a request": SKY, "other work": SHADE}
_SPARE_COLOURS: Final = ("#ddcc77", "#9988dd", "#332288", "#882255")
# Marker, colour and offset from the line: calls stand above it, and what comes from outside below.
_MARKS: Final = {
    "call succeeded": ("o", BLUE, -0.3),
    "call failed": ("x", RED, -0.3),
    "circuit_open": ("+", BREAKER, -0.3),
    "restart": ("D", INK, 0.3),
    "callback taken": ("^", BLUE, 0.3),
    "callback refused": ("v", RED, 0.3),
    "deadline": ("|", INK, 0),
    "deadline missed": ("s", AMBER, 0),
    "cancelled": ("X", OUTCOME_COLOURS["cancelled"], 0),
}
_MARK_SIZES: Final = {"|": 16, "X": 8, "+": 7}


def notable_tokens(view: View) -> list[int]:
    """Return the first token lost in each way, the busiest ones, the slowest, and a typical one."""
    tokens = view.table("tokens")
    numbers, masks = tokens["token"].to_numpy(), view.masks("tokens", "outcome", OUTCOME_COLOURS)
    completed = masks.pop("completed", None)
    chosen = [numbers[rows.argmax()] for rows in masks.values()]
    for table in ("attempts", "callbacks"):
        known = view.table(table)["token"].to_numpy()
        counts = np.bincount(known[(known > 0) & (known <= len(view.result.tokens))], minlength=1)
        chosen += [counts.argmax()] if counts.max() > 1 else []
    if completed is not None:
        ranked = numbers[completed][tokens["duration_s"].to_numpy()[completed].argsort()]
        chosen += [ranked[-1], ranked[len(ranked) // 2]]
    return list(dict.fromkeys(map(int, chosen)))


class _Track:
    """One lane's spans and moments by kind, in seconds since the token arrived. An open span ends at NaN."""

    def __init__(self, arrived: Any) -> None:
        self._arrived = arrived
        self.spans: dict[str, list[tuple[float, float]]] = defaultdict(list)
        self.marks: dict[str, list[float]] = defaultdict(list)

    def span(self, kind: str, begins: Any, ends: Any) -> None:
        self.spans[kind].append((self._since(begins), self._since(ends)))

    def mark(self, kind: str, moment: Any) -> None:
        self.marks[kind].append(max(self._since(moment), 0))

    def _since(self, moment: Any) -> float:
        return np.nan if pd.isna(moment) else float((moment - self._arrived).total_seconds())

    def moments(self) -> list[float]:
        ends = [end for spans in self.spans.values() for span in spans for end in span]
        return [each for each in (*ends, *(at for marks in self.marks.values() for at in marks)) if each >= 0]

    def visible_spans(self, end: float) -> dict[str, list[tuple[float, float]]]:
        """Return the pieces of each kind of span that no other covers, as starts and lengths."""
        cuts = np.unique([*self.moments(), end])
        kinds = np.full(len(cuts) - 1, "", object)
        activities = [kind for kind in self.spans if kind not in _DELIVERY_SPANS]
        for kind in (*activities, *reversed(_DELIVERY_SPANS)):
            for begins, ends in self.spans.get(kind, []):
                kinds[cuts.searchsorted(begins) : cuts.searchsorted(ends)] = kind
        pieces = np.column_stack([cuts[:-1], np.diff(cuts)])
        return {kind: pieces[kinds == kind].tolist() for kind in self.spans if (kinds == kind).any()}


class _Timeline:
    """One token's tracks by lane, with the lanes inside a branch under that of the branch."""

    def __init__(self, rows: TokenRows, scenario: Scenario, most_lanes: int) -> None:
        self.token, self._rows, self._scenario = rows.token, rows, scenario
        order = {lane: at for at, lane in enumerate(dict.fromkeys([(), *rows.lanes.values()]))}
        # Without room for all, the lanes with a failed call are kept first, and then the branches.
        failing = {
            rows.lanes[visit.Index]
            for visit in rows.visits
            if not all(map(has_succeeded, rows.attempts[visit.Index]))
        }
        ranked = sorted(
            order, key=lambda lane: (bool(lane), lane not in failing, any(map(str.isdecimal, lane)))
        )
        kept = ranked[: 1 + most_lanes]
        kept.sort(key=lambda lane: [order[lane[:depth]] for depth in range(len(lane) + 1)])
        self.tracks = {lane: _Track(rows.token.arrived) for lane in kept}
        self.lanes_left_out = len(order) - len(kept)
        for visit in rows.visits:
            if track := self.tracks.get(rows.lanes[visit.Index]):
                self._add_visit(visit, track)
        self._add_callbacks()
        self.calls = sum(
            str(call.fault) != "circuit_open" for calls in rows.attempts.values() for call in calls
        )

    def _add_visit(self, visit: Any, track: _Track) -> None:
        track.span(self._scenario.steps[visit.step].activity, visit.entered, visit.left)
        if visit.overdue:
            track.mark("deadline missed", max(visit.deadline, visit.entered))
        elif not pd.isna(visit.deadline):
            track.mark("deadline", visit.deadline)
        if visit.cancelled:
            track.mark("cancelled", visit.left)
        for delivery, calls in self._rows.calls_by_delivery(visit):
            step = self._scenario.endpoint(visit.step)
            track.span("in the job queue", delivery.began, delivery.ended)
            if step.concurrency or step.order_by:
                track.span("waiting for its turn", delivery.began, calls[0].sent if calls else delivery.ended)
            if not pd.isna(delivery.batch):
                track.mark("restart", delivery.began)
            for call, resumed in zip(
                calls, [*(each.sent for each in calls[1:]), delivery.ended], strict=False
            ):
                _add_call(call, resumed, track)

    def _add_callbacks(self) -> None:
        """Put each callback on the lane of the visit that it ended, or else of the first at its step."""
        lanes: dict[Any, Lane] = {}
        for visit in reversed(self._rows.visits):
            lanes[visit.step] = lanes[visit.step, visit.left] = self._rows.lanes[visit.Index]
        for callback in self._rows.callbacks:
            lane = lanes.get((callback.step, callback.sent), lanes.get(callback.step, ()))
            if track := self.tracks.get(lane):
                track.mark("callback taken" if callback.status == 200 else "callback refused", callback.sent)


def _add_call(call: Any, resumed: Any, track: _Track) -> None:
    track.span("in a call", call.sent, call.finished)
    if pd.isna(call.finished) or str(call.action) == "cancelled":
        return
    if str(call.fault) == "circuit_open":
        track.mark("circuit_open", call.finished)
    else:
        track.mark("call succeeded" if has_succeeded(call) else "call failed", call.finished)
    if str(call.action) == "retry" or is_own_code(call):
        track.span("retry delay", call.finished, resumed)


def lanes_that_fit(ax: Axes | None) -> int:
    """Return how many lanes there is room for on these axes, or on new ones."""
    return _MOST_LANES if ax is None else min(_MOST_LANES, int(size_of(ax)[1] / _POINTS_A_LANE))


class TokenPlot:
    """The timelines of the tokens that a user gave, or of notable ones if none were given."""

    def __init__(self, view: View, tokens: int | Iterable[int] | None, most_lanes: int = _MOST_LANES) -> None:
        tokens = notable_tokens(view) if tokens is None else tokens
        chosen = list(dict.fromkeys(tokens if isinstance(tokens, Iterable) else [tokens]))
        if len(chosen) > _MOST_TOKENS:
            raise ResultError(f"{len(chosen):,} tokens are too many to read; choose up to {_MOST_TOKENS}")
        self._scenario = scenario = view.result.scenario
        self._timelines = [
            _Timeline(
                TokenRows(view.result, token), scenario, max(most_lanes - len(chosen), 0) // len(chosen)
            )
            for token in chosen
        ]

    @property
    def height(self) -> float:
        """The inches that the plot needs."""
        return 1.6 + 0.33 * sum(len(timeline.tracks) for timeline in self._timelines)

    def draw(self, ax: Axes) -> Axes:
        """Draw a row for each lane of each token."""
        if not self._timelines:
            return nothing(ax, "No token to show")
        rows = [(each.token, lane, track) for each in self._timelines for lane, track in each.tracks.items()]
        moments = np.array([moment for *_, track in rows for moment in track.moments() if moment > 0] or [0])
        scale = length_axis(ax, moments.min(), moments.max(), linear_up_to=300)
        colours, shown = self._span_colours(), set()
        for row, (_, lane, track) in enumerate(rows):
            shown |= _draw_track(ax, row, track, colours)
            if row and not lane and len(rows) > len(self._timelines):
                ax.axhline(row - 0.5, color=SHADE, linewidth=0.8)
        labels = [
            plain(short(" / ".join(f"item {part}" if part.isdecimal() else part for part in lane), 24))
            if lane
            else f"{token.token} {token.outcome}"
            for token, lane, _ in rows
        ]
        ax.set_yticks(range(len(rows)), labels)
        for label, (_, lane, _) in zip(ax.get_yticklabels(), rows, strict=True):
            label.set_fontweight("normal" if lane else "bold")
        ax.set_ylim(len(rows) - 0.4, -0.6)
        key = [patch(colour, kind) for kind, colour in colours.items() if kind in shown]
        key += [mark(marker, colour, kind) for kind, (marker, colour, _) in _MARKS.items() if kind in shown]
        left_out = sum(each.lanes_left_out for each in self._timelines)
        note = f"; {counted(left_out, 'more lane')} not shown" if left_out else ""
        return finish(
            ax, _finding(self._timelines[0]), key, x=f"time since its arrival{scale}{note}", y="token"
        )

    def _span_colours(self) -> dict[str, str]:
        """Return the colour of each kind of span. An activity that has none gets a spare one."""
        activities = dict.fromkeys(step.activity for step in self._scenario.steps.values())
        others = [activity for activity in activities if activity not in _KNOWN_ACTIVITIES]
        return _DELIVERY_SPANS | _KNOWN_ACTIVITIES | dict(zip(others, cycle(_SPARE_COLOURS)))


def _draw_track(ax: Axes, row: int, track: _Track, colours: dict[str, str]) -> set[str]:
    """Draw one lane, and return the kinds of span and mark that it shows."""
    spans = track.visible_spans(ax.get_xlim()[1])
    for kind, pieces in spans.items():
        ax.broken_barh(pieces, (row - 0.16, 0.32), color=colours[kind], linewidth=0, antialiased=False)
    for kind, places in track.marks.items():
        marker, colour, offset = _MARKS[kind]
        size = _MARK_SIZES.get(marker, 5)
        ax.plot(places, [row + offset] * len(places), marker, color=colour, markersize=size, label=kind)
    return {*spans, *track.marks}


def _finding(timeline: _Timeline) -> str:
    token = timeline.token
    ending = (
        "is unfinished" if pd.isna(token.finished) else f"{token.outcome} after {humanize(token.duration_s)}"
    )
    restarts = f" and {counted(token.restarts, 'restart')}" if token.restarts else ""
    return f"Token {token.token} {ending}, with {counted(timeline.calls, 'call')}{restarts}"
