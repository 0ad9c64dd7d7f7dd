"""The sentences that open a result. Expected counts follow from arithmetic on the scenarios."""

import re
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from rich.cells import cell_len

import flowrig
from flowrig.render.findings import findings

SCENARIOS = Path(__file__).parents[2] / "scenarios"
# A token a minute for an hour. Those of minutes 10 to 19 meet the outage, and error at once.
OUTAGE = {
    "arrivals": {"every": "1m", "count": 60},
    "steps": {"send": {"type": "endpoint", "target": "erp", "actions": {200: "success"}}},
    "targets": {"erp": {"outages": [{"from": "10m", "for": "10m"}]}},
}


def told(settings):
    return findings(flowrig.run(settings))


def one_token(steps, **targets):
    return told({"arrivals": {"at": ["5s"]}, "steps": steps, "targets": targets})


def test_what_was_lost_where_when_and_why():
    assert told(OUTAGE) == [
        "10 of 60 tokens (17%) were lost.",
        "They errored at send because they got an unexpected 503 in the outage at 10m.",
        "Nothing was done twice.",
    ]


def test_restarts_on_the_wall_clock_without_the_warmup():
    assert told(OUTAGE | {"start": "2027-03-01 08:00", "restart": {"every": "1h"}, "warmup": "15m"}) == [
        "All 45 tokens completed.",
        "5 needed a restart at send because they got an unexpected 503 in the 08:10 outage.",
        "Nothing was done twice.",
        "Completing took 0s at the median, and 45m at worst.",
    ]


def test_losses_that_outlast_a_stall_are_told_apart_from_it():
    # One worker keeps just ahead of the arrivals, so after a stall of 10s every call waits past its timeout.
    send = {"type": "endpoint", "target": "db", "timeout": "2s", "actions": {200: "success"}}
    db = {
        "latency": "1s",
        "capacity": {"servers": 1},
        "outages": [{"from": "10s", "for": "10s", "status": "stall"}],
    }
    settings = {"arrivals": {"every": "1s", "count": 50}, "steps": {"send": send}, "targets": {"db": db}}
    assert told(settings)[1] == (
        "They errored at send: 30 got an unexpected timeout between 22s and 51s into the run, "
        "and 10 got an unexpected timeout in the outage at 10s."
    )


def test_a_slowdown_is_named():
    send = OUTAGE["steps"]["send"] | {"timeout": "2s"}
    erp = {"latency": "1s", "slowdowns": [{"from": "30m", "for": "5m", "factor": 3}]}
    assert told(OUTAGE | {"steps": {"send": send}, "targets": {"erp": erp}})[:2] == [
        "5 of 60 tokens (8.3%) were lost.",
        "They errored at send because they got an unexpected timeout in the slowdown at 30m.",
    ]


@pytest.mark.parametrize(
    ("outages", "sentences"),
    [
        ([("5h", "20m")], ["No call met the outage of erp at 5h, so it tested nothing."]),
        ([("10m10s", "20s"), ("2h", "1m"), ("20m", "1s")], ["No call met 2 of the 3 outages of erp."]),
        ([("10m1s", "1s")], []),  # the call of minute 10 is still under way
    ],
)
def test_an_outage_that_no_call_met_is_no_good_news(outages, sentences, tmp_path):
    erp = {"latency": "2s", "outages": [{"from": begins, "for": lasts} for begins, lasts in outages]}
    flowrig.run(OUTAGE | {"targets": {"erp": erp}}).save(tmp_path)
    assert [each for each in findings(flowrig.read_result(tmp_path)) if "No call" in each] == sentences


def test_completing_by_way_of_an_error_or_at_another_end_is_told():
    steps = {
        "send": OUTAGE["steps"]["send"] | {"on_error": "refused"},
        "booked": {"type": "end"},
        "refused": {"type": "end"},
    }
    assert told(OUTAGE | {"steps": steps})[:3] == [
        "All 60 tokens completed.",
        "Of those that completed, 50 ended at booked and 10 at refused.",
        "10 completed only by the route for an error at send because they got 503 in the outage at 10m.",
    ]


