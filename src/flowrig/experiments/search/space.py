"""The settings that `tune` varies, and the values that each may take."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Final, Self

from flowrig.core.errors import InputError, Problem
from flowrig.core.units import Duration
from flowrig.experiments.labels import label_of, masked_labels
from flowrig.experiments.search.optimizer import Point
from flowrig.experiments.search.ranges import magnitude, values_in
from flowrig.rules.codes import CIRCUIT_OPEN, TIMEOUT
from flowrig.scenario.model import Scenario
from flowrig.scenario.possible_answers import answers_of
from flowrig.scenario.writing import to_document

_MOST_RETRIES: Final = 30
_DELAYS: Final = "0s 100ms 250ms 500ms 1s 2s 3s 5s 10s 15s 20s 30s 45s 1m 90s 2m 3m 5m 10m"
_BACKOFFS: Final = (1, 1.25, 1.5, 2, 2.5, 3, 4)


@dataclass(frozen=True)
class Space:
    """A grid of settings."""

    values: Mapping[str, list[object]]
    labels: Mapping[str, list[Any]]
    """Each value as a table shows it."""
    start: Point
    """The point that is nearest to the scenario's own settings."""

    @classmethod
    def of(cls, scenarios: Sequence[Scenario], vary: Mapping[str, object] | None) -> Self:
        """Return the grid of these settings, or else that of the numbers in the action tables.

        The `scenarios` are one, or the models of a recording, which differ only in their targets.
        """
        scenario, values, labels = scenarios[0], {}, {}
        for path, given in (vary or dict(_action_numbers(scenarios))).items():
            distinct = {label_of(value): value for value in values_in(path, given)}
            values[path], labels[path] = list(distinct.values()), masked_labels(path, distinct, scenario)
        if not values:
            message = "no action table retries an answer that its target gives, so say what to vary, like"
            raise InputError(Problem(f"{message} job_queue.every=1m..30m", "vary", scenario.file))
        start = tuple(_nearest(choices, own_value(scenario, path)) for path, choices in values.items())
        return cls(values, labels, start)

    @property
    def shape(self) -> list[int]:
        """How many values each setting may take."""
        return list(map(len, self.values.values()))

    @property
    def size(self) -> int:
        """How many combinations there are."""
        return math.prod(self.shape)

    def settings(self, point: Point) -> dict[str, object]:
        """Return a point's values by path."""
        return {path: values[at] for (path, values), at in zip(self.values.items(), point, strict=True)}

    def labelled(self, point: Point) -> dict[str, Any]:
        """Return a point's labels by path."""
        return {path: labels[at] for (path, labels), at in zip(self.labels.items(), point, strict=True)}


def own_value(scenario: Scenario, path: str) -> Any:
    """Return the plain value that a scenario has at a path, or None if it has none there."""
    words = path.split(".")
    is_in_step = len(words) > 1 and words[0] == "steps" and words[1] in scenario.steps
    node = to_document(scenario.steps[words[1]] if is_in_step else scenario, defaults=True)
    for word in words[2 * is_in_step :]:
        if isinstance(node, list):
            entries = {str(position): entry for position, entry in enumerate(node)}
            entries |= {entry["name"]: entry for entry in node if isinstance(entry, dict) and "name" in entry}
            node = entries if word in entries or len(node) != 1 else node[0]
        node = {str(key): value for key, value in node.items()}.get(word) if isinstance(node, dict) else None
    return node


def is_same(value: object, other: object) -> bool:
    """Return whether two values of a setting are equal, however they are written, as 90s and 1m30s are."""
    return (magnitude(value) or str(value)) == (magnitude(other) or str(other))


def _nearest(values: list[object], own: object) -> int:
    amount = magnitude(own)
    amounts = [each[0] for each in map(magnitude, values) if each]
    if amount and len(amounts) == len(values):
        return min(range(len(values)), key=lambda at: abs(amounts[at] - amount[0]))
    return next((at for at, value in enumerate(values) if label_of(value) == label_of(own)), 0)


def _action_numbers(scenarios: Sequence[Scenario]) -> Iterator[tuple[str, list[object]]]:
    """Yield the retries, delay and backoff of each row that can apply. Every platform takes these values."""
    for name, step in scenarios[0].endpoints.items():
        targets = [each.targets[step.target] for each in scenarios]
        answers = {TIMEOUT, CIRCUIT_OPEN, *(each.status for target in targets for each in answers_of(target))}
        for codes, row in step.actions.items():
            path = f"steps.{name}.actions.{codes}"
            can_apply = any(target.recorded for target in targets) or answers.intersection(codes.members)
            if row.allowed is None or not can_apply:
                continue
            yield f"{path}.retries", list(_retries_around(row.allowed))
            if row.action == "retry" and not row.delays:
                delays = {*map(Duration.parse, _DELAYS.split()), Duration(row.delay or 0)}
                longest = math.inf if row.max_delay is None else row.max_delay
                yield f"{path}.delay", [str(each) for each in sorted(delays) if each <= longest]
            if row.backoff is not None:
                yield f"{path}.backoff", [*sorted({*_BACKOFFS, row.backoff})]


def _retries_around(own: int) -> list[int]:
    more = values_in("retries", f"{_MOST_RETRIES}..{max(4 * _MOST_RETRIES, 2 * own)} by {max(10, own // 10)}")
    return sorted({*range(_MOST_RETRIES), own, *map(int, map(str, more))})
