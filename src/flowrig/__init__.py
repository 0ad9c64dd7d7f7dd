"""Simulate and test HTTP workflow integrations: what is lost, what is late, and what is done twice."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from flowrig.version import __version__ as __version__

if TYPE_CHECKING:
    from flowrig.calibration.fitting import fit as fit
    from flowrig.calibration.replay import replay as replay
    from flowrig.checks.lint import lint as lint
    from flowrig.clients.client_token import ClientToken as ClientToken
    from flowrig.clients.errors import ClientError as ClientError
    from flowrig.core.errors import FlowrigError as FlowrigError
    from flowrig.core.errors import InputError as InputError
    from flowrig.core.errors import ResultError as ResultError
    from flowrig.core.errors import ScenarioError as ScenarioError
    from flowrig.core.errors import TrafficError as TrafficError
    from flowrig.experiments.compare import compare as compare
    from flowrig.experiments.replications import replicate as replicate
    from flowrig.experiments.search.limits import limits as limits
    from flowrig.experiments.search.tune import tune as tune
    from flowrig.experiments.sweep import sweep as sweep
    from flowrig.notebook.explorer import explore as explore
    from flowrig.render.plots import plot_side_by_side as plot_side_by_side
    from flowrig.render.plots import plot_sweep as plot_sweep
    from flowrig.render.plots.search import plot_limits as plot_limits
    from flowrig.results.result import Result as Result
    from flowrig.results.result import read_result as read_result
    from flowrig.runner import run as run
    from flowrig.scenario.loading import load as load
    from flowrig.scenario.loading import loads as loads
    from flowrig.scenario.model import Scenario as Scenario
    from flowrig.traffic.read import read_traffic as read_traffic
    from flowrig.wire.har import write_har as write_har
    from flowrig.wire.outbound.caps import RunStoppedError as RunStoppedError
    from flowrig.wire.outbound.live import Live as Live
    from flowrig.wire.restart_client.client import restart_tasks as restart_tasks
    from flowrig.wire.stand_in.stand_in import StandIn as StandIn

# Each name is imported on first use, so that the command line and pytest start without pandas.
_HOMES = {
    "ClientError": "clients.errors",
    "ClientToken": "clients.client_token",
    "FlowrigError": "core.errors",
    "InputError": "core.errors",
    "Live": "wire.outbound.live",
    "Result": "results.result",
    "ResultError": "core.errors",
    "RunStoppedError": "wire.outbound.caps",
    "Scenario": "scenario.model",
    "ScenarioError": "core.errors",
    "StandIn": "wire.stand_in.stand_in",
    "TrafficError": "core.errors",
    "compare": "experiments.compare",
    "explore": "notebook.explorer",
    "fit": "calibration.fitting",
    "limits": "experiments.search.limits",
    "lint": "checks.lint",
    "load": "scenario.loading",
    "loads": "scenario.loading",
    "plot_limits": "render.plots.search",
    "plot_side_by_side": "render.plots",
    "plot_sweep": "render.plots",
    "read_result": "results.result",
    "read_traffic": "traffic.read",
    "replay": "calibration.replay",
    "replicate": "experiments.replications",
    "restart_tasks": "wire.restart_client.client",
    "run": "runner",
    "sweep": "experiments.sweep",
    "tune": "experiments.search.tune",
    "write_har": "wire.har",
}
__all__ = list(_HOMES)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


if not TYPE_CHECKING:  # a type checker would take any name at all from a module with this function

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'flowrig' has no attribute {name!r}")
        return getattr(import_module(f"flowrig.{_HOMES[name]}"), name)