def test_tokens_that_began_as_errored_tasks_say_so_although_a_restart_failed():
    arrivals = {"at": ["0s"], "size": 3, "state": "errored"}
    changes = {"arrivals": arrivals, "restart": {"every": "1m"}, "targets": {"erp": {"script": [500, 200]}}}
    assert told(OUTAGE | changes)[1] == "3 needed a restart at send because they arrived already errored."


def test_a_run_that_was_cut_short_says_so_first():
    result = flowrig.run(OUTAGE)
    result.stopped = "A cap stopped the run."
    assert findings(result)[0] == "A cap stopped the run."


def test_a_rate_limit_is_named():
    erp = {"rate_limit": {"limit": 3, "per": "1h"}}
    assert told(OUTAGE | {"targets": {"erp": erp}})[1] == (
        "They errored at send between 3m and 59m into the run because "
        "they got an unexpected 429 from a rate limit."
    )


CALL = {"type": "endpoint", "target": "erp"}
WAIT = {"type": "receive", "deadline": "1m"}


@pytest.mark.parametrize(
    ("first", "why"),
    [
        (CALL | {"on_error": "undo"}, "(5s into the run) because it got 409 at a"),
        (
            CALL | {"actions": {409: {"action": "success", "to": "undo"}}},
            'because it took the route "on 409" at a',
        ),
        (
            {"type": "for_each", "count": 2, "steps": {"line": CALL}, "on_error": "undo"},
            "(5s into the run) because it got 409 at line",
        ),
        (WAIT | {"on_deadline": "undo"}, "because it got no callback at a"),
        (
            WAIT | {"on_deadline": "undo", "callbacks": [{"after": "2m"}]},
            "because it got the callback too late at a",
        ),
        (
            WAIT | {"on_deadline": "a", "max_visits": 2, "on_max_visits": "undo"},
            "because it used up max_visits at a",
        ),
        (
            {
                "type": "parallel",
                "branches": {"x": {"w": {"type": "receive"}}},
                "deadline": "1m",
                "on_deadline": "undo",
            },
            "because it missed the deadline at a",
        ),
        (
            {
                "type": "parallel",
                "branches": {"x": {"quit": {"type": "delay", "duration": "1s", "next": "undo"}}},
            },
            "because it left a by way of quit",
        ),
    ],
)
def test_why_a_token_reached_an_end_step_some_steps_later(first, why):
    steps = {
        "a": first | {"next": "end"},
        "undo": {"type": "delay", "duration": "1h"},
        "gone": {"type": "end", "outcome": "cancelled"},
    }
    assert one_token(steps, erp={"script": [409]})[1] == f"It was cancelled at gone {why}."


def test_why_a_callback_did_not_help():
    def source(count, step):
        return {"at": ["0s"], "size": count, "step": step}

    # Only the tokens that pass `send` get a callback, and only those from `slow` get it while they wait.
    steps = {
        "slow": {"type": "endpoint", "target": "erp", "next": "wait"},
        "send": {"type": "endpoint", "target": "erp"},
        "wait": {
            "type": "receive",
            "deadline": "1h",
            "items": {"q_n": {"type": "numeric"}},
            "callbacks": [
                {"from": "send", "after": "2h"},
                {"from": "slow", "after": "1m", "form": {"q_n": "x"}},
            ],
        },
    }
    arrivals = [source(4, "wait"), source(3, "send"), source(2, "slow")]
    assert told({"arrivals": arrivals, "steps": steps, "targets": {"erp": {}}})[:2] == [
        "All 9 tokens were lost.",
        "They expired at wait: 4 got no callback, 3 got the callback too late and 2 got "
        "an invalid callback (q_n: must be a number like 1234.56, not 'x').",
    ]


def test_work_done_twice_and_work_done_in_vain():
    actions = {200: "success", 504: {"action": "retry", "retries": 2}}
    settings = {
        "arrivals": {"at": ["5s"]},
        "steps": {"send": {"type": "endpoint", "target": "erp", "actions": actions}},
        "targets": {"erp": {"script": [{"status": 504, "applied": True}]}},
    }
    assert told(settings) == [
        "The one token was lost.",
        "It errored at send (5s into the run) because it ran out of retries on 504.",
        "For 1 of the errored, the target did or may have done the work.",
        "1 token had work done twice (2 duplicates in all) at send (5s into the run) "
        "because it sent the request again after 504.",
    ]


