"""`flowrig call`."""

from http import HTTPStatus
from typing import TYPE_CHECKING, Annotated, Final

import typer

from flowrig.cli.common import Changes, ScenarioArgument, Seed, load_changed, pairs
from flowrig.cli.console import echo
from flowrig.cli.live import Allow, live_targets
from flowrig.core.errors import InputError, Problem
from flowrig.core.units import SECOND, humanize

if TYPE_CHECKING:
    from flowrig.wire.outbound.single_call import SingleCall

commands = typer.Typer()

_LONGEST_BODY: Final = 65_536


@commands.command()
def call(
    scenario: ScenarioArgument,
    step: Annotated[str, typer.Argument(metavar="STEP", help="An endpoint step.", show_default=False)],
    live: Annotated[
        str | None,
        typer.Option(metavar="URL", help="The server to call. Without it, the target's model answers."),
    ] = None,
    body: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Send this in place of the step's body.")
    ] = None,
    token: Annotated[int, typer.Option(min=1, max=10_000_000, help="The token's number.")] = 1,
    data: Annotated[
        list[str] | None, typer.Option(metavar="ITEM=VALUE", help="Set a data item, or index. Repeatable.")
    ] = None,
    allow: Allow = None,
    seed: Seed = None,
    changes: Changes = None,
) -> None:
    """Send one request of a step, and show the reply and its action-table row."""
    from flowrig.wire.outbound.single_call import call_once

    loaded = load_changed(scenario, changes).with_seed(seed)
    target = loaded.endpoint(step).target
    if body is not None:
        loaded = loaded.replace({f"steps.{step}.body": body})
    named = [] if live is None else [live if "=" in live.partition("://")[0] else f"{target}={live}"]
    servers = live_targets(named, allow)
    if servers and target not in servers:
        raise InputError(Problem(f"{step} calls {target}; write {target}=URL, or the URL alone", "--live"))
    items = dict(pairs(data, "--data", "ITEM=VALUE, like q_region=north"))
    made = call_once(loaded, step, servers.get(target), token, items)
    lines = [*_sent(made), "", *_reply(made, target), "", _row(made), *made.notes]
    echo("\n".join(lines))
    raise typer.Exit(0 if made.row and made.row[1].action == "success" else 1)


def _sent(made: "SingleCall") -> list[str]:
    request = made.request
    headers = [f"{name.decode()}: {value.decode()}" for name, value in request.headers.raw]
    body = request.content[:_LONGEST_BODY].decode(errors="replace")
    if len(request.content) > _LONGEST_BODY:
        body += f"\n(cut short; {len(request.content):,} bytes in all)"
    return _marked(">", f"{request.method} {request.url}", "\n".join(headers), body)


def _reply(made: "SingleCall", target: str) -> list[str]:
    phrase = next((status.phrase for status in HTTPStatus if status.value == made.code), "")
    answer = f"{made.code} {phrase}".strip() + f", after {humanize(made.took / SECOND)}"
    response = made.response
    if response is None:
        return [
            *_marked("<", answer, "", made.modelled_body),
            f"The model of {target} gave this answer. To send the request, add --live URL.",
        ]
    body = response.body + f"\n(cut short; {response.size:,} bytes in all)" * response.truncated
    return [*_marked("<", answer, response.headers, body), *filter(None, [response.detail])]


def _marked(mark: str, first: str, headers: str, body: str) -> list[str]:
    lines = [first, *headers.splitlines(), *(["", *body.splitlines()] if body else [])]
    return [f"{mark} {line}".rstrip() for line in lines]


def _row(made: "SingleCall") -> str:
    from flowrig.scenario.inline import braced

    if made.row is None:
        return f"No row matches {made.code}: error"
    codes, row = made.row
    settings = [f"{name} {braced(value)}" for name, value in row if name != "action" and value is not None]
    return f"Row {codes}: {', '.join([row.action, *settings])}"
