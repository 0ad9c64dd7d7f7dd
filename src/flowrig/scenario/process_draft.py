"""Writes the first scenario for a process file, in which every guess is marked."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Final

from flowrig.importers.builder import Builder, Element, Question
from flowrig.scenario.document import Document, Origin, from_python
from flowrig.scenario.flow import Flow, walk
from flowrig.scenario.guesses import marked
from flowrig.scenario.model import Scenario
from flowrig.scenario.process_file import import_file
from flowrig.scenario.routes import END, EXPIRE
from flowrig.scenario.writing import to_flow

_HEADER: Final = """\
# The steps, retries, timeouts and timers are read from the process file on every load.
# This file says only what that one cannot. Each run lists the guesses that are left:
# edit a value, or delete its comment to keep it."""
_TROUBLE: Final = """\
  # No target fails yet. To try the retries, give one some trouble, such as:
  #   {latency: 200ms, responses: {200: 99%, 500: 1%}, outages: [{from: 20m, for: 10m, status: 503}]}"""
_EXPECT: Final = """\
# flowrig test, limits and tune need to know what must hold, such as:
# expect: [errored == 0, duplicates == 0]"""
_ARRIVALS: Final = {"every": "1m", "count": 100}
_UNASSIGNED_STATUSES: Final = (*range(460, 500), *range(520, 600))
_THROTTLED: Final = re.compile("Throttl|TooManyRequests|LimitExceeded|ThroughputExceeded")
_ROUNDS_OF_AN_ENDLESS_LOOP: Final = 10


def draft_scenario(file: Path, folder: Path) -> str:
    """Return the text of a scenario for a process file, to be kept in `folder`, or raise ScenarioError."""
    builder = Builder(guesses=True)
    import_file(file, str(file), builder)
    errors = dict(_error_answers(builder))
    ways = _Ways(_flow(file, builder.questions, errors), builder)
    questions = [*builder.questions, *ways.loop_questions(), *ways.outcome_questions()]
    path = Path(os.path.relpath(file.resolve(), folder.resolve())).as_posix()
    lines = [_HEADER, f"process: {to_flow(path)}", *_arrivals(builder.starts)]
    lines += ["steps:"] if questions else []
    for name, entry in _by_element(questions).items():
        lines.append(f"  {to_flow(name)}:")
        lines += [marked(f"    {each.key}: {to_flow(each.guess)}", each.subject) for each in entry]
    lines += ["errors:"] if errors else []
    lines += [
        marked(f"  {to_flow(name)}: {code}", "the answer that is this error") for name, code in errors.items()
    ]
    targets = [name for name, step in builder.steps.items() if step["type"] == "endpoint"]
    lines += ["targets:"] if targets else []
    lines += [marked(f"  {to_flow(name)}: {{latency: 200ms}}", "how it answers") for name in targets]
    lines += [_TROUBLE] if targets else []
    return "".join(f"{line}\n" for line in [*lines, _EXPECT])


def _arrivals(starts: list[str]) -> list[str]:
    if len(starts) == 1:
        return [marked(f"arrivals: {to_flow(_ARRIVALS)}", "when the process is started")]
    sources = (to_flow({"step": start} | _ARRIVALS) for start in starts)
    return ["arrivals:", *(marked(f"  - {source}", "when the process is started here") for source in sources)]


def _error_answers(builder: Builder) -> Iterator[tuple[str, int]]:
    """Yield an answer for each named error, which is one that nothing else uses unless it means 429."""
    for name, status in zip(builder.errors_without_answers(), _UNASSIGNED_STATUSES, strict=False):
        if not name.startswith("States."):  # the engine's own errors are no answer of a service
            yield name, 429 if _THROTTLED.search(name) else status


def _by_element(questions: list[Question]) -> dict[str, list[Question]]:
    entries: dict[str, list[Question]] = {}
    for question in questions:
        entries.setdefault(question.element.name, []).append(question)
    return entries


def _flow(file: Path, questions: list[Question], errors: dict[str, int]) -> Flow:
    """Return the steps with these guesses, which also shows that they load."""
    steps = {name: {each.key: each.guess for each in entry} for name, entry in _by_element(questions).items()}
    content: Any = from_python({"process": str(file), "steps": steps, "errors": errors}).content
    return Scenario.from_document(Document(content, Origin())).flow


class _Ways:
    """The ways through a process, which show where it loops and what each of its ends may mean."""

    def __init__(self, flow: Flow, builder: Builder) -> None:
        self._flow, self._builder = flow, builder

    def loop_questions(self) -> Iterator[Question]:
        """Yield a guess for each call in a loop, and a bound for each loop that has no way out."""
        steps = self._flow.steps
        reached = {name: walk(self._onward(name), self._onward) for name in steps}
        ways_out = {END, EXPIRE}
        for name in (name for name in steps if name in reached[name]):
            element = Element(name, self._builder.lines[name,])
            if steps[name].called_target:
                yield Question(element, "repeatable", True, "whether calling again on each round is harmless")
            if not reached[name] & ways_out and all(name in reached[other] for other in reached[name]):
                ways_out.add(name)
                subject = "how often a token goes round this loop, which has no way out, before it expires"
                yield Question(element, "max_visits", _ROUNDS_OF_AN_ENDLESS_LOOP, subject)

    def outcome_questions(self) -> Iterator[Question]:
        """Yield a guess for each end of a process that has several, by what it takes to get there."""
        builder = self._builder

        def ends_reached(onward: Callable[[str], list[str]]) -> set[str]:
            return walk(builder.starts, lambda name: [] if name in builder.failures else onward(name))

        if_all_goes_well, if_time_runs_out = ends_reached(self._onward), ends_reached(self._onward_or_late)
        for ends in builder.ends:
            for end in ends if len(ends) > 1 else ():
                guess = "expired" if end.name in if_time_runs_out else builder.outcome_of_a_caught_error
                subject = "whether a token that ends here is completed, cancelled, expired or errored"
                yield Question(
                    end, "outcome", "completed" if end.name in if_all_goes_well else guess, subject
                )

    def _onward(self, name: str) -> list[str]:
        """Return where a token can go from a step if no call fails and no time runs out."""
        if (step := self._flow.steps.get(name)) is None:
            return []
        if firsts := [next(iter(body.steps)) for body in step.bodies().values()]:
            is_race = self._builder.steps[name].get("wait_for") == "first"  # which a timer may never win
            return [each for each in firsts if not (is_race and each in self._builder.timers)] or firsts
        return self._flow.exits(name, None if step.ends_as else "next")

    def _onward_or_late(self, name: str) -> list[str]:
        """Return where a token can go from a step if no call fails."""
        if (step := self._flow.steps.get(name)) is None:
            return []
        firsts = [next(iter(body.steps)) for body in step.bodies().values()]
        return [*firsts, *self._onward(name), *self._flow.exits(name, "on_deadline")]
