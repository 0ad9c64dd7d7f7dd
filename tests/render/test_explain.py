import pytest

import flowrig


def story(result):
    """Without the dates."""
    headline, *lines = result.explain(1).splitlines()
    return [headline, *(" ".join(line[11:19].split() + line[23:].split()) for line in lines)]


def test_each_call_names_its_row_and_count(simulate):
    result = simulate("""
        arrivals: {at: [0s]}
        steps: {send: {type: endpoint, target: erp}}
        targets: {erp: {script: [429, {status: 504, applied: true}, 429, 500]}}
        restart: {every: 1h, max_restarts: 1}
    """)
    assert story(result) == [
        "Token 1 (arrivals): errored at send after 1h.",
        "00:00:00 arrives",
        "00:00:00 send call 1 to erp",
        "00:00:00 send 429 -> retry 1 of 5 (row 429)",
        "00:00:05 send call 2 to erp, after 5s of delay",
        "00:00:05 send 504 (yet the target does the work) -> reschedule 1 of 5 (row 502-504)",
        "00:01:00 send call 3 to erp, after 55s waiting for the job queue",
        "00:01:00 send 429 -> retry 1 of 5 (row 429)",
        "00:01:05 send call 4 to erp, after 5s of delay",
        "00:01:05 send 500 -> error: no row matches it",
        "01:00:00 send is restarted in batch 1, with fresh counts",
        "01:00:00 send call 5 to erp",
        "01:00:00 send 500 -> error: no row matches it",
        "01:00:00 send stays errored: it has used up max_restarts: 1",
    ]


def test_callbacks_deadlines_and_branches_name_their_rules(simulate):
    result = simulate("""
        arrivals: {at: [0s]}
        steps:
          work: {type: delay, duration: 5s, max_visits: 2}
          wait:
            type: receive
            items: {q_ok: string}
            deadline: 1m
            on_deadline: work
            next: [{if: {q_ok: no}, to: work}]
            callbacks: [{from: arrived}, {from: arrived, after: 80s, form: {q_ok: no}}]
    """)
    assert story(result) == [
        "Token 1 (arrivals): expired at work after 1m 20s.",
        "00:00:00 arrives",
        "00:00:00 work takes 5s",
        "00:00:00 wait callback refused with 400: early, it came before the token",
        "00:00:05 work goes to wait",
        "00:00:05 wait waits for a request; deadline 2027-01-04 00:01:05",
        "00:01:05 wait misses its deadline",
        "00:01:05 wait goes to work (on_deadline)",
        "00:01:05 work takes 5s",
        "00:01:10 work goes to wait",
        "00:01:10 wait waits for a request; deadline 2027-01-04 00:02:10",
        "00:01:20 wait callback accepted",
        "00:01:20 wait goes to work (next: q_ok is no)",
        "00:01:20 work has used up max_visits: 2, and expires (on_max_visits)",
    ]


def test_a_save_is_told_before_the_acceptance_of_the_same_instant(simulate):
    result = simulate("""
        arrivals: {at: [0s]}
        steps: {wait: {type: receive, callbacks: [{form: {saveOnly: true}}, {}, {}]}}
    """)
    assert [line.split()[2:4] for line in story(result)[3:]] == [
        ["callback", "saved"],
        ["callback", "accepted"],
        ["completes"],
        ["callback", "refused"],
    ]


@pytest.mark.parametrize("token", [0, 2, "1", 1.5])
def test_an_unknown_token(simulate, token):
    with pytest.raises(flowrig.ResultError, match="this run has 1, numbered from 1"):
        simulate("arrivals: {at: [0s]}\nsteps: {wait: receive}").explain(token)
