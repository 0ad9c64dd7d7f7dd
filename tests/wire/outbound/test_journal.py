"""The record that a live run keeps as it goes."""

import csv
import subprocess
import sys
import threading

import httpx
import pytest

import flowrig


def rows_of(file, *names):
    with file.open(newline="") as stream:
        return [tuple(row[name] for name in names) for row in csv.DictReader(stream)]


def test_each_call_is_listed_before_the_server_has_it(one_step, serve, tmp_path):
    file, listed = tmp_path / "sent.csv", []

    def erp(request):
        listed.append(rows_of(file, "token", "applied")[-1])
        return httpx.Response({"/1": 201, "/2": 400, "/3": 500}[request.url.path])

    scenario = one_step(
        {"every": "1s", "count": 3}, url="https://erp.example/{{token}}?api_key=hunter2hunter2"
    )
    flowrig.run(scenario, targets={"erp": flowrig.Live(serve(erp).url, speed=100, journal=file)})
    assert listed == [("1", "unknown"), ("2", "unknown"), ("3", "unknown")]
    assert rows_of(file, "answer", "applied")[1::2] == [("201", "yes"), ("400", "no"), ("500", "unknown")]
    assert rows_of(file, "method", "url")[0] == ("POST", "https://erp.example/1?api_key=REDACTED")


def test_nothing_more_is_sent_once_the_journal_cannot_be_written(one_step, serve, tmp_path):
    file = tmp_path / "sent.csv"
    server = serve(lambda request: file.unlink() or file.mkdir() or httpx.Response(200))
    live = flowrig.Live(server.url, speed=100, journal=file)
    with pytest.raises(flowrig.RunStoppedError, match="nothing more was sent") as stopped:
        flowrig.run(one_step({"every": "1m", "count": 3}), targets={"erp": live})
    assert len(server.seen) == stopped.value.result.summary["calls"] == 1


def test_a_killed_command_leaves_its_journal_and_a_finished_one_does_not(cli, scenario_file, serve, tmp_path):
    held, released, out = threading.Event(), threading.Event(), tmp_path / "out"

    def erp(request):
        if request.url.path == "/2":
            held.set()
            released.wait(60)
        return httpx.Response(200)

    file = scenario_file("""
        arrivals: {every: 1h, count: 3}
        steps: {send: {type: endpoint, target: erp, url: "https://erp.example/{{token}}"}}
        targets: {erp: {}}
    """)
    server = serve(erp)
    words = ["run", file, "--live", f"erp={server.url}", "--speed", "100000", "--out", out]
    with subprocess.Popen([sys.executable, "-m", "flowrig", *words]) as process:
        assert held.wait(60)
        process.kill()
    released.set()
    assert rows_of(out / "sent.csv", "token", "applied") == [("1", "unknown"), ("1", "yes"), ("2", "unknown")]

    again = cli(*words)
    assert (again.code, "an earlier run sent" in again.err, len(server.seen)) == (2, True, 2)
    (out / "sent.csv").unlink()
    assert cli(*words).code == 0
    assert not (out / "sent.csv").exists()
