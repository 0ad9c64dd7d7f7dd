"""The notes that a reader needs to take a replay rightly. Each function yields whole sentences."""

import math
from collections.abc import Iterator
from typing import Final

import numpy as np

from flowrig.core.text import counted
from flowrig.core.units import MINUTE
from flowrig.engine.records import Records
from flowrig.results.replay import FigureRanges
from flowrig.results.result import Result
from flowrig.rules.codes import Code
from flowrig.rules.retry import NO_ROW
from flowrig.traffic.history import History
from flowrig.traffic.inbound import token_numbers
from flowrig.traffic.options import named
from flowrig.traffic.trace import UNKNOWN, Trace

_WIDE_FOR_TRAFFIC: Final = 0.2
_WIDE_FOR_LOSSES: Final = 0.5
_FEW: Final = 3
_UPPER_BOUND: Final = (
    "The recording's duplicates are an upper bound: after a timeout, 500, 502 or 504 the work may be done."
)


def on_gaps(trace: Trace) -> Iterator[str]:
    """Tell what the recording does not say."""
    calls = trace.calls
    if skipped := calls.attrs.get("skipped"):
        yield f"Skipped {counted(skipped, 'line')} that held no request."
    if not trace.is_timed:
        yield "The recording has no times, so its calls are placed a second apart."
    if trace.unanswered:
        yield f"No answer is recorded for {counted(trace.unanswered, 'row')}; each counts as a timeout."
    if trace.late_answers:
        late = counted(trace.late_answers, "answer")
        yield f"The client had given up before {late} came; each counts as a timeout."
    if untimed := int((trace.durations == UNKNOWN).sum()):
        yield f"No duration is recorded for {counted(untimed, 'call')}; each takes no time."


def on_folding(trace: Trace) -> Iterator[str]:
    """Tell how many calls were folded, and on what grounds where the log does not say."""
    folded = trace.folded
    if folded.folded:
        retries = counted(folded.folded, "recorded retry", "recorded retries")
        messages = counted(len(trace) - folded.folded, "message")
        yield f"Folded {retries}: {counted(len(trace), 'call')} made {messages}."
    if folded.matched:
        yield "The log has no IDs, so the number of messages is an estimate from the stated policy."
    if unfolded := folded.steady + folded.in_doubt:
        why = ", since the client kept its pace" if folded.steady > folded.in_doubt else ""
        yield (
            f"Without IDs, {counted(unfolded, 'failed call')} to a busy URL count as not retried{why}. "
            f"If they were, state the policy with {named('recorded_actions')}."
        )


def on_retries(trace: Trace) -> Iterator[str]:
    """Tell of the retries among a replay's tokens, which are calls."""
    if not trace.tells_messages:
        yield (
            "The log cannot tell retries from new messages. To count what was lost, "
            f"{trace.how_to_tell_messages}."
        )
    elif count := trace.folded.folded:
        yield f"Each call counts as a token, {counted(count, 'retry', 'retries')} included."


def on_open_question(ranges: FigureRanges, recorded: Result) -> Iterator[str]:
    """Warn that the typical run is no answer, where the range is wide beside the traffic or its losses."""
    (low, high), tokens = ranges["errored"], ranges["tokens"][1]
    at_stake = max(recorded.summary["errored"], high)
    beyond_chance = max(_WIDE_FOR_LOSSES * at_stake, 4 * math.sqrt(high))
    if high - low > max(min(_WIDE_FOR_TRAFFIC * tokens, beyond_chance), _FEW):
        yield f"The recording cannot settle this: from {low:,.0f} to {high:,.0f} messages may be lost."


def on_ranges(runs: int, models: int, *, is_recorded: bool) -> Iterator[str]:
    """Tell what a what-if's figures and ranges are. With `is_recorded`, the best model is the recording."""
    if is_recorded:
        yield "The load seems to have caused no failure, so calls get what the service gave at their time."
    which = f" of the {models:,} models that fit the recording" if models > 1 else ""
    yield f"The figures are from one typical run, and the ranges from {counted(runs, 'run')}{which}."


def on_inbound(trace: Trace) -> Iterator[str]:
    """Tell of the requests to a receive task that a plain replay only lists."""
    if len(trace.inbound):
        requests = counted(len(trace.inbound), "request")
        yield f"The callbacks table holds {requests} to a receive task; give a scenario to have them judged."


def on_callbacks(trace: Trace, records: Records, *, is_received: bool) -> Iterator[str]:
    """Tell what a what-if did with the recorded requests to a receive task."""
    if not is_received:
        if len(trace.inbound) and not trace.is_all_inbound:
            left_out = counted(len(trace.inbound), "request")
            yield f"Left out {left_out} to a receive task; give a scenario with that app and node."
        return
    requests = trace.requests
    if token_numbers(requests, len(records.tokens)) != [request.instance for request in requests]:
        yield "No processInstanceId is a token's number, so the lowest stands for token 1, and so on."


def on_what_if(trace: Trace, records: Records, step: str, speed: float) -> Iterator[str]:
    """Tell of answers that the table has no row for, and of retries at times that the log does not cover."""
    calls = records.attempts[records.attempts["step"] == records.steps.index(step)]
    if len(unmatched := calls[calls["decision"] == NO_ROW]):
        codes = ", ".join(str(Code(code)) for code in np.unique(unmatched["code"]))
        messages = counted(len(np.unique(unmatched["token"])), "message")
        yield f"The table has no row for {codes}, which put {messages} in error."
    retries = np.sort(calls["sent"][calls["attempt"] > 1]) * speed
    if not trace.is_timed or not len(retries):
        return
    periods = History.of(trace, np.arange(len(trace))).periods
    if after := int((retries > trace.ends.max()).sum()):
        yield f"The recording ends before {counted(after, 'call')}, so the model guesses what was answered."
    lasts = np.array([each.rows[-1] for each in periods[:-1] if each.is_outage], np.int64)
    begins, ends = trace.starts[lasts], trace.starts[lasts + 1]
    inside = retries.searchsorted(ends) - retries.searchsorted(begins, "right")
    if unseen := int(inside[ends - begins > MINUTE].sum()):
        yield f"The recording is silent on when an outage ended: {counted(unseen, 'answer')} guessed."


def on_duplicates(recorded: Result) -> Iterator[str]:
    """Tell why a recording's duplicates may be too many."""
    if recorded.summary["duplicates"]:
        yield _UPPER_BOUND
