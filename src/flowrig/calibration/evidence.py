"""The refusals of a calibration. Each says what the recording lacks, and what to supply."""

from typing import Final

from flowrig.calibration.backtest import BackTest
from flowrig.calibration.inference.candidates import Candidates
from flowrig.calibration.inference.observed import Observed
from flowrig.calibration.loading import Loaded
from flowrig.core.errors import Problem, TrafficError
from flowrig.core.text import counted
from flowrig.traffic.options import named

MANY_FAILURES: Final = 20


def require_durations(observed: Observed) -> None:
    """Refuse a wave of timeouts in a log that cannot show whether a queue was behind it."""
    if not observed.has_durations and (count := observed.timeouts_in_waves) >= MANY_FAILURES:
        problem = (
            f"{counted(count, 'call')} timed out close together, and without durations the log cannot tell "
            "an overload from an outage. Log each call's duration: $request_time in nginx, %D in Apache or "
            "%DURATION% in Envoy"
        )
        raise TrafficError(Problem(problem, file=observed.trace.name))


def require_known_load(loaded: Loaded, candidates: Candidates) -> None:
    """Refuse a recording whose failures came from a load, or a limit, that it does not show well enough."""
    trace, known = loaded.trace, loaded.known
    if candidates.shows_load and trace.folded.steady >= MANY_FAILURES:
        problem = (
            "the load caused its failures, and without IDs the log cannot tell how much of that load was "
            f"retries. State the recorded client's policy with {named('recorded_actions')}"
        )
    elif candidates.unexplained_refusals >= MANY_FAILURES and not (known and known.rate_limit):
        problem = (
            "its 429s come in waves, but fit no single rate limit. If each client or path has its own, keep "
            f"one with the filters; or state it with {named('known')}, as in "
            "'rate_limit: {rate: 10/s, burst: 20}'"
        )
    else:
        return
    raise TrafficError(Problem(problem, file=trace.name))


def no_model_passes(loaded: Loaded, closest: BackTest) -> TrafficError:
    """Return the error for a recording that no model reproduces."""
    problem = (
        f"no model reproduces the recording: the closest {closest.summary()}. {_state_policy(loaded)}, "
        f"{'check' if loaded.known else 'state what you know of the service with'} {named('known')}, "
        "or keep one service and one incident with --host, --path, --since and --until"
    )
    return TrafficError(Problem(problem, file=loaded.trace.name))


def no_table_fits(loaded: Loaded, closest: BackTest) -> TrafficError:
    """Return the error for a question that rests on the recorded client, which no action table describes."""
    problem = (
        "no single action table reproduces the recorded retries, as when there are several clients or "
        f"messages were sent again by hand: a run with the closest {closest.summary()}. "
        f"{_state_policy(loaded)}, keep one client with the filters, or try a whole table with "
        f"flowrig replay {named('actions')}"
    )
    return TrafficError(Problem(problem, file=loaded.trace.name))


def no_figures_fit(loaded: Loaded) -> TrafficError:
    """Return the error for a fit of a recording that only its own answers reproduce."""
    problem = (
        "no fitted target reproduces the recording, as happens where failures keep to certain paths. "
        "Keep one with --host, --path or --method, or state what you know of "
        f"the service with {named('known')}. flowrig replay needs neither: it keeps each message's answers"
    )
    return TrafficError(Problem(problem, file=loaded.trace.name))


def _state_policy(loaded: Loaded) -> str:
    verb = "Check" if loaded.trace.policy.actions else "State the recorded client's policy with"
    return f"{verb} {named('recorded_actions', 'recorded_timeout')}"
