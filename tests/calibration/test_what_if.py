"""Each recording is made from a known service, so what another table would have done is known too."""

import random

import pytest

import flowrig

RETRY = "{action: retry, retries: 5}"


def retrying(retries, delay):
    return {"200-299": "success", "429-599": {"action": "retry", "retries": retries, "delay": f"{delay}s"}}


def down(begin, end, otherwise=lambda number: 200):
    return lambda moment, number: 503 if begin <= moment < end else otherwise(number)


def figures(result):
    return {name: result.summary[name] for name in ("tokens", "completed", "calls")}


@pytest.mark.parametrize(("retries", "delay"), [(0, 0), (2, 10), (3, 60), (20, 45)])
def test_an_outage_among_steady_404s(log, client, retries, delay):
    moments, answer = range(0, 3000, 2), down(600, 1000, lambda number: 404 if number % 50 == 7 else 200)
    truth = client(moments, answer, retries, delay)
    result = flowrig.replay(log(client(moments, answer, 2)), actions=retrying(retries, delay))
    assert result.summary["calls"] == len(truth)
    # Which of the outage's 200 messages would have got a 404 is not in the recording; 2% of them would.
    assert result.summary["completed"] == pytest.approx(sum(row[2] == 200 for row in truth), abs=6)


def test_a_partial_outage_is_chance_and_not_a_set_of_doomed_messages(log, client):
    chance = random.Random(2)
    rows = client(
        range(3000), lambda moment, _: 503 if 1000 <= moment < 2000 and chance.random() < 0.75 else 200, 4, 1
    )
    result = flowrig.replay(log(rows), actions=retrying(8, 1))
    assert result.summary["errored"] == pytest.approx(1000 * 0.75**9, rel=0.3)
    assert "Failing from" in repr(result)


def test_a_job_queue_run_that_lands_on_a_lone_failure_is_no_outage(log, client):
    rows = client(
        range(0, 3000, 2), down(600, 658, lambda number: 500 if number in (7, 90, 330, 811) else 200)
    )
    result = flowrig.replay(
        log(rows), actions={"200": "success", "503": {"action": "reschedule", "retries": 1}}
    )
    retries = result.attempts[result.attempts["attempt"] == 2]
    assert len(retries) == 29
    assert (retries["status"] == 500).sum() <= 4  # all come at 660s, when one call got a 500


@pytest.mark.parametrize("probe_every", [1, 7, 100])
def test_a_healthy_path_does_not_cure_one_that_is_down(log, client, probe_every):
    probes = [(moment + 0.5, "/health", 200) for moment in range(0, 3000, probe_every)]
    moments, answer = range(0, 3000, 5), down(600, 1200)
    result = flowrig.replay(log(client(moments, answer) + probes), actions=retrying(10, 31))
    assert result.summary["calls"] == len(client(moments, answer, 10, 31)) + len(probes)


def test_a_path_that_is_down_does_not_take_another_with_it(log, client):
    orders = client(range(0, 3000, 2), down(600, 1200))
    invoices = client(range(1, 3000, 20), lambda _, number: 500 if number == 40 else 200, path="/invoices")
    result = flowrig.replay(
        log(orders + invoices), actions={"200": "success", "500": retrying(1, 3)["429-599"]}
    )
    assert result.attempts.query("attempt == 2")["status"].tolist() == [200]


def test_a_lone_failure_among_sparse_calls_does_not_last_until_the_next(log, client):
    rows = client(range(0, 86_400, 3600), lambda _, number: 503 if number in (9, 23) else 200)
    assert flowrig.replay(log(rows), actions=retrying(3, 5)).summary["errored"] == 0


def test_a_guess_in_a_silence_is_owned_up_to(log, client):
    result = flowrig.replay(
        log(client(range(0, 86_400, 3600), down(7200, 7300), 2)), actions=retrying(1, 600)
    )
    assert "silent on when an outage ended: 1 answer guessed" in repr(result)


@pytest.mark.parametrize(("outage_ends", "errored"), [(9999, 50), (580, 0)])
def test_after_the_end_the_service_stays_as_it_was(log, client, outage_ends, errored):
    result = flowrig.replay(log(client(range(0, 600, 2), down(500, outage_ends))), actions=retrying(2, 600))
    assert result.summary["errored"] == errored
    assert result.ranges["errored"] == (0, errored)  # an outage that outlasts the log may end at any time
    assert "The recording ends before" in repr(result)


def test_a_message_that_always_fails_is_not_cured(log, client):
    rows = client(range(2000), lambda _, number: 500 if number % 50 == 7 else 200, retries=2)
    assert flowrig.replay(log(rows), actions=retrying(8, 30)).summary["errored"] == 40


def test_random_failures_go_on_at_their_rate(log, client):
    chance = random.Random(1)
    rows = client(range(5000), lambda *_: 500 if chance.random() < 0.3 else 200, retries=1)
    result = flowrig.replay(log(rows), actions=retrying(2, 33))
    assert result.summary["errored"] == pytest.approx(5000 * 0.3**3, rel=0.25)


