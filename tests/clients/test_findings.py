"""Client code that would make a run's figures look better than they are."""

import contextlib
import time
import uuid
from datetime import UTC, datetime
from functools import partial

import httpx
import pytest
import requests

import flowrig

URL = "https://erp.example/orders"
LIMITED = "{rate_limit: {limit: 2, per: 1m}}"
FIVE = "{at: [0s], size: 5}"


def ignores_the_status(token):
    requests.post(URL)


def swallows_the_error(token):
    with contextlib.suppress(httpx.HTTPError):
        httpx.post(URL).raise_for_status()


@pytest.mark.parametrize("send", [ignores_the_status, swallows_the_error])
def test_a_hidden_failure_fails_the_run_and_stops_an_experiment(run_client, send):
    result = run_client(send, LIMITED, FIVE, rest="expect: [errored == 0]")
    assert [verdict.passed for verdict in result.verdicts] == [False]
    assert "from 3 deliveries whose request was never applied (most often 429)" in result.bugs[0]
    limits = {"targets.erp.rate_limit.limit": [1, 2]}
    for experiment in (
        partial(flowrig.replicate, runs=2),
        lambda scenario, **options: flowrig.tune(scenario, limits, minimize="calls", **options),
        flowrig.limits,
    ):
        with pytest.raises(flowrig.ScenarioError, match="hides failures"):
            experiment(result.scenario, clients={"send": send})
    assert flowrig.sweep(result.scenario, limits, clients={"send": send})["error"].str.contains("hides").all()


@pytest.mark.parametrize(
    ("send", "target"),
    [
        (lambda token: {"q_sent": httpx.post(URL).is_success}, LIMITED),
        (lambda token: httpx.get(URL), LIMITED),
        (swallows_the_error, "{script: [409]}"),
        (swallows_the_error, "{latency: 9s}"),  # applied after the client's timeout
    ],
)
def test_a_failure_that_is_reported_or_loses_nothing_is_no_bug(run_client, send, target):
    assert run_client(send, target, FIVE).bugs == ()


def test_code_that_sends_nothing_cannot_pass_an_expectation(run_client):
    result = run_client(lambda token: None, rest="expect: [errored == 0]")
    assert (result.passed, "the expectations test nothing" in result.bugs[0]) == (False, True)


def test_a_function_that_takes_the_token_for_its_number_is_refused(run_client):
    with pytest.raises(flowrig.ScenarioError, match="whole token into a URL; wrap your function"):
        run_client(lambda order_id: requests.put(f"{URL}/{order_id}"))


@pytest.mark.parametrize(
    ("value", "duplicates"),
    [
        (lambda n: datetime.now().isoformat(), 1),
        (lambda n: f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S}", 1),
        (lambda n: time.time(), 1),
        (lambda n: int(time.time() * 1000), 1),
        (lambda n: str(uuid.uuid4()), 1),
        (lambda n: n, 0),
        (lambda n: 1_900_000_000 + n, 0),
        (lambda n: f"2030-01-07T09:2{n}:30", 0),
    ],
)
@pytest.mark.parametrize("place", ["json", "data"])
def test_a_retry_with_a_new_timestamp_or_uuid_is_still_a_repeat(run_client, value, duplicates, place):
    def send(token):
        for n in range(2):
            requests.post(URL, **{place: {"order": 7, "value": value(n)}})

    target = "{latency: 1250ms, script: [{status: 504, applied: true}, 200]}"
    assert run_client(send, target, rest="timezone: Asia/Kathmandu").summary["duplicates"] == duplicates
