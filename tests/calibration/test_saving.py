"""A saved replay opens as it was: with its ranges, its back-test and the recording beside it."""

from pathlib import Path

import pandas as pd
import pytest

import flowrig
from flowrig.results.contents import TABLES

SCENARIOS = Path(__file__).parents[2] / "scenarios"
INCIDENT = SCENARIOS / "recordings" / "incident.log"


@pytest.fixture(scope="module")
def what_if():
    scenario = flowrig.load(SCENARIOS / "incident.yaml").replace({"timezone": "Asia/Tokyo"})
    return flowrig.replay(INCIDENT, scenario=scenario, timeout="5s")


def test_a_what_if_opens_whole(what_if, tmp_path):
    what_if.save(tmp_path)
    opened = flowrig.read_result(tmp_path)
    assert (opened.kind, opened.recorded.summary["errored"]) == ("what if", 91)
    assert opened.tried == {"scenario": "incident", "timeout": "5s"}
    assert opened.recording == what_if.recording
    assert opened.ranges["errored"][0] < opened.ranges["errored"][1]
    pd.testing.assert_frame_equal(pd.DataFrame(opened.ranges), pd.DataFrame(what_if.ranges))
    pd.testing.assert_frame_equal(opened.backtest, what_if.backtest)
    assert opened.backtest.attrs == what_if.backtest.attrs
    for name in TABLES:
        pd.testing.assert_frame_equal(getattr(opened.recorded, name), getattr(what_if.recorded, name))
    assert repr(opened) == repr(what_if)


def test_the_facts_of_a_recording_are_its_own(what_if):
    lines = INCIDENT.read_text().splitlines()
    assert all('"PUT ' in line for line in lines)
    assert (what_if.recording.calls, what_if.recording.methods) == (len(lines), {"PUT": len(lines)})
    assert what_if.recording.messages == len({line.partition('"PUT ')[2].split()[0] for line in lines})
    assert what_if.recorded.scenario.endpoint("send").method == "PUT"


def test_a_plain_replay_opens_as_a_recording(tmp_path):
    flowrig.replay(INCIDENT, fold=False, scale=2).save(tmp_path)
    opened = flowrig.read_result(tmp_path)
    assert (opened.kind, opened.recorded, opened.has_backtest) == ("recorded", None, False)
    assert (opened.recording.scale, opened.recording.is_folded, opened.folded) == (2, False, 0)


def test_a_failure_under_another_model_is_kept(tmp_path):
    step = {"type": "endpoint", "target": "shop", "timeout": "10s"}
    settings = {"arrivals": {"at": ["0s"]}, "steps": {"send": step}, "targets": {"shop": {}}}
    log = SCENARIOS / "recordings" / "overload.jsonl"
    best = flowrig.replay(log, scenario=settings).summary["duration_max"]
    result = flowrig.replay(log, scenario=settings | {"expect": [f"duration_max <= {best + 0.001:.3f}s"]})
    result.save(tmp_path)
    (verdict,) = flowrig.read_result(tmp_path).verdicts
    assert (verdict.passed, verdict.remark) == (False, "under another model that fits the log")
    assert verdict.value > best


def test_an_ordinary_result_saved_over_a_what_if_leaves_none_of_it(what_if, tmp_path):
    what_if.save(tmp_path, csv=True)
    assert (tmp_path / "recorded.tokens.csv").exists()
    flowrig.run(SCENARIOS / "retry-storm.yaml").save(tmp_path)
    assert not [*tmp_path.glob("recorded.*"), *tmp_path.glob("backtest.*")]
    assert type(flowrig.read_result(tmp_path)) is flowrig.Result


def test_a_missing_table_of_the_recorded_side_is_named(what_if, tmp_path):
    what_if.save(tmp_path)
    (tmp_path / "recorded.tokens.parquet").unlink()
    with pytest.raises(flowrig.ResultError, match=r"recorded\.tokens\.parquet.*cannot be read"):
        flowrig.read_result(tmp_path)
