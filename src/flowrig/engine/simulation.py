"""One scenario, assembled and ready to be moved through time."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from itertools import count, repeat

from flowrig.core.settings import NOTHING
from flowrig.engine.arrivals import source_identities
from flowrig.engine.callbacks import CallbackSender
from flowrig.engine.calls import Callee
from flowrig.engine.clock import NORMAL
from flowrig.engine.collector import collector_paused, free_simulation
from flowrig.engine.job_queue import JobQueue
from flowrig.engine.records import Recorder, Records
from flowrig.engine.restart import ErroredTasks, Operator
from flowrig.engine.routes import Router
from flowrig.engine.runaway import HORIZON, RunawayGuard
from flowrig.engine.steps import BEHAVIOURS, BehaviourMaker
from flowrig.engine.steps.delivering import DeliveringBehaviour, Services
from flowrig.engine.steps.receive import ReceiveBehaviour
from flowrig.engine.targets.factory import model_of
from flowrig.engine.tokens import Execution, Token
from flowrig.engine.values import starting_data
from flowrig.engine.world import World
from flowrig.rules.oracle_health import Batch
from flowrig.rules.questetra.deadline import ARRIVED, ENTERED
from flowrig.rules.questetra.items import Data
from flowrig.scenario.arrivals import Source
from flowrig.scenario.model import Scenario

TargetMaker = Callable[[World, str], Callee]
Progress = Callable[[int, int], object]
"""Called now and then with how much of the run is done, and how much there is in all."""


@dataclass(frozen=True, slots=True)
class EntryPoint:
    """How the tokens of one source come in."""

    source: int
    keys: Iterator[int]
    """The key of each of its tokens in turn."""
    data: Callable[[int], Data]
    enter: Callable[[Execution], None]


class Simulation:
    """The running form of a scenario.

    `targets` and `behaviours` give, by name, what takes the place of a target's model or of a step's work.
    """

    def __init__(
        self,
        scenario: Scenario,
        targets: Mapping[str, TargetMaker] = NOTHING,
        progress: Progress | None = None,
        behaviours: Mapping[str, BehaviourMaker] = NOTHING,
    ) -> None:
        self.world = world = World(scenario)
        self.clock = world.clock
        self.targets = {name: targets.get(name, model_of)(world, name) for name in scenario.targets}
        self.errored_tasks = ErroredTasks(world)
        if scenario.restart:
            Operator(world.clock, self.errored_tasks, scenario.restart)
        self.queue = JobQueue(world.clock, scenario.job_queue)
        services = Services(self.targets, self.queue, self.errored_tasks)
        self.steps = {
            name: behaviours.get(name, BEHAVIOURS[step.type])(world, index, name, step, services)
            for index, (name, step) in enumerate(scenario.steps.items())
        }
        self.receivers = {
            name: step for name, step in self.steps.items() if isinstance(step, ReceiveBehaviour)
        }
        self._senders = {
            name: step for name, step in self.steps.items() if isinstance(step, DeliveringBehaviour)
        }
        router = Router(world, {name: step.visits for name, step in self.steps.items()})
        for step in self.steps.values():
            step.connect(router)
        self._on_arrival = self._connect_callers()
        self._source_names: list[str] = []
        self._entry_points = [
            *map(self.entry_point, scenario.source_names, scenario.arrivals, source_identities(scenario))
        ]
        self.arrivals = world.arrivals
        self._guard, self._progress = RunawayGuard(world), progress
        self._stopped_at: int | None = 0
        world.clock.checkpoint = self._checkpoint

    def run(self) -> None:
        """Run to the scenario's `until`, or else until nothing is left to happen."""
        until = self.world.scenario.until
        self.advance_to(HORIZON if until is None else int(until))
        if until is None:
            if self.next_moment() is not None:
                self._guard.stop_at_horizon()
            self._stopped_at = None

    def advance_to(self, moment: int) -> None:
        """Carry out all that is due up to and including a moment."""
        first = self.arrivals.next_moment()
        if first is None or first > moment:  # a stand-in comes here for each request, mostly in vain
            self.clock.run_through(moment)
        else:
            moments, sources = self.arrivals.take_through(moment)
            entries = map(self._entry_points.__getitem__, sources)
            self.clock.run_through(moment, zip(moments, repeat(NORMAL), repeat(self.admit), entries))
        self._stopped_at = moment

    def next_moment(self) -> int | None:
        """Return the next moment at which something may happen, or None if nothing will."""
        moments = (self.clock.next_moment(), self.arrivals.next_moment())
        return min((moment for moment in moments if moment is not None), default=None)

    def admit(self, entry: EntryPoint) -> Token:
        """Let a token arrive now."""
        roots, key, data_for = self.world.roots, next(entry.keys), entry.data
        token = Token(len(roots), entry.source, self.clock.now, data_for(key))
        roots.append(execution := Execution(token, key))
        enter = entry.enter
        enter(execution)
        return token

    def entry_point(self, name: str, source: Source, identity: str) -> EntryPoint:
        """Return the way in for a source. It has its `name` in the tables and its `identity` in draws."""
        scenario, streams = self.world.scenario, self.world.streams
        if name not in self._source_names:
            self._source_names.append(name)
        first = scenario.entry_of(source)
        # A flow that can never get to a receive step has no callers there.
        reachable = scenario.flow.reachable([first]) if self._on_arrival else set()
        callers = [set_off for step, set_off in self._on_arrival if step in reachable]
        is_errored = source.state == "errored"
        enter = self._senders[first].enter_errored if is_errored else self.steps[first].visits.enter
        return EntryPoint(
            self._source_names.index(name),
            count(streams.source_key(identity)),
            starting_data(streams, scenario, source),
            partial(_call_each, [*callers, enter]) if callers else enter,
        )

    def records(self) -> Records:
        """Return all that has happened so far. The simulation can go on afterwards."""
        recorder, batches = deepcopy((self.world.recorder, self.errored_tasks.batches))
        for root in filter(None, self.world.roots):
            recorder.token(root.token, *root.step.record_open(root, recorder))
        return self._closer(recorder, batches)()

    def wind_up(self) -> Callable[[], Records]:
        """End the simulation for good, and return a function that holds only its records, and gives them."""
        roots, recorder = self.world.roots, self.world.recorder
        for root in filter(None, reversed(roots)):
            recorder.token(root.token, *root.step.record_open(root, recorder))
            root.work = roots[root.token.number] = None  # its rows take its place in memory
        return self._closer(recorder, self.errored_tasks.batches)

    def _closer(self, recorder: Recorder, batches: list[Batch]) -> Callable[[], Records]:
        return partial(recorder.close, batches, list(self.steps), self._source_names[:], self._stopped_at)

    def _connect_callers(self) -> list[tuple[str, Callable[[Execution], None]]]:
        """Hook each caller to what sets it off, and return those that wait for an arrival."""
        on_arrival: list[tuple[str, Callable[[Execution], None]]] = []
        for step in self.receivers.values():
            for position, callback in enumerate(step.settings.callbacks):
                if callback.recorded:
                    from flowrig.engine.recorded.callbacks import RecordedCallbackSender  # brings in pandas

                    RecordedCallbackSender(self.world, step, position, callback)
                    continue
                set_off = CallbackSender(self.world, step, position, callback).set_off
                if callback.from_ == ENTERED:
                    step.on_entered.append(set_off)
                elif callback.from_ == ARRIVED:
                    on_arrival.append((step.name, set_off))
                else:
                    self._senders[callback.from_].on_applied.append(set_off)
        return on_arrival

    def _checkpoint(self) -> None:
        self._guard.check()
        if self._progress:
            # A token is half done when it has arrived, and done when it has ended or errored.
            arrived, until = self.world.arrived, self.world.scenario.until
            settled = len(self.world.recorder.ended_tokens()) + len(self.errored_tasks)
            planned = self.arrivals.moments.searchsorted(HORIZON if until is None else until, "right")
            self._progress(arrived + settled, 2 * int(planned))


def simulate(
    scenario: Scenario,
    targets: Mapping[str, TargetMaker] = NOTHING,
    progress: Progress | None = None,
    behaviours: Mapping[str, BehaviourMaker] = NOTHING,
    watch: Callable[[Simulation], None] | None = None,
) -> Records:
    """Make a run and return its records. `watch` is shown the run often, and can end it by raising."""
    # A model leaves no cycles behind as it runs, but a user's mock may.
    with nullcontext() if targets or behaviours else collector_paused():
        simulation = Simulation(scenario, targets, progress, behaviours)
        simulation.clock.watch = partial(watch, simulation) if watch else None
        simulation.errored_tasks.most_restarts = scenario.restart.max_restarts if scenario.restart else 0
        simulation.run()
        close, tokens = simulation.wind_up(), simulation.world.arrived
        del simulation
        free_simulation(tokens)
    return close()


def _call_each(functions: list[Callable[[Execution], None]], execution: Execution) -> None:
    for function in functions:
        function(execution)
