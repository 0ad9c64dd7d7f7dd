"""The options that name real servers, and their caps."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Final

import typer

from flowrig.core.errors import InputError, Problem, quote

if TYPE_CHECKING:
    from flowrig.wire.outbound.live import Live

LIVE_PANEL: Final = "Against real servers"

Servers = Annotated[
    list[str] | None,
    typer.Option(
        "--live",
        metavar="NAME=URL",
        help="Call this server for a target. Repeatable.",
        rich_help_panel=LIVE_PANEL,
    ),
]
Allow = Annotated[
    list[str] | None,
    typer.Option(
        metavar="ORIGIN[=URL]",
        help="Let OAuth token requests and redirects go here too, or to URL in its place. Repeatable.",
        rich_help_panel=LIVE_PANEL,
    ),
]
Speed = Annotated[
    float,
    typer.Option(
        help="Shorten the waits between calls; 60 makes a minute a second.", rich_help_panel=LIVE_PANEL
    ),
]
MaxCalls = Annotated[int, typer.Option(help="The most calls to each server.", rich_help_panel=LIVE_PANEL)]
MaxInFlight = Annotated[int, typer.Option(help="The most calls at once.", rich_help_panel=LIVE_PANEL)]
MaxPerSecond = Annotated[int, typer.Option(help="The most calls in a second.", rich_help_panel=LIVE_PANEL)]
MaxDuration = Annotated[
    str,
    typer.Option(
        metavar="DURATION", help="The longest that the run may take in real time.", rich_help_panel=LIVE_PANEL
    ),
]
KeepResponses = Annotated[
    bool,
    typer.Option("--keep-responses", help="With --out: save the replies too.", rich_help_panel=LIVE_PANEL),
]


def journal_for(live: object, out: Path | None, har: Path | None) -> Path | None:
    """Return the file in which a live run lists its calls until its result is saved, if it is to be saved."""
    if not live:
        return None
    return out / "sent.csv" if out else har and har.with_name(f"{har.name}.sent.csv")


def live_targets(servers: list[str] | None, allow: list[str] | None, **options: Any) -> dict[str, "Live"]:
    """Return the targets that `--live` and `--allow` name.

    No error repeats a URL, which may hold a password.
    """
    if not servers:
        return {}
    from flowrig.wire.outbound.live import Live

    allowed = {origin: url or origin for origin, _, url in (each.partition("=") for each in allow or [])}
    targets: dict[str, Live] = {}
    for name, equals, url in (server.partition("=") for server in servers):
        if not (name and equals) or "://" in name:
            raise InputError(Problem("write NAME=URL, like erp=http://127.0.0.1:8000", "--live"))
        if name in targets:
            raise InputError(Problem(f"{quote(name)} is given twice; keep one", "--live"))
        targets[name] = Live(url, allow=allowed, **options)
    return targets
