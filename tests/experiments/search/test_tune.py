"""Tuning, where arithmetic gives the answer."""

import shlex
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
from matplotlib.figure import Figure

import flowrig
from flowrig.experiments.search.trials import TrialPlan

RETRIES, EVERY = "steps.send.actions.502-504.retries", "job_queue.every"
# A message that comes 10 s before a run of the queue has used n reschedules 10 s + (n - 1) intervals later.
ORDERS = """
    arrivals: {every: 50s, for: 1h}
    steps: {send: {type: endpoint, target: erp}}
    targets: {erp: {outages: [{from: 20m, for: 10m}]}}
    expect: [errored == 0]
"""


@pytest.fixture
def file(scenario_file):
    return scenario_file(ORDERS)


def test_the_settings_hold_wherever_the_outage_falls(file):
    vary = {RETRIES: [1, 2], EVERY: ["5m", "15m"]}
    assert flowrig.tune(file, vary, move_outages=False, workers=1).settings[EVERY] == "15m"
    assert flowrig.tune(file, vary | {RETRIES: [1]}, move_outages=False, workers=1).found
    assert not flowrig.tune(file, vary | {RETRIES: [1]}, workers=1).found
    best = flowrig.tune(file, vary, workers=1)
    assert (best.found, best.settings) == (True, {RETRIES: 2, EVERY: "15m"})
    assert best.trials["meets_expect"].tolist() == best.trials["chosen"].tolist() == [False] * 3 + [True]
    assert best.table.loc["errored", "today"] > best.table.loc["errored", "tuned"] == 0
    assert best.plot(Figure().add_subplot()).get_title() == "1 of 4 combinations tried meet expect"
    assert "<td" in best._repr_html_()


@pytest.mark.parametrize("start", ["20m", {"uniform": ["0s", "10h"]}])
def test_a_narrow_phase_that_loses_a_message_is_not_missed(file, start):
    # Ten reschedules lose only a message that comes within the last second before a run.
    changes = {
        "arrivals": {"at": ["0s", "7m2s", "33m59500ms", "50m3s"]},
        "targets.erp.outages.0": {"from": start, "for": "9m1s"},
    }
    assert flowrig.tune(flowrig.load(file).replace(changes), {RETRIES: "1..15"}, workers=1).settings == {
        RETRIES: 11
    }


def test_by_default_the_tables_are_tuned_and_what_makes_no_difference_stays(file, cli):
    done = cli("tune", file, "--set", "platform=business-central", "--max-trials", 120, "--workers", 1)
    assert done.code == 0
    assert "40 of 40 combinations" in done.out  # nothing gives a 429, so that row is left alone
    # There a first try waits for a run too, so ten reschedules last the ten minutes.
    assert done.out.splitlines()[-1] == f"--set {RETRIES}=10"


def test_it_says_when_the_choice_is_cheap_because_nothing_limits_waiting(file):
    vary = {RETRIES: [2], EVERY: ["30m"], "steps.send.timeout": ["100s"]}
    printed = repr(flowrig.tune(file, vary, workers=1))
    assert "Nothing limits waiting" in printed
    assert "steps.send.timeout" not in printed  # it is as today
    bounded = flowrig.tune(file, vary, expect=["errored == 0", "duration_max < 2h"], workers=1)
    assert (bounded.found, "Nothing limits waiting" in repr(bounded)) == (True, False)


def test_it_repeats_exactly_on_any_executor(file):
    vary, options = {RETRIES: "1..20", EVERY: "1m..10m"}, {"max_trials": 45, "seed": 3}
    with ThreadPoolExecutor(2) as pool:
        trials = [
            flowrig.tune(file, vary, **options, **where).trials
            for where in ({"workers": 1}, {"executor": pool})
        ]
    pd.testing.assert_frame_equal(*trials)
    assert len(trials[0]) == 45


def test_settings_that_held_only_on_the_searchs_seeds_are_not_chosen(file, monkeypatch):
    def refute_the_first(plan, models, round_number, known=(), check=TrialPlan.check):
        return check(plan, models.replace({RETRIES: 0}) if round_number == 1 else models, round_number, known)

    monkeypatch.setattr(TrialPlan, "check", refute_the_first)
    assert flowrig.tune(file, {RETRIES: "1..15"}, workers=1).settings == {RETRIES: 12}


