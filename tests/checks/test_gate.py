import os
import shlex
import subprocess
import sys
from xml.etree import ElementTree

import pytest

import flowrig
from flowrig.checks.gate import checking
from flowrig.checks.gate.stories import story_about
from flowrig.experiments.measuring import FigureName
from flowrig.scenario.figures import FIGURES

# Tokens 3 and 4 meet the outage, and with two retries both outlast it.
OUTAGE = """
    arrivals: {every: 10s, count: 6}
    steps:
      send:
        type: endpoint
        target: erp
        actions: {200: success, 503: {action: retry, retries: 2, delay: 10s}}
    targets: {erp: {outages: [{from: 20s, for: 20s}]}}
    expect: [errored == 0, duration_max < 1h]
"""
WORSE = ("--set", "steps.send.actions.503={action: retry, retries: 1, delay: 10s}")


def test_a_failure_tells_the_figure_the_seed_the_command_and_a_story(cli, scenario_file):
    file = scenario_file(OUTAGE, "my orders.yaml")
    assert cli("test", file).code == 0
    failed = cli("test", file, *WORSE, "--seed", 9)
    assert failed.code == 1
    assert "FAIL  errored == 0  (errored is 1)" in failed.out
    assert "Token 3 (arrivals): errored at send" in failed.out
    again, one_run = (
        cli(*shlex.split(line.partition("flowrig ")[2]))
        for line in failed.out.splitlines()
        if " flowrig " in line
    )
    assert again == failed
    assert one_run.code == 1
    assert "seed 9)" in one_run.out
    assert "Token 3 " in one_run.out


def test_runs_report_intervals_and_too_close_is_no_pass(cli, scenario_file):
    changes = ["--set", "targets.erp={responses: {200: 50%, 500: 50%}}", "--set", "expect=[errored <= 3]"]
    done = cli("test", scenario_file(OUTAGE), *changes, "--runs", 10)
    assert done.code == 1
    assert "10 runs, seeds 0 to 9" in done.out
    assert "95% interval" in done.out
    assert "1 too close to call" in done.out


def test_a_bad_file_is_exit_2_and_the_others_still_run(cli, scenario_file, tmp_path):
    (tmp_path / "deep").mkdir()
    (tmp_path / ".github").mkdir()
    scenario_file(OUTAGE, "deep/good.YML")
    scenario_file("on: push", ".github/ci.yaml")
    scenario_file(OUTAGE.replace("errored == 0, duration_max < 1h", ""), "aimless.yaml")
    done = cli("test", tmp_path, "--junit", tmp_path / "junit.xml")
    assert done.code == 2
    assert "aimless.yaml:8: expect: nothing is expected" in done.err
    assert "2 passed, 0 failed, 1 file could not be tested" in done.out
    root = ElementTree.parse(tmp_path / "junit.xml").getroot()
    assert [root.get(total) for total in ("tests", "failures", "errors")] == ["3", "0", "1"]


def test_a_change_that_does_not_fit_names_the_file(cli, scenario_file):
    done = cli("test", scenario_file(OUTAGE), "--set", "steps.other.timeout=1s")
    assert (done.code, "case.yaml: steps.other.timeout: there is no step" in done.err) == (2, True)


def test_nothing_to_test_is_exit_2_and_replaces_an_old_report(cli, tmp_path):
    (tmp_path / "junit.xml").write_text('<?xml version="1.0"?><testsuites name="flowrig"/>')
    done = cli("test", tmp_path, "--junit", tmp_path / "junit.xml")
    assert (done.code, "holds no scenario" in done.err) == (2, True)
    assert "<error" in (tmp_path / "junit.xml").read_text()
    assert cli("test", tmp_path / "missing.yaml").code == 2


def test_a_recording_in_the_folder_is_not_taken_for_a_scenario(cli, scenario_file, tmp_path):
    scenario_file("time\n2027-01-04 08:00:00\n", "recording.yaml")
    scenario_file(OUTAGE.replace("{every: 10s, count: 6}", "{file: recording.yaml}"))
    assert cli("lint", tmp_path).code == 0


def test_a_report_never_replaces_a_scenario(cli, scenario_file):
    other = scenario_file(OUTAGE, "other.yaml")
    assert cli("test", "--junit", other, scenario_file(OUTAGE)).code == 2
    assert flowrig.load(other).expect


