import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import httpx
import pandas as pd
import pytest
import respx

import flowrig

URL = "https://erp.example/orders"


def in_turn(*answers):
    router = respx.Router()
    router.post(URL).mock(
        side_effect=[httpx.Response(each) if isinstance(each, int) else each for each in answers]
    )
    return {"erp": router}


def test_the_mock_reads_the_token_and_the_simulated_moment(one_step):
    seen = []

    def answer(request):
        call = request.extensions["flowrig"]
        seen.append((call.token, call.step, call.attempt, call.data["q_a"], call.moment))
        return httpx.Response(429 if call.attempt == 1 else 200)

    flowrig.run(one_step({"at": ["2d"]}, data={"q_a": "x"}), targets={"erp": answer})
    assert seen == [
        (1, "send", 1, "x", datetime(2027, 1, 6, 0, 0, 0, tzinfo=UTC)),
        (1, "send", 2, "x", datetime(2027, 1, 6, 0, 0, 5, tzinfo=UTC)),
    ]


def test_the_model_keeps_its_outages_limit_and_latency(one_step, times):
    erp = {
        "latency": "1s",
        "outages": [{"for": "5s"}],
        "rate_limit": {"limit": 1, "per": "1h"},
        "script": [418],
    }
    scenario = one_step({"at": ["0s", "10s", "20s"]}, erp=erp, actions={201: "success"})
    result = flowrig.run(scenario, targets=in_turn(201))
    assert result.attempts["status"].tolist() == [503, 201, 429]
    assert times(result, "attempts", "finished") == [1, 11, 21]


def test_a_queued_request_is_the_one_that_was_sent(one_step):
    attempts = []

    def answer(request):
        attempts.append(request.extensions["flowrig"].attempt)
        return httpx.Response(200)

    actions = {200: "success", "timeout": {"action": "retry", "retries": 2}}
    scenario = one_step(erp={"latency": "10s", "capacity": 1}, timeout="1s", actions=actions)
    flowrig.run(scenario, targets={"erp": answer})
    assert attempts == [1, 2, 3]


@pytest.mark.parametrize(
    ("answer", "finished", "fault", "applied"),
    [
        (200, 1, None, True),
        (400, 1, None, False),
        (503, 1, None, False),
        (500, 1, None, None),
        (502, 1, None, None),
        (504, 1, None, None),
        (httpx.ConnectError, 1, "connect_error", False),
        (httpx.ReadError, 1, "connect_error", None),
        (httpx.ReadTimeout, 30, "timeout", None),
        (httpx.Response(200, extensions={"latency": "29s"}), 29, None, True),
        (httpx.Response(200, extensions={"latency": "30s"}), 30, "timeout", None),
    ],
)
def test_what_each_answer_means(one_step, times, answer, finished, fault, applied):
    scenario = one_step(erp={"latency": "1s"}, timeout="30s", actions={200: "success"})
    result = flowrig.run(scenario, targets=in_turn(answer))
    found = [None if pd.isna(value) else value for value in result.attempts.loc[0, ["fault", "applied"]]]
    assert (times(result, "attempts", "finished"), found) == ([finished], [fault, applied])


def test_the_timeout_holds_against_the_modelled_latency(one_step, times):
    result = flowrig.run(one_step(erp={"latency": "2m"}), targets=in_turn(200))
    assert (times(result, "attempts", "finished"), result.attempts["fault"][0]) == ([100], "timeout")
    assert result.attempts["applied"].isna().all()


@pytest.mark.parametrize(("idempotent", "duplicates"), [(False, 1), (True, 0)])
def test_ignorance_counts_as_a_duplicate_unless_the_target_is_idempotent(one_step, idempotent, duplicates):
    scenario = one_step(erp={"idempotent": idempotent}).replace(
        {"steps.wait": {"type": "receive", "callbacks": [{"from": "send", "after": "1s"}]}}
    )
    summary = flowrig.run(scenario, targets=in_turn(504, 200)).summary
    assert (summary["duplicates"], summary["completed"]) == (duplicates, 1)


@pytest.mark.parametrize(
    ("headers", "wait"),
    [
        ({"Retry-After": "42"}, 42),
        ({"Retry-After": "Mon, 04 Jan 2027 00:02:00 GMT"}, 120),
        ({"Retry-After": "Fri, 31 Dec 1999 23:59:59 GMT", "Date": "Fri, 31 Dec 1999 23:59:00 GMT"}, 59),
        ({"Retry-After": "soon"}, 5),
    ],
)
def test_retry_after_is_read(one_step, times, headers, wait):
    scenario = one_step().replace({"steps.send.actions.429.retry_after": True})
    result = flowrig.run(scenario, targets=in_turn(httpx.Response(429, headers=headers), 200))
    assert times(result, "attempts", "sent") == [0, wait]


@pytest.mark.parametrize(
    ("status", "method", "body"), [(302, "GET", b""), (303, "GET", b""), (307, "POST", b"x")]
)
def test_redirects_are_followed_unless_the_step_says_not(one_step, status, method, body):
    router = respx.Router()
    router.post(URL).respond(status, headers={"Location": "/moved"})
    moved = router.route(method=method, path="/moved").respond(200)
    assert flowrig.run(one_step(body="x"), targets={"erp": router}).attempts["status"].tolist() == [200]
    assert moved.calls.last.request.content == body
    result = flowrig.run(one_step(follow_redirects=False), targets={"erp": router})
    assert result.attempts["status"].tolist() == [status]


