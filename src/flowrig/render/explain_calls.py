"""The part of a token's story that takes place at an endpoint step: its calls, errors and restarts."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Final

import pandas as pd

from flowrig.core.units import humanize
from flowrig.render.applicable import is_recording
from flowrig.render.token_rows import has_succeeded, is_own_code
from flowrig.rules.breaker import is_failure
from flowrig.rules.codes import CIRCUIT_OPEN, FAULTS, Code
from flowrig.rules.retry import ERROR_WORDS, NO_COUNTS, ActionTable

if TYPE_CHECKING:
    from flowrig.results.result import Result

_Event = tuple[pd.Timestamp, str]

_CAUSE_WORDS: Final = {
    "outage": "outage",
    "rate_limit": "rate limit",
    "capacity": "queue full",
    "gateway_timeout": "gateway timeout",
}
_JOB_QUEUE: Final = "waiting for the job queue"


def between(first: Any, second: Any) -> str:
    """Return the time from one timestamp to another, such as `2m 5s`."""
    return humanize((second - first).total_seconds())


class DeliveryStory:
    """Tells what happened in the visits to one endpoint step."""

    def __init__(self, result: "Result", name: str) -> None:
        self._step, episodes = result.scenario.endpoint(name), result.episodes
        self._is_recorded = is_recording(result.scenario)
        self._table, self._used = ActionTable(self._step.actions), NO_COUNTS
        self._openings = set(
            episodes["began"][(episodes["kind"] == "breaker_open") & (episodes["name"] == name)]
        )

    def events(self, visit: Any, deliveries: list[tuple[Any, list[Any]]]) -> Iterator[_Event]:
        """Yield each moment of a visit with what happened then, given each delivery with its calls."""
        if not deliveries or not pd.isna(deliveries[0][0].batch):
            yield visit.entered, "begins as an errored task (state: errored)"
        for delivery, calls in deliveries:
            if not pd.isna(delivery.batch):
                yield delivery.began, f"is restarted in batch {delivery.batch}, with fresh counts"
            yield from self._calls(delivery, calls)
            yield from self._ending(delivery, calls)

    def _calls(self, delivery: Any, calls: list[Any]) -> Iterator[_Event]:
        self._used, ready = NO_COUNTS, delivery.began
        wait = "waiting for its turn" if self._step.concurrency or self._step.order_by else _JOB_QUEUE
        if not calls and delivery.ended != delivery.began and pd.isna(delivery.error):
            yield delivery.began, f"is {wait}"
        for call in calls:
            waited = f", after {between(ready, call.sent)} {wait}" if call.sent > ready else ""
            request = f" ({call.request})" if is_own_code(call) else ""
            unsent = " is stopped by the open breaker" if _code_of(call) == CIRCUIT_OPEN else ""
            yield call.sent, f"call {call.attempt} to {call.target}{request}{unsent}{waited}"
            if not pd.isna(call.finished):
                yield call.finished, self._answer(call) + self._consequence(call)
                ready, wait = call.finished, _JOB_QUEUE if str(call.action) == "reschedule" else "of delay"

    def _ending(self, delivery: Any, calls: list[Any]) -> Iterator[_Event]:
        """Tell of an error that no answer brought about, such as a total timeout in the middle of a wait."""
        if pd.isna(delivery.error):
            return
        if not pd.isna(delivery.detail):
            yield delivery.ended, f"error: {ERROR_WORDS[delivery.error]}: {delivery.detail}"
        elif not calls or is_own_code(calls[-1]) or pd.isna(calls[-1].error):
            yield delivery.ended, f"error: {ERROR_WORDS[delivery.error]}"

    def _answer(self, call: Any) -> str:
        code = _code_of(call)
        facts = [_CAUSE_WORDS[call.refused_by]] if isinstance(call.refused_by, str) else []
        if pd.isna(call.applied):
            facts.append("the target may have done the work")
        elif call.applied and not has_succeeded(call):
            facts.append("yet the target does the work")
        facts += ["a duplicate"] if call.duplicate else []
        if (
            self._step.breaker
            and call.finished in self._openings
            and code not in (0, CIRCUIT_OPEN)
            and is_failure(code)
        ):
            facts.append(f"the breaker opens for {self._step.breaker.open}")
        answer = str(Code(code)) if code else f"call {call.attempt} is abandoned"
        return f"{answer} ({'; '.join(facts)})" if facts else answer

    def _consequence(self, call: Any) -> str:
        """Return what the action table made of an answer, and count the row's use."""
        if is_own_code(call) or call.action == "cancelled":
            return ""
        if self._is_recorded:  # a recording shows what the client did, but not by which rule
            return {"retry": " -> sent again", "error": " -> not sent again"}.get(call.action, "")
        code = _code_of(call)
        found = self._table.row_for(code)
        if call.action == "error" and (found is None or call.error == "total_timeout"):
            return f" -> error: {ERROR_WORDS[call.error]}"
        assert found
        codes, row = found
        if call.action == "error":
            return f" -> error: {ERROR_WORDS[call.error]} (row {codes})"
        if row.allowed is None:
            return f" -> {call.action} (row {codes})"
        self._used = self._table.count(code, self._used)
        return f" -> {call.action} {self._table.times_used(code, self._used)} of {row.allowed} (row {codes})"


def _code_of(call: Any) -> int:
    """Return a call's status or fault as a code, or 0 if it got no answer."""
    return FAULTS.get(str(call.fault), 0) if pd.isna(call.status) else int(call.status)
