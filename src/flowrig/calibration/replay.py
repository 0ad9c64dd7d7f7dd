"""Replaying a recording: as it was, or as it would have gone with other settings."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Final

from flowrig.calibration import remarks
from flowrig.calibration.findings import findings
from flowrig.calibration.inference.retry_policy import SUCCESSES, patient_timeout
from flowrig.calibration.loading import Loaded, RecordingLike, TableLike
from flowrig.calibration.models import calibrate
from flowrig.calibration.plans import STEP, TARGET, Model, Planner, chosen_step
from flowrig.calibration.progress import ProgressMeter, metered
from flowrig.calibration.transcript import transcribe
from flowrig.calibration.what_if import Run, predict
from flowrig.clients.functions import Clients, ClientsLike, with_clients
from flowrig.core.errors import Problem, ScenarioError
from flowrig.engine.simulation import Progress, simulate
from flowrig.results.replay import Replay
from flowrig.results.result import Result
from flowrig.scenario.model import Scenario, ScenarioLike, load
from flowrig.scenario.steps import EndpointStep
from flowrig.scenario.writing import to_document, to_flow

if TYPE_CHECKING:
    from flowrig.wire.outbound.live import Live

_CALIBRATION_SHARE: Final = 0.7


def replay(
    source: RecordingLike,
    *,
    actions: TableLike | None = None,
    timeout: str | timedelta | None = None,
    scenario: ScenarioLike | None = None,
    step: str | None = None,
    clients: ClientsLike | None = None,
    recorded_actions: TableLike | None = None,
    recorded_timeout: str | timedelta | None = None,
    known: Mapping[str, Any] | None = None,
    fold: bool | None = None,
    window: str | timedelta | None = None,
    speed: float = 1,
    scale: float = 1,
    seed: int | None = None,
    live: "Live | None" = None,
    send_writes: bool = False,
    progress: bool | None = None,
    on_progress: Progress | None = None,
    **reading: Any,
) -> Replay:
    """Tell what happened in a recording or, given a policy, `clients` or `scenario`, ask what if.

    A what-if runs on the models of the service that pass a back-test. Its `summary` is a typical run of the
    best, and its `ranges` hold each figure's lowest and highest value over all of them.

    Args:
        source: Whatever `read_traffic` takes.
        actions: An action table to try, or the path of a sheet with one.
        timeout: A timeout to try, like "10s"; by default the recorded client's.
        scenario: Takes an endpoint step's settings from here, with the job queue and restarts. Recorded
            requests to its receive steps are sent to them as callbacks.
        step: Which of the scenario's endpoint steps, if it has several.
        clients: Your own code to try, as for `flowrig.run`. Without a scenario, give one function under
            any name, like `{"send": send}`.
        recorded_actions: The action table that the recorded client had; by default it is inferred.
        recorded_timeout: The timeout that the recorded client had; by default it is inferred.
        known: Settings of the target that need not be inferred, like `{"capacity": 4}`.
        fold: Whether each message is a token, and not each call; by default, if the log can tell them
            apart. A what-if always folds.
        window: How soon after a failure the same request counts as its retry; default 2m.
        speed: 2 plays the recording in half the time.
        scale: 2 sends each message twice, and 0.5 every other one.
        seed: The first seed of a what-if's runs.
        live: Send the recorded requests to this server, which then answers in the recording's place.
        send_writes: Let `live` be sent methods other than GET, HEAD and OPTIONS.
        progress: Show a bar; by default, if the work takes long in a terminal or a notebook.
        on_progress: Called now and then with how much of the work is done, and how much there is.
        **reading: The options and filters of `read_traffic`, such as `path="/orders"`.

    Raises:
        TrafficError: The log cannot tell messages from retries, or no model reproduces it.

    Example:
        >>> result = flowrig.replay("scenarios/recordings/overload.jsonl", timeout="10s")
        >>> result.recorded.summary["errored"], result.ranges["errored"]
        (97, (0, 0))
    """
    if step is not None and scenario is None:
        raise ScenarioError(Problem("this names a step of a scenario; give the scenario too", "step"))
    base = None if scenario is None else load(scenario)
    clients = _checked_clients(
        clients, base, has_policy=any(each is not None for each in (actions, timeout, live))
    )
    if base and clients and len(clients) == 1:
        step = step or next(iter(clients))
    if base and reading.get("timezone") is None:
        reading["timezone"] = base.timezone
    loaded = Loaded.read(
        source,
        window,
        reading | {"progress": progress},
        callbacks=live is None,
        recorded_actions=recorded_actions,
        recorded_timeout=recorded_timeout,
        known=known,
    )
    planner = Planner(loaded, speed, scale)
    changes = {
        name: value for name, value in {"actions": actions, "timeout": timeout}.items() if value is not None
    }
    if base and loaded.trace.is_all_inbound and planner.tasks_called(base) and not (step or changes):
        return _callbacks_alone(planner, base, seed, on_progress)
    step = chosen_step(base, step) if base else STEP
    if changes or base or window is not None:
        fold = bool(changes or base) or fold is not False
    if live is not None:
        plan = _live_plan(planner, base, step, changes, fold=fold, send_writes=send_writes)
        tried = _tried(planner, base, plan.endpoint(step), changes)
        return _live(planner, plan.with_seed(seed), step, live, tried, send_writes, on_progress)
    is_question = bool(changes or base or known or clients)
    # More load, or less, changes the answers if the load caused any of them.
    if is_question or ((speed != 1 or scale != 1) and fold is not False and not loaded.trace.is_all_inbound):
        with metered(on_progress, progress) as meter:
            what_if = _what_if(planner, base, step, changes, clients, seed, meter)
        if is_question or not what_if.scenario.targets[TARGET].recorded:
            return what_if
    fold = loaded.trace.tells_messages if fold is None else fold
    recorded = _as_recorded(planner, fold=fold, with_callbacks=True)
    recorded.notes += (*remarks.on_inbound(loaded.trace), *remarks.on_duplicates(recorded))
    return Replay(recorded, "recorded", planner.facts(fold=fold))


def _checked_clients(given: ClientsLike | None, base: Scenario | None, *, has_policy: bool) -> Clients | None:
    """Return the client functions by the steps that the replay's own scenario will have."""
    if not given:
        return None
    if has_policy:
        raise ScenarioError(
            Problem("your code has its own policy; leave out actions, timeout and live", "clients")
        )
    if base:
        return Clients.of(given)
    if len(given) > 1:
        raise ScenarioError(Problem("a recording alone has one step; give one function", "clients"))
    return Clients.of(given).as_step(STEP)


