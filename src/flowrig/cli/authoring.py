"""`flowrig init` and `flowrig schema`: help with writing a scenario."""

import json
import shlex
from pathlib import Path
from typing import Annotated

import typer

from flowrig.cli.console import echo
from flowrig.core.errors import InputError, Problem

commands = typer.Typer()


@commands.command()
def init(file: Annotated[Path, typer.Argument(help="The file to write.")] = Path("scenario.yaml")) -> None:
    """Write a commented scenario file to start from."""
    starter = Path(__file__).with_name("starter.yaml").read_bytes()
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("xb") as new:
            new.write(starter)
    except OSError as error:
        message = f"cannot be written: {error.strerror}; name another file, as in flowrig init NAME.yaml"
        raise InputError(Problem(message, file=str(file))) from None
    echo(f"Wrote {file}. Next: flowrig run {shlex.quote(str(file))}")


@commands.command()
def schema() -> None:
    """Print the JSON Schema of a scenario file, for editors."""
    from flowrig.scenario.schema import json_schema

    echo(json.dumps(json_schema(), indent=2))
