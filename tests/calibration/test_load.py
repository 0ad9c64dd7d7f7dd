"""Synthetic incidents in which load plays a part. The truth is a run of the service that was recorded."""

import numpy as np
import pandas as pd
import pytest

import flowrig
from flowrig.calibration.subjects import scenarios_of
from flowrig.wire.har import write_har

WORK = {"lognormal": {"median": "200ms", "p95": "300ms"}}
RUSH = [{"poisson": "6/s", "for": "60s"}, {"poisson": "24/s", "from": "20s", "for": "8s"}]
STEADY = [{"poisson": "10/s", "for": "60s"}]
DOWN = {"from": "20s", "for": "12s", "status": 502, "latency": "0s"}
BUCKET = {"rate": "13/s", "burst": 15, "latency": "0s"}
INCIDENTS = {
    "queue": (RUSH, {"capacity": 4}),
    "gateway": (RUSH, {"capacity": 4, "gateway_timeout": "1.5s"}),
    "shedding": (RUSH, {"capacity": {"servers": 3, "queue": 6, "latency": "0s"}}),
    "503 limit": (RUSH, {"rate_limit": BUCKET | {"status": 503}}),
    "window": (RUSH, {"latency": "20ms", "rate_limit": {"limit": 60, "per": "5s", "latency": "0s"}}),
    "partial outage": (STEADY, {"outages": [DOWN | {"share": "60%", "status": 503}]}),
    "limit before outage": (STEADY, {"outages": [DOWN], "rate_limit": BUCKET | {"first": True}}),
    "outage and limit, both 503": (
        STEADY,
        {"outages": [DOWN | {"status": 503}], "rate_limit": BUCKET | {"status": 503, "rate": "11/s"}},
    ),
    "slowdown": (STEADY, {"capacity": 12, "slowdowns": [{"from": "20s", "for": "10s", "factor": 7}]}),
    "stall": (STEADY, {"outages": [{"from": "20s", "for": "12s", "status": "stall"}]}),
}


def retrying(retries, delay):
    return {
        "200-299": "success",
        "429, 502-504, timeout": {"action": "retry", "retries": retries, "delay": delay},
    }


def to_the_second(har):
    """The recording as nginx would have logged it with whole seconds, a duration and an ID."""
    calls = flowrig.read_traffic(har)
    calls = calls.assign(end=calls["time"] + pd.to_timedelta(calls["duration_s"].round(3), "s")).sort_values(
        "end"
    )
    lines = [
        f'192.0.2.7 - - [{call.end:%d/%b/%Y:%H:%M:%S} +0000] "POST /orders HTTP/1.1" '
        f'{499 if pd.isna(call.status) else call.status} 0 "-" "shop" '
        f"{call.duration_s:.3f} key-{call.request_id}\n"
        for call in calls.itertuples()
    ]
    har.with_suffix(".log").write_text("".join(lines))
    return har.with_suffix(".log")


@pytest.mark.parametrize("name", INCIDENTS)
@pytest.mark.parametrize("logged", [lambda har: har, to_the_second], ids=["precise", "seconds"])
def test_the_models_hold_the_truth_of_other_policies(record, name, logged):
    arrivals, target = INCIDENTS[name]
    target = {"latency": WORK} | target
    run, har = record(arrivals, target, actions=retrying(3, "1s"), timeout="2s")
    scenarios, slack = flowrig.fit(logged(har)).scenarios, 0.03 * run.summary["tokens"]
    for changes in ({"actions": retrying(0, "1s")}, {"actions": retrying(2, "9s")}, {"timeout": "15s"}):
        changes = {f"steps.send.{setting}": value for setting, value in changes.items()}
        truth = flowrig.run(run.scenario.replace(changes)).summary["errored"]
        lost = [
            [flowrig.run(each.replace(changes), seed=seed).summary["errored"] for seed in range(3)]
            for each in scenarios
        ]
        assert np.min(lost) - slack <= truth <= np.max(lost) + slack, changes
        if np.ptp(lost) < 5 * slack:  # near a tipping point only the range means anything
            assert np.median(lost[0]) == pytest.approx(truth, abs=2 * slack), changes


