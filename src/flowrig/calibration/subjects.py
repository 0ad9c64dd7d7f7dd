"""What an experiment can be run on: a scenario, or a recording whose models all count."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Final, TypeAlias, Union

from flowrig.scenario.document import LARGEST_FILE
from flowrig.scenario.loading import ScenarioLike, load
from flowrig.scenario.model import Scenario

if TYPE_CHECKING:
    import pandas as pd

    from flowrig.calibration.fitting import Fit

Subject: TypeAlias = Union[ScenarioLike, "Fit", "pd.DataFrame"]

_SCENARIO_KEY: Final = re.compile(rb"""(?:^|[\s{,])["']?(?:steps|process)["']?\s*:""")
_CASSETTE_KEY: Final = re.compile(rb"^(?:http_)?interactions:", re.MULTILINE)


def scenarios_of(subject: Subject) -> list[Scenario]:
    """Return a scenario alone, or each model of a recording that passed its back-test, the best first.

    The models share the endpoint step `send`, which has the recorded client's policy, and the target
    `service`. Raises TrafficError if the recording cannot tell.
    """
    if isinstance(subject, Scenario | Mapping):
        return [load(subject)]
    if isinstance(subject, str | os.PathLike) and not is_recording(Path(subject)):
        return [load(subject)]
    from flowrig.calibration.fitting import Fit, scenarios_from  # brings in pandas

    return subject.scenarios if isinstance(subject, Fit) else scenarios_from(subject)


def is_recording(file: Path) -> bool:
    """Return whether a file is to be read as a recording. One that is missing or unreadable is not."""
    try:
        with file.open("rb") as opened:
            content = opened.read(LARGEST_FILE + 1)
    except (OSError, ValueError):
        return False
    if file.suffix.lower() in (".yaml", ".yml"):
        return bool(_CASSETTE_KEY.search(content))
    return len(content) > LARGEST_FILE or not _SCENARIO_KEY.search(content)
