"""Answering a question about a recording with every model of it that passes the back-test."""

from collections.abc import Sequence
from typing import Final

from flowrig.calibration import remarks
from flowrig.calibration.findings import findings
from flowrig.calibration.models import calibrate
from flowrig.calibration.plans import Model, Planner
from flowrig.calibration.prediction import Run, predict
from flowrig.calibration.progress import ProgressMeter
from flowrig.calibration.question import Question
from flowrig.calibration.transcript import as_recorded
from flowrig.clients.functions import with_clients
from flowrig.results.replay import Replay
from flowrig.results.result import Result

_CALIBRATION_SHARE: Final = 0.7
_NO_BATCHES: Final = (
    "In the what-if nobody sends a lost message again; to try that, give a scenario with restart."
)


def what_if(planner: Planner, question: Question, meter: ProgressMeter) -> Replay | None:
    """Return a typical run of the best model, with the ranges over all of them.

    It is None if only the speed or the scale was changed, and the load played no part in the recording.
    """
    loaded, trace = planner.loaded, planner.loaded.trace
    # Planning without a model finds a mistake in the settings before the search does.
    receivers = question.scenario(planner, Model({}), {}).receivers.values()
    is_listening = any(each.recorded for step in receivers for each in step.callbacks)
    recorded = as_recorded(planner, fold=True, with_callbacks=is_listening)

    calibration = calibrate(loaded, meter, share=_CALIBRATION_SHARE)
    models = calibration.models
    if models[0].is_recorded and not question.is_asked:
        return None
    if question.keeps_recorded_table:
        calibration.require_client(exactly=True)
    plans = [question.scenario(planner, model, calibration.client) for model in models]
    (best, *others), ranges, runs = predict(
        [with_clients(plan, question.clients) for plan in plans], len(trace), meter
    )
    notes = (
        *remarks.on_open_question(ranges, recorded),
        *findings(calibration, models[0]),
        *([_NO_BATCHES] if calibration.client_misfit and not question.base else ()),
        *remarks.on_ranges(runs, len(models), is_recorded=models[0].is_recorded),
        *recorded.notes,
        *remarks.on_callbacks(trace, best.records, is_received=is_listening),
        *remarks.on_what_if(trace, best.records, question.step, planner.speed),
        *remarks.on_duplicates(recorded),
    )
    result = Result.of_run(best.scenario.with_clients(None), best.records, notes)
    result.clients = question.clients.names if question.clients else {}
    return Replay(
        result,
        "what if",
        planner.facts(fold=True),
        recorded=recorded,
        tried=question.in_words(planner, best.scenario),
        ranges=ranges,
        backtest=calibration.backtest_table(models[0]) if trace.is_timed else None,
        failed_elsewhere=_failed_expectations(others),
    )


def _failed_expectations(runs: Sequence[Run]) -> dict[str, float]:
    """Return each line under `expect` that fails in any of these runs, with its figure in the first such."""
    results = [Result.of_run(run.scenario, run.records) for run in reversed(runs) if run.scenario.expect]
    return {str(each.expectation): each.value for result in results for each in result.verdicts if not each}
