"""A run in which client functions make the calls of some steps."""

import gc
import threading
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, Final

from flowrig.clients.behaviour import ClientBehaviour
from flowrig.clients.errors import ClientError
from flowrig.clients.frames import UserCode
from flowrig.clients.functions import Clients, ClientsLike
from flowrig.clients.leftover_state import MOST_OBJECTS, ReachableState
from flowrig.clients.network_guard import network_refused, spawning_refused
from flowrig.clients.patching import is_in_run, patched
from flowrig.clients.runtime import Runtime
from flowrig.clients.supervisor import Supervisor
from flowrig.core.text import counted
from flowrig.engine.records import Records
from flowrig.engine.simulation import Progress, Simulation, TargetMaker
from flowrig.engine.tokens import NEVER
from flowrig.engine.world import World
from flowrig.results.result import Result
from flowrig.scenario.model import Scenario

_NATIVE_DRIVERS: Final = frozenset({
    "MySQLdb", "cimpl", "confluent_kafka", "curl_cffi", "cx_Oracle", "grpc", "mariadb", "oracledb", "psycopg",
    "psycopg2", "pycurl", "pylibmc", "pymssql", "pyodbc", "uvloop", "zmq",
})  # fmt: skip

_one_run_at_a_time = threading.Lock()  # runs may share the client's objects, and do share the time zone


def run_clients(
    scenario: Scenario,
    clients: ClientsLike | None,
    *,
    targets: Mapping[str, Any],
    keep_responses: int,
    requests: Mapping[str, Any],
    progress: Progress | None,
) -> Result:
    """Do what `flowrig.run` does, with these functions, or else with those that the scenario carries."""
    functions = Clients.of(clients or scenario.clients or {})
    makers: Mapping[str, TargetMaker] = {}
    call_log = None
    if targets:
        from flowrig.clients.mocked import mocked_targets  # brings in respx

        makers, call_log = mocked_targets(scenario, targets, functions, requests, keep_responses)
    records, bugs = _Run(scenario, functions, makers, progress).finish(stops_at_bugs=not clients)
    notes, responses = (call_log.notes(), call_log.responses()) if call_log else ([], [])
    result = Result.of_run(scenario.with_clients(None), records, tuple(notes), responses)
    result.clients, result.bugs = functions.names, bugs
    if bugs:
        result.inconclusive = "but the client code has a bug, so that proves nothing"
    return result


def simulate_clients(scenario: Scenario) -> Records:
    """Do what `simulate` does, with the functions that the scenario carries."""
    return _Run(scenario, Clients.of(scenario.clients or {}), {}, None).finish(stops_at_bugs=True)[0]


class _Run:
    """The parts of one run. `_simulate` runs on the supervisor's thread."""

    def __init__(
        self,
        scenario: Scenario,
        clients: Clients,
        targets: Mapping[str, TargetMaker],
        progress: Progress | None,
    ) -> None:
        self._scenario, self._clients, self._targets = scenario, clients, targets
        self._is_judged = bool(scenario.expect)
        self._code = UserCode(clients.values())
        self._supervisor = Supervisor[Records](progress)
        self._steps: list[ClientBehaviour] = []

    def finish(self, *, stops_at_bugs: bool) -> tuple[Records, tuple[str, ...]]:
        """Make the run, and return its records and the bugs that it met."""
        if is_in_run():
            raise ClientError("client code cannot start a run of its own")
        for step in self._clients:
            self._scenario.endpoint(step)
        with _one_run_at_a_time:
            gc.collect(1)  # so that the young garbage which the run finalizes is its own
            records = self._supervisor.run(self._simulate)
        bugs = tuple(bug for step in self._steps for bug in step.findings.bugs(is_judged=self._is_judged))
        if bugs and stops_at_bugs:
            raise ClientError(*bugs)
        return replace(records, notes=list(self._notes())), bugs

    def _simulate(self) -> Records:
        self._state = state = ReachableState(self._clients.values(), self._code)
        drivers = _NATIVE_DRIVERS & {module.partition(".")[0] for module in state.modules}
        if drivers and self._supervisor.network_filter is None:
            raise ClientError(
                f"the client code uses {min(drivers)}, whose connections cannot be stopped on this system; "
                "replace it for the test, or run on Linux"
            )
        makers = dict.fromkeys(self._clients, self._behaviour)
        simulation = Simulation(self._scenario, self._targets, self._supervisor.report, makers)
        runtime = self._steps[0].runtime
        state.move_clock_readings(self._scenario.start_moment)
        try:
            with (
                network_refused(runtime.refuse),
                spawning_refused(runtime.refuse),
                runtime.clocks.installed(state.latest_monotonic_reading()),
                patched(runtime),
                runtime.scheduler.watching_the_collector(),
            ):
                try:
                    runtime.scheduler.thread_locals.manage(state.thread_locals)
                    simulation.run()
                    runtime.check_for_deadlock()
                finally:
                    runtime.close()
        finally:
            state.note_changes()
        if runtime.scheduler.failure:
            raise runtime.scheduler.failure
        for message in [*runtime.progress.in_flight]:
            message.invocation.step.end_call(message, 0, at=NEVER)
        return simulation.wind_up()()

    def _notes(self) -> Iterator[str]:
        """Yield what a reader must know about the client code."""
        runtime = self._steps[0].runtime
        for step in self._steps:
            yield from step.findings.notes(is_judged=self._is_judged)
        if runtime.pool_waits:
            yield f"{counted(runtime.pool_waits, 'request')} waited for a connection of an httpx pool."
        if runtime.scheduler.parked:
            yield "Work that the client code had left running was stopped an hour after the last delivery."
        if not self._state.is_whole:
            yield f"The client code reaches over {MOST_OBJECTS:,} objects, so it may keep state between runs."

    def _behaviour(self, world: World, index: int, name: str, *rest: Any) -> ClientBehaviour:
        if self._supervisor.runtime is None:
            self._supervisor.runtime = Runtime(world, self._code)
        runtime, function = self._supervisor.runtime, self._clients[name]
        self._steps.append(ClientBehaviour(world, index, name, *rest, function=function, runtime=runtime))
        return self._steps[-1]
