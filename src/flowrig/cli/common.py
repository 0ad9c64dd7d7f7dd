"""What several commands share: options, loading a scenario with changes, and the progress bar."""

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Final

import typer

from flowrig.cli.console import echo
from flowrig.core.errors import InputError, Problem, ScenarioError, quote
from flowrig.core.text import printable

if TYPE_CHECKING:
    from flowrig.clients.functions import Clients
    from flowrig.scenario.model import Scenario

INTERRUPTED: Final = 130

_IS_A_FOLDER: Final = (
    "is a folder; flowrig test runs a folder of scenarios, and flowrig report shows a saved result"
)
_OTHER_FILES: Final = "For a log, use flowrig replay. For BPMN or Step Functions, use flowrig import."

ScenarioArgument = Annotated[Path, typer.Argument(metavar="SCENARIO", help="A scenario file.")]
Seed = Annotated[
    int | None, typer.Option(metavar="N", help="Use other random draws than the scenario's own seed gives.")
]
Changes = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="PATH=VALUE", help="Change a setting, like job_queue.every=5m. Repeatable."
    ),
]
ClientOption = Annotated[
    list[str] | None,
    typer.Option(
        "--client",
        metavar="STEP=MODULE:FUNCTION",
        help="Make a step's calls with your own code, like submit=shop.orders:send. Repeatable.",
    ),
]


def parse_clients(words: list[str] | None) -> "Clients | None":
    """Import the functions that `--client` names."""
    if not words:
        return None
    from flowrig.clients.functions import Clients

    return Clients.parse(words)


def pairs(values: list[str] | None, option: str, form: str) -> Iterator[tuple[str, str]]:
    """Yield the name and value of each NAME=VALUE use of an option. `form` describes it in errors."""
    for each in values or []:
        name, equals, value = each.partition("=")
        if not (name and equals):
            raise InputError(Problem(f"{quote(each)} is not {form}", option))
        yield name.strip(), value


def parse_changes(changes: list[str] | None) -> dict[str, Any]:
    """Return the `--set` changes by path. Each value is YAML, so it may be a mapping or a list."""
    from flowrig.scenario.document import read_yaml

    given = pairs(changes, "--set", "PATH=VALUE, like job_queue.every=5m")
    return {path: read_yaml(text, f"--set {path}").checked() for path, text in given}


def parse_table(written: str | None, option: str = "--actions") -> Any:
    """Return the settings that an option gives as YAML (braces optional), or else the file that it names."""
    from flowrig.scenario.document import read_yaml

    if written is None or written.lower().endswith((".yaml", ".yml", ".json")):
        return written
    has_bare_rows = ": " in written and "\n" not in written and not written.lstrip().startswith("{")
    return read_yaml(f"{{{written}}}" if has_bare_rows else written, option).checked() or {}


def load_changed(file: Path, changes: list[str] | None) -> "Scenario":
    """Load a scenario file and apply the `--set` changes to it."""
    from flowrig.scenario.loading import load

    if file.is_dir():
        raise ScenarioError(Problem(_IS_A_FOLDER, file=str(file)))
    try:
        scenario = load(file)
    except ScenarioError as error:
        has_no_steps = any(problem.setting in (None, "steps") for problem in error.problems)
        if has_no_steps and file.is_file() and file.suffix.lower() not in (".yaml", ".yml"):
            raise ScenarioError(*error.problems[:1], _OTHER_FILES) from None
        raise
    return scenario.replace(parse_changes(changes)) if changes else scenario


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int], None] | None]:
    """Yield a callback that draws a bar on standard error after half a second, or None off a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    from tqdm import tqdm

    layout = "{desc} {percentage:3.0f}% {bar} {elapsed}"
    with tqdm(desc=printable(label), total=1, delay=0.5, leave=False, miniters=0, bar_format=layout) as bar:

        def show(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        yield show


@contextmanager
def plain_warnings() -> Iterator[None]:
    """Print warnings about a recording's skipped lines without Python's file name and line number."""
    from flowrig.traffic.recording import SkippedLinesWarning

    with warnings.catch_warnings():
        warnings.simplefilter("always", SkippedLinesWarning)
        warnings.showwarning = lambda message, *_, **__: echo(f"warning: {message}", err=True)
        yield
