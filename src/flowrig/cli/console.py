"""Printing. Everything that a command prints goes through `echo`."""

import io
import os
import sys
from contextlib import suppress
from typing import Final

import typer

from flowrig.core.text import safe_for_terminal

_VERDICT_COLOURS: Final = {"pass ": "green", "FAIL ": "red", "xfail": "yellow"}


def echo(text: object = "", *, err: bool = False, colour: str | None = None) -> None:
    """Print text so that it cannot steer a terminal or a CI runner.

    If the reader has gone, as with `head` or a closed terminal, the command goes on and saves its work.
    """
    try:
        typer.secho(safe_for_terminal(str(text)), err=err, fg=colour)
    except OSError:
        with suppress(OSError, ValueError), open(os.devnull, "wb") as nowhere:  # noqa: PTH123
            os.dup2(nowhere.fileno(), (sys.stderr if err else sys.stdout).fileno())


def echo_verdicts(text: str) -> None:
    """Print text, colouring the lines that pass or fail if it goes to a terminal."""
    for line in text.removesuffix("\n").split("\n"):
        echo(line, colour=_VERDICT_COLOURS.get(line[:5]))


def escape_unencodable_output() -> None:
    """Print a character that the output's code page lacks as an escape, where Python would raise an error."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
