"""A delivery: one message under way at an endpoint step, from entering or a restart to success or error."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from flowrig.engine.calls import Call, Message
from flowrig.engine.tokens import NEVER, often_changed
from flowrig.rules.oracle_health import Batch
from flowrig.rules.retry import NO_COUNTS, RowCounts

if TYPE_CHECKING:
    from flowrig.engine.steps.delivering import DeliveringBehaviour


@dataclass(slots=True)
class RestartedToken:
    """One token in a restart batch. It is settled once all of its restarted tasks are."""

    batch: Batch
    tasks_left: int
    error: str | None = None


@often_changed
class Delivery(Message):
    """A message with its retry state, and with its place in the job queue. Moments are microseconds."""

    attempt: int = 0
    restart: RestartedToken | None = None
    ended: int = NEVER
    used: RowCounts = NO_COUNTS
    wait: int = 0
    call: Call | None = None
    has_worker: bool = False
    """Whether it holds one of a limited number of workers."""
    in_run: bool = False

    @property
    def began(self) -> int:
        """When its visit was entered or, if it is a restart, when that was asked for."""
        return self.restart.batch.submitted if self.restart else self.execution.entered

    @property
    def step(self) -> "DeliveringBehaviour":
        """The step that it is at, for as long as its visit lasts."""
        return self.execution.step  # type: ignore[return-value]

    @property
    def is_wanted(self) -> bool:
        """Whether it has neither ended nor is about to be cancelled."""
        return self.ended == NEVER and not self.execution.is_cancelled
