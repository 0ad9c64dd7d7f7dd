"""What a calibration found, in words."""

from collections.abc import Iterator
from datetime import UTC
from typing import Final

import numpy as np

from flowrig.calibration.inference.candidates import mean_of
from flowrig.calibration.models import Calibration
from flowrig.calibration.plans import STEP, TARGET, Model, Planner
from flowrig.core.text import counted
from flowrig.core.units import DAY, SECOND, Share, humanize, local_moment
from flowrig.engine.recorded.responses import FEW_CALLS
from flowrig.rules.codes import Code
from flowrig.rules.retry import Row
from flowrig.scenario.steps import EndpointStep
from flowrig.scenario.targets import STALL, RateLimit, SharedAnswer, Target
from flowrig.traffic.folding import is_lasting
from flowrig.traffic.trace import Trace

_MOST_LISTED: Final = 5
_NOTABLY_LONGER: Final = 1.5


def findings(calibration: Calibration, shown: Model) -> list[str]:
    """Return what happened to the service, what its client did, and the `shown` model's back-test."""
    planner, fitted = Planner(calibration.loaded), calibration.fitted
    scenario = planner.what_if(fitted, calibration.client)
    lines: list[str] = []
    if fitted in calibration.models and fitted.backtest:
        others = [planner.what_if(each, calibration.client).targets[TARGET] for each in calibration.models]
        lines += _on_service(calibration, scenario.targets[TARGET], others)
    return [*lines, *_on_client(calibration, scenario.endpoint(STEP)), *_on_back_test(calibration, shown)]


def _on_service(calibration: Calibration, target: Target, others: list[Target]) -> Iterator[str]:
    trace, observed = calibration.loaded.trace, calibration.observed
    for outage in target.outages[:_MOST_LISTED]:
        begins, ends = _span(outage)
        when = f"from {_clock(trace, begins)} " + (
            "to the end of the recording" if ends > observed.starts[-1] else f"for {_about(ends - begins)}"
        )
        if outage.status == STALL:
            yield f"Stalled {when}: calls were held."
        elif outage.share is not None and outage.share < 1:
            yield f"Failing {when}: {Share(outage.share)} of the calls got {outage.status}."
        else:
            yield f"Down {when}: every call got {outage.status}."
    if len(target.outages) > _MOST_LISTED:
        yield f"And {counted(len(target.outages) - _MOST_LISTED, 'more outage')}."
    if limit := target.rate_limit:
        yield f"Rate-limited to {_limit(limit)}: the calls beyond that got {limit.status}."
    for slowdown in target.slowdowns[:_MOST_LISTED]:
        begins, ends = _span(slowdown)
        rivals = [_span(each) for other in others for each in other.slowdowns]
        lengths = [last - first for first, last in rivals if first < ends and last > begins]
        length = _about(ends - begins)
        if max(lengths) > _NOTABLY_LONGER * min(lengths):
            length = f"between {_about(min(lengths))} and {_about(max(lengths))} (timeouts hide its end)"
        effect = f"work took about {float(f'{slowdown.factor:.2g}'):g} times as long"
        yield f"Slowed down from {_clock(trace, begins)} for {length}: {effect}."
    yield from _on_lasting_answers(target, others)
    yield from _on_capacity(calibration, target)
    if target.gateway_timeout:
        yield f"A gateway answered 504 after {_about(target.gateway_timeout)}, while the work went on."


def _on_lasting_answers(target: Target, others: list[Target]) -> Iterator[str]:
    lasting = _lasting_shares(target)
    for code, share in lasting.items():
        yield f"{Share(share)} of the messages got {code} however often they were sent."
    for code in sorted({code for other in others for code in _lasting_shares(other)} - lasting.keys()):
        yield (
            f"The recording has too few retries after {code} to show whether it comes by chance or from the "
            "message itself. The best model has it come by chance, and the ranges allow for both."
        )


def _lasting_shares(target: Target) -> dict[Code, float]:
    """Return the lasting failures, but for those like 404, which nobody expects a retry to cure."""
    return {
        answer.status: share
        for answer, share in target.answers()
        if isinstance(answer, SharedAnswer) and answer.lasting and not is_lasting(np.array(answer.status))
    }


def _on_capacity(calibration: Calibration, target: Target) -> Iterator[str]:
    if not (capacity := target.capacity):
        return
    observed, latency = calibration.observed, target.latency
    failures = observed.censored | ((observed.codes == capacity.status) & (capacity.queue is not None))
    begins = _clock(observed.trace, int(observed.starts[failures.argmax()]))
    queue = (
        ""
        if capacity.queue is None
        else f", with {counted(capacity.queue, 'place')} in the queue and {capacity.status} for the rest"
    )
    state = f"Overloaded from {begins}" if failures.sum() > 2 else "Calls queued at times"
    yield f"{state}: about {counted(capacity.servers, 'worker')} at {_about(mean_of(latency))} each{queue}."


def _on_client(calibration: Calibration, step: EndpointStep) -> Iterator[str]:
    is_stated = bool(calibration.loaded.trace.policy.actions)
    if calibration.client_misfit:
        table = "do not follow the stated" if is_stated else "follow no single"
        yield (
            f"The recorded retries {table} action table, as when there are several clients or messages "
            "were sent again in batches."
        )
    if is_stated or calibration.client_misfit:
        return
    rows = [
        f"retried {codes} {_retries(row)}" for codes, row in step.actions.items() if row.action == "retry"
    ]
    if timeout := calibration.observed.client_timeout:
        rows.insert(0, f"waited {_about(timeout)} for an answer")
    if rows:
        yield f"The recorded client {', and '.join(rows)}."


def _on_back_test(calibration: Calibration, model: Model) -> Iterator[str]:
    backtest = model.backtest
    if model in calibration.models and backtest and len(calibration.observed) > FEW_CALLS:
        sender = "sent the recorded calls at their times" if backtest.is_open_loop else "with that client"
        yield f"Back-test: {sender}, the model {backtest.summary()}."


def _retries(row: Row) -> str:
    times = "once" if row.retries == 1 else f"up to {row.retries} times"
    if row.retry_after:
        return f"{times}, as Retry-After said"
    if row.delays:
        waits = f", after {', '.join(_about(each) for each in row.delays)}"
    elif row.backoff:
        factor = "twice" if row.backoff == 2 else f"{row.backoff:g} times"
        waits = f", after {_about(row.delay or 0)} and then {factor} as long each time"
    else:
        waits = f", after {_about(row.delay)}" if row.delay else ""
    return times + waits + (", with jitter" if row.jitter else "")


def _limit(limit: RateLimit) -> str:
    if limit.rate:
        return f"about {limit.rate} with bursts of {limit.burst or 1}"
    return f"{counted(limit.limit or 0, 'call')} in {'any' if limit.sliding else 'each'} {limit.per}"


def _span(period: object) -> tuple[int, int]:
    """Return the ends of an outage or a slowdown. One whose times are drawn at random counts from 0."""
    begins, length = (
        each if isinstance(each := getattr(period, name), int) else 0 for name in ("from_", "for_")
    )
    return begins, begins + length


def _clock(trace: Trace, offset: int) -> str:
    layout = "%H:%M:%S UTC" if trace.starts[-1] < DAY else "%Y-%m-%d %H:%M:%S UTC"
    return local_moment(trace.zero + offset, UTC).strftime(layout)


def _about(micros: float) -> str:
    return humanize(float(f"{micros / SECOND:.2g}") if micros < 100 * SECOND else micros / SECOND)