def test_the_recorded_table_gives_the_recording_whatever_the_jitter(record):
    row = {"action": "retry", "retries": 3, "delay": "4s", "backoff": 2, "jitter": "full"}
    actions = {"200": "success", "429-599": row, "timeout": row}
    target = {
        "latency": {"lognormal": {"median": "200ms", "p95": "1s"}},
        "responses": {200: "92%", 404: "2%", 500: "5%", "timeout": "1%"},
        "outages": [{"from": "10m", "for": "5m"}],
    }
    run, har = record({"poisson": "1/s", "for": "30m"}, target, actions=actions, timeout="8s")
    result = flowrig.replay(har, actions=actions, seed=5)
    assert figures(result.recorded) == figures(run)
    assert figures(result) == pytest.approx(figures(run), rel=0.01)


def test_a_shorter_timeout_cuts_slow_calls_off(log, times):
    result = flowrig.replay(log([(0, "/a", 200, 1), (5, "/b", 200, 150), (9, "/c", 499, 3)]), timeout="10s")
    assert result.attempts["fault"].fillna("").tolist() == ["", "timeout", "timeout"]
    assert times(result, "attempts", "finished") == [1, 15, 19]


def test_one_client_and_one_url_is_not_one_message(log, client):
    rows = [(at, "/orders", status) for at, _, status in client(range(0, 3000, 3), down(600, 1200), 2)]
    with pytest.raises(flowrig.TrafficError, match="cannot tell retries from new messages"):
        flowrig.replay(log(rows), actions=retrying(30, 30))
    result = flowrig.replay(log(rows), actions=retrying(30, 30), recorded_actions=retrying(2, 10))
    assert result.summary["tokens"] == pytest.approx(1000, rel=0.02)
    assert result.recorded.summary["errored"] == pytest.approx(194, rel=0.1)
    assert "estimate" in repr(result)


def test_a_stated_policy_whose_retries_are_not_in_the_log_is_refused(log):
    rows = [(moment, "/orders", 503 if 600 < moment < 1200 else 200) for moment in range(0, 3000, 10)]
    with pytest.raises(flowrig.TrafficError, match="retries that the log does not show"):
        flowrig.replay(log(rows), actions=retrying(30, 30), recorded_actions=retrying(3, 1))


def test_a_step_brings_its_job_queue_and_restarts(log, client, scenario_file):
    scenario = scenario_file("""
        arrivals: {name: web, every: 1s, count: 5}
        steps:
          submit: {type: endpoint, target: erp, actions: {200: success}, body: "{{q_ok}}"}
          approve: {type: receive, items: {q_ok: {type: string}}, deadline: 1h}
        targets: {erp: {responses: {500: 100%}}}
        restart: {every: 20m}
        expect: [submit.errored == 0, web.errored == 0, expired > 0]
    """)
    result = flowrig.replay(log(client(range(0, 3000, 10), down(600, 900))), scenario=scenario)
    assert result.side_by_side.loc["errored"].tolist() == [30, 0]
    assert (result.summary["batches"], len(result.verdicts), result.passed) == (1, 1, True)
    assert "Down from 00:10:00 UTC for 5m" in repr(result)


def recorded_target(simulate, arrivals, recorded, more=""):
    return simulate(f"""
        arrivals: {arrivals}
        steps:
          send: {{type: endpoint, target: erp, actions: {{2xx: success, 429: {RETRY}}}}}
        targets: {{erp: {{recorded: {recorded}, {more}}}}}
    """).attempts


def test_other_arrivals_meet_the_service_as_it_was_then(log, simulate):
    log([(0, "/a", 200, 1), (60, "/b", 503, 2), (120, "/c", 201, 3)])
    calls = recorded_target(simulate, "{at: [10s, 60s, 119s, 500s]}", "{file: log.csv, by: time}")
    assert calls["status"].tolist() == [200, 503, 503, 201]
    assert (calls["finished"] - calls["sent"]).dt.total_seconds().tolist() == [1, 2, 2, 3]


def test_by_attempt_takes_the_messages_in_turn(log, simulate):
    log([(0, "/a", 429), (1, "/a", 200), (2, "/b", 404)])
    calls = recorded_target(simulate, "{every: 1h, count: 3}", "{file: log.csv, by: attempt}")
    assert calls["status"].tolist() == [429, 200, 404, 429, 200]


def test_a_target_keeps_step_with_a_source_that_is_filtered_shifted_and_sped_up(log, simulate):
    log([(0, "/a", 200), (60, "/b", 503), (120, "/b", 201)])
    source = "{file: log.csv, path: /b, from: 1h, speed: 2}"
    assert recorded_target(simulate, source, "{file: log.csv, fold: 0s}")["status"].tolist() == [503, 201]


