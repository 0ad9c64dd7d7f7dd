"""Every command's help reads as plain words, and its example is a valid command."""

import re
import shlex

import pytest
import typer

from flowrig.cli import app
from flowrig.cli.help import EXAMPLES

COMMANDS = typer.main.get_command(app).commands


@pytest.mark.parametrize("words", [[], *([name] for name in COMMANDS)], ids=str)
def test_help_shows_no_python_type(cli, words):
    done = cli(*words, "--help")
    assert done.code == 0
    assert not re.search(
        r"<\w[^>]*>|\{[A-Z]|\[\[|\b(None|True|False|INTEGER|Sentinel)\b|\[(default|x)", done.out
    )


def test_the_first_page_lists_every_command(cli):
    assert sorted(re.findall(r"(?m)^  (\w+)  ", cli("--help").out)) == sorted(COMMANDS)


@pytest.mark.parametrize("name", COMMANDS)
def test_help_describes_each_option_and_gives_an_example_that_parses(cli, name):
    printed = cli(name, "-h").out
    for option in (each for each in COMMANDS[name].params if each.param_type_name == "option"):
        assert option.help.endswith("."), option.name
        assert all(word in printed for word in option.opts)
    assert EXAMPLES[name] in printed
    COMMANDS[name].make_context(name, shlex.split(EXAMPLES[name])[2:])  # raises on a wrong option


def test_a_flag_has_no_value_and_a_default_is_named(cli):
    printed = " ".join(cli("run", "--help").out.split())
    assert "Usage: flowrig run [OPTIONS] SCENARIO " in printed
    assert re.search(r"--json [A-Z][a-z]", printed)
    assert re.search(r"--max-calls N [^-]* Default: 5000\.", printed)
