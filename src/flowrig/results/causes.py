"""Where, when and why tokens were lost or late, or had work done twice.

NumPy is enough, so printing a result does not load pandas.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Final

import numpy as np
from numpy.typing import NDArray

from flowrig.core.units import SECOND
from flowrig.engine.calls import CAUSES, DONE, GATEWAY_TIMEOUT, OUTAGE
from flowrig.engine.records import COMPLETED, ERRORED, OUTCOMES, STUCK, UNFINISHED, RecordArray, Records
from flowrig.engine.tokens import NEVER
from flowrig.results.requests import are_duplicates, may_have_worked
from flowrig.rules.codes import CIRCUIT_OPEN, TIMEOUT, Code
from flowrig.rules.questetra.receive import REASONS
from flowrig.rules.retry import ERROR_NAMES, SUCCESS
from flowrig.scenario.model import Scenario

RESTARTED: Final = "restarted"
REROUTED: Final = "rerouted"
OVERDUE: Final = "overdue"
DUPLICATED: Final = "duplicated"

_KINDS: Final = (*OUTCOMES, RESTARTED, REROUTED, OVERDUE, DUPLICATED)
_REFUSALS: Final = ("late", "early", "bad_key", "invalid")
"""Of several that one token met, the last of these explains its loss best."""
_CAUSES: Final = (
    *("", *filter(None, ERROR_NAMES)),
    *("arrived_errored", "max_visits", "route", "deadline", "no_callback", *_REFUSALS),
    *("applied", "maybe_applied"),
)
_NONE: Final = -1
"""Stands for a row that does not exist."""

_Column = NDArray[Any]


@dataclass(frozen=True)
class Setback:
    """The tokens to which the same thing happened at the same step, for the same reason."""

    kind: str
    """An outcome other than `completed`, or `restarted`, `rerouted`, `overdue` or `duplicated`."""
    step: str
    cause: str
    """A delivery's `error`, a callback's `reason`, `no_callback`, `deadline`, `max_visits` or `route`.

    A token that began as an errored task has `arrived_errored`.
    For a duplicate it is `applied`, or `maybe_applied` if no answer tells. It is empty if there is none.
    """
    answer: str
    """The status or fault behind an error or a duplicate, and otherwise empty."""
    tokens: int
    first_s: float | None
    last_s: float | None
    """When the first and the last of these errors or duplicates happened, in seconds from the start."""
    origin: str = ""
    """The step at which the cause arose, if that is not `step`, as for tokens sent to an `end` step."""
    detail: str = ""
    """The rule that chose the `route`, or what was `invalid` about the callback."""
    refused_by: str = ""
    """Why the target gave that answer, as in the `attempts` table."""
    episode: str = ""
    """`outage` or `slowdown`, if the call failed through one."""
    episode_s: float | None = None
    """When that began, in seconds from the start."""


def setbacks_of(records: Records, scenario: Scenario) -> list[Setback]:
    """Return the setbacks of the tokens that came after the warmup, the largest first."""
    finder = _CaseFinder(records, scenario)
    found = [
        finder.not_completed(),
        finder.restarted(),
        finder.rerouted(),
        finder.overdue(),
        finder.duplicated(),
    ]
    setbacks = [each for cases in found if len(cases.step) for each in _grouped(cases, records, scenario)]
    return sorted(setbacks, key=lambda setback: -setback.tokens)


@dataclass(frozen=True)
class _Cases:
    """A column of values with one for each token concerned. A single number stands for them all."""

    kind: _Column | int
    step: _Column
    origin: _Column
    cause: _Column | int
    call: _Column | int = _NONE
    detail: _Column | int = _NONE
    """A position among the records' ways and then their details."""
    moment: _Column | int = NEVER


