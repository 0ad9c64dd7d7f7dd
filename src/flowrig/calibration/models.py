"""From a recording to the models of its service that pass the back-test. `replay` and `fit` both use them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Final

import pandas as pd

from flowrig.calibration import evidence
from flowrig.calibration.backtest import BackTest
from flowrig.calibration.backtester import BackTester, affordable_seeds
from flowrig.calibration.inference.candidates import Candidates, plain_answers
from flowrig.calibration.inference.observed import Observed
from flowrig.calibration.inference.retry_policy import inferred_table, patient_timeout
from flowrig.calibration.loading import Loaded
from flowrig.calibration.plans import Model, Planner
from flowrig.calibration.progress import ProgressMeter
from flowrig.core.errors import Problem, TrafficError
from flowrig.core.units import Duration
from flowrig.engine.recorded.responses import FEW_CALLS
from flowrig.scenario.model import Scenario
from flowrig.traffic.folding import is_lasting
from flowrig.traffic.history import longest_outage_of_one_route
from flowrig.traffic.trace import Trace

_SEARCH_STEPS: Final = 40
_CLEARLY_CLOSER: Final = 0.25


@dataclass(frozen=True)
class Calibration:
    """All that a recording tells of its client and its service."""

    loaded: Loaded
    observed: Observed
    client: Mapping[str, Any]
    """The recorded client's `actions` and `timeout`, as stated or else as inferred."""
    models: list[Model]
    """Those that count, the best first."""
    fitted: Model
    """The best model that is made of figures alone. It counts only if it passed its back-test."""
    client_misfit: BackTest | None = None
    """Where no action table reproduces the recorded retries: the best model with the closest table."""

    def scenarios(self) -> list[Scenario]:
        """Return each model that counts, with the recorded messages and the recorded client."""
        self.require_client(exactly=False)
        return [Planner(self.loaded).what_if(model, self.client) for model in self.models]

    def backtest_table(self, model: Model) -> pd.DataFrame:
        """Return the calls of each interval by their answer, as recorded and under this model."""
        if model.backtest is None:
            raise TrafficError(Problem("has no times, so it has no back-test", file=self.loaded.trace.name))
        return model.backtest.table(pd.Timestamp(self.loaded.trace.zero, unit="us", tz="UTC"))

    def require_client(self, *, exactly: bool) -> None:
        """Raise a TrafficError unless `client` loses what was lost and, with `exactly`, calls as it did."""
        if (misfit := self.client_misfit) and (exactly or not misfit.matches_losses):
            raise evidence.no_table_fits(self.loaded, misfit)

    def require_fit(self) -> None:
        """Raise a TrafficError unless a model made of figures reproduces the recording."""
        self.require_client(exactly=False)
        fitted = self.fitted
        only_widens = fitted.is_bound and self.models[0].is_recorded
        if fitted.backtest and len(self.observed) > FEW_CALLS and (fitted not in self.models or only_widens):
            raise evidence.no_figures_fit(self.loaded)


