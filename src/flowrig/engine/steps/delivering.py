"""What an endpoint step does around its calls: turns, workers, the total timeout, errors and restarts."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from typing_extensions import override

from flowrig.engine.calls import Callee
from flowrig.engine.deliveries import Delivery, RestartedToken
from flowrig.engine.job_queue import JobQueue
from flowrig.engine.records import CANCELLED, COMPLETED, ERRORED, OPEN, STUCK, UNFINISHED, Recorder
from flowrig.engine.restart import ErroredTasks
from flowrig.engine.routes import Chooser
from flowrig.engine.steps.base import Behaviour, Unended
from flowrig.engine.timers import Timers
from flowrig.engine.tokens import NEVER, Execution
from flowrig.engine.world import World
from flowrig.rules.admission import Admission, Turn
from flowrig.rules.retry import ABANDONED, SUCCESS, TOTAL_TIMEOUT, describe_error
from flowrig.scenario.steps import EndpointStep


@dataclass(frozen=True)
class Services:
    """What all endpoint steps of a simulation share."""

    targets: Mapping[str, Callee]
    queue: JobQueue
    errored_tasks: ErroredTasks


class DeliveringBehaviour(Behaviour):
    """Turns each visit into deliveries. The `work` of a visit is its latest delivery.

    A subclass makes the calls in `work`, and later calls `succeed` or `fail` from an event of the clock.
    """

    def __init__(self, world: World, index: int, name: str, step: EndpointStep, services: Services) -> None:
        super().__init__(world, index, name, step)
        self._queue, self._errored_tasks = services.queue, services.errored_tasks
        self._step_key = world.streams.step_key(name)
        self._order_by, self._total_timeout = step.order_by, step.total_timeout
        self._admission = Admission[Delivery](step.concurrency) if step.concurrency or step.order_by else None
        self._turns: dict[Delivery, Turn[Delivery]] = {}
        self._total_timeouts = Timers(world.clock, self._run_out_of_time)
        self._has_policies = bool(self._admission or self._total_timeout)
        self._starts_at_once = services.queue.starts_at_once and not self._admission
        world.recorder.delivering_steps.append(index)
        # Coming back to the step asks for the same work again, unless that is meant to be repeated.
        is_resent = not step.is_repeatable and world.scenario.flow.can_revisit(name)
        self._first_visits: dict[int, int] | None = {} if is_resent else None
        self.on_applied: list[Callable[[Execution], None]] = []
        """The outside callers that this step's requests set off."""

    @abstractmethod
    def work(self, delivery: Delivery) -> None:
        """Begin or resume the calls of a delivery, which has just been given a worker."""

    @abstractmethod
    def interrupt(self, delivery: Delivery, decision: int) -> None:
        """Stop the calls of a delivery, which is `ABANDONED` or `TOTAL_TIMEOUT`, and write their rows."""

    @abstractmethod
    def record_open_calls(self, delivery: Delivery, recorder: Recorder) -> None:
        """Write the rows of the calls of a delivery that are still in flight."""

    @override
    def begin(self, execution: Execution) -> None:
        request = execution.visit
        if self._first_visits is not None:
            request = self._first_visits.setdefault(execution.key, request)
        execution.work = delivery = Delivery(execution, request)
        if self._starts_at_once:
            self.work(delivery)
        else:
            self._submit(delivery)

    def enter_errored(self, execution: Execution) -> None:
        """Begin a visit as an errored task, with no call made."""
        self.visits.enter_without_work(execution)
        if self._first_visits is not None:
            self._first_visits[execution.key] = execution.visit
        execution.work = delivery = Delivery(execution, execution.visit, ended=self._clock.now)
        self._errored_tasks.add(delivery)

    def restart(self, failed: Delivery, restarted: RestartedToken) -> None:
        """Begin a new delivery, with fresh counts, in the visit of one that has failed."""
        execution = failed.execution
        execution.work = delivery = Delivery(execution, failed.request, failed.attempt, restarted)
        self._submit(delivery)

    def start_total_timeout(self, delivery: Delivery) -> None:
        """Start the step's `total_timeout`, if it has one and this is the delivery's first call."""
        if self._total_timeout and delivery not in self._total_timeouts.running:
            self._total_timeouts.start(self._clock.now + self._total_timeout, delivery)

    def succeed(self, delivery: Delivery, route: Chooser | None = None) -> None:
        """End a delivery as a success, and send its execution along `route`, or else along `next`."""
        execution = delivery.execution
        if delivery.restart:
            self._end(delivery, COMPLETED, SUCCESS)
        else:  # the recorder knows from the visit alone that its one delivery succeeded
            delivery.ended = self._clock.now
        execution.work = None
        self.visits.leave(execution, route and route(execution))
        if delivery.has_worker or self._has_policies:
            self._free(delivery)

    def fail(
        self, delivery: Delivery, decision: int, code: int = 0, route: Chooser | None = None, detail: str = ""
    ) -> None:
        """End a delivery in error. Without `route` or an `on_error`, its visit becomes an errored task."""
        execution = delivery.execution
        self._end(
            delivery,
            ERRORED,
            decision,
            detail or describe_error(code, decision),
            self._recorder.detail(detail),
        )
        if route := route or self._choosers.get("on_error"):
            execution.work = None
            self.visits.leave(execution, route(execution))
        else:
            self._errored_tasks.add(delivery)
        self._free(delivery)

    @override
    def release(self, execution: Execution) -> None:
        delivery, execution.work = execution.work, None
        if delivery.ended != NEVER:
            self._errored_tasks.discard(delivery)
            return
        self.interrupt(delivery, ABANDONED)
        self._end(delivery, CANCELLED, ABANDONED)
        self._free(delivery)

    @override
    def record_open(self, execution: Execution, recorder: Recorder) -> Unended:
        delivery: Delivery = execution.work
        if delivery.ended != NEVER:
            recorder.visit(execution, self.index, NEVER, STUCK)
            return Unended(delivery.ended, ERRORED, self.index)
        batch = delivery.restart.batch.number if delivery.restart else 0
        recorder.delivery(execution, batch, delivery.began, NEVER, UNFINISHED, OPEN)
        self.record_open_calls(delivery, recorder)
        return super().record_open(execution, recorder)

    def _submit(self, delivery: Delivery) -> None:
        if self._admission is None:
            self._queue.submit(delivery)
            return
        group = delivery.execution.data.get(self._order_by, "") if self._order_by else None
        self._turns[delivery] = self._admission.join(delivery, group)
        self._admit(self._admission)

    def _admit(self, admission: Admission[Delivery]) -> None:
        for delivery in admission.admit():
            if delivery.is_wanted:
                self._queue.submit(delivery)

    def _run_out_of_time(self, delivery: Delivery) -> None:
        self.interrupt(delivery, TOTAL_TIMEOUT)
        self.fail(delivery, TOTAL_TIMEOUT)

    def _end(
        self, delivery: Delivery, outcome: int, decision: int, error: str | None = None, detail: int = 0
    ) -> None:
        delivery.ended = now = self._clock.now
        execution, restarted = delivery.execution, delivery.restart
        batch = restarted.batch.number if restarted else 0
        self._recorder.delivery(execution, batch, delivery.began, now, outcome, decision, detail)
        if restarted:
            self._errored_tasks.settle(execution.token, restarted, error)

    def _free(self, delivery: Delivery) -> None:
        """Pass on a delivery's worker and turn. This comes last, so nothing that it cancelled gets them."""
        self._queue.release(delivery)
        if self._has_policies:
            self._total_timeouts.cancel(delivery)
            if self._admission:
                self._admission.leave(self._turns.pop(delivery))
                self._admit(self._admission)
