"""The settings that the explorer lets a user adjust, and the values that a slider offers for each."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from decimal import Decimal
from math import inf, isnan, nan
from typing import Any, Final, Literal, NamedTuple, get_args, get_origin

from flowrig.core.errors import ScenarioError
from flowrig.core.settings import Settings
from flowrig.core.units import Duration, Rate, Share
from flowrig.scenario.document import from_python, read_yaml
from flowrig.scenario.model import Scenario
from flowrig.scenario.overrides import override
from flowrig.scenario.writing import to_document, to_flow

SettingPath = tuple[str, ...]
"""A setting's full path, with every list position written out."""

_NOT_ADJUSTABLE: Final = frozenset(
    {
        "version",
        "process",
        "errors",
        "seed",
        "runs",
        "app",
        "node",
        "actions",
        "items",
        "data",
        "form",
        "profile",
        "security",
        "json",
    }
)
_DURATIONS: Final = [
    Duration.parse(f"{count}{unit}")
    for unit, counts in {
        "ms": (1, 2, 5, 10, 20, 50, 100, 200, 300, 500),
        "s": (1, 2, 3, 5, 10, 15, 20, 30, 45),
        "m": (1, 2, 3, 5, 10, 15, 20, 30, 45),
        "h": (1, 2, 3, 4, 6, 8, 12, 18),
        "d": (1, 2, 3, 5, 7, 14, 30, 60, 90, 365),
    }.items()
    for count in counts
]
_SHARES: Final = [Share(percent / 100) for percent in (0, 1, 2, 5, *range(10, 91, 10), 95, 97, 99, 100)]
_NUMBERS: Final = sorted(
    {round(first * 10**power) for first in (1, 1.5, 2, 3, 4, 5, 6, 8) for power in range(9)}
)


class Parameter(NamedTuple):
    """One adjustable setting."""

    path: str
    """The path as `Scenario.replace` takes it."""
    place: SettingPath
    values: list[str]
    """The slider's values in order. The list is empty if the setting can only be typed."""
    meaning: str


def written(value: Any) -> str:
    """Return a setting's value as it is written in a scenario file."""
    if value is None:
        return ""
    plain = value if isinstance(value, list | dict | timedelta) else to_document(value, short=True)
    return to_flow(from_python({"value": plain}).content["value"])


def typed(text: str, path: str) -> Any:
    """Parse what a user typed, as `--set` does. Empty text gives None, which removes the setting."""
    return read_yaml(text, path).checked()


def value_at(scenario: Scenario, place: SettingPath) -> Any:
    """Return the value of the setting at a place, or None if it has none."""
    node: Any = scenario
    for key in place:
        node = dict(_children(node)).get(key)
    return node


def own_parameters(scenario: Scenario) -> list[Parameter]:
    """Return the amounts and switches that the scenario sets, and the job queue's interval."""
    places = list(_set_in(scenario, ()))
    if scenario.endpoints:
        places.append(("job_queue", "every"))
    places.sort(key=lambda place: place[0] in ("arrivals", "targets"))  # the user's own choices first
    return [parameter_at(scenario, place) for place in dict.fromkeys(places)]


def named_parameter(scenario: Scenario, path: str, values: Sequence[object] | None) -> Parameter:
    """Return the parameter at a path that a user gave, with `values` for its slider if there are any."""
    document = from_python(to_document(scenario, defaults=True)).content
    with ScenarioError.about(path):
        place = override(document, document, path, None)
    if value_at(scenario, place) is None:
        try:
            scenario.replace({path: None})
        except ScenarioError as error:  # what else its section needs may come from the other controls
            if unknown := [each for each in error.problems if each.message.startswith("unknown setting")]:
                raise ScenarioError(*unknown) from None
    parameter = parameter_at(scenario, place)._replace(path=path)
    return (
        parameter if values is None else parameter._replace(values=list(dict.fromkeys(map(written, values))))
    )


