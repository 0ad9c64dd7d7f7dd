"""Puts today's settings back under a baseline's conditions, so that a milder test cannot excuse them.

The conditions are what a workflow meets and does not choose: its arrivals, its targets, its outside callers,
and the period that is measured. Everything else is a setting.
"""

from collections.abc import Iterator
from typing import Any, Final

from flowrig.checks.gate.baselines import Baseline
from flowrig.core.errors import ScenarioError
from flowrig.scenario.keys import without_keys
from flowrig.scenario.model import Scenario
from flowrig.scenario.writing import to_document

_CONDITIONS: Final = ("arrivals", "start", "timezone", "until", "warmup")
_OF_A_CALLER: Final = ("after", "chance", "recorded")
_NOT_RUN: Final = ("name", "seed", "runs", "expect")


def under_saved_conditions(scenario: Scenario, baseline: Baseline) -> Scenario | None:
    """Return the scenario's settings with the saved conditions, or None if running that would add nothing.

    It adds nothing if only the settings or only the conditions have changed. It keeps the expectations that
    the saved scenario had too. Raise ScenarioError if the two no longer fit together.
    """
    saved = baseline.scenario
    if saved is None:
        return None
    masked = without_keys(scenario)
    changes = dict(_restorations(masked, saved))
    changed_files = baseline.changed_files()
    if not changes and not changed_files:
        return None
    changes["expect"] = [
        str(line) for line in scenario.expect if line in saved.expect and not line.is_known_failure
    ]
    if not scenario.clients and not _has_other_settings(masked, saved):  # code can change unseen
        return None
    if changed_files:
        raise ScenarioError(f"{changed_files[0].name} is no longer as it was")
    return scenario.replace(changes)


def _has_other_settings(scenario: Scenario, saved: Scenario) -> bool:
    return _settings(scenario) != _settings(saved) or list(scenario.steps) != list(saved.steps)


def _settings(scenario: Scenario) -> dict[str, Any]:
    document: dict[str, Any] = to_document(scenario, defaults=True)
    for step in _mappings_in(document["steps"]):
        if step.get("type") == "receive":
            step["callbacks"] = [_without(caller, _OF_A_CALLER) for caller in step.get("callbacks", [])]
    return _without(document, (*_CONDITIONS, *_NOT_RUN, "data", "targets"))


def _mappings_in(document: Any) -> Iterator[dict[str, Any]]:
    if isinstance(document, dict):
        yield document
        for value in document.values():
            yield from _mappings_in(value)


def _without(document: dict[str, Any], keys: tuple[str, ...]) -> dict[str, Any]:
    return {key: value for key, value in document.items() if key not in keys}


def _restorations(scenario: Scenario, saved: Scenario) -> Iterator[tuple[str, object]]:
    """Yield the path and the saved value of each condition that has changed."""
    for name in _CONDITIONS:
        if getattr(scenario, name) != getattr(saved, name):
            yield name, getattr(saved, name)
    for item, value in saved.data.items():  # one by one, since new settings may read a new item
        if scenario.data.get(item) != value:
            yield f"data.{item}", value
    for name, saved_name in _saved_target_names(scenario, saved).items():
        if scenario.targets[name] != saved.targets[saved_name]:
            yield f"targets.{name}", saved.targets[saved_name]
    yield from _caller_restorations(scenario, saved)


def _caller_restorations(scenario: Scenario, saved: Scenario) -> Iterator[tuple[str, object]]:
    for name in (name for name in scenario.receivers if name in saved.receivers):
        callers, saved_callers = scenario.receivers[name].callbacks, saved.receivers[name].callbacks
        if len(callers) != len(saved_callers):
            yield f"steps.{name}.callbacks", saved_callers
            continue
        for position, (caller, was) in enumerate(zip(callers, saved_callers, strict=True)):
            for key in _OF_A_CALLER:
                if (value := getattr(was, key)) != getattr(caller, key):
                    yield f"steps.{name}.callbacks.{position}.{key}", value


def _saved_target_names(scenario: Scenario, saved: Scenario) -> dict[str, str]:
    """Return the saved name of each target that had one, so that a new name cannot hide a milder target."""
    names = {name: name for name in scenario.targets if name in saved.targets}
    for name, step in scenario.endpoints.items():
        if name in saved.endpoints:
            names.setdefault(step.target, saved.endpoints[name].target)
    called = {step.target for step in scenario.endpoints.values()}
    new = called - names.keys()
    gone = {step.target for step in saved.endpoints.values()} - {names.get(name) for name in called}
    if len(new) == len(gone) == 1:
        names[new.pop()] = gone.pop()
    elif new and gone:
        raise ScenarioError(f"it cannot be told which target took the place of {min(gone)}")
    return names
