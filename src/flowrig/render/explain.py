"""One token's story. It is built from the tables, so a saved result can give it too."""

from collections import defaultdict, deque
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Final, NamedTuple

import pandas as pd
from rich.cells import cell_len, set_cell_size

from flowrig.core.text import printable
from flowrig.core.units import humanize
from flowrig.render.applicable import is_recording
from flowrig.render.explain_calls import DeliveryStory, between
from flowrig.render.token_rows import Lane, TokenRows
from flowrig.scenario.routes import END, EXPIRE

if TYPE_CHECKING:
    from flowrig.results.result import Result

_CALLBACK_WORDS: Final = {
    "accepted": "accepted",
    "saved": "saved (saveOnly), so the token keeps waiting",
    "buffered": "accepted early, and held in the buffer",
    "early": "refused with 400: early, it came before the token",
    "late": "refused with 400: late, the token has left",
    "invalid": "refused with 400: invalid",
    "bad_key": "refused with 400: the API key is wrong",
    "unknown": "refused with 400: there was no such token yet",
}


class _StoryLine(NamedTuple):
    moment: pd.Timestamp
    place: str
    text: str
    awaits_cause: bool = False
    """Whether it tells of a cancellation, and so must follow the line of the same instant that causes it."""


def explain(result: "Result", token: int) -> str:
    """Return a headline and then a timestamped line for each thing that happened to the token."""
    story = _Story(result, TokenRows(result, token))
    lines = story.lines()
    clocks = [f"{line.moment:%Y-%m-%d %H:%M:%S.%f}"[:-3] for line in lines]
    width = max(cell_len(line.place) for line in lines)
    told = [
        f"{clock}  {set_cell_size(line.place, width)}  {line.text}"
        for clock, line in zip(clocks, lines, strict=True)
    ]
    return "\n".join(map(printable, [story.headline(), *told]))


