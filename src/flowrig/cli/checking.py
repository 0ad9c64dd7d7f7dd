"""`flowrig test` and `flowrig lint`."""

from pathlib import Path
from typing import Annotated

import typer

from flowrig.cli.common import Changes, ClientOption, Seed, load_changed, pairs, parse_changes, parse_clients
from flowrig.cli.console import echo, echo_verdicts
from flowrig.cli.experimenting import Runs, WorkerCount
from flowrig.cli.signals import uninterrupted
from flowrig.core.errors import InputError, Problem

commands = typer.Typer()

ScenarioPaths = Annotated[
    list[Path],
    typer.Argument(metavar="PATH...", help="Scenario files, or folders of them.", show_default=False),
]
JUnit = Annotated[Path | None, typer.Option(metavar="FILE", help="Write JUnit XML, a case for each check.")]
Markdown = Annotated[Path | None, typer.Option(metavar="FILE", help="Write a summary for a pull request.")]
BaselineFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Use this baseline, and not NAME.baseline.yaml.")
]
SaveBaseline = Annotated[
    bool, typer.Option("--save-baseline", help="Save the figures as the baseline, keeping its tolerances.")
]
NoWorseBy = Annotated[
    list[str] | None,
    typer.Option(
        metavar="FIGURE=AMOUNT", help="A tolerance on the baseline, like duration_p95=10%. Repeatable."
    ),
]
Ignore = Annotated[list[str] | None, typer.Option(metavar="RULE", help="Leave a rule out. Repeatable.")]
StrictLint = Annotated[bool, typer.Option("--strict", help="Exit with 1 if there is a warning.")]


@commands.command("test")
def run_tests(
    paths: ScenarioPaths,
    seed: Seed = None,
    changes: Changes = None,
    runs: Runs = None,
    junit: JUnit = None,
    markdown: Markdown = None,
    baseline: BaselineFile = None,
    save_baseline: SaveBaseline = False,
    no_worse_by: NoWorseBy = None,
    client: ClientOption = None,
    workers: WorkerCount = None,
) -> None:
    """Run scenarios, and judge their expectations and baselines."""
    from flowrig.checks.gate import reports
    from flowrig.checks.gate.checking import GateOptions, check_clients, check_file
    from flowrig.checks.gate.discovery import find_scenarios
    from flowrig.checks.gate.file_report import FileReport
    from flowrig.experiments.execution.workers import Workers

    outputs = reports.ReportFiles(junit, markdown)
    outputs.begin(paths)
    done = list(map(FileReport.unfinished, paths))
    try:
        options = GateOptions(
            changes=parse_changes(changes),
            change_words=changes or (),
            seed=seed,
            runs=runs,
            baseline=baseline,
            no_worse_by=dict(pairs(no_worse_by, "--no-worse-by", "FIGURE=AMOUNT, like errored=0")),
            save_baseline=save_baseline,
            clients=parse_clients(client),
        )
        files = find_scenarios(paths)
        if baseline and len(files) > 1:
            raise InputError(Problem("a baseline belongs to one scenario; name just that one", "--baseline"))
        check_clients(files, options.clients)
        done = list(map(FileReport.unfinished, files))
        with Workers(workers, progress=True) as pool:
            for position, file in enumerate(files):
                done[position] = report = check_file(file, options, pool)
                if report.error is None:
                    echo_verdicts(f"{reports.as_text(report)}\n\n")
                else:
                    echo(f"{report.error}\n", err=True)
    except InputError as error:
        done = [FileReport(paths[0], error=str(error))]
        echo(f"{error}\n", err=True)
    finally:
        with uninterrupted():
            outputs.write(done)
    echo(reports.tally(done))
    if any(report.error is not None for report in done):
        raise typer.Exit(2)
    raise typer.Exit(0 if all(report.passed for report in done) else 1)


@commands.command()
def lint(
    paths: ScenarioPaths, changes: Changes = None, ignore: Ignore = None, strict: StrictLint = False
) -> None:
    """Say what can go wrong in scenarios, without running them."""
    from flowrig.checks import lint as linter
    from flowrig.checks.gate.discovery import find_scenarios

    found: list[linter.Finding] = []
    problems: list[Problem] = []
    for file in find_scenarios(paths):
        try:
            found += linter.lint(load_changed(file, changes), ignore=ignore or ())
        except InputError as error:
            problems += error.problems
    findings = linter.Findings(found)
    if findings or not problems:
        echo(repr(findings))
    if problems:
        raise InputError(*dict.fromkeys(problems))
    raise typer.Exit(1 if strict and findings.warnings else 0)
