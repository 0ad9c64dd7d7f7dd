"""Each shipped scenario expects what is wanted, and the command in its comment does what the comment says."""

import re
import shlex
from pathlib import Path

import pytest

import flowrig

ROOT = Path(__file__).parents[1]
SHIPPED = sorted((ROOT / "scenarios").glob("*.yaml"))


@pytest.fixture
def suggested(cli, monkeypatch):
    """Runs the command that a scenario's comment suggests."""
    monkeypatch.chdir(ROOT)

    def run(name, *more):
        comments = re.sub(r"\\\n#", "", Path(f"scenarios/{name}.yaml").read_text(encoding="utf-8"))
        (command,) = re.findall(r"^#   flowrig (run .*)", comments, re.MULTILINE)
        return cli(*shlex.split(command), *more)

    return run


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: path.stem)
def test_exactly_the_lines_that_are_marked_as_known_failures_fail(path):
    result = flowrig.run(path)
    assert result.verdicts
    assert all(verdict.passed != verdict.expectation.is_known_failure for verdict in result.verdicts), result


@pytest.mark.parametrize(
    "name", [path.stem for path in SHIPPED if "(known failure)" in path.read_text(encoding="utf-8")]
)
def test_a_scenario_that_shows_a_failure_suggests_its_cure(suggested, name):
    done = suggested(name)
    assert done.code == 0, done.out


@pytest.mark.parametrize(
    ("name", "claim"),
    [
        ("circuit-breaker", "calls > 16200"),
        ("done-twice", "duplicates > 100"),
        ("early-callback", "expired > 100"),
        ("incident", "completed_rate < 96%"),
        ("order-saga", "duplicates > 0"),
        ("paced-restart", "errored > 500"),
        ("weekend-outage", "errored > 50"),
    ],
)
def test_a_scenario_that_shows_a_cure_suggests_how_to_see_the_failure(suggested, name, claim):
    assert suggested(name).code == 1
    done = suggested(name, "--set", f"expect=[{claim}]")
    assert done.code == 0, done.out


def test_the_storm_is_six_waves_of_twenty():
    summary = flowrig.run(ROOT / "scenarios/retry-storm.yaml").summary
    assert (summary["completed"], summary["calls"]) == (6 * 20, 400 + 380 + 360 + 340 + 320 + 300)
