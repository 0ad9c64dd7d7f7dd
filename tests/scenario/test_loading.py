import pickle
from datetime import date, datetime, timedelta
from pathlib import Path

import jsonschema
import numpy as np
import pytest
from pydantic import ValidationError
from ruamel.yaml import YAML

import flowrig
from flowrig.scenario.schema import json_schema

SHIPPED = sorted((Path(__file__).parents[2] / "scenarios").glob("*.yaml"))
PLAIN = """
arrivals: {every: 1s, count: 3}
steps:
  send: {type: endpoint, target: api}
  wait: {type: receive, deadline: 1h, callbacks: [{after: 1m}]}
targets: {api: {}}
"""


def test_values_are_read_as_their_settings_type():
    scenario = flowrig.loads("""
        data: {q_zip: 01234, q_time: 12:30, q_size: 1e3, q_day: 2027-01-01, q_blank: }
        steps: {wait: {type: receive, api_key: 0123, items: {q_ok: {type: select, choices: [yes, no, 1.10]}}}}
    """)
    assert list(scenario.data.values()) == ["01234", "12:30", "1e3", "2027-01-01", ""]
    assert scenario.steps["wait"].api_key == "0123"
    assert scenario.steps["wait"].items["q_ok"].choices == ("yes", "no", "1.10")


def test_python_values_mean_what_their_yaml_means():
    written = flowrig.loads("""
        start: 2027-03-01 08:00
        arrivals: {at: [0s, 90s], size: 2}
        data: {q_due: 2027-04-01, q_rush: true}
        steps: {send: {type: endpoint, target: api}}
        targets: {api: {responses: {200: 99.999%, 429: 0.001%}}}
    """)
    assert written == flowrig.load(
        {
            "start": datetime(2027, 3, 1, 8),
            "arrivals": {"at": (0, timedelta(seconds=90)), "size": np.int64(2)},
            "data": {"q_due": date(2027, 4, 1), "q_rush": True},
            "steps": {"send": {"type": "Endpoint", "target": "api", "method": "post"}},
            "targets": {"api": {"responses": {200: 0.99999, 429: 1e-5}}},
        }
    )


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\n")]
)
def test_a_file_as_any_editor_saves_it(tmp_path, encoding, newline):
    (tmp_path / "scenario.yaml").write_text(f"# Köln\n---{PLAIN}\n---\n", encoding, newline=newline)
    assert flowrig.load(tmp_path / "scenario.yaml") == flowrig.loads(PLAIN)


@pytest.mark.parametrize("start", ["2027-03-01 08:00", "2027/3/1 8:00", "2027-03-01T07:00:00Z"])
def test_start_as_people_write_it(start):
    scenario = flowrig.loads(f"{PLAIN}start: {start}\ntimezone: Europe/Amsterdam")
    assert str(scenario.start_moment) == "2027-03-01 08:00:00+01:00"


def test_anchors_and_merges():
    scenario = flowrig.loads("""
        steps: {a: &slow {type: delay, duration: 1h, max_visits: 2}, b: {duration: 2h, <<: *slow}}
    """)
    assert scenario.to_dict()["steps"]["b"] == {"type": "delay", "max_visits": 2, "duration": "2h"}


def test_a_scenario_cannot_be_changed_in_place():
    scenario = flowrig.loads(PLAIN)
    with pytest.raises(ValidationError, match="frozen"):
        scenario.seed = 1
    with pytest.raises(TypeError):
        scenario.steps["other"] = scenario.steps["send"]


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: path.stem)
def test_a_scenario_reads_back_from_each_of_its_forms(path):
    scenario = flowrig.load(path)
    assert flowrig.loads(scenario.to_yaml()) == scenario
    assert flowrig.load(scenario.to_dict(defaults=True)) == scenario
    assert pickle.loads(pickle.dumps(scenario)) == scenario


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: path.stem)
def test_the_json_schema_takes_the_shipped_scenarios(path):
    assert list(editor().iter_errors(as_an_editor_reads(path.read_text()))) == []


@pytest.mark.parametrize(("old", "new"), [("1h", "3600"), ("target:", "tagret:"), ("receive", "wait")])
def test_the_json_schema_marks_mistakes(old, new):
    assert not editor().is_valid(as_an_editor_reads(PLAIN.replace(old, new)))


def editor():
    return jsonschema.Draft202012Validator(json_schema())


def as_an_editor_reads(text):
    def with_text_keys(value):
        if isinstance(value, dict):
            return {str(key): with_text_keys(each) for key, each in value.items()}
        return [*map(with_text_keys, value)] if isinstance(value, list) else value

    return with_text_keys(YAML(typ="safe").load(text))