def test_a_redirect_loop_ends(one_step):
    result = flowrig.run(
        one_step(), targets={"erp": lambda _: httpx.Response(308, headers={"Location": "/"})}
    )
    assert result.attempts["status"].tolist() == [308]
    assert "after 5 in a row" in repr(result)


def passing_through():
    router = respx.Router()
    router.route().pass_through()
    return router


async def not_plain(request):
    return httpx.Response(200)


@pytest.mark.parametrize(
    ("targets", "message"),
    [
        ({"epr": respx.Router()}, "there is no target 'epr'; did you mean erp"),
        ({"erp": "http://127.0.0.1:1"}, r"a str cannot answer; .*Live\(url\)"),
        ({"erp": respx.Router()}, rf"no route matches POST {URL} \(step send, token 1\)"),
        ({"erp": respx.Router(assert_all_mocked=False)}, "no route matches"),
        ({"erp": passing_through()}, "would pass through .* use Live"),
        (in_turn(429), "no answer left"),
        ({"erp": lambda request: 200}, "the mock gave int "),
        ({"erp": not_plain}, "not async"),
    ],
)
def test_mistakes_are_clear_errors(one_step, targets, message):
    with pytest.raises(flowrig.ScenarioError, match=message):
        flowrig.run(one_step(), targets=targets)


def test_a_mocks_own_exception_reaches_the_caller(one_step):
    with pytest.raises(KeyError, match="mine"):
        flowrig.run(one_step(), targets=in_turn(KeyError("mine")))


def test_a_router_keeps_only_its_latest_calls_but_counts_all(one_step):
    router = respx.Router()
    route = router.post(URL).respond(200)
    flowrig.run(one_step({"every": "1s", "count": 300}), targets={"erp": router})
    assert (len(router.calls), len(route.calls)) == (50, 50)
    assert (router.calls.call_count, route.call_count) == (300, 300)
    assert route.calls.last.request.extensions["flowrig"].token == 300
    router.reset()
    assert (router.calls.call_count, route.call_count, route.called) == (0, 0, False)


@pytest.mark.parametrize(("idempotent", "callbacks"), [(False, [30, 40, 50]), (True, [30])])
def test_work_done_after_the_timeout_sets_a_callback_off_as_in_a_model(
    simulate, times, idempotent, callbacks
):
    scenario = f"""
        arrivals: {{at: [0s]}}
        steps:
          send:
            {{type: endpoint, target: erp, timeout: 10s,
              actions: {{200: success, timeout: {{action: retry, retries: 2}}}}}}
          wait: {{type: receive, callbacks: [{{from: send}}]}}
        targets: {{erp: {{latency: 30s, idempotent: {idempotent}}}}}
    """
    modelled, mocked = simulate(scenario), simulate(scenario, targets={"erp": lambda _: httpx.Response(200)})
    assert times(mocked, "callbacks", "sent") == times(modelled, "callbacks", "sent") == callbacks
    assert mocked.summary["duplicates"] == len(callbacks) - 1
    assert pd.isna(mocked.attempts["applied"][0])


def test_two_runs_in_two_threads_never_see_each_other(one_step):
    in_step = threading.Barrier(2, timeout=20)

    def statuses(status):
        def answer(request):
            in_step.wait()
            return httpx.Response(status)

        router = respx.Router()
        router.post(URL).mock(side_effect=answer)
        return flowrig.run(one_step({"every": "1s", "count": 20}), targets={"erp": router}).attempts["status"]

    with ThreadPoolExecutor(2) as pool:
        assert [each.tolist() for each in pool.map(statuses, [201, 404])] == [[201] * 20, [404] * 20]


def test_kept_responses_are_bounded_prefer_failures_and_are_saved(one_step, tmp_path):
    def answer(request):
        is_last = request.extensions["flowrig"].token == 10
        return httpx.Response(400, text="x" * 10_000) if is_last else httpx.Response(200, json={"id": 7})

    scenario = one_step({"every": "1s", "count": 10})
    result = flowrig.run(scenario, targets={"erp": answer}, keep_responses=3)
    assert result.responses[["token", "status", "body", "size", "truncated"]].values.tolist() == [
        [1, 200, '{"id":7}', 8, False],
        [2, 200, '{"id":7}', 8, False],
        [10, 400, "x" * 4096, 10_000, True],
    ]
    assert "7 responses were not kept" in repr(result)
    result.save(tmp_path / "out")
    pd.testing.assert_frame_equal(flowrig.read_result(tmp_path / "out").responses, result.responses)

    flowrig.run(scenario, targets={"erp": answer}).save(tmp_path / "out")
    assert not (tmp_path / "out/responses.parquet").exists()
    pd.testing.assert_frame_equal(flowrig.read_result(tmp_path / "out").responses, result.responses[:0])


def test_a_modelled_run_imports_neither_httpx_nor_pandas(scenario_file):
    file = scenario_file("arrivals: {at: [0s]}\nsteps: {a: {type: endpoint, target: b}}\ntargets: {b: {}}")
    command = [sys.executable, "-X", "importtime", "-m", "flowrig", "run", file]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    assert {line.rpartition("|")[2].strip() for line in lines} & {"httpx", "pandas", "simpy"} == {"simpy"}
