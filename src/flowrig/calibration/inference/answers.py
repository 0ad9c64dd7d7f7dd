"""What a service answers when nothing is wrong with it, and how long that takes."""

import math
from enum import IntEnum
from http import HTTPStatus
from typing import Any, Final

import numpy as np

from flowrig.calibration.inference.observed import Observed
from flowrig.calibration.inference.rounding import rounded, written
from flowrig.core.arrays import Ints, Mask
from flowrig.core.units import MILLISECOND, Share
from flowrig.rules.codes import MAY_HAVE_WORKED, TIMEOUT, Code
from flowrig.traffic.folding import is_lasting
from flowrig.traffic.history import ENOUGH_RETRIES, MAY_LAST, ONLY_JUST_LATE
from flowrig.traffic.trace import UNKNOWN, Trace

_LEAST_FOR_OWN_LATENCY: Final = 5
_SAMPLED_AT: Final = [*range(2, 94, 4), 95, 98]
_Z_95: Final = 1.645
_Z_99: Final = 2.326
_INSTANT: Final = 2 * MILLISECOND
_NEARLY_ALWAYS: Final = 0.9


class Severity(IntEnum):
    """How to settle what a log leaves open. The value counts standard errors from the estimate."""

    MILD = -1
    LIKELY = 0
    SEVERE = 1


def failure(observed: Observed, rows: Ints, severity: Severity) -> dict[str, Any]:
    """Return the settings of the answer that these calls got, and whether their work was done.

    A log cannot say that after a timeout, 500, 502 or 504, nor how much too slow a timeout was.
    """
    code = int(observed.codes[rows[0]])
    if severity == Severity.MILD and code == TIMEOUT and observed.client_timeout:
        return {
            "status": str(HTTPStatus.OK.value),
            "latency": written(ONLY_JUST_LATE * observed.client_timeout),
        }
    may_be_done = code in MAY_HAVE_WORKED and observed.turned_away[rows].mean() < 0.5
    return {"status": str(Code(code))} | (
        {"applied": True} if may_be_done and severity != Severity.MILD else {}
    )


def usual_answers(
    observed: Observed, rows: Ints, timed: Ints, severity: Severity, mean: float | None
) -> dict[str, Any]:
    """Return `responses` from the calls in `rows`, and `latency` from those in `timed`, scaled to `mean`."""
    repeated = _repeated_codes(observed, rows)
    lasting = [
        code
        for code in np.unique(observed.codes[rows]).tolist()
        if _lasts(observed, rows, repeated, code, severity)
    ]
    rows = rows[~np.isin(repeated, lasting)]  # those were not drawn anew
    codes, counts = np.unique(observed.codes[rows], return_counts=True)
    commonest = rows[observed.codes[rows] == codes[counts.argmax()]]
    # In thousandths, or finer for a rare answer; the commonest takes up what rounding leaves.
    shares = np.array(
        [float(f"{each:.2g}") if each < 0.01 else round(each, 3) for each in counts / len(rows)]
    )
    shares[counts.argmax()] += 1 - shares.sum()
    answers, apart = [], []
    for code, share in zip(codes.tolist(), shares.tolist(), strict=True):
        own = rows[observed.codes[rows] == code]
        more = own_latency(observed, own, commonest)
        apart += [code] if more else []
        answer = more | failure(observed, own, severity) | ({"lasting": True} if code in lasting else {})
        answers.append({"status": answer.pop("status"), "share": str(Share(round(share, 10))), **answer})
    latency = _latency(_durations(observed, timed[~np.isin(observed.codes[timed], apart)]), mean)
    is_plain = all(len(answer) == 2 for answer in answers)
    responses = {answer["status"]: answer["share"] for answer in answers} if is_plain else answers
    return ({"latency": latency} if latency else {}) | {"responses": responses}


def comes_again(is_repeated: Mask) -> bool:
    """Return whether enough retries of a failure were made, and nearly all got that failure again."""
    return len(is_repeated) >= ENOUGH_RETRIES and bool(is_repeated.mean() > _NEARLY_ALWAYS)


def _repeated_codes(observed: Observed, rows: Ints) -> Ints:
    """Return the answer that each of these calls retries, if that call is among them too, or else 0."""
    previous = observed.previous[rows]
    return np.where(np.isin(previous, rows), observed.codes[previous], 0)


def _lasts(observed: Observed, rows: Ints, repeated: Ints, code: int, severity: Severity) -> bool:
    """Return whether a message that got this answer gets it again, as when its own content is the cause."""
    has_code = observed.codes[rows] == code
    if has_code.all():
        return False
    if len(again := has_code[repeated == code]) >= ENOUGH_RETRIES:
        return comes_again(again) and bool(has_code[repeated == 0].mean() < 0.5)
    return bool(is_lasting(np.array(code))) or (severity == Severity.SEVERE and code in MAY_LAST)


def script(trace: Trace) -> list[str] | None:
    """Return each message's answers in turn, if every message was retried, and in the same way."""
    messages = trace.messages
    stories = {tuple(trace.codes[messages.from_call(row)].tolist()) for row in messages.first_calls}
    if len(stories) > 1 or len(story := stories.pop()) == 1:
        return None
    return [str(Code(code)) for code in story]


def own_latency(observed: Observed, rows: Ints, others: Ints) -> dict[str, Any]:
    """Return a `latency` for these calls if they were twice as fast or as slow as the others, or nothing."""
    own, usual = _durations(observed, rows), _durations(observed, others)
    if len(own) < _LEAST_FOR_OWN_LATENCY:
        return {}
    if len(usual) and np.median(usual) / 2 <= np.median(own) <= np.median(usual) * 2:
        return {}
    return {"latency": _latency(own) or "0s"}


def _durations(observed: Observed, rows: Ints) -> Ints:
    """Return the known durations. That of a timeout tells of the caller, and nothing of the service."""
    durations = observed.durations[rows]
    return durations.compress((durations != UNKNOWN) & (observed.codes[rows] != TIMEOUT))


def _latency(durations: Ints, mean: float | None = None) -> str | dict[str, Any] | None:
    """Return a distribution like these durations. A queue depends on the `mean`, so that is kept exactly."""
    if not durations.any():
        return None
    median, p95 = map(rounded, np.percentile(durations, [50, 95]))
    if p95 <= median * 1.02 or (median <= _INSTANT and p95 <= 10 * _INSTANT):
        return written(mean or median)
    # A lognormal through the same two points may have a tail that the service has not.
    if median and median * (p95 / median) ** (_Z_99 / _Z_95) <= 3 * durations.max():
        if mean:  # a queue depends on the variance too, which a few calls show better than their p95
            variance = math.log1p((durations.std(ddof=1) / durations.mean()) ** 2)
            median = rounded(mean * math.exp(-variance / 2))
            p95 = rounded(median * math.exp(_Z_95 * math.sqrt(variance)))
        return {"lognormal": {"median": written(median), "p95": written(p95)}}
    samples = (
        np.percentile(durations, _SAMPLED_AT) if len(durations) > len(_SAMPLED_AT) else np.sort(durations)
    )
    scale = mean / samples.mean() if mean and samples.any() else 1
    return {"samples": [written(each * scale) for each in samples]}
