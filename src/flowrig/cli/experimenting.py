"""`flowrig sweep` and `flowrig compare`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Final

import typer

from flowrig.cli.common import (
    INTERRUPTED,
    Changes,
    ClientOption,
    Seed,
    pairs,
    parse_changes,
    parse_clients,
)
from flowrig.cli.console import echo
from flowrig.cli.signals import stoppable_once
from flowrig.core.errors import InputError
from flowrig.core.outputs import OutputKind

if TYPE_CHECKING:
    from flowrig.experiments.models import Models

commands = typer.Typer()

_ROWS: Final = OutputKind("table of a sweep", r"[^\n]*\bseed,[^\n]*\bmeets_expect\b")

SubjectArgument = Annotated[
    Path, typer.Argument(metavar="SCENARIO", help="A scenario file, or a recording.", show_default=False)
]
Expect = Annotated[
    list[str] | None,
    typer.Option(metavar="LINE", help="In place of the scenario's expect, like 'errored == 0'. Repeatable."),
]
Runs = Annotated[
    int | None,
    typer.Option(metavar="N", help="How many seeds, in place of the scenario's runs.", show_default=False),
]
WorkerCount = Annotated[
    int | None,
    typer.Option(min=1, metavar="N", help="The most processes; default all cores.", show_default=False),
]
Vary = Annotated[
    list[str],
    typer.Option(metavar="PATH=A,B", help="Values to try, like job_queue.every=1m,5m. Repeatable."),
]
RankBy = Annotated[
    str | None,
    typer.Option(metavar="FIGURE", help="Rank the combinations that meet the expectations by this."),
]
Dask = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on the Dask cluster at this address.")]
CsvFile = Annotated[Path | None, typer.Option(metavar="FILE", help="Save a row for each run, as CSV.")]
Other = Annotated[
    Path | None,
    typer.Argument(
        metavar="[AFTER]", help="The changed scenario; by default BEFORE with --set.", show_default=False
    ),
]
OtherChanges = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="PATH=VALUE", help="Change a setting in the second one. Repeatable."),
]
OtherClients = Annotated[
    list[str] | None,
    typer.Option(metavar="STEP=MODULE:FUNCTION", help="As --client, for the second one only. Repeatable."),
]


@commands.command()
def sweep(
    context: typer.Context,
    scenario: SubjectArgument,
    vary: Vary,
    changes: Changes = None,
    expect: Expect = None,
    seed: Seed = None,
    runs: Runs = None,
    rank_by: RankBy = None,
    out: CsvFile = None,
    client: ClientOption = None,
    workers: WorkerCount = None,
    dask: Dask = None,
) -> None:
    """Run every combination of some settings, and mark those that meet the scenario's expectations."""
    from flowrig.core.csv_export import as_inert_text
    from flowrig.experiments.sweep import sweep_models
    from flowrig.experiments.sweep_text import describe, none_meets
    from flowrig.scenario.inputs import input_files

    models, settings = load_models(scenario, changes, expect, seed, client=client), parse_vary(vary)
    _ROWS.check(out, inputs=[scenario, *input_files(models.best)])
    with stoppable_once(context), models.workers(workers, dask=dask, progress=True) as pool:
        rows = sweep_models(models, settings, pool, runs=runs, rank_by=rank_by)
    saved = ""
    if out is not None and len(rows):  # before printing, which a closed pipe can stop
        _ROWS.write(out, [as_inert_text(rows).to_csv(index=False, lineterminator="\n")])
        saved = f"\n\nSaved to {out}"
    echo(describe(rows, models.best) + saved)
    if rows.attrs["interrupted"]:
        raise typer.Exit(INTERRUPTED)
    if rows.attrs["lost"] or rows["error"].notna().all():
        raise typer.Exit(2)
    raise typer.Exit(1 if none_meets(rows) else 0)


def load_models(
    file: Path,
    changes: list[str] | None,
    expect: list[str] | None,
    seed: int | None,
    runs: int | None = None,
    *,
    client: list[str] | None = None,
) -> "Models":
    """Load what a command is to run, with its options applied."""
    from flowrig.experiments.models import Models

    return Models.of(
        file,
        changes=parse_changes(changes),
        expect=expect or None,
        seed=seed,
        runs=runs,
        clients=parse_clients(client),
    )


def parse_vary(options: list[str] | None) -> dict[str, list[Any]]:
    """Read each option's values as a range, or as a YAML list without its brackets."""
    from flowrig.experiments.search.ranges import is_range, values_in
    from flowrig.scenario.document import read_yaml

    settings: dict[str, list[Any]] = {}
    for path, text in pairs(options, "--vary", "PATH=A,B, like job_queue.every=1m,5m"):
        values = (
            values_in(path, text) if is_range(text) else read_yaml(f"[{text}]", f"--vary {path}").checked()
        )
        settings.setdefault(path, []).extend(values)
    return settings


@commands.command()
def compare(
    before: Annotated[
        Path, typer.Argument(metavar="BEFORE", help="A scenario file, or a recording.", show_default=False)
    ],
    after: Other = None,
    changes: OtherChanges = None,
    seed: Seed = None,
    runs: Annotated[
        int | None,
        typer.Option(metavar="N", help="How many runs of each; by default the scenario's, or else 20."),
    ] = None,
    client: ClientOption = None,
    after_client: OtherClients = None,
    workers: WorkerCount = None,
) -> None:
    """Run two scenarios on the same random draws, and say what is better or worse in the second."""
    from flowrig.experiments.compare import compare_models

    if after is None and not changes and not after_client:
        raise InputError("there is nothing to compare with; name a second file, or add --set PATH=VALUE")
    old = load_models(before, None, None, seed, client=client)
    new = old if after is None else load_models(after, None, None, None)
    new = new.replace(parse_changes(changes)).with_clients(parse_clients(after_client or client))
    echo(repr(compare_models(old, new, workers, runs=runs, progress=True)))
