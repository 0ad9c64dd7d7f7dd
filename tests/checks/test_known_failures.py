"""An expectation that is marked as a known failure is reported, and only the gate excuses it."""

from pathlib import Path
from xml.etree import ElementTree

import pytest

import flowrig

# A call every 10 s, with no retry, into an outage of a minute: six are lost.
ORDERS = """
arrivals: {every: 10s, count: 12}
steps:
  send: {type: endpoint, target: erp, actions: {200: success}}
targets:
  erp: {outages: [{from: 0s, for: 1m}]}
expect:
  - errored == 0 (known failure)
  - duplicates == 0
"""


@pytest.fixture(autouse=True)
def orders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("orders.yaml").write_text(ORDERS)


def test_a_run_still_fails_and_the_mark_survives_saving(cli):
    done = cli("run", "orders.yaml")
    assert done.code == 1
    assert "FAIL  errored == 0  (errored is 6; a known failure)" in done.out
    assert flowrig.loads(flowrig.load("orders.yaml").to_yaml()).expect[0].is_known_failure


def test_the_mark_survives_in_a_saved_result():
    flowrig.run("orders.yaml").save("saved")
    assert "a known failure" in str(flowrig.read_result("saved").verdicts[0])


def test_the_mark_may_have_capitals():
    (line,) = flowrig.load("orders.yaml").replace({"expect": ["errored == 0(Known Failure)"]}).expect
    assert (str(line), line.is_known_failure) == ("errored == 0", True)


def test_the_gate_passes_and_counts_it_apart(cli):
    done = cli("test", "orders.yaml", "--junit", "out.xml", "--markdown", "out.md")
    assert done.code == 0
    assert "xfail errored == 0  (errored is 6" in done.out
    assert "1 passed, 0 failed, 1 known failure" in done.out
    assert [case[0].tag for case in ElementTree.parse("out.xml").iter("testcase")] == [
        "skipped",
        "system-out",
    ]
    assert "| known failure | orders.yaml | errored == 0 |" in Path("out.md").read_text()


def test_it_excuses_no_other_line(cli):
    assert cli("test", "orders.yaml", "--set", "expect.1=calls == 1").code == 1


def test_mending_it_passes_and_asks_for_the_mark_to_go(cli):
    done = cli("test", "orders.yaml", "--set", "targets.erp.outages=null")
    assert done.code == 0
    assert "errored == 0 holds now. Remove its (known failure)" in done.out


def test_a_baseline_keeps_it_from_growing(cli):
    assert cli("test", "orders.yaml", "--save-baseline", "--no-worse-by", "errored=0").code == 0
    assert cli("test", "orders.yaml").code == 0
    assert cli("test", "orders.yaml", "--set", "targets.erp.outages.for=70s").code == 1
    assert (
        cli("test", "orders.yaml", "--set", "steps.send.timeout=5s", "--set", "targets.erp.latency=1s").code
        == 0
    )
