"""Stopping a run early changes no verdict and no answer."""

import math
import random

import pandas as pd
import pytest

import flowrig
from flowrig.engine.simulation import Simulation
from flowrig.experiments.search.early_stop import Bounds, run_unless_missed
from flowrig.scenario.figures import FIGURES

ORDERS = """
    arrivals: {every: 1s, count: 3000}
    steps:
      send:
        type: endpoint
        target: erp
        timeout: 5s
        actions: {200: success, timeout: {action: retry, retries: 20}}
    targets: {erp: {latency: 100ms, outages: [{from: 10s, for: 1m, status: 500}]}}
"""


def generated(seed, tokens):
    """A scenario that can lose tokens in every way, and get some of them back."""
    draw = random.Random(seed)

    def sometimes(**settings):
        return {key: value for key, value in settings.items() if draw.random() < 0.5}

    def call(**more):
        row = {"action": draw.choice(["retry", "reschedule"]), "retries": draw.randint(0, 3)}
        optional = sometimes(breaker={"failures": 3, "open": "20s"}, total_timeout="4m")
        actions = {"200": "success", "503, timeout": row}
        return {"type": "endpoint", "target": "erp", "timeout": "2s", "actions": actions, **optional, **more}

    callback = {"from": draw.choice(["entered", "send"]), "after": {"exponential": "30s"}, "chance": "97%"}
    late = draw.choice(["expire", "stay", "undone"])
    steps = {
        "send": call(**sometimes(on_error=draw.choice(["failed", "undone", "wait"]))),
        "wait": {"type": "receive", "callbacks": [callback], "deadline": "2m", "on_deadline": late},
        "lines": {"type": "for_each", "count": 2, "steps": {"line": call()}, **sometimes(deadline="9m")},
        "done": {"type": "delay", "duration": "1s", "next": {"end": "90%", "send": "10%"}},
        "failed": {"type": "end", "outcome": "errored"},
        "undone": {"type": "end", "outcome": "cancelled"},
    }
    erp = {
        "latency": {"lognormal": {"median": "200ms", "p95": draw.choice(["400ms", "1500ms"])}},
        "outages": [{"from": "1m", "for": "2m", "status": draw.choice([503, 500, "stall"])}],
        **sometimes(responses={200: "98%", 503: "2%"}, idempotent=True, capacity=4),
    }
    sources = [{"name": name, "poisson": "10/m", "count": tokens // 2} for name in ("web", "shop")]
    restart = {"every": "3m", "max_restarts": draw.randint(1, 3)}
    rest = sometimes(restart=restart, warmup="90s", until=f"{4 * tokens}s")
    return flowrig.load({"seed": seed, "arrivals": sources, "steps": steps, "targets": {"erp": erp}, **rest})


@pytest.mark.parametrize("seed", range(30))
def test_at_every_moment_the_bounds_hold_the_final_figures(seed):
    scenario = generated(seed, tokens=120)
    final, simulation = flowrig.run(scenario), Simulation(scenario)
    bounds = {scope: Bounds(simulation, scope) for scope in (None, "web", *scenario.steps)}
    summaries = {scope: final.summary_of(scope) for scope in bounds}
    for minute in (1, 2, 3, 4, 6, 8, *([] if scenario.until else [12, 1000])):
        simulation.advance_to(minute * 60 * 10**6)
        for scope, summary in summaries.items():
            for figure in FIGURES:
                least, most = bounds[scope].of(figure)
                assert math.isnan(summary[figure]) or least <= summary[figure] <= most, (scope, figure)


@pytest.mark.parametrize(("seed", "trouble"), [(0, "stall"), (1, "503"), (2, "500"), (4, "timeout")])
def test_limits_and_tune_answer_the_same_without_it(seed, trouble, monkeypatch):
    scenario = generated(seed, tokens=120).replace({"until": None})
    calm = flowrig.replicate(scenario.replace({"targets.erp.outages": None}), runs=10).table
    lines = [
        f"errored <= {2 * calm['max']['errored'] + 8:.0f}",
        f"completed >= {0.7 * calm['min']['completed']:.0f}",
        f"duplicates <= {2 * calm['max']['duplicates'] + 10:.0f}",
    ]
    vary, stopped = {"steps.send.actions.503, timeout.retries": [0, 9]}, []

    def early(*arguments):
        stopped.append((result := run_unless_missed(*arguments)) is None)
        return result

    monkeypatch.setattr("flowrig.experiments.search.limits.all_troubles", lambda _: [("erp", trouble)])
    monkeypatch.setattr("flowrig.experiments.search.cases._CALLS_IN_A_ROUND", 0)
    answers = []
    for runner in (early, lambda scenario, seed, lines: flowrig.run(scenario, seed=seed)):
        monkeypatch.setattr("flowrig.experiments.search.cases.run_unless_missed", runner)
        best = flowrig.tune(scenario, vary, expect=lines, workers=1)
        answers.append([flowrig.limits(scenario, expect=lines, workers=1), best.trials, best.table])
    assert any(stopped)
    for with_it, without in zip(*answers, strict=True):
        pd.testing.assert_frame_equal(with_it, without)


@pytest.mark.parametrize(
    ("line", "changes", "is_stopped"),
    [
        # The outage catches 60 messages.
        ("errored < 60", {}, True),
        ("errored <= 60", {}, False),
        ("errored == 0", {"restart": {"every": "30m"}}, False),
        ("errored == 0", {"restart": {"every": "10s", "max_restarts": 1}}, True),
        ("errored == 0", {"warmup": "2m"}, False),
        ("errored > 100", {}, False),
        ("send.errored == 0", {}, True),
        ("completed_rate > 98%", {}, True),
        ("completed_rate >= 98%", {}, False),
        ("calls_per_token < 0.5", {}, True),
        ("duplicates == 0", {"targets.erp.outages.0.status": "stall", "steps.send.timeout": "40s"}, True),
        ("duration_max < 30s", {"targets.erp.outages.0.status": "timeout"}, True),
        ("duration_p95 < 1s", {"targets.erp.outages.0.status": "timeout"}, False),
        ("duration_p99 < 1s", {"targets.erp.outages.0.status": "timeout"}, True),
    ],
)
def test_a_run_is_stopped_only_once_its_miss_is_certain(scenario_file, line, changes, is_stopped):
    scenario = flowrig.load(scenario_file(ORDERS)).replace({"expect": [line], **changes})
    result = run_unless_missed(scenario, 0, scenario.expect)
    assert (result is None) == is_stopped
    assert result is None or result.summary["tokens"] == flowrig.run(scenario).summary["tokens"]


def test_what_breaks_is_reported_from_a_whole_run(scenario_file):
    # The first error settles the verdict, long before the last token shows that too few have completed.
    scenario = flowrig.load(scenario_file(ORDERS)).replace({"expect": ["errored == 0", "completed != 2999"]})
    row = flowrig.limits(scenario, vary={"targets.erp.outages.0.for": ["1s"]}, workers=1).iloc[0]
    assert row["missed"] == "errored == 0; completed != 2999"