@pytest.mark.parametrize(
    ("changes", "old", "new"),
    [
        ({"arrivals.count": 9}, "count: 3", "count: 9"),
        ({"arrivals.0.for": "1h"}, "count: 3", "for: 1h"),
        ({"steps.send.timeout": timedelta(seconds=5)}, "target: api", "target: api, timeout: 5s"),
        ({"steps.wait.deadline.from": "arrived"}, "deadline: 1h", "deadline: {after: 1h, from: arrived}"),
        ({"steps.wait.deadline": None}, "deadline: 1h,", ""),
        ({"steps.wait.callbacks.chance": "5%"}, "after: 1m", "after: 1m, chance: 5%"),
        ({"steps.wait.callbacks.1": {"after": "2m"}}, "1m}", "1m}, {after: 2m}"),
        ({"targets.api.latency.exponential": "1s"}, "api: {}", "api: {latency: {exponential: 1s}}"),
        ({"targets.api.outages.0": {"for": "1h"}}, "api: {}", "api: {outages: [{for: 1h}]}"),
        ({"restart.every": "1h"}, "targets:", "restart: {every: 1h}\ntargets:"),
        ({"platform": "business-central"}, "targets:", "platform: business-central\ntargets:"),
    ],
)
def test_replace_is_like_editing_the_file(changes, old, new):
    scenario = flowrig.loads(PLAIN)
    assert scenario.replace(changes) == flowrig.loads(PLAIN.replace(old, new)) != scenario


def test_replacing_one_default_row_keeps_the_others():
    changed = flowrig.loads(PLAIN).replace(
        {"steps.send.actions.429.delay": "30s", "steps.send.actions.500": "error"}
    )
    assert changed.to_dict()["steps"]["send"]["actions"] == {
        "200-299": "success",
        429: {"action": "retry", "retries": 5, "delay": "30s"},
        "502-504": {"action": "reschedule", "retries": 5},
        500: "error",
    }


@pytest.mark.parametrize("key", ["5xx", "500-599", "5XX"])
def test_a_row_goes_by_any_spelling_of_its_key(key):
    table = {200: "success", "5xx": {"action": "retry", "retries": 1}}
    scenario = flowrig.loads(PLAIN).replace({"steps.send.actions": table})
    changed = scenario.replace({f"steps.send.actions.{key}.retries": 7})
    assert [row.retries for row in changed.steps["send"].actions.values()] == [None, 7]


def test_another_kind_of_source_takes_the_place_of_the_first():
    (source,) = flowrig.loads(PLAIN).replace({"arrivals.poisson": "5/s"}).arrivals
    assert (source.every, str(source.poisson), source.count) == (None, "5/s", 3)


def test_a_platforms_defaults_leave_with_it():
    plain = flowrig.loads(PLAIN).replace({"job_queue.every": "2m"})
    assert plain.replace({"platform": "business-central"}).replace({"platform": None}) == plain


def test_a_source_goes_by_its_name():
    scenario = flowrig.loads(PLAIN).replace(
        {"arrivals": [{"name": "a", "at": ["0s"]}, {"name": "b", "at": ["1s"]}]}
    )
    assert [source.size for source in scenario.replace({"arrivals.b.size": 4}).arrivals] == [1, 4]
    with pytest.raises(flowrig.ScenarioError, match="say which entry"):
        scenario.replace({"arrivals.size": 4})


@pytest.mark.parametrize(
    ("path", "said"),
    [
        ("targets.apy.latency", "did you mean api"),
        ("steps.send.timeot", "did you mean timeout"),
        ("steps.wait.callbacks.5.after", "there is no 5"),
        (
            "steps.send.actions.503.delay",
            "503 shares the row 502-504; write steps.send.actions.502-504.delay",
        ),
        ("seed.x", "whole number"),
        ("", "unknown setting"),
    ],
)
def test_a_wrong_path_is_refused(path, said):
    with pytest.raises(flowrig.ScenarioError, match=said):
        flowrig.loads(PLAIN).replace({path: "1s"})


def starting(start):
    return flowrig.load({"start": start, "steps": {"wait": {"type": "receive"}}})


@pytest.mark.parametrize(
    "start",
    [
        "2027/3/13 8:00",
        "13/03/2027 08:00",
        "03/13/2027 8:00 AM",
        "13.3.2027 08:00",
        "March 13, 2027 8am",
        "Sat Mar 13 2027 09:00:00 GMT+0100",
        "Sat, 13 Mar 2027 09:00:00 +0100",
    ],
)
def test_a_start_with_one_reading(start):
    assert starting(start).start_moment.timestamp() == starting("2027-03-13 08:00").start_moment.timestamp()


@pytest.mark.parametrize(
    ("start", "message"),
    [
        ("01/03/2027", "day first or month first"),
        ("March 2027", "is not a moment"),
        ("13/03/27", "is not a moment"),
        ("2027/13/03", "is not a moment"),
        ("13 March 2027 08:00 CST", "is not a moment"),
    ],
)
def test_a_start_with_none_or_several(start, message):
    with pytest.raises(flowrig.ScenarioError, match=message):
        starting(start)
