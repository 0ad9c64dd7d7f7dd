"""A rate limit that hides behind a partial outage with the same status.

The retries that an outage causes can use up a proxy's limit, which goes on refusing until they drain. A log
then shows a lighter outage right after a heavy one, which a client that retried less would never have met.
"""

import math
from http import HTTPStatus
from itertools import pairwise, takewhile
from typing import Any, Final, NamedTuple

import numpy as np

from flowrig.calibration.inference.limits import spellings_of
from flowrig.calibration.inference.observed import Observed
from flowrig.calibration.inference.outages import FoundOutage

_STATUSES_OF_A_LIMIT: Final = (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.SERVICE_UNAVAILABLE)


class HiddenLimit(NamedTuple):
    """The settings of a rate limit, and the outages that are left to explain beside it."""

    settings: dict[str, Any]
    outages: list[FoundOutage]


def hidden_limit(observed: Observed, outages: list[FoundOutage]) -> HiddenLimit | None:
    """Return the limit that would explain the first lighter outage that follows on a heavy one, if any."""
    for at, (heavy, light) in enumerate(pairwise(outages)):
        if _tails_off(heavy, light) and heavy.code in _STATUSES_OF_A_LIMIT and heavy.rows[0]:
            before = observed.starts[: heavy.rows[0]]
            rate = len(light.rows) * (1 - light.share) / _length(observed, light)
            if rate * (before[-1] - before[0]) <= len(before):  # such a limit would have refused earlier too
                continue
            behind = np.arange(len(before)) - before * rate
            burst = math.ceil((behind - np.minimum.accumulate(behind)).max()) + 1
            admitted = min(len(heavy.rows), rate * _length(observed, heavy) + burst)
            share = 1 - len(heavy.rows) * (1 - heavy.share) / admitted
            text = [text for text, _, _ in spellings_of(rate)][-1]
            settings = {"rate": text, "burst": burst, "first": True, "status": str(heavy.code)}
            rest = [heavy._replace(share=share)] if share > 0 else []
            tail = list(takewhile(lambda pair: _tails_off(*pair), pairwise(outages[at:])))
            return HiddenLimit(settings, [*outages[:at], *rest, *outages[at + 1 + len(tail) :]])
    return None


def _tails_off(one: FoundOutage, following: FoundOutage) -> bool:
    is_next = following.code == one.code and following.rows[0] == one.rows[-1] + 1
    return bool(is_next and following.share < one.share)


def _length(observed: Observed, outage: FoundOutage) -> int:
    return max(int(np.ptp(observed.starts[outage.rows])), 1)
