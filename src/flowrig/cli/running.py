"""`flowrig run`."""

import typer

from flowrig.cli.common import (
    Changes,
    ClientOption,
    ScenarioArgument,
    Seed,
    load_changed,
    parse_clients,
    progress_bar,
)
from flowrig.cli.live import (
    Allow,
    KeepResponses,
    MaxCalls,
    MaxDuration,
    MaxInFlight,
    MaxPerSecond,
    Servers,
    Speed,
    journal_for,
    live_targets,
)
from flowrig.cli.output import AsJson, Csv, Explain, Har, Out, Output, exit_for
from flowrig.core.errors import InputError, Problem
from flowrig.wire.outbound import caps

commands = typer.Typer()


@commands.command()
def run(
    scenario: ScenarioArgument,
    seed: Seed = None,
    changes: Changes = None,
    client: ClientOption = None,
    out: Out = None,
    csv: Csv = False,
    har: Har = None,
    as_json: AsJson = False,
    explain: Explain = None,
    live: Servers = None,
    allow: Allow = None,
    speed: Speed = 1,
    max_calls: MaxCalls = caps.MAX_CALLS,
    max_in_flight: MaxInFlight = caps.MAX_IN_FLIGHT,
    max_per_second: MaxPerSecond = caps.MAX_PER_SECOND,
    max_duration: MaxDuration = caps.MAX_DURATION,
    keep_responses: KeepResponses = False,
) -> None:
    """Run a scenario once, and say what was lost, late or done twice."""
    from flowrig import runner
    from flowrig.scenario.inputs import input_files

    output = Output(out, csv, har, as_json, explain or [], journal_for(live, out, har))
    if keep_responses and not (out or har):
        raise InputError(Problem("there is nowhere to save; add --out DIR", "--keep-responses"))
    for option, is_given in {
        "--allow": bool(allow),
        "--speed": speed != 1,
        "--keep-responses": keep_responses,
    }.items():
        if is_given and not live:
            raise InputError(Problem("this is for a run against a real server; add --live NAME=URL", option))
    loaded = load_changed(scenario, changes)
    output.protect(input_files(loaded))
    targets = live_targets(
        live,
        allow,
        speed=speed,
        max_calls=max_calls,
        max_in_flight=max_in_flight,
        max_per_second=max_per_second,
        max_duration=max_duration,
        journal=output.journal,
    )
    try:
        with progress_bar(loaded.name) as progress:
            result = runner.run(
                loaded,
                seed=seed,
                targets=targets,
                clients=parse_clients(client),
                keep_responses=keep_responses,
                progress=progress,
            )
    except caps.RunStoppedError as error:
        output.give(error.result)
        raise
    output.give(result)
    raise exit_for(result)
