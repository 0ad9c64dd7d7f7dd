"""The settings in which two scenarios differ."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Final, NamedTuple

from flowrig.core.text import printable, shortened
from flowrig.render.tables import Block, Grid
from flowrig.scenario.inline import LONGEST_LIST, braced
from flowrig.scenario.keys import mask_setting
from flowrig.scenario.model import Scenario
from flowrig.scenario.writing import to_document

_LONGEST_VALUE: Final = 200


class ChangedSetting(NamedTuple):
    """A setting's path, and its two values as text with every secret masked."""

    path: str
    before: str
    after: str


def changed_settings(before: Scenario, after: Scenario) -> list[ChangedSetting]:
    """Return each setting in which two scenarios differ, apart from their names and process files."""

    def shown(path: str, value: Any) -> str:
        text = "not set" if value is None else braced(mask_setting(path, value, before, after))
        return printable(shortened(text, _LONGEST_VALUE))

    old, new = (
        to_document(each, defaults=True, short=True, folder=Path()) | {"name": "", "process": ""}
        for each in (before, after)
    )
    changes = []
    for place, *values in _differences((), old, new):
        path = ".".join(map(str, place))
        was, now = (shown(path, value) for value in values)
        changes.append(ChangedSetting(printable(path), was, now if now != was else f"{now} (changed)"))
    shared = [
        [name for name in one.steps if name in other.steps]
        for one, other in [(before, after), (after, before)]
    ]
    if shared[0] != shared[1]:
        changes.append(
            ChangedSetting("the order of steps", *(printable(", ".join(names)) for names in shared))
        )
    return changes


def changes_table(before: Scenario, after: Scenario) -> Block:
    """Return the changed settings as a table, or a sentence if there are none."""
    changes = changed_settings(before, after)
    return Grid(("setting", "before", "after"), changes, "<<<") if changes else "No setting differs."


def _differences(place: tuple[Any, ...], old: Any, new: Any) -> Iterator[tuple[tuple[Any, ...], Any, Any]]:
    if old == new:
        return
    is_paired = isinstance(old, list) and isinstance(new, list) and len(old) == len(new)
    if is_paired and sum(a != b for a, b in zip(old, new, strict=True)) <= LONGEST_LIST:
        old, new = dict(enumerate(old)), dict(enumerate(new))
    # The keys under `one_of` are values, which may be secret and so must stay out of a path.
    if isinstance(old, dict) and isinstance(new, dict) and "one_of" not in old.keys() | new.keys():
        for key in {**old, **new}:
            yield from _differences((*place, key), old.get(key), new.get(key))
    else:
        yield place, old, new
