import pytest

import flowrig

OUTAGE = """
    arrivals: {every: 10s, count: 6}
    steps:
      send:
        type: endpoint
        target: erp
        actions: {200: success, 503: {action: retry, retries: 1, delay: 10s}}
    targets: {erp: {outages: [{for: 30s}]}}
"""
PATIENT = {"steps.send.actions.503.retries": 3}


def test_better_worse_and_no_difference(scenario_file):
    # Tokens 1 and 2 make their last call at 10 s and 20 s. Given time, 1 needs two more calls and 2 one.
    comparison = flowrig.compare(scenario_file(OUTAGE), PATIENT, runs=2)
    table = comparison.table
    assert table.loc["errored"].tolist() == [2, 0, -2, -2, -2, "better"]
    assert table.loc["calls", ["difference", "verdict"]].tolist() == [3, "worse"]
    assert table.loc["completed_rate", "verdict"] == "better"
    assert table.loc["duplicates", "verdict"] == "no difference"
    assert comparison.changed[["seed", "token", "before", "after"]].to_numpy().tolist() == [
        [seed, token, "errored", "completed"] for seed in (0, 1) for token in (1, 2)
    ]
    assert comparison.runs.groupby("side")["errored"].sum().to_dict() == {"before": 4, "after": 0}


def test_a_figure_that_falls_because_tokens_are_lost_is_not_better(scenario_file):
    before = flowrig.load(scenario_file(OUTAGE)).replace(PATIENT | {"expect": ["errored == 0"]})
    comparison = flowrig.compare(before, {"steps.send.actions.503.retries": 1}, runs=2)
    assert comparison.table.loc[["errored", "calls"], "verdict"].tolist() == ["worse", "lower"]
    lines = [line.split() for line in repr(comparison).splitlines()]
    assert lines.index(["expectation", "before", "after"]) + 1 == lines.index(
        ["errored", "==", "0", "pass", "FAIL"]
    )


def test_an_expectation_about_a_step_that_one_side_lacks_is_judged_on_its_own_side(scenario_file):
    changes = {"steps.rest": {"type": "delay", "duration": "1s"}, "expect": ["rest.completed == 4"]}
    printed = repr(flowrig.compare(scenario_file(OUTAGE), changes, runs=1))
    assert ["rest.completed", "==", "4", "pass"] in [line.split() for line in printed.splitlines()]


def test_pairing_shows_a_difference_far_smaller_than_the_noise():
    def waits(extra):
        steps = {
            "work": {"type": "delay", "duration": {"exponential": "1h"}},
            "extra": {"type": "delay", "duration": extra},
        }
        return {"seed": len(extra), "arrivals": {"every": "1s", "count": 20}, "steps": steps}

    comparison = flowrig.compare(waits("1s"), waits("2000ms"))
    row = comparison.table.loc["duration_p50"]
    assert (row["low"], row["high"], row["verdict"]) == (pytest.approx(1), pytest.approx(1), "worse")
    assert comparison.seeds == list(range(2, 22))
    assert comparison.table.loc["recovery_time", "verdict"] == "undefined"
    assert "No token's outcome changed" in repr(comparison)


def test_other_arrivals_and_a_single_run_are_told(scenario_file):
    comparison = flowrig.compare(scenario_file(OUTAGE), {"arrivals.count": 7}, runs=1)
    assert comparison.changed[["token", "before", "after"]].to_numpy().tolist() == [
        [7, "absent", "completed"]
    ]
    assert comparison.table.loc["tokens", "verdict"] == "changed"
    assert comparison.table["low"].isna().all()
    assert "different arrivals" in repr(comparison)
    assert "no interval" in repr(comparison)


def test_warmup_tokens_are_left_out(scenario_file):
    before = flowrig.load(scenario_file(OUTAGE)).replace({"warmup": "10s"})
    assert flowrig.compare(before, PATIENT, runs=1).changed["token"].tolist() == [2]


def test_html_is_escaped(scenario_file):
    html = flowrig.compare(scenario_file(OUTAGE), {"name": "<script>"}, runs=2)._repr_html_()
    assert "&lt;script&gt;" in html
    assert "<script>" not in html


def test_command(cli, scenario_file):
    done = cli("compare", scenario_file(OUTAGE), "--set", "steps.send.actions.503.retries=3", "--runs", 2)
    assert done.code == 0
    assert ["errored", "2", "0", "-2", "better"] in [line.split() for line in done.out.splitlines()]
    assert "seed 0: 1, 2" in done.out
    assert cli("compare", scenario_file(OUTAGE)).code == 2


def test_results_are_refused_with_what_to_give(cli, scenario_file, tmp_path):
    result = flowrig.run(scenario_file(OUTAGE))
    with pytest.raises(flowrig.FlowrigError, match=r"give the result's \.scenario"):
        flowrig.compare(result, result)
    assert "is a folder" in cli("compare", tmp_path, tmp_path).err


def test_being_lost_sooner_is_no_gain_and_nor_are_fewer_calls_for_less_traffic(scenario_file):
    unanswered = {"steps.wait": {"type": "receive", "deadline": "1m"}} | PATIENT
    before = flowrig.load(scenario_file(OUTAGE)).replace(unanswered)
    sooner = flowrig.compare(before, {"steps.send.actions.503.retries": 1}, runs=2).table["verdict"]
    assert sooner[["completed", "errored", "expired"]].tolist() == ["no difference", "worse", "lower"]
    assert flowrig.compare(before, {"arrivals.count": 5}, runs=2).table["verdict"]["calls"] == "lower"