class _Story:
    def __init__(self, result: "Result", rows: TokenRows) -> None:
        self._scenario, self._rows, self._token = result.scenario, rows, rows.token
        self._flow, self._receivers = result.scenario.flow, result.scenario.receivers
        endpoints = result.scenario.endpoints.keys() & {visit.step for visit in rows.visits}
        self._deliveries = {name: DeliveryStory(result, name) for name in endpoints}
        self._untold_callbacks: dict[tuple[str, Any], deque[Any]] = defaultdict(deque)
        for callback in rows.callbacks:
            self._untold_callbacks[callback.step, callback.sent].append(callback)

    def headline(self) -> str:
        token = self._token
        after = "" if pd.isna(token.finished) else f" after {humanize(token.duration_s)}"
        is_plain = token.outcome == "completed" and not self._flow.steps[token.step].ends_as
        where = "" if is_plain else f" at {token.step}"
        return f"Token {token.token} ({token.source}): {token.outcome}{where}{after}."

    def lines(self) -> list[_StoryLine]:
        """Return the lines in order of time. Those of one instant keep the order in which they are made."""
        lines = [_StoryLine(self._token.arrived, "", "arrives"), *self._visits_inside(None)]
        lines += [_callback(row, row.step) for rows in self._untold_callbacks.values() for row in rows]
        lines.sort(key=lambda line: line.moment)
        still_there = [
            each for each in self._rows.visits if pd.isna(each.left) and not self._rows.inside[each.Index]
        ]
        return lines + [self._line(each, lines[-1].moment, self._why_it_stays(each)) for each in still_there]

    def _visits_inside(self, block: int | None) -> list[_StoryLine]:
        visits, following = self._rows.inside[block], {}
        latest: dict[Lane, Any] = {}
        for visit in reversed(visits):
            lane = self._rows.lanes[visit.Index]
            following[visit.Index], latest[lane] = latest.get(lane), visit
        return [line for visit in visits for line in self._visit(visit, following[visit.Index])]

    def _visit(self, visit: Any, following: Any) -> list[_StoryLine]:
        inner = self._visits_inside(visit.Index)
        lines = [*self._work(visit), *(line for line in inner if not line.awaits_cause)]
        if visit.overdue:
            has_left = str(visit.rule).startswith("on_deadline")
            stays = "" if has_left else "; keeps waiting (on_deadline: stay)"
            lines.append(self._line(visit, max(visit.deadline, visit.entered), f"misses its deadline{stays}"))
        lines += [line._replace(awaits_cause=visit.cancelled) for line in inner if line.awaits_cause]
        return lines if pd.isna(visit.left) else [*lines, *self._departure(visit, following)]

    def _work(self, visit: Any) -> Iterator[_StoryLine]:
        step = self._flow.steps[visit.step]
        took = None if pd.isna(visit.left) or visit.cancelled else between(visit.entered, visit.left)
        deadline = None if pd.isna(visit.deadline) else f"{visit.deadline:%Y-%m-%d %H:%M:%S}"
        if opening := step.describe_visit(took, deadline):
            yield self._line(visit, visit.entered, opening)
        if visit.step in self._deliveries:
            events = self._deliveries[visit.step].events(visit, self._rows.calls_by_delivery(visit))
            yield from (self._line(visit, moment, text) for moment, text in events)
        if visit.step in self._receivers and str(visit.rule).startswith("next"):
            yield from self._callbacks_that_end(visit)

    def _callbacks_that_end(self, visit: Any) -> Iterator[_StoryLine]:
        """Tell the callbacks of a visit's last instant, up to the one that was accepted."""
        waiting = self._untold_callbacks[visit.step, visit.left]
        if not any(row.reason == "accepted" for row in waiting):
            yield self._line(visit, visit.left, "takes the callback from the buffer")
            return
        while waiting:
            yield _callback(row := waiting.popleft(), self._place(visit))
            if row.reason == "accepted":
                return

    def _departure(self, visit: Any, following: Any) -> Iterator[_StoryLine]:
        if visit.cancelled:
            yield _StoryLine(
                visit.left, self._place(visit), f"is cancelled ({visit.rule})", awaits_cause=True
            )
            return
        yield self._line(visit, visit.left, self._move(visit))
        flow = self._flow
        is_sibling = (
            visit.to in flow.steps and flow.positions[visit.to].blocks == flow.positions[visit.step].blocks
        )
        if (
            is_sibling
            and (most := flow.steps[visit.to].max_visits)
            and (following and following.step) != visit.to
        ):
            if following:
                instead = f"goes to {following.step}"
            elif self._rows.lanes[visit.Index]:
                instead = "leaves its branch"
            else:
                instead = "completes" if self._token.outcome == "completed" else "expires"
            text = f"has used up max_visits: {most}, and {instead} (on_max_visits)"
            yield _StoryLine(visit.left, visit.to, text)

    def _move(self, visit: Any) -> str:
        flow, rule = self._flow, "" if visit.rule == "next" else f" ({visit.rule})"
        position = flow.positions[visit.step]
        if outcome := flow.steps[visit.step].ends_as:
            return f"ends the token as {outcome}"
        if visit.rule == f"left at {self._token.step}" and flow.steps[self._token.step].ends_as:
            return "is left, since the token has ended"
        if visit.rule == "error":
            return f"passes the error on to {visit.to}"
        if visit.to == END and position.blocks:
            return f"ends its {'branch' if position.branch else 'item'}{rule}"
        return {END: "completes", EXPIRE: "expires"}.get(visit.to, f"goes to {visit.to}") + rule

    def _why_it_stays(self, visit: Any) -> str:
        restart, deliveries = self._scenario.restart, self._rows.deliveries[visit.Index]
        is_errored = deliveries[-1].outcome == "errored" if deliveries else visit.step in self._deliveries
        if not is_errored:
            return "is still here when the run ends"
        if is_recording(self._scenario):
            return "gets no success in the recording"
        if restart is None:
            return "stays errored: the scenario has no restart"
        if self._token.restarts >= restart.max_restarts:
            return f"stays errored: it has used up max_restarts: {restart.max_restarts}"
        return "is still errored when the run ends, waiting for its restart"

    def _place(self, visit: Any) -> str:
        lane = self._rows.lanes[visit.Index]
        return f"{visit.step} [{', '.join(lane)}]" if lane else str(visit.step)

    def _line(self, visit: Any, moment: Any, text: str) -> _StoryLine:
        return _StoryLine(
            moment, self._place(visit), text, awaits_cause=visit.cancelled and moment == visit.left
        )


def _callback(row: Any, place: str) -> _StoryLine:
    again = f" (try {row.attempt})" if row.attempt > 1 else ""
    detail = "" if pd.isna(row.detail) else f" ({row.detail})"
    return _StoryLine(row.sent, place, f"callback{again} {_CALLBACK_WORDS[row.reason]}{detail}")