class _CaseFinder:
    """Finds the tokens that had each kind of setback, and the rows that explain it."""

    def __init__(self, records: Records, scenario: Scenario) -> None:
        self._records, self._scenario = records, scenario
        self._counted = records.tokens["arrived"] >= (scenario.warmup or 0)

    def not_completed(self) -> _Cases:
        records = self._records
        tokens = records.tokens.compress(self._counted & (records.tokens["outcome"] != COMPLETED))
        if not len(tokens):
            return _Cases(0, tokens["step"], tokens["step"], 0)
        visit, turned_away_at = self._deciding_visits(tokens)
        origin = _at(records.visits["step"], visit, tokens["step"])
        way = _at(records.visits["exit"], visit, _NONE).clip(min=_NONE)
        delivery = _last_row(records.deliveries["visit"], visit)
        is_turned_away = turned_away_at != _NONE
        has_erred = (_at(records.deliveries["outcome"], delivery, COMPLETED) == ERRORED) & ~is_turned_away
        is_overdue = np.array([*(each.rule.startswith("on_deadline") for each in records.ways), False])[way]
        callback = self._refused_callbacks(np.where(is_overdue, tokens["token"], _NONE), origin)
        cause = np.select(
            [is_turned_away, has_erred, is_overdue, way != _NONE],
            [
                _CAUSES.index("max_visits"),
                self._errors(delivery),
                self._deadline_causes(origin, callback),
                _CAUSES.index("route"),
            ],
        )
        return _Cases(
            tokens["outcome"],
            tokens["step"],
            np.where(is_turned_away, turned_away_at, origin),
            cause,
            call=_last_row(records.attempts["visit"], np.where(has_erred, visit, _NONE)),
            detail=np.select(
                [cause == _CAUSES.index("route"), cause == _CAUSES.index("invalid")],
                [way, len(records.ways) + _at(records.callbacks["detail"], callback, 0)],
                _NONE,
            ),
            moment=np.where(has_erred, _at(records.deliveries["ended"], delivery, NEVER), NEVER),
        )

    def restarted(self) -> _Cases:
        """Find the tokens that completed only after a restart, with the first error that one mended."""
        deliveries, calls = self._records.deliveries, self._records.attempts
        restarts = deliveries[self._first_of_each_token(deliveries, deliveries["batch"] > 0, [COMPLETED])]
        if not len(restarts):
            return _Cases(0, restarts["step"], restarts["step"], 0)
        failures = np.flatnonzero((deliveries["outcome"] == ERRORED) & (deliveries["batch"] == 0))
        delivery = _at(failures, _last_row(deliveries["visit"][failures], restarts["visit"]), _NONE)
        failed_at = np.full(len(self._records.visits), NEVER)
        failed_at[restarts["visit"]] = moment = _at(deliveries["ended"], delivery, NEVER)
        earlier = np.flatnonzero(
            (calls["sent"] <= failed_at[calls["visit"]]) & (calls["decision"] != SUCCESS)
        )
        call = _at(earlier, _last_row(calls["visit"][earlier], restarts["visit"]), _NONE)
        steps = restarts["step"]
        cause = np.where(delivery == _NONE, _CAUSES.index("arrived_errored"), self._errors(delivery))
        return _Cases(_KINDS.index(RESTARTED), steps, steps, cause, call, moment=moment)

    def rerouted(self) -> _Cases:
        """Find the tokens that completed although a message failed for good, since a route took them on."""
        records, deliveries = self._records, self._records.deliveries
        has_route = np.array([*(way.to is not None for way in records.ways), False])
        ways = records.visits["exit"][deliveries["visit"]].clip(min=_NONE)
        is_routed = (deliveries["outcome"] == ERRORED) & has_route[ways]
        rows = np.flatnonzero(is_routed)
        is_routed[rows] = _last_row(deliveries["visit"], deliveries["visit"][rows]) == rows  # not restarted
        rows = self._first_of_each_token(deliveries, is_routed, [COMPLETED])
        failed = deliveries[rows]
        call = _last_row(records.attempts["visit"], failed["visit"])
        steps = failed["step"]
        return _Cases(_KINDS.index(REROUTED), steps, steps, self._errors(rows), call, moment=failed["ended"])

    def overdue(self) -> _Cases:
        """Find the tokens that missed a deadline and yet were not lost."""
        visits = self._records.visits
        steps = visits["step"][self._first_of_each_token(visits, visits["overdue"], [COMPLETED, UNFINISHED])]
        return _Cases(_KINDS.index(OVERDUE), steps, steps, _CAUSES.index("deadline"))

    def duplicated(self) -> _Cases:
        """Find each token's first duplicate, with the call that had already done the work."""
        calls = self._records.attempts
        is_duplicate = are_duplicates(calls, self._scenario)
        repeats = calls[self._first_of_each_token(calls, is_duplicate, list(range(len(OUTCOMES))))]
        if not len(repeats):
            return _Cases(0, repeats["step"], repeats["step"], 0)
        originals = np.flatnonzero(may_have_worked(calls) & ~is_duplicate)
        call = _at(originals, _last_row(calls["request"][originals], repeats["request"]), _NONE)
        is_certain = np.isin(calls["applied"][call], DONE) & np.isin(repeats["applied"], DONE)
        cause = np.where(is_certain, _CAUSES.index("applied"), _CAUSES.index("maybe_applied"))
        steps = repeats["step"]
        return _Cases(_KINDS.index(DUPLICATED), steps, steps, cause, call, moment=repeats["sent"])

    def _first_of_each_token(self, table: RecordArray, matches: _Column, outcomes: list[int]) -> _Column:
        """Return the position of the first matching row of each token that had one of these outcomes."""
        rows = np.flatnonzero(matches)
        numbers, first = np.unique(table["token"][rows], return_index=True)
        is_wanted = self._counted[numbers - 1] & np.isin(
            self._records.tokens["outcome"][numbers - 1], outcomes
        )
        return np.asarray(rows[first[is_wanted]])

    def _deciding_visits(self, tokens: RecordArray) -> tuple[_Column, _Column]:
        """Return the visit that settled each token's end, and the step whose `max_visits` then refused it.

        That visit is the errored task, or else the last one that did not simply lead on to the next step.
        """
        records = self._records
        stands_at = np.full(len(records.tokens) + 1, _NONE)
        ended = tokens.compress(tokens["outcome"] != UNFINISHED)
        stands_at[ended["token"]] = ended["step"]
        visits = records.visits.compress(stands_at[records.visits["token"]] != _NONE)
        ways = visits["exit"].clip(min=_NONE)
        is_choice = [way.to is not None and way.rule not in ("next", "outcome") for way in records.ways]
        is_stuck = (visits["exit"] == STUCK) & (visits["step"] == stands_at[visits["token"]])
        turned_away_at = self._turned_away_at(visits, ways)
        rows = np.flatnonzero(is_stuck | np.array([*is_choice, False])[ways] | (turned_away_at != _NONE))
        # The sort is stable, so a step comes after the block that it leaves at the same instant.
        rows = rows[np.lexsort((visits["left"][rows], is_stuck[rows]))]
        chosen = _at(rows, _last_row(visits["token"][rows], tokens["token"]), _NONE)
        return _at(visits["visit"], chosen, _NONE), _at(turned_away_at, chosen, _NONE)

    def _turned_away_at(self, visits: RecordArray, ways: _Column) -> _Column:
        """Return, for each visit, the step with `max_visits` to which it led and which was never entered."""
        records, steps = self._records, np.full(len(visits), _NONE)
        for step, name in enumerate(records.steps):
            if self._scenario.steps[name].max_visits:
                leads_there = np.array([*(way.to == name for way in records.ways), False])[ways]
                entered = visits.compress(visits["step"] == step)
                latest = _at(entered["visit"], _last_row(entered["token"], visits["token"]), _NONE)
                steps[leads_there & (visits["visit"] >= latest)] = step
        return steps

    def _errors(self, deliveries: _Column) -> _Column:
        by_decision = np.array([_CAUSES.index(name or "") for name in ERROR_NAMES])
        return np.asarray(by_decision[_at(self._records.deliveries["decision"], deliveries, SUCCESS)])

    def _refused_callbacks(self, numbers: _Column, steps: _Column) -> _Column:
        """Return the refused callback that best explains why each token waited in vain at its step."""
        callbacks, count = self._records.callbacks, len(self._records.steps)
        rows = np.concatenate(
            [np.flatnonzero(callbacks["reason"] == REASONS.index(each)) for each in _REFUSALS]
        )
        places = callbacks["token"][rows].astype(np.int64) * count + callbacks["step"][rows]
        return _at(rows, _last_row(places, numbers.astype(np.int64) * count + steps), _NONE)

    def _deadline_causes(self, steps: _Column, refused: _Column) -> _Column:
        """Return why each token missed the deadline of its step, given its refused callback."""
        records = self._records
        receives = np.isin(records.steps, list(self._scenario.receivers))[steps]
        unexplained = np.where(receives, _CAUSES.index("no_callback"), _CAUSES.index("deadline"))
        by_reason = np.array([_CAUSES.index(reason if reason in _REFUSALS else "") for reason in REASONS])
        return _at(by_reason, _at(records.callbacks["reason"], refused, _NONE), unexplained)


