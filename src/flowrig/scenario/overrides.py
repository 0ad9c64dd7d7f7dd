"""Changing a document's settings by their dotted paths."""

from typing import Any

from flowrig.core.errors import quote, suggest
from flowrig.rules.codes import Codes
from flowrig.scenario.arrivals import SOURCE_KINDS
from flowrig.scenario.context import steps_in
from flowrig.scenario.targets import ANSWERED_BY

_NAMED_SECTIONS = (["steps"], ["targets"])
# Within a source or a target, setting one of a group takes the place of the others.
_ALTERNATIVES: dict[str, list[tuple[str, ...]]] = {
    "arrivals": [("count", "for"), SOURCE_KINDS],
    "targets": [ANSWERED_BY],
}


def override(document: dict[str, Any], defaults: Any, path: str, value: Any) -> tuple[str, ...]:
    """Set one setting, or remove it with None, and return its full path.

    `defaults` is the same document with every default written out.
    """
    node: Any = document
    walked: list[str] = []
    words = _through_blocks(document, path.split("."))
    while True:
        key = _position(node, words) if isinstance(node, list) else words.pop(0)
        if len(walked) == 2 and value is not None:
            for group in (each for each in _ALTERNATIVES.get(walked[0], ()) if key in each):
                for other in set(group) - {key}:
                    node.pop(other, None)
        if len(walked) > 2 and walked[-1] == "actions" and isinstance(node, dict):
            key = _row_key(node, str(key), walked, words)
        if not words:
            _assign(node, key, value)
            return (*walked, str(key))
        defaults = _child(defaults, key)
        if isinstance(node, dict) and key not in node:
            if walked in _NAMED_SECTIONS:
                names = [str(where[-1]) for where, _ in steps_in(node)]
                raise ValueError(f"there is no {walked[0][:-1]} {quote(key)}; {suggest(key, names)}")
            # A table is replaced whole, so a change to one row starts from the default rows.
            node[key] = defaults if defaults is not None and (key == "actions" or defaults == []) else {}
        elif not isinstance(node[key], dict | list):
            node[key] = {}
        node = node[key]
        walked.append(str(key))


def _row_key(rows: dict[str, Any], key: str, before: list[str], after: list[str]) -> str:
    """Return the table's own spelling of a row's key, such as `500-599` for `5xx`.

    `before` and `after` are the rest of the path. A setting of only some of a row's answers is refused.
    """
    try:
        wanted, answers = set(Codes.parse(key).members), {row: set(Codes.parse(row).members) for row in rows}
    except ValueError:
        return key  # validation reports it
    for row, members in answers.items():
        if wanted == members:
            return row
        if wanted < members and after:
            raise ValueError(f"{key} shares the row {row}; write {'.'.join([*before, row, *after])}")
    return key


def _through_blocks(document: dict[str, Any], words: list[str]) -> list[str]:
    """Spell out a path that names a step inside a block as `steps.NAME`."""
    if words[0] == "steps" and len(words) > 1:
        for where, _ in steps_in(document.get("steps")):
            if where[-1] == words[1]:
                return ["steps", *map(str, where), *words[2:]]
    return words


def _position(entries: list[Any], words: list[str]) -> int:
    """Take a list entry's position or name off a path, and return the position. An only entry needs none."""
    names = [entry.get("name") if isinstance(entry, dict) else None for entry in entries]
    if words[0] in names:
        return names.index(words.pop(0))
    if words[0].isdecimal():
        if int(words[0]) > len(entries) - (len(words) > 1):  # one past the end appends
            raise ValueError(f"the list has {len(entries)} entries, counted from 0; there is no {words[0]}")
        return int(words.pop(0))
    if len(entries) == 1:
        return 0
    if not entries:
        raise ValueError("the list is empty; set the whole list")
    choices = [name or str(position) for position, name in enumerate(names)]
    raise ValueError(f"say which entry of the list {words[0]} belongs to; {suggest(words[0], choices)}")


def _child(node: Any, key: str | int) -> Any:
    try:
        return node[key]
    except (LookupError, TypeError):
        return None


def _assign(node: Any, key: str | int, value: Any) -> None:
    if isinstance(key, int):
        node[key : key + 1] = [] if value is None else [value]
    elif value is None and key in node:
        del node[key]
    else:
        node[key] = value
