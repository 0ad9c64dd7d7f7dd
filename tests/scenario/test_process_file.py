"""A scenario that names a process file: what each of the two may say, and what is kept of them."""

import json
import re
import shutil
from pathlib import Path

import httpx
import pytest

import flowrig

SHIPPED = Path(__file__).parents[2] / "scenarios"
SCENARIO, MACHINE = Path("checkout.yaml"), Path("processes/checkout.asl.json")


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    shutil.copytree(SHIPPED / "processes", tmp_path / "processes")
    shutil.copy(SHIPPED / SCENARIO, tmp_path)
    monkeypatch.chdir(tmp_path)


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def test_the_gate_words_a_change_as_the_file_does(cli):
    assert cli("test", SCENARIO, "--save-baseline", "--no-worse-by", "errored=0").code == 0
    edit(MACHINE, '"MaxAttempts": 5', '"MaxAttempts": 2')
    failed = cli("test", SCENARIO)
    assert failed.code == 1
    assert "Charge: MaxAttempts 5 to 2" in failed.out
    assert "the file's contents" not in failed.out


def test_a_milder_outage_does_not_excuse_a_changed_process(cli):
    cli("test", SCENARIO, "--save-baseline", "--no-worse-by", "errored=0")
    edit(MACHINE, '"MaxAttempts": 5', '"MaxAttempts": 2')
    edit(SCENARIO, "for: 3m", "for: 3s")
    assert cli("test", SCENARIO).code == 1


def test_a_saved_result_keeps_what_the_file_said():
    result = flowrig.run(SCENARIO)
    result.save("saved")
    MACHINE.unlink()
    saved = flowrig.read_result("saved")
    assert saved.scenario.process.said["Charge"]["MaxAttempts (States.ALL)"] == "5"
    again = flowrig.run(saved.scenario)
    assert again.summary == result.summary
    assert "The steps are a copy of checkout.asl.json, which is not read again." in again.notes


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        (
            "Charge:",
            "Charged:",
            r"checkout.yaml:5: steps.Charged: .*no element 'Charged'; did you mean Charge",
        ),
        ("target: bank", "actions: {200: success}", r"yaml:5: .*actions: .*decides this; .*asl.json:5"),
        ("Restock: 10%", "Declined: 10%", r"yaml:6: .*no way leads from here to 'Declined'"),
        ("Restock: 10%", "Restock: 5%", r"yaml:6: .*total 95%"),
        ("10m, 1h", "10m, soon", r"yaml:7: .*Ship callback.callbacks.0.after"),
        ("CardDeclined", "CardDeclind", r"yaml:9: errors.CardDeclind: .*did you mean CardDeclined"),
        ("processes/", "gone/", r"yaml:2: process: there is no file"),
    ],
)
def test_mistakes_in_the_scenario_have_its_lines(old, new, said):
    edit(SCENARIO, old, new)
    with pytest.raises(flowrig.ScenarioError, match=said):
        flowrig.load(SCENARIO)


def test_findings_have_the_process_files_lines():
    edit(MACHINE, '"MaxAttempts": 5', '"MaxAttempts": 2')
    (finding,) = (
        each for each in flowrig.lint(SCENARIO) if each.rule == "outage" and "actions" in each.problem.setting
    )
    assert (Path(finding.problem.file), finding.problem.line) == (MACHINE, 11)


def test_a_way_that_the_shares_leave_out_is_disclosed():
    edit(SCENARIO, "{Ship: 90%, Restock: 10%}", "Ship")
    assert any(note.endswith("In stock? to Restock.") for note in flowrig.run(SCENARIO).notes)


def test_what_the_steps_were_made_from_cannot_be_replaced_afterwards():
    with pytest.raises(flowrig.ScenarioError, match="edit the file"):
        flowrig.load(SCENARIO).replace({"errors.CardDeclined": 409})


def guesses(scenario):
    note = next((note for note in flowrig.run(scenario).notes if "unedited" in note), ": ")
    return set(note.partition(": ")[2].removesuffix(".").split(", ")) - {""}