def test_the_range_allows_for_a_limit_that_hides_behind_a_partial_outage(record):
    target = {
        "latency": "0s",
        "outages": [{"from": "20s", "for": "20s", "share": "80%", "status": 503}],
        "rate_limit": {"rate": "13/s", "burst": 20, "status": 503, "first": True},
    }
    run, har = record(STEADY, target, actions=retrying(3, "3s"))
    truth = flowrig.run(run.scenario.replace({"steps.send.actions": retrying(0, "1s")})).summary["errored"]
    result = flowrig.replay(flowrig.read_traffic(har).assign(duration_s=np.nan), actions=retrying(0, "1s"))
    assert result.ranges["errored"][0] <= truth <= result.ranges["errored"][1]


def test_a_limit_that_answers_503_is_found_with_nothing_random_on_top(record):
    _, har = record(
        RUSH, {"latency": WORK, "rate_limit": BUCKET | {"status": 503}}, actions=retrying(3, "1s")
    )
    target = flowrig.fit(har).scenario.to_dict()["targets"]["service"]
    assert target["rate_limit"] == BUCKET | {"status": 503}
    assert (target["responses"], target.keys()) == ({200: "100%"}, {"latency", "responses", "rate_limit"})


def test_a_slowdown_whose_end_is_hidden_gets_a_range_that_holds_any_end(record):
    def incident(length):
        return {"latency": WORK, "capacity": 3, "slowdowns": [{"from": "20s", "for": length, "factor": 5}]}

    run, har = record(STEADY, incident("10s"), actions=retrying(3, "1s"), timeout="2s")
    result = flowrig.replay(har, actions=retrying(0, "1s"))
    low, high = result.ranges["errored"]
    for length in ("6s", "10s", "30s"):
        truth = record(STEADY, incident(length), timeout="2s")[0].summary["errored"]
        assert low - 5 <= truth <= high + 5
    assert "timeouts hide its end" in repr(result)
    write_har(run, har)  # the runs above took its place
    assert "cannot settle this" in repr(result)
    flow = run.scenario.replace({"steps.send.actions": retrying(0, "1s"), "expect": ["errored < 300"]})
    judged = flowrig.replay(har, scenario=flow)
    assert (judged.summary["errored"] < 300, judged.passed) == (True, False)


def test_timeouts_out_of_the_blue_may_or_may_not_yield_to_patience(record):
    run, har = record(STEADY, {"latency": WORK, "responses": {200: "95%", "timeout": "5%"}}, timeout="2s")
    low, high = flowrig.replay(har, timeout="30s").ranges["errored"]
    assert (low, high >= run.summary["errored"] > 10) == (0, True)


def test_one_slow_success_does_not_hide_the_timeout(log):
    rows = [(n, f"/orders/{n + 100}", *(("timeout", 2) if 300 < n < 400 else (200, 0.1))) for n in range(900)]
    step = flowrig.fit(log([*rows, (950, "/orders/99", 200, 2.4)])).scenario.to_dict()["steps"]["send"]
    assert step["timeout"] == "2s"


@pytest.mark.parametrize(
    "row",
    [
        {"retries": 5, "delays": ["0s", "1s", "2s", "4s", "8s"]},
        {"retries": 4, "delay": "1s", "backoff": 2.0, "jitter": "full"},
        {"retries": 3, "delay": "2s", "jitter": "30%"},
    ],
    ids=str,
)
def test_the_clients_waits_are_recovered(record, row):
    row = {"action": "retry", **row}
    _, har = record(
        STEADY, {"latency": WORK, "outages": [DOWN | {"for": "30s"}]}, actions={200: "success", 502: row}
    )
    found = flowrig.fit(har).scenario.to_dict()["steps"]["send"]["actions"][502]
    if "jitter" in row:
        assert pd.Timedelta(
            found.pop("delay").replace("s", "s ", 1).replace("ms ", "ms")
        ).total_seconds() == pytest.approx(int(row.pop("delay")[0]), rel=0.1)
    assert found == row


def as_a_server_logs_it(run, lingering):
    """A run with four workers at 200ms, from a server that sees a timeout only `lingering` seconds later."""
    calls = run.attempts.assign(began=(run.attempts["sent"] - run.start).dt.total_seconds())
    free, rows = [0.0] * 4, []
    for call in calls.itertuples():
        free = sorted([*free[1:], done := max(free[0], call.began) + 0.2])
        left = 2 + lingering * (call.action == "retry") if lingering is not None else np.inf
        took = round(done - call.began, 3)
        rows.append((round(call.began, 3), *((201, took) if took < left else (499, left)), call.token))
    return pd.DataFrame(rows, columns=["time_s", "status", "duration_s", "request_id"]).assign(url="/orders")


