"""Running a scenario."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from flowrig.engine.simulation import Progress, simulate
from flowrig.results.result import Result
from flowrig.scenario.loading import ScenarioLike, load

if TYPE_CHECKING:
    from flowrig.clients.functions import ClientsLike
    from flowrig.wire.outbound.live import Live
    from flowrig.wire.outbound.mocked import Mock
    from flowrig.wire.outbound.requests import RequestMaker


def run(
    scenario: ScenarioLike,
    *,
    seed: int | None = None,
    targets: "Mapping[str, Mock | Live] | None" = None,
    clients: "ClientsLike | None" = None,
    speed: float | None = None,
    keep_responses: bool | int = False,
    requests: "Mapping[str, RequestMaker] | None" = None,
    progress: Progress | None = None,
) -> Result:
    """Run a scenario and return its result. It runs in virtual time, unless a target is `Live`.

    Args:
        scenario: A `Scenario`, the path of a YAML file, or a dict of settings.
        seed: Replaces the scenario's own seed.
        targets: By a target's name, what answers in its place: a respx router, a function from
            `httpx.Request` to `httpx.Response`, or `Live(url)`.
        clients: By an endpoint step's name, your own function (or its name, as `module:function`) that
            makes the step's calls in place of its request and action table. It takes the token.
        speed: How many times as fast as the wall clock a live run goes. It replaces each `Live`'s own.
        keep_responses: True, or the most responses of mocked and live targets to keep in `result.responses`.
        requests: By a step's name, a function from a token's number and data to the request that is sent
            to a mocked or live target in place of the step's own.
        progress: Called now and then with how much is done, and how much there is in all.

    Raises:
        ScenarioError: The scenario has mistakes, its run would never end, or a client function does
            something that cannot be simulated, such as opening a real connection.

    Example:
        >>> result = flowrig.run("scenarios/retry-storm.yaml", seed=7)
        >>> result.summary["tokens"]
        400
    """
    scenario = load(scenario).with_seed(seed)
    if clients or scenario.clients:
        from flowrig.clients.running import run_clients  # brings in httpx and greenlet

        return run_clients(
            scenario,
            clients,
            targets=targets or {},
            keep_responses=keep_responses,
            requests=requests or {},
            progress=progress,
        )
    if targets:
        from flowrig.wire.outbound.wiring import run_wired  # brings in httpx

        return run_wired(
            scenario,
            targets,
            speed=speed,
            keep_responses=keep_responses,
            requests=requests or {},
            progress=progress,
        )
    return Result.of_run(scenario, simulate(scenario, progress=progress))
