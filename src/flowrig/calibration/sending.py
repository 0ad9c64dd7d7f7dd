"""Sending a recording's own requests to a real server."""

import re
from typing import Final

import httpx

from flowrig.calibration.inference.retry_policy import SUCCESSES, patient_timeout
from flowrig.calibration.plans import Model, Planner
from flowrig.calibration.question import Question
from flowrig.calibration.transcript import as_recorded
from flowrig.core.errors import Problem, TrafficError
from flowrig.core.text import counted
from flowrig.engine.arrivals import recorded_arrivals
from flowrig.engine.simulation import Progress
from flowrig.results.replay import Replay
from flowrig.results.result import Result
from flowrig.rules.questetra.items import Data
from flowrig.runner import run
from flowrig.scenario.model import Scenario
from flowrig.traffic.options import named
from flowrig.traffic.trace import Trace
from flowrig.wire.outbound.escaping import for_header
from flowrig.wire.outbound.live import Live
from flowrig.wire.outbound.masking import SecretStore
from flowrig.wire.outbound.requests import StepRequests
from flowrig.wire.request_identity import SAFE_METHODS

_ORIGIN: Final = re.compile(r"^(?:[A-Za-z][\w+.-]*:)?//[^/?#]*")


def live_replay(
    planner: Planner,
    question: Question,
    live: Live,
    *,
    fold: bool | None,
    send_writes: bool,
    progress: Progress | None,
) -> Replay:
    """Send a recording to a server. Each message is sent once, unless the question's table says to retry."""
    trace = planner.loaded.trace
    if fold is None and send_writes:
        trace.require_messages(tolerated=0)  # a retry that is taken for a message would be done twice
    fold = trace.tells_messages if fold is None else fold
    once = {"actions": SUCCESSES, "timeout": str(patient_timeout(trace))}
    plan = question.scenario(planner, Model({}), once) if fold else planner.as_recorded(fold=False)
    recorded = as_recorded(planner, fold=fold, with_callbacks=False)
    result = _send(
        plan.with_seed(question.seed), question.step, trace, live, send_writes=send_writes, progress=progress
    )
    result.notes = (*recorded.notes, *result.notes)
    tried = question.in_words(planner, plan)
    return Replay(result, "live", planner.facts(fold=fold), recorded=recorded, tried=tried)


def _send(
    scenario: Scenario, step: str, trace: Trace, live: Live, *, send_writes: bool, progress: Progress | None
) -> Result:
    """Send each token's recorded method, path, query and body, with the step's headers and security."""
    calls, settings = trace.calls, scenario.endpoint(step)
    if unknown := int((calls["url"].isna() | calls["method"].isna()).sum()):
        raise _refusal(
            trace, f"no method or URL is recorded for {counted(unknown, 'call')}; filter those out"
        )
    if not send_writes and len(writes := calls["method"][~calls["method"].isin(SAFE_METHODS)]):
        raise _refusal(
            trace,
            f"it holds {counted(len(writes), 'write')} ({', '.join(writes.unique()[:5])}); "
            f"keep the reads with --method GET, or allow writes with {named('send_writes')}",
        )
    _, rows = recorded_arrivals(scenario, scenario.arrivals[0])
    home = httpx.URL(_ORIGIN.findall(settings.request_url)[0])
    if len(rows) > live.max_calls:
        rows = rows[: live.max_calls + 1]  # the run is refused before it needs the others
    recorded = calls.iloc[rows][["method", "url", "content_type", "body", "line"]].fillna("").to_numpy(object)
    urls = [_at(home, url, trace, line) for _, url, _, _, line in recorded]
    own = StepRequests(scenario, step, SecretStore())

    def request(token: int, data: Data) -> httpx.Request:
        method, _, content_type, body, _ = recorded[token - 1]
        headers = [
            each for each in own(token, data).headers.raw if not each[0].lower().startswith(b"content-")
        ]
        headers += [(b"Content-Type", for_header(content_type).encode())] if content_type else []
        return httpx.Request(method, urls[token - 1], headers=headers, content=body.encode(errors="replace"))

    return run(scenario, targets={settings.target: live}, requests={step: request}, progress=progress)


def _at(home: httpx.URL, url: str, trace: Trace, line: int) -> httpx.URL:
    """Return a recorded URL at the live server. Its own host is dropped, so nothing can go there."""
    try:
        return httpx.URL(f"{home.scheme}://{home.netloc.decode()}/{_ORIGIN.sub('', url).removeprefix('/')}")
    except (httpx.InvalidURL, UnicodeError):
        raise _refusal(trace, f"the URL of entry or line {line} is not valid; filter it out") from None


def _refusal(trace: Trace, reason: str) -> TrafficError:
    return TrafficError(Problem(f"nothing was sent, since {reason}", file=trace.name))
