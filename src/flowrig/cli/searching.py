"""`flowrig limits` and `flowrig tune`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from flowrig.cli.checking import JUnit, Markdown
from flowrig.cli.common import INTERRUPTED, Changes, ClientOption, Seed
from flowrig.cli.console import echo, echo_verdicts
from flowrig.cli.experimenting import (
    Dask,
    Expect,
    Runs,
    SubjectArgument,
    WorkerCount,
    load_models,
    parse_vary,
)
from flowrig.cli.signals import stoppable_once
from flowrig.core.errors import InputError, Problem, ResultError
from flowrig.core.files import check_writable, write_whole
from flowrig.core.outputs import check_distinct, check_not_input

if TYPE_CHECKING:
    from flowrig.experiments.models import Models

commands = typer.Typer()

Ranges = Annotated[
    list[str] | None,
    typer.Option(
        metavar="PATH=RANGE", help="Values to search, like job_queue.every=1m..30m or 1m,5m. Repeatable."
    ),
]
Require = Annotated[
    list[str] | None,
    typer.Option(
        metavar="TROUBLE=AMOUNT", help="Fail unless it survives this, like 503=20m or load=2. Repeatable."
    ),
]
Minimize = Annotated[str, typer.Option(metavar="FIGURE", help="The figure that is the cost.")]
FixedOutages = Annotated[bool, typer.Option("--fixed-outages", help="Leave each outage where it is written.")]
MaxTrials = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="The most combinations to try.", show_default=False)
]
ScenarioOut = Annotated[
    Path | None, typer.Option("--out", "-o", metavar="FILE", help="Write the tuned scenario.")
]
Force = Annotated[bool, typer.Option("--force", help="Let --out replace a file that exists.")]
ReportFile = Annotated[Path | None, typer.Option(metavar="FILE", help="Write an HTML page with a picture.")]


@commands.command()
def limits(
    context: typer.Context,
    scenario: SubjectArgument,
    require: Require = None,
    vary: Ranges = None,
    changes: Changes = None,
    expect: Expect = None,
    seed: Seed = None,
    runs: Runs = None,
    junit: JUnit = None,
    markdown: Markdown = None,
    report: ReportFile = None,
    client: ClientOption = None,
    workers: WorkerCount = None,
    dask: Dask = None,
) -> None:
    """Find the longest outages and the highest load that a scenario's expectations survive."""
    from flowrig.checks.gate.file_report import FileReport
    from flowrig.checks.gate.reports import ReportFiles, tally
    from flowrig.checks.gate.requirements import Requirements
    from flowrig.experiments.search.limits import FailsWithoutTroubleError, setting_limits, trouble_limits

    if require and vary:
        raise InputError(Problem("it is about outages and load, so it does not go with --vary", "--require"))
    if (junit or markdown) and not require:
        raise InputError(Problem("there is no check to report; add one like 503=20m", "--require"))
    check_distinct(junit, markdown, report)
    outputs = ReportFiles(junit, markdown)
    outputs.begin([scenario])
    try:
        models = load_models(scenario, changes, expect, seed, runs, client=client)
        _check_report(report, scenario, models)
        required = Requirements.parse(require or [], models)
        with stoppable_once(context), models.workers(workers, dask=dask, progress=True) as pool:
            table = (
                setting_limits(models, parse_vary(vary), pool)
                if vary
                else trouble_limits(models, pool, required.wanted)
            )
    except InputError as error:
        outputs.write([FileReport(scenario, error=str(error))])
        echo(error, err=True)
        raise typer.Exit(1 if isinstance(error, FailsWithoutTroubleError) else 2) from None
    if table.attrs["interrupted"]:
        echo(repr(table))
        raise typer.Exit(INTERRUPTED)
    judged = required.judge(scenario, table, models.best.seed)
    outputs.write([judged])
    if report:
        from flowrig.render.page import REPORT
        from flowrig.render.search_report import limits_report

        REPORT.write(report, [limits_report(table)])
    echo(repr(table))
    if require:
        echo_verdicts(
            "\n".join(["", *(str(check.judgement) for check in judged.checks), "", tally([judged])])
        )
    raise typer.Exit(0 if judged.passed else 1)


@commands.command()
def tune(
    context: typer.Context,
    scenario: SubjectArgument,
    vary: Ranges = None,
    minimize: Minimize = "calls",
    changes: Changes = None,
    expect: Expect = None,
    fixed_outages: FixedOutages = False,
    max_trials: MaxTrials = None,
    seed: Seed = None,
    runs: Runs = None,
    out: ScenarioOut = None,
    force: Force = False,
    report: ReportFile = None,
    client: ClientOption = None,
    workers: WorkerCount = None,
    dask: Dask = None,
) -> None:
    """Find the cheapest settings that meet the scenario's expectations, by default among its retries."""
    from flowrig.experiments.search.tune import tune_models
    from flowrig.scenario.inputs import input_files
    from flowrig.scenario.keys import keys_in, without_keys

    models = load_models(scenario, changes, expect, seed, runs, client=client)
    check_distinct(out, report)
    _check_report(report, scenario, models)
    if out:
        check_not_input([out], [scenario, *input_files(models.best)])
        check_writable(out)
        if out.exists() and out.stat().st_size and not force:
            raise ResultError(Problem("exists already; name another file, or add --force", file=str(out)))
    with stoppable_once(context), models.workers(workers, dask=dask, progress=True) as pool:
        best = tune_models(
            models,
            parse_vary(vary),
            pool,
            minimize=minimize,
            move_outages=not fixed_outages,
            max_trials=max_trials,
        )
    saved = ""
    if out and best.found:
        write_whole(out, [without_keys(best.scenario).to_yaml(folder=out.absolute().parent)])
        saved = f"\n\nSaved to {out}"
        if keys_in(best.scenario):
            saved += ", without its keys: put them back, or set the variables that it names"
    if report:
        from flowrig.render.page import REPORT
        from flowrig.render.search_report import tuning_report

        REPORT.write(report, [tuning_report(best.scenario.name, best.blocks(), best.plot)])
    echo(repr(best) + saved)
    raise typer.Exit(INTERRUPTED if best.interrupted else 0 if best.found else 1)


def _check_report(report: Path | None, scenario: Path, models: "Models") -> None:
    if report:
        from flowrig.render.page import REPORT
        from flowrig.scenario.inputs import input_files

        REPORT.check(report, inputs=[scenario, *input_files(models.best)])
