"""Why and when some tokens had a setback, as the end of a sentence."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Final

from flowrig.core.text import shortened
from flowrig.core.units import SECOND, epoch_micros, humanize, local_moment
from flowrig.render.applicable import has_wall_clock, is_recording
from flowrig.render.tables import listed
from flowrig.results.causes import REROUTED, Setback
from flowrig.scenario.model import Scenario

_MOST_CAUSES: Final = 3
_LONGEST_DETAIL: Final = 80
_CAUSES: Final = {
    "": "did so for another reason",
    "arrived_errored": "arrived already errored",
    "error_row": "got {an_answer}{at}",
    "no_row": "got an unexpected {answer}{at}",
    "ran_out": "ran out of retries on {answer}{at}",
    "over_budget": "got {an_answer}{at} with the retry budget spent",
    "total_timeout": "reached the total timeout{at}",
    "exception": "ended in an exception{at}{after}",
    "max_visits": "used up max_visits{at}",
    "route": 'took the route "{detail}"{at}',
    "deadline": "missed the deadline{at}",
    "no_callback": "got no callback{at}",
    "late": "got the callback too late{at}",
    "early": "had the callback refused{at} as too early",
    "bad_key": "got a callback with the wrong key{at}",
    "invalid": "got an invalid callback{at} ({detail})",
    "applied": "sent the request again{after}",
    "maybe_applied": "sent the request again{after}",
}
_OPENINGS: Final = ("ran out of retries ", "sent the request again ", "ended in an exception ")
_REFUSALS: Final = {"rate_limit": " from a rate limit", "capacity": " from a full queue"}


def total(setbacks: Iterable[Setback]) -> int:
    """Return the number of tokens in these setbacks."""
    return sum(each.tokens for each in setbacks)


def causes_and_times(setbacks: Sequence[Setback], scenario: Scenario) -> str:
    """Return words like ` between 10:04 and 10:20 because they got 503`, or nothing if neither is known."""
    groups: dict[tuple[str, str], list[Setback]] = defaultdict(list)
    for setback in setbacks:
        groups[_cause(setback, scenario), setback.episode].append(setback)
    ranked = sorted(groups.items(), key=lambda group: -total(group[1]))
    has_episodes = any(each.episode for each in setbacks)
    # Beside an outage, the time of one other cause tells whether the trouble outlasted it.
    is_pair = has_episodes and len(ranked) == 2
    parts = [
        (total(own), words + (_when(own, scenario) if episode or is_pair else ""))
        for (words, episode), own in ranked
    ]
    when = "" if has_episodes else _when(setbacks, scenario)
    if len(parts) == 1:
        count, words = parts[0]
        return f"{when} because {'they' if count > 1 else 'it'} {words}" if setbacks[0].cause else when
    told = _without_repeats(parts[:_MOST_CAUSES])
    if others := sum(count for count, _ in parts[_MOST_CAUSES:]):
        told.append(f"{others:,} had other causes")
    return f"{when}: {', and '.join(told) if is_pair else listed(told)}"


def _without_repeats(parts: Sequence[tuple[int, str]]) -> list[str]:
    """Return each count with its words, less an opening that the part before it has too."""
    openings = [next((each for each in _OPENINGS if words.startswith(each)), "") for _, words in parts]
    return [
        f"{count:,} {words.removeprefix(opening) if opening == before else words}"
        for (count, words), opening, before in zip(parts, openings, ["", *openings], strict=False)
    ]


def _cause(setback: Setback, scenario: Scenario) -> str:
    if setback.detail.startswith("left at "):
        return f"left {setback.origin or setback.step} by way of {setback.detail.removeprefix('left at ')}"
    cause = setback.cause
    # A recording does not show the client's action table, and an error that took a route was expected.
    is_routed = bool(setback.origin) or setback.kind in ("expired", "cancelled", REROUTED)
    if (cause in ("no_row", "ran_out") and is_recording(scenario)) or (cause == "no_row" and is_routed):
        cause = "error_row"
    answer = setback.answer + _REFUSALS.get(setback.refused_by, "")
    an_answer = f"a {answer}" if answer[:1].isalpha() else answer
    return _CAUSES[cause].format(
        an_answer=an_answer,
        answer=answer,
        after=f" after {an_answer}" if answer else "",
        at=f" at {setback.origin}" if setback.origin else "",
        detail=shortened(setback.detail.removeprefix("next: "), _LONGEST_DETAIL),
    )


def _when(setbacks: Sequence[Setback], scenario: Scenario) -> str:
    """Return in which outage or slowdown, or else between which moments, these setbacks happened."""
    kind, starts = setbacks[0].episode, {each.episode_s for each in setbacks if each.episode_s is not None}
    if len(starts) > 1:
        return f" in {len(starts):,} {kind}s"
    if starts:
        began = starts.pop()
        if has_wall_clock(scenario):
            return f" in the {_clock_times(began, began, scenario, seconds=False)[0]} {kind}"
        return f" in the {kind} at {humanize(began)}" if began else f" in the {kind} at the start"
    moments = [moment for each in setbacks for moment in (each.first_s, each.last_s) if moment is not None]
    if len(moments) < 2 * len(setbacks):
        return ""
    earliest, latest = min(moments), max(moments)
    if has_wall_clock(scenario):
        first, last = _clock_times(earliest, latest, scenario, seconds=latest - earliest < 120)
        # A recording's times are in UTC, which need not be the zone that its reader expects.
        zone = f" {scenario.timezone}" if any(source.file for source in scenario.arrivals) else ""
        return f" at {first}{zone}" if first == last else f" between {first} and {last}{zone}"
    first, last = humanize(earliest), humanize(latest)
    return f" ({first} into the run)" if first == last else f" between {first} and {last} into the run"


def _clock_times(first: float, last: float, scenario: Scenario, *, seconds: bool) -> tuple[str, str]:
    """Return two times of day, with their dates unless both fall on the run's first day."""
    start = scenario.start_moment
    ends = [local_moment(epoch_micros(start) + round(end * SECOND), scenario.zone) for end in (first, last)]

    def written(moment: datetime) -> str:
        day = "" if ends[1].date() == start.date() else f"{moment.day} {moment:%b} "
        return f"{day}{moment:%H:%M:%S}" if seconds else f"{day}{moment:%H:%M}"

    return written(ends[0]), written(ends[1])
