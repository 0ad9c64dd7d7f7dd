import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import flowrig

SECRETS = ("s3cret-cookie", "s3cret-bearer", "s3cret-query", "s3cret-body", "192.0.2.7")
PATIENT = "200-299: success, 503: {action: retry, retries: 9, delay: 5s}"


@pytest.fixture
def har(tmp_path):
    headers = [{"name": "Cookie", "value": SECRETS[0]}, {"name": "Authorization", "value": SECRETS[1]}]
    entries = [
        {
            "startedDateTime": f"2027-03-01T08:00:00.{number:02}Z",
            "time": 1,
            "clientIPAddress": SECRETS[4],
            "request": {
                "method": method,
                "url": f"https://recorded.invalid/{number}?api_key={SECRETS[2]}",
                "headers": headers,
                "postData": {"mimeType": "text/plain", "text": SECRETS[3] * (method == "PATCH")},
            },
            "response": {"status": status},
        }
        for number, (method, status) in enumerate([("GET", 503), ("PATCH", 200), ("GET", 200)])
    ]
    (tmp_path / "in.har").write_text(json.dumps({"log": {"entries": entries}}))
    return tmp_path / "in.har"


@pytest.fixture
def server():
    received = []

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
            received.append((self.command, self.path, body, self.headers.get("Cookie")))
            self.send_response(204)
            self.end_headers()

        do_GET = do_PATCH = answer  # noqa: N815

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{running.server_port}", received
        running.shutdown()


def everything_in(folder):
    tables = flowrig.read_result(folder / "result")
    texts = [file.read_text() for file in folder.rglob("*.*") if file.suffix != ".parquet"]
    return "".join([*texts, repr(tables), tables.attempts.to_csv(), tables.responses.to_csv()])


def test_nothing_printed_or_written_holds_a_secret_and_no_socket_is_opened(cli, har, tmp_path, monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("a connection was opened"))
    out = tmp_path / "out"
    saving = ["--out", out / "result", "--csv", "--har", out / "a.har", "--report", out / "a.html"]
    runs = [
        cli("import", har, "-o", out / "fit.yaml"),
        cli("run", out / "fit.yaml"),
        cli("replay", har, "--actions", PATIENT, "--explain", 1, *saving),
    ]
    assert [run.code for run in runs] == [0, 0, 0]
    har.unlink()
    text = everything_in(out) + "".join(run.out + run.err for run in runs)
    assert not [secret for secret in SECRETS if secret in text]
    assert flowrig.read_result(out / "result").summary["completed"] == 3


def test_writes_are_sent_only_with_their_own_flag(cli, har, server, tmp_path):
    url, received = server
    refused = cli("replay", har, "--live", url)
    assert (refused.code, received) == (2, [])
    assert "1 write (PATCH)" in refused.err
    assert cli("replay", har, "--live", url, "--method", "GET").code == 0
    assert [method for method, *_ in received] == ["GET", "GET"]
    received.clear()
    out = tmp_path / "out"
    done = cli("replay", har, "--live", url, "--send-writes", "--out", out / "result", "--har", out / "a.har")
    assert ("PATCH", f"/1?api_key={SECRETS[2]}", SECRETS[3], None) in received
    assert (len(received), done.out.split()[:3]) == (3, ["A", "live", "replay"])
    assert not [secret for secret in SECRETS if secret in everything_in(out) + done.out]


def test_a_live_replay_sends_each_message_once(cli, server, tmp_path):
    url, received = server
    rows = [f"{moment},PATCH,/orders/7,{status}" for moment, status in [(0, 503), (0.1, 503), (0.2, 200)]]
    (tmp_path / "a.csv").write_text("\n".join(["time_s,method,url,status", *rows]))
    assert cli("replay", tmp_path / "a.csv", "--live", url, "--send-writes").code == 0
    assert len(received) == 1
    rows = [f"{n / 10},PATCH,/orders,{503 if 100 < n < 140 else 200}" for n in range(200)]
    rows += [f"{n / 10 + 0.05},PATCH,/orders,503" for n in range(101, 140)]
    (tmp_path / "a.csv").write_text("\n".join(["time_s,method,url,status", *rows]))
    refused = cli("replay", tmp_path / "a.csv", "--live", url, "--send-writes")
    assert (refused.code, len(received)) == (2, 1)
    assert "cannot tell retries from new messages" in refused.err


def test_a_table_may_be_written_out_or_in_a_file(cli, har, scenario_file):
    sheet = "Code From,Code To,HTTP Action,Number of Retries,Delay\n200,299,Success,,\n503,503,Retry,1,900"
    files = scenario_file(f"{{{PATIENT}}}", "table.yaml"), scenario_file(sheet, "table.csv")
    for table in (PATIENT, f"{{{PATIENT}}}", *files):
        assert json.loads(cli("replay", har, "--actions", table, "--json").out)["calls"] == 4


def test_skipped_lines_are_told_plainly(cli, tmp_path):
    line = '192.0.2.7 - - [01/Mar/2027:08:00:01 +0000] "GET / HTTP/1.1" 200 0\n'
    (tmp_path / "a.log").write_text(f"{line}rubbish\n{line}")
    for words in (["replay", "--out", tmp_path / "out"], ["import", "-o", tmp_path / "fit.yaml"]):
        done = cli(*words, tmp_path / "a.log")
        assert done.code == 0
        assert done.err.startswith(f"warning: {tmp_path / 'a.log'}:2: 1 line")
        assert len(done.err.splitlines()) == 1


def test_a_message_names_the_option_as_it_is_typed(cli, tmp_path):
    (tmp_path / "a.csv").write_text("time,rc\n01/02/2027 08:00,503\n")
    assert "--date-order dmy" in cli("replay", tmp_path / "a.csv").err
    done = cli("replay", tmp_path / "a.csv", "--date-order", "dmy", "--column", "status=rc", "--json")
    assert json.loads(done.out)["errored"] == 1


@pytest.mark.parametrize("words", [["replay", "--har"], ["import", "--force", "-o"]])
def test_the_recording_is_never_replaced(cli, har, words):
    before = har.read_text()
    assert cli(*words, har, har.with_name("*.har")).code == 2
    assert har.read_text() == before
