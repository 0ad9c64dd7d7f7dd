"""Stories, timelines, plots and diagrams of blocks and policies. Expected times follow from the scenarios."""

import base64
import re
from collections import Counter
from itertools import combinations
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure

import flowrig
from flowrig.engine.records import OUTCOMES
from flowrig.render.plots.panels import PANELS
from flowrig.render.plots.pictures import overview_picture

SAGA = """
arrivals: {at: [0s]}
steps:
  pay:
    type: parallel
    wait_for: first
    branches:
      gone: {cancellation: {type: receive, next: refund}}
      paid: {confirmation: {type: receive, callbacks: [{after: 10s}]}}
    deadline: 1m
  lines:
    type: for_each
    count: 3
    concurrency: 2
    steps: {reserve: {type: endpoint, target: stock, actions: {200: success}}}
    on_error: refund
    next: end
  refund: {type: delay, duration: 5s}
  refunded: {type: end, outcome: cancelled}
targets:
  stock: {latency: 2s, capacity: {servers: 1}, outages: [{from: 11s, for: 1m, status: 409, latency: 0s}]}
"""
BREAKER = """
arrivals: {at: [0s]}
steps:
  send:
    type: endpoint
    target: erp
    breaker: {failures: 2, open: 15s}
    actions: {200: success, "503, circuit_open": {action: retry, retries: 9, delay: 10s}}
targets: {erp: {outages: [{for: 20s}]}}
"""


def story(result, token=1):
    """Each line as its minutes and seconds, and its words."""
    headline, *lines = result.explain(token).splitlines()
    return [headline, *(" ".join([line[14:19], *line[23:].split()]) for line in lines)]


def axes():
    return Figure((9, 4), layout="constrained").add_subplot()


