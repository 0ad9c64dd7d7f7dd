"""What the caller says about a recording that the file cannot say itself."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, tzinfo
from typing import Literal

MAX_ROWS = 20_000_000

OptionSyntax = Literal["python", "scenario", "shell"]


def named(*options: str) -> str:
    """Return the names of options for a message that may be read in a shell or in Python."""
    flags = " and ".join(f"--{option.replace('_', '-')}" for option in options)
    return f"{flags} (in Python, {' and '.join(f'{option}=' for option in options)})"


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """The options of `read_traffic`, as the format readers receive them."""

    format: str | None = None
    log_format: str | None = None
    encoding: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    zone: tzinfo = UTC
    date_order: Literal["dmy", "mdy"] | None = None
    duration_unit: str | None = None
    stamped: Literal["start", "end"] | None = None
    strict: bool = False
    progress: bool | None = None
    max_rows: int = MAX_ROWS
    for_arrivals: bool = False  # only times are wanted
    written_in: OptionSyntax = "python"

    def spelled(self, option: str, value: str) -> str:
        """Return an option as this caller would write it, for use in a message."""
        if self.written_in == "shell":
            return f"`--{option.replace('_', '-')} {shlex.quote(value)}`"
        return f"`{option}: {value}`" if self.written_in == "scenario" else f"`{option}={value!r}`"
