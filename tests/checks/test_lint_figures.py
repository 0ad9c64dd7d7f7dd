"""Each figure that lint gives, against a simulation that reaches it and one that cannot pass it."""

from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import flowrig

TICK = 1e-6


def after(seconds):
    return timedelta(seconds=seconds)


def sending(rows, target, at=(0,), step=None, **more):
    send = {"type": "endpoint", "target": "erp", "actions": {200: "success", **rows}, **(step or {})}
    arrivals = {"at": [after(moment) for moment in at]}
    return {"arrivals": arrivals, "steps": {"send": send}, "targets": {"erp": target}, **more}


def retry(retries, delay, **more):
    return {"action": "retry", "retries": retries, "delay": delay, **more}


def reschedule(retries):
    return {"action": "reschedule", "retries": retries}


def finding(scenario, rule):
    """The last of its rule: an outage's own comes after those of the rows."""
    return [each for each in flowrig.lint(scenario) if each.rule == rule][-1]


def in_outage(rows, outage, length, begins=0, latency="0s", **more):
    outages = [{"from": after(begins), "for": after(length), **outage}]
    return sending(rows, {"latency": latency, "outages": outages}, [begins], **more)


def survives(scenario):
    return flowrig.run(scenario).summary["completed"] == 1


@pytest.mark.parametrize(
    ("rows", "outage", "more", "seconds"),
    [
        ({503: retry(5, "5s")}, {}, {}, 25),
        ({503: retry(5, "5s")}, {}, {"latency": "1s"}, 30),
        ({503: retry(5, "5s")}, {"latency": "2s"}, {"latency": "1s"}, 35),
        ({503: retry(4, "1s", backoff=2, max_delay="5s")}, {}, {}, 1 + 2 + 4 + 5),
        ({503: retry(2, "1s", retry_after=True)}, {"retry_after": "30s"}, {}, 60),
        ({503: retry(20_000, "1ms")}, {}, {}, 20),
        ({"timeout": retry(2, "5s")}, {"status": "timeout"}, {}, 210),
        ({"timeout": retry(2, "5s")}, {"latency": "3m"}, {}, 210),
        ({"timeout": retry(1, "5s")}, {"status": "stall"}, {"latency": "1s"}, 204 - TICK),
        ({}, {"status": "stall"}, {}, 100 - TICK),
        ({503: reschedule(5)}, {}, {"begins": 60, "platform": "business-central"}, 300),
    ],
)
def test_a_table_survives_exactly_so_long(rows, outage, more, seconds):
    figures = finding(in_outage(rows, outage, 1, **more), "outage").figures
    assert (figures["least_s"], figures["most_s"]) == pytest.approx((seconds, seconds), abs=TICK / 10)
    for length, is_survived in [(seconds, True), (seconds + TICK, False)]:
        scenario = in_outage(rows, outage, length, **more)
        assert survives(scenario) == is_survived
        assert finding(scenario, "outage").level == ("note" if is_survived else "warning")


@pytest.mark.parametrize(("begins", "figure", "seconds"), [(60, "least_s", 240), (0, "most_s", 300)])
def test_reschedules_last_longer_the_further_off_the_next_run_is(begins, figure, seconds):
    rows = {503: reschedule(5)}
    assert finding(in_outage(rows, {}, 1), "outage").figures[figure] == seconds
    assert survives(in_outage(rows, {}, seconds, begins))
    assert not survives(in_outage(rows, {}, seconds + TICK, begins))


@settings(max_examples=40)
@given(
    row=st.builds(reschedule, st.integers(2, 6))
    | st.builds(
        retry,
        st.integers(1, 6),
        st.sampled_from(["1s", "20s"]),
        backoff=st.sampled_from([1, 2.5]),
        jitter=st.sampled_from([None, "full", "equal", "decorrelated"]),
    ),
    latency=st.sampled_from(["1s", {"uniform": ["1s", "9s"]}, {"samples": ["2s", "3s"]}]),
    begins=st.integers(0, 130),
    seed=st.integers(0, 99),
)
def test_survival_lies_within_its_bounds(row, latency, begins, seed):
    def lasting(length):
        return in_outage({503: row}, {}, length, begins, latency, seed=seed)

    figures = finding(lasting(1), "outage").figures
    assert survives(lasting(figures["least_s"]))
    assert not survives(lasting(figures["most_s"] + TICK))


