import base64
import re
from pathlib import Path
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import pytest

import flowrig

SCENARIOS = Path(__file__).parents[2] / "scenarios"
LOOP = """
name: review
arrivals: {at: [0s]}
steps:
  send: {type: endpoint, target: erp, headers: {Authorization: hunter2}}
  check: {type: receive, api_key: hunter2, deadline: 1d, on_deadline: stay, next: {send: 10%, end: 90%}}
targets:
  erp: {outages: [{from: 1h, for: 5m}]}
"""


def diagram_words(scenario):
    svg = base64.b64decode(re.search(r"src=\"data:image/svg\+xml;base64,([^\"]+)", scenario._repr_html_())[1])
    return [each.text for each in ElementTree.fromstring(svg).iterfind(".//{*}text")]


def cells(html):
    rows = re.findall("<tr>(.*?)</tr>", html)
    return [
        [re.sub("<.*?>", "", cell) for cell in re.findall("<t[dh].*?>(.*?)</t[dh]>", row)] for row in rows
    ]


def test_a_scenario_in_plain_text():
    assert repr(flowrig.loads(LOOP)).split("\n\n")[2:5] == [
        "send: POST to erp, timeout 1m40s\n"
        "  200-299    success\n"
        "  429        retry, retries: 5, delay: 5s\n"
        "  502-504    reschedule, retries: 5\n"
        "  any other  error\n"
        "  -> check",
        "check: waits for a request, deadline 1d\n  -> send (10%)\n  -> end (90%)\n  -> check (deadline)",
        "target erp\n  outages: [{from: 1h, for: 5m}]",
    ]


def test_a_scenario_shows_its_routes_and_its_action_table():
    scenario = flowrig.loads(LOOP)
    assert {"send", "check", "completed", "10%", "90%", "deadline"} <= set(diagram_words(scenario))
    assert ["429", "retry", "5", "5s", ""] in cells(scenario._repr_html_())
    assert ["target erp", "outages: [{from: 1h, for: 5m}]"] in cells(scenario._repr_html_())
    assert "hunter2" not in f"{scenario!r}{scenario._repr_html_()}{diagram_words(scenario)}"


@pytest.mark.parametrize("file", sorted(SCENARIOS.glob("*.yaml")), ids=lambda file: file.stem)
def test_every_step_is_in_the_diagram(file):
    scenario = flowrig.load(file)
    assert set(scenario.steps) <= set(diagram_words(scenario))


def test_too_many_steps_for_a_diagram_are_listed():
    html = flowrig.load(
        {"steps": {f"s{n}": {"type": "delay", "duration": "1s"} for n in range(200)}}
    )._repr_html_()
    assert "<img" not in html
    assert "s199: takes 1s" in html


def test_a_result_shows_figures_verdicts_and_a_picture_and_leaves_no_figure_open():
    before = plt.get_fignums()
    html = flowrig.run(
        flowrig.load(SCENARIOS / "retry-storm.yaml").replace({"expect": ["errored == 0"]})
    )._repr_html_()
    assert "errored 280 calls 2,100 done twice 0" in " ".join(re.sub("<.*?>", " ", html).split())
    assert cells(html) == [["FAIL", "errored == 0", "errored is 280"]]
    assert 'alt="30% of 400 tokens completed; 280 errored"' in html
    assert plt.get_fignums() == before


def test_names_stay_text():
    name = '"><script>x</script>'
    steps = {name: {"type": "endpoint", "target": name}}
    scenario = flowrig.load({"name": name, "arrivals": {"at": [0]}, "steps": steps, "targets": {name: {}}})
    assert "<script>" not in scenario._repr_html_() + flowrig.run(scenario)._repr_html_()
    assert name in diagram_words(scenario)


def test_a_filters_webhook_path_is_not_shown(tmp_path):
    (tmp_path / "calls.csv").write_text("time,url,status\n")
    recording = {
        "file": tmp_path / "calls.csv",
        "path": "/services/T0AAAAAAA/B0BBBBBBB/hunter2hunter2hunter2abc",
    }
    wait = {"type": "receive", "callbacks": [{"recorded": recording}]}
    scenario = flowrig.load(
        {"arrivals": recording, "steps": {"wait": wait}, "targets": {"t": {"recorded": recording}}}
    )
    shown = f"{scenario!r}{scenario._repr_html_()}{diagram_words(scenario)}"
    assert "calls.csv" in shown
    assert "hunter2" not in shown


def test_a_name_cannot_steer_a_terminal():
    name = "a\x1b[2J\n::error::x"
    result = flowrig.run({"name": name, "arrivals": {"at": [0]}, "steps": {"wait": "receive"}})
    shown = f"{result!r}\n{result.scenario!r}\n{result.explain(1)}"
    assert "\x1b" not in shown
    assert "\n::error" not in shown


def test_too_many_routes_for_a_diagram_are_listed():
    anywhere = {f"s{n}": "5%" for n in range(20)}
    html = flowrig.load(
        {"steps": {name: {"type": "receive", "next": anywhere} for name in anywhere}}
    )._repr_html_()
    assert "<img" not in html
    assert "-&gt; s19 (5%)" in html
