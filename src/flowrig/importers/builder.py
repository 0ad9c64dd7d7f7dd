"""Collects the steps that an importer makes, with their lines, and what it needs from the scenario."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Final, NamedTuple

from flowrig.core.errors import Problem, ScenarioError, quote, suggest
from flowrig.core.settings import Mistake
from flowrig.rules.codes import Codes

END: Final = "end"
EXPIRE: Final = "expire"
REQUIRED: Final = object()
MOST_STEPS: Final = 1_000
TOO_MANY_STEPS: Final = f"the process needs more than {MOST_STEPS:,} steps; split it"

Body = dict[str, dict[str, Any]]
"""The steps of one branch by name. The first is where tokens enter."""

_KEYWORDS: Final = (END, EXPIRE, "stay", "entered", "arrived")
_LONGEST_NAME: Final = 100
_STRUCTURE: Final = (
    *("type", "next", "actions", "steps", "branches", "wait_for", "count", "deadline", "on_deadline"),
    *("on_error", "on_error_by_answer", "total_timeout", "breaker", "budget"),
)


class FileLine(NamedTuple):
    """A line of a process file."""

    file: str
    line: int


class Element(NamedTuple):
    """A state or a BPMN element, under the name that its step has."""

    name: str
    at: FileLine

    def part(self, role: str) -> "Element":
        """Return the name and line for a further step that this element needs, such as `Pay callback`."""
        return Element(f"{self.name[: _LONGEST_NAME - len(role) - 1]} {role}", self.at)

    def refusal(self, message: str) -> ScenarioError:
        """Return the error that refuses this element by name and line."""
        return ScenarioError(Problem(message, self.name, *self.at))


class Question(NamedTuple):
    """A setting of an element that the process file cannot give."""

    element: Element
    key: str
    guess: Any
    subject: str
    """What is unknown, as a phrase such as `how many items there are`."""


def step_name(name: str) -> str:
    """Return the name of the step for a state's name or a BPMN ID."""
    name = " ".join(name.replace(".", "_").split())[:_LONGEST_NAME]
    return f"{name}_" if name in _KEYWORDS else name


def instant(route: Any) -> dict[str, Any]:
    """Return the settings of a step that takes no time."""
    return {"type": "delay", "duration": "0s", "next": route}


def enclosure(body: Body, route: Any) -> dict[str, Any]:
    """Return the settings of a block with one branch, which gives its steps one deadline or one visit."""
    return {"type": "parallel", "branches": {"main": body}, "next": route}


