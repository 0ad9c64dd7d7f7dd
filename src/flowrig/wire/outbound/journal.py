"""The file that a live run writes as it goes, so that even a killed process leaves a record."""

import csv
import re
from datetime import UTC, datetime
from pathlib import Path
from typing import Final

from flowrig.core.errors import Problem, ScenarioError
from flowrig.core.outputs import OutputKind
from flowrig.engine.calls import DONE, NOT_APPLIED
from flowrig.rules.codes import Code
from flowrig.wire.outbound.exchange import CallInfo, Outcome

_JOURNAL: Final = OutputKind("journal", None)
_COLUMNS: Final = ("time", "call", "token", "step", "attempt", "method", "url", "answer", "applied")
_APPLIED: Final = {**dict.fromkeys(DONE, "yes"), NOT_APPLIED: "no"}
_UNKNOWN: Final = "unknown"
_FORMULA: Final = re.compile(r"^(?=[=+\-@\t\r])")


class CallJournal:
    """A CSV file that gains a row before each call is sent, and another when it ends.

    Each row is handed to the system at once, which is enough for it to outlive the process. Waiting for the
    disk too would add to every latency that the run measures. Both methods raise ScenarioError if they fail.
    """

    def __init__(self, file: Path) -> None:
        """Raise an error, before anything is sent, unless this is a new file that can be written."""
        if file.is_file() and file.stat().st_size:
            message = "lists calls that an earlier run sent to a real server; read it, and move it elsewhere"
            raise ScenarioError(Problem(message, file=str(file)))
        _JOURNAL.check(file)
        self._file = file
        self._under_way: dict[int, tuple[object, ...]] = {}

    def note_sending(self, call: int, outcome: Outcome, masked_url: str) -> None:
        """Write that a call is about to be sent."""
        info: CallInfo = outcome.request.extensions["flowrig"]
        step = _FORMULA.sub("'", info.step)
        self._under_way[call] = (call, info.token, step, info.attempt, outcome.request.method, masked_url)
        self._append(*self._under_way[call], "", _UNKNOWN)

    def note_end(self, call: int, outcome: Outcome) -> None:
        """Write how a call has ended."""
        self._append(
            *self._under_way.pop(call), str(Code(outcome.code)), _APPLIED.get(outcome.applied, _UNKNOWN)
        )

    def _append(self, *cells: object) -> None:
        row = (datetime.now(UTC).isoformat(timespec="milliseconds"), *cells)
        try:
            self._file.parent.mkdir(parents=True, exist_ok=True)
            with self._file.open("a", encoding="utf-8", errors="replace", newline="") as stream:
                csv.writer(stream, lineterminator="\n").writerows([row] if stream.tell() else [_COLUMNS, row])
        except OSError as error:
            message = f"cannot be written, so nothing more was sent: {error.strerror}"
            raise ScenarioError(Problem(message, file=str(self._file))) from None
