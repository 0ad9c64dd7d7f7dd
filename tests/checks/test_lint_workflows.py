"""Lint on loops, blocks and policies. What it says of duplicates and of survival is checked by a run."""

import pytest

import flowrig

ROWS = {"200-299": "success", "400-599, timeout, connect_error": "error"}
SEND = {"type": "endpoint", "target": "erp", "actions": ROWS}
WAIT = {"type": "receive", "api_key": {"env": "UNSET_KEY"}}
RESEND = {
    "arrivals": {"at": ["0s"]},
    "steps": {"send": SEND | {"max_visits": 3}, "wait": WAIT | {"deadline": "10m", "on_deadline": "send"}},
    "targets": {"erp": {}},
}
KEYED = {"targets.erp.idempotent": {"header": "Idempotency-Key"}}


def changed(changes):
    return flowrig.load(RESEND).replace(changes)


def rules(scenario):
    return [each.rule for each in flowrig.lint(scenario).warnings]


@pytest.mark.parametrize(
    ("changes", "most_applied"),
    [
        ({}, 3),
        ({"steps.send.method": "PUT"}, 3),
        (KEYED, 3),
        (KEYED | {"steps.send.headers.idempotency-key": "o-{{token}}"}, 1),
        ({"targets.erp.idempotent": True}, 1),
        ({"steps.send.method": "GET"}, 1),
        ({"steps.send.repeatable": True}, 1),
        ({"steps.send.max_visits": 1}, 1),
        ({"steps.wait.on_deadline": "expire"}, 1),
    ],
)
def test_a_resend_loop_is_flagged_just_where_it_makes_duplicates(changes, most_applied):
    scenario = changed(changes)
    assert flowrig.run(scenario).summary["duplicates"] == most_applied - 1
    flagged = [each.figures["most_applied"] for each in flowrig.lint(scenario).warnings]
    assert flagged == ([most_applied] if most_applied > 1 else [])


def test_a_loop_that_only_a_refusal_takes_is_harmless():
    rows = {
        "200": "success",
        "503": {"action": "error", "to": "send"},
        "400-502, 504, timeout, connect_error": "error",
    }
    assert rules(changed({"steps.wait.on_deadline": "expire", "steps.send.actions": rows})) == []


def test_a_blocks_deadline_can_make_the_loop():
    block = {
        "type": "parallel",
        "branches": {"a": {"send": SEND, "wait": WAIT}},
        "deadline": "1h",
        "on_deadline": "both",
    }
    (finding,) = flowrig.lint(changed({"steps": {"both": block}})).warnings
    assert "again and again" in str(finding)


@pytest.mark.parametrize(("kept", "flagged"), [("1h", ["repeated-post"]), ("1d", [])])
def test_a_key_that_is_forgotten_before_the_restart(kept, flagged):
    changes = {
        "steps.wait.on_deadline": "expire",
        "steps.send.headers.Key": "{{token}}",
        "targets.erp": {
            "idempotent": {"header": "Key", "for": kept},
            "script": [{"status": 504, "applied": True}, 200],
        },
        "restart": {"every": "2h"},
    }
    assert rules(changed(changes)) == flagged
    assert flowrig.run(changed(changes)).summary["duplicates"] == len(flagged)


@pytest.mark.parametrize(
    ("changes", "kept", "flagged"),
    [
        ({}, "15m", True),  # the third visit comes 20 minutes after the first
        ({}, "30m", False),
        ({"steps.send.max_visits": None, "steps.wait.max_visits": 2}, "15m", True),
        ({"steps.send.max_visits": None, "steps.wait.max_visits": 2}, "30m", False),
        ({"job_queue": {"every": "1h", "first_try": "next_run"}}, "30m", True),
        ({"steps.send.max_visits": None, "until": "3d"}, "2d", True),
    ],
)
def test_a_key_that_is_forgotten_within_a_loop(changes, kept, flagged):
    keyed = {"steps.send.headers.Key": "{{token}}", "targets.erp.idempotent": {"header": "Key", "for": kept}}
    scenario = changed(keyed | changes)
    assert (rules(scenario), flowrig.run(scenario).summary["duplicates"] > 0) == (
        ["repeated-post"] * flagged,
        flagged,
    )


@pytest.mark.parametrize(("gap", "flagged"), [(None, False), ("10m", True)])
def test_a_key_that_is_forgotten_while_paced_restarts_take_their_turns(gap, flagged):
    erp = {"idempotent": {"for": "1h"}, "script": [{"status": 504, "applied": True}, 200]}
    restart = {"every": "1m", "batch_size": 2, "gap": gap}
    scenario = changed({"steps": {"send": SEND}, "arrivals.size": 40, "targets.erp": erp, "restart": restart})
    assert (rules(scenario), flowrig.run(scenario).summary["duplicates"] > 0) == (
        ["repeated-post"] * flagged,
        flagged,
    )


