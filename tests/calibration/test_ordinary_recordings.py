"""Recordings in which the load played no part, but whose own answers could still mislead a what-if."""

import random
from pathlib import Path

import pandas as pd
import pytest

import flowrig

ORDER_SYNC = Path(__file__).parents[2] / "scenarios" / "order-sync.yaml"
FAULTY = set(random.Random(0).sample(range(590), 30))
ON_THE_BROKEN_PATH = set(random.Random(0).sample(range(600), 300))
RETRYING = {"500, 503": {"action": "retry", "retries": 10, "delay": "60s"}}


def recording(answer, retries, delay=30, until=1200):
    """A message every 2 s. `retries` is a number, or gives one for each message's number."""
    rows = []
    for number in range(until // 2):
        for attempt in range(1 + (retries(number) if callable(retries) else retries)):
            moment = 2.01 * number + (delay + 0.1) * attempt
            status = answer(moment, number)
            rows += [(moment, "/orders", status, 0.1, f"order-{number}")] * (moment < until)
            if status == 201:
                break
    return pd.DataFrame(rows, columns=["time_s", "url", "status", "duration_s", "idempotency_key"])


def down(begins, ends):
    return lambda moment, _: 503 if begins <= moment < ends else 201


def faulty(status):
    return lambda _, number: status if number in FAULTY else 201


def only_half_retry(number):
    return 20 * (number % 2)


def test_a_500_that_was_never_retried_may_or_may_not_be_cured():
    result = flowrig.replay(recording(faulty(500), 0), actions=RETRYING)
    low, high = result.ranges["errored"]
    assert (result.recorded.summary["errored"], low) == (30, 0)
    assert 27 <= high <= 50
    assert result.notes[0].startswith("The recording cannot settle this")
    assert any("too few retries after 500" in note for note in result.notes)


def test_a_500_that_retries_cured_leaves_no_doubt():
    chance = random.Random(1)
    log = recording(lambda *_: 500 if chance.random() < 0.05 else 201, 2)
    assert flowrig.replay(log, actions=RETRYING).ranges["errored"] == (0, 0)


def test_a_fit_keeps_a_failure_that_retries_did_not_cure():
    fitted = flowrig.fit(recording(faulty(500), 2, delay=1))
    assert "5% of the messages got 500 however often they were sent." in fitted.notes
    assert not fitted.scenario.targets["service"].outages
    patient = fitted.scenario.replace({"steps.send.actions.500.retries": 20})
    assert flowrig.run(patient).summary["errored"] == pytest.approx(30, abs=16)  # three deviations


def test_a_restart_does_not_cure_a_fitted_422():
    fitted = flowrig.fit(recording(faulty(422), 0))
    restarted = flowrig.run(fitted.scenario.replace({"restart": {"every": "1h", "max_restarts": 3}}))
    assert restarted.summary["errored"] == fitted.result.summary["errored"] > 10


def test_two_clients_refuse_a_question_that_keeps_their_table():
    log = recording(down(300, 600), only_half_retry)
    for ask in (lambda: flowrig.replay(log, timeout="10s"), lambda: flowrig.fit(log)):
        with pytest.raises(flowrig.TrafficError, match=r"no single action table .* --actions"):
            ask()


def test_two_clients_still_answer_for_a_whole_table():
    result = flowrig.replay(
        recording(down(300, 600), only_half_retry),
        actions={"503": {"action": "retry", "retries": 2, "delay": "50s"}},
    )
    assert result.summary["errored"] == pytest.approx((300 - 2 * 50) / 2, abs=2)
    assert any(note.startswith("Back-test: sent the recorded calls") for note in result.notes)


def test_recorded_answers_alone_have_a_range_for_an_outage_that_outlasts_them():
    log = recording(
        lambda moment, number: 503 if number in ON_THE_BROKEN_PATH and moment > 900 else 201, 3, delay=5
    )
    log["url"] = ["/a" if int(key[6:]) in ON_THE_BROKEN_PATH else "/b" for key in log["idempotency_key"]]
    result = flowrig.replay(log, actions=RETRYING)
    assert result.scenario.targets["service"].recorded
    assert result.ranges["errored"] == (0, sum(900 < 2.01 * number < 1200 for number in ON_THE_BROKEN_PATH))
    with pytest.raises(flowrig.TrafficError, match=r"failures keep to certain paths.*--path"):
        flowrig.fit(log)


@pytest.mark.parametrize(
    ("assume", "timeout", "errored"),
    [(None, "9s", 1), ("mild", "9s", 0), ("mild", "5s", 1), ("severe", "9s", 1)],
)
def test_the_mildest_reading_answers_a_timeout_just_too_late(log, assume, timeout, errored):
    file = log([(at, f"/orders/{at + 10}", *(("timeout", 5) if at == 7 else (201, 0.1))) for at in range(20)])
    settings = {
        "arrivals": {"file": str(file)},
        "steps": {"send": {"type": "endpoint", "target": "erp", "timeout": timeout}},
        "targets": {"erp": {"recorded": {"file": str(file)} | ({"assume": assume} if assume else {})}},
    }
    assert flowrig.run(settings).summary["errored"] == errored


def test_an_outage_with_restarts_in_batches_is_fitted(tmp_path):
    flowrig.write_har(flowrig.run(ORDER_SYNC), tmp_path / "run.har")
    fitted = flowrig.fit(tmp_path / "run.har")
    target = fitted.scenario.targets["service"]
    (outage,) = target.outages
    assert (outage.from_ / 60e6, outage.for_ / 60e6) == pytest.approx((120, 20), abs=0.2)
    assert (target.rate_limit.limit, str(target.rate_limit.per)) == (60, "1m")
    assert fitted.closeness.loc["errored"].tolist() == [0, 0]
    assert "only the closest table" in fitted.to_yaml()


@pytest.mark.parametrize("name", ["request_id", "http_x_request_id"])
def test_an_id_that_a_proxy_makes_up_does_not_turn_retries_into_messages(name):
    log = recording(down(300, 600), 3, delay=1).drop(columns="idempotency_key")
    log[name] = [f"{row:032x}" for row in log.index]
    assert flowrig.replay(log).recording.messages is None
    with pytest.raises(flowrig.TrafficError, match="cannot tell retries from new messages"):
        flowrig.replay(log, actions=RETRYING)
    stated = flowrig.replay(log, recorded_actions={"503": {"action": "retry", "retries": 3, "delay": "1s"}})
    assert stated.summary["tokens"] == pytest.approx(597, abs=3)
    assert flowrig.replay(log, columns={"request_id": name}).recording.messages == len(log)


def test_a_table_whose_id_has_a_name_of_its_own_is_told_how_to_name_it():
    log = recording(down(300, 600), 3, delay=1).rename(columns={"idempotency_key": "Order"})
    with pytest.raises(flowrig.TrafficError, match=r"\('Order'\) holds one.*--column request_id=NAME"):
        flowrig.replay(log, actions=RETRYING)
    with pytest.raises(flowrig.TrafficError, match="first run flowrig import"):
        flowrig.sweep(log, {"steps.send.timeout": ["1s"]})


def test_a_mistake_is_named_by_its_option():
    with pytest.raises(flowrig.ScenarioError, match=r"^timeout: "):
        flowrig.replay(recording(down(0, 0), 0, until=20), timeout=10)


def test_a_scenario_is_not_taken_for_a_recording():
    with pytest.raises(flowrig.TrafficError, match="is a scenario, not a recording"):
        flowrig.replay(ORDER_SYNC)


def test_python_takes_the_same_yaml_files_as_the_command_line(tmp_path):
    (tmp_path / "more.yaml").write_text("actions:\n  503: {action: retry, retries: 2, delay: 50s}\n")
    (tmp_path / "was.yml").write_text("200-299: success\n")
    (tmp_path / "known.json").write_text('{"latency": "100ms"}')
    result = flowrig.replay(
        recording(down(300, 600), 0),
        actions=str(tmp_path / "more.yaml"),
        recorded_actions=tmp_path / "was.yml",
        known=tmp_path / "known.json",
    )
    assert result.summary["errored"] == pytest.approx((300 - 2 * 50) / 2, abs=2)
    assert result.tried["known"] == "{latency: 100ms}"
