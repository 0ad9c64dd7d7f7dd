"""The explorer, driven through its widgets. The storm lets 20 of its 400 messages through in each wave."""

import asyncio
import gc
import re
import threading
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from markupsafe import Markup
from matplotlib.figure import Figure

import flowrig
from flowrig.engine.simulation import Simulation
from flowrig.notebook import background
from flowrig.notebook import explorer as explorer_module
from flowrig.notebook.export import exported_python, exported_yaml
from flowrig.notebook.parameters import Parameter, labels_of
from flowrig.notebook.variation import Losses, change_in_words, variation_in_words

SCENARIOS = Path(__file__).parents[2] / "scenarios"
STORM = SCENARIOS / "retry-storm.yaml"
RETRIES, LIMIT = "steps.export.actions.429.retries", "targets.shop.rate_limit.limit"
TABLE, SEND_RETRIES = "steps.export.actions", "steps.send.actions.503.retries"


@pytest.fixture
def explorer():
    made = flowrig.explore(STORM, {RETRIES: [5, 9, 19], LIMIT: None})
    yield made
    made.close()


def completed(explorer):
    return explorer.result.summary["completed"]


def test_controls_come_from_the_scenarios_own_settings():
    controls = flowrig.explore(STORM).editor.settings
    assert {path: control.input.text.value for path, control in controls.items()} == {
        "job_queue.every": "1m",
        "arrivals.size": "400",
        "targets.shop.latency": "100ms",
        LIMIT: "20",
        "targets.shop.rate_limit.per": "1s",
    }


@pytest.mark.parametrize("file", sorted(SCENARIOS.glob("*.yaml")), ids=lambda file: file.stem)
def test_each_control_reads_back_what_it_shows(file):
    explorer = flowrig.explore(file)
    scenario = flowrig.load(file)
    for control in explorer.editor.controls:
        again = scenario.replace({control.path: control.read()})
        assert again.to_dict(defaults=True) == scenario.to_dict(defaults=True)
    explorer.close()


def test_a_slider_changes_the_run_and_the_table_follows(explorer):
    explorer.editor.settings[RETRIES].input.slider.value = 1
    assert completed(explorer) == 200
    assert "200 errored" in explorer.run_pane.picture.value
    assert explorer.editor.tables[TABLE].rows[1].retries.text.value == "9"


def test_the_table_changes_the_run_and_the_slider_follows(explorer):
    explorer.editor.settings[RETRIES].input.slider.value = 1
    explorer.editor.tables[TABLE].rows[1].retries.text.value = "18"
    assert completed(explorer) == 380
    assert explorer.editor.settings[RETRIES].input.slider.value == 2


def test_rows_are_removed_and_added(explorer):
    table = explorer.editor.tables[TABLE]
    table.rows[1].remove.click()
    assert completed(explorer) == 20
    table.add.click()
    table.rows[1].answer.value = "4xx"
    assert completed(explorer) == 120
    table.add.click()
    table.rows[2].answer.value = "429"
    assert "429 overlaps 400-499" in table.message.value


def test_a_bad_value_shows_its_message_in_place_and_keeps_the_last_run(explorer):
    control, picture = explorer.editor.settings[LIMIT], explorer.run_pane.picture.value
    control.input.text.value = "<b>x"
    assert "&#39;&lt;b&gt;x&#39; is not a whole number" in control.message.value
    assert f"{LIMIT}: &#39;&lt;b&gt;x&#39; is not a whole number" in explorer.status.message.value
    explorer.editor.settings[RETRIES].input.slider.value = 1
    assert (bool(control.message.value), explorer.editor.settings[RETRIES].message.value) == (True, "")
    assert (completed(explorer), explorer.run_pane.picture.value) == (120, picture)
    control.input.text.value = "30"
    assert (completed(explorer), control.message.value, explorer.status.message.value) == (300, "", "")


