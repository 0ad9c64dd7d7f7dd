"""The retry policy of an endpoint: its action table and its waits.

The four actions, `retries` and `delay` are those of Business Integration Solutions' WEBSERVICEENDPOINT
activity. The settings in `EXTENSIONS` come from general practice.
"""

from collections.abc import Callable, Mapping
from functools import cache, lru_cache, partial
from itertools import pairwise
from typing import Annotated, Any, ClassVar, Final, Literal, Protocol, TypeVar

from pydantic import Field
from typing_extensions import override

from flowrig.core.errors import quote
from flowrig.core.settings import (
    AnyCase,
    Count,
    Mistakes,
    Settings,
    Span,
    out_of_order,
    parsed,
)
from flowrig.core.units import LONGEST, Share
from flowrig.rules.codes import Code, Codes

# What becomes of a call. `ActionTable.decide` returns the first six.
SUCCESS: Final = 0
RETRY: Final = 1
RESCHEDULE: Final = 2
ERROR_ROW: Final = 3
NO_ROW: Final = 4
RAN_OUT: Final = 5
OVER_BUDGET: Final = 6
TOTAL_TIMEOUT: Final = 7
RAISED: Final = 8
ABANDONED: Final = 9

# The errors from `ERROR_ROW` to `RAISED`, in order: the name in the tables, and the words in a story.
ERROR_WORDS: Final = {
    "error_row": "its row says error",
    "no_row": "no row matches it",
    "ran_out": "its row has no retries left",
    "over_budget": "the retry budget is spent",
    "total_timeout": "its total_timeout has passed",
    "exception": "the client raised an exception",
}
ACTIONS: Final = ("success", "retry", "reschedule", "error")
# Indexed by one of the constants above, these give a call's `action` and `error` in the tables.
ACTION_NAMES: Final = (*ACTIONS[:ERROR_ROW], *["error"] * len(ERROR_WORDS), "cancelled")
ERROR_NAMES: Final = (*[None] * ERROR_ROW, *ERROR_WORDS, None)

EXTENSIONS: Final = ("delays", "backoff", "max_delay", "jitter", "retry_after")

RowCounts = tuple[int, ...]
"""How often one message has used each row."""
NO_COUNTS: Final[RowCounts] = ()


_JITTERS: Final = ("full", "equal", "decorrelated")


def _parse_jitter(value: object) -> str | Share:
    if (text := str(value).strip().lower()) in _JITTERS:
        return text
    if not text[:1].isdigit():
        raise ValueError(f"{quote(value)} is not allowed; write {', '.join(_JITTERS)}, or a share like 20%")
    return Share.parse(value)


_Jitter = Annotated[
    str | Share, parsed(_parse_jitter, type=["string", "number"], examples=[*_JITTERS, "20%"])
]


class Row(Settings):
    """One row of an action table, which says what to do about a range of answers."""

    shorthand: ClassVar[str] = "action"

    action: Annotated[Literal["success", "retry", "reschedule", "error"], AnyCase] = Field(
        description="One of success, retry, reschedule and error."
    )
    retries: Count | None = Field(None, description="Further calls allowed: 5 means six in all.")
    delay: Span | None = Field(None, description="The wait from the answer to the retry; default 0.")
    delays: tuple[Span, ...] | None = Field(
        None, min_length=1, description="The wait before each retry in turn; the last repeats."
    )
    backoff: float | None = Field(None, ge=1, le=1000, description="Multiplies the delay at each retry.")
    max_delay: Span | None = Field(None, description="The longest delay that backoff or jitter may give.")
    jitter: _Jitter | None = Field(None, description="full, equal, decorrelated, or a share either side.")
    retry_after: bool | None = Field(None, description="Wait as long as Retry-After says, where given.")

    @classmethod
    @override
    def key_mistakes(cls, given: Mapping[str, Any]) -> Mistakes:
        action = str(given.get("action")).lower()
        if action not in ACTIONS:
            return
        repeats = action in ("retry", "reschedule")
        if repeats and not given.keys() & {"retries", "delays"}:
            yield (), f"a {action} row needs retries; write {{action: {action}, retries: 5}}"
        if not repeats and "retries" in given:
            yield ("retries",), "only a retry or reschedule row takes retries; remove it"
        for key in ("delay", *EXTENSIONS):
            if key in given and action != "retry":
                yield (key,), f"only a retry row takes {key}; remove it, or write action: retry"
            elif key in given and key in ("backoff", "jitter") and not given.keys() & {"delay", "delays"}:
                yield (key,), f"{key} has no delay to work on; add one, like delay: 1s"
            elif key in given and key in ("delay", "backoff") and "delays" in given:
                yield (key,), f"delays lists every wait, so {key} does not go with it; keep one"

    @override
    def mistakes(self, context: Any) -> Mistakes:
        yield from out_of_order(self, "delay", "max_delay")
        if self.delays and self.jitter == "decorrelated":
            yield ("jitter",), "decorrelated jitter grows from one delay; write delay in place of delays"

    @property
    def allowed(self) -> int | None:
        """How many retries or reschedules the row allows, or None if it is a success or an error."""
        return len(self.delays) if self.retries is None and self.delays else self.retries

    def wait(self, nth: int, previous: int, retry_after: int | None, draw: Callable[[], float]) -> int:
        """Return the microseconds to wait before this row's `nth` retry, counted from 1.

        `previous` is the wait before the last retry and `retry_after` is the answer's Retry-After, both in
        microseconds. `draw` returns a random number from 0 to 1.
        """
        if self.retry_after and retry_after is not None:
            return retry_after
        base = self.delays[min(nth, len(self.delays)) - 1] if self.delays else self.delay or 0
        if self.backoff is None and self.jitter is None and not self.delays:
            return base
        cap = LONGEST if self.max_delay is None else self.max_delay
        if self.jitter == "decorrelated":
            upper = 3 * (max(previous, base) if nth > 1 else base)
            return min(cap, round(base + draw() * (upper - base)))
        wait = _grown(base, self.backoff or 1, nth - 1, cap)
        if self.jitter is None:
            return wait
        if isinstance(self.jitter, Share):
            return min(cap, round(wait * (1 + self.jitter * (2 * draw() - 1))))
        return round(wait * draw() if self.jitter == "full" else wait * (1 + draw()) / 2)


