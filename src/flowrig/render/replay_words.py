"""What a replay comes to, in plain sentences that keep apart what was recorded, simulated and live."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Final

from flowrig.core.text import counted, printable, shortened
from flowrig.render.findings import completion, findings
from flowrig.render.tables import listed, percent
from flowrig.scenario.figures import FIGURES

if TYPE_CHECKING:
    from flowrig.results.replay import Replay
    from flowrig.results.result import Result

_LONGEST_OPTION: Final = 120
_TRIED: Final = {
    "scenario": "the settings of {}",
    "clients": "your code {}",
    "known": "a service known to have {}",
    "speed": "{} times the speed",
    "scale": "{} times the traffic",
}


def replay_title(replay: "Replay") -> str:
    """Return a title under which nothing but the recording itself could be taken for the recording."""
    name = printable(replay.recording.name)
    if replay.kind == "recorded":
        return f"{name} at {pace}" if (pace := _pace(replay)) else name
    return f"A what-if on {name}" if replay.kind == "what if" else f"A live replay of {name}"


def replay_provenance(replay: "Replay") -> str:
    """Return where the answers of each side came from."""
    if replay.kind == "recorded":
        return "made up from the recording" if _pace(replay) else "recorded"
    return f"{'live' if replay.kind == 'live' else 'simulated'}, beside the recording"


def replay_findings(replay: "Replay") -> list[str]:
    """Return the sentences with which a replay's summary or report opens."""
    noun = "message" if replay.recording.is_folded else "call"
    if not replay.recording.calls:
        sentences = _of_callbacks(replay)
    elif replay.recorded is None:
        sentences = [*_contents(replay), *_as_it_went(replay, noun)]
    elif replay.kind == "live":
        sentences = [
            _in_the_recording(replay, replay.recorded),
            f"They were sent again to a live server{_with(replay)}.",
            *_as_it_went(replay, noun),
        ]
    else:
        sentences = [_in_the_recording(replay, replay.recorded), *_prediction(replay)]
    return list(map(printable, sentences))


def _pace(replay: "Replay") -> str:
    factors = {"scale": replay.recording.scale, "speed": replay.recording.speed}
    changes = [_TRIED[name].format(f"{factor:g}") for name, factor in factors.items() if factor != 1]
    return listed(changes) if changes else ""


def _with(replay: "Replay") -> str:
    tried = [
        _TRIED.get(name, f"{name} {{}}").format(shortened(value, _LONGEST_OPTION))
        for name, value in replay.tried.items()
    ]
    return f" with {listed(tried, len(tried))}" if tried else ""


def _of_callbacks(replay: "Replay") -> list[str]:
    figures = (replay.recorded or replay).summary
    requests = counted(len((replay.recorded or replay).callbacks), "callback")
    held = f"The recording holds {requests}, of which {figures['callbacks_refused']:,} did not get a 200."
    if replay.recorded is None:
        return [held]
    return [held, f"They were sent to a simulation{_with(replay)}.", *findings(replay)]


def _contents(replay: "Replay") -> Iterator[str]:
    facts = replay.recording
    methods = [f"{count:,} {method}" for method, count in facts.methods.items()]
    calls = counted(facts.calls, "call")
    if list(facts.methods.values()) == [facts.calls]:
        calls = counted(facts.calls, f"{next(iter(facts.methods))} call")
    elif methods:
        calls += f" ({listed(methods)})"
    messages = f", which made {counted(facts.messages, 'message')}" if facts.messages else ""
    yield f"The recording holds {calls}{messages}."
    if pace := _pace(replay):
        yield f"What follows did not happen: it is {pace}, with each message given its recorded answers."


def _as_it_went(result: "Result", noun: str) -> list[str]:
    """Return the findings. A failed call may have been retried, so calls alone tell of no loss."""
    if noun == "message":
        return findings(result, noun)
    return [
        *filter(None, [result.stopped]),
        f"{_failed_calls(result).capitalize()}.",
        "Each call counts on its own, so this is not what was lost.",
    ]


def _failed_calls(result: "Result") -> str:
    calls, failed = result.summary["tokens"], result.summary["errored"]
    if not failed:
        return f"none of {counted(calls, 'call')} failed"
    answers = [f"{each.tokens:,} with {each.answer}" for each in result.setbacks if each.answer]
    how = f": {listed(answers)}" if len(answers) > 1 else f" with {result.setbacks[0].answer}"
    return f"{failed:,} of {counted(calls, 'call')} ({percent(failed, calls)}) failed{how}"


def _in_the_recording(replay: "Replay", recorded: "Result") -> str:
    pace = _pace(replay)
    where = f"In the recording, scaled to {pace}" if pace else "In the recording"
    if not replay.recording.is_folded:
        return f"{where}, {_failed_calls(recorded)}."
    outcome = completion(recorded, "message").removesuffix(".")
    duplicates = recorded.summary["duplicates"]
    twice = f", and up to {counted(duplicates, 'request')} repeated work" if duplicates else ""
    return f"{where}, {outcome[0].lower()}{outcome[1:]}{twice}."


def _prediction(replay: "Replay") -> Iterator[str]:
    tokens, (fewest, most) = replay.summary["tokens"], replay.ranges["completed"]
    are_all_lost = not any(replay.ranges[name][1] > 0 for name in ("cancelled", "unfinished"))
    fate = f"{_span(tokens - most, tokens - fewest)} would {'be lost' if are_all_lost else 'not complete'}"
    duplicates = replay.ranges["duplicates"]
    twice = f"{_span(*duplicates)} request{'s' * (duplicates != (1, 1))} would repeat work"
    twice = twice if duplicates[1] else "nothing would be done twice"
    yield f"Simulated{_with(replay)}, {fate}, and {twice}."
    if replay.summary["duration_max"] > 0:
        longest = replay.range_in_words("duration_max") or FIGURES["duration_max"].format(
            replay.summary["duration_max"]
        )
        yield f"The slowest would take {longest}."


def _span(low: float, high: float) -> str:
    return f"from {low:,.0f} to {high:,.0f}" if low != high else f"{low:,.0f}" if low else "none"