@pytest.mark.parametrize(("route", "flagged"), [("expire", ["outage"]), ("end", [])])
def test_a_blocks_deadline_can_pass_during_an_outage(route, flagged):
    send = SEND | {
        "actions": {
            "200": "success",
            "400-599, timeout, connect_error": {"action": "retry", "retries": 99, "delay": "1m"},
        }
    }
    block = {"type": "parallel", "branches": {"a": {"send": send}}, "deadline": "5m", "on_deadline": route}
    scenario = changed(
        {"steps": {"both": block}, "targets.erp": {"idempotent": True, "outages": [{"for": "10m"}]}}
    )
    assert "the deadline of both, 5m, can pass" in str(flowrig.lint(scenario))
    assert (rules(scenario), flowrig.run(scenario).summary["expired"]) == (flagged, len(flagged))


@pytest.mark.parametrize(
    ("key", "flagged"), [("k", True), ("{{token}}", True), ("{{token}}-{{index}}", False)]
)
def test_a_key_that_requests_share(key, flagged):
    loop = {"type": "for_each", "count": 2, "steps": {"send": SEND | {"headers": {"Idempotency-Key": key}}}}
    assert rules(changed({"steps": {"lines": loop}} | KEYED)) == ["shared-key"] * flagged


def test_a_breaker_needs_a_row_for_its_own_fault():
    changes = {"steps": {"send": SEND | {"breaker": {"failures": 3, "open": "1m"}}}}
    assert "no row matches circuit_open" in str(flowrig.lint(changed(changes)).warnings[0])
    assert rules(changed(changes).replace({"steps.send.actions.circuit_open": "error"})) == []


def test_an_error_that_a_route_handles_is_only_a_note():
    send = SEND | {"actions": {"200": "success"}, "on_error": "expire"}
    assert rules(changed({"steps": {"send": send}, "targets.erp.outages": [{"for": "1h"}]})) == []


@pytest.mark.parametrize(
    ("block", "other", "flagged"),
    [
        ({}, {"type": "delay", "duration": "1h"}, ["no-deadline"]),
        ({"deadline": "1d"}, WAIT, []),
        ({"wait_for": "first"}, {"type": "delay", "duration": "1h"}, []),
        ({"wait_for": "first"}, WAIT, ["no-deadline"] * 2),
    ],
)
def test_a_block_can_end_a_wait(block, other, flagged):
    race = {"type": "parallel", "branches": {"a": {"wait": WAIT}, "b": {"other": other}}}
    assert rules(changed({"steps": {"race": race | block}})) == flagged


@pytest.mark.parametrize(
    ("pause", "buffer", "is_early"), [("0s", None, False), ("5m", None, True), ("5m", "5m", False)]
)
def test_a_callback_that_another_branch_triggers(pause, buffer, is_early):
    wait = WAIT | {"deadline": "1h", "buffer": buffer, "callbacks": [{"from": "send", "after": "1m"}]}
    branches = {"a": {"send": SEND}, "b": {"pause": {"type": "delay", "duration": pause}, "wait": wait}}
    scenario = changed({"steps": {"both": {"type": "parallel", "branches": branches}}})
    assert (rules(scenario), flowrig.run(scenario).summary["expired"]) == (
        ["early-callback"] * is_early,
        is_early,
    )


@pytest.mark.parametrize(
    ("step", "target", "status", "bounds"),
    [
        ({}, {}, 503, (14, 14)),
        ({"total_timeout": "12s"}, {}, 503, (4, 12)),
        ({}, {"gateway_timeout": "3s"}, "stall", (26, 26)),
    ],
)
def test_survival_with_delays_a_total_timeout_and_a_gateway(step, target, status, bounds):
    rows = {"200": "success", "503, 504": {"action": "retry", "delays": ["2s", "4s", "8s"]}}

    def lasting(length):
        erp = target | {"outages": [{"for": f"{length}s", "status": status}]}
        return changed({"steps": {"send": SEND | {"actions": rows} | step}, "targets.erp": erp})

    (figures,) = (each.figures for each in flowrig.lint(lasting(1)) if "outage_s" in each.figures)
    assert (figures["least_s"], figures["most_s"]) == pytest.approx(bounds)
    errored = [
        flowrig.run(lasting(length)).summary["errored"] for length in (bounds[0] - 0.01, bounds[1] + 0.01)
    ]
    assert errored == [0, 1]


def test_a_drawn_outage_may_be_too_long():
    outage = {"from": {"uniform": ["0s", "1h"]}, "for": {"uniform": ["1m", "10m"]}}
    scenario = changed(
        {"steps": {"send": {"type": "endpoint", "target": "erp"}}, "targets.erp.outages": [outage]}
    )
    (found,) = (str(each) for each in flowrig.lint(scenario).warnings if each.rule == "outage")
    assert ("1m to 10m of 503" in found, "may be given up" in found) == (True, True)