def test_it_says_so_if_more_runs_overturned_the_cheapest_trial(file, monkeypatch):
    def flatter_30s(plan, models, price=TrialPlan.price):
        """Give one choice a small lead on the search's few runs, and a small lag on more."""
        trial, is_flattered = price(plan, models), "timeout: 30s" in models.best.to_yaml()
        trial.means["calls"] += is_flattered * (-1 if len(plan.runs) <= 8 else 1)
        return trial

    monkeypatch.setattr(TrialPlan, "price", flatter_30s)
    best = flowrig.tune(file, {RETRIES: [12], "steps.send.timeout": ["30s", "40s"]}, workers=1)
    assert best.settings["steps.send.timeout"] == "40s"
    assert "fewest calls when the closest are given more runs" in repr(best)


def test_a_loss_can_be_minimized_without_an_expectation(file):
    best = flowrig.tune(file, {RETRIES: [0, 3, 8]}, minimize="completed_rate", expect=[], workers=1)
    assert (best.found, best.settings) == (True, {RETRIES: 8})


def test_an_invalid_combination_is_listed_and_passed_over(file):
    best = flowrig.tune(file, {RETRIES: ["many", 12]}, workers=1)
    assert (best.settings, best.trials["error"].notna().tolist()) == ({RETRIES: 12}, [True, False])


def test_the_command_writes_the_scenario_and_a_line_that_gives_it(file, cli, tmp_path):
    out, report = tmp_path / "tuned.yaml", tmp_path / "tuned.html"
    words = ["tune", file, "--vary", f"{RETRIES}=9..12", "-o", out]
    done = cli(*words, "--report", report, "--set", "steps.send.headers.Authorization=HUSH")
    line = next(line for line in done.out.splitlines() if line.startswith("--set"))
    assert (done.code, cli("test", file, *shlex.split(line)).code, cli("test", out).code) == (0, 0, 0)
    assert "without its keys" in done.out
    assert "HUSH" not in done.out + out.read_text() + report.read_text()
    assert (cli(*words).code, cli(*words, "--force").code, cli(*words[:-1], file, "--force").code) == (
        2,
        0,
        2,
    )


def test_if_nothing_is_enough_the_nearest_is_shown_and_not_written(file, cli, tmp_path):
    done = cli("tune", file, "--vary", f"{RETRIES}=1..4", "-o", tmp_path / "tuned.yaml")
    assert (done.code, "nothing meets expect" in done.out, f"--set {RETRIES}=4" in done.out) == (
        1,
        True,
        True,
    )
    assert not (tmp_path / "tuned.yaml").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--set", "expect=[]"], "nothing is expected"),
        (["--minimize", "cals"], "did you mean calls"),
        (["--vary", "steps.sned.timeout=1s..9s"], "did you mean send"),
        (["--set", "steps.send.actions={200: success}"], "say what to vary"),
    ],
)
def test_bad_input_is_exit_2(file, cli, words, message):
    done = cli("tune", file, *words)
    assert (done.code, message in done.err) == (2, True)


def test_ctrl_c_keeps_the_trials_and_confirms_nothing(file, monkeypatch):
    def interrupt_at_13(plan, models, price=TrialPlan.price):
        if "retries: 13" in models.best.to_yaml():
            raise KeyboardInterrupt
        return price(plan, models)

    monkeypatch.setattr(TrialPlan, "price", interrupt_at_13)
    best = flowrig.tune(file, {RETRIES: "1..15"}, workers=1)
    assert (best.interrupted, best.found, len(best.trials), best.settings) == (True, False, 12, {RETRIES: 11})
    assert "not confirmed" in repr(best)


@pytest.mark.parametrize(("retries", "warns"), [(1, True), (2, False)])
def test_a_sweep_says_when_its_best_row_fails_with_the_outage_moved(file, cli, retries, warns):
    done = cli(
        "sweep", file, "--vary", f"{EVERY}=1m,15m", "--set", f"{RETRIES}={retries}", "--rank-by", "calls"
    )
    command = done.out.partition("To see it: flowrig ")[2]
    assert (done.code, bool(command)) == (0, warns)
    assert not warns or cli(*shlex.split(command)).code == 1


def test_a_sweep_says_when_its_best_row_held_by_chance(file):
    # One message, and one chance in two that it is refused.
    coin = {"arrivals": {"at": ["0s"]}, "targets.erp": {"responses": {200: "50%", 400: "50%"}}}
    scenario = flowrig.load(file).replace(coin)
    lucky = next(seed for seed in range(20) if flowrig.run(scenario, seed=seed).passed)
    rows = flowrig.sweep(scenario, {RETRIES: [1]}, seed=lucky, rank_by="calls")
    assert "misses errored == 0 on another seed" in rows.attrs["notes"][0]
