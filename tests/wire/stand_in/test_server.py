import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

import flowrig

RECEIVE = "/System/ReceiveTask/HttpPost/12/3/receive?key=abc123"
FORM = {"processInstanceId": "1", "q_sum": "5"}
ORDERS = """
steps:
  send: {type: endpoint, target: erp}
  wait: {type: receive, api_key: abc123, items: {q_sum: numeric, q_scan: file}}
targets: {erp: {latency: 1s, script: [500, 200]}}
expect: [completed == 1]
"""


def client_of(url, **options):
    return httpx.Client(base_url=url, trust_env=False, verify=False, **options)


def raw(url, request, *, leave=False):
    with socket.create_connection(("127.0.0.1", httpx.URL(url).port), timeout=10) as connection:
        connection.sendall(request)
        return None if leave else int(connection.recv(12, socket.MSG_WAITALL)[9:])


def curl(*words):
    command = ["curl", "-q", "-sS", "--noproxy", "*", "-m", "20", "-w", "\n%{http_code}", *map(str, words)]
    body, _, status = subprocess.check_output(command, text=True).rpartition("\n")
    return int(status), body


@pytest.mark.skipif(not shutil.which("curl") and not os.environ.get("CI"), reason="curl is not installed")
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_curl_drives_flowrig_serve(scenario_file, tmp_path, stop):
    (tmp_path / "scan.pdf").write_bytes(b"\0" * 2_000)
    (tmp_path / "large").write_bytes(b"x" * 2_000_000)
    options = [
        "--port",
        "0",
        "--clock",
        "manual",
        "--user",
        "ops",
        "--max-bytes",
        "9999",
        "--out",
        tmp_path / "out",
    ]
    with subprocess.Popen(
        [sys.executable, "-m", "flowrig", "serve", scenario_file(ORDERS), *options],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env=os.environ | {"FLOWRIG_PASSWORD": "hunter2"},
    ) as server:
        try:
            banner = "".join(server.stdout.readline() for _ in range(8))
            url, start, receive, restart, target, advance, _ = re.findall(r"http://\S+", banner)
            assert url.startswith("http://127.0.0.1:")
            user, ids = (
                ["-u", "ops:hunter2"],
                ["-H", "Content-Type: application/json", "-d", '{"taskIds": ["1"]}'],
            )
            assert curl("-d", "title=first", start) == (200, "1")
            assert curl("-X", "POST", advance)[0] == 401
            assert json.loads(curl(*user, "-X", "POST", advance)[1])["now"] == "2027-01-04T01:00:00+00:00"

            assert curl(*ids, restart)[0] == 401
            status, body = curl(*user, *ids, restart)
            assert status == 201
            curl(*user, "-d", "by=1s", f"{url}/flowrig/advance")
            assert "without errors" in curl(*user, json.loads(body)["links"][0]["href"])[1]

            form = ["-F", "key=abc123", "-F", "processInstanceId=1"]
            assert curl(receive)[0] == 405
            assert curl(*form, "-F", f"q_scan=@{tmp_path}/large", receive)[0] == 413
            assert "<key>q_sum</key>" in curl(*form, "-F", "q_sum=five", receive)[1]
            old = f"{url}/System/Event/IntermediateMessage/1/2/receive?key=abc123"
            assert curl("-d", "processInstanceId=1&saveOnly=true&q_sum=5", old) == (200, "")
            assert curl(*form, "-F", f"q_scan=@{tmp_path}/scan.pdf", receive) == (200, "")
            data = json.loads(curl(*user, f"{url}/flowrig/tokens/1")[1])
            assert data == {"title": "first", "q_sum": "5", "q_scan": ["scan.pdf"]}
            assert [curl(target)[0] for _ in range(2)] == [500, 200]
            server.send_signal(stop)
            printed = banner + server.communicate(timeout=30)[0]
        finally:
            server.kill()
    assert server.returncode == 0
    assert "old URL" in printed
    assert not re.search("hunter2|abc123|Traceback", printed)
    assert flowrig.read_result(tmp_path / "out").summary["completed"] == 1


def test_of_fifty_simultaneous_callbacks_exactly_one_is_taken(approval):
    stand_in, _ = approval()
    together = threading.Barrier(50)
    with stand_in.serve() as url, client_of(url, timeout=30) as client, ThreadPoolExecutor(50) as pool:

        def call(n):
            together.wait(30)
            return client.post(RECEIVE, data=FORM | {"q_sum": n}).status_code

        statuses = list(pool.map(call, range(50)))
    assert sorted(statuses) == [200] + [400] * 49
    assert stand_in.data(1)["q_sum"] == str(statuses.index(200))


def test_broken_and_oversized_requests_change_nothing(approval):
    stand_in, _ = approval(max_bytes=100)
    head = (
        f"POST {RECEIVE} HTTP/1.1\r\nHost: h\r\nContent-Type: application/x-www-form-urlencoded\r\n".encode()
    )
    body = b"processInstanceId=1&q_sum=5"
    with stand_in.serve() as url, client_of(url) as client:
        assert raw(url, b"not http\r\n\r\n") == 400
        assert raw(url, head + b"Content-Length: 999999999999\r\n\r\n") == 413
        assert (
            raw(url, head + b"Transfer-Encoding: chunked\r\n\r\nc8\r\n" + body.ljust(200, b"&") + b"\r\n")
            == 413
        )
        raw(url, head + b"Content-Length: 28\r\n\r\n" + body, leave=True)
        assert client.get("/flowrig/summary").json()["unfinished"] == 1
        assert client.post(RECEIVE, data=FORM).status_code == 200
    assert stand_in.result().callbacks["reason"].tolist() == ["accepted"]


