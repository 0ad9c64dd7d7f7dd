"""Replaying a recording: as it was, or as it would have gone with other settings."""

from collections.abc import Mapping
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from flowrig.calibration import remarks
from flowrig.calibration.loading import Loaded, RecordingLike, TableLike
from flowrig.calibration.plans import Planner
from flowrig.calibration.progress import metered
from flowrig.calibration.question import Question
from flowrig.calibration.transcript import as_recorded
from flowrig.calibration.what_if import what_if
from flowrig.clients.functions import ClientsLike
from flowrig.engine.simulation import Progress, simulate
from flowrig.results.replay import Replay
from flowrig.results.result import Result
from flowrig.scenario.loading import ScenarioLike
from flowrig.scenario.model import Scenario
from flowrig.traffic.read import File

if TYPE_CHECKING:
    from flowrig.wire.outbound.live import Live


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
    known: Mapping[str, Any] | File | None = None,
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
        actions: An action table to try, or the path of a YAML, CSV or xlsx file with one. A table without
            a success gets the row `200-299: success`.
        timeout: A timeout to try, like "10s"; by default the recorded client's.
        scenario: Takes an endpoint step's settings from here, with the job queue and restarts. Recorded
            requests to its receive steps are sent to them as callbacks.
        step: Which of the scenario's endpoint steps, if it has several.
        clients: Your own code to try, as for `flowrig.run`. Without a scenario, give one function under
            any name, like `{"send": send}`.
        recorded_actions: The action table that the recorded client had; by default it is inferred.
        recorded_timeout: The timeout that the recorded client had; by default it is inferred.
        known: Settings of the target that need not be inferred, like `{"capacity": 4}`, or a YAML file.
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
    question = Question.of(
        actions=actions,
        timeout=timeout,
        scenario=scenario,
        step=step,
        clients=clients,
        seed=seed,
        is_live=live is not None,
    )
    base = question.base
    if base and reading.get("timezone") is None:
        reading["timezone"] = base.timezone
    stated = {"recorded_actions": recorded_actions, "recorded_timeout": recorded_timeout, "known": known}
    loaded = Loaded.read(source, window, reading | {"progress": progress}, callbacks=live is None, **stated)
    planner, trace = Planner(loaded, speed, scale), loaded.trace
    if question.is_asked or (fold is None and window is not None):
        fold = True

    if live is not None:
        from flowrig.calibration.sending import live_replay  # brings in httpx

        return live_replay(planner, question, live, fold=fold, send_writes=send_writes, progress=on_progress)
    names_no_step = not (question.named_step or question.changes)
    if base and trace.is_all_inbound and planner.tasks_called(base) and names_no_step:
        return _callbacks_alone(planner, question, base, on_progress)
    # More load, or less, changes the answers if the load caused any of them.
    changes_load = (speed != 1 or scale != 1) and fold is not False and not trace.is_all_inbound
    if question.is_asked or known or changes_load:
        with metered(on_progress, progress) as meter:
            if (answer := what_if(planner, question, meter)) is not None:
                return answer
    fold = trace.tells_messages if fold is None else fold
    recorded = as_recorded(planner, fold=fold, with_callbacks=True)
    recorded.notes += (*remarks.on_inbound(trace), *remarks.on_duplicates(recorded))
    return Replay(recorded, "recorded", planner.facts(fold=fold))


def _callbacks_alone(
    planner: Planner, question: Question, base: Scenario, progress: Progress | None
) -> Replay:
    """Send a recording that holds nothing but callbacks to a scenario, which keeps its own arrivals."""
    plan = planner.as_callbacks(base).with_seed(question.seed)
    records = simulate(plan, progress=progress)
    notes = remarks.on_callbacks(planner.loaded.trace, records, is_received=True)
    return Replay(
        Result.of_run(plan, records, tuple(notes)),
        "what if",
        planner.facts(fold=False),
        recorded=as_recorded(planner, fold=True, with_callbacks=True),
        tried=question.in_words(planner, plan),
    )
