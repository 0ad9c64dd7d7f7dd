"""Oracle Health Insurance's rules for restarting errored tasks: its paths, refusals and batch statuses."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Final, NamedTuple

LARGEST_BATCH: Final = 200

CONTEXT_ROOT: Final = "/api"
BATCH_PATH: Final = "/taskprocessing/tasks/restart"
SINGLE_PATH: Final = "/taskprocessing/{task}/restart"
STATUS_PATH: Final = "/taskprocessing/taskrestartbatches/{batch}/status"
IDS_FIELD: Final = "taskIds"

IN_PROGRESS: Final = "In Progress"
WITHOUT_ERRORS: Final = "Completed without errors"
WITH_ERRORS: Final = "Completed with errors"

NOT_RESTARTABLE: Final = "OHI-IP-TASK-004"
TOO_MANY_IDS: Final = "OHI-IP-TASK-005"
NO_IDS: Final = "OHI-IP-TASK-006"


class RestartRefusal(NamedTuple):
    """The reason that a request restarts nothing, which the API sends with status 422."""

    code: str
    message: str
    task_ids: tuple[str, ...] = ()


def refusal_of(task_ids: Sequence[str], is_errored: Callable[[str], bool]) -> RestartRefusal | None:
    """Return why a restart request is refused, or None if it is valid. One bad ID refuses all of it."""
    if not task_ids:
        return RestartRefusal(NO_IDS, "The request names no task; give at least one task ID.")
    if len(task_ids) > LARGEST_BATCH:
        message = f"The request names {len(task_ids)} tasks; give at most {LARGEST_BATCH}."
        return RestartRefusal(TOO_MANY_IDS, message)
    if bad := tuple(dict.fromkeys(task for task in task_ids if not is_errored(task))):
        return RestartRefusal(NOT_RESTARTABLE, f"Unknown or not errored: {', '.join(bad)}.", bad)
    return None


def batch_status(is_finished: bool, failed: int) -> str:
    """Return the status of a batch in which so many tasks have errored again."""
    return (WITH_ERRORS if failed else WITHOUT_ERRORS) if is_finished else IN_PROGRESS


@dataclass(eq=False, slots=True)
class Batch:
    """The tasks of one restart request. Its moments are microseconds on the caller's clock."""

    number: int
    submitted: int
    size: int
    finished: int | None = None
    settled: int = 0
    failed: dict[int, str] = field(default_factory=dict)
    """What went wrong with each task that errored again, by its ID."""

    def settle(self, task: int, now: int, error: str | None) -> None:
        """Note that a task has succeeded, or errored again."""
        self.settled += 1
        if error is not None:
            self.failed[task] = error
        if self.settled == self.size:
            self.finished = now

    @property
    def status(self) -> str:
        """The batch's status, as the status resource words it."""
        return batch_status(self.finished is not None, len(self.failed))
