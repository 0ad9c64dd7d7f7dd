from pathlib import Path

import numpy as np
import pytest

import flowrig
from flowrig.checks.gate.baselines import read_baseline

STEADY = """
    arrivals: {every: 1s, count: 100}
    steps: {send: {type: endpoint, target: erp}}
    targets: {erp: {latency: 10s, outages: [{for: 5s, status: 500}]}}
"""
NOISY = STEADY.replace("outages: [{for: 5s, status: 500}]", "responses: {200: 90%, 500: 10%}")
VERSION_1 = """
    flowrig_baseline: 1
    seed: 0
    runs: 2
    no_worse_by: {errored: 1}
    figures:
      tokens: [100]
      errored: [5, 5]
      recovery_time: [null, 3.5]
"""


@pytest.fixture
def saved(cli, scenario_file):
    def save(text, *tolerances, runs=None):
        file = scenario_file(text)
        options = [word for each in tolerances for word in ("--no-worse-by", each)]
        done = cli("test", file, "--save-baseline", *options, *(["--runs", runs] if runs else []))
        assert done.code == 0, done.err
        return file, file.with_name("case.baseline.yaml"), done.out

    return save


@pytest.mark.parametrize(
    ("tolerance", "within", "beyond"),
    [
        ("errored=2", "outages.for=7s", "outages.for=8s"),
        ("errored=0", "outages.for=1s", "outages.for=6s"),
        ("send.errored=40%", "outages.for=7s", "outages.for=8s"),
        ("completed_rate=2%", "outages.for=7s", "outages.for=8s"),
        ("duration_p95=10%", "latency=11s", "latency=11001ms"),
        ("duration_p95=500ms", "latency=10500ms", "latency=10501ms"),
    ],
)
def test_a_tolerance_holds_up_to_its_edge(cli, saved, tolerance, within, beyond):
    file, _, _ = saved(STEADY, tolerance, runs=2)
    assert cli("test", file, "--set", f"targets.erp.{within}").code == 0
    assert cli("test", file.parent, "--set", f"targets.erp.{beyond}").code == 1


def test_saving_again_changes_nothing_and_keeps_the_tolerances(cli, saved):
    file, baseline, _ = saved(NOISY, "errored=10", "calls=1%")
    before = baseline.read_text()
    assert cli("test", file, "--save-baseline").code == 0
    assert baseline.read_text() == before
    assert len(before) < 3000


def test_any_name_of_a_step_is_kept(cli, saved):
    file, _, _ = saved(STEADY.replace("send", "'a: #é\"'"), 'a: #é".errored=0', runs=1)
    assert 'pass  a: #é".errored no worse by 0' in cli("test", file).out


def test_the_baseline_is_rerun_on_its_own_seeds(cli, saved):
    file, _, _ = saved(NOISY, "errored=0", runs=5)
    done = cli("test", file, "--seed", 77, "--runs", 2)
    assert done.code == 0
    assert "seeds 0 to 4" in done.out


def test_saving_takes_enough_runs_for_the_tolerance(cli, saved):
    # A difference of two runs has a deviation of 3 * sqrt(2), so ((2 + 3.3) * 4.24 / 3) ** 2 is some 56.
    file, baseline, told = saved(NOISY, "errored=3")
    assert 35 <= len(read_baseline(baseline).sample.seeds) <= 110
    assert "varies too much" not in told
    reshuffled = ["--set", "steps.send.target=other", "--set"]
    assert cli("test", file, *reshuffled, "targets={other: {responses: {200: 90%, 500: 10%}}}").code == 0
    assert cli("test", file, *reshuffled, "targets={other: {responses: {200: 84%, 500: 16%}}}").code == 1
    assert "varies too much over 5 runs" in saved(NOISY, "errored=3", runs=5)[2]


def test_less_traffic_does_not_pass_for_an_improvement(cli, saved):
    file, _, _ = saved(STEADY, "errored=0", runs=2)
    done = cli("test", file, "--set", "arrivals.count=3")
    assert (done.code, "other traffic" in done.out) == (1, True)


