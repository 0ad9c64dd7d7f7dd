"""The names of sources, steps and targets."""

from typing import Annotated, Final

from pydantic import AfterValidator

from flowrig.core.errors import quote
from flowrig.core.settings import Text
from flowrig.rules.questetra.deadline import ARRIVED, ENTERED
from flowrig.scenario.routes import END, EXPIRE, STAY

_KEYWORDS: Final = (END, EXPIRE, STAY, ENTERED, ARRIVED)


def check_name(name: str) -> str:
    """Return a valid name. It may hold no dot, because dots separate the parts of a path or a figure."""
    if "." in name or not name.isprintable() or name != name.strip() or not 0 < len(name) <= 100:
        raise ValueError(f"{quote(name)} cannot be a name; write 1 to 100 characters without a dot")
    return name


def _check_step_name(name: str) -> str:
    if name in _KEYWORDS:
        raise ValueError(f"{name} is a keyword, as are {', '.join(_KEYWORDS)}; give the step another name")
    return check_name(name)


Name = Annotated[Text, AfterValidator(check_name)]
StepName = Annotated[str, AfterValidator(_check_step_name)]
