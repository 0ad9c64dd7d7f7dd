"""Limits that arithmetic gives."""

import math
import shlex
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import pandas as pd
import pytest
from matplotlib.figure import Figure

import flowrig
from flowrig.experiments.search import limits as searching

RETRYING = """
    arrivals: {every: 3m, count: 20}
    steps:
      send:
        type: endpoint
        target: erp
        timeout: 40s
        actions: {200: success, 503: {action: retry, retries: 5, delay: 1m}}
    targets: {erp: {outages: [{from: 1m, for: 1h}]}}
    expect: [errored == 0]
"""
RESCHEDULING = {
    "arrivals": {"every": "97s", "count": 100},
    "steps.send.actions.503": {"action": "reschedule", "retries": 2},
    "job_queue.every": "5m",
}


@pytest.fixture
def file(scenario_file):
    return scenario_file(RETRYING)


@pytest.fixture
def search(file, monkeypatch):
    """Searches one trouble alone, which is quicker, and gives its row."""

    def one(trouble, changes):
        monkeypatch.setattr(
            searching, "all_troubles", lambda _: [(None if trouble == "load" else "erp", trouble)]
        )
        return flowrig.limits(flowrig.load(file).replace(changes), workers=1).iloc[0]

    return one


def test_each_trouble_has_a_row_and_each_break_a_command_that_shows_it(file, cli):
    table = flowrig.limits(file, workers=1)
    assert dict(zip(table["trouble"], table["survives"], strict=True)) == {
        "503": 300,
        **dict.fromkeys(["500", "429", "timeout", "connect_error"], 0),
        "stall": pytest.approx(40, rel=0.02),
        "load": math.inf,
    }
    assert table["missed"].dropna().tolist() == ["errored == 0"] * 6
    for command in table["reproduce"].dropna():
        assert cli(*shlex.split(command)[1:]).code == 1
    assert type(table.set_index("trouble")) is pd.DataFrame
    assert "<td" in table._repr_html_()
    title = flowrig.plot_limits(table, Figure().add_subplot()).get_title()
    assert title == "4 of 6 kinds of outage break it at once; load: any"
    with ThreadPoolExecutor(2) as pool:
        pd.testing.assert_frame_equal(flowrig.limits(file, executor=pool), table)


def test_the_worst_moment_in_the_job_queues_rhythm_is_found(search):
    # Message 34 comes 2 s before a run, so its second reschedule is 5m 2s after its first call.
    assert 300 <= search("503", RESCHEDULING)["survives"] <= 302


def test_a_call_that_times_out_just_before_a_run_of_the_job_queue_is_the_worst(search):
    # It times out as a run begins, and again in that run and the next. 5m lie between the two.
    changes = RESCHEDULING | {"steps.send.actions.timeout": RESCHEDULING["steps.send.actions.503"]}
    assert 375 <= search("timeout", changes)["survives"] <= 40 + 40 + 300 + 3


def test_the_worst_moment_is_found_in_a_rhythm_that_other_messages_have_shifted(search):
    # Each run lasts as long as its calls, 40 s, and the next comes 20m after its end.
    changes = {
        "arrivals": {"poisson": "40/h", "for": "12h"},
        "steps.send.timeout": "1m",
        "steps.send.actions.502": {"action": "reschedule", "retries": 30},
        "steps.send.actions.503": {"action": "reschedule", "retries": 2},
        "job_queue.every": "20m",
        "targets.erp": {"latency": "40s", "responses": {200: "80%", 502: "20%"}},
    }
    assert search("503", changes)["survives"] == pytest.approx(40 + 40 + 1200, abs=10)


def test_the_worst_moment_before_a_restart_is_found(search):
    # Message 34 errors at 3,598 s, is restarted at 1h, and gives up 5m later.
    changes = {"arrivals": {"every": "97s", "count": 100}, "restart": {"every": "1h", "max_restarts": 1}}
    assert 590 <= search("503", changes)["survives"] <= 602


def test_a_lone_burst_is_not_missed(search):
    assert search("500", {"arrivals": {"at": ["17h3m"], "size": 5}})["survives"] == 0


def test_a_table_that_outlasts_days_is_not_called_endless(search):
    row = search("503", {"steps.send.actions.503": {"action": "retry", "retries": 50, "delay": "1d"}})
    assert row["survives"] == 50 * 86_400


def test_nothing_breaks_a_step_whose_errors_are_accepted(search):
    assert search("500", {"expect": ["duplicates == 0"]})["survives"] == math.inf


def test_a_limit_on_a_mean_is_judged_over_the_runs(search):
    # One a minute, so that the mean is below 3.5 just while at most three of them are caught.
    changes = {"arrivals": {"every": "1m", "count": 60}, "runs": 3, "expect": ["errored < 3.5"]}
    assert search("500", changes)["survives"] == 180


def test_recovery_time_is_judged_only_where_there_is_an_outage(search):
    assert search("load", {"expect": ["errored == 0", "recovery_time < 1h"]})["survives"] == math.inf


