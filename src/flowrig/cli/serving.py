"""`flowrig serve`."""

import os
import re
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Final

import typer

from flowrig.cli.common import Changes, ScenarioArgument, Seed, load_changed
from flowrig.cli.console import echo
from flowrig.cli.credentials import User, basic_auth
from flowrig.cli.output import Output, exit_for
from flowrig.cli.signals import stoppable_once
from flowrig.core.errors import InputError, Problem, quote
from flowrig.core.text import columns, printable
from flowrig.rules.oracle_health import CONTEXT_ROOT

if TYPE_CHECKING:
    from flowrig.wire.stand_in.stand_in import StandIn

commands = typer.Typer()

START_KEY: Final = "FLOWRIG_START_KEY"


@commands.command()
def serve(
    context: typer.Context,
    scenario: ScenarioArgument,
    host: Annotated[
        str,
        typer.Option(metavar="ADDRESS", help="Where to listen. Any but a loopback address needs --allow."),
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(help="The port to listen on; 0 takes any free one.")] = 8000,
    clock: Annotated[
        str, typer.Option(metavar="PACE", help="How the clock moves: real, manual, or a speed like 60x.")
    ] = "real",
    allow: Annotated[
        list[str] | None,
        typer.Option(metavar="SUBNET", help="Who may call, in place of loopback: 10.0.0.0/8. Repeatable."),
    ] = None,
    max_bytes: Annotated[
        int | None, typer.Option(metavar="BYTES", help="The largest request body; default 16 MiB.")
    ] = None,
    context_root: Annotated[
        str, typer.Option(metavar="PATH", help="The path that the restart API is under.")
    ] = CONTEXT_ROOT,
    user: User = None,
    start_node: Annotated[
        int, typer.Option(help=f"The start event's node number. Its API key, if any, is in {START_KEY}.")
    ] = 0,
    old_url: Annotated[bool, typer.Option(help="Whether the old receive URL still works.")] = True,
    seed: Seed = None,
    changes: Changes = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Save the result on stopping.")] = None,
) -> None:
    """Serve the targets, Questetra's receive tasks and Oracle's restart API over HTTP."""
    from flowrig.scenario.inputs import input_files
    from flowrig.wire.stand_in.options import MAX_BYTES
    from flowrig.wire.stand_in.stand_in import StandIn

    speed, output = _speed_of(clock), Output(out)
    stand_in = StandIn(
        load_changed(scenario, changes),
        seed=seed,
        allow=allow or None,
        max_bytes=MAX_BYTES if max_bytes is None else max_bytes,
        context_root=context_root,
        auth=basic_auth(user),
        start_node=start_node,
        start_key=os.environ.get(START_KEY, ""),
        old_url=old_url,
    )
    output.protect(input_files(stand_in.scenario))
    with (
        stand_in.serve(host, port, speed=speed) as url,
        suppress(KeyboardInterrupt),
        stoppable_once(context),
    ):
        echo(_banner(stand_in, url, clock))
        while True:
            time.sleep(0.2)  # briefly, since a signal that another thread took does not cut it short
    result = stand_in.result()
    output.give(result)
    raise exit_for(result)


def _banner(stand_in: "StandIn", url: str, clock: str) -> str:
    scenario = stand_in.scenario
    rows = [
        ("start event", "POST", stand_in.start_path),
        *((f"receive {step}", "POST", stand_in.receive_path(step)) for step in scenario.nodes),
        ("restart", "POST", stand_in.restart_path),
        *((f"target {name}", "any", stand_in.target_path(name)) for name in scenario.targets),
        ("move the clock", "POST", "/flowrig/advance?by=1h"),
        ("figures so far", "GET", "/flowrig/summary"),
    ]
    lines = columns([("", label, method, url + path) for label, method, path in rows], "<<<<")
    return "\n".join(
        [f"Serving {printable(scenario.name)} at {url} (clock: {clock})", *lines, "Ctrl-C stops it.", ""]
    )


def _speed_of(clock: str) -> float | None:
    named = {"real": 1.0, "manual": None}
    if clock.lower() in named:
        return named[clock.lower()]
    if not (speed := re.fullmatch(r"([0-9]+(?:\.[0-9]+)?)x?", clock.lower())):
        raise InputError(
            Problem(f"{quote(clock)} is not a clock; write real, manual or a speed like 60x", "--clock")
        )
    return float(speed[1])
