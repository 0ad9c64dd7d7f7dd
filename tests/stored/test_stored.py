"""What each released format wrote must keep opening. A folder here is one format version."""

from pathlib import Path

import pytest

import flowrig

each_version = pytest.mark.parametrize(
    "folder", sorted(Path(__file__).parent.glob("[0-9]*")), ids=lambda folder: folder.name
)


@each_version
def test_a_saved_result_opens_whole(folder, times):
    result = flowrig.read_result(folder / "result")
    assert result.scenario == flowrig.load(folder / "orders.yaml")
    assert times(result, "tokens", "finished") == [3661, 71]  # the first waits for the restart at 1h
    assert result.attempts["status"].tolist() == [500, 200, 200]
    assert (len(result.visits), len(result.callbacks), len(result.batches)) == (4, 2, 1)
    assert (result.summary["recovery_time"], result.summary_of("orders")["completed"]) == (3596, 2)
    assert "restarted in batch 1" in result.explain(1)


@each_version
def test_a_baseline_still_gates(folder, cli):
    assert cli("test", folder / "orders.yaml").code == 0
    assert cli("test", folder / "orders.yaml", "--set", "targets.erp.outages.for=20s").code == 1


def test_a_saved_what_if_opens_whole():
    # calls.csv has a call each second, of which those from 10 s to 19 s failed; one retry follows after 5 s.
    result = flowrig.read_result(Path(__file__).parent / "2" / "what-if")
    assert (result.recorded.summary["errored"], result.summary["errored"]) == (10, 5)
    assert result.ranges["errored"][0] <= 5 <= result.ranges["errored"][1]
    assert (result.kind, result.recording.methods, list(result.tried)) == (
        "what if",
        {"PUT": 30},
        ["actions"],
    )
    assert result.backtest["recorded"].sum() == len(result.recorded.attempts) == 30
