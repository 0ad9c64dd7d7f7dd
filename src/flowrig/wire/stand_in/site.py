"""One running simulation behind its URLs: the checks that every request meets, and who handles it."""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

from flowrig.core.errors import InputError, Problem, ScenarioError, quote
from flowrig.engine.simulation import Simulation
from flowrig.results.result import Result
from flowrig.rules.codes import FAULT_NAMES, TIMEOUT, Code
from flowrig.rules.questetra.items import Value
from flowrig.scenario.model import Scenario
from flowrig.wire.stand_in.client_calls import with_client_calls
from flowrig.wire.stand_in.messages import (
    InboundRequest,
    InboundResponse,
    Pending,
    RefusedError,
    UrlRoute,
    as_text,
)
from flowrig.wire.stand_in.options import LOOPBACK, AddressFilter, BasicAuth, checked_count, checked_root
from flowrig.wire.stand_in.real_time import RealTimeCheck
from flowrig.wire.stand_in.receive_api import ReceiveApi, log
from flowrig.wire.stand_in.restart_api import RestartApi
from flowrig.wire.stand_in.target_api import TargetApi
from flowrig.wire.stand_in.timekeeper import Timekeeper
from flowrig.wire.stand_in.waiting import ResponseWaiter

Handler = Callable[[], InboundResponse | Pending]


@dataclass
class _Failure:
    code: int
    times: int
    applied: bool


class Site:
    """Screens each request, and routes it to the receive, restart or target API of one simulation."""

    def __init__(
        self,
        scenario: Scenario,
        *,
        allow: str | Iterable[str] | None,
        max_bytes: int,
        context_root: str,
        auth: tuple[str, str] | None,
        start_node: int,
        start_key: str,
        old_url: bool,
    ) -> None:
        self.scenario = scenario
        self.has_own_filter = allow is not None
        self.filter = AddressFilter(LOOPBACK if allow is None else allow)
        self.max_bytes = checked_count(max_bytes, "max_bytes")
        self.auth = BasicAuth(auth)
        self._simulation = simulation = Simulation(scenario)
        simulation.world.last_data = {}
        self.mistakes: list[Problem] = []
        """Deadlines that could not be worked out. One caller's data must not stop the others' tokens."""
        simulation.world.on_mistake = self._note_mistake
        self.time = Timekeeper(simulation)
        self.waiter = ResponseWaiter(self.time)
        self.world, self.real_time = simulation.world, RealTimeCheck(simulation, self.time)
        start_node = checked_count(start_node, "start_node", least=0)
        self.receiving = ReceiveApi(simulation, old_url=old_url, start_node=start_node, start_key=start_key)
        self.restarting = RestartApi(simulation.errored_tasks, checked_root(context_root), self.auth)
        self.targets = TargetApi(simulation, self.time)
        self._routes = [*self.receiving.routes, *self.restarting.routes]
        self._failures: deque[_Failure] = deque()

    def screen(self, request: InboundRequest) -> InboundResponse | None:
        """Return the refusal of a request whose body need not be read any further, or else None."""
        if not self.filter.admits(request.address):
            return as_text(403, f"The IP filter does not list {request.address}.")
        if request.size > self.max_bytes:
            return as_text(413, f"The body is larger than the limit of {self.max_bytes:,} bytes.")
        return None

    def handler_for(self, request: InboundRequest) -> Handler | None:
        """Return the handler of a request, or None if nothing is served at its URL."""
        if handler := routed(self._routes, request):
            return handler
        target = self.targets.find(request)
        return None if target is None else partial(self.targets.call, request, target)

    def handle(self, request: InboundRequest) -> InboundResponse | Pending:
        """Return the response to a request, or a pending one if it takes simulated time."""
        if refusal := self.screen(request):
            return refusal
        if not (handler := self.handler_for(request)):
            return as_text(404, "Nothing is served at this URL. A target answers under /targets/NAME/.")
        with self.time:
            is_injected = bool(self._failures)
            outcome = self._fail(request, handler) if is_injected else _answer(handler)
            self.time.settle()
        if not (is_injected or request.is_over_socket or isinstance(outcome, Pending)):
            self.real_time.note_instant_answer(request, outcome)
        return outcome

    def fail_next(self, status: int | str, times: int, applied: bool) -> None:
        """Queue a failure for the next requests, as `StandIn.fail_next` describes."""
        with InputError.about("status"):
            code = Code.parse(status)
            if code < 400 and code not in FAULT_NAMES:
                raise ValueError(f"{code} is no failure; write 400 to 599, timeout or connect_error")
        self._failures.append(_Failure(int(code), checked_count(times, "times"), applied))

    def data(self, token: int) -> dict[str, Value]:
        """Return a token's latest data items, or raise InputError if it has not arrived."""
        with self.time:
            world = self.world
            if (data := world.data_of(token)) is not None:
                return dict(data)
            raise InputError(f"there is no token {quote(token)}; {world.arrived:,} have arrived so far")

    def result(self) -> Result:
        """Return the result so far."""
        with self.time:
            notes = self.receiving.notes()
            if self.mistakes:
                notes.append(f"Visits left without a deadline: {len(self.mistakes):,}. {self.mistakes[0]}")
            records, client_calls = self._simulation.records(), self.targets.calls_so_far()
        return with_client_calls(Result.of_run(self.scenario, records, tuple(notes)), client_calls)

    def _fail(self, request: InboundRequest, handler: Handler) -> InboundResponse | Pending:
        failure = self._failures[0]
        failure.times -= 1
        if not failure.times:
            self._failures.popleft()
        outcome = (
            self.time.wait(request.timeout)
            if failure.code == TIMEOUT
            else as_text(failure.code, "This failure was injected.")
        )
        if not routed(self._routes, request) and (target := self.targets.find(request)):
            self.targets.fail(request, target, outcome, is_passed_on=failure.applied)
        elif failure.applied:
            _answer(handler)
        return outcome

    def _note_mistake(self, error: ScenarioError) -> None:
        log.error("%s", error)
        self.mistakes += error.problems


def routed(routes: Iterable[UrlRoute], request: InboundRequest) -> Handler | None:
    """Return the handler of the first route that matches the request's path, or None."""
    for method, pattern, handle in routes:
        if fields := pattern.fullmatch(request.path):
            if request.method != method:
                return partial(as_text, 405, f"This URL takes {method}.", {"Allow": method})
            return partial(handle, request, *fields.groups())
    return None


def _answer(handler: Handler) -> InboundResponse | Pending:
    try:
        return handler()
    except RefusedError as refused:
        return refused.response
