"""What a run comes to, in plain sentences: what was lost, late and done twice, and where, when and why."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import isnan
from typing import TYPE_CHECKING, Final

from flowrig.core.text import counted, printable
from flowrig.core.units import humanize
from flowrig.render.applicable import MOST_SOURCES, can_occur, is_recording
from flowrig.render.setback_words import causes_and_times, total
from flowrig.render.tables import listed, percent
from flowrig.results.causes import DUPLICATED, OVERDUE, REROUTED, RESTARTED, Setback

if TYPE_CHECKING:
    from flowrig.results.result import Result

_MOST_PLACES: Final = 3
_MOST_ENDS: Final = 12
_BEYOND_CHANCE: Final = 4
"""The other sources must have been spared more losses than this for one source to be named."""
_ENDINGS: Final = {
    "errored": ("errored", "errored"),
    "expired": ("expired", "expired"),
    "cancelled": ("was cancelled", "were cancelled"),
    "unfinished": ("was still waiting", "were still waiting"),
}
"""The verb for each outcome other than `completed`, for one token and for several."""


def findings(result: "Result", noun: str = "token") -> list[str]:
    """Return the sentences with which a summary or a report opens. What cannot apply is left out.

    `noun` is what a token stands for, such as a recording's `message`.
    """
    if not result.summary["tokens"]:
        sentences = [f"No {noun} arrived.", *(_done_twice(result, noun) if result.summary["calls"] else [])]
    else:
        sentences = [
            completion(result, noun),
            *_losses(result),
            *_other_ways_to_complete(result),
            *result.warnings,
            *_delays(result),
            *_done_twice(result, noun),
            *_time_taken(result),
        ]
    return list(map(printable, filter(None, [result.stopped, *sentences])))


def completion(result: "Result", noun: str = "token") -> str:
    """Return the sentence that says how many tokens were lost, or else did not complete."""
    summary = result.summary
    tokens, others = summary["tokens"], summary["tokens"] - summary["completed"]
    if not others:
        return f"All {tokens:,} {noun}s completed." if tokens != 1 else f"The one {noun} completed."
    if others == summary["errored"] + summary["expired"]:
        verb = "was lost" if others == 1 else "were lost"
    else:
        verb = (
            "had not finished when the run ended" if others == summary["unfinished"] else "did not complete"
        )
    if tokens == 1:
        return f"The one {noun} {verb}."
    if others == tokens:
        return (
            f"All {tokens:,} {noun}s {verb}."
            if verb == "were lost"
            else f"None of {tokens:,} {noun}s completed."
        )
    return f"{others:,} of {tokens:,} {noun}s ({percent(others, tokens)}) {verb}."


def failed_expectations(result: "Result") -> list[str]:
    """Return a sentence if some fail. That all hold is no headline, since they may allow for heavy losses."""
    failed = [printable(str(verdict.expectation)) for verdict in result.verdicts if not verdict]
    return [f"It fails {listed(failed, _MOST_PLACES)}."] if failed else []


def _losses(result: "Result") -> Iterator[str]:
    places: dict[tuple[str, str], list[Setback]] = defaultdict(list)
    for setback in result.setbacks:
        if setback.kind in _ENDINGS:
            places[setback.kind, setback.step].append(setback)
    ranked = sorted(places.values(), key=total, reverse=True)
    for setbacks in ranked[:_MOST_PLACES]:
        count, first = total(setbacks), setbacks[0]
        who = f"{count:,}" if len(ranked) > 1 else "It" if count == 1 else "They"
        verb = _ENDINGS[first.kind][count > 1]
        yield f"{who} {verb}{_where(setbacks, result)}{causes_and_times(setbacks, result.scenario)}."
    if others := [each for setbacks in ranked[_MOST_PLACES:] for each in setbacks]:
        yield f"Another {total(others):,} stopped{_where(others, result)}."
    yield from _hardest_hit_source(result)
    if (applied := result.summary["errored_but_applied"]) > 0:
        yield f"For {applied:,} of the errored, the target did or may have done the work."


def _hardest_hit_source(result: "Result") -> Iterator[str]:
    """Name a source that had most of the losses, and far more than its share."""
    sources, summary = result.scenario.source_names, result.summary
    if not 1 < len(sources) <= MOST_SOURCES or not (lost := summary["tokens"] - summary["completed"]):
        return
    for source in sources:
        own = result.summary_of(source)
        own_lost, others = own["tokens"] - own["completed"], summary["tokens"] - own["tokens"]
        if 2 * own_lost > lost and own_lost * others / own["tokens"] > 3 * (lost - own_lost) + _BEYOND_CHANCE:
            how_many = f"{own_lost:,} of those" if own_lost < lost else "All of those" if lost > 1 else "It"
            yield f"{how_many} came from {source}."


def _other_ways_to_complete(result: "Result") -> Iterator[str]:
    """Tell what `completed` alone would hide: several ends, such as a refusal, and routed errors."""
    ends = [name for name, step in result.scenario.steps.items() if step.ends_as == "completed"]
    counts = {name: result.summary_of(name)["completed"] for name in ends if len(ends) <= _MOST_ENDS}
    reached = sorted((name for name in counts if counts[name]), key=lambda name: -counts[name])
    if any(counts[name] < result.summary["completed"] for name in reached):
        parts = [f"{counts[name]:,} at {name}" for name in reached]
        yield f"Of those that completed, {listed(parts, _MOST_ENDS).replace(' at ', ' ended at ', 1)}."
    if rerouted := _of_kind(result, REROUTED):
        why = causes_and_times(rerouted, result.scenario)
        yield f"{total(rerouted):,} completed only by the route for an error{_where(rerouted, result)}{why}."


def _delays(result: "Result") -> Iterator[str]:
    if restarted := _of_kind(result, RESTARTED):
        why = causes_and_times(restarted, result.scenario)
        yield f"{total(restarted):,} needed a restart{_where(restarted, result)}{why}."
    if overdue := _of_kind(result, OVERDUE):
        yield f"{total(overdue):,} missed the deadline{_where(overdue, result)} without being lost."


def _time_taken(result: "Result") -> Iterator[str]:
    summary = result.summary
    if summary["duration_max"] > 0:
        median, longest = humanize(summary["duration_p50"]), humanize(summary["duration_max"])
        what = "Completing" if summary["completed"] == summary["tokens"] else "Those that completed"
        if median == longest:
            yield f"{what} took {'up to ' * (summary['completed'] > 1)}{longest}."
        else:
            yield f"{what} took {median} at the median, and {longest} at worst."


def _done_twice(result: "Result", noun: str) -> Iterator[str]:
    duplicates, setbacks = result.summary["duplicates"], _of_kind(result, DUPLICATED)
    if isnan(duplicates):  # a saved result may lack the figure
        return
    if not duplicates:
        yield from ["Nothing was done twice."] if can_occur("duplicates", result) else []
    elif not setbacks:  # the calls that a client made to a stand-in are no token's
        yield f"{counted(duplicates, 'request')} repeated work that was or may have been done."
    else:
        verb = "had" if all(each.cause == "applied" for each in setbacks) else "may have had"
        in_all = f" ({counted(duplicates, 'duplicate')} in all)" if duplicates > total(setbacks) else ""
        why = causes_and_times(setbacks, result.scenario)
        who = counted(total(setbacks), noun)
        yield f"{who} {verb} work done twice{in_all}{_where(setbacks, result)}{why}."


def _of_kind(result: "Result", kind: str) -> list[Setback]:
    return [each for each in result.setbacks if each.kind == kind]


def _where(setbacks: Sequence[Setback], result: "Result") -> str:
    """Return at which steps. A recording has none, apart from one that is made up to carry its calls."""
    steps = list(dict.fromkeys(each.step for each in setbacks))
    return "" if is_recording(result.scenario) else f" at {listed(steps)}"
