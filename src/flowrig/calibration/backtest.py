"""The back-test: run with the recorded client's own policy, does a model do what the recording did?"""

import math
from dataclasses import dataclass
from statistics import median
from typing import Final, NamedTuple, Self

import numpy as np
import pandas as pd

from flowrig.calibration.inference.observed import Observed
from flowrig.core.arrays import Ints
from flowrig.core.dtypes import TEXT
from flowrig.core.text import counted
from flowrig.core.units import SECOND, humanize
from flowrig.engine.records import Records
from flowrig.rules.codes import LOWEST_STATUS, Code
from flowrig.traffic.calls import FIRST_FAILURE

_INTERVALS: Final = 40
_LEAST_IN_AN_INTERVAL: Final = 10
_SUCCESS: Final = 200
_SLACK: Final = 3
"""So few calls or messages are never a mismatch."""


class Tally(NamedTuple):
    """What a run, or the recording, came to."""

    lost: int
    sent: Ints
    """When each call began, in microseconds from the first request."""
    answers: Ints
    """Each call's failure, or 200 for any success."""

    @classmethod
    def of_run(cls, records: Records) -> Self:
        """Count a run of one endpoint step, in which a message is lost if its last call failed."""
        calls = records.attempts
        codes = calls["code"].astype(np.int64)
        answers = np.where((codes >= LOWEST_STATUS) & (codes < FIRST_FAILURE), _SUCCESS, codes)
        last_answers = np.zeros(len(records.tokens), np.int64)
        last_answers[calls["token"] - 1] = answers
        return cls(int((last_answers != _SUCCESS).sum()), calls["sent"], answers)


@dataclass(frozen=True)
class BackTest:
    """Runs of one model beside the recording. Each gap is a multiple of what is tolerated."""

    recorded: Tally
    runs: list[Tally]
    messages: int
    is_open_loop: bool
    """Whether the runs were sent the recorded calls, each as a message, and retried none."""

    @classmethod
    def of(cls, observed: Observed, *, is_open_loop: bool) -> Self:
        """Return a back-test of this recording that has no runs yet."""
        trace = observed.trace
        is_lost = trace.failed if is_open_loop else trace.failed[trace.messages.last_calls]
        answers = np.where(observed.failed, observed.codes, _SUCCESS)
        return cls(Tally(int(is_lost.sum()), observed.starts, answers), [], len(is_lost), is_open_loop)

    @property
    def passed(self) -> bool:
        """Whether the recording could be one of this model's runs, as one of them comes close to it."""
        return min(self.distances) <= 1

    @property
    def matches_losses(self) -> bool:
        """Whether some run loses about as many messages as the recording, whatever its calls."""
        return any(self._gaps(run)["lost"] <= 1 for run in self.runs)

    @property
    def usual_distance(self) -> float:
        """The median of the runs' distances."""
        return median(self.distances)

    @property
    def distances(self) -> list[float]:
        """The largest gap of each run."""
        return [max(self._gaps(run).values()) for run in self.runs]

    @property
    def closest(self) -> Tally:
        """The run that comes closest to the recording."""
        return self.runs[int(np.argmin(self.distances))]

    def summary(self) -> str:
        """Set the closest run beside the recording, in a clause."""
        run, recorded = self.closest, self.recorded
        if self.is_open_loop:
            return f"fails {counted(run.lost, 'call')}, where the recording has {recorded.lost:,} failures"
        text = (
            f"loses {counted(run.lost, 'message')} in {len(run.sent):,} calls, "
            f"where the recording lost {recorded.lost:,} in {len(recorded.sent):,}"
        )
        return text + (", but its failures fall at other times" if self._gaps(run)["answers"] > 1 else "")

    def table(self, start: pd.Timestamp) -> pd.DataFrame:
        """Return the calls of each interval by their answer, as `recorded` and in the closest run."""
        counts = {"recorded": self._counts(self.recorded), "modelled": self._counts(self.closest)}
        intervals = max(len(each) for side in counts.values() for each in side.values())
        times = start + pd.to_timedelta(np.arange(intervals) * self._interval, unit="us")
        parts = [
            pd.DataFrame(
                {"time": times, "answer": "success" if answer == _SUCCESS else str(Code(answer))}
                | {side: _padded(each.get(answer), intervals) for side, each in counts.items()}
            )
            for answer in sorted(
                {*counts["recorded"], *counts["modelled"]}, key=lambda code: (code != _SUCCESS, code)
            )
        ]
        table = pd.concat(parts, ignore_index=True).astype({"answer": TEXT})
        table.attrs["interval"] = humanize(self._interval / SECOND)
        return table

    def _gaps(self, run: Tally) -> dict[str, float]:
        recorded, messages = self.recorded, self.messages
        by_chance = min(3 * math.sqrt(recorded.lost), 0.05 * messages)
        retries = len(recorded.sent) - messages
        return {
            "lost": abs(run.lost - recorded.lost)
            / (_SLACK + max(by_chance, min(0.1 * recorded.lost, 0.03 * messages))),
            "calls": abs(len(run.sent) - len(recorded.sent))
            / (_SLACK + 3 * math.sqrt(retries) + 0.1 * retries + 0.01 * messages),
            "answers": self._misplaced(run) / (_SLACK + 0.1 * int((recorded.answers != _SUCCESS).sum())),
        }

    def _misplaced(self, run: Tally) -> float:
        """Count the failures of each kind and interval by which a run differs, beyond what chance brings."""
        sides, misplaced = (self._counts(self.recorded), self._counts(run)), 0.0
        for answer in {*sides[0], *sides[1]} - {_SUCCESS}:
            intervals = max(len(side.get(answer, ())) for side in sides)
            one, other = (_padded(side.get(answer), intervals) for side in sides)
            misplaced += (np.abs(one - other) - 2 * np.sqrt(one + other)).clip(min=0).sum()
        return misplaced

    def _counts(self, tally: Tally) -> dict[int, Ints]:
        # Retries that a model makes long after the recording's end all count in one last interval.
        intervals = (tally.sent // self._interval).clip(max=2 * _INTERVALS)
        return {
            answer: np.bincount(intervals[tally.answers == answer])
            for answer in np.unique(tally.answers).tolist()
        }

    @property
    def _interval(self) -> int:
        sent = self.recorded.sent
        intervals = min(_INTERVALS, max(len(sent) // _LEAST_IN_AN_INTERVAL, 1))
        return max(-(-int(sent[-1]) // intervals // SECOND), 1) * SECOND


def _padded(counts: Ints | None, length: int) -> Ints:
    return np.zeros(length, np.int64) if counts is None else np.pad(counts, (0, length - len(counts)))
