"""The lines under `expect`, which put limits on a run's figures."""

import math
import operator
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Any, Final, Self

from flowrig.core.errors import quote, suggest
from flowrig.core.settings import read_by
from flowrig.scenario.context import Context
from flowrig.scenario.figures import check_figure, parse_amount

_COMPARISONS: Final[dict[str, Callable[[float, float], bool]]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<=": operator.le,
    ">=": operator.ge,
    "<": operator.lt,
    ">": operator.gt,
}
_KNOWN_FAILURE: Final = re.compile(r" ?\(known failure\)$", re.IGNORECASE)
_LINE: Final = re.compile(r"(?:([^.]{1,100})\.)?(\w{1,100}) ?(==|!=|<=|>=|<|>) ?(.{1,100})")


@dataclass(frozen=True, repr=False)
class Expectation:
    """One line like `orders.errored == 0`. A limit is in seconds, a fraction of 1, or a plain number.

    A line that ends in `(known failure)` is judged as any other, but does not fail `flowrig test`.
    """

    text: str = field(compare=False)
    scope: str | None
    figure: str
    comparison: str
    limit: float
    is_known_failure: bool = field(default=False, compare=False)

    @classmethod
    def parse(cls, value: object) -> Self:
        """Read a line such as `errored == 0`; raise ValueError for anything else."""
        written = " ".join(str(value).split())
        text = _KNOWN_FAILURE.sub("", written)
        parts = _LINE.fullmatch(text) if isinstance(value, str) else None
        if not parts:
            raise ValueError(f"{quote(value)} is not an expectation; write it like errored == 0")
        scope, figure, comparison, limit = parts.groups()
        check_figure(figure)
        return cls(text, scope, figure, comparison, parse_amount(figure, limit), text != written)

    @property
    def name(self) -> str:
        """The figure's name, after that of its source or step if it has one."""
        return f"{self.scope}.{self.figure}" if self.scope else self.figure

    @property
    def written(self) -> str:
        """The line as a scenario file has it."""
        return f"{self.text} (known failure)" if self.is_known_failure else self.text

    def is_met_by(self, value: float) -> bool:
        """Return whether a value meets the limit. An undefined value meets none, not even `!=`."""
        return not math.isnan(value) and _COMPARISONS[self.comparison](value, self.limit)

    def __str__(self) -> str:
        return self.text

    __repr__ = __str__


def _read_expectation(raw: Any, context: Context) -> Expectation:
    expectation = Expectation.parse(raw)
    scope = expectation.scope
    if scope in context.steps and scope in context.sources:
        raise ValueError(f"{scope} is both a source and a step; rename one of them")
    if scope and scope not in context.steps and scope not in context.sources:
        advice = suggest(scope, [*context.sources, *context.steps])
        raise ValueError(f"there is no source or step {quote(scope)}; {advice}")
    return expectation


ExpectLine = Annotated[Expectation, read_by(_read_expectation, written_as=str)]