@pytest.mark.parametrize(("length", "is_survived"), [(7200, True), (7201, False)])
def test_restarts_outlast_an_outage(length, is_survived):
    scenario = in_outage({}, {}, length, begins=3600, restart={"every": "1h", "max_restarts": 3})
    assert survives(scenario) == is_survived
    assert (finding(scenario, "outage").level == "note") == is_survived


def test_outages_that_touch_count_as_one():
    outages = [{"from": "20s", "for": "20s", "status": 502}, {"for": "20s"}]
    scenario = sending({"502-504": retry(5, "5s")}, {"outages": outages})
    assert (finding(scenario, "outage").figures["outage_s"], survives(scenario)) == (40, False)


@pytest.mark.parametrize(("second", "is_survived"), [("200s", False), ("300s", True)])
def test_a_gap_between_outages_may_fall_between_two_calls(second, is_survived):
    outages = [{"for": "190s"}, {"from": second, "for": "190s"}]
    scenario = sending({503: reschedule(5)}, {"outages": outages})
    warned = [each for each in flowrig.lint(scenario).warnings if each.rule == "outage"]
    assert (survives(scenario), not warned) == (is_survived, is_survived)


@pytest.mark.parametrize(("length", "is_survived"), [(70, True), (101, False)])
def test_a_breaker_can_stay_open_after_the_outage(length, is_survived):
    breaker = {"breaker": {"failures": 1, "open": "30s"}}
    rows, target = {"503, circuit_open": retry(20, "5s")}, {"outages": [{"for": after(length)}]}
    scenario = sending(rows, target, range(0, length, 2), breaker)
    found = finding(scenario, "outage")
    assert (found.figures["least_s"], found.figures["most_s"]) == (20 * 5 - 30, 20 * 5)
    assert (found.level == "note", flowrig.run(scenario).summary["errored"] == 0) == (
        is_survived,
        is_survived,
    )


def test_without_a_row_for_an_open_breaker_nothing_is_sure_to_be_survived():
    breaker = {"breaker": {"failures": 1, "open": "30s"}}
    scenario = sending({503: retry(20, "5s")}, {"outages": [{"for": "1s"}]}, step=breaker)
    assert (finding(scenario, "outage").level, survives(scenario)) == ("warning", False)


_ROWS = st.builds(reschedule, st.integers(1, 8)) | st.builds(
    retry, st.integers(1, 12), st.sampled_from(["5s", "45s"]), jitter=st.sampled_from([None, "equal"])
)
_BREAKERS = [
    None,
    {"failures": 2, "open": "30s"},
    {"failure_rate": "50%", "window": 9, "open": "5s", "probes": 2},
]


@settings(max_examples=60)
@given(
    rows=st.sampled_from(
        [["503, 429, timeout, circuit_open"], ["503, circuit_open", "429, timeout"]]
    ).flatmap(lambda keys: st.fixed_dictionaries(dict.fromkeys(keys, _ROWS))),
    outages=st.lists(
        st.fixed_dictionaries(
            {
                "from": st.integers(0, 200).map(after),
                "for": st.sampled_from(["3s", "30s", "2m"]),
                "status": st.sampled_from([503, 429, "timeout", "stall"]),
            }
        ),
        min_size=1,
        max_size=3,
    ),
    breaker=st.sampled_from(_BREAKERS),
    total=st.sampled_from([None, "200s"]),
)
def test_where_no_outage_is_warned_of_nothing_is_lost(rows, outages, breaker, total):
    step = {"timeout": "5s", "breaker": breaker, "total_timeout": total}
    scenario = sending(rows, {"latency": "200ms", "outages": outages}, range(0, 330, 7), step)
    is_warned = any(each.rule == "outage" for each in flowrig.lint(scenario).warnings)
    assert is_warned or flowrig.run(scenario).summary["errored"] == 0