def test_reports_have_a_case_for_each_expectation_and_keep_names_as_text(cli, scenario_file, tmp_path):
    file = scenario_file(
        OUTAGE.replace("send", '"<b>|*"').replace("errored ==", '"<b>|*.errored ==').replace("0, d", '0", d')
    )
    junit, markdown = tmp_path / "out" / "junit.xml", tmp_path / "summary.md"
    cli("test", file, "--set", "targets.erp.outages.for=1h", "--junit", junit, "--markdown", markdown)
    cases = ElementTree.parse(junit).findall(".//testcase")
    assert [(case.get("name"), case.find("failure") is None) for case in cases] == [
        ("<b>|*.errored == 0", False),
        ("duration_max < 1h", True),
    ]
    assert "Token 3" in cases[0].findtext("failure")
    lines = markdown.read_text().splitlines()
    assert lines[0] == "### flowrig: 1 passed, 1 failed"
    assert r"| &lt;b&gt;\|\*.errored == 0 |" in lines[4]
    assert all(line.startswith("    ") for line in lines if "<b>" in line)


@pytest.fixture(scope="module")
def eventful():
    """Each source is one token, and each has a trouble of its own."""
    steps = {
        "fine": {"type": "delay", "duration": "1s"},
        "lost": {"type": "endpoint", "target": "down", "actions": {200: "success"}},
        "twice": {
            "type": "endpoint",
            "target": "forgetful",
            "actions": {200: "success", 504: {"action": "retry", "retries": 1, "delay": "1m"}},
        },
        "late": {"type": "receive", "deadline": "1h", "callbacks": [{"after": "2h"}]},
        "stuck": {"type": "receive"},
        "slow": {"type": "delay", "duration": "5m"},
    }
    return flowrig.run(
        {
            "arrivals": [{"name": f"to_{name}", "at": ["0s"], "step": name} for name in steps],
            "steps": {name: step | {"next": "end"} for name, step in steps.items()},
            "targets": {
                "down": {"script": [500]},
                "forgetful": {"script": [{"status": 504, "applied": True}, 200]},
            },
        }
    )


@pytest.mark.parametrize(
    ("name", "token"),
    [
        *[("errored", 2), ("completed_rate", 2), ("duplicates", 3), ("calls", 3), ("backlog_max", 3)],
        *[("expired", 4), ("overdue", 4), ("callbacks_refused", 4), ("unfinished", 5), ("duration_p95", 6)],
        *[("twice.duration_max", 3), ("to_stuck.completed", 5)],
    ],
)
def test_the_story_is_of_a_token_that_the_figure_concerns(eventful, name, token):
    assert story_about(eventful, FigureName.parse(name))[0] == token


@pytest.mark.parametrize("scope", [None, "stuck", "to_fine"])
def test_every_figure_has_a_story_even_where_nothing_happened(eventful, scope):
    assert all(story_about(eventful, FigureName(scope, figure))[1].startswith("Token") for figure in FIGURES)


@pytest.mark.parametrize("command", ["lint", "test"])
def test_a_passing_command_loads_no_heavy_library(scenario_file, command):
    code = (
        "import atexit, sys; from flowrig.cli import main;"
        "atexit.register(lambda: print({'pandas', 'matplotlib', 'scipy'} & set(sys.modules))); main()"
    )
    words = [sys.executable, "-c", code, command, scenario_file(OUTAGE)]
    assert subprocess.run(words, capture_output=True, text=True, check=True).stdout.endswith("set()\n")


@pytest.mark.skipif(os.name != "posix", reason="makes links")
def test_a_linked_folder_is_tested_once_and_a_broken_link_is_reported(cli, scenario_file, tmp_path):
    for name in ("flows", "shared"):
        (tmp_path / name).mkdir()
        scenario_file(OUTAGE, f"{name}/a.yaml")
    (tmp_path / "flows/more").symlink_to(tmp_path / "shared")
    (tmp_path / "shared/back").symlink_to(tmp_path / "flows")
    assert "4 passed" in cli("test", tmp_path / "flows").out
    (tmp_path / "shared").rename(tmp_path / "moved")
    assert cli("test", tmp_path / "flows").code == 2


def test_no_earlier_report_outlives_the_start_of_a_test(cli, scenario_file, tmp_path, monkeypatch):
    first, second, junit = scenario_file(OUTAGE), scenario_file(OUTAGE, "second.yaml"), tmp_path / "junit.xml"
    assert cli("test", first, second, "--junit", junit).code == 0
    errors, check_file = [], checking.check_file

    def interrupt_the_second(file, *more):
        errors.append(ElementTree.parse(junit).getroot().get("errors"))  # what kill -9 would leave
        if file == second:
            raise KeyboardInterrupt
        return check_file(file, *more)

    monkeypatch.setattr(checking, "check_file", interrupt_the_second)
    assert cli("test", first, second, "--junit", junit).code == 130
    root = ElementTree.parse(junit).getroot()
    assert (errors, root.get("tests"), root.get("errors")) == (["2", "2"], "3", "1")


