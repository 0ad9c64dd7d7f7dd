"""The scenarios behind a replay: the recording as it was, and a model of it with other settings."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Final, Literal, Self

from flowrig.calibration.backtest import BackTest
from flowrig.calibration.inference.retry_policy import SUCCESSES, patient_timeout, permissive_table
from flowrig.calibration.loading import Loaded
from flowrig.core.units import DAY, Duration, epoch_micros
from flowrig.results.replay import RecordingFacts
from flowrig.scenario.model import Scenario
from flowrig.scenario.routes import END
from flowrig.scenario.writing import to_document
from flowrig.traffic.trace import Trace
from flowrig.wire.request_identity import SAFE_METHODS

STEP: Final = "send"
TARGET: Final = "service"

_SAME_TIME: Final = 30 * DAY
_WRITES: Final = ("POST", "PUT", "PATCH", "DELETE")


@dataclass(frozen=True, eq=False)
class Model:
    """A model of the recorded service."""

    target: Mapping[str, Any]
    """The settings of a target, on a clock that starts with the first request."""
    is_spread: bool = False
    """Whether its arrivals are spread over the whole seconds of the log."""
    is_bound: bool = False
    """Whether it is the mildest or the severest reading of the log, which only widens the ranges."""
    backtest: BackTest | None = None

    @classmethod
    def as_recorded(cls, loaded: Loaded, by: Literal["time", "attempt"] = "time") -> Self:
        """Return the model in which each call gets what the recording shows for its message."""
        return cls({"recorded": {"file": loaded.reading["file"], "by": by}})

    @property
    def is_recorded(self) -> bool:
        """Whether its answers are the recording's own."""
        return "recorded" in self.target

    @property
    def passed(self) -> bool:
        """Whether it has passed a back-test."""
        return bool(self.backtest and self.backtest.passed)

    def recorded_bounds(self) -> list[Self]:
        """Return the mildest and the severest reading of recorded answers. They pass the same back-test."""
        return [
            replace(self, target={"recorded": self.target["recorded"] | {"assume": each}}, is_bound=True)
            for each in ("mild", "severe")
        ]