def test_a_pinned_run_stands_against_the_next(explorer):
    explorer.pin()
    explorer.editor.settings[RETRIES].input.slider.value = 2
    assert ">-280<" in explorer.run_pane.figures.value
    assert "now: All 400 tokens completed" in explorer.run_pane.picture.value
    assert RETRIES in explorer.run_pane.figures.value
    explorer.unpin()
    assert "pinned" not in explorer.run_pane.figures.value


def test_a_tokens_story(explorer):
    explorer.tabs.selected_index = 2
    assert "Token 121 (arrivals): errored" in explorer.story_pane.story.value
    explorer.story_pane.token.value = 400
    explorer.editor.settings[RETRIES].input.slider.value = 2
    assert "Token 400 (arrivals): completed" in explorer.story_pane.story.value
    explorer.story_pane.token.value = 401
    assert "there is no token 401" in explorer.story_pane.story.value


def test_the_scenario_is_taken_away_and_reset(explorer):
    explorer.editor.settings[LIMIT].input.text.value = "50"
    explorer.editor.seed.value = 3
    explorer.tabs.selected_index = 3
    wanted = flowrig.load(STORM).replace({LIMIT: 50, "seed": 3})
    assert explorer.scenario == flowrig.loads(explorer.yaml) == wanted
    assert flowrig.load(STORM).replace(explorer.changes) == wanted
    assert "limit: 50" in explorer.export_pane.widget.value
    explorer.reset()
    assert (explorer.scenario, explorer.editor.settings[LIMIT].input.text.value) == (
        flowrig.load(STORM),
        "20",
    )


def test_a_setting_without_a_value_can_be_named():
    explorer = flowrig.explore(STORM, {"restart.every": ["1m", "1h"]})
    explorer.editor.settings["restart.every"].input.text.value = "1m"
    assert completed(explorer) == 400


@pytest.mark.parametrize(
    ("path", "advice"),
    [("job_queue.evry", "every"), ("steps.exprt.timeout", "export"), ("restrt.every", "restart")],
)
def test_an_unknown_setting_is_refused(path, advice):
    with pytest.raises(flowrig.ScenarioError, match=f"did you mean {advice}"):
        flowrig.explore(STORM, [path])


def test_a_burst_of_changes_is_one_run(explorer, monkeypatch):
    limits = []

    def counting(scenario, progress):
        limits.append(scenario.targets["shop"].rate_limit.limit)
        return flowrig.run(scenario)

    async def drag():
        for limit in range(21, 31):
            explorer.editor.settings[LIMIT].input.text.value = str(limit)
        await asyncio.sleep(2 * explorer_module.PAUSE_SECONDS)
        assert completed(explorer) == 180

    monkeypatch.setattr(explorer_module, "run", counting)
    monkeypatch.setattr(
        explorer_module, "PAUSE_SECONDS", 0.5
    )  # so that a busy machine cannot split the burst
    asyncio.run(drag())
    assert limits == [30]


def test_figures_do_not_leak(explorer):
    def figures():
        gc.collect()
        return plt.get_fignums(), sum(type(each) is Figure for each in gc.get_objects())

    before = figures()
    for limit in ("30", "40", "50"):
        explorer.editor.settings[LIMIT].input.text.value = limit
    assert figures() == before


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.01)


def is_running():
    return any(thread.name == "flowrig explorer" for thread in threading.enumerate())


def is_faded(explorer):
    return "flowrig-faded" in explorer.run_pane.widget._dom_classes


def retrying(retries):
    """With 900 retries, this takes far longer than any test."""
    step = {
        "type": "endpoint",
        "target": "erp",
        "actions": {200: "success", 503: {"action": "retry", "retries": retries, "delay": "1s"}},
    }
    return {
        "arrivals": {"every": "1s", "count": 20_000},
        "steps": {"send": step},
        "targets": {"erp": {"script": [503]}},
    }


@pytest.fixture
def endless():
    made = flowrig.explore(retrying(0), [SEND_RETRIES])
    yield made, made.editor.settings[SEND_RETRIES].input.text
    made.close()


