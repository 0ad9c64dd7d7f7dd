"""Routes by answer, total timeouts, breakers, turns, buffers and repeats, each worked out on paper."""

import pytest

import flowrig

RETRYING = "actions: {200: success, 503: {action: retry, retries: 9, delay: 10s}}"


@pytest.mark.parametrize(
    ("answer", "reached"), [(200, "usual"), (202, "later"), (409, "clash"), (503, "worn_out"), (418, "other")]
)
def test_a_rows_own_route_comes_before_on_error(simulate, answer, reached):
    ends = "\n".join(
        f"          {name}: {{type: end}}" for name in ("usual", "later", "clash", "worn_out", "other")
    )
    result = simulate(f"""
        arrivals: {{at: [0s]}}
        targets: {{api: {{script: [{answer}]}}}}
        steps:
          call:
            type: endpoint
            target: api
            on_error: other
            actions:
              200: success
              202: {{action: success, to: later}}
              409: {{action: error, to: clash}}
              503: {{action: reschedule, retries: 1, to: worn_out}}\n{ends}
    """)
    assert result.tokens[["outcome", "step"]].to_numpy().tolist() == [["completed", reached]]


@pytest.mark.parametrize(
    ("total", "finished", "last"),
    [("13s", [2, 13], "timeout"), ("14s", [2, 14], "timeout"), ("20s", [2, 14], "")],
)
def test_a_total_timeout_ends_a_call_or_a_wait(calling, times, total, finished, last):
    result = calling("latency: 2s, script: [503]", f"total_timeout: {total}, {RETRYING}")
    assert times(result, "attempts", "finished") == finished
    assert result.attempts["fault"].fillna("").iloc[-1] == last
    assert (result.deliveries["error"].item(), result.tokens["duration_s"].item()) == (
        "total_timeout",
        int(total[:-1]),
    )


def test_a_total_timeout_counts_from_the_first_call_and_afresh_after_a_restart(calling, times):
    more = "job_queue: {first_try: next_run}\nrestart: {every: 10m, max_restarts: 1}"
    result = calling("script: [timeout]", "total_timeout: 5s", more=more)
    assert times(result, "deliveries", "ended") == [65, 610]  # runs begin at 60s, and at 65s + 9 minutes


def test_a_breaker_stops_calls_and_a_failed_probe_opens_it_again(calling, times):
    step = "breaker: {failures: 2, open: 25s}, actions: {200: success}"
    result = calling("outages: [{for: 45s}]", step, "every: 10s, count: 9")
    stopped = (result.attempts["fault"] == "circuit_open").tolist()
    assert stopped == [False, False, True, True, False, True, True, False, False]
    assert (result.summary["calls"], result.timeline("1h")["calls"].item()) == (5, 5)
    assert result.episodes["kind"].tolist() == ["outage", "breaker_open", "breaker_open"]
    assert times(result, "episodes", "ended") == [45, 35, 65]


def test_a_row_can_wait_for_the_breaker(calling, times):
    rows = '{200: success, "503, circuit_open": {action: retry, retries: 9, delay: 20s}}'
    result = calling("script: [503, 200]", f"breaker: {{failures: 1, open: 50s}}, actions: {rows}")
    assert (times(result, "tokens", "finished"), result.summary["calls"]) == ([60], 2)


def test_a_crowd_behind_an_open_breaker_does_not_recurse(calling):
    step = "concurrency: 1, breaker: {failures: 1, open: 1h}"
    result = calling("script: [500]", step, "at: [0s], size: 3000", "job_queue: {workers: 1}")
    assert (result.summary["calls"], result.summary["errored"]) == (1, 3000)


def test_a_message_keeps_its_turn_while_it_is_rescheduled(calling, times):
    result = calling("outages: [{for: 1s}]", "concurrency: 1", "at: [0s, 5s]")
    assert times(result, "attempts", "sent") == [0, 60, 60]


def test_an_error_lets_the_next_of_its_group_go(simulate, times):
    result = simulate("""
        arrivals: [{at: [0s, 1s], data: {q_shop: a}}, {at: [2s], data: {q_shop: b}}]
        steps: {call: {type: endpoint, target: api, order_by: q_shop}}
        targets: {api: {latency: 10s, script: [500]}}
    """)
    assert times(result, "tokens", "finished") == [10, 20, 12]


