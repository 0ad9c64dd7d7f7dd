import pytest

import flowrig

CLEAN = """
    arrivals: {at: [0s]}
    data: {q_region: north}
    steps:
      send:
        type: endpoint
        target: erp
        method: PUT
        actions: {200-299: success, 400-599: error, timeout: error, connect_error: error}
      wait:
        type: receive
        api_key: {env: UNSET_KEY}
        items: {q_due: {type: date}}
        deadline: 1d
      last: {type: delay, duration: 1s}
    targets: {erp: {}}
"""


@pytest.fixture
def warnings(scenario_file):
    def find(changes):
        findings = flowrig.lint(flowrig.load(scenario_file(CLEAN)).replace(changes)).warnings
        return [(each.rule, each.problem.setting) for each in findings]

    return find


@pytest.mark.parametrize(
    ("changes", "rule", "setting"),
    [
        ({"steps.wait.deadline": None}, "no-deadline", "steps.wait"),
        ({"steps.wait.api_key": ""}, "blank-key", "steps.wait.api_key"),
        ({"steps.wait.next": "end"}, "unreachable", "steps.last"),
        ({"steps.wait.next": {"end": "100%", "last": "0%"}}, "unreachable", "steps.last"),
        ({"steps.wait.on_max_visits": "end"}, "unreachable", "steps.wait.on_max_visits"),
        ({"arrivals.step": "wait"}, "unreachable", "steps.send"),
        ({"steps.send.actions.timeout": None}, "falls-through", "steps.send.actions"),
        ({"steps.send.method": "POST", "restart.every": "1h"}, "repeated-post", "steps.send.actions"),
        ({"steps.wait.deadline": "30s"}, "vendor-range", "steps.wait.deadline"),
        ({"steps.wait.deadline": "10001m"}, "vendor-range", "steps.wait.deadline"),
        ({"steps.wait.deadline": "10000mo"}, "vendor-range", "steps.wait.deadline"),
        ({"steps.wait.deadline": {"expression": "#q_due.addDays(1)"}}, "unset-item", "steps.wait.deadline"),
        ({"steps.send.headers.X-Due": "{{q_due}}"}, "unset-item", "steps.send.headers.X-Due"),
        ({"steps.send.next": [{"if": {"q_x": 1}, "to": "end"}]}, "unset-item", "steps.send.next.0.if.q_x"),
        (
            {"steps.wait.callbacks": [{"form": {"q_due": "{{q_x}}"}}]},
            "unset-item",
            "steps.wait.callbacks.0.form.q_due",
        ),
    ],
)
def test_each_risk_is_one_warning(warnings, changes, rule, setting):
    assert warnings(changes) == [(rule, setting)]


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"steps.send.timeout": "6m", "job_queue": {"every": "90s", "workers": 6}},  # no platform is named
        {"steps.wait.deadline": "10020m"},  # 167 hours
        {"steps.send.body": "{{token}} {{q_region}}"},
        {"steps.wait.next": [{"if": {"q_due": ""}, "to": "end"}]},
        {"steps.wait.next": "end", "steps.wait.on_deadline": "last"},
        {"steps.last.next": {"wait": "10%", "end": "90%"}, "steps.wait.deadline": {"from": "q_due"}},
        {"steps.send.method": "POST", "restart.every": "1h", "targets.erp.idempotent": True},
    ],
)
def test_no_false_alarm(warnings, changes):
    assert warnings(changes) == []


def test_command_gives_file_and_line(cli, scenario_file):
    file = scenario_file(CLEAN.replace("        deadline: 1d\n", ""))
    done = cli("lint", file)
    assert done.code == 0
    assert f"{file}:9: warning: steps.wait: there is no deadline" in done.out
    assert cli("lint", file, "--strict").code == 1
    assert cli("lint", file, "--strict", "--ignore", "no-deadline").code == 0
    assert "did you mean no-deadline" in cli("lint", file, "--ignore", "nodeadline").err


def test_a_bad_file_hides_no_other(cli, scenario_file):
    good = scenario_file(CLEAN.replace(", timeout: error", ""))
    done = cli("lint", scenario_file("steps: 3", "bad.yaml"), good)
    assert done.code == 2
    assert "bad.yaml:1" in done.err
    assert "case.yaml:8" in done.out


def test_html_is_escaped():
    html = flowrig.lint({"steps": {"<img>": {"type": "receive"}}})._repr_html_()
    assert "steps.&lt;img&gt;" in html
    assert "<img>" not in html
