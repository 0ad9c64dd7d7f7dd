"""`flowrig replay` and `flowrig import`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Final

import typer

from flowrig.cli.common import (
    Changes,
    ClientOption,
    Seed,
    load_changed,
    pairs,
    parse_clients,
    parse_table,
    plain_warnings,
    progress_bar,
)
from flowrig.cli.console import echo
from flowrig.cli.live import (
    LIVE_PANEL,
    MaxCalls,
    MaxDuration,
    MaxInFlight,
    MaxPerSecond,
    journal_for,
    live_targets,
)
from flowrig.cli.output import AsJson, Csv, Explain, Har, Out, Output, exit_for
from flowrig.cli.processes import import_process
from flowrig.core.errors import InputError, Problem
from flowrig.core.outputs import check_distinct, check_not_input
from flowrig.wire.outbound import caps

if TYPE_CHECKING:
    from flowrig.scenario.model import Scenario

commands = typer.Typer()

_READING: Final = "Reading"
_FILTERS: Final = "Filters"
_WHAT_IF: Final = "What if"
_KNOWN: Final = "What you know"
_READ_OPTIONS: Final = (
    *("format", "log_format", "encoding", "time", "timezone", "date_order", "duration_unit", "stamped"),
    *("strict", "host", "path", "method", "since", "until", "window", "recorded_timeout"),
)


def _option(panel: str, metavar: str | None, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, rich_help_panel=panel, show_default=False)


Files = Annotated[list[str], typer.Argument(metavar="FILE...", help="A log, HAR, cassette or table.")]
Imported = Annotated[
    list[str],
    typer.Argument(metavar="FILE...", help="A recording, or a BPMN or Step Functions file."),
]
FormatOption = Annotated[str | None, _option(_READING, "NAME", "The format, where it cannot be told.")]
LogFormat = Annotated[str | None, _option(_READING, "TEXT", "The server's nginx or Apache format string.")]
Encoding = Annotated[
    str | None, _option(_READING, "NAME", "The encoding, like cp1250, if it is not recognised.")
]
Time = Annotated[str | None, _option(_READING, "COLUMN", "The column of times.", "--time")]
ColumnOption = Annotated[
    list[str] | None, _option(_READING, "ROLE=NAME", "Say what a column holds, like status=rc. Repeatable.")
]
Timezone = Annotated[str | None, _option(_READING, "ZONE", "The zone of times that state none; default UTC.")]
DateOrder = Annotated[str | None, _option(_READING, "dmy|mdy", "The order of day and month in 01/02/2027.")]
DurationUnit = Annotated[
    str | None, _option(_READING, "s|ms|us|ns", "The unit of durations that state none.")
]
Stamped = Annotated[str | None, _option(_READING, "start|end", "Which end of a request the time is.")]
StrictReading = Annotated[bool, _option(_READING, None, "Refuse lines that are not requests.", "--strict")]
Window = Annotated[str | None, _option(_READING, "DURATION", "A repeat within this is a retry; default 2m.")]
RecordedActions = Annotated[str | None, _option(_KNOWN, "TABLE", "The recorded client's action table.")]
RecordedTimeout = Annotated[str | None, _option(_KNOWN, "DURATION", "The recorded client's timeout.")]
Known = Annotated[
    str | None,
    _option(_KNOWN, "SETTINGS", "What you know of the service, like 'capacity: 4'; or a file.", "--known"),
]
Host = Annotated[list[str] | None, _option(_FILTERS, "PATTERN", "Keep this host. Repeatable.")]
Below = Annotated[list[str] | None, _option(_FILTERS, "PATTERN", "Keep this path and all below. Repeatable.")]
Method = Annotated[list[str] | None, _option(_FILTERS, "NAME", "Keep this method. Repeatable.")]
Since = Annotated[
    str | None, _option(_FILTERS, "WHEN", "Keep from this moment, or from this long after the first request.")
]
Until = Annotated[
    str | None,
    _option(_FILTERS, "WHEN", "Keep up to this moment, or up to this long after the first request."),
]


@commands.command()
def replay(
    context: typer.Context,
    files: Files,
    actions: Annotated[
        str | None, _option(_WHAT_IF, "TABLE", "An action table to try: YAML, or a YAML, CSV or xlsx file.")
    ] = None,
    timeout: Annotated[str | None, _option(_WHAT_IF, "DURATION", "A timeout to try.")] = None,
    scenario: Annotated[Path | None, _option(_WHAT_IF, "FILE", "Try a scenario's endpoint step.")] = None,
    step: Annotated[str | None, _option(_WHAT_IF, "NAME", "Which step, if it has several.")] = None,
    client: ClientOption = None,
    changes: Changes = None,
    seed: Seed = None,
    fold: Annotated[
        bool | None,
        typer.Option(
            "--fold/--no-fold",
            help="Count messages, or calls; default messages if the log can tell.",
            show_default=False,
        ),
    ] = None,
    speed: Annotated[float, _option(_WHAT_IF, "FACTOR", "Play the recording this many times as fast.")] = 1,
    scale: Annotated[float, _option(_WHAT_IF, "FACTOR", "Multiply the traffic by this.")] = 1,
    out: Out = None,
    csv: Csv = False,
    har: Har = None,
    report: Annotated[Path | None, typer.Option(metavar="FILE", help="Save an HTML page with plots.")] = None,
    as_json: AsJson = False,
    explain: Explain = None,
    recorded_actions: RecordedActions = None,
    recorded_timeout: RecordedTimeout = None,
    known: Known = None,
    host: Host = None,
    path: Below = None,
    method: Method = None,
    since: Since = None,
    until: Until = None,
    format: FormatOption = None,
    log_format: LogFormat = None,
    encoding: Encoding = None,
    time: Time = None,
    column: ColumnOption = None,
    timezone: Timezone = None,
    date_order: DateOrder = None,
    duration_unit: DurationUnit = None,
    stamped: Stamped = None,
    strict: StrictReading = False,
    window: Window = None,
    live: Annotated[
        str | None, _option(LIVE_PANEL, "URL", "Send the recorded requests to this server.")
    ] = None,
    send_writes: Annotated[
        bool, _option(LIVE_PANEL, None, "Send POST, PUT, DELETE and the like too.", "--send-writes")
    ] = False,
    max_calls: MaxCalls = caps.MAX_CALLS,
    max_in_flight: MaxInFlight = caps.MAX_IN_FLIGHT,
    max_per_second: MaxPerSecond = caps.MAX_PER_SECOND,
    max_duration: MaxDuration = caps.MAX_DURATION,
) -> None:
    """Tell what happened in a recording, or what other retry settings would have done."""
    from flowrig.calibration import replay as replaying

    output = Output(out, csv, har, as_json, explain or [], journal_for(live, out, har))
    for option, is_given, needed, is_there in [
        ("--set", changes, "--scenario FILE", scenario),
        ("--send-writes", send_writes, "--live URL", live),
    ]:
        if is_given and not is_there:
            raise InputError(Problem(f"this does nothing alone; add {needed}", option))
    base = load_changed(scenario, changes) if scenario else None
    inputs = _inputs(context, base)
    output.protect(inputs)
    if report:
        from flowrig.render.page import REPORT

        REPORT.check(report, inputs=inputs)
        check_distinct(report, har, out)
    limits = {name: value for name, value in context.params.items() if name.startswith("max_")}
    servers = live_targets(
        [live if "=" in live else f"service={live}"] if live else None, None, journal=output.journal, **limits
    )
    try:
        with plain_warnings(), progress_bar("replay") as progress:
            result = replaying.replay(
                files,
                actions=parse_table(actions),
                timeout=timeout,
                scenario=base,
                step=step,
                clients=parse_clients(client),
                fold=fold,
                speed=speed,
                scale=scale,
                seed=seed,
                live=next(iter(servers.values()), None),
                send_writes=send_writes,
                on_progress=progress,
                **_reading(context),
            )
    except caps.RunStoppedError as error:
        output.give(error.result)
        raise
    if report:
        from flowrig.render.report import replay_report

        REPORT.write(report, [replay_report(result)])
    output.give(result)
    if report:
        echo(f"Saved to {report}", err=as_json)
    raise exit_for(result)


@commands.command("import")
def import_(
    context: typer.Context,
    files: Imported,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="The scenario to write.")
    ] = Path("scenario.yaml"),
    force: Annotated[bool, typer.Option("--force", help="Replace that file even if it was edited.")] = False,
    recorded_actions: RecordedActions = None,
    recorded_timeout: RecordedTimeout = None,
    known: Known = None,
    host: Host = None,
    path: Below = None,
    method: Method = None,
    since: Since = None,
    until: Until = None,
    format: FormatOption = None,
    log_format: LogFormat = None,
    encoding: Encoding = None,
    time: Time = None,
    column: ColumnOption = None,
    timezone: Timezone = None,
    date_order: DateOrder = None,
    duration_unit: DurationUnit = None,
    stamped: Stamped = None,
    strict: StrictReading = False,
    window: Window = None,
) -> None:
    """Fit a scenario to a recording, or write one for a BPMN file or a Step Functions definition."""
    given = [
        name for name, value in context.params.items() if value and name not in ("files", "output", "force")
    ]
    if import_process(files, output, force=force, options=given):
        return
    from flowrig.calibration.fitting import fit

    check_not_input([output, output.parent / f"{output.stem}.arrivals.csv"], _inputs(context, None))
    with plain_warnings(), progress_bar("import") as progress:
        fitted = fit(files, on_progress=progress, **_reading(context))
    written = " and ".join(map(str, fitted.save(output, force=force)))
    echo(f"{fitted!r}\n\nWrote {written}. Next: flowrig run {shlex.quote(str(output))}")


def _reading(context: typer.Context) -> dict[str, Any]:
    """Return the reading options, which both commands pass on as they are."""
    options = {name: context.params[name] for name in _READ_OPTIONS if context.params[name]}
    if columns := dict(pairs(context.params["column"], "--column", "ROLE=NAME, like status=rc")):
        options["columns"] = columns
    stated = {
        name: parse_table(context.params[name], f"--{name.replace('_', '-')}")
        for name in ("recorded_actions", "known")
    }
    return options | stated | {"written_in": "shell"}


def _inputs(context: typer.Context, scenario: "Scenario | None") -> list[Path | str | None]:
    """Return every file that the command may read, so that no output replaces one."""
    from flowrig.scenario.inputs import input_files
    from flowrig.traffic.read import files_in

    tables = [context.params.get(name) or "" for name in ("actions", "recorded_actions", "known")]
    named = [each for each in tables if each.lower().endswith((".yaml", ".yml", ".json", ".csv", ".xlsx"))]
    return [*files_in(context.params["files"]), *named, *(input_files(scenario) if scenario else ())]