def _grouped(cases: _Cases, records: Records, scenario: Scenario) -> Iterator[Setback]:
    """Yield a setback for each set of cases that differ only in their moment."""
    calls, moments, _ = np.broadcast_arrays(cases.call, cases.moment, cases.step)
    answers, refusals = (_at(records.attempts[name], calls, 0) for name in ("code", "cause"))
    episodes = _episodes_behind(calls, records, scenario)
    keys = np.stack(
        np.broadcast_arrays(
            cases.kind, cases.step, cases.origin, cases.cause, cases.detail, answers, refusals, episodes
        )
    )
    details = [*(way.rule for way in records.ways), *records.details, ""]
    order = np.lexsort(keys)
    starts = np.flatnonzero(np.diff(keys[:, order]).any(axis=0)) + 1
    for group in np.split(order, starts):
        kind, step, origin, cause, detail, answer, refusal, episode = keys[:, group[0]].tolist()
        is_timed = (moments[group] != NEVER).all()
        yield Setback(
            kind=_KINDS[kind],
            step=records.steps[step],
            cause=_CAUSES[cause],
            answer=str(Code(answer)) if answer else "",
            tokens=len(group),
            first_s=int(moments[group].min()) / SECOND if is_timed else None,
            last_s=int(moments[group].max()) / SECOND if is_timed else None,
            origin=records.steps[origin] if origin != step else "",
            detail=details[detail],
            refused_by=CAUSES[refusal] or "",
            episode=records.episodes[episode].kind if episode != _NONE else "",
            episode_s=records.episodes[episode].began / SECOND if episode != _NONE else None,
        )


