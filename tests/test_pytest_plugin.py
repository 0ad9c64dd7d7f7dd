import runpy
import subprocess
import sys
from types import SimpleNamespace

import pytest

from flowrig import pytest_plugin

SCENARIO = """
    arrivals: {at: [0s]}
    steps:
      send: {type: endpoint, target: erp}
      wait: {type: receive, deadline: 1h, on_deadline: end}
    targets: {erp: {script: [%s]}}
    expect: [errored == 0]
"""
FIXTURES = """
    import httpx

    def test_run(flowrig_run, monkeypatch, tmp_path):
        monkeypatch.chdir(tmp_path)
        result = flowrig_run("flows/bad.yaml", {"targets.erp.script": [200]}, seed=4)
        assert (result.passed, result.seed) == (True, 4)

    def test_stand_in(flowrig_stand_in):
        stand_in = flowrig_stand_in("flows/good.yaml")
        with httpx.Client(transport=stand_in.transport, base_url="http://bpm.invalid") as client:
            assert client.post(stand_in.receive_path("wait"), data={"processInstanceId": 1}).is_success
"""


@pytest.fixture
def run_pytest(scenario_file, tmp_path):
    (tmp_path / "flows").mkdir()
    (tmp_path / "tests").mkdir()
    scenario_file(SCENARIO % 200, "flows/good.yaml")
    scenario_file(SCENARIO % 500, "flows/bad.yaml")
    scenario_file("not: a scenario", "other.yaml")

    def run(ini, tests, *words):
        scenario_file(f"[pytest]\n{ini}", "pytest.ini")
        scenario_file(tests, "tests/test_own.py")
        command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", *words]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)

    return run


@pytest.mark.parametrize(
    ("ini", "words"),
    [("flowrig_scenarios = flows/*.yaml", []), ("flowrig_scenarios = flows\ntestpaths = tests", ["-n", "2"])],
    ids=["by pattern", "under xdist and outside testpaths"],
)
def test_scenarios_are_tests_with_the_commands_failure_text(
    run_pytest, cli, tmp_path, monkeypatch, ini, words
):
    done = run_pytest(ini, FIXTURES, *words)
    assert "1 failed, 3 passed" in done.stdout
    monkeypatch.chdir(tmp_path)
    assert cli("test", "flows/bad.yaml").out.partition("\n\n")[0] in done.stdout


def test_a_pattern_that_matches_nothing_is_an_error(run_pytest):
    done = run_pytest("flowrig_scenarios = flow", "")
    assert done.returncode == pytest.ExitCode.USAGE_ERROR
    assert "matches flow" in done.stderr


def test_a_client_for_no_step_fails_with_advice_and_no_traceback(run_pytest, scenario_file):
    scenario_file("def send(token): pass", "shop.py")
    done = run_pytest("flowrig_scenarios = flows\nflowrig_clients = sned=shop:send", "")
    assert "2 failed" in done.stdout
    assert "did you mean send?" in done.stdout
    assert "check_clients" not in done.stdout


def test_a_run_that_does_not_use_it_loads_nothing_more(run_pytest):
    tests = """
        import sys

        def test_modules():
            loaded = {name for name in sys.modules if "flowrig" in name}
            assert loaded == {"flowrig", "flowrig.pytest_plugin", "flowrig.version"}
    """
    assert "1 passed" in run_pytest("", tests).stdout


def test_it_does_no_harm_where_pytest_lacks_what_came_with_version_7(monkeypatch):
    for name in ("StashKey", "Parser", "Config"):
        monkeypatch.delattr(pytest, name)
    plugin = runpy.run_path(pytest_plugin.__file__)
    assert {name for name in plugin if name.startswith("pytest_")} == {"pytest_addoption", "pytest_configure"}
    patterns = []
    config = SimpleNamespace(addinivalue_line=lambda name, line: None, getini=lambda name: patterns)
    plugin["pytest_configure"](config)
    patterns.append("flows")
    with pytest.raises(pytest.UsageError, match=r"needs pytest 7\.2"):
        plugin["pytest_configure"](config)


@pytest.mark.parametrize(
    ("words", "outcome"),
    [
        ([], "2 failed, 1 passed"),
        (["-n", "2"], "2 failed, 1 passed"),
        (["."], "2 failed, 1 passed"),
        (["-m", "not flowrig"], "1 passed, 2 deselected"),
        (["--ignore", "build"], "1 failed, 1 passed"),
        (["test_own.py"], "= 1 passed"),
    ],
)
def test_files_under_build_or_outside_the_root_are_not_skipped(scenario_file, tmp_path, words, outcome):
    (tmp_path / "root/build").mkdir(parents=True)
    for name in ("outside.yaml", "root/build/made.yaml"):
        scenario_file(SCENARIO % 500, name)
    scenario_file("[pytest]\nflowrig_scenarios = build ../outside.yaml", "root/pytest.ini")
    scenario_file("def test_own(): pass", "root/test_own.py")
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", *words]
    done = subprocess.run(command, cwd=tmp_path / "root", capture_output=True, text=True, check=False)
    assert outcome in done.stdout
