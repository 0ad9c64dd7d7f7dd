"""The layout of `--help`: plain text, with a word for each value where typer would show its Python type."""

import inspect
from collections import defaultdict
from pathlib import Path
from typing import Any, Final

from typer.core import TyperArgument, TyperCommand, TyperGroup

# The commands in the order in which a newcomer needs them, each with an example.
SECTIONS: Final = {
    "Write and run a scenario": {
        "init": "orders.yaml",
        "run": "orders.yaml --set job_queue.every=5m --explain 1",
        "report": "orders.yaml -o orders.html",
        "schema": "",
    },
    "Check it in CI": {
        "lint": "orders.yaml --strict",
        "test": "orders.yaml --junit flowrig.xml",
    },
    "Find better settings": {
        "compare": "orders.yaml --set job_queue.every=5m",
        "sweep": "orders.yaml --vary job_queue.every=1m,5m --rank-by calls",
        "tune": "orders.yaml --vary job_queue.every=1m..10m",
        "limits": "orders.yaml --require 503=20m",
    },
    "Start from a log or a process file": {
        "replay": "access.log --timeout 10s",
        "import": "access.log -o orders.yaml",
    },
    "Work with real programs and servers": {
        "call": "orders.yaml send --live http://localhost:8080",
        "serve": "orders.yaml --clock 60x",
        "restart": "http://localhost:8000/api --ids errored.csv",
    },
}
EXAMPLES: Final = {
    name: f"flowrig {name} {words}".strip() for each in SECTIONS.values() for name, words in each.items()
}


class Command(TyperCommand):
    """A command whose help lists its arguments, its options by section, and an example."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        """Return the words of the usage line."""
        arguments = [each for each in self.params if isinstance(each, TyperArgument)]
        return ["[OPTIONS]", *(_label(each) if each.required else f"[{_label(each)}]" for each in arguments)]

    def format_help(self, ctx: Any, formatter: Any) -> None:
        """Write the help page."""
        _write_opening(self, ctx, formatter)
        _write_parameters(self, ctx, formatter)
        with formatter.section("Example"):
            formatter.write(f"  {EXAMPLES[ctx.info_name]}\n")  # never wrapped, so that it can be copied


class Program(TyperGroup):
    """The `flowrig` program, whose help lists the commands by what they are for."""

    def format_help(self, ctx: Any, formatter: Any) -> None:
        """Write the help page."""
        _write_opening(self, ctx, formatter)
        width = max(map(len, self.commands))
        for heading, names in SECTIONS.items():
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(width), _summary(self.commands[name])) for name in names])
        _write_parameters(self, ctx, formatter)
        formatter.write_paragraph()
        formatter.write_text(self.epilog)


def _summary(command: Any) -> str:
    return inspect.cleandoc(command.help).partition("\n\n")[0]


def _write_opening(command: Command | Program, context: Any, formatter: Any) -> None:
    command.format_usage(context, formatter)
    formatter.write_paragraph()
    formatter.write_text(inspect.cleandoc(command.help or ""))


def _write_parameters(command: Command | Program, context: Any, formatter: Any) -> None:
    sections = defaultdict[str, list[tuple[str, str]]](list, {"Arguments": [], "Options": []})
    for parameter in command.get_params(context):
        usual = "Arguments" if isinstance(parameter, TyperArgument) else "Options"
        heading = getattr(parameter, "rich_help_panel", None) or usual
        sections[heading].append((_label(parameter), _description(parameter)))
    for heading, rows in sections.items():
        if rows:
            with formatter.section(heading):
                formatter.write_dl(rows, col_max=24)


def _label(parameter: Any) -> str:
    value = parameter.metavar or parameter.name.upper()
    if isinstance(parameter, TyperArgument):
        return str(value).strip("[]")
    names = ", ".join([*sorted(parameter.opts, key=len), *parameter.secondary_opts])
    if parameter.is_flag:
        return names
    is_number = not parameter.metavar and isinstance(parameter.default, int | float)
    return f"{names} {'N' if is_number else value}"


def _description(parameter: Any) -> str:
    text = parameter.help or ""
    if parameter.required:
        return text if isinstance(parameter, TyperArgument) else f"{text} Required."
    has_default = isinstance(parameter.default, str | int | float | Path) and not isinstance(
        parameter.default, bool
    )
    return f"{text} Default: {parameter.default}." if has_default else text
