"""Finds the moments at which an outage hurts most, among the arrivals and in the job queue's rhythm."""

from collections.abc import Iterator, Mapping
from itertools import chain, count, islice, zip_longest
from typing import Any, Final, NamedTuple

import numpy as np
import pandas as pd

from flowrig.core.arrays import Ints
from flowrig.core.units import LONGEST, Duration
from flowrig.experiments.models import Models
from flowrig.experiments.search.cases import Case, cases_in_a_round, round_seed, runs_in_a_case
from flowrig.results.result import Result
from flowrig.runner import run
from flowrig.scenario.model import Scenario
from flowrig.scenario.writing import to_document

FEWEST_PLACEMENTS: Final = 7
MOST_PLACEMENTS: Final = 24

_DISRUPTIONS: Final = ("outages", "slowdowns")
_MESSAGES_PROBED: Final = 200
_GOLDEN_RATIO: Final = 0.6180339887
_MICROSECOND: Final = pd.Timedelta(1, "us")


class _Disruption(NamedTuple):
    """An outage or a slowdown. Its start and its length are microseconds, or None if they are drawn."""

    path: str
    position: int
    settings: dict[str, Any]
    start: int | None
    length: int | None


def without_disruptions(scenario: Scenario) -> dict[str, object]:
    """Return the changes that remove every outage and slowdown."""
    return dict.fromkeys(each.path for each in _disruptions(scenario))


def has_disruptions(scenario: Scenario) -> bool:
    """Return whether any target has an outage or a slowdown."""
    return any(_disruptions(scenario))


def first_calls(result: Result, target: str) -> Ints:
    """Return the sorted moments at which an outage can catch a message's first call to a target."""
    scenario, calls = result.scenario, _calls_to(result, target)
    moments = np.sort(calls.drop_duplicates("visit")["offset"].to_numpy())
    begins = int(scenario.warmup or 0)
    # The second half of a run that `until` cuts short is left for the outage and the recovery.
    ends = LONGEST if scenario.until is None else (begins + scenario.until) // 2
    counted = moments[(moments >= begins) & (moments <= ends)]
    return counted if len(counted) else moments[:1]


def hard_starts(
    undisturbed: Result, path: str, disruption: Mapping[str, Any], length: int
) -> Iterator[tuple[int, int]]:
    """Yield seeds and starts without end, the likeliest to break first, for a disruption of this length.

    `undisturbed` is a run without disruptions, and `path` is a setting such as `targets.erp.outages`. The
    first starts are aimed at that run's own calls, so they have its seed. The rest have seeds of their own.
    """
    scenario, seed, target = undisturbed.scenario, undisturbed.seed, path.split(".")[1]
    calls = first_calls(undisturbed, target)
    calls = calls if len(calls) else np.zeros(1, np.int64)
    rhythms = [int(scenario.job_queue.every), *([int(scenario.restart.every)] if scenario.restart else [])]
    # Longer by a turn of the slowest rhythm and by many messages, it meets messages in every phase.
    longer = min(length + max(*rhythms, int(calls[:_MESSAGES_PROBED][-1] - calls[0])), LONGEST)
    probe = scenario.replace({path: [{**disruption, "from": Duration(calls[0]), "for": Duration(longer)}]})
    probed = run(probe, seed=seed)
    soonest_lost = _soonest_lost(probed, target, int(calls[0]) + longer)
    waits_for_the_queue = _waits_for_the_queue(undisturbed, calls + _time_until_rescheduled(probed, target))
    aimed = [
        *soonest_lost[:1],
        calls[np.argmin(waits_for_the_queue)],  # rescheduled just in time for a run of the job queue
        calls[np.argmax(calls.searchsorted(calls + length) - np.arange(len(calls)))],  # the busiest time
        *soonest_lost[1:4:2],
        *(calls[np.argmin((calls + length) % each)] for each in rhythms),  # it ends just after one
        calls[0],
    ]
    yield from ((seed, start) for start in dict.fromkeys(map(int, aimed)))
    for number in count(1):
        place = (seed + number) % len(calls) / len(calls) + number * _GOLDEN_RATIO
        yield seed + number * runs_in_a_case(scenario), int(calls[int(place % 1 * len(calls))])


def _soonest_lost(result: Result, target: str, end: int) -> list[int]:
    """Return the first calls of the messages that gave up before `end`, those that held out least first."""
    by_visit = _calls_to(result, target).groupby("visit")
    first, last = by_visit["offset"].first(), by_visit["offset"].last()
    outcomes = result.deliveries.groupby("visit")["outcome"].last().reindex(first.index)
    is_lost = outcomes.isin(["errored"]) & (last < end) & (first >= (result.scenario.warmup or 0))
    return first[(last - first)[is_lost].sort_values(kind="stable").index[:4]].tolist()


