"""`flowrig restart`."""

from pathlib import Path
from typing import Annotated, Final

import typer

from flowrig.cli.common import INTERRUPTED, progress_bar
from flowrig.cli.console import echo
from flowrig.cli.credentials import User, basic_auth, secret_in
from flowrig.cli.signals import stoppable_once
from flowrig.core.errors import ResultError
from flowrig.core.text import counted
from flowrig.rules.oracle_health import LARGEST_BATCH

commands = typer.Typer()

BEARER_TOKEN: Final = "FLOWRIG_BEARER_TOKEN"


@commands.command()
def restart(
    context: typer.Context,
    url: Annotated[str, typer.Argument(metavar="URL", help="The API's root, like https://host/api.")],
    ids: Annotated[Path, typer.Option(metavar="FILE", help="One ID a line, or a CSV, xlsx or JSON file.")],
    column: Annotated[
        str | None, typer.Option(metavar="NAME", help="The heading of the IDs, if not Task ID or ID.")
    ] = None,
    batch_size: Annotated[int, typer.Option(help="The number of tasks in one request.")] = LARGEST_BATCH,
    gap: Annotated[str, typer.Option(metavar="DURATION", help="The pause after a batch has ended.")] = "0s",
    poll: Annotated[
        str, typer.Option(metavar="DURATION", help="The longest pause between looks at a batch's status.")
    ] = "5s",
    wait: Annotated[str, typer.Option(metavar="DURATION", help="How long one batch may take.")] = "1h",
    timeout: Annotated[str, typer.Option(metavar="DURATION", help="How long one request may take.")] = "30s",
    user: User = None,
    bearer: Annotated[bool, typer.Option("--bearer", help=f"Send the token in {BEARER_TOKEN}.")] = False,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A new CSV file of outcomes, written as it goes.")
    ] = None,
) -> None:
    """Restart errored tasks in batches, through Oracle Health Insurance's API."""
    from flowrig.wire.restart_client.client import restart_tasks

    with stoppable_once(context), progress_bar("restarting") as progress:
        report = restart_tasks(
            url,
            ids,
            column=column,
            batch_size=batch_size,
            gap=gap,
            poll=poll,
            wait=wait,
            timeout=timeout,
            auth=basic_auth(user),
            bearer=secret_in(BEARER_TOKEN, "--bearer") if bearer else None,
            out=out,
            progress=progress,
            on_send=None if out else _announce,
        )
    # Without a file, the screen is the only record, so it gets every row.
    echo(report.describe() if out is None or report.not_saved else f"{report!r}\n\nSaved to {out}")
    if report.not_saved:
        raise ResultError(report.not_saved)
    raise typer.Exit(INTERRUPTED if report.interrupted else 0 if report.passed else 1)


def _announce(ids: list[str]) -> None:
    echo(f"Sending {counted(len(ids), 'task')}: {', '.join(ids)}", err=True)
