"""What a replay is asked to try in place of the recorded client, and the scenarios that try it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any, Self

from flowrig.calibration.loading import TableLike, action_table
from flowrig.calibration.plans import STEP, Model, Planner
from flowrig.clients.functions import Clients, ClientsLike
from flowrig.core.errors import Problem, ScenarioError
from flowrig.scenario.loading import ScenarioLike, load
from flowrig.scenario.model import Scenario
from flowrig.scenario.writing import to_document, to_flow


@dataclass(frozen=True)
class Question:
    """The options of `replay` that change the client. A plain replay has none of them."""

    base: Scenario | None
    """The scenario whose step is tried."""
    named_step: str | None
    changes: Mapping[str, Any]
    """The `actions` and the `timeout` to try."""
    clients: Clients | None
    seed: int | None

    @classmethod
    def of(
        cls,
        *,
        actions: TableLike | None,
        timeout: str | timedelta | None,
        scenario: ScenarioLike | None,
        step: str | None,
        clients: ClientsLike | None,
        seed: int | None,
        is_live: bool,
    ) -> Self:
        """Return the question, or raise a ScenarioError if these options do not go together."""
        if step is not None and scenario is None:
            raise ScenarioError(Problem("this names a step of a scenario; give the scenario too", "step"))
        base = None if scenario is None else load(scenario)
        given = {"actions": action_table(actions), "timeout": timeout}
        changes = {name: value for name, value in given.items() if value is not None}
        if not clients:
            return cls(base, step, changes, None, seed)
        if changes or is_live:
            message = "your code has its own policy; leave out actions, timeout and live"
            raise ScenarioError(Problem(message, "clients"))
        functions = Clients.of(clients)
        if base:
            only_step = next(iter(functions)) if len(functions) == 1 else None
            return cls(base, step or only_step, changes, functions, seed)
        if len(functions) > 1:
            raise ScenarioError(Problem("a recording alone has one step; give one function", "clients"))
        return cls(base, step, changes, functions.as_step(STEP), seed)

    @property
    def is_asked(self) -> bool:
        """Whether anything about the client is to be changed."""
        return bool(self.base or self.changes or self.clients)

    @property
    def keeps_recorded_table(self) -> bool:
        """Whether the retries are still those of the recorded client."""
        return not (self.base or self.clients or "actions" in self.changes)

    @property
    def step(self) -> str:
        """The endpoint step that makes the calls: the one that was named, or else the only one."""
        if self.base is None:
            return STEP
        if self.named_step is not None:
            self.base.endpoint(self.named_step)
            return self.named_step
        if len(known := list(self.base.endpoints)) == 1:
            return known[0]
        message = "there is no endpoint step to make the recorded calls"
        if known:
            message = f"say which step made the recorded calls; write one of: {', '.join(known)}"
        raise ScenarioError(Problem(message, "step", self.base.file))

    def scenario(self, planner: Planner, model: Model, client: Mapping[str, Any]) -> Scenario:
        """Return the scenario that asks this of one model. `client` has the settings that are not changed."""
        step, own_timeouts = self.step, "timeout" not in self.changes and not self.clients
        try:
            if self.base:
                plan = planner.through_step(model, self.base, step, self.changes)
            else:
                plan = planner.what_if(model, {**client, **self.changes}, own_timeouts=own_timeouts)
        except ScenarioError as error:
            raise ScenarioError(*(self._about_the_option(each) for each in error.problems)) from None
        return plan.with_seed(self.seed)

    def in_words(self, planner: Planner, plan: Scenario) -> dict[str, str]:
        """Return each option that makes one of its scenarios differ from the recording, as text."""
        step = to_document(plan.endpoint(self.step), short=True) if self.changes else {}
        known = planner.loaded.known_settings
        options = {
            "scenario": self.base and self.base.name,
            **{name: to_flow(step[name]) for name in self.changes},
            "clients": self.clients and ", ".join(self.clients.names.values()),
            "known": known and to_flow(known),
            "speed": planner.speed != 1 and f"{planner.speed:g}",
            "scale": planner.scale != 1 and f"{planner.scale:g}",
        }
        return {name: text for name, text in options.items() if isinstance(text, str)}

    def _about_the_option(self, problem: Problem) -> Problem:
        """Name a mistake by the option that holds it, since the user never saw the step that it went into."""
        setting = (problem.setting or "").removeprefix(f"steps.{self.step}.")
        return replace(problem, setting=setting) if setting.partition(".")[0] in self.changes else problem
