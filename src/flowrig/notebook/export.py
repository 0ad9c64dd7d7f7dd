"""The explored scenario as text to take away. It holds no key, and no path of this machine."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from pkgutil import resolve_name
from pprint import pformat
from textwrap import indent
from typing import Any

from flowrig.clients.functions import Clients, ClientsLike
from flowrig.core.errors import ScenarioError
from flowrig.scenario.keys import without_keys
from flowrig.scenario.loading import load
from flowrig.scenario.model import Scenario
from flowrig.scenario.writing import to_document


def exported_yaml(scenario: Scenario) -> str:
    """Return the text of a scenario file that is to be kept in the current folder."""
    return without_keys(scenario).to_yaml(folder=Path())


def exported_python(scenario: Scenario, changes: Mapping[str, Any], clients: ClientsLike) -> str:
    """Return Python that repeats the run, whatever variables the notebook has.

    It loads the scenario's file and applies `changes` if that gives this scenario, and otherwise spells the
    whole scenario out.
    """
    changes = {**changes, "seed": scenario.seed}
    if scenario.file and _follows_from_file(scenario, scenario.file, changes):
        path = Path(os.path.relpath(scenario.file)).as_posix()
        making = f"flowrig.load({path!r}).replace(\n{_indented(changes)}\n)"
    else:
        document = to_document(without_keys(scenario), short=True, folder=Path())
        making = f"flowrig.load(\n{_indented(document)}\n)"
    running = f"flowrig.run(scenario{_clients_argument(Clients.of(clients))})"
    return f"import flowrig\n\nscenario = {making}\nresult = {running}"


def _clients_argument(clients: Clients) -> str:
    """Name each function as `module:function`. One that has no such name is left for the user to put in."""

    def written(step: str, name: str) -> str:
        with suppress(ValueError, ImportError, AttributeError):
            if resolve_name(name) == clients[step]:
                return repr(name)
        return "YOUR_FUNCTION"

    functions = ", ".join(f"{step!r}: {written(step, name)}" for step, name in clients.names.items())
    return f", clients={{{functions}}}" if functions else ""


def _follows_from_file(scenario: Scenario, file: str, changes: Mapping[str, Any]) -> bool:
    """Return whether the file and the changes give this scenario, with no key among the changes."""
    with suppress(ScenarioError):
        saved = load(file)
        return saved.replace(changes) == scenario and without_keys(saved).replace(changes) == without_keys(
            scenario
        )
    return False


def _indented(settings: Mapping[str, Any]) -> str:
    return indent(pformat(settings, width=100, sort_dicts=False), "    ")
