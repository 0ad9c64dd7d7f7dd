"""Loading a scenario from a file, from text or from a dict."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from flowrig.scenario.document import from_python, read_file, read_yaml
from flowrig.scenario.model import Scenario

ScenarioLike = Scenario | str | os.PathLike[str] | Mapping[str, Any]


def load(source: ScenarioLike) -> Scenario:
    """Read a scenario from a YAML file or a dict.

    Args:
        source: The path of a file, or the same settings as a dict. A `Scenario` is returned as it is.

    Raises:
        ScenarioError: The scenario has mistakes. All are reported at once, each with its line.

    Example:
        >>> flowrig.load("scenarios/order-sync.yaml").name
        'order-sync'
        >>> list(flowrig.load({"steps": {"work": {"type": "delay", "duration": "5s"}}}).steps)
        ['work']
    """
    if isinstance(source, Scenario):
        return source
    if not isinstance(source, str | os.PathLike):
        return Scenario.from_document(from_python(source))
    document = read_file(Path(source))
    if isinstance(document.content, dict):
        document.content = {"name": Path(source).stem} | document.content
    return Scenario.from_document(document)


def loads(text: str) -> Scenario:
    """Read a scenario from YAML text.

    Args:
        text: The content of a scenario file. Any paths in it are relative to the current folder.

    Raises:
        ScenarioError: The scenario has mistakes. All are reported at once, each with its line.

    Example:
        >>> list(flowrig.loads("steps: {work: {type: delay, duration: 5s}}").steps)
        ['work']
    """
    return Scenario.from_document(read_yaml(text, "<text>"))