def test_a_limit_can_be_laid_over_a_recording(log, simulate):
    log([(0, "/a", 201)])
    calls = recorded_target(
        simulate, "{at: [1s], size: 2}", "{file: log.csv}", "rate_limit: {limit: 1, per: 1m}"
    )
    assert calls["status"].tolist() == [201] + [429] * 6


@pytest.mark.parametrize(
    ("recorded", "more", "message"),
    [
        ("{file: trace.yaml, by: time}", "", r"case.yaml:4: targets.erp.recorded.by: .* by: attempt"),
        ("{file: trace.yaml, path: /b}", "", "case.yaml:4: targets.erp.recorded: .* passes the filters"),
        ("{file: trace.yaml}", "script: [200]", "script and recorded do not go together"),
        ("{file: 'https://example.com/a.har'}", "", "must be a local file"),
    ],
)
def test_mistakes_name_their_line(scenario_file, simulate, recorded, more, message):
    scenario_file("interactions:\n- {request: {uri: /a}, response: {status_code: 200}}", "trace.yaml")
    with pytest.raises(flowrig.ScenarioError, match=message):
        recorded_target(simulate, "{at: [0s]}", recorded, more)


@pytest.mark.parametrize(
    "limit",
    [
        {"limit": 50, "per": "1m"},
        {"limit": 37, "per": "45s", "offset": "17s"},
        {"limit": 9, "per": "10s", "sliding": True},
        {"rate": "45/m", "burst": 10},
    ],
    ids=str,
)
@pytest.mark.parametrize(("retries", "delay"), [(0, 1), (8, 30)])
def test_an_evident_rate_limit_reacts_to_the_what_ifs_load(record, limit, retries, delay):
    arrivals = {"poisson": "1/s", "for": "18m"}
    target = {"latency": "80ms", "rate_limit": limit, "outages": [{"from": "10m", "for": "3m"}]}
    truth, _ = record(arrivals, target, actions=retrying(retries, delay))
    _, har = record(arrivals, target, actions=retrying(2, 3))
    result = flowrig.replay(har, actions=retrying(retries, delay))
    assert figures(result) == pytest.approx(figures(truth), rel=0.03)
    in_outage = [(each.attempts["status"] == 503).sum() for each in (result, truth)]
    assert in_outage[0] == pytest.approx(in_outage[1], rel=0.05)
    assert "Rate-limited to" in repr(result)


def test_one_period_of_429s_is_no_proof_of_a_limit(log, client):
    rows = client(range(90), lambda moment, _: 429 if 30 <= moment < 60 else 200)
    result = flowrig.replay(log(rows), actions=retrying(1, 30))
    assert (result.summary["completed"], result.summary["calls"]) == (90, 120)


def test_a_message_keeps_its_own_final_answer_behind_an_answer_that_is_passed_over(log, simulate):
    log([(0, "/a", 429), (1, "/a", 404), (2, "/b", 201), (3, "/c", 429)])
    calls = recorded_target(simulate, "{file: log.csv, fold: 1m}", "{file: log.csv, without: [429]}")
    assert calls["status"].tolist()[:2] == [404, 201]
    assert len(calls) == 3


@pytest.mark.parametrize(
    ("recorded", "message"),
    [("by: attempt, without: [429]", "goes with by: time"), ("without: [429, 200]", "has no other answer")],
)
def test_without_needs_times_and_another_answer(log, simulate, recorded, message):
    log([(0, "/a", 429), (1, "/a", 200)])
    with pytest.raises(flowrig.ScenarioError, match=message):
        recorded_target(simulate, "{at: [0s]}", f"{{file: log.csv, {recorded}}}")


def test_a_message_that_fails_again_after_each_restart_counts_once_in_a_note(log):
    rows = [(second, f"/orders/{second + 100}", 422 if second < 3 else 201) for second in range(8)]
    step = {"type": "endpoint", "target": "erp", "actions": {"200-299": "success"}}
    scenario = {"arrivals": {"at": ["0s"]}, "steps": {"send": step}, "targets": {"erp": {}}}
    result = flowrig.replay(log(rows), scenario=scenario | {"restart": {"every": "1h", "max_restarts": 2}})
    assert result.summary["calls"] == 5 + 3 * 3
    assert "The table has no row for 422, which put 3 messages in error." in result.notes


@pytest.mark.parametrize(("methods", "duplicates"), [(["GET", "HEAD"], 0), (["GET", "GET", "PATCH"], 1)])
def test_a_repeated_read_is_no_duplicate_in_a_recording_of_reads(tmp_path, methods, duplicates):
    rows = [f"{at},{method},/orders/{at},200" for at, method in enumerate(methods)]
    rows.insert(-1, f"{len(methods) - 1.5},{methods[-1]},/orders/{len(methods) - 1},504")
    (tmp_path / "log.csv").write_text("\n".join(["time_s,method,url,status", *rows]))
    assert flowrig.replay(tmp_path / "log.csv").summary["duplicates"] == duplicates
