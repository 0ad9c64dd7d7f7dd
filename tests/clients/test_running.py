"""What a run makes of a function's requests, return value and exceptions."""

import asyncio
import json
import sys
import time
import uuid

import httpx
import pytest
import requests
import respx
import tenacity

import flowrig

URL = "https://erp.example/orders"
APPLIED_THEN_LOST = "script: [{status: 504, applied: true}, 200]"


def run(text, send, **options):
    return flowrig.run(flowrig.loads(text), clients={"send": send}, **options)


def test_a_returned_mapping_updates_the_data_that_routes_read():
    def send(token):
        assert token.data == {"q_region": "north"}
        return {"q_state": httpx.post(URL).json()["state"], "q_ok": True}

    result = run(
        """
        arrivals: {at: [0s, 1s]}
        data: {q_region: north}
        steps:
          send: {type: endpoint, target: erp, next: [{if: {q_state: s2, q_ok: true}, to: end}, {to: expire}]}
        targets: {erp: {json: {state: "s{{token}}"}}}
        """,
        send,
    )
    assert result.tokens["outcome"].tolist() == ["expired", "completed"]


def test_hosts_send_a_request_to_another_target_and_secrets_stay_out_of_the_tables():
    def send(token):
        requests.post("https://Login.example:8443/token").raise_for_status()
        requests.post(URL, params={"api_key": "synthetic-secret"}).raise_for_status()

    result = run(
        """
        arrivals: {at: [0s]}
        steps: {send: {type: endpoint, target: erp}}
        targets: {erp: {script: [503]}, login: {hosts: [login.example], latency: 3s}}
        """,
        send,
    )
    assert result.attempts[["target", "status"]].values.tolist() == [["login", 200], ["erp", 503]]
    assert result.attempts["request"][1] == f"POST {URL}?api_key=REDACTED"
    assert "synthetic-secret" not in result.deliveries["detail"][0]


@pytest.mark.parametrize(
    ("request_twice", "duplicates"),
    [
        (lambda n: httpx.post(URL, json={"id": 1}), 1),
        (lambda n: httpx.post(URL, json={"line": n}), 0),
        (lambda n: httpx.post(f"{URL}/{n}"), 0),
        (lambda n: httpx.get(URL), 0),
        (lambda n: httpx.post(URL, files={"file": b"same"}), 1),
        (lambda n: requests.post(URL, files={"file": b"same"}), 1),
        (lambda n: requests.post(URL, data=iter([b"ab", b"c"] if n else [b"a", b"bc"])), 1),
    ],
)
def test_which_second_request_is_a_duplicate(run_client, request_twice, duplicates):
    result = run_client(lambda token: [request_twice(0), request_twice(1)], arrivals="{at: [0s, 0s]}")
    assert result.summary["duplicates"] == 2 * duplicates


def test_a_restart_that_rebuilds_its_body_still_repeats_the_request(run_client):
    result = run_client(
        lambda token: httpx.post(URL, json={"at": time.time()}).raise_for_status(),
        f"{{{APPLIED_THEN_LOST}}}",
        rest="restart: {every: 1h}",
    )
    assert (result.summary["completed"], result.summary["duplicates"]) == (1, 1)
    assert result.attempts["attempt"].tolist() == [1, 2]


def test_a_retry_with_another_body_is_pointed_out(run_client):
    attempts = iter([1, 2])
    send = tenacity.retry(lambda token: httpx.post(URL, json={"attempt": next(attempts)}).raise_for_status())
    assert "1 call failed but took effect" in " ".join(run_client(send, f"{{{APPLIED_THEN_LOST}}}").notes)


@pytest.mark.parametrize(("make_key", "duplicates"), [(lambda: "one", 0), (lambda: uuid.uuid4().hex, 1)])
def test_an_idempotency_key_spares_only_a_repeat_that_has_it(run_client, make_key, duplicates):
    send = tenacity.retry(lambda token: requests.post(URL, headers={"X-Key": make_key()}).raise_for_status())
    result = run_client(send, f"{{idempotent: {{header: x-key}}, {APPLIED_THEN_LOST}}}")
    assert result.summary["duplicates"] == duplicates


def test_a_mock_gets_the_clients_request_and_gives_the_response_behind_the_models_outage(run_client):
    router, seen = respx.Router(), []
    route = router.post(URL).respond(201, json={"id": 7}, headers={"Location": "/orders/7"})

    def send(token):
        response = requests.post(URL, json={"order": token.number})
        seen.append((response.status_code, response.json(), response.headers.get("Location")))

    result = run_client(
        send, "{outages: [{for: 1s}]}", "{at: [0s, 1s]}", targets={"erp": router}, keep_responses=True
    )
    assert seen == [(503, {}, None), (201, {"id": 7}, "/orders/7")]
    assert json.loads(route.calls.last.request.content) == {"order": 2}
    assert result.responses["status"].tolist() == [201]


def test_a_request_that_no_route_matches_is_not_swallowed_by_the_clients_retries(run_client):
    with pytest.raises(flowrig.ScenarioError, match="no route matches POST"):
        run_client(tenacity.retry(lambda token: httpx.post(URL)), targets={"erp": respx.Router()})