@pytest.mark.parametrize(
    ("buffer", "form", "reason", "outcome"),
    [
        ("9s1us", "{q_n: 1}", "buffered", "completed"),
        ("9s", "{q_n: 1}", "buffered", "expired"),
        ("1h", "{q_n: x}", "invalid", "expired"),
        ("1h", "{q_n: 1, saveOnly: true}", "buffered", "expired"),
    ],
)
def test_a_buffer_holds_a_valid_early_request(simulate, buffer, form, reason, outcome):
    result = simulate(f"""
        arrivals: {{at: [0s]}}
        steps:
          work: {{type: delay, duration: 10s}}
          wait:
            type: receive
            buffer: {buffer}
            deadline: 1m
            items: {{q_n: numeric}}
            next: [{{if: {{q_n: 1}}, to: end}}, {{to: wait}}]
            callbacks: [{{from: arrived, after: 1s, form: {form}}}]
    """)
    assert (result.callbacks["reason"].item(), result.tokens["outcome"].item()) == (reason, outcome)


@pytest.mark.parametrize(
    ("step", "target", "duplicates"),
    [
        ("", "", 2),
        ("repeatable: true", "", 0),
        ("method: GET", "", 0),
        ("method: GET, repeatable: false", "", 2),
        ("", "idempotent: true", 0),
        ('headers: {idempotency-key: "{{token}}"}', "idempotent: {header: Idempotency-Key}", 0),
        ("", "idempotent: {header: Idempotency-Key}", 2),
        ('headers: {K: "{{token}}"}', "idempotent: {header: K, for: 2h}", 1),
    ],
)
def test_sending_again_after_a_deadline_is_a_duplicate(simulate, step, target, duplicates):
    result = simulate(f"""
        arrivals: {{at: [0s]}}
        steps:
          call: {{type: endpoint, target: api, max_visits: 3, {step}}}
          wait: {{type: receive, deadline: 1h, on_deadline: call}}
        targets: {{api: {{{target}}}}}
    """)
    assert result.summary["duplicates"] == result.attempts["duplicate"].sum() == duplicates
    assert (result.tokens["step"].item(), result.summary_of("call")["expired"]) == ("call", 1)


def test_one_key_for_every_token_is_told(calling):
    result = calling("idempotent: {header: K}", 'headers: {K: "k{{title}}"}', "at: [0s, 1s]")
    assert result.attempts["applied"].tolist() == [True, False]
    assert "had the same K" in result.warnings[0]


@pytest.mark.parametrize(("script", "count"), [("{status: 504, applied: true}, 400", 1), ("504, 400", 0)])
def test_errored_but_applied_looks_at_every_call_of_the_request(calling, script, count):
    summary = calling(f"script: [{script}]").summary
    assert (summary["errored"], summary["errored_but_applied"]) == (1, count)


@pytest.mark.parametrize(
    ("step", "more", "said"),
    [
        (
            "actions: {200: success, 503: {action: retry, retries: 1000000000, delay: 1s}}",
            "",
            "500,000 visits",
        ),
        ("actions: {200: success}", "restart: {every: 1s, max_restarts: 1000000000}", "50,000 restarts"),
    ],
)
def test_one_token_cannot_go_on_for_ever(calling, step, more, said):
    with pytest.raises(flowrig.ScenarioError, match=f"token 1 is past the limit of {said}"):
        calling("script: [503]", step, more=more)


def test_a_long_chain_of_on_max_visits_does_not_recurse():
    steps = {
        f"s{n}": {"type": "delay", "duration": "1s", "max_visits": 1, "on_max_visits": f"s{n + 1}"}
        for n in range(900)
    }
    steps["s899"] |= {"next": "s0", "on_max_visits": "expire"}
    result = flowrig.run({"arrivals": {"at": ["0s"]}, "steps": steps})
    assert result.tokens[["outcome", "step", "duration_s"]].to_numpy().tolist() == [["expired", "s899", 900]]
