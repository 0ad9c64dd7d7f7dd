"""The outcome of a call as one number: an HTTP status, or a fault that came in its place."""

import re
from dataclasses import dataclass
from typing import Final, Self

from flowrig.core.errors import quote

# Faults are numbered below the statuses, so that one small integer stands for either.
TIMEOUT: Final = 1
CONNECT_ERROR: Final = 2
CIRCUIT_OPEN: Final = 3
TARGET_FAULTS: Final = {"timeout": TIMEOUT, "connect_error": CONNECT_ERROR}
FAULTS: Final = {**TARGET_FAULTS, "circuit_open": CIRCUIT_OPEN}
"""With the faults of a target goes that of a call which a circuit breaker kept from being sent."""
FAULT_NAMES: Final = {code: name for name, code in FAULTS.items()}
LOWEST_STATUS: Final = 100
HIGHEST_STATUS: Final = 599
SUCCESSFUL: Final = range(200, 300)
MAY_HAVE_WORKED: Final = (TIMEOUT, 500, 502, 504)
"""After these a caller cannot know whether the target did the work."""


class Code(int):
    """A status from 100 to 599, or a fault."""

    @classmethod
    def parse(cls, value: object) -> Self:
        """Read a status such as `503` or a fault such as `timeout`; raise ValueError for anything else."""
        text = str(value).strip().lower()
        if text in TARGET_FAULTS:
            return cls(TARGET_FAULTS[text])
        if not re.fullmatch("[0-9]{3}", text) or not LOWEST_STATUS <= int(text) <= HIGHEST_STATUS:
            raise ValueError(
                f"{quote(value)} is not a status or a fault; write 100 to 599, timeout or connect_error"
            )
        return cls(text)

    @property
    def is_success(self) -> bool:
        """Whether it is a 2xx status."""
        return int(self) in SUCCESSFUL

    def __str__(self) -> str:
        return FAULT_NAMES.get(self) or str(int(self))

    __repr__ = __str__


@dataclass(frozen=True, repr=False)
class Codes:
    """The key of an action table's row: statuses, ranges of them and faults, which share one count."""

    ranges: tuple[tuple[Code, Code], ...]
    """The lowest and the highest code of each part, in the order in which they were written."""

    @classmethod
    def parse(cls, value: object) -> Self:
        """Read `429`, `502-504`, `5xx`, a fault, or several of those with commas between them."""
        return cls(tuple(_parse_range(part.strip().lower()) for part in str(value).split(",")))

    @property
    def members(self) -> list[int]:
        """Every code that the key names."""
        return [code for low, high in self.ranges for code in range(low, high + 1)]

    @property
    def has_fault(self) -> bool:
        """Whether the key names any fault."""
        return any(low in FAULT_NAMES for low, _ in self.ranges)

    def __str__(self) -> str:
        return ", ".join(str(low) if low == high else f"{low}-{high}" for low, high in self.ranges)

    __repr__ = __str__


def _parse_range(text: str) -> tuple[Code, Code]:
    if text in FAULTS:
        return Code(FAULTS[text]), Code(FAULTS[text])
    if re.fullmatch("[1-5]xx", text):
        text = f"{text[0]}00-{text[0]}99"
    ends = re.fullmatch(r"([0-9]+) ?- ?([0-9]+)", text)
    low, high = map(Code.parse, ends.groups() if ends else (text, text))
    if low > high:
        raise ValueError(f"the range {text} runs backwards; write {high}-{low}")
    return low, high
