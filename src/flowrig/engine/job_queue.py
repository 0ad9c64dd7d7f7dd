"""The job queue: one handler, whose runs pick up waiting messages, and the workers that deliver them."""

import sys
from collections import deque
from collections.abc import Generator
from heapq import heappop, heappush

import simpy

from flowrig.engine.clock import JOB_QUEUE, Clock
from flowrig.engine.deliveries import Delivery
from flowrig.scenario.operations import JobQueueSettings


class JobQueue:
    """Gives deliveries their workers. One that has ended while it waited is passed over."""

    def __init__(self, clock: Clock, settings: JobQueueSettings) -> None:
        self._clock = clock
        self._every = int(settings.every)
        self._per_run = settings.per_run or sys.maxsize
        self.free_workers = settings.workers or sys.maxsize
        self._need_a_worker: deque[Delivery] = deque()
        self._waiting: dict[int, Delivery] = {}  # by visit
        self._by_age: list[int] = []  # a heap of those visits, which are numbered in order
        self._in_run = 0
        self._has_work, self._run_ended = clock.event(), clock.event()
        self._waits_for_run = settings.first_try == "next_run"
        self.starts_at_once = not self._waits_for_run and settings.workers is None
        """Whether a new message never has to wait here, so that its step can begin without asking."""
        clock.process(self._handler())

    def submit(self, delivery: Delivery) -> None:
        """Take a new or restarted message."""
        if self._waits_for_run:
            self.hold(delivery)
        else:
            self._start(delivery)

    def hold(self, delivery: Delivery) -> None:
        """Keep a message for the next run."""
        if (visit := delivery.execution.visit) not in self._waiting:  # else one that ended here is replaced
            heappush(self._by_age, visit)
        self._waiting[visit] = delivery
        if not self._has_work.triggered:
            self._has_work.succeed()

    def release(self, delivery: Delivery) -> None:
        """Free the worker of a message that has ended or been rescheduled, and take it out of its run."""
        if delivery.in_run:
            delivery.in_run = False
            self._in_run -= 1
            if not self._in_run:
                self._run_ended.succeed()
        if delivery.has_worker:
            delivery.has_worker = False
            self.free_workers += 1
            while self._need_a_worker and self.free_workers:
                if (waiting := self._need_a_worker.popleft()).is_wanted:
                    self._start(waiting)

    def _start(self, delivery: Delivery) -> None:
        if self.free_workers:
            self.free_workers -= 1
            delivery.has_worker = True
            delivery.step.work(delivery)
        else:
            self._need_a_worker.append(delivery)

    def _handler(self) -> Generator[simpy.Event, object, None]:
        clock, last_end = self._clock, 0
        while True:
            if not self._waiting:
                self._has_work = clock.event()
            yield self._has_work
            yield clock.next_tick(last_end, self._every, JOB_QUEUE)
            self._run_ended = clock.event()
            while self._waiting and self._in_run < self._per_run:
                delivery = self._waiting.pop(heappop(self._by_age))
                if delivery.is_wanted:
                    delivery.in_run = True
                    self._in_run += 1
                    self._start(delivery)
            if self._in_run:
                yield self._run_ended
            last_end = clock.now