def test_a_live_target_is_refused(run_client):
    with pytest.raises(flowrig.ScenarioError, match="cannot be live"):
        run_client(lambda token: None, targets={"erp": flowrig.Live("http://erp.invalid")})


def test_an_exception_is_an_error_with_the_users_line_and_takes_on_error(run_client):
    def send(token):
        httpx.post(URL).raise_for_status()

    result = run_client(send, "{script: [503]}", step="on_error: expire")
    assert result.summary["expired"] == 1
    assert result.deliveries["detail"][0].endswith(f"(test_running.py:{send.__code__.co_firstlineno + 1})")
    assert not result.bugs


def test_a_bug_fails_the_run_even_behind_a_retry_wrapper(run_client, tmp_path):
    @tenacity.retry(stop=tenacity.stop_after_attempt(2))
    def send(token):
        httpx.post(URL, json=token.payload)

    result = run_client(send, arrivals="{at: [0s], size: 3}")
    (bug,) = result.bugs
    assert all(words in bug for words in ("AttributeError", "test_running.py:", "3 deliveries"))
    assert not result.passed
    result.save(tmp_path / "saved")
    assert flowrig.read_result(tmp_path / "saved").bugs == result.bugs


@pytest.mark.parametrize(("status", "is_bug"), [(200, True), (503, False)])
def test_a_missing_key_is_a_bug_only_after_a_success(run_client, status, is_bug):
    result = run_client(lambda token: httpx.post(URL).json()["id"], f"{{script: [{status}]}}")
    assert bool(result.bugs) == is_bug


@pytest.mark.parametrize("is_async", [False, True])
def test_leaving_a_block_cancels_the_function_where_it_waits(is_async):
    unwound = []

    def blocking(token):
        try:
            httpx.post(f"{URL}/{token.index}", timeout=None)
        finally:
            unwound.append((token.index, time.time() % 3600))

    async def coroutine(token):
        try:
            await httpx.AsyncClient(timeout=None).post(f"{URL}/{token.index}")
        finally:
            unwound.append((token.index, time.time() % 3600))

    result = run(
        """
        arrivals: {at: [0s]}
        steps:
          lines: {type: for_each, count: 2, deadline: 5s, steps: {send: {type: endpoint, target: erp}}}
        targets: {erp: {latency: 20s}}
        """,
        coroutine if is_async else blocking,
    )
    assert sorted(unwound) == [(1, 5), (2, 5)]
    assert (result.summary["expired"], result.attempts["applied"].tolist()) == (1, [True, True])


def test_the_steps_concurrency_and_total_timeout_still_apply(run_client, sent):
    async def send(token):
        await httpx.AsyncClient().post(URL)
        await asyncio.sleep(3600)

    result = run_client(send, arrivals="{at: [0s, 0s]}", step="concurrency: 1, total_timeout: 30s")
    assert (sent(result), result.summary["errored"]) == ([0, 30], 2)


def test_ten_thousand_blocking_calls_wait_at_once(run_client):
    result = run_client(lambda token: time.sleep(60), arrivals="{at: [0s], size: 10000}")
    assert (result.summary["backlog_max"], result.summary["duration_max"]) == (10_000, 60)


def test_ctrl_c_unwinds_the_run(run_client):
    def interrupt(done, total):
        raise KeyboardInterrupt

    def send(token):
        while True:
            time.sleep(1)

    with pytest.raises(KeyboardInterrupt):
        run_client(send, rest="until: 3650d", progress=interrupt)
    assert run_client(lambda token: None).summary["completed"] == 1


@pytest.mark.parametrize(
    ("clients", "words"),
    [
        ({"sned": print}, "did you mean send?"),
        ({"send": 5}, "cannot be called"),
        ({"send": lambda: None}, "must take one argument"),
        ({"send": "json"}, "write it like shop.orders:send"),
        ({"send": "json:lods"}, "did you mean loads?"),
        ({"send": "no_such_module_here:send"}, "cannot be imported: ModuleNotFoundError"),
        (print, "give each function with its step"),
    ],
)
def test_a_mistake_in_the_clients_is_named(clients, words):
    scenario = {"steps": {"send": {"type": "endpoint", "target": "erp"}}, "targets": {"erp": {}}}
    with pytest.raises(flowrig.ScenarioError) as raised:
        flowrig.run(scenario, clients=clients)
    assert words in str(raised.value)


def test_the_steps_unused_method_does_not_hide_a_clients_duplicates(run_client):
    result = run_client(lambda token: [httpx.post(URL), httpx.post(URL)], step="method: GET")
    assert result.summary["duplicates"] == 1


def test_two_files_of_one_name_are_not_taken_for_each_other(run_client, tmp_path, monkeypatch):
    monkeypatch.setattr("sys.path", sys.path[:])
    for version in ("old", "new"):
        (tmp_path / version).mkdir()
        (tmp_path / version / "twin.py").write_text("def send(token): pass")
    run_client(f"{tmp_path}/old/twin.py:send")
    with pytest.raises(flowrig.ScenarioError, match="another module named twin is loaded already"):
        run_client(f"{tmp_path}/new/twin.py:send")
    del sys.modules["twin"]
