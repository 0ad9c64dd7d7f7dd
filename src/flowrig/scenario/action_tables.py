"""Reading an action table: from a mapping, or from a sheet that Business Integration Solutions exported."""

import re
from collections.abc import Mapping
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Final

from immutabledict import immutabledict
from pydantic import Field, ValidationError

from flowrig.core.errors import InputError
from flowrig.core.settings import Mistake, mistakes_in, parsed, read_by, refusal
from flowrig.rules.codes import Codes
from flowrig.rules.retry import ACTIONS, Row, Rows, overlaps
from flowrig.scenario.context import Context
from flowrig.scenario.routes import Route
from flowrig.scenario.values import find_file

_LARGEST_SHEET: Final = 1024 * 1024
_COLUMNS: Final = {
    "from": ("codefrom",),
    "to": ("codeto",),
    "action": ("httpaction", "action"),
    "retries": ("numberofretries", "noofretries", "retries"),
    "delay": ("delay", "delayms", "delayinms", "delaymilliseconds"),
}
_HEADER: Final = "Code From, Code To, HTTP Action, Number of Retries, Delay"
# Whole numbers as spreadsheets write them: 5000, 5,000, 5.000, 5 000, 5000. and 5,000.00.
_WHOLE: Final = re.compile(r"([0-9]+|[1-9][0-9]{0,2}(?:[.,'\u2019\s][0-9]{3})+)(?:[.,]0{0,2})?")


class RoutedRow(Row):
    """One row of an action table, which says what to do about some answers and where the token then goes."""

    to: Route | None = Field(None, description="Where the token goes when this row ends the message.")


def routed(rows: Rows) -> Mapping[Codes, RoutedRow]:
    """Return plain rows as a scenario holds them, with no route."""
    return immutabledict(
        {key: RoutedRow.model_construct(row.model_fields_set, **dict(row)) for key, row in rows.items()}
    )


def _read_table(raw: Any, context: Context) -> Rows:
    if isinstance(raw, str):
        return _read_from_sheet(find_file(raw, context))
    if not isinstance(raw, dict):
        raise ValueError("write rows like {200-299: success}, or the path of a CSV or xlsx")
    entries = list(raw.items())
    rows, mistakes = _read_rows(entries, context)
    if mistakes:
        raise refusal(((entries[int(at[0])][0], *at[1:]) if at else (), text) for at, text in mistakes)
    return rows


def _read_rows(entries: list[tuple[str, Any]], context: Context | None = None) -> tuple[Rows, list[Mistake]]:
    """Return the rows and their mistakes. Each mistake's path begins with its row's position."""
    rows: dict[Codes, Row] = {}
    positions: dict[Codes, int] = {}
    mistakes: list[Mistake] = []
    for position, (key, raw) in enumerate(entries):
        try:
            codes = Codes.parse(key)
            if positions.setdefault(codes, position) != position:
                raise ValueError(f"{codes} has two rows; keep one")
        except ValueError as error:
            codes = None
            mistakes.append(((position,), str(error)))
        try:
            row = RoutedRow.model_validate(raw, context=context)
        except ValidationError as error:
            mistakes += [((position, *where), text) for where, text in mistakes_in(error)]
        else:
            rows |= {codes: row} if codes else {}
    for first, second in overlaps(list(positions)):
        mistakes.append(
            (
                (positions[second],),
                f"{second} overlaps {'itself' if first is second else first}; give each code one row",
            )
        )
    actions = {str(raw.get("action") if isinstance(raw, dict) else raw).lower() for _, raw in entries}
    if "success" not in actions and actions <= set(ACTIONS):  # else a misspelt one may be it
        mistakes.append(((), "no row is a success, so nothing could be delivered; add 200-299: success"))
    return immutabledict(rows), mistakes


def _read_from_sheet(path: Path) -> Rows:
    from flowrig.core.sheets import read_sheet  # slow to import, and few scenarios have a sheet

    try:
        lines = read_sheet(path, max_bytes=_LARGEST_SHEET)
    except InputError as error:
        raise ValueError(str(error)) from None
    header = next((n for n, (_, cells) in enumerate(lines) if "from" in _columns_in(cells)), None)
    if header is None:
        raise ValueError(f"{path.name} has no header row; start it with {_HEADER}")
    columns = _columns_in(lines[header][1])
    if len(columns) < len(_COLUMNS):
        raise ValueError(f"{path.name}:{lines[header][0]}: a column is missing; give it {_HEADER}")
    body = lines[header + 1 :]
    cells = [{name: "".join(line[at : at + 1]) for name, at in columns.items()} for _, line in body]
    rows, mistakes = _read_rows([_entry(each) for each in cells])
    if mistakes:
        raise refusal(
            (
                (),
                ": ".join(
                    [f"{path.name}:{body[int(at[0])][0]}" if at else path.name, *map(str, at[1:]), text]
                ),
            )
            for at, text in mistakes
        )
    return rows


def _columns_in(header: list[str]) -> dict[str, int]:
    words = [re.sub("[^a-z]", "", cell.lower()) for cell in header]
    return {
        name: at for name, spellings in _COLUMNS.items() for at, word in enumerate(words) if word in spellings
    }


def _entry(cells: Mapping[str, str]) -> tuple[str, dict[str, str | None]]:
    """Return the key and settings of one line, without the cells that its action does not use."""
    low, high, retries, delay = (_whole(cells[name]) for name in ("from", "to", "retries", "delay"))
    action = cells["action"].lower()
    return f"{low}-{high}" if high not in ("", low) else low, {
        "action": action or None,
        "retries": (retries or None) if action in ("retry", "reschedule") else None,
        "delay": (f"{delay}ms" if delay.isdigit() else delay or None) if action == "retry" else None,
    }


def _whole(cell: str) -> str:
    if re.fullmatch(r"[0-9](\.[0-9]+)?[eE]\+?[0-9]{1,2}", cell):
        cell = f"{Decimal(cell):f}"
    number = _WHOLE.fullmatch(cell)
    return re.sub("[^0-9]", "", number[1]) if number else cell


AnswerKey = Annotated[Codes, parsed(Codes.parse, type=["string", "integer"])]
ActionRows = Annotated[Mapping[Codes, RoutedRow], read_by(_read_table, written_as=dict[str, RoutedRow] | str)]
