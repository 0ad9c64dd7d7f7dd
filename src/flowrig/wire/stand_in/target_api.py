"""The scenario's modelled targets, over HTTP."""

import math
import re
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Final
from urllib.parse import quote, unquote

from flowrig.core.secrets import mask_text
from flowrig.core.text import printable, shortened
from flowrig.core.units import SECOND
from flowrig.engine.calls import CAPACITY, HARMLESS, RATE_LIMIT, Call, Message, Reply
from flowrig.engine.simulation import Simulation
from flowrig.engine.targets.episodes import episodes_of
from flowrig.engine.tokens import Execution, Token
from flowrig.rules.codes import SUCCESSFUL
from flowrig.scenario.steps import EndpointStep
from flowrig.scenario.targets import Idempotency
from flowrig.scenario.templates import PLACEHOLDER
from flowrig.wire.request_identity import SAFE_METHODS, body_identity, without_timestamps
from flowrig.wire.stand_in.client_calls import CLIENT_TOKEN, ClientCall
from flowrig.wire.stand_in.messages import InboundRequest, InboundResponse, Pending
from flowrig.wire.stand_in.timekeeper import Timekeeper

_PREFIX: Final = "/targets/"
_USUAL_KEY_HEADER: Final = "idempotency-key"
_BODILESS: Final = (204, 304)
_LONGEST_LABEL: Final = 500


class TargetApi:
    """Passes a client's requests to the modelled targets, and records them."""

    def __init__(self, simulation: Simulation, timekeeper: Timekeeper) -> None:
        self._simulation, self._time = simulation, timekeeper
        self._scenario = scenario = simulation.world.scenario
        self._calls: list[ClientCall] = []
        self._latest: dict[Hashable, ClientCall] = {}
        self._passed_on: set[Hashable] = set()
        self._numbers: dict[int, int] = {}
        self._data = {name: value for name, value in scenario.data.items() if isinstance(value, str | tuple)}
        self._steps: dict[str, list[tuple[str, EndpointStep, re.Pattern[str]]]] = {}
        for name, step in scenario.endpoints.items():
            self._steps.setdefault(step.target, []).append((name, step, _path_pattern(step)))
        episodes = {
            name: episodes_of(name, target, simulation.world.streams)
            for name, target in scenario.targets.items()
        }
        self._edges = {
            name: sorted(edge for each in own for edge in (each.began, each.ended))
            for name, own in episodes.items()
        }
        """For each target, the moments at which an outage or a slowdown begins or ends."""
        urls = [
            (f"https://{host}/", name)
            for name, target in scenario.targets.items()
            for host in (f"{name}.invalid", *target.hosts)
        ]
        urls += [(step.request_url, step.target) for step in scenario.endpoints.values()]
        self._by_host: dict[str, list[tuple[str, str]]] = {}
        for url, name in urls:
            host, path = _host_and_path(url)
            self._by_host.setdefault(_plain(host), []).append((path.partition("{{")[0], name))

    def calls_so_far(self) -> list[ClientCall]:
        """Return a snapshot of each call."""
        return [call.snapshot() for call in self._calls]

    def path_of(self, target: str) -> str:
        """Return the path under which a target answers on any host."""
        return f"{_PREFIX}{quote(target, safe='')}/"

    def find(self, request: InboundRequest) -> str | None:
        """Return the target that a request is for: by `/targets/NAME`, its `hosts`, or the URL of a step."""
        for name in self._simulation.targets if request.path.startswith(_PREFIX) else ():
            if f"{request.path}/".startswith(f"{_PREFIX}{name}/"):
                return name
        on_host = self._by_host.get(_plain(request.origin.partition("//")[2]), [])
        if len({name for _, name in on_host}) == 1:
            return on_host[0][1]
        fitting = [(path, name) for path, name in on_host if request.path.startswith(path)]
        if fitting:
            return max(fitting, key=lambda each: len(each[0]))[1]
        return self._find_by_path(request) if request.is_over_socket else None

    def call(self, request: InboundRequest, target: str) -> Pending:
        """Send a request to a target, and return its pending response."""
        pending = self._time.wait(request.timeout)
        now = self._simulation.clock.now
        pending.target_changes_in = next((edge - now for edge in self._edges[target] if edge > now), math.inf)
        self._pass_on(request, self._record(request, target, pending), pending)
        return pending

    def fail(
        self, request: InboundRequest, target: str, failure: InboundResponse | Pending, *, is_passed_on: bool
    ) -> None:
        """Record a call whose client gets an injected failure, and perhaps let the target work on it."""
        record = self._record(request, target, failure)
        if is_passed_on:
            self._pass_on(request, record, None)

    def _find_by_path(self, request: InboundRequest) -> str | None:
        """Return the target whose steps have a request's method and path, if only one does."""
        path = request.path.rstrip("/")
        targets = [
            target
            for target, steps in self._steps.items()
            if any(
                step.method == request.method and (pattern.fullmatch(path) if step.url else not path)
                for _, step, pattern in steps
            )
        ]
        return targets[0] if len(targets) == 1 else None

    def _record(self, request: InboundRequest, target: str, outcome: InboundResponse | Pending) -> ClientCall:
        step, is_repeatable = self._step_for(request, target)
        url = request.origin + request.path + (f"?{request.query.decode('latin-1')}" if request.query else "")
        label = printable(shortened(mask_text(f"{request.method} {url}"), _LONGEST_LABEL))
        now = self._simulation.clock.now
        record = ClientCall(target, step, request.method, request.path, label, now, outcome, is_repeatable)
        if not (is_repeatable and request.method in SAFE_METHODS):
            self._identify(request, record)
        self._calls.append(record)
        return record

    def _identify(self, request: InboundRequest, record: ClientCall) -> None:
        """Give a call the request number of the call that it repeats, or else a new one."""
        idempotent = self._scenario.targets[record.target].idempotent
        header = idempotent.header if isinstance(idempotent, Idempotency) else None
        key = request.headers.get((header or _USUAL_KEY_HEADER).lower())
        address = (record.target, request.method, request.path, request.query)
        by_key, by_content = (address, key), (address, body_identity(bytes(request.body)))
        earlier = self._latest.get(by_key) if key else None
        if earlier is None and (same := self._latest.get(by_content)):
            # With no body, only the key tells two messages apart, unless the first one is being retried.
            is_new = key and not request.body and same.code in SUCCESSFUL
            earlier = None if is_new else same
        now = self._simulation.world.epoch + record.sent
        by_rest = (address, "rebuilt", body_identity(without_timestamps(bytes(request.body), now)))
        if earlier is None and request.body and (alike := self._latest.get(by_rest)):
            earlier = alike if alike.code and alike.code not in SUCCESSFUL else None
        record.request = earlier.request if earlier else self._simulation.world.recorder.new_request()
        record.attempt = earlier.attempt + 1 if earlier else 1
        self._latest[by_key] = self._latest[by_content] = self._latest[by_rest] = record

    def _step_for(self, request: InboundRequest, target: str) -> tuple[str | None, bool]:
        """Return the step whose figures a request counts in, and whether it is harmless to repeat."""
        steps, path = self._steps.get(target, []), request.path.removeprefix(f"{_PREFIX}{target}")
        same_method = [each for each in steps if each[1].method == request.method]
        for name, step, pattern in sorted(same_method, key=lambda each: each[1].url is None):
            if pattern.fullmatch(path.rstrip("/")):
                return name, step.is_repeatable
        return next((name for name, _, _ in same_method or steps), None), request.method in SAFE_METHODS

    def _pass_on(self, request: InboundRequest, record: ClientCall, pending: Pending | None) -> None:
        number = len(self._calls)
        if record.request != HARMLESS:  # so that `{{token}}` in a body is the same for a repeat
            number = self._numbers.setdefault(record.request, len(self._numbers) + 1)
        caller = _ClientCaller(
            record.step or record.target, request.headers, record, number, pending, self._time
        )
        execution = Execution(Token(CLIENT_TOKEN, 0, record.sent, self._data), CLIENT_TOKEN)
        # Even a target that knows a repeat by itself needs a body or a key to know it by.
        is_anonymous = not (request.body or request.headers.get(_USUAL_KEY_HEADER))
        is_known_by_itself = self._scenario.targets[record.target].idempotent is True
        message = Message(execution, HARMLESS if is_anonymous and is_known_by_itself else record.request)
        call = Call(
            caller, message, CLIENT_TOKEN, -len(self._calls), record.attempt, record.sent, request.timeout
        )
        if not self._may_be_spared(call, record.target):
            record.call = call
        self._simulation.targets[record.target].receive(call)

    def _may_be_spared(self, call: Call, target: str) -> bool:
        """Return whether an idempotent target has had this request before. It never reports sparing one."""
        idempotent, identity = self._scenario.targets[target].idempotent, call.message.request
        if not idempotent or identity == HARMLESS:
            return False
        header = idempotent.header if isinstance(idempotent, Idempotency) else None
        key = call.caller.header(call, header.lower()) if header else identity
        is_repeat = (call.caller.name, key) in self._passed_on
        self._passed_on.add((call.caller.name, key))
        return bool(key) and is_repeat