@pytest.mark.parametrize(
    "arrivals",
    [{"every": "1s", "for": "3m"}, {"every": "1s", "count": 180}, {"at": ["0s", "1m"], "size": 60}],
)
def test_the_load_that_a_rate_limit_bears(search, arrivals):
    row = search("load", {"arrivals": arrivals, "targets.erp.rate_limit": {"limit": 150, "per": "1m"}})
    assert (row["survives"], row["unit"]) == (2.5, "x")


def test_a_bottleneck_that_was_not_reached_is_not_called_endless(search, monkeypatch):
    monkeypatch.setattr("flowrig.experiments.search.stresses._MOST_TOKENS_UNDER_LOAD", 200)
    row = search("load", {"targets.erp.rate_limit": {"limit": 10_000, "per": "1s"}})
    assert (row["survives"], math.isnan(row["breaks"])) == (8, True)


@pytest.mark.parametrize(("interval", "outlasts"), [("125ms", True), ("500ms", False)])
def test_a_failure_that_outlasts_its_cause_is_noticed(search, interval, outlasts):
    # The target does ten a second. Twice eight is more than that, and twice two is not.
    changes = {
        "arrivals": {"every": interval, "for": "2m"},
        "steps.send.timeout": "1s",
        "steps.send.actions.timeout": {"action": "retry", "retries": 1},
        "targets.erp": {"latency": "100ms", "capacity": 1},
    }
    assert ("outlasts its cause" in str(search("stall", changes)["note"])) == outlasts


def test_a_result_that_is_not_monotonic_is_noticed(search):
    # Durations count only what completes, so losing the slow message hides it.
    changes = {"arrivals": {"at": ["0s", "2d"]}, "expect": ["duration_max < 4m30s"]}
    row = search("503", changes)
    assert (row["survives"], "not monotonic: it holds again at 20m" in row["note"]) == (240, True)


@pytest.mark.parametrize(
    ("path", "given", "limit"),
    [
        ("steps.send.actions.503.retries", "1..30", (10, 9, "")),
        ("targets.erp.outages.0.for", "1m..30m", (300, 360, "s")),
        ("steps.send.timeout", ["10s", "1m"], (math.nan, 60, "s")),
    ],
)
def test_the_limit_of_one_setting(file, path, given, limit):
    scenario = flowrig.load(file).replace({"targets.erp.outages.0.for": "10m"})
    row = flowrig.limits(scenario, vary={path: given}, workers=1).iloc[0]
    assert (row["survives"], row["breaks"], row["unit"]) == pytest.approx(limit, nan_ok=True)


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        (["--set", "expect=[]"], 2, "nothing is expected"),
        (
            ["--set", "targets.erp.script=[500]"],
            1,
            "errored == 0 fails with no trouble at all (errored is 20)",
        ),
        (["--require", "530=1m"], 2, "did you mean 5"),
        (["--require", "503=20"], 2, "has no unit"),
        (["--require", "load=2m"], 2, "is not a factor"),
        (["--vary", "job_queue.first_try=at_once,next_run"], 2, "needs numbers or durations"),
        (["--vary", "steps.sned.timeout=1s..9s"], 2, "did you mean send"),
    ],
)
def test_what_cannot_be_searched_is_said(file, cli, words, code, message):
    done = cli("limits", file, *words)
    assert (done.code, message in done.err) == (code, True)


def test_requirements_make_it_a_gate(file, cli, tmp_path):
    assert cli("limits", file, "--require", "503=5m", "--require", "erp.stall=39900ms").code == 0
    outputs = {
        "--junit": tmp_path / "j.xml",
        "--markdown": tmp_path / "m.md",
        "--report": tmp_path / "r.html",
    }
    words = [word for pair in outputs.items() for word in pair]
    done = cli("limits", file, "--require", "503=301s", "--require", "stall=5s", *words)
    assert (done.code, "1 passed, 1 failed" in done.out) == (1, True)
    assert "Reproduce: flowrig run" in ElementTree.parse(outputs["--junit"]).findtext(".//failure")
    assert "erp 503 is survived for 5m1s" in outputs["--markdown"].read_text()
    assert "The weakest spot is erp stall" in outputs["--report"].read_text()


def test_ctrl_c_keeps_the_rows_that_are_done(file, cli, monkeypatch):
    def interrupt_at_429(models, target, trouble, required, search=searching._outage_limit):
        if trouble == "429":
            raise KeyboardInterrupt
        return search(models, target, trouble, required)

    monkeypatch.setattr(searching, "_outage_limit", interrupt_at_429)
    table = flowrig.limits(file, workers=1)
    assert (table["trouble"].tolist(), table.attrs["interrupted"]) == (["503", "500", "load"], True)
    assert cli("limits", file, "--require", "429=1s", "--workers", 1).code == 130


def test_a_limit_that_depends_on_chance_keeps_a_margin_and_a_sharp_one_does_not(search):
    random = {"arrivals": {"poisson": "1/s", "for": "10m"}}
    assert search("503", random)["survives"] == 300
    row = search("500", random | {"expect": ["errored <= 60"]})
    assert ("depends on chance" in row["note"], row["survives"] <= 0.9 * row["breaks"]) == (True, True)
    assert 30 < row["survives"] < 50  # where 60 arrivals are well above the mean
