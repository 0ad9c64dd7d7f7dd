"""A single request of a step, outside any run, like Business Central's Test Call."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final

import httpx

from flowrig.core.secrets import mask_text
from flowrig.core.units import epoch_micros
from flowrig.engine.calls import NOT_APPLIED, Call, Message, Reply
from flowrig.engine.random_streams import RandomStreams
from flowrig.engine.targets.factory import model_of
from flowrig.engine.tokens import Execution, Token
from flowrig.engine.values import data_by_place, starting_data
from flowrig.engine.world import World
from flowrig.results.responses import KeptResponse
from flowrig.rules.codes import TIMEOUT, Code, Codes
from flowrig.rules.questetra.items import Data
from flowrig.rules.retry import ActionTable, Row
from flowrig.scenario.keys import mask_setting
from flowrig.scenario.model import Scenario
from flowrig.scenario.steps import EndpointStep
from flowrig.scenario.templates import INDEX
from flowrig.wire.connections import DeadlineTransport
from flowrig.wire.outbound.exchange import CallInfo, Exchange, Outcome
from flowrig.wire.outbound.live import Live
from flowrig.wire.outbound.requests import masked_requests
from flowrig.wire.outbound.sockets import perform_live, wall_clock

_LONGEST_SHOWN: Final = 65_536


@dataclass(frozen=True)
class SingleCall:
    """One request, its answer and the row that applies to that answer. It holds no secret."""

    request: httpx.Request
    code: Code
    took: int
    """How long the answer took, in microseconds."""
    response: KeptResponse | None
    """This is None for a model, which gives no headers."""
    row: tuple[Codes, Row] | None
    modelled_body: str = ""
    """The `json` of a model's answer, if it has one."""
    notes: Sequence[str] = ()


def call_once(scenario: Scenario, name: str, live: Live | None, token: int, data: Data) -> SingleCall:
    """Send a token's first request to a real server, or else to the target's model at the run's start."""
    step = scenario.endpoint(name)
    first_item = {INDEX: "1"} if scenario.flow.loops_around(name) else {}
    data = {**_starting_data(scenario, name, token), **first_item, **data}
    shown, masked_data = masked_requests(scenario, name)(token, data), mask_setting("data", data, scenario)
    table = ActionTable(step.actions)
    if live is None:
        reply, took = _ask_model(scenario, name, step, Token(token, 0, 0, masked_data))
        body = mask_text(reply.body.for_token(token, masked_data).decode()) if reply.body else ""
        return SingleCall(shown, Code(reply.code), took, None, table.row_for(reply.code), body)
    live.origins.direct(shown, shown.url)
    exchange = Exchange(scenario, {name: step}, live.origins, {})
    for item, value in data.items():
        if isinstance(value, str) and value != masked_data[item]:
            exchange.store.keep(value)
    info = CallInfo(token, name, 1, data, epoch_micros(scenario.start_moment), scenario.zone)
    with DeadlineTransport(live.verify) as transport:
        began = wall_clock()
        outcome = perform_live(exchange, Outcome(exchange.request_for(info)), transport, step.timeout)
        took = wall_clock() - began
    response = exchange.masked(0, outcome, _LONGEST_SHOWN)
    return SingleCall(
        shown, Code(outcome.code), took, response, table.row_for(outcome.code), notes=exchange.notes()
    )


def _starting_data(scenario: Scenario, step: str, token: int) -> Data:
    """Return the data that a token gets from the first source whose tokens can reach the step."""
    for position, source in enumerate(scenario.arrivals):
        if step in scenario.flow.reachable([scenario.entry_of(source)]):
            return data_by_place(scenario, position)(token - 1)
    return starting_data(RandomStreams(scenario.seed), scenario, None)(token)


def _ask_model(scenario: Scenario, name: str, step: EndpointStep, token: Token) -> tuple[Reply, int]:
    world = World(scenario)
    collector = _AnswerCollector(world, name, (Reply(TIMEOUT, NOT_APPLIED, lambda key: 0), step.timeout))
    message = Message(Execution(token, token.number), 0)
    model_of(world, step.target).receive(Call(collector, message, token.number, 0, 1, 0, step.timeout))
    world.clock.run_through(step.timeout)
    return collector.answer


@dataclass
class _AnswerCollector:
    world: World
    name: str
    answer: tuple[Reply, int]
    """The answer, and when it came."""

    def header(self, call: Call, name: str) -> None:
        return None  # a single call repeats nothing

    def applied(self, call: Call, how: int) -> None:
        pass

    def answered(self, call: Call, reply: Reply) -> None:
        self.answer = (reply, self.world.clock.now)