def _time_until_rescheduled(result: Result, target: str) -> int:
    """Return the usual time from a message's first call until it first waits for the job queue, or 0."""
    calls = _calls_to(result, target)
    rescheduled = calls[calls["action"].isin(["reschedule"])].groupby("visit")["finished"].first()
    waits = rescheduled - calls.groupby("visit")["sent"].first()[rescheduled.index]
    return int(waits.median() // _MICROSECOND) if len(waits) else 0


def _waits_for_the_queue(result: Result, moments: Ints) -> Ints:
    """Return how long after each moment the job queue next runs. It counts from the end of its last run."""
    calls = result.attempts
    is_rescheduled = calls["action"].isin(["reschedule"])
    is_in_a_run = is_rescheduled.groupby(calls["visit"]).cumsum() > is_rescheduled
    ends = np.sort([0, *(calls["finished"][is_in_a_run].dropna() - result.start) // _MICROSECOND])
    waits: Ints = (ends[ends.searchsorted(moments, "right") - 1] - moments) % result.scenario.job_queue.every
    return waits


def _calls_to(result: Result, target: str) -> pd.DataFrame:
    calls = result.attempts[result.attempts["target"].isin([target])]
    return calls.assign(offset=(calls["sent"] - result.start) // _MICROSECOND)


def moved_cases(models: Models, round_number: int, *, move: bool = True) -> Iterator[Case]:
    """Yield a round of cases in which each model's own disruptions are moved to where they hurt most."""
    rounds = (_moved(models, model, round_number, move) for model in range(len(models.scenarios)))
    return filter(None, chain.from_iterable(zip_longest(*rounds)))


def _moved(models: Models, model: int, round_number: int, move: bool) -> Iterator[Case]:
    scenario = models.scenarios[model]
    seed, each = round_seed(scenario, round_number), runs_in_a_case(scenario)
    yield Case(model, seed)
    undisturbed = run(scenario.replace(without_disruptions(scenario)), seed=seed)
    cases = cases_in_a_round(models, undisturbed.summary["calls"], FEWEST_PLACEMENTS, MOST_PLACEMENTS)
    # Of several alike, the longest is the hardest.
    longest = {(one.path, one.settings.get("status")): one for one in _by_length(scenario) if move}
    if not longest:
        yield from (Case(model, seed + number * each) for number in range(1, cases))
    for one in reversed(longest.values()):
        starts = hard_starts(undisturbed, one.path, one.settings, one.length or 1)
        for its_seed, start in islice(starts, max(FEWEST_PLACEMENTS, cases // len(longest))):
            alone = {f"{one.path}.{one.position}.from": str(Duration(start))}
            yield Case(model, its_seed, alone if one.start is None else shifted(scenario, start - one.start))


def spread_shifts(scenario: Scenario, number: int) -> list[int]:
    """Return shifts that spread a scenario's disruptions evenly over its traffic. The first is no shift."""
    longest = next((each for each in reversed(_by_length(scenario)) if each.start is not None), None)
    if longest is None:
        return [0] * number
    calls = first_calls(run(scenario.replace(without_disruptions(scenario))), longest.path.split(".")[1])
    if not len(calls):
        return [0] * number
    within = calls[: max(1, calls.searchsorted(calls[-1] - (longest.length or 0), "right"))]
    places = (np.arange(1, number) - _GOLDEN_RATIO) / max(number - 1, 1)
    return [0, *(within[(places * len(within)).astype(int)] - (longest.start or 0)).tolist()]


def shifted(scenario: Scenario, shift: int) -> dict[str, object]:
    """Return the changes that move all disruptions together. One whose start is drawn stays as it is."""
    changes: dict[str, object] = {}
    for each in _disruptions(scenario) if shift else ():
        if each.start is not None:
            start = each.start + shift
            changes[f"{each.path}.{each.position}.from"] = str(Duration(max(start, 0)))
            if start < 0 and each.length:  # the part before the clock's zero is cut off
                changes[f"{each.path}.{each.position}.for"] = str(Duration(max(start + each.length, 1)))
    return changes


def _disruptions(scenario: Scenario) -> Iterator[_Disruption]:
    for name, target in scenario.targets.items():
        for kind in _DISRUPTIONS:
            for position, each in enumerate(getattr(target, kind)):
                start, length = (
                    int(time) if isinstance(time, int) else None for time in (each.from_, each.for_)
                )
                yield _Disruption(f"targets.{name}.{kind}", position, to_document(each), start, length)


def _by_length(scenario: Scenario) -> list[_Disruption]:
    """Return the disruptions with the longest last. One whose length is drawn may be the longest."""
    return sorted(_disruptions(scenario), key=lambda each: each.length or LONGEST)