def _grown(base: int, factor: float, times: int, cap: int) -> int:
    try:
        return min(cap, round(base * factor**times))
    except OverflowError:
        return cap if base else 0


@cache
def describe_error(code: int, decision: int) -> str:
    """Return the sentence that says why a message is in error after its last answer."""
    why = ERROR_WORDS[str(ERROR_NAMES[decision])]
    return f"The last call ended in {Code(code)}, and {why}." if code else f"The message failed, since {why}."


Rows = Mapping[Codes, Row]


def overlaps(keys: list[Codes]) -> list[tuple[Codes, Codes]]:
    """Return each pair of row keys that claim the same code. A key that repeats a code pairs with itself."""
    parts = sorted(((*part, key) for key in keys for part in key.ranges), key=lambda part: part[:2])
    return [(first, second) for (_, high, first), (low, _, second) in pairwise(parts) if low <= high]


class RetryState(Protocol):
    """The facts about one message's earlier calls that an action table needs."""

    used: RowCounts
    wait: int
    """The microseconds that it waited before its latest retry, from which decorrelated jitter grows."""


_State = TypeVar("_State", bound=RetryState)


class ActionTable:
    """Applies rows to answers. Each message's counts are passed in, so one table serves all messages."""

    def __init__(self, rows: Rows) -> None:
        self._rows = list(rows.items())
        self._rules: dict[int, tuple[int, int, int | None]] = {}
        """For each code: its row's action, position and number of uses."""
        for position, (key, row) in enumerate(self._rows):
            self._rules |= dict.fromkeys(key.members, (ACTIONS.index(row.action), position, row.allowed))
        self.successes = frozenset().union(
            *(key.members for key, row in self._rows if row.action == "success")
        )
        # Cached, so that a million messages with the same counts share one tuple.
        self.count = lru_cache(maxsize=4096)(self._count)
        self._known_wait = lru_cache(maxsize=4096)(self._fixed_wait)

    def row_for(self, code: int) -> tuple[Codes, Row] | None:
        """Return the key and the row that match a code, or None if no row does."""
        return self._rows[self._rules[code][1]] if code in self._rules else None

    def decide(self, code: int, used: RowCounts = NO_COUNTS) -> int:
        """Return what an answer leads to, as one of the constants from `SUCCESS` to `RAN_OUT`."""
        rule = self._rules.get(code)
        if rule is None:
            return NO_ROW
        decision, position, allowed = rule
        return RAN_OUT if allowed is not None and (used[position] if used else 0) >= allowed else decision

    def _count(self, code: int, used: RowCounts) -> RowCounts:
        """Return the counts after a retry or a reschedule. A reschedule resets the retry counts."""
        decision, position, _ = self._rules[code]
        counts = list(used or [0] * len(self._rows))
        if decision == RESCHEDULE:
            counts = [
                n * (row.action == "reschedule") for n, (_, row) in zip(counts, self._rows, strict=True)
            ]
        counts[position] += 1
        return tuple(counts)

    def times_used(self, code: int, used: RowCounts) -> int:
        """Return how often a message has used the row that matches a code."""
        return used[self._rules[code][1]] if used else 0

    def retry(
        self, state: _State, code: int, retry_after: int | None, draw: Callable[[_State], float]
    ) -> int:
        """Count a retry in a message's state, and return the microseconds to wait before it is sent.

        `draw` gives the message's next random number from 0 to 1, and is called only for jitter.
        """
        state.used = used = self.count(code, state.used)
        if (wait := self._known_wait(code, used)) is None:
            position = self._rules[code][1]
            wait = self._rows[position][1].wait(used[position], state.wait, retry_after, partial(draw, state))
        state.wait = wait
        return wait

    def _fixed_wait(self, code: int, used: RowCounts) -> int | None:
        """Return the wait before the retry just counted, or None if jitter or Retry-After decides it."""
        position = self._rules[code][1]
        row = self._rows[position][1]
        return None if row.jitter or row.retry_after else row.wait(used[position], 0, None, lambda: 0)