@dataclass(frozen=True)
class Planner:
    """Writes the scenarios of one recording, played at a `speed` and with `scale` times its messages."""

    loaded: Loaded
    speed: float = 1
    scale: float = 1

    def facts(self, *, fold: bool) -> RecordingFacts:
        """Return what a replay keeps of the recording."""
        name, trace = self.loaded.name, self.loaded.trace
        if trace.is_all_inbound:
            return RecordingFacts(name, 0, 0, {}, False, self.speed, self.scale)
        messages = len(trace.messages.first_calls) if trace.tells_messages else None
        return RecordingFacts(name, len(trace), messages, trace.methods, fold, self.speed, self.scale)

    def as_recorded(self, *, fold: bool, with_callbacks: bool = True) -> Scenario:
        """Return the scenario in which every call goes as it did."""
        trace = self.loaded.trace
        client = {
            "timeout": str(patient_timeout(trace)),
            "actions": permissive_table(trace) if fold else SUCCESSES,
        }
        target = {"recorded": {"file": self.loaded.reading["file"], "by": "attempt", "own_timeouts": True}}
        settings = self._one_step(self._source(fold=fold), client, target)
        if with_callbacks and len(trace.inbound):
            settings["steps"][STEP]["next"] = END
            for node in sorted({request.node for request in trace.requests}):
                settings["steps"][f"receive_{node}"] = {"type": "receive", "node": node}
            if trace.is_all_inbound:
                del settings["arrivals"]
        return self.loaded.scenario(settings)

    def what_if(self, model: Model, client: Mapping[str, Any], *, own_timeouts: bool = False) -> Scenario:
        """Return the scenario in which a client with these settings sends the messages to a model.

        With `own_timeouts`, a recorded timeout ends when it did.
        """
        target = self._target(model)
        if model.is_recorded and own_timeouts:
            target["recorded"] = target["recorded"] | {"own_timeouts": True}
            client = {**client, "timeout": str(patient_timeout(self.loaded.trace))}
        return self.loaded.scenario(self._one_step(self._source(spread=model.is_spread), client, target))

    def open_loop(self, model: Model, timeout: str) -> Scenario:
        """Return the scenario in which a model gets each recorded call at its time, and none is retried."""
        source = self._source(fold=False, spread=model.is_spread)
        client = {"timeout": timeout, "actions": SUCCESSES}
        return self.loaded.scenario(self._one_step(source, client, self._target(model)))

    def through_step(self, model: Model, base: Scenario, step: str, changes: Mapping[str, Any]) -> Scenario:
        """Return the scenario in which the recorded messages enter at one of a scenario's endpoint steps."""
        settings = self._around(model, base, step)
        settings["steps"][step] |= changes
        self._add_callbacks(settings, base, {"file": self.loaded.reading["file"]})
        return self.loaded.scenario(settings)

    def as_callbacks(self, base: Scenario) -> Scenario:
        """Return a scenario whose tokens get the recorded callbacks, at their dates if those are near."""
        settings, offset = base.to_dict(), self.loaded.trace.zero - epoch_micros(base.start_moment)
        begins = {"from": str(Duration(offset))} if 0 <= offset < _SAME_TIME else {}
        self._add_callbacks(settings, base, {**self.loaded.reading, **begins})
        return self.loaded.scenario(settings)

    def _add_callbacks(self, settings: dict[str, Any], base: Scenario, recorded: dict[str, Any]) -> None:
        for name in self.tasks_called(base):
            forms = [each["form"] for each in settings["steps"][name].get("callbacks", ()) if "form" in each]
            settings["steps"][name]["callbacks"] = [
                {"recorded": recorded, "form": forms[-1] if forms else {}}
            ]

    def _source(self, *, fold: bool = True, spread: bool = False) -> dict[str, Any]:
        return self.loaded.source(fold=fold, spread=spread, speed=self.speed, scale=self.scale)

    def _one_step(
        self, source: dict[str, Any], client: Mapping[str, Any], target: Mapping[str, Any]
    ) -> dict[str, Any]:
        step = {
            "type": "endpoint",
            "target": TARGET,
            "method": method_of(self.loaded.trace),
            "follow_redirects": False,
            **client,
        }
        return self.loaded.heading() | {
            "arrivals": source,
            "steps": {STEP: step},
            "targets": {TARGET: target},
        }

    def _target(self, model: Model) -> dict[str, Any]:
        """Return a model's settings, with its outages and slowdowns played at the recording's speed."""
        target = dict(model.target)
        for setting in target.keys() & {"outages", "slowdowns"} if self.speed != 1 else ():
            target[setting] = [
                period
                | {
                    key: str(Duration(round(Duration.parse(period[key]) / self.speed) or 1))
                    for key in ("from", "for")
                    if isinstance(period.get(key), str)
                }
                for period in target[setting]
            ]
        return target

    def _around(self, model: Model, base: Scenario, step: str) -> dict[str, Any]:
        """Return the step with its job queue and restarts. Other steps stay only for recorded callbacks."""
        endpoint = base.endpoint(step)
        settings = base.to_dict() | self.loaded.heading()
        for setting in ("until", "warmup", "runs"):
            settings.pop(setting, None)
        source = self._source(spread=model.is_spread)
        items = {
            name: value for each in base.arrivals for name, value in to_document(each).get("data", {}).items()
        }
        settings["arrivals"] = source | {"step": step} | ({"data": items} if items else {})
        own = {
            key: value for key, value in settings["targets"][endpoint.target].items() if key == "idempotent"
        }
        settings["targets"][endpoint.target] = self._target(model) | own
        scopes: set[str | None] = {None, *base.steps}
        if len(base.steps) > 1 and not self.tasks_called(base):
            alone = settings["steps"][step]
            for route in ("next", "max_visits", "on_max_visits"):
                alone.pop(route, None)
            known = {name: "" for each in base.receivers.values() for name in each.items}
            settings["data"] = known | settings.get("data", {})
            settings |= {
                "steps": {step: alone},
                "targets": {endpoint.target: settings["targets"][endpoint.target]},
            }
            scopes = {step}
        lines = zip(base.expect, settings.get("expect", ()), strict=True)
        settings["expect"] = [written for line, written in lines if line.scope in scopes]
        return settings

    def tasks_called(self, base: Scenario) -> list[str]:
        """Return the scenario's receive steps that the recording has requests to."""
        called = {(request.app, request.node) for request in self.loaded.trace.requests}
        return [name for name, node in base.nodes.items() if (base.app, node) in called]


def method_of(trace: Trace) -> str:
    """Return the method of the one step that stands for all the recorded calls.

    A repeated GET is no duplicate, so that is the method only if the recording holds nothing but reads.
    """
    if trace.methods and trace.methods.keys() <= SAFE_METHODS:
        return "GET"
    return next((each for each in trace.methods if each in _WRITES), "POST")