def test_the_filter_ignores_forwarding_headers_and_leaves_loopback_in_control(approval):
    stand_in, _ = approval(allow="192.0.2.7")
    with stand_in.serve() as url, client_of(url) as client:
        assert client.post(RECEIVE, data=FORM, headers={"X-Forwarded-For": "192.0.2.7"}).status_code == 403
        assert client.post("/flowrig/advance?by=1s").status_code == 200
        assert (
            client.post("/flowrig/advance?by=1s", headers={"Origin": "https://page.invalid"}).status_code
            == 403
        )


def test_faults_are_real_on_a_socket(approval):
    stand_in, _ = approval()
    with stand_in.serve() as url, client_of(url) as client:
        for status in ["503", "connect_error", "timeout"]:
            assert client.post("/flowrig/fail-next", data={"status": status}).status_code == 200
        assert client.post(RECEIVE, data=FORM).status_code == 503
        with pytest.raises((httpx.RemoteProtocolError, httpx.ReadError)):
            client.post(RECEIVE, data=FORM)
        with pytest.raises(httpx.ReadTimeout):
            client.post(RECEIVE, data=FORM, timeout=0.2)
        assert client.post(RECEIVE, data=FORM).status_code == 200


@pytest.mark.parametrize(
    ("request_line", "status"),
    [
        ("POST advance", 400),
        ("POST advance?by=5", 400),
        ("POST advance?by=1s&bye=2", 400),
        ("GET advance?by=1s", 405),
        ("POST fail-next?status=200", 400),
        ("POST fail-next?applied=yes", 400),
        ("GET tokens/9", 404),
        ("GET other", 404),
    ],
)
def test_mistaken_control_requests(approval, request_line, status):
    stand_in, _ = approval()
    before, (method, path) = stand_in.now, request_line.split()
    with stand_in.serve() as url, client_of(url) as client:
        assert client.request(method, f"/flowrig/{path}").status_code == status
    assert stand_in.now == before


def test_a_fast_clock_runs_by_itself_and_a_latency_takes_real_time(stand_up):
    stand_in, _ = stand_up("""
        arrivals: {at: [0s]}
        steps: {wait: {type: receive, deadline: 1m}}
        targets: {erp: {latency: 1m}}
    """)
    began = time.monotonic()
    with stand_in.serve(speed=300) as url, client_of(url) as client:
        assert client.get("/targets/erp/").status_code == 200
        assert time.monotonic() - began >= 60 / 300
        assert client.get("/flowrig/summary").json()["expired"] == 1
    stopped_at = stand_in.now
    time.sleep(0.01)
    assert stand_in.now == stopped_at


def test_a_held_call_does_not_keep_the_server_from_stopping(stand_up, caplog):
    stand_in, _ = stand_up("steps: {wait: receive}\ntargets: {erp: {outages: [{for: 1h, status: stall}]}}")
    with ThreadPoolExecutor(1) as pool:
        with stand_in.serve(speed=1) as url:
            held = pool.submit(httpx.get, f"{url}/targets/erp", timeout=30, trust_env=False)
            while stand_in.calls.empty:
                time.sleep(0.01)
        assert isinstance(held.exception(), httpx.RemoteProtocolError | httpx.ReadError)
    assert not caplog.records


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--host", "0.0.0.0"], "--allow"),
        (["--clock", "fast"], "real, manual"),
        (["--clock", "0x"], "above 0"),
        (["--port", "70000"], "not a port"),
        (["--user", "ops"], "FLOWRIG_PASSWORD"),
        (["--user", "ops:hunter2"], "name alone"),
        (["--allow", "everyone"], "not an address"),
    ],
)
def test_serve_refuses_bad_options(cli, scenario_file, monkeypatch, options, expected):
    monkeypatch.delenv("FLOWRIG_PASSWORD", raising=False)
    ended = cli("serve", scenario_file(ORDERS), *options)
    assert (ended.code, expected in ended.err, "hunter2" in ended.err) == (2, True, False)


def test_a_port_in_use_and_an_unfit_folder_are_told_at_the_start(cli, scenario_file, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "cannot listen" in cli("serve", scenario_file(ORDERS), "--port", taken.getsockname()[1]).err
    (tmp_path / "tokens.parquet").write_text("mine")
    assert "another folder" in cli("serve", scenario_file(ORDERS), "--port", 0, "--out", tmp_path).err


def test_a_live_run_reaches_the_served_targets_by_its_steps_paths(stand_up):
    stand_in, _ = stand_up("""
        steps:
          order: {type: endpoint, target: erp, url: "https://erp.example/orders/{{token}}"}
          notify: {type: endpoint, target: crm}
        targets: {erp: {script: [201]}, crm: {script: [202]}}
    """)
    with stand_in.serve() as url:
        scenario = stand_in.scenario.replace({"arrivals": {"at": ["0s"]}})
        result = flowrig.run(scenario, targets=dict.fromkeys(["erp", "crm"], flowrig.Live(url)))
        assert httpx.post(f"{url}/elsewhere", trust_env=False).status_code == 404
    assert result.attempts["status"].tolist() == [201, 202]