@dataclass(slots=True)
class _ClientCaller:
    """Stands for a user's client as the caller of one request."""

    name: str
    headers: Mapping[str, str]
    record: ClientCall
    number: int
    pending: Pending | None
    timekeeper: Timekeeper

    def header(self, call: Call, name: str) -> str | None:
        return self.headers.get(name)

    def applied(self, call: Call, how: int) -> None:
        self.record.applied = how

    def answered(self, call: Call, reply: Reply) -> None:
        if self.pending is None or self.pending.response is not None:
            return
        self.record.cause, body, headers = reply.cause, b"", {}
        if reply.cause in (RATE_LIMIT, CAPACITY):  # Retry-After is rounded up to whole seconds
            self.pending.target_changes_in = (reply.retry_after or 0) - SECOND
        if reply.retry_after is not None:
            headers["Retry-After"] = str(-(-reply.retry_after // SECOND))
        if reply.body and reply.code not in _BODILESS:
            body, headers["Content-Type"] = (
                reply.body.for_token(self.number, call.token.data),
                "application/json",
            )
        self.timekeeper.end(self.pending, InboundResponse(reply.code, body, headers))


def _host_and_path(url: str) -> tuple[str, str]:
    host, _, path = url.partition("?")[0].partition("//")[2].partition("/")
    return host, unquote(f"/{path}")


def _path_pattern(step: EndpointStep) -> re.Pattern[str]:
    """Return a pattern for the paths of a step's requests, without a closing slash."""
    if step.url is None:
        return re.compile(".*", re.DOTALL)
    fixed_parts = PLACEHOLDER.split(_host_and_path(step.url)[1].rstrip("/"))[::2]
    return re.compile("[^/]{0,200}".join(map(re.escape, fixed_parts)))


def _plain(host: str) -> str:
    return host.lower().removesuffix(":443").removesuffix(":80")