def test_a_figure_that_became_undefined_fails(cli, saved):
    file, _, _ = saved(STEADY, "duration_p95=1h", runs=2)
    done = cli("test", file, "--set", "targets.erp.outages.for=1h")
    assert (done.code, "undefined in 2 of 2 runs" in done.out) == (1, True)


def test_a_baseline_left_behind_by_a_rename_is_refused(cli, saved):
    file, _, _ = saved(STEADY + "    expect: [tokens > 0]", "errored=0", runs=1)
    file.rename(file.with_name("renamed.yaml"))
    done = cli("test", file.parent)
    assert (done.code, "case.yaml is not being tested" in done.err) == (2, True)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--save-baseline"], "guards nothing"),
        (["--no-worse-by", "errored=1"], "write one with --save-baseline"),
        (["--baseline", "nowhere.yaml"], "cannot be read"),
        (["--no-worse-by", "errored"], "is not FIGURE=AMOUNT"),
        (["--save-baseline", "--no-worse-by", "erored=1"], "did you mean errored"),
        (["--save-baseline", "--no-worse-by", "tokens=1"], "neither more nor fewer"),
        (["--save-baseline", "--no-worse-by", "duration_p95=5"], "has no unit"),
        (["--save-baseline", "--no-worse-by", "recovery_time=5s"], "undefined in 20 of 20 runs"),
    ],
)
def test_bad_options(cli, scenario_file, words, message):
    done = cli("test", scenario_file(NOISY), *words)
    assert done.code == 2
    assert message in done.err


def test_saving_replaces_nothing_but_a_baseline(cli, scenario_file):
    file = scenario_file(STEADY)
    done = cli("test", file, "--save-baseline", "--baseline", file, "--no-worse-by", "errored=0")
    assert (done.code, "is not a baseline" in done.err) == (2, True)


def test_version_1_keeps_opening_and_the_command_overrides_it(cli, scenario_file):
    file, worse = scenario_file(STEADY), ("--set", "targets.erp.outages.for=6s")
    scenario_file(VERSION_1, "case.baseline.yaml")
    assert cli("test", file, *worse).code == 0
    assert cli("test", file, *worse, "--no-worse-by", "errored=0").code == 1


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("baseline: 1", "baseline: 3", ":1: flowrig_baseline: this flowrig reads versions 1 to 2, not '3'"),
        ("baseline: 1", "baseline: 2", "the scenario is missing"),
        ("[5, 5]", "[5, 5, 5]", ":7: figures.errored: there are 3 values for 2 runs"),
        ("[5, 5]", "[5, .inf]", ":7: figures.errored.1: "),
        ("no_worse_by", "no_worse", ":4: no_worse: unknown setting; did you mean no_worse_by"),
        ("{errored: 1}", "{}", "guards nothing"),
        ("{errored: 1}", "{gone.errored: 1}", ":4: no_worse_by.gone.errored: there is no source or step"),
        ("{errored: 1}", "{calls: 1}", "calls is missing"),
        ("{errored: 1}", "{recovery_time: 1s}", "recovery_time is missing"),
        ("tokens:", "calls:", "tokens is missing"),
        ("seed: 0", "<<<<<<< HEAD", "not valid YAML"),
    ],
)
def test_a_damaged_baseline_is_exit_2(cli, scenario_file, old, new, message):
    scenario_file(VERSION_1.replace(old, new), "case.baseline.yaml")
    done = cli("test", scenario_file(STEADY))
    assert done.code == 2
    assert message in done.err


def test_the_first_lines_are_for_people_and_no_key_is_kept(cli, saved):
    file, baseline, _ = saved(
        STEADY.replace("erp}", "erp, headers: {Authorization: Bearer HUSH}}"), "errored=0"
    )
    text = baseline.read_text()
    assert text.splitlines()[4:7] == ["means: # for people to read", "  errored: 5", "  tokens: 100"]
    assert "HUSH" not in text
    assert "Changed since" not in cli("test", file).out


