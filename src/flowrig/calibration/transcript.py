"""A recording written out as the records of a run. Nothing is simulated, so every call is as it was."""

from dataclasses import replace
from typing import Any, Final

import numpy as np

from flowrig.calibration import remarks
from flowrig.calibration.plans import Planner
from flowrig.core.arrays import Ints
from flowrig.engine.arrivals import recorded_arrivals
from flowrig.engine.calls import NOT_APPLIED, applied_after
from flowrig.engine.records import COMPLETED, ERRORED, STUCK, RecordArray, Recorder, Records, Transition
from flowrig.engine.tokens import NEVER
from flowrig.results.result import Result
from flowrig.rules.codes import HIGHEST_STATUS, LOWEST_STATUS
from flowrig.rules.questetra.receive import REASONS, SAVE_ONLY_PARAMETER
from flowrig.rules.retry import NO_ROW, RAN_OUT, RETRY, SUCCESS
from flowrig.scenario.model import Scenario
from flowrig.scenario.routes import END
from flowrig.traffic.folding import codes_of
from flowrig.traffic.inbound import token_numbers
from flowrig.traffic.trace import Trace

_NO_REASON: Final = "the recording does not say why"


def as_recorded(planner: Planner, *, fold: bool, with_callbacks: bool) -> Result:
    """Return a recording as a result, whose tokens are its messages or, without `fold`, its calls."""
    trace = planner.loaded.trace
    if fold and not trace.is_all_inbound:
        trace.require_messages()
    scenario = planner.as_recorded(fold=fold, with_callbacks=with_callbacks)
    notes = (*remarks.on_gaps(trace), *(remarks.on_folding if fold else remarks.on_retries)(trace))
    return Result.of_run(scenario, _transcribe(scenario, trace), notes if scenario.arrivals else ())


def _transcribe(scenario: Scenario, trace: Trace) -> Records:
    """Return the records of a scenario with one source at most, an endpoint step, and receive steps."""
    empty = Recorder().close([], list(scenario.steps), scenario.source_names, None)
    records = _calls(empty, scenario, trace) if scenario.arrivals else empty
    return _callbacks(records, scenario, trace) if scenario.nodes else records


def _calls(empty: Records, scenario: Scenario, trace: Trace) -> Records:
    (source,), step = scenario.arrivals, next(iter(scenario.endpoints.values()))
    try:
        arrived, first_rows = recorded_arrivals(scenario, source)
    except ValueError as error:
        raise scenario.error(("arrivals",), str(error)) from None
    visit = np.arange(len(arrived))
    if source.fold is None:
        counts, attempt, rows = np.ones_like(visit), np.zeros_like(visit), first_rows
    else:
        messages = trace.messages
        message = messages.of_call[first_rows]
        counts = np.diff(messages.bounds)[message]
        attempt = np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts)
        rows = messages.calls[messages.bounds[message].repeat(counts) + attempt]
    last = counts.cumsum() - 1
    starts = trace.starts[rows]
    if len(early := np.flatnonzero((attempt[1:] > 0) & (starts[1:] < starts[:-1]))):
        # A start that is worked out from a rounded end can precede the failure that it repeats.
        is_blurred = np.isin(visit, visit.repeat(counts)[early]).repeat(counts) & (attempt > 0)
        for row in np.flatnonzero(is_blurred).tolist():
            starts[row] = max(starts[row], starts[row - 1] + max(trace.durations[rows[row - 1]], 0))
    sent = np.rint(starts / source.speed).astype(np.int64) if source.speed else starts
    finished, codes, lost = (
        sent + trace.durations[rows].clip(min=0),
        trace.codes[rows],
        trace.failed[rows[last]],
    )

    decision = np.full(len(rows), RETRY)
    has_row = np.isin(codes[last], [code for key in step.actions for code in key.members])
    decision[last] = np.where(lost, np.where(has_row, RAN_OUT, NO_ROW), SUCCESS)
    applied = np.array([applied_after(code) for code in range(HIGHEST_STATUS + 1)])[codes]
    applied[trace.turned_away[rows]] = NOT_APPLIED
    of_call = visit.repeat(counts)
    attempts = _filled(
        empty.attempts, token=of_call + 1, visit=of_call, attempt=attempt + 1, sent=sent, finished=finished,
        code=codes, decision=decision, applied=applied, request=of_call,
    )[np.lexsort((rows, sent))]  # fmt: skip
    attempts["call"] = np.arange(len(attempts))

    token, ended, outcome = visit + 1, finished[last], np.where(lost, ERRORED, COMPLETED)
    left, way = np.where(lost, NEVER, ended), np.where(lost, STUCK, 0)
    return replace(
        empty,
        tokens=_filled(empty.tokens, token=token, arrived=arrived, finished=ended, outcome=outcome),
        visits=_filled(
            empty.visits, token=token, visit=visit, entered=arrived, left=left, deadline=NEVER, exit=way
        ),
        attempts=attempts,
        deliveries=_filled(
            empty.deliveries,
            token=token,
            visit=visit,
            began=arrived,
            ended=ended,
            outcome=outcome,
            decision=decision[last],
        ),
        ways=[Transition("next", END)],
    )


def _callbacks(records: Records, scenario: Scenario, trace: Trace) -> Records:
    requests, codes = trace.requests, codes_of(trace.inbound)
    tokens = token_numbers(requests, len(records.tokens))
    steps = {node: list(scenario.steps).index(name) for name, node in scenario.nodes.items()}
    reasons, gone = [], set[tuple[int, int]]()
    for request, token, code in zip(requests, tokens, codes.tolist(), strict=True):
        if code != 200:
            reasons.append("late" if token and (token, request.node) in gone else "invalid")
        elif request.parameters.get(SAVE_ONLY_PARAMETER, [""])[0].lower() == "true":
            reasons.append("saved")
        else:
            reasons.append("accepted")
            gone.add((token, request.node))
    speed = next((source.speed for source in scenario.arrivals), None) or 1
    callbacks = _filled(
        records.callbacks,
        token=np.array(tokens).clip(max=np.iinfo(np.int32).max),
        step=[steps[request.node] for request in requests],
        attempt=1,
        sent=np.rint(trace.inbound_starts / speed),
        status=np.where(codes < LOWEST_STATUS, 0, codes),
        reason=list(map(REASONS.index, reasons)),
        detail=[reason == "invalid" for reason in reasons],
    )
    return replace(records, callbacks=callbacks, details=["", _NO_REASON])


def _filled(like: RecordArray, *, token: Ints, **columns: Any) -> RecordArray:
    """Return rows of the same kind, in which a field that is not given is zero."""
    table = np.zeros(len(token), like.dtype)
    for name, values in {"token": token, **columns}.items():
        table[name] = values
    return table