def parameter_at(scenario: Scenario, place: SettingPath) -> Parameter:
    """Return the parameter at a place, with slider values that the setting's own limits allow."""
    owner, value = value_at(scenario, place[:-1]), value_at(scenario, place)
    if isinstance(value, Settings) and value.shorthand and value.model_fields_set == {value.shorthand}:
        value = getattr(value, value.shorthand)
    field = (
        type(owner).model_fields.get(owner.names().get(place[-1], ""))
        if isinstance(owner, Settings)
        else None
    )
    options = get_args(field.annotation) if field and get_origin(field.annotation) is Literal else ()
    least = max((getattr(rule, "ge", 0) for rule in field.metadata), default=0) if field else 0
    most = min((getattr(rule, "le", inf) for rule in field.metadata), default=inf) if field else inf
    values = [
        each for each in options or around(value) if type(each) not in (int, float) or least <= each <= most
    ]
    return Parameter(
        path_of(scenario, place), place, list(map(written, values)), (field and field.description) or ""
    )


def labels_of(parameters: Sequence[Parameter]) -> list[str]:
    """Return each path without its obvious parts, unless that would make two of them alike."""
    paths = [parameter.path for parameter in parameters]
    brief = [re.sub(r"^(?:steps|targets)\.", "", path).replace(".lognormal.", ".") for path in paths]
    return [label if brief.count(label) == 1 else path for label, path in zip(brief, paths, strict=True)]


def around(value: Any) -> list[Any]:
    """Return this value and round ones on both sides of it, in order; or nothing if it is no amount."""
    if isinstance(value, bool):
        return [False, True]
    if isinstance(value, Duration):
        low, high = (value / 60, value * 30) if value else (Duration.parse("1s"), Duration.parse("1d"))
        return sorted({value, *(each for each in _DURATIONS if low <= each <= high)})
    if isinstance(value, Share):
        return sorted({value, *_SHARES})
    if isinstance(value, Rate):
        counts = around(float(value.count))
        return [replace(value, count=Decimal(str(count)).normalize()) for count in counts]
    if type(value) in (int, float):
        return sorted({*(each for each in _NUMBERS if value / 20 <= each <= max(value * 10, 10)), value})
    return []


def path_of(scenario: Scenario, place: SettingPath) -> str:
    """Return the shortest path to a place.

    A step or a list entry goes by its name at any depth, and a sole entry is left out.
    """
    steps = {tuple(map(str, each.where)): name for name, each in scenario.flow.positions.items()}
    start = max((depth for depth in range(len(place) + 1) if place[:depth] in steps), default=0)
    words = ["steps", steps[place[:start]]] if start else []
    for depth, key in enumerate(place[start:], start):
        siblings = value_at(scenario, place[:depth])
        if not (isinstance(siblings, tuple) and key.isdecimal() and int(key) < len(siblings)):
            words.append(key)
        elif len(siblings) > 1 or depth == len(place) - 1:
            words.append(getattr(siblings[int(key)], "name", None) or key)
    return ".".join(words)


def _children(node: Any) -> list[tuple[str, Any]]:
    if isinstance(node, Settings):
        return [(key, getattr(node, name)) for key, name in node.names().items()]
    if isinstance(node, Mapping):
        return [(str(key), each) for key, each in node.items()]
    return [(str(at), each) for at, each in enumerate(node)] if isinstance(node, tuple) else []


def _set_in(node: Any, place: SettingPath) -> Iterator[SettingPath]:
    for key, value in _children(node):
        if isinstance(node, Settings) and (
            key in _NOT_ADJUSTABLE or node.names()[key] not in node.model_fields_set
        ):
            continue
        if around(value) or key in ("first_try", "responses", "script", "wait_for") or _is_one_piece(value):
            yield (*place, key)
        elif key not in ("at", "samples") or not isinstance(value, tuple):
            yield from _set_in(value, (*place, key))


def _is_one_piece(value: Any) -> bool:
    """Return whether a value is edited whole: a shorthand like `deadline: 1d`, or shares that total 100%."""
    if isinstance(value, Settings):
        return value.model_fields_set == {value.shorthand}
    return isinstance(value, Mapping) and any(isinstance(each, Share) for each in value.values())


def nearest(values: list[str], text: str) -> int | None:
    """Return the slider position closest to a typed value, or None if the value is not an amount."""
    if text in values:
        return values.index(text)
    wanted = _amount(text)
    gaps = [(abs(_amount(each) - wanted), at) for at, each in enumerate(values)]
    return min(((gap, at) for gap, at in gaps if not isnan(gap)), default=(0, None))[1]


def _amount(text: str) -> float:
    for parse in (float, Duration.parse, Share.parse, lambda text: 1 / Rate.parse(text).interval):
        with suppress(ValueError):
            return float(parse(text))
    return nan