def key(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def spans(ax, label):
    (shaded,) = (each for each in ax.collections if each.get_label() == label)
    return [path.get_extents().intervalx.tolist() for path in shaded.get_paths()]


def diagram(scenario):
    return ElementTree.fromstring(
        base64.b64decode(re.search(r'src="[^,]*,([^"]+)', scenario._repr_html_())[1])
    )


def test_a_race_a_loop_and_a_compensation(simulate):
    assert story(simulate(SAGA)) == [
        "Token 1 (arrivals): cancelled at refunded after 17s.",
        "00:00 arrives",
        "00:00 pay waits for the first of its branches; deadline 2027-01-04 00:01:00",
        "00:00 cancellation [gone] waits for a request; no deadline",
        "00:00 confirmation [paid] waits for a request; no deadline",
        "00:10 confirmation [paid] callback accepted",
        "00:10 confirmation [paid] ends its branch",
        "00:10 cancellation [gone] is cancelled (wait_for of pay)",
        "00:10 pay goes to lines",
        "00:10 lines for each of 3, 2 at a time",
        "00:10 reserve [1] call 1 to stock",
        "00:10 reserve [2] call 1 to stock",
        "00:12 reserve [1] 200 -> success (row 200)",
        "00:12 reserve [1] ends its item",
        "00:12 reserve [3] call 1 to stock",
        "00:12 reserve [3] 409 (outage) -> error: no row matches it",
        "00:12 reserve [3] passes the error on to lines",
        "00:12 reserve [2] call 1 is abandoned (yet the target does the work)",
        "00:12 reserve [2] is cancelled (error at reserve)",
        "00:12 lines goes to refund (on_error)",
        "00:12 refund takes 5s",
        "00:17 refund goes to refunded",
        "00:17 refunded ends the token as cancelled",
    ]


def test_a_blocks_deadline_is_told_before_what_it_cancels():
    late = flowrig.loads(SAGA).replace({"steps.confirmation.callbacks.after": "2m"})
    assert story(flowrig.run(late))[5:] == [
        "01:00 pay misses its deadline",
        "01:00 cancellation [gone] is cancelled (deadline of pay)",
        "01:00 confirmation [paid] is cancelled (deadline of pay)",
        "01:00 pay expires (on_deadline)",
        "02:00 confirmation callback refused with 400: late, the token has left",
    ]


def test_each_errored_task_and_each_waiting_branch_is_told_at_the_end(simulate):
    result = simulate("""
        arrivals: {at: [0s]}
        steps:
          both:
            type: parallel
            branches:
              a: {wait: receive}
              b: {each: {type: for_each, count: 2, steps: {send: {type: endpoint, target: erp}}}}
        targets: {erp: {script: [500]}}
    """)
    assert story(result)[-3:] == [
        "00:00 wait [a] is still here when the run ends",
        "00:00 send [b, 1] stays errored: the scenario has no restart",
        "00:00 send [b, 2] stays errored: the scenario has no restart",
    ]


def test_a_breaker(simulate):
    assert story(simulate(BREAKER))[4:9] == [
        "00:10 send call 2 to erp, after 10s of delay",
        "00:10 send 503 (outage; the breaker opens for 15s) -> retry 2 of 9 (row 503, circuit_open)",
        "00:20 send call 3 to erp is stopped by the open breaker, after 10s of delay",
        "00:20 send circuit_open -> retry 3 of 9 (row 503, circuit_open)",
        "00:30 send call 4 to erp, after 10s of delay",
    ]


@pytest.mark.parametrize(
    ("answer", "line"),
    [
        (503, "00:07 send error: its total_timeout has passed"),
        ("timeout", "00:07 send timeout -> error: its total_timeout has passed"),
    ],
)
def test_a_total_timeout_cuts_a_wait_or_a_call(answer, line):
    changes = {"steps.send.total_timeout": "7s", "targets.erp": {"script": [answer]}}
    assert story(flowrig.run(flowrig.loads(BREAKER).replace(changes)))[-2] == line


def test_a_route_by_answer_a_turn_and_a_buffered_callback(simulate):
    result = simulate("""
        arrivals: {at: [0s, 0s]}
        steps:
          charge:
            type: endpoint
            target: bank
            concurrency: 1
            actions: {200: success, 402: {action: error, to: other_card}}
            next: end
          other_card: {type: receive, buffer: 1m, callbacks: [{from: arrived, after: 1s}]}
        targets: {bank: {latency: 3s, script: [402]}}
    """)
    assert story(result, 2)[2:] == [
        "00:01 other_card callback accepted early, and held in the buffer",
        "00:03 charge call 1 to bank, after 3s waiting for its turn",
        "00:06 charge 402 -> error: its row says error (row 402)",
        "00:06 charge goes to other_card (on 402)",
        "00:06 other_card waits for a request; no deadline",
        "00:06 other_card takes the callback from the buffer",
        "00:06 other_card completes",
    ]


def test_a_timeline_has_a_lane_for_each_branch_and_item(simulate):
    ax = simulate(SAGA).plot.tokens(1, axes())
    lanes = [label.get_text() for label in ax.get_yticklabels()]
    assert lanes == ["1 cancelled", "gone", "paid", "item 1", "item 2", "item 3"]
    cancelled = [line.get_xydata()[0] for line in ax.lines if line.get_label() == "cancelled"]
    assert [(lanes[int(row)], second) for second, row in cancelled] == [("gone", 10), ("item 2", 12)]


def test_of_many_items_those_that_failed_are_kept():
    changes = {"steps.lines.count": 100, "steps.lines.concurrency": 1, "targets.stock.outages.from": "170s"}
    ax = flowrig.run(flowrig.loads(SAGA).replace(changes)).plot.tokens(1, Figure((9, 20)).add_subplot())
    assert ax.get_yticklabels()[-1].get_text() == "item 81"
    assert ax.get_xlabel().endswith("30 more lanes not shown")  # of 2 branches and 81 items, 53 are


def test_cancelled_tokens_and_calls_in_the_plots(simulate):
    result = simulate(SAGA)
    assert re.search(r"cancelled +1 +100%\n", repr(result))
    assert result.plot.outcomes(axes()).get_title().endswith("1 cancelled at refunded")
    assert key(result.plot.durations(axes())) == ["deadline 1m", "cancelled 100%"]
    assert result.plot.attempts(axes()).get_title().startswith("1 of 3 calls failed")


def test_a_stopped_call_is_no_call_and_the_open_breaker_is_shaded(simulate):
    ax = simulate(BREAKER).plot.attempts(axes())
    assert (
        " ".join(ax.get_title().split())
        == "2 of 3 calls failed (67%), all with 503; the breaker stopped 1 more"
    )
    assert key(ax) == ["503", "circuit_open", "200", "erp outage", "breaker open"]
    assert spans(ax, "breaker open") == [[10, 25]]


def test_slowdowns_and_partial_outages_are_shaded(simulate):
    ax = simulate("""
        arrivals: {every: 1s, for: 1m}
        steps: {send: {type: endpoint, target: erp, actions: {200: success}}}
        targets:
          erp: {outages: [{from: 10s, for: 5s, share: 40%}], slowdowns: [{from: 30s, for: 9s, factor: 3}]}
    """).plot.outcomes(axes())
    assert key(ax)[-2:] == ["erp 3x slowdown", "erp 40% outage"]
    assert (spans(ax, "partial outage"), spans(ax, "slowdown")) == ([[10, 15]], [[30, 39]])


def test_the_text_of_a_scenario_nests():
    assert repr(flowrig.loads(SAGA)).split("\n\n")[2].splitlines() == [
        "pay: waits for the first of its branches, deadline 1m",
        "  branch gone",
        "    cancellation: waits for a request, no deadline",
        "      -> refund",
        "  branch paid",
        "    confirmation: waits for a request, no deadline",
        "      callback from entered, after 10s, chance 100%",
        "      -> end of pay",
        "  -> lines",
        "  -> expire (deadline)",
    ]


def test_branches_stand_side_by_side_in_the_frame_of_their_block():
    svg = diagram(flowrig.loads(SAGA))
    places = {text.text: (int(text.get("x")), int(text.get("y"))) for text in svg.iterfind(".//{*}text")}
    frames = [
        [int(each.get(name)) for name in ("x", "y", "width", "height")]
        for each in svg
        if each.get("fill-opacity") == "0.08"
    ]
    held = [
        {name for name, (x, y) in places.items() if 0 < x - left < wide and 0 < y - top < tall}
        for left, top, wide, tall in frames
    ]
    steps = set(flowrig.loads(SAGA).steps)
    assert [names & steps for names in held] == [
        {"pay", "cancellation", "confirmation"},
        {"lines", "reserve"},
    ]
    assert abs(places["cancellation"][1] - places["confirmation"][1]) < 40
    assert {"gone", "paid", "deadline", "error", "expired"} <= set(places)


@st.composite
def workflows(draw):
    names = (f"s{number}" for number in range(1000))

    def steps(depth, outer):
        own = [next(names) for _ in range(draw(st.integers(1, 2)))]
        return {name: step(depth, [*outer, *own[at + 1 :]], name) for at, name in enumerate(own)}

    def step(depth, later, name):
        route = st.sampled_from([*later, "end", "expire"])
        kind = draw(st.sampled_from(["parallel", "for_each"] * (depth < 3) + ["endpoint", "receive", "end"]))
        deadline = {"deadline": "4s", "on_deadline": draw(route | st.just("stay"))}
        on_error = {"on_error": draw(st.none() | route)}
        again = draw(st.sampled_from([{}, {"max_visits": 2, "next": {name: "50%", "end": "50%"}}]))
        if kind == "parallel":
            branches = {label: steps(depth + 1, later) for label in "ab"}
            return (
                {"type": kind, "branches": branches, "wait_for": draw(st.integers(1, 2))}
                | deadline
                | on_error
                | again
            )
        if kind == "for_each":
            return {
                "type": kind,
                "count": draw(st.integers(0, 2)),
                "steps": steps(depth + 1, later),
            } | on_error
        if kind == "endpoint":
            policies = {"total_timeout": "6s", "concurrency": 1, "breaker": {"failures": 1, "open": "2s"}}
            return {"type": kind, "target": "erp"} | policies | on_error | again
        if kind == "receive":
            return {
                "type": kind,
                "buffer": "2s",
                "callbacks": [{"from": "arrived", "after": "3s"}],
            } | deadline
        return {"type": kind, "outcome": draw(st.sampled_from(["completed", "errored", "cancelled"]))}

    return {
        "arrivals": {"at": ["0s", "1s"]},
        "until": draw(st.sampled_from([None, "3s"])),
        "steps": steps(0, []),
        "targets": {"erp": {"latency": "1s", "responses": {200: "50%", 429: "25%", 500: "25%"}}},
        "restart": draw(st.sampled_from([None, {"every": "3s", "max_restarts": 1}])),
    }


@settings(max_examples=25)
@given(workflows())
def test_any_workflow_is_told_whole_and_drawn(settings):
    result = flowrig.run(settings)
    told = "\n".join(result.explain(token) for token in (1, 2))
    assert len(re.findall(r" call \d+ to ", told)) == len(result.attempts)
    assert len(re.findall(r"  callback ", told)) == len(result.callbacks)
    assert told.count(" is cancelled (") == result.visits["cancelled"].sum()
    assert (
        sum(each.tokens for each in result.setbacks if each.kind in OUTCOMES)
        == 2 - result.summary["completed"]
    )
    assert repr(result)
    assert overview_picture(result, list(PANELS)[:3]).findings
    assert result.plot.tokens(ax=axes()).get_title()
    if len(result.scenario.steps) < 60:
        svg = diagram(result.scenario)
        assert set(result.scenario.steps) <= {text.text for text in svg.iterfind(".//{*}text")}
        boxes = [
            [int(each.get(name)) for name in ("x", "y", "width", "height")]
            for each in svg
            if each.get("fill-opacity") in ("1", "0.2")
        ]
        for (x, y, wide, tall), (left, top, width, height) in combinations(boxes, 2):
            assert x + wide <= left or left + width <= x or y + tall <= top or top + height <= y


@settings(max_examples=60)
@given(workflows(), st.sampled_from([None, "3s"]))
def test_the_setbacks_of_any_workflow_agree_with_its_tables(settings, warmup):
    erp = {
        "latency": "1s",
        "responses": [{"status": 200, "share": "60%"}, {"status": 500, "applied": True, "share": "40%"}],
    }
    changes = {"arrivals": {"every": "1s", "count": 12}, "targets": {"erp": erp}, "warmup": warmup}
    result = flowrig.run(settings | changes | {"until": settings["until"] and "9s"})
    tokens = result.tokens[result.tokens["token"] > (3 if warmup else 0)].set_index("token")
    visits, calls = (each[each["token"].isin(tokens.index)] for each in (result.visits, result.attempts))
    surviving = tokens.index[tokens["outcome"].isin(["completed", "unfinished"])]
    last = result.deliveries.drop_duplicates("visit", keep="last")
    routed = last[(last["outcome"] == "errored") & last["visit"].map(result.visits["to"]).notna()]
    expected = Counter(zip(tokens["outcome"], tokens["step"], strict=True))
    for kind, rows in [
        ("duplicated", calls[calls["duplicate"]]),
        ("rerouted", routed[routed["token"].map(tokens["outcome"]) == "completed"]),
        ("overdue", visits[visits["overdue"] & visits["token"].isin(surviving)]),
    ]:
        expected.update((kind, step) for step in rows.drop_duplicates("token")["step"])
    found = Counter()
    for each in result.setbacks:
        found[each.kind, each.step] += each.tokens
        if each.cause == "no_row":
            assert each.answer in ("500", "circuit_open")
            assert (each.origin or each.step) in result.scenario.endpoints
        if each.cause in ("no_callback", "late"):
            assert (each.origin or each.step) in result.scenario.receivers
    restarted = sum(found.pop(key) for key in list(found) if key[0] == "restarted")
    assert restarted == ((tokens["outcome"] == "completed") & (tokens["restarts"] > 0)).sum()
    assert found == Counter({key: count for key, count in expected.items() if key[0] != "completed"})
    assert repr(result)