def _episodes_behind(rows: _Column, records: Records, scenario: Scenario) -> _Column:
    """Return the position of the outage or slowdown through which each call failed, or `_NONE`."""
    found, known = np.full(len(rows), _NONE), np.flatnonzero(rows != _NONE)
    calls = records.attempts[rows[known]]
    # A stall or a slowdown gives no answer of its own, and shows only as a wait that was cut short.
    was_cut_short = (calls["cause"] == GATEWAY_TIMEOUT) | np.isin(calls["code"], (TIMEOUT, CIRCUIT_OPEN))
    targets = np.array([scenario.steps[name].called_target for name in records.steps])
    for kind, suspects in [
        ("slowdown", was_cut_short),
        ("outage", was_cut_short | (calls["cause"] == OUTAGE)),
    ]:
        periods: dict[str, list[tuple[int, int, int]]] = defaultdict(list)
        for position, each in enumerate(records.episodes):
            if each.kind == kind:
                periods[each.name].append((each.began, each.ended, position))
        for target, own in periods.items():
            began, ended, positions = np.array(sorted(own)).T
            latest = began.searchsorted(calls["sent"], "right") - 1
            is_hit = suspects & (targets == target)[calls["step"]] & (calls["sent"] < _at(ended, latest, 0))
            found[known[is_hit]] = positions[latest[is_hit]]
    return found


def _last_row(column: _Column, wanted: _Column) -> _Column:
    """Return the position of the last row that holds each wanted value, or `_NONE`."""
    rows = np.flatnonzero(np.isin(column, wanted)) if len(wanted) else wanted
    rows = rows[column[rows].argsort(kind="stable")]
    found = _at(rows, column[rows].searchsorted(wanted, "right") - 1, _NONE)
    return np.where(_at(column, found, 0) == wanted, found, _NONE)


def _at(column: _Column, rows: _Column, otherwise: _Column | int) -> _Column:
    """Return a column's values in these rows, with `otherwise` where a row is `_NONE`."""
    values = column[rows].astype(np.int64) if len(column) else np.zeros(len(rows), np.int64)
    return np.where(rows == _NONE, otherwise, values)