def calibrate(loaded: Loaded, meter: ProgressMeter, *, share: float = 1) -> Calibration:
    """Find the models that reproduce a recording, or raise a TrafficError that says what to supply.

    `share` is how much of the meter's work this is.
    """
    trace, known = loaded.trace, loaded.known
    trace.require_messages()
    observed = Observed.of(trace)
    timeout = observed.client_timeout or patient_timeout(trace)
    client = {
        "actions": loaded.reading.get("recorded_actions") or inferred_table(observed),
        "timeout": str(Duration(timeout)),
    }
    if not trace.is_timed:
        fitted = Model(plain_answers(observed) | loaded.known_settings)
        best = fitted if known else Model.as_recorded(loaded, by="attempt")
        return Calibration(loaded, observed, client, [best], fitted)

    evidence.require_durations(observed)
    meter.stage(0.5 * share, _SEARCH_STEPS)
    candidates = Candidates(observed, known, meter.tick)
    evidence.require_known_load(loaded, candidates)
    proposed = [Model(target, observed.is_spread, is_bound) for target, is_bound in candidates]
    if not (known or candidates.shows_load):
        proposed.append(Model.as_recorded(loaded))

    meter.stage(share, len(proposed) * affordable_seeds(len(observed)))
    tester = BackTester(Planner(loaded), observed, client, meter)
    tested = closed_loop = [tester.closed_loop(model) for model in proposed]
    if len(observed) <= FEW_CALLS and tested[-1].is_recorded:
        return Calibration(loaded, observed, client, tested[-1:], _best_figures(tested))
    tested += tester.longest_slowdown(tested)
    models, misfit = _those_that_count(tested, observed), None
    if not models and _may_be_the_client(tester, candidates, closed_loop):
        tested = [tester.open_loop(model) for model in proposed]
        models = _those_that_count(tested, observed)
        misfit = closed_loop[tested.index(models[0])].backtest if models else None
    if not models:
        raise evidence.no_model_passes(loaded, _backtest(_best_figures(closed_loop)))
    if models[0].is_recorded and all(model.is_bound for model in models[1:]):
        models += models[0].recorded_bounds()
    return Calibration(loaded, observed, client, models, _best_figures(tested), misfit)


def _may_be_the_client(tester: BackTester, candidates: Candidates, failed: list[Model]) -> bool:
    """Return whether these models may have failed only since no action table describes the client.

    Retries in batches give other calls but the same losses, and several clients fail the client's own test.
    """
    observed = tester.observed
    # A queue was fitted to the recorded calls, so only the retries that it causes can test it.
    if candidates.is_overloaded or observed.timeouts_in_waves >= evidence.MANY_FAILURES:
        return False
    if observed.trace.folded.matched:  # the retries were found by the very policy that has failed
        return False
    return _backtest(_best_figures(failed)).matches_losses or not tester.of_client().passed


def _those_that_count(tested: list[Model], observed: Observed) -> list[Model]:
    """Return the models that passed their back-test, the best first."""
    passed = [model for model in tested if model.passed]
    recorded = [model for model in passed if model.is_recorded]
    figures = [model for model in passed if not model.is_recorded]
    if observed.timeouts_in_waves >= evidence.MANY_FAILURES and not figures:
        return []  # recorded answers reproduce any overload, but do not react to another load
    # A share of failures would cure by retries what only the end of that path's outage can.
    if not figures or (recorded and longest_outage_of_one_route(observed.trace) >= evidence.MANY_FAILURES):
        return recorded
    best = _best_figures(figures)
    figures = [best, *(model for model in figures if model is not best)]
    return figures if _says_more(best, observed.trace) else recorded + figures


def _best_figures(tested: list[Model]) -> Model:
    """Return the likeliest model made of figures, unless another comes clearly closer to the recording."""
    figures = [model for model in tested if not model.is_recorded]
    passed = [model for model in figures if model.passed]
    if not passed:
        return min(figures, key=lambda model: _backtest(model).usual_distance)
    contenders = [model for model in passed if not model.is_bound] or passed
    closest = min(_backtest(model).usual_distance for model in contenders)
    return next(model for model in contenders if _backtest(model).usual_distance <= closest + _CLEARLY_CLOSER)


def _says_more(model: Model, trace: Trace) -> bool:
    """Return whether a model is a better guide to other retries than each message's recorded answers are.

    Those know which message or path got a 404, and a model knows only the shares. But they mislead
    where chance picked the calls that failed, or where whole seconds blur an outage's edges.
    """
    if model.target.keys() & {"capacity", "rate_limit"}:
        return True
    is_blurred = any(model.is_spread or "share" in outage for outage in model.target.get("outages", ()))
    return is_blurred and not trace.routes.any() and not is_lasting(trace.codes).any()


def _backtest(model: Model) -> BackTest:
    assert model.backtest
    return model.backtest