@pytest.mark.parametrize(
    ("rows", "step", "queue", "held"),
    [
        ({429: retry(5, "1m")}, {}, {}, None),
        ({429: retry(5, "5s"), 503: reschedule(1)}, {}, {}, None),
        ({429: retry(5, "1m"), 503: reschedule(1)}, {}, {}, "up the job queue's next run for 5m"),
        (
            {429: retry(5, "1m")},
            {"order_by": "title"},
            {},
            "up the later messages with the same title",
        ),
        ({429: retry(5, "1m")}, {"concurrency": 4}, {}, "one of the step's 4 places"),
        ({}, {}, {"workers": 3}, "one of the 3 workers"),
    ],
)
def test_a_message_is_said_to_block_only_what_others_wait_for(rows, step, queue, held):
    findings = flowrig.lint(sending(rows, {}, step=step, job_queue=queue))
    told = [f"can hold {held}" in str(each) for each in findings if each.rule == "blocked-handler"]
    assert told == [True] * bool(held)


@pytest.mark.parametrize("code", [408, 500, "timeout", "connect_error", 418])
def test_what_falls_through_errors_at_once(code):
    scenario = sending({503: "error"}, {"script": [code, 200]})
    message = finding(scenario, "falls-through").problem.message
    assert f"erp does give {code}" in message
    assert "503" not in message
    assert flowrig.run(scenario).attempts["error"].tolist() == ["no_row"]


@pytest.mark.parametrize("restarts", [0, 2])
def test_the_most_times_that_a_post_is_applied(restarts):
    # Each of three pickups has two 504s and then something else, of which only the 503 is not applied.
    pickups = [code for last in (502, 503, 504) for code in (504, 504, last)]
    script = [{"status": code, "applied": code != 503} for code in pickups * (restarts + 1)]
    rows = {504: retry(2, "1s"), 502: reschedule(1), 503: reschedule(1)}
    scenario = sending(rows, {"script": script}, restart={"every": "1h", "max_restarts": restarts})
    assert finding(scenario, "repeated-post").figures["most_applied"] == 8 * (restarts + 1)
    assert flowrig.run(scenario).summary["duplicates"] == 8 * (restarts + 1) - 1


@pytest.mark.parametrize(("latency", "figure", "seconds"), [(0, "delays_s", 100), (10 - TICK, "most_s", 160)])
def test_how_long_one_message_blocks_the_handler(times, latency, figure, seconds):
    rows = {429: retry(3, "30s"), 503: retry(2, "5s")}
    target = {"latency": after(latency), "script": [429, 503, 429, 503, 429, 200]}
    scenario = sending(rows, target, [0, 0], {"timeout": "10s"}, job_queue={"workers": 1})
    blocked = finding(scenario, "blocked-handler")
    assert (blocked.level, blocked.figures[figure]) == ("warning", seconds)
    assert times(flowrig.run(scenario), "attempts", "sent")[6] == pytest.approx(seconds, abs=1e-4)


def racing(callback, between="3s", target=None):
    scenario = sending({504: retry(1, "1m")}, {"idempotent": True, **(target or {})})
    scenario["steps"] |= {"book": {"type": "delay", "duration": between}} if between else {}
    scenario["steps"]["wait"] = {
        "type": "receive",
        "deadline": "1h",
        "callbacks": [{"from": "send", **callback}],
    }
    return scenario


@pytest.mark.parametrize(
    ("scenario", "lead"),
    [
        (racing({"after": "1s"}), 2),
        (racing({"after": "3s"}), None),
        (racing({"after": "1s", "actions": {200: "success", 400: retry(3, "500ms")}}), 2),
        (racing({"after": "1s", "actions": {200: "success", 400: retry(4, "500ms")}}), None),
        (racing({"actions": {200: "success", 503: retry(9, "1s")}}), 3),
        (racing({"from": "entered"}), None),
        (racing({"from": "arrived"}), float("inf")),
        (racing({}, None, {"latency": "1s"}), None),
        (racing({}, None, {"script": [{"status": 504, "applied": True}, 200]}), float("inf")),
    ],
)
def test_a_callback_is_flagged_just_where_it_loses_its_token(scenario, lead):
    leads = [each.figures["lead_s"] for each in flowrig.lint(scenario) if each.rule == "early-callback"]
    assert leads == ([] if lead is None else [lead])
    assert survives(scenario) == (lead is None)