def _what_if(
    planner: Planner,
    base: Scenario | None,
    step: str,
    changes: Mapping[str, Any],
    clients: Clients | None,
    seed: int | None,
    meter: ProgressMeter,
) -> Replay:
    loaded, trace = planner.loaded, planner.loaded.trace

    def plan(model: Model, client: Mapping[str, Any]) -> Scenario:
        if base:
            return planner.through_step(model, base, step, changes).with_seed(seed)
        own_timeouts = "timeout" not in changes and not clients
        return planner.what_if(model, {**client, **changes}, own_timeouts=own_timeouts).with_seed(seed)

    # Planning without a model finds a mistake in the settings before the search does.
    is_listening = _listens(plan(Model({}), {}))
    recorded = _as_recorded(planner, fold=True, with_callbacks=is_listening)
    calibration = calibrate(loaded, meter, share=_CALIBRATION_SHARE)
    (best, *others), ranges, runs = predict(
        calibration,
        [with_clients(plan(each, calibration.client), clients) for each in calibration.models],
        meter,
    )
    notes = (
        *remarks.on_open_question(ranges),
        *findings(calibration),
        *remarks.on_ranges(
            ranges, runs, len(calibration.models), is_recorded=calibration.models[0].is_recorded
        ),
        *recorded.notes,
        *remarks.on_callbacks(trace, best.records, is_received=is_listening),
        *remarks.on_what_if(trace, best.records, step, planner.speed),
    )
    result = Result.of_run(best.scenario.with_clients(None), best.records, notes)
    result.clients = clients.names if clients else {}
    result.notes += tuple(remarks.on_duplicates(recorded))
    return Replay(
        result,
        "what if",
        planner.facts(fold=True),
        recorded=recorded,
        tried=_tried(planner, base, best.scenario.endpoint(step), changes, result.clients),
        ranges=ranges,
        backtest=calibration.backtest_table() if trace.is_timed else None,
        failed_elsewhere=_failed_expectations(others),
    )