def test_a_client_that_closes_its_connection_only_when_it_retries(record):
    run, _ = record(RUSH, {"latency": "200ms", "capacity": 4}, actions=retrying(3, "3s"), timeout="2s")
    result = flowrig.replay(as_a_server_logs_it(run, 3), timeout="15s")
    for figure in ("tokens", "errored"):
        assert result.recorded.summary[figure] == pytest.approx(run.summary[figure], abs=2)
    assert result.ranges["errored"] == (0, 0)
    assert "waited 2s for an answer, and retried timeout up to 3 times, after 3s" in repr(result)


def test_a_server_that_never_sees_a_timeout_needs_it_stated(record):
    run, _ = record(RUSH, {"latency": "200ms", "capacity": 4}, actions=retrying(3, "1s"), timeout="2s")
    log = as_a_server_logs_it(run, None)
    with pytest.raises(flowrig.TrafficError, match="State its timeout with --recorded-timeout"):
        flowrig.replay(log, timeout="15s")
    result = flowrig.replay(log, timeout="15s", recorded_timeout="2s")
    assert result.recorded.summary["errored"] == pytest.approx(run.summary["errored"], abs=2)
    assert result.ranges["errored"] == (0, 0)


def test_twice_the_load_is_a_what_if_where_the_load_played_a_part(record):
    target = {"latency": "20ms", "rate_limit": BUCKET}
    truth, _ = record([each | {"size": 2} for each in RUSH], target)
    _, har = record(RUSH, target)
    assert flowrig.replay(har, scale=2).summary["errored"] == pytest.approx(
        truth.summary["errored"], rel=0.05
    )


def test_a_dead_backend_does_no_work_but_a_slow_502_may_have(log):
    def duplicates(duration):
        rows = [(n, f"/orders/{n + 100}", 201, 0.3) for n in range(30)]
        return flowrig.replay(
            log([*rows, (40, "/orders/7", 502, duration), (45, "/orders/7", 201, 0.3)])
        ).summary["duplicates"]

    assert (duplicates(0.001), duplicates(0.3)) == (0, 1)


def test_a_quick_retry_in_a_log_of_whole_seconds_follows_its_failure(tmp_path):
    line = '192.0.2.7 - - [01/Mar/2027:08:{:02}:{:02} +0000] "POST /orders/{} HTTP/1.1" {} 0 "-" "shop" {}\n'
    calls = [
        (n // 60, n % 60, n + 100, *each) for n in range(200) for each in [(503, "0.002"), (201, "0.400")]
    ]
    (tmp_path / "a.log").write_text("".join(line.format(*call) for call in calls))
    result = flowrig.replay(tmp_path / "a.log")
    assert (result.summary["tokens"], result.summary["errored"]) == (200, 0)
    assert result.attempts.groupby("token")["sent"].is_monotonic_increasing.all()


def test_429s_from_two_limits_at_once_are_refused(log):
    rows, used = [], {}
    for n in range(3000):
        moment, client = n / 50, n % 5 if 1000 < n < 2000 else 5 + n % 50
        window = (client, int((moment + client) // (2 + client)))
        used[window] = used.get(window, 0) + 1
        rows.append((moment, f"/orders/{n + 100}", 429 if used[window] > 3 * (2 + client) else 200, 0.01))
    with pytest.raises(flowrig.TrafficError, match="fit no single rate limit"):
        flowrig.replay(log(rows), actions=retrying(3, "1s"))


def test_speed_moves_a_models_outages_with_the_arrivals(record):
    _, har = record(
        STEADY, {"latency": WORK, "outages": [DOWN], "rate_limit": BUCKET}, actions=retrying(3, "1s")
    )
    (outage,) = flowrig.replay(har, timeout="5s", speed=2).scenario.targets["service"].outages
    assert (outage.from_.seconds, outage.for_.seconds) == pytest.approx((10, 6), abs=0.3)


def test_a_subject_is_a_scenario_or_the_models_of_a_recording(record, tmp_path):
    run, har = record(RUSH, {"latency": WORK, "capacity": 4}, actions=retrying(3, "1s"), timeout="2s")
    (tmp_path / "flow.txt").write_text(run.scenario.to_yaml())
    assert [
        len(scenarios_of(each)) for each in (run.scenario, run.scenario.to_dict(), tmp_path / "flow.txt")
    ] == [1, 1, 1]
    models = scenarios_of(har)
    assert models == scenarios_of(flowrig.fit(har))
    assert (len(models) > 1, models[0].targets["service"].capacity.servers) == (True, 4)
