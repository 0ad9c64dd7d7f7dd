"""The text of a fitted scenario. It is made of figures alone: no URL, header or body gets into it."""

import json
import textwrap
from collections.abc import Iterator, Mapping
from datetime import UTC
from typing import Any, Final

import numpy as np

from flowrig.calibration.findings import findings
from flowrig.calibration.models import Calibration
from flowrig.calibration.plans import STEP, TARGET, Planner, method_of
from flowrig.core.arrays import Ints
from flowrig.core.text import counted
from flowrig.core.units import HOUR, MINUTE, SECOND, Duration, humanize, local_moment
from flowrig.rules.codes import Code
from flowrig.rules.retry import ActionTable
from flowrig.scenario.writing import to_document, to_flow

_WIDTH: Final = 108
_MOST_LISTED: Final = 12
_REMARKS: Final = {
    "responses": "outside outages and limits",
    "script": "each message's answers, in turn",
    "rate_limit": "explains the recorded refusals, and reacts to load",
    "capacity": "explains how long the calls waited, and reacts to load",
    "gateway_timeout": "the proxy answers 504, and the work goes on",
    "outages": "each edge lies between the recorded calls on either side of it",
}


def inline_arrivals(offsets: Ints) -> dict[str, Any] | None:
    """Return a source without a file, if the arrivals are even or few."""
    gaps = np.diff(offsets)
    if len(gaps) > 1 and gaps[0] and (gaps == gaps[0]).all():
        return {"every": str(Duration(gaps[0])), "count": len(offsets)} | shifted(int(offsets[0]))
    return {"at": [str(Duration(each)) for each in offsets]} if len(offsets) <= _MOST_LISTED else None


def shifted(offset: int) -> dict[str, str]:
    """Return the setting that makes a source begin this many microseconds late, if it needs one."""
    return {"from": str(Duration(offset))} if offset else {}


def draft(calibration: Calibration, arrivals: Mapping[str, Any]) -> str:
    """Return the fitted model as a scenario file with comments, and with this source."""
    name, trace, target = calibration.loaded.name, calibration.loaded.trace, calibration.fitted.target
    span, messages = int(trace.starts[-1] - trace.starts[0]), len(trace.messages.first_calls)
    lines = [
        f"# Fitted to {json.dumps(name)}: {counted(len(trace), 'call')} for {counted(messages, 'message')}"
        + (f" in {humanize(span / SECOND)}." if trace.is_timed else "."),
        *(
            f"# {line}"
            for finding in findings(calibration, calibration.fitted)
            for line in textwrap.wrap(finding, _WIDTH)
        ),
        "# Change the actions, the load or the target, and run it with flowrig run.",
    ]
    if trace.is_timed:
        lines.append(f"start: {local_moment(trace.zero, UTC).replace(tzinfo=None)} # UTC")
    lines += ["", "# One token for each message, without the recorded retries."]
    if "file" in arrivals and span >= SECOND:
        lines.append(
            f"# The same load at random would be {to_flow(_poisson(messages, span))}; scale: 2 doubles it."
        )
    lines += [f"arrivals: {to_flow(arrivals)}", "", "steps:", f"  {STEP}:", *_indented(4, _step(calibration))]
    lines += ["", "targets:", f"  {TARGET}:", *_indented(4, _target(target))]
    lines += ["", "# flowrig test, tune and limits need to know what you want:", "# expect: [errored == 0]"]
    return "\n".join(lines) + "\n"


def _poisson(messages: int, span: int) -> dict[str, str]:
    units = {"s": SECOND, "m": MINUTE, "h": HOUR}
    unit = next((unit for unit, size in units.items() if messages * size >= span), "d")
    rate = np.format_float_positional(
        messages * units.get(unit, 24 * HOUR) / span, 3, fractional=False, trim="-"
    )
    return {"poisson": f"{rate}/{unit}", "for": str(Duration(round(span / SECOND) * SECOND))}


def _step(calibration: Calibration) -> Iterator[str]:
    trace, client = calibration.loaded.trace, calibration.client
    yield "type: endpoint"
    yield f"target: {TARGET}"
    if trace.methods:
        yield f"method: {method_of(trace)}"
    is_shown = calibration.observed.client_timeout
    yield f"timeout: {client['timeout']}" + (
        "" if is_shown else " # a guess, as no call shows it; write yours"
    )
    likeness = "only the closest table to what" if calibration.client_misfit else "what"
    yield f"actions: # {likeness} the recorded client did"
    step = Planner(calibration.loaded).what_if(calibration.fitted, client).endpoint(STEP)
    rules, table = ActionTable(step.actions), to_document(step, short=True)["actions"]
    lost = [code for code in np.unique(trace.codes[trace.failed]).tolist() if not rules.row_for(code)]
    for codes, row in (table | {str(Code(code)): "error" for code in lost}).items():
        yield f"  {codes}: {to_flow(row)}"
    if len(table) == 1:
        yield "  # It did not retry as a rule. Try a row like 503: {action: retry, retries: 3, delay: 5s}"


def _target(settings: Mapping[str, Any]) -> Iterator[str]:
    if "latency" not in settings:
        yield "latency: 0s # none was recorded"
    for name, value in settings.items():
        remark = f" # {_REMARKS[name]}" if name in _REMARKS else ""
        if isinstance(value, list) and isinstance(value[0], dict):
            yield f"{name}:{remark}"
            yield from (f"  - {to_flow(each)}" for each in value)
        elif value is not None:
            yield f"{name}: {to_flow(value)}{remark}"


def _indented(spaces: int, lines: Iterator[str]) -> list[str]:
    return [" " * spaces + line for line in lines]