def _failed_expectations(runs: Sequence[Run]) -> dict[str, float]:
    """Return each line under `expect` that fails in any of these runs, with its figure in the first such."""
    results = [Result.of_run(run.scenario, run.records) for run in reversed(runs) if run.scenario.expect]
    return {str(each.expectation): each.value for result in results for each in result.verdicts if not each}


def _tried(
    planner: Planner,
    base: Scenario | None,
    step: EndpointStep | None = None,
    changes: Iterable[str] = (),
    clients: Mapping[str, str] | None = None,
) -> dict[str, str]:
    """Return the options that differ from the recording, as text. `changes` names settings of the step."""
    settings, known = to_document(step, short=True) if step else {}, planner.loaded.known_settings
    tried = {
        "scenario": base and base.name,
        **{name: to_flow(settings[name]) for name in changes},
        "clients": clients and ", ".join(clients.values()),
        "known": known and to_flow(known),
        "speed": planner.speed != 1 and f"{planner.speed:g}",
        "scale": planner.scale != 1 and f"{planner.scale:g}",
    }
    return {name: text for name, text in tried.items() if isinstance(text, str)}


def _callbacks_alone(planner: Planner, base: Scenario, seed: int | None, progress: Progress | None) -> Replay:
    plan = planner.as_callbacks(base).with_seed(seed)
    records = simulate(plan, progress=progress)
    notes = remarks.on_callbacks(planner.loaded.trace, records, is_received=True)
    return Replay(
        Result.of_run(plan, records, tuple(notes)),
        "what if",
        planner.facts(fold=False),
        recorded=_as_recorded(planner, fold=True, with_callbacks=True),
        tried=_tried(planner, base),
    )


def _live_plan(
    planner: Planner,
    base: Scenario | None,
    step: str,
    changes: Mapping[str, Any],
    *,
    fold: bool | None,
    send_writes: bool,
) -> Scenario:
    """Return the scenario of a live replay. Each message is sent once, unless a table says to retry."""
    trace = planner.loaded.trace
    if base:
        return planner.through_step(Model({}), base, step, changes)
    if fold is None and send_writes:
        trace.require_messages(tolerated=0)  # a retry that is taken for a message would be done twice
    if fold is False or (fold is None and not trace.tells_messages):
        return planner.as_recorded(fold=False)
    return planner.what_if(
        Model({}), {"actions": SUCCESSES, "timeout": str(patient_timeout(trace)), **changes}
    )


def _live(
    planner: Planner,
    plan: Scenario,
    step: str,
    live: "Live",
    tried: dict[str, str],
    send_writes: bool,
    progress: Progress | None,
) -> Replay:
    from flowrig.calibration.sending import send  # brings in httpx

    fold = plan.arrivals[0].fold is not None
    recorded = _as_recorded(planner, fold=fold, with_callbacks=False)
    result = send(plan, step, planner.loaded.trace, live, send_writes=send_writes, progress=progress)
    result.notes = (*recorded.notes, *result.notes)
    return Replay(result, "live", planner.facts(fold=fold), recorded=recorded, tried=tried)


def _as_recorded(planner: Planner, *, fold: bool, with_callbacks: bool) -> Result:
    trace = planner.loaded.trace
    if fold and not trace.is_all_inbound:
        trace.require_messages()
    scenario = planner.as_recorded(fold=fold, with_callbacks=with_callbacks)
    notes = (*remarks.on_gaps(trace), *(remarks.on_folding if fold else remarks.on_retries)(trace))
    return Result.of_run(scenario, transcribe(scenario, trace), notes if scenario.arrivals else ())


def _listens(scenario: Scenario) -> bool:
    return any(each.recorded for step in scenario.receivers.values() for each in step.callbacks)