@pytest.mark.parametrize("way_out", ["a newer value", "stop", "reset"])
def test_a_long_run_shows_progress_and_gives_way(endless, way_out):
    explorer, retries = endless

    async def use():
        retries.value = "900"
        await until(lambda: explorer.status.bar.value > 0)
        assert is_running()
        assert is_faded(explorer)
        if way_out == "a newer value":
            retries.value = "1"
        else:
            (explorer.status.stop.click if way_out == "stop" else explorer.reset)()
        calls = explorer.result.summary["calls"]
        await until(lambda: not is_running())
        return calls

    assert asyncio.run(use()) == (40_000 if way_out == "a newer value" else 20_000)
    assert ("Stopped" in explorer.status.message.value) == (way_out == "stop")
    assert explorer.status.stop.layout.display == "none"
    assert is_faded(explorer) == (way_out == "stop")


def test_a_long_first_run_leaves_the_cell_free():
    async def use():
        explorer = flowrig.explore(retrying(900), [SEND_RETRIES])
        await until(lambda: "Running" in explorer.status.message.value)
        explorer.stop()
        with pytest.raises(flowrig.ResultError, match="the first run was stopped"):
            _ = explorer.result
        explorer.status.run_again.click()
        await until(lambda: "Running" in explorer.status.message.value)
        explorer.editor.settings[SEND_RETRIES].input.text.value = "1"
        assert explorer.result.summary["calls"] == 40_000
        assert "20,000 errored" in explorer.run_pane.picture.value
        explorer.close()

    asyncio.run(use())


def test_a_first_run_that_fails_raises_its_error():
    def send(token):
        return token.no_such_thing

    with pytest.raises(flowrig.ScenarioError, match="no_such_thing"):
        flowrig.explore(STORM, clients={"export": send})


def test_a_cancelled_run_gives_back_its_memory(endless, monkeypatch):
    explorer, retries = endless
    monkeypatch.setattr(background, "_SIZE_WORTH_COLLECTING", 0)

    async def use():
        retries.value = "900"
        await until(lambda: explorer.status.bar.value > 0)
        explorer.stop()
        await until(lambda: not is_running())

    gc.collect()
    gc.disable()
    try:
        asyncio.run(use())
        assert not any(type(each) is Simulation for each in gc.get_objects())
    finally:
        gc.enable()


def lead_after_more_seeds(subject, *edits, pin=False):
    async def use():
        explorer = flowrig.explore(subject, [path for path, _ in edits])
        if pin:
            explorer.pin()
        for path, value in edits:
            explorer.editor.settings[path].input.text.value = value
        assert explorer.result
        assert "one run" in explorer.run_pane.lead.value
        await until(lambda: "Over " in explorer.run_pane.lead.value)
        lead = Markup(explorer.run_pane.lead.value).striptags()
        explorer.close()
        return lead

    return asyncio.run(use())


def coin(heads):
    """Each of 400 tokens completes with this chance."""
    return {
        "arrivals": {"every": "1s", "count": 400},
        "steps": {"send": {"type": "endpoint", "target": "erp"}},
        "targets": {"erp": {"responses": {200: f"{heads}%", 400: f"{100 - heads}%"}}},
    }


def test_a_run_is_given_the_range_over_more_seeds():
    lead = lead_after_more_seeds(coin(50))
    found = re.fullmatch(r"Over 10 seeds, (\d+) to (\d+) tokens are lost and nothing is done twice.", lead)
    assert 160 < int(found[1]) < 200 < int(found[2]) < 240  # 200, with a deviation of 10


def test_a_pinned_run_leads_with_the_losses_and_their_certainty():
    assert lead_after_more_seeds(STORM, (RETRIES, "2"), pin=True) == (
        "60 more tokens are lost than in the pinned run: 340 of 400 against 280 of 400. "
        "Over 10 seeds, the mean difference is +60 (the same for every seed)."
    )
    lead = lead_after_more_seeds(coin(50), ("targets.erp.responses", "{200: 75%, 400: 25%}"), pin=True)
    low, high = re.search(r"fewer tokens .* is -([\d.]+) to -([\d.]+) \(95% interval\)", lead).groups()
    assert 115 > float(low) > float(high) > 85  # a quarter of 400


