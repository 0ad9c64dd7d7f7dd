"""The `flowrig` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import sys
from typing import Annotated

import typer

from flowrig.cli import (
    authoring,
    calling,
    checking,
    experimenting,
    recordings,
    reporting,
    restarting,
    running,
    searching,
    serving,
)
from flowrig.cli.console import echo, escape_unencodable_output
from flowrig.cli.help import Command, Program
from flowrig.cli.signals import interruptible
from flowrig.core.errors import FlowrigError
from flowrig.version import __version__

app = typer.Typer(
    cls=Program,
    help=(
        "Simulate and test HTTP workflow integrations: what is lost, what is late, and what is done twice."
        "\n\nA scenario is a YAML file that describes the work that arrives, the retry rules, and the "
        "services that are called. Each piece of work, such as an order, is a token. Start with flowrig init."
    ),
    epilog=(
        "flowrig COMMAND --help describes a command."
        "\n\nExit status: 0 fine, 1 an expectation failed, 2 bad input, 130 interrupted."
    ),
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they would print local variables, and so perhaps a secret
)
for _module in (
    running,
    checking,
    experimenting,
    searching,
    recordings,
    reporting,
    calling,
    serving,
    restarting,
    authoring,
):
    for _command in _module.commands.registered_commands:
        _command.cls = Command
    app.add_typer(_module.commands)


def _print_version(wanted: bool) -> None:
    if wanted:
        echo(f"flowrig {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    pass


def main(arguments: list[str] | None = None) -> None:
    """Run a command, by default the one in `sys.argv`. A flowrig error is printed and exits with status 2."""
    escape_unencodable_output()
    try:
        with interruptible():
            app(arguments, prog_name="flowrig")
    except FlowrigError as error:
        echo(str(error), err=True)
        sys.exit(2)