def test_a_mock_leaves_open_whether_work_was_done_twice():
    answers = iter([504, 200])
    settings = OUTAGE | {"arrivals": {"at": ["0s"]}, "steps": {"send": CALL}}
    result = flowrig.run(settings, targets={"erp": lambda request: httpx.Response(next(answers))})
    assert "1 token may have had work done twice at send " in " ".join(findings(result))


@pytest.mark.parametrize(
    ("wait", "sentences"),
    [
        (
            WAIT | {"on_deadline": "stay", "callbacks": [{"after": "2m"}]},
            [
                "The one token completed.",
                "1 missed the deadline at wait without being lost.",
                "Completing took 2m.",
            ],
        ),
        (
            WAIT | {"on_deadline": "wait", "max_visits": 2},
            ["The one token was lost.", "It expired at wait because it used up max_visits."],
        ),
        (
            {"type": "receive"},
            ["The one token had not finished when the run ended.", "It was still waiting at wait."],
        ),
    ],
)
def test_sentences_that_cannot_apply_are_left_out(wait, sentences):
    assert one_token({"wait": wait}) == sentences


@pytest.mark.parametrize(
    ("step", "zeros"),
    [
        (CALL, {"errored", "duplicates"}),
        (CALL | {"method": "GET"}, {"errored"}),
        (WAIT | {"callbacks": [{"after": "1s"}]}, {"expired"}),
    ],
)
def test_a_zero_is_shown_only_for_what_could_have_happened(step, zeros):
    result = flowrig.run({"arrivals": {"at": ["0s"]}, "steps": {"a": step}, "targets": {"erp": {}}})
    assert set(re.findall(r"^ *(\w+) +0\b(?!s)", repr(result), re.M)) == zeros


@pytest.mark.parametrize(
    ("other", "sentence"),
    [({"at": ["0s"], "size": 60}, ["All of those came from a."]), (OUTAGE["arrivals"], [])],
)
def test_a_source_is_named_only_if_it_has_far_more_than_its_share_of_the_losses(other, sentence):
    sources = [OUTAGE["arrivals"] | {"name": "a"}, other | {"name": "b"}]
    assert told(OUTAGE | {"arrivals": sources})[2:-1] == sentence


def test_a_run_that_is_only_too_slow_says_so_at_the_top():
    slow = OUTAGE | {"targets": {"erp": {"latency": "5s"}}, "expect": ["errored == 0", "duration_max < 1s"]}
    assert " ".join(repr(flowrig.run(slow)).split("\n\n")[1].split()) == (
        "All 60 tokens completed. Nothing was done twice. Completing took up to 5s. "
        "It fails duration_max < 1s."
    )


def test_a_long_opening_becomes_a_list():
    saga = flowrig.load(SCENARIOS / "order-saga.yaml").replace({"steps.refund.headers": None})
    lines = repr(flowrig.run(saga)).split("\n\n")[1].splitlines()
    assert lines[0].endswith("did not complete.")
    assert {line[:2] for line in lines[1:]} == {"- ", "  "}


def test_each_of_several_sources_has_a_line_that_is_aligned_in_any_script():
    sources = [{"name": "注文", "every": "1m", "count": 60}, {"name": "b", "at": ["0s"]}]
    lines = repr(flowrig.run(OUTAGE | {"arrivals": sources})).split("\n\n")[3].splitlines()
    assert [line.split()[:3] for line in lines] == [
        ["source", "tokens", "errored"],
        ["注文", "60", "10"],
        ["b", "1", "0"],
    ]
    assert len(set(map(cell_len, lines))) == 1


def test_a_saved_result_tells_the_same(tmp_path):
    flowrig.run(OUTAGE).save(tmp_path)
    assert findings(flowrig.read_result(tmp_path)) == told(OUTAGE)


def test_printing_them_does_not_load_pandas():
    code = f"import flowrig, sys; print(flowrig.run({OUTAGE})); assert 'pandas' not in sys.modules"
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert printed.splitlines()[2].startswith("10 of 60 tokens (17%) were lost.")