@dataclass
class Builder:
    """The steps of one process file as they are being made."""

    entries: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """What the scenario says under `steps`."""
    errors: Mapping[str, Codes] = field(default_factory=dict)
    """The answers that stand for each named error."""
    guesses: bool = False
    """Whether a question takes its guess, as it does while a first scenario is written."""

    top_level: Body = field(default_factory=dict)
    steps: Body = field(default_factory=dict)
    """Every step at every depth."""
    lines: dict[tuple[str, ...], FileLine] = field(default_factory=dict)
    """The line behind each step and some of its settings, by a path that starts with the step's name."""
    supplied: dict[tuple[str, ...], tuple[str, str]] = field(default_factory=dict)
    """For each step and setting that came from the scenario, the entry and the key that gave it."""
    said: defaultdict[str, dict[str, str]] = field(default_factory=lambda: defaultdict(dict))
    """Each element's retries, timeouts and timers, in the file's own words."""
    questions: list[Question] = field(default_factory=list)
    unanswered: list[Question] = field(default_factory=list)
    error_names: dict[str, bool] = field(default_factory=dict)
    """The errors that the file handles and that have no usual answer, and whether a call raises each."""
    raised: set[str] = field(default_factory=set)
    """The errors that an element raises by itself, or that the scenario has it raise."""
    starts: list[str] = field(default_factory=list)
    """The steps at which tokens can enter."""
    timers: set[str] = field(default_factory=set)
    """The steps that stand for timer events."""
    failures: set[str] = field(default_factory=set)
    """The steps at which an error is thrown or caught."""
    ends: list[list[Element]] = field(default_factory=lambda: [[]])
    """For each process, the elements at which a token ends with no outcome that the file could tell."""
    outcome_of_a_caught_error: str = "errored"
    """The guess for such an end, if only a caught error leads there."""
    remarks: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    """For each sentence of a run's notes, the names that it is about."""
    mistakes: list[Mistake] = field(default_factory=list)
    """The mistakes in the scenario's entries."""
    _asked: set[tuple[str, str]] = field(default_factory=set)
    _defaults: set[tuple[str, str]] = field(default_factory=set)
    _added_ends: dict[Element, Any] = field(default_factory=dict)

    def add(
        self, body: Body, element: Element, settings: dict[str, Any], defaults: Collection[str] = ()
    ) -> dict[str, Any]:
        """Add a step to a body and return its settings. The scenario may replace those in `defaults`."""
        if (name := element.name) in self.steps:
            raise element.refusal(f"line {self.lines[name,].line} gives a step this name too; rename one")
        if len(self.steps) == MOST_STEPS:
            raise element.refusal(TOO_MANY_STEPS)
        body[name] = self.steps[name] = settings
        self.lines[name,] = element.at
        self._defaults |= {(name, key) for key in defaults}
        return settings

    def given(self, element: Element, key: str, *, used_at: tuple[Element, str] | None = None) -> Any:
        """Return what the scenario says about an element under a key, or None.

        `used_at` is the step and the setting that the value goes to, where that is not the same place.
        """
        self._asked.add((element.name, key))
        value = self.entries.get(element.name, {}).get(key)
        if value is not None:
            step, setting = used_at or (element, key)
            self.supplied[step.name, setting] = element.name, key
        return value

    def ask(
        self,
        question: Question,
        *,
        otherwise: Any = REQUIRED,
        remark: str = "",
        used_at: tuple[Element, str] | None = None,
    ) -> Any:
        """Return the scenario's answer to a question.

        Without an answer it is a mistake, unless there is an `otherwise`, which `remark` then discloses.
        """
        self.questions.append(question)
        if (value := self.given(question.element, question.key, used_at=used_at)) is not None:
            return value
        if not self.guesses and otherwise is not REQUIRED:
            self.remarks[remark].append(question.element.name)
            return otherwise
        self.unanswered.append(question)
        return question.guess

    def add_end(self, body: Body, element: Element) -> None:
        """Add the step for an end event or a Succeed state, whose outcome is the scenario's to give."""
        self.add(body, element, {"type": "end"})
        self.ends[-1].append(element)

    def end_after(self, element: Element) -> str:
        """Return the route from any other element that is a token's last, by the outcome that it is given."""
        self.ends[-1].append(element)
        end = element.part("end")
        if (outcome := self.given(element, "outcome", used_at=(end, "outcome"))) is None:
            return END
        return self.add_end_later(end, outcome)

    def add_end_later(self, end: Element, outcome: Any) -> str:
        """Return the route to an `end` step. It is added last, since tokens enter at the first step."""
        self._added_ends[end] = outcome
        return end.name

    def handles(self, error: str, *, from_call: bool) -> None:
        """Note that the file handles a named error, which is either a call's own or may come from within."""
        self.error_names[error] = from_call or self.error_names.get(error, False)

    def errors_without_answers(self) -> list[str]:
        """Return the errors that the file handles, but that nothing in it or in the scenario brings about."""
        return [
            name
            for name, from_call in self.error_names.items()
            if name not in self.errors and (from_call or name not in self.raised)
        ]

    def mistake(self, element: Element, key: str, message: str) -> None:
        """Note a mistake in what the scenario says about an element."""
        self.mistakes.append((("steps", element.name, key), message))

    def check_ways(self, element: Element, named: Iterable[str], ways: Collection[str]) -> bool:
        """Return whether each name under an element's `next` is one of its ways, and note one that is not."""
        for stray in (name for name in named if name not in ways):
            self.mistake(element, "next", f"no way leads from here to {quote(stray)}; {suggest(stray, ways)}")
            return False
        return True

    def finish(self) -> None:
        """Give each step the further settings of its entry, but none that are the file's to give."""
        for end, outcome in self._added_ends.items():
            self.add(self.top_level, end, {"type": "end", "outcome": outcome})
        for ends in self.ends:
            untold = [end.name for end in ends if not self.entries.get(end.name, {}).get("outcome")]
            if len(untold) > 1:
                self.remarks["The scenario gives no outcome, so all these ends count as completed"] += untold
        for name, entry in self.entries.items():
            if name not in self.steps:
                advice = suggest(name, self.steps)
                self.mistakes.append((("steps", name), f"the process has no element {quote(name)}; {advice}"))
                continue
            step, at = self.steps[name], self.lines[name,]
            for key in (key for key in entry if (name, key) not in self._asked):
                if (key in step or key in _STRUCTURE) and (name, key) not in self._defaults:
                    message = f"the process file decides this; change it at {at.file}:{at.line}"
                    self.mistakes.append((("steps", name, key), message))
                elif entry[key] is not None:
                    step[key], self.supplied[name, key] = entry[key], (name, key)