def test_a_difference_within_chance_and_one_in_duplicates_are_said():
    rows = [[Losses(10, 0), Losses(10 + change, 4)] for change in (-1, 0, 1)]
    assert variation_in_words(rows, 1) == (  # Student's t for 3 runs is 4.303
        "Over 3 seeds, the mean difference is -2.48 to +2.48 (95% interval, so it may be chance), "
        "and +4 (the same for every seed) in duplicates."
    )


def test_unfinished_tokens_are_neither_lost_nor_a_gain():
    pinned = flowrig.run(STORM)
    assert change_in_words(pinned, flowrig.run(flowrig.load(STORM).replace({"until": "1s"}))) == (
        "100 more tokens fail to complete than in the pinned run: 380 of 400 against 280 of 400."
    )


def test_a_recordings_other_models_are_in_the_range():
    lead = lead_after_more_seeds(SCENARIOS / "recordings/overload.jsonl")
    assert re.match(r"Over \d+ seeds and the \d+ models that fit the recording, \d+ to \d+ tokens", lead)


def test_restarts_are_switched_off_and_keep_their_edits():
    explorer = flowrig.explore(flowrig.load(STORM).replace({"restart.every": "1m"}))
    explorer.editor.settings["restart.every"].input.text.value = "2m"
    explorer.editor.restarts.value = False
    assert (completed(explorer), explorer.changes) == (120, {"restart": None})
    explorer.editor.restarts.value = True
    assert (completed(explorer), explorer.changes) == (400, {"restart.every": "2m"})


@pytest.mark.parametrize("answer", ["", "503", "429", "nonsense"])
def test_reset_leaves_no_dead_row(explorer, answer):
    table = explorer.editor.tables[TABLE]
    table.rows[0].remove.click()
    table.add.click()
    table.rows[-1].answer.value = answer
    explorer.reset()
    assert [(row.answer.value, row.action.value) for row in table.rows] == [
        ("200-299", "success"),
        ("429", "retry"),
    ]
    assert (table.message.value, explorer.status.message.value, is_faded(explorer)) == ("", "", False)
    table.rows[1].retries.text.value = "9"
    assert completed(explorer) == 200


def test_labels_are_never_alike():
    paths = ["steps.a.duration.lognormal.median", "steps.erp.limit", "targets.erp.limit"]
    assert labels_of([Parameter(path, (), [], "") for path in paths]) == ["a.duration.median", *paths[1:]]


@pytest.mark.parametrize(
    "changed_first", [{}, {"arrivals.size": 300}], ids=["as in its file", "changed before"]
)
def test_the_python_to_take_away_repeats_the_run(changed_first):
    explorer = flowrig.explore(flowrig.load(STORM).replace(changed_first), seed=5)
    explorer.editor.settings[LIMIT].input.text.value = "30"
    code, names = exported_python(explorer.scenario, explorer.changes, {}), {}
    exec(code, names)
    assert (names["scenario"], names["result"].seed) == (explorer.scenario, 5)
    assert ("retry-storm.yaml" in code) == (not changed_first)


@pytest.mark.parametrize("file", sorted(SCENARIOS.rglob("*.yaml")), ids=lambda file: file.stem)
def test_what_is_taken_away_loads_as_the_same_scenario_from_another_folder(file, monkeypatch):
    monkeypatch.chdir(SCENARIOS)
    scenario = flowrig.load(file.relative_to(SCENARIOS)).replace({"seed": 5})
    monkeypatch.chdir(SCENARIOS.parent / "notebooks")
    for explored in (scenario, scenario.replace({"name": "no longer as in its file"})):
        making, names = exported_python(explored, {}, {}).rpartition("\n")[0], {}
        exec(making, names)
        assert names["scenario"] == flowrig.loads(exported_yaml(explored)) == explored
        assert str(SCENARIOS.parent) not in making + exported_yaml(explored)


