"""The `flowrig report` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Final

import typer

from flowrig.cli.common import (
    ClientOption,
    Seed,
    load_changed,
    parse_clients,
    parse_table,
    plain_warnings,
    progress_bar,
)
from flowrig.cli.console import echo
from flowrig.core.errors import InputError, Problem
from flowrig.core.outputs import check_not_input

if TYPE_CHECKING:
    from flowrig.scenario.model import Scenario

commands = typer.Typer()

_DEFAULT_PAGE: Final = Path("report.html")
_SCENARIO_SUFFIXES: Final = (".yaml", ".yml")

ReportInput = Annotated[
    Path,
    typer.Argument(metavar="FILE", help="A scenario, a saved result, or a recording.", show_default=False),
]
ReportOther = Annotated[
    Path | None,
    typer.Argument(
        metavar="[OTHER]",
        help="A scenario or a saved result to compare with, or a scenario to try on the recording.",
        show_default=False,
    ),
]
Page = Annotated[
    Path | None,
    typer.Option("--output", "-o", metavar="FILE", help="The page to write; by default report.html."),
]
LastChanges = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="PATH=VALUE", help="Change a setting in the last scenario. Repeatable."),
]
Compare = Annotated[bool, typer.Option("--compare", help="Compare the scenario with itself after --set.")]
ReportRuns = Annotated[
    int | None,
    typer.Option(metavar="N", help="How many runs a comparison takes; by default the scenario's, or 20."),
]
IsRecording = Annotated[
    bool, typer.Option("--replay", help="FILE is a recording, though its name ends in .yaml.")
]
Actions = Annotated[
    str | None, typer.Option(metavar="TABLE", help="An action table to try on the recording.")
]


@commands.command()
def report(
    file: ReportInput,
    other: ReportOther = None,
    output: Page = None,
    changes: LastChanges = None,
    seed: Seed = None,
    compare: Compare = False,
    runs: ReportRuns = None,
    is_recording: IsRecording = False,
    actions: Actions = None,
    client: ClientOption = None,
) -> None:
    """Write one self-contained HTML page about a run, a comparison or a replay.

    It exits with 0 whatever the page says. To filter a recording, use flowrig replay --report.
    """
    from flowrig.render.page import REPORT

    page = output or _DEFAULT_PAGE
    if page.suffix.lower() not in (".html", ".htm"):
        raise InputError(Problem(f"{page} is not the name of a page; end it with .html", "--output"))
    REPORT.check(page, inputs=[file, other])
    if not file.exists():
        raise InputError(Problem("there is no such file or folder", file=str(file)))
    given: dict[str, object] = {
        "OTHER": other,
        "--set": changes,
        "--seed": seed,
        "--compare": compare or None,
        "--runs": runs,
    }
    given |= {"--replay": is_recording or None, "--actions": actions, "--client": client}

    def takes_only(what: str, *options: str) -> None:
        for option in (name for name, value in given.items() if value is not None and name not in options):
            raise InputError(Problem(f"this does not go with {what}; remove it", option))

    if file.is_dir():
        takes_only("a saved result", "OTHER")
        html = _of_saved(file, other)
    elif is_recording or actions or file.suffix.lower() not in _SCENARIO_SUFFIXES:
        takes_only("a recording", "OTHER", "--seed", "--replay", "--actions", *["--set"] * bool(other))
        html = _of_replay(file, other, changes, actions, seed, page)
    elif other or compare:
        if not (other or changes):
            raise InputError(Problem("there is nothing to compare with; add --set PATH=VALUE", "--compare"))
        html = _of_comparison(
            _loaded(file, None, page), _loaded(other or file, changes, page), runs, seed, client
        )
    else:
        takes_only("a single run", "--set", "--seed", "--client")
        html = _of_run(_loaded(file, changes, page), seed, client)
    REPORT.write(page, [html])
    echo(f"Wrote {page}")


def _loaded(file: Path, changes: list[str] | None, page: Path) -> "Scenario":
    """Load a scenario, and refuse it if the page would replace a file that it reads."""
    from flowrig.scenario.inputs import input_files

    scenario = load_changed(file, changes)
    check_not_input([page], input_files(scenario))
    return scenario


def _of_saved(folder: Path, other: Path | None) -> str:
    from flowrig.render.report import replay_report, run_report, saved_pair_report
    from flowrig.results.replay import Replay
    from flowrig.results.result import read_result

    result = read_result(folder)
    if other:
        return saved_pair_report(result, read_result(other))
    return replay_report(result) if isinstance(result, Replay) else run_report(result)


def _of_run(scenario: "Scenario", seed: int | None, client: list[str] | None) -> str:
    from flowrig.render.report import run_report
    from flowrig.runner import run

    with progress_bar(scenario.name) as progress:
        result = run(scenario, seed=seed, clients=parse_clients(client), progress=progress)
    return run_report(result)


def _of_comparison(
    before: "Scenario", after: "Scenario", runs: int | None, seed: int | None, client: list[str] | None
) -> str:
    from flowrig.experiments.compare import compare
    from flowrig.render.report import comparison_report
    from flowrig.runner import run

    clients = parse_clients(client)
    comparison = compare(before, after, runs=runs, seed=seed, clients=clients)
    first = [run(side, seed=comparison.seeds[0], clients=clients) for side in (before, after)]
    return comparison_report(first[0], first[1], comparison.table, comparison.blocks(), comparison.seeds)


def _of_replay(
    file: Path,
    other: Path | None,
    changes: list[str] | None,
    actions: str | None,
    seed: int | None,
    page: Path,
) -> str:
    from flowrig.calibration.replay import replay
    from flowrig.render.report import replay_report

    scenario = _loaded(other, changes, page) if other else None
    with plain_warnings():
        result = replay(file, actions=parse_table(actions), scenario=scenario, seed=seed, written_in="shell")
    return replay_report(result)
