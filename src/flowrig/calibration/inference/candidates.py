"""Putting what was found together as the settings of a target, in each way that the log leaves open."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from http import HTTPStatus
from typing import Any, Final

import numpy as np

from flowrig.calibration.inference.answers import Severity, own_latency, script, usual_answers
from flowrig.calibration.inference.hidden_limit import hidden_limit
from flowrig.calibration.inference.limits import Limit
from flowrig.calibration.inference.observed import Observed
from flowrig.calibration.inference.open_loop import ServerPool
from flowrig.calibration.inference.outages import FoundOutage, find_outages
from flowrig.calibration.inference.queueing import Queueing, find_workers
from flowrig.calibration.inference.refusals import find_limits
from flowrig.core.arrays import Ints, Mask
from flowrig.core.units import Duration
from flowrig.engine.random_streams import RandomStreams
from flowrig.rules.codes import LOWEST_STATUS, Code
from flowrig.scenario.targets import Target
from flowrig.scenario.values import Distribution
from flowrig.scenario.writing import to_document

_MOST_LIMITS: Final = 3
_RATE_ERROR: Final = 0.005
_RATE_ERROR_BY_SECONDS: Final = 0.025
"""By what share a limit that is read from whole seconds may be off."""


@dataclass(frozen=True)
class _Account:
    """One way to explain a recording."""

    limit: Limit
    workers: ServerPool | None
    """None if the durations explain nothing, so that every timeout is an answer like any other."""
    severity: Severity = Severity.LIKELY


class Candidates:
    """The models that a recording suggests, as settings of a target whose clock starts at its first call."""

    def __init__(self, observed: Observed, known: Target | None, tick: Callable[[], None]) -> None:
        self._observed, self._known = observed, known
        self._limits = find_limits(observed)[:_MOST_LIMITS]
        servers = known and known.capacity and known.capacity.servers
        work = mean_of(known.latency) if known and "latency" in known.model_fields_set else None
        self.queueing: Queueing | None = find_workers(observed, self._worked(), servers or None, work, tick)
        self._outages: dict[tuple[int, bool], list[FoundOutage]] = {}

    @property
    def shows_load(self) -> bool:
        """Whether failures came from the load, so that the recorded answers are no guide to another."""
        return all(limit.code for limit in self._limits) or self.is_overloaded

    @property
    def is_overloaded(self) -> bool:
        """Whether calls grew slower until they timed out."""
        queueing = self.queueing
        return bool(
            queueing and queueing.is_gradual and (queueing.in_episode & self._observed.censored).any()
        )

    def __iter__(self) -> Iterator[tuple[dict[str, Any], bool]]:
        """Yield each model, the likeliest first, and whether it is only there to bound the others."""
        queueing = self.queueing
        rivals: list[ServerPool | None] = [*queueing.rivals] if queueing else [None]
        if queueing and not queueing.is_gradual and (queueing.in_episode & self._observed.censored).any():
            rivals.insert(bool(queueing.rivals[0].servers), None)
        best = _Account(self._limits[0], rivals[0])
        accounts = [
            best,
            *(replace(best, workers=workers) for workers in rivals[1:]),
            *(replace(best, limit=limit) for limit in self._limits[1:]),
            *(replace(best, severity=severity) for severity in (Severity.MILD, Severity.SEVERE)),
        ]
        seen: list[dict[str, Any]] = []
        for account in accounts:
            if (settings := self._with_known(self._settings(account))) not in seen:
                seen.append(settings)
                yield settings, account.severity != Severity.LIKELY
        if not best.limit.code and (hidden := hidden_limit(self._observed, self._outages_of(best))):
            yield (
                self._with_known(self._settings(best, hidden.outages) | {"rate_limit": hidden.settings}),
                True,
            )

    @property
    def unexplained_refusals(self) -> int:
        """How many 429s came in waves that neither a limit nor a plain outage explains."""
        outages = self._outages_of(_Account(self._limits[0], None))
        waves = [each for each in outages if each.code == HTTPStatus.TOO_MANY_REQUESTS]
        is_plain = len(waves) == 1 and waves[0].share == 1
        return 0 if is_plain else round(sum(len(each.rows) * each.share for each in waves))

    def _worked(self) -> Mask:
        """Mark the calls that reached a worker: all but those that were turned away at once."""
        observed = self._observed
        successes = observed.durations[~observed.failed]
        took_time = observed.durations >= (np.quantile(successes, 0.25) / 2 if len(successes) else 0)
        is_refused = self._limits[0].refused | observed.turned_away | (observed.codes < LOWEST_STATUS)
        return np.asarray(~observed.failed | observed.censored | (took_time & ~is_refused))

    def _explained(self, account: _Account) -> Mask:
        overloaded = (
            self.queueing.in_episode & self._observed.censored if self.queueing and account.workers else False
        )
        return account.limit.refused | overloaded

    def _outages_of(self, account: _Account) -> list[FoundOutage]:
        limit, key = account.limit, (id(account.limit), account.workers is None)
        if key not in self._outages:
            is_first = bool(limit.settings and limit.settings.get("first"))
            self._outages[key] = find_outages(
                self._observed, ~(limit.refused & is_first), self._explained(account)
            )
        return self._outages[key]

    def _settings(self, account: _Account, in_place: list[FoundOutage] | None = None) -> dict[str, Any]:
        """Return the target of an account, with the outages `in_place` of its own if they are given."""
        observed, limit, severity = self._observed, account.limit, account.severity
        workers, outages = self._workers(account), self._outages_of(account)
        is_usual = ~self._explained(account)
        for outage in outages:
            is_usual[outage.rows] = False
        outages = outages if in_place is None else in_place
        usual = np.flatnonzero(
            next(each for each in (is_usual, ~observed.failed, observed.failed) if each.any())
        )
        timed = self.queueing.unhurried if self.queueing and workers else usual
        target = usual_answers(
            observed, usual, timed, severity, workers.work if workers and workers.servers else None
        )
        found = workers.settings() if workers else {}
        if all_outages := [each.settings(observed, timed, severity) for each in outages] + found.pop(
            "outages", []
        ):
            target["outages"] = all_outages
        if limit.settings:
            error = _RATE_ERROR_BY_SECONDS if observed.is_spread else _RATE_ERROR
            rate_limit = limit.loosened(-severity * error) if severity else limit.settings
            target["rate_limit"] = rate_limit | self._refusal(limit, timed, HTTPStatus.TOO_MANY_REQUESTS)
        target |= found
        if limit.most_in_flight:
            servers = min(
                workers.servers if workers and workers.servers else limit.most_in_flight, limit.most_in_flight
            )
            target["capacity"] = {
                "servers": servers,
                "queue": limit.most_in_flight - servers,
                **self._refusal(limit, timed, HTTPStatus.SERVICE_UNAVAILABLE),
            }
        if observed.gateway_timeout and workers:
            target["gateway_timeout"] = str(Duration(observed.gateway_timeout))
        return target

    def _workers(self, account: _Account) -> ServerPool | None:
        workers, queueing = account.workers, self.queueing
        if not (workers and queueing and account.severity):
            return workers
        if workers.servers:
            return workers._replace(work=workers.work * (1 + account.severity * min(2 * queueing.error, 0.3)))
        # No queue was seen, so all that the log proves is that it can take as many calls as it did.
        return workers._replace(servers=queueing.busiest) if account.severity == Severity.SEVERE else workers

    def _refusal(self, limit: Limit, timed: Ints, default: int) -> dict[str, Any]:
        status = {"status": str(Code(limit.code))} if limit.code != default else {}
        return status | own_latency(self._observed, np.flatnonzero(limit.refused), timed)

    def _with_known(self, settings: dict[str, Any]) -> dict[str, Any]:
        if self._known_settings.keys() & {"script", "recorded"}:
            settings.pop("responses")
        if "rate_limit" in self._known_settings and "outages" in settings:  # it stands for those refusals
            assert self._known
            assert self._known.rate_limit
            status = str(self._known.rate_limit.status)
            settings["outages"] = [
                each for each in settings["outages"] if each["status"] != status or "share" not in each
            ]
        return settings | self._known_settings

    @cached_property
    def _known_settings(self) -> dict[str, Any]:
        return dict(to_document(self._known)) if self._known else {}


def plain_answers(observed: Observed) -> dict[str, Any]:
    """Return a target for a sequence without times, which can show nothing but its answers."""
    rows = np.arange(len(observed))
    target = usual_answers(observed, rows, rows, Severity.LIKELY, None)
    if in_turn := script(observed.trace):
        del target["responses"]
        target["script"] = in_turn
    return target


def mean_of(latency: Duration | Distribution) -> float:
    """Return the mean microseconds of a latency, from a sample of the engine's own draws."""
    draw = RandomStreams(0).timing("latency", latency)
    return float(np.mean([draw(token) for token in range(1, 1000)]))
