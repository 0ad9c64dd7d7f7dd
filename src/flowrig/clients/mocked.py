"""Mocked targets that client code calls. A mock gets the code's own request, and gives its response."""

from collections.abc import Collection, Mapping
from functools import partial
from typing import Final

import httpx
from typing_extensions import override

from flowrig.clients.messages import ClientMessage, ClientResponse
from flowrig.engine.calls import Call, Reply
from flowrig.engine.simulation import TargetMaker
from flowrig.engine.world import World
from flowrig.results.responses import MOST_KEPT
from flowrig.rules.questetra.items import Data
from flowrig.scenario.model import Scenario
from flowrig.wire.outbound.call_log import CallLog
from flowrig.wire.outbound.credentials import RawResponse
from flowrig.wire.outbound.exchange import Exchange
from flowrig.wire.outbound.live import Live
from flowrig.wire.outbound.mocked import Mock, MockedTarget
from flowrig.wire.outbound.origins import Origins
from flowrig.wire.outbound.requests import RequestMaker, steps_calling
from flowrig.wire.outbound.wiring import check_targets

_FRAMING_HEADERS: Final = (b"content-encoding", b"content-length", b"transfer-encoding")


def mocked_targets(
    scenario: Scenario,
    targets: Mapping[str, Mock | Live],
    client_steps: Collection[str],
    requests: Mapping[str, RequestMaker],
    keep_responses: int,
) -> tuple[dict[str, TargetMaker], CallLog]:
    """Return a maker for each mocked target and their log, or raise ScenarioError for a live target."""
    check_targets(scenario, targets, keep_responses)
    call_log = CallLog(MOST_KEPT if keep_responses is True else keep_responses)
    makers: dict[str, TargetMaker] = {}
    for name, mock in targets.items():
        if isinstance(mock, Live):
            advice = "a run with client code opens no connection, so give a model or a mock"
            raise scenario.error(("targets", name), f"this cannot be live; {advice}")
        makers[name] = partial(
            _Target, mock=mock, client_steps=client_steps, requests=requests, call_log=call_log
        )
    return makers, call_log


class _Target(MockedTarget):
    """Serves ordinary steps as usual, and leaves a client's credentials and redirects to its own library."""

    def __init__(
        self,
        world: World,
        name: str,
        *,
        mock: Mock,
        client_steps: Collection[str],
        requests: Mapping[str, RequestMaker],
        call_log: CallLog,
    ) -> None:
        scenario, bare = world.scenario, {"security": None, "follow_redirects": False}
        steps = steps_calling(scenario, name)
        steps |= {step: scenario.endpoint(step).model_copy(update=bare) for step in client_steps}
        makers = {**requests, **dict.fromkeys(client_steps, self._client_request)}
        super().__init__(world, name, mock, Exchange(scenario, steps, Origins(), makers), call_log)
        self._message: ClientMessage | None = None

    @override
    def _respond(self, call: Call) -> Reply:
        self._message = call.message if isinstance(call.message, ClientMessage) else None
        return super()._respond(call)

    def _client_request(self, token: int, data: Data) -> httpx.Request:
        assert self._message
        made = self._message.outgoing
        return httpx.Request(made.method, made.url, headers=made.headers, content=made.body)

    @override
    def _send(self, request: httpx.Request) -> RawResponse:
        response = super()._send(request)
        if self._message:  # the body is whole and decoded by now
            headers = [pair for pair in response.headers.raw if pair[0].lower() not in _FRAMING_HEADERS]
            headers.append((b"Content-Length", b"%d" % len(response.body)))
            self._message.mocked = ClientResponse(response.status, headers, response.body)
        return response