def test_guesses_are_listed_until_they_are_edited(cli):
    assert cli("import", MACHINE, "-o", "new.yaml").code == 0
    draft = Path("new.yaml")
    others = {"arrivals", "errors.CardDeclined", "targets.Charge", "targets.Ship"}
    assert guesses(draft) == {"steps.In stock?.next", "steps.Ship.callbacks", *others}
    edit(draft, "Ship: 50%, Restock: 50%", "Ship: 80%, Restock: 20%")
    assert guesses(draft) == {"steps.Ship.callbacks", *others}
    assert guesses(flowrig.load(draft).replace({"steps.Ship callback.callbacks.0.after": "1s"})) == others
    assert cli("import", MACHINE, "-o", "new.yaml").code == 2
    draft.write_text(re.sub("# guess.*", "", draft.read_text()))
    assert guesses(draft) == set()


def test_an_imported_loop_without_a_way_out_ends(cli):
    states = {
        "Poll": {"Type": "Task", "Next": "Rest"},
        "Rest": {"Type": "Wait", "Seconds": 1, "Next": "Poll"},
    }
    Path("loop.json").write_text(json.dumps({"StartAt": "Poll", "States": states}))
    assert cli("import", "loop.json").code == 0
    summary = flowrig.run("scenario.yaml").summary
    assert (summary["expired"], summary["calls"], summary["duplicates"]) == (100, 1000, 0)


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--host", "a"], "--host: this is for recordings"),
        (["-o", MACHINE], "checkout.asl.json"),
        ([MACHINE], "one process"),
    ],
)
def test_import_refuses(cli, words, said):
    refused = cli("import", MACHINE, *words)
    assert (refused.code, said in refused.err) == (2, True)


def test_a_placeholder_outside_quotes_is_named():
    edit(MACHINE, "7200", "${Limit}")
    with pytest.raises(flowrig.ScenarioError, match=r"asl\.json:25: not valid JSON: .*placeholder"):
        flowrig.load(SCENARIO)


def test_a_task_without_a_target_gets_one_of_its_name_also_over_http():
    edit(SCENARIO, "Charge: {target: bank}", "")
    edit(MACHINE, '"Charge"', '"Charge the card (EU)?"')
    scenario = flowrig.load(SCENARIO).replace({"arrivals": {"at": ["0s"]}})
    result = flowrig.run(scenario, targets={"Charge the card (EU)?": lambda request: httpx.Response(402)})
    assert result.summary["cancelled"] == 1


def test_the_draft_guesses_what_each_of_several_ends_means(cli):
    assert cli("import", "processes/booking.bpmn", "-o", "new.yaml").code == 0
    steps = flowrig.load("new.yaml").steps
    outcomes = {name: steps[name].outcome for name in ("booked", "refused", "lapsed")}
    assert outcomes == {"booked": "completed", "refused": "cancelled", "lapsed": "expired"}
    assert guesses(Path("new.yaml")) >= {f"steps.{name}.outcome" for name in outcomes}
    Path("new.yaml").write_text(re.sub(".*outcome.*", "", Path("new.yaml").read_text()))
    notes = flowrig.run("new.yaml").notes
    assert any(note.endswith("count as completed: booked, refused, lapsed.") for note in notes)


def test_a_last_state_that_only_a_catch_leads_to_is_guessed_to_be_a_loss(cli):
    catch = [{"ErrorEquals": ["States.ALL"], "Next": "Apologise"}]
    states = {
        "Charge": {"Type": "Task", "Catch": catch, "End": True},
        "Apologise": {"Type": "Task", "End": True},
    }
    Path("pay.json").write_text(json.dumps({"StartAt": "Charge", "States": states}))
    assert cli("import", "pay.json").code == 0
    assert guesses(Path("scenario.yaml")) >= {"steps.Charge.outcome", "steps.Apologise.outcome"}
    scenario = flowrig.load("scenario.yaml")
    assert flowrig.run(scenario).summary["completed"] == 100
    assert flowrig.run(scenario.replace({"targets.Charge.script": [500]})).summary["errored"] == 100
