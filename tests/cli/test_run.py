import json
import subprocess
import sys

import pytest

import flowrig


@pytest.fixture
def starter(cli, tmp_path):
    assert cli("init", tmp_path / "first.yaml").code == 0
    return tmp_path / "first.yaml"


def test_the_starter_runs_and_passes(cli, starter):
    done = cli("run", starter)
    assert done.code == 0
    assert "pass  errored == 0" in done.out


def test_init_overwrites_nothing(cli, starter):
    starter.write_text("mine")
    assert (cli("init", starter).code, starter.read_text()) == (2, "mine")


def test_a_failed_expectation_is_exit_1(cli, starter):
    done = cli("run", starter, "--set", "restart=null")
    assert done.code == 1
    assert "FAIL  errored == 0" in done.out


def test_json_is_alone_on_standard_output(cli, starter, tmp_path):
    changes = ["--set", "arrivals={at: [0s, 1s]}", "--set", "targets.erp={}"]
    done = cli("run", starter, "--json", "--seed", 5, "--out", tmp_path / "out", "--explain", 1, *changes)
    figures = json.loads(done.out)
    assert (figures["tokens"], figures["recovery_time"]) == (2, None)
    assert flowrig.read_result(tmp_path / "out").seed == 5


def test_har_holds_every_call_and_callback(cli, starter, tmp_path):
    assert cli("run", starter, "--har", tmp_path / "run.har").code == 0
    result = flowrig.run(starter)
    assert len(flowrig.read_traffic(tmp_path / "run.har")) == len(result.attempts) + len(result.callbacks)
    assert cli("run", starter, "--har", starter).code == 2


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--set", "until=5"], "until: 5 has no unit"),
        (["--set", "until"], "PATH=VALUE"),
        (["--set", "until={"], "not valid YAML"),
        (["--csv"], "--out DIR"),
        (["--explain", "0"], "no token 0"),
    ],
)
def test_bad_input_is_exit_2(cli, starter, words, said):
    done = cli("run", starter, *words)
    assert done.code == 2
    assert said in done.err


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("access.log", '192.0.2.7 - - [01/Mar/2027:08:00:01 +0000] "GET / HTTP/1.1" 200 2', "flowrig replay"),
        ("machine.json", '{"StartAt": "A", "States": {"A": {"Type": "Succeed"}}}', "flowrig import"),
    ],
)
def test_another_kind_of_file_is_sent_to_its_own_command(cli, tmp_path, name, text, said):
    (tmp_path / name).write_text(text)
    done = cli("run", tmp_path / name)
    assert (done.code, said in done.err) == (2, True)


def test_a_scenario_in_json_has_its_own_mistakes_told(cli, tmp_path):
    (tmp_path / "orders.json").write_text('{"steps": {"wait": {"type": "delay"}}, "until": 5}')
    done = cli("run", tmp_path / "orders.json")
    assert [line.split(": ")[1] for line in sorted(done.err.splitlines())] == ["steps.wait.duration", "until"]


def test_a_folder_is_sent_to_the_commands_that_take_one(cli, tmp_path):
    assert "flowrig report shows a saved result" in cli("run", tmp_path).err


def test_version_and_schema(cli):
    assert cli("--version").out == f"flowrig {flowrig.__version__}\n"
    assert "steps" in json.loads(cli("schema").out)["properties"]


@pytest.mark.parametrize("command", ["--help", "lint", "run", "test"])
def test_everyday_commands_load_no_heavy_library(starter, command):
    arguments = [command] if command == "--help" else [command, starter]
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "flowrig", *arguments],
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"pandas", "matplotlib", "httpx", "pyarrow"}


def test_progress_rises_to_the_whole():
    shares = []
    scenario = flowrig.loads(
        "arrivals: {every: 1s, count: 60000}\nsteps: {work: {type: delay, duration: 1s}}"
    )
    flowrig.run(scenario, progress=lambda done, total: shares.append(done / total))
    assert shares == sorted(shares)
    assert 0 < shares[0] < 0.5 < shares[-1] <= 1
