import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import flowrig

SHIPPED = Path(__file__).parents[2] / "scenarios"
ROWS = [(0, "/a", 200, 0.25), (1, "/b", 503, 0.5), (3, "/b", 0, 30), (4, "/c", 304), (40, "/b", 201, 250)]


def test_every_call_keeps_its_time_answer_and_duration(log, times):
    result = flowrig.replay(log(ROWS), fold=False)
    assert times(result, "attempts", "sent") == [0, 1, 3, 4, 40]
    assert times(result, "attempts", "finished") == [0.25, 1.5, 33, 4, 290]  # the last outlasts 100s
    assert result.attempts["status"].fillna(0).tolist() == [200, 503, 0, 304, 201]
    assert result.tokens["outcome"].tolist() == ["completed", "errored", "errored", "completed", "completed"]


def test_its_scenario_simulates_to_the_same_tables(log):
    result = flowrig.replay(log([*ROWS, (50, "/d", "timeout", 7)]), fold=False)
    again = flowrig.run(flowrig.load(result.scenario.to_dict()))
    for table in ("tokens", "visits", "attempts", "deliveries"):
        pd.testing.assert_frame_equal(getattr(result, table), getattr(again, table))


def test_folding_makes_messages_of_the_same_calls(log, times):
    result = flowrig.replay(log(ROWS), fold=True)
    assert times(result, "attempts", "sent") == [0, 1, 3, 4, 40]
    assert result.attempts["token"].tolist() == [1, 2, 2, 3, 2]
    assert (result.folded, result.summary["completed"]) == (2, 3)
    assert "connect_error -> sent again" in result.explain(2)


def test_speed_scale_and_filter(log, times):
    result = flowrig.replay(log(ROWS), speed=2, scale=2, path="/b", until="10s")
    assert times(result, "attempts", "sent") == [0, 0, 1, 1]
    assert times(result, "attempts", "finished") == [0.5, 0.5, 31, 31]


def test_frames_and_several_files(log):
    first, second = log(ROWS[:2], "a.log.1"), log(ROWS[2:], "a.log")
    traffic = flowrig.read_traffic([first, second])
    for source in (traffic, traffic[["time", "url", "status", "fault"]], str(first.parent / "a.log*")):
        assert flowrig.replay(source, actions={"200-399": "success"}).recorded.summary["calls"] == 5
    assert flowrig.run(flowrig.replay([first, second]).scenario.replace({"seed": 1})).summary["calls"] == 5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"path": "/nothing"}, "none that passes the filters"),
        ({"window": "5"}, "window: 5 has no unit"),
        ({"speed": 0}, "speed"),
        ({"scale": 9e6}, "past the limit"),
        ({"step": "send"}, "give the scenario too"),
        ({"actions": {"429": "retry"}}, "needs retries"),
        ({"actions": {}}, "no row is a success"),
    ],
)
def test_mistakes(log, options, message):
    with pytest.raises(flowrig.InputError, match=message):
        flowrig.replay(log(ROWS), **options)


def test_a_run_without_a_recording_does_without_pandas():
    code = "import sys, flowrig; flowrig.run(sys.argv[1]).summary; sys.exit('pandas' in sys.modules)"
    subprocess.run([sys.executable, "-c", code, SHIPPED / "order-sync.yaml"], check=True)


def test_a_row_without_an_answer_is_lost_where_others_have_one(log):
    result = flowrig.replay(log([(0, "/a", 200), (1, "/b", "")]))
    assert result.summary["completed"] == 1
    assert "each counts as a timeout." in repr(result)


@pytest.mark.parametrize("read", [flowrig.replay, flowrig.fit])
def test_a_recording_without_any_answer_is_refused(log, read):
    with pytest.raises(flowrig.TrafficError, match="has no HTTP status"):
        read(log([(0, "/a", ""), (1, "/b", "")]))
