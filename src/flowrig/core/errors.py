"""Every error that flowrig raises on purpose.

FlowrigError
└── InputError          something that the user gave is wrong; `problems` says where and why
    ├── ScenarioError   a scenario, or a run that it would never end
    │   ├── ClientError       the user's own code does what cannot be simulated
    │   └── RunStoppedError   a live run met a cap; it carries the `result` so far
    ├── TrafficError    a recording
    └── ResultError     a saved result, or a place to save one
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches

from flowrig.core.secrets import mask_text
from flowrig.core.text import printable, safe_for_terminal

_MOST_PROBLEMS_SHOWN = 100
_MOST_NAMES_SHOWN = 20
_LONGEST_QUOTE = 60


@dataclass(frozen=True)
class Problem:
    """One mistake in the input. It prints as `file:line: setting: message`, without the unknown parts."""

    message: str
    setting: str | None = None
    file: str | None = None
    line: int | None = None

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.file and self.line else self.file
        where = [printable(part) for part in (place, self.setting) if part]
        return safe_for_terminal(": ".join([*where, self.message]))


class FlowrigError(Exception):
    """The base of all of flowrig's errors."""


class InputError(FlowrigError):
    """Something that the user gave is wrong; `problems` says where and why."""

    def __init__(self, *problems: Problem | str) -> None:
        super().__init__(*problems)
        self.problems = tuple(Problem(each) if isinstance(each, str) else each for each in problems)

    @classmethod
    @contextmanager
    def about(cls, setting: str, file: str | None = None) -> Iterator[None]:
        """Raise this error, naming a setting or option, in place of a ValueError from the block."""
        try:
            yield
        except ValueError as error:
            raise cls(Problem(str(error), setting, file)) from None

    def __str__(self) -> str:
        lines = [str(problem) for problem in self.problems[:_MOST_PROBLEMS_SHOWN]]
        if len(self.problems) > _MOST_PROBLEMS_SHOWN:
            lines.append(f"and {len(self.problems) - _MOST_PROBLEMS_SHOWN:,} more")
        return "\n".join(lines)


class ScenarioError(InputError):
    """A scenario has mistakes, or its run went past a limit."""


class TrafficError(InputError):
    """A recording cannot be read."""


class ResultError(InputError):
    """A result cannot be saved or read, or lacks what was asked of it."""


def quote(value: object) -> str:
    """Return a user's value for a message: masked, shortened, quoted and with control characters escaped."""
    if isinstance(value, dict | list | tuple):
        return "a mapping" if isinstance(value, dict) else "a list"
    text = mask_text(str(value)[: 20 * _LONGEST_QUOTE])
    return repr(text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "...")


def suggest(word: object, known: Iterable[str]) -> str:
    """Return advice for an unknown word: the nearest known word, or else the list of choices."""
    names = list(known)
    by_lower_case = {name.lower(): name for name in names}
    if nearest := get_close_matches(str(word)[:_LONGEST_QUOTE].lower(), by_lower_case, n=1):
        return f"did you mean {printable(by_lower_case[nearest[0]])}?"
    if not names:
        return "there is none to choose from"
    more = ", ..." if len(names) > _MOST_NAMES_SHOWN else ""
    return f"write one of: {printable(', '.join(names[:_MOST_NAMES_SHOWN]))}{more}"