def test_saving_is_refused_while_an_expectation_fails(cli, saved):
    file, baseline, _ = saved(STEADY + "    expect: [errored <= 5]", "errored=0", runs=1)
    before = baseline.read_text()
    done = cli("test", file, "--save-baseline", "--set", "targets.erp.outages.for=6s")
    assert (done.code, "is not saved" in done.out, baseline.read_text()) == (1, True, before)


def test_a_file_tested_alone_tells_of_its_baseline_and_of_an_orphan(cli, saved, scenario_file):
    file, _, _ = saved(STEADY + "    expect: [tokens > 0]", "errored=0", runs=1)
    other = scenario_file(STEADY.replace("send", "post") + "    expect: [tokens > 0]", "other.yaml")
    assert "It has no baseline" in cli("test", other).out
    assert "guards nothing" not in cli("test", other).out
    renamed = cli("test", file.rename(file.with_name("renamed.yaml")))
    assert (renamed.code, "rename it to renamed.baseline.yaml" in renamed.err) == (2, True)
    unrelated = cli("test", other)
    assert (unrelated.code, "case.baseline.yaml has no scenario beside it" in unrelated.out) == (0, True)


@pytest.mark.parametrize(
    ("tolerance", "changes"),
    [
        ("send.errored=0", ["steps.split.next={send: 10%, end: 90%}"]),
        ("b.errored=0", ["arrivals.a.count=90", "arrivals.b.count=10"]),
        ("calls=50", ["arrivals.a.count=90", "arrivals.b.count=10"]),
    ],
)
def test_less_traffic_at_a_step_or_source_is_no_improvement(cli, saved, tolerance, changes):
    text = """
        arrivals: [{name: a, every: 1s, count: 50}, {name: b, every: 1s, count: 50}]
        steps: {split: {type: delay, duration: 1s}, send: {type: endpoint, target: erp}}
        targets: {erp: {script: [500]}}
    """
    file, _, _ = saved(text, tolerance)
    done = cli("test", file, *(word for change in changes for word in ("--set", change)))
    assert (done.code, "other traffic" in done.out) == (1, True)


@pytest.mark.parametrize("runs", [1, 20])
@pytest.mark.parametrize("seed", range(0, 500, 100))
def test_version_1_passes_on_other_draws_and_still_catches_a_regression(cli, scenario_file, seed, runs):
    errored = np.random.default_rng(seed).binomial(100, 0.1, runs).tolist()
    figures = f"figures: {{tokens: [100], errored: {errored}}}"
    stored = f"flowrig_baseline: 1\nseed: {seed}\nruns: {runs}\nno_worse_by: {{errored: 0}}\n{figures}"
    scenario_file(stored, "case.baseline.yaml")
    file = scenario_file(NOISY)
    assert cli("test", file).code == 0
    worse = "{200: 84%, 500: 16%}" if runs > 1 else "{200: 50%, 500: 50%}"
    assert cli("test", file, "--set", f"targets.erp.responses={worse}").code == 1


def test_a_stored_baseline_of_version_2_opens_whole_and_gates(cli):
    file = Path(__file__).parents[1] / "stored/2/orders.yaml"
    assert read_baseline(file.with_name("orders.baseline.yaml")).scenario == flowrig.load(file)
    assert cli("test", file).code == 0
    assert cli("test", file, "--set", "targets.erp.outages.for=20s").code == 1


@pytest.mark.parametrize(
    ("guard", "status"),
    [([], 1), (["--no-worse-by", "completed_rate=100%"], 0), (["--set", "expect=[errored <= 9]"], 0)],
)
def test_losing_tokens_does_not_pass_for_fewer_calls(cli, scenario_file, guard, status):
    file = scenario_file("""
        arrivals: {at: [0s], size: 4}
        steps:
          send: {type: endpoint, target: erp}
        targets: {erp: {script: [429, 200]}}
    """)
    assert cli("test", file, "--save-baseline", "--no-worse-by", "calls=0").code == 0
    done = cli("test", file, "--set", "steps.send.actions.429.retries=0", *guard)
    assert (done.code, "completed_rate went from 100% to 0%, which flatters" in done.out) == (
        status,
        bool(status),
    )