def test_a_function_without_a_name_is_left_for_the_user_to_put_in():
    code = exported_python(flowrig.load(STORM), {}, {"export": lambda token: None})
    assert code.endswith("flowrig.run(scenario, clients={'export': YOUR_FUNCTION})")


def test_what_is_taken_away_holds_no_key_and_no_folder(monkeypatch):
    monkeypatch.chdir(SCENARIOS.parent)
    header = "steps.export.headers"
    explorer = flowrig.explore(STORM, [header])
    explorer.editor.settings[header].input.text.value = "{Authorization: hunter2}"
    assert "hunter2" not in explorer.yaml + exported_python(explorer.scenario, explorer.changes, {})
    recorded = {"arrivals": {"file": SCENARIOS / "recordings/incident.log"}, "steps": {"wait": "receive"}}
    assert "file: scenarios/recordings/incident.log" in flowrig.explore(recorded).yaml


NESTED = """
arrivals: {at: [0s]}
steps:
  both:
    type: parallel
    wait_for: all
    branches:
      only:
        each:
          type: for_each
          count: 2
          steps:
            send:
              type: endpoint
              target: erp
              total_timeout: 1h
              breaker: {failure_rate: 50%, window: 100, open: 1m}
              actions:
                200: success
                402: {action: error, to: declined}
                "503, timeout": {action: retry, delays: [0s, 1s, 2s, 3s, 4s, 5s, 6s], jitter: 20%}
  declined: {type: end, outcome: cancelled}
targets: {erp: {script: [503], slowdowns: [{for: 1m, factor: 2}]}}
"""


def test_a_nested_step_and_its_policies_have_controls():
    scenario = flowrig.loads(NESTED)
    explorer = flowrig.explore(scenario)
    wanted = {
        "steps.both.wait_for",
        "steps.send.breaker.open",
        "steps.send.total_timeout",
        "targets.erp.slowdowns.factor",
    }
    assert wanted <= set(explorer.editor.settings)
    for control in (*explorer.editor.settings.values(), *explorer.editor.tables.values()):
        assert scenario.replace({control.path: control.read()}).to_dict(defaults=True) == scenario.to_dict(
            defaults=True
        )
    explorer.editor.settings["steps.each.count"].input.text.value = "3"
    assert explorer.result.summary["calls"] == 3 * 8
    explorer.editor.tables["steps.send.actions"].rows[2].more.value = "delays: [1s], to: declined"
    assert (explorer.result.summary["cancelled"], explorer.status.message.value) == (1, "")
    assert (
        flowrig.explore(scenario, ["steps.send.breaker.probes"])
        .editor.settings["steps.send.breaker.probes"]
        .read()
        == "1"
    )


def test_a_recording_is_explored_through_its_best_model():
    explorer = flowrig.explore(SCENARIOS / "recordings/overload.jsonl")
    assert explorer.result.summary["errored"] == pytest.approx(97, abs=15)  # as many as the recording lost
    explorer.editor.settings["steps.send.timeout"].input.text.value = "10s"
    assert explorer.result.summary["errored"] == 0
    assert "models that fit the recording" in explorer.run_pane.lead.value
    names = {}
    exec(exported_python(explorer.scenario, explorer.changes, {}), names)
    assert names["result"].summary["calls"] == explorer.result.summary["calls"]


@pytest.mark.parametrize("size", [0, 3], ids=["no token", "no call"])
def test_every_plot_and_tab_can_be_chosen_when_it_has_nothing_to_show(size):
    steps = {"work": {"type": "delay", "duration": "1s"}}
    explorer = flowrig.explore(
        {"arrivals": {"at": ["1s"] * 3}, "until": f"{size * 1000 + 1}ms", "steps": steps}
    )
    for act in (explorer.unpin, explorer.pin):
        act()
        for name in explorer.run_pane.plots[0].options:
            explorer.run_pane.plots[0].value = name
            assert "<img" in explorer.run_pane.picture.value
    explorer.tabs.selected_index = 1
    assert ("completed after 1s" if size else "no token") in explorer.story_pane.story.value