def test_a_report_replaces_only_an_earlier_report(cli, scenario_file):
    notes = scenario_file("# My notes", "notes.md")
    assert cli("test", scenario_file(OUTAGE), "--markdown", notes).code == 2
    assert notes.read_text() == "# My notes"


def test_no_key_and_no_terminal_command_reaches_a_report(cli, scenario_file, tmp_path):
    file, junit, markdown = scenario_file(OUTAGE), tmp_path / "junit.xml", tmp_path / "summary.md"
    assert cli("test", file, "--save-baseline", "--no-worse-by", "errored=0", "--runs", 1).code == 0
    changes = ["steps.send.headers.X-Api-Key=HUSH", "steps.send.url=https://e.example/?pwd=HUSH"]
    changes += ['data.q_note="\\e[2J\\n::error::x"', 'name="\\e[2J"', WORSE[1]]
    words = [word for change in changes for word in ("--set", change)]
    done = cli("test", file, *words, "--junit", junit, "--markdown", markdown)
    assert done.code == 1
    for text in (done.out, junit.read_text(), markdown.read_text()):
        assert "X-Api-Key=REDACTED" in text
        assert [bad for bad in ("HUSH", "\x1b", "\n::error") if bad in text] == []


def test_a_windows_code_page_costs_neither_the_verdict_nor_the_report(scenario_file, tmp_path):
    file = scenario_file(OUTAGE.replace("send", "wysyłka").replace("[errored == 0", "[wysyłka.errored == 1"))
    words = [sys.executable, "-m", "flowrig", "test", file, "--junit", tmp_path / "junit.xml"]
    done = subprocess.run(
        words, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, check=False
    )
    assert (done.returncode, done.stderr) == (1, b"")
    assert ElementTree.parse(tmp_path / "junit.xml").find(".//testcase").get("name") == "wysyłka.errored == 1"


STUCK = """
    until: 1h
    arrivals: {every: 10s, count: 100}
    steps:
      send: {type: endpoint, target: erp, actions: {200: success, 503: {action: reschedule, retries: 500}}}
    targets: {erp: {outages: [{from: 15s, for: 1s}]}}
"""
FOR_A_DAY = ("--set", "targets.erp.outages.for=1d")


@pytest.mark.parametrize("line", ["errored == 0", "errored < 5"])
def test_until_hides_no_stuck_tokens_in_several_runs(cli, scenario_file, line):
    words = [scenario_file(f"{STUCK}    expect: [{line}]"), "--runs", 3]
    assert cli("test", *words).code == 0
    done = cli("test", *words, *FOR_A_DAY)
    assert (done.code, "98 of 100 tokens were unfinished" in done.out) == (1, True)
    assert cli("sweep", *words, *FOR_A_DAY, "--vary", "job_queue.every=1m,2m").code == 1


def test_until_hides_no_stuck_tokens_from_a_baseline(cli, scenario_file):
    file = scenario_file(STUCK)
    assert cli("test", file, "--save-baseline", "--no-worse-by", "errored=0", "--runs", 2).code == 0
    assert (cli("test", file).code, cli("test", file, *FOR_A_DAY).code) == (0, 1)


@pytest.mark.parametrize(
    ("name", "token"), [("cancelled", 2), ("lines.calls", 3), ("errored_but_applied", 4)]
)
def test_the_story_knows_blocks_and_endings(name, token):
    send = {"type": "endpoint", "target": "erp", "actions": {200: "success"}}
    steps = {
        "lost": send | {"target": "down", "next": "end"},
        "called_off": {"type": "end", "outcome": "cancelled"},
        "lines": {"type": "for_each", "count": 3, "steps": {"send": send}, "next": "end"},
        "hidden": send | {"target": "forgetful"},
    }
    targets = {
        "erp": {},
        "down": {"script": [503]},
        "forgetful": {"script": [{"status": 504, "applied": True}]},
    }
    arrivals = [{"name": f"to_{step}", "at": ["0s"], "step": step} for step in steps]
    result = flowrig.run({"arrivals": arrivals, "steps": steps, "targets": targets})
    assert story_about(result, FigureName.parse(name))[0] == token
