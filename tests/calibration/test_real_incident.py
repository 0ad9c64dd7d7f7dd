"""What-ifs on a real incident, against what truly happened when it was staged again with each policy.

A tenacity client posted 139 orders through nginx to three gunicorn workers, on loopback. The work took
0.35 s, give or take a quarter, and went on if the client left. Orders came at 3 a second, but at 14 from
the 6th second to the 11th. The recorded client waited 1.5 s for an answer, and retried twice, a second
apart. nginx logged that run in three formats.
"""

from pathlib import Path

import pytest

import flowrig

PRECISE = Path(__file__).parents[2] / "scenarios" / "recordings" / "overload.jsonl"
SECONDS, DEFAULT = (Path(__file__).parent / "overload" / name for name in ("seconds.log", "default.log"))
MESSAGES = 139
TRUTH = {  # (retries, delay, timeout): (lost, duplicates, lost but applied)
    (2, "1s", "1.5s"): (97, 194, 97),
    (0, "1s", "1.5s"): (59, 0, 59),
    (2, "8s", "1.5s"): (25, 150, 25),
    (2, "1s", "10s"): (0, 0, 0),
}


def table(retries, delay):
    return {"200-299": "success", "timeout": {"action": "retry", "retries": retries, "delay": delay}}


@pytest.mark.parametrize("log", [PRECISE, SECONDS], ids=["precise", "seconds"])
def test_each_policy_is_foreseen(log):
    fitted = flowrig.fit(log)
    for (retries, delay, timeout), truth in TRUTH.items():
        changes = {"steps.send.actions": table(retries, delay), "steps.send.timeout": timeout}
        runs = [
            flowrig.run(each.replace(changes), seed=seed).summary
            for each in fitted.scenarios
            for seed in range(5)
        ]
        for figure, true in zip(("errored", "duplicates", "errored_but_applied"), truth, strict=True):
            values = [run[figure] for run in runs]
            assert min(values) - 0.02 * MESSAGES <= true <= max(values) + 0.02 * MESSAGES, (changes, figure)


def test_a_replay_is_near_the_truth_and_says_what_it_found():
    result = flowrig.replay(PRECISE, actions=table(0, "1s"))
    low, high = result.ranges["errored"]
    assert result.summary["errored"] == pytest.approx(59, abs=0.05 * MESSAGES)
    assert low <= 59 <= high
    assert f"{low} to {high}" in repr(result)
    assert "Overloaded from" in repr(result)
    assert "about 3 workers at 3" in repr(result)


def test_replay_and_fit_agree_with_the_recording_on_duplicates():
    replayed, fitted = flowrig.replay(PRECISE, actions=table(2, "1s")), flowrig.fit(PRECISE)
    for summary in (replayed.recorded.summary, replayed.summary, fitted.result.summary):
        assert summary["duplicates"] == pytest.approx(194, rel=0.1)


def test_a_plain_replay_counts_messages_unless_the_log_cannot_tell(cli):
    assert flowrig.replay(PRECISE).summary["errored"] == flowrig.replay(SECONDS).summary["errored"] == 97
    assert flowrig.replay(PRECISE, fold=False).summary["tokens"] == 333
    assert "333" in cli("replay", PRECISE, "--no-fold").out.splitlines()[2]
    assert "cannot tell retries from new messages" in repr(flowrig.replay(DEFAULT))


@pytest.mark.parametrize("ask", [flowrig.fit, lambda log: flowrig.replay(log, fold=True)])
def test_the_default_log_alone_is_refused(ask):
    with pytest.raises(flowrig.TrafficError, match=r"cannot tell retries .* --recorded-actions"):
        ask(DEFAULT)


def test_the_stated_policy_finds_the_losses_in_the_default_log(cli):
    stated = ["--recorded-actions", "2xx: success, timeout: {action: retry, retries: 2, delay: 1s}"]
    summary = flowrig.replay(DEFAULT, recorded_actions=table(2, "1s"), recorded_timeout="1.5s").summary
    assert (summary["tokens"], summary["errored"]) == pytest.approx((MESSAGES, 97), abs=0.05 * MESSAGES)
    assert (
        "estimate from the stated policy" in cli("replay", DEFAULT, *stated, "--recorded-timeout", "1.5s").out
    )


def test_what_is_known_is_used_and_still_back_tested(cli):
    assert (
        flowrig.fit(PRECISE, known={"latency": "350ms"}).scenario.to_dict()["targets"]["service"]["latency"]
        == "350ms"
    )
    refused = cli("replay", PRECISE, "--timeout", "10s", "--known", "capacity: 30, latency: 1ms")
    assert refused.code == 2
    assert "no model reproduces the recording" in refused.err


def test_a_wrong_stated_policy_fails_the_back_test():
    with pytest.raises(flowrig.TrafficError, match=r"no model reproduces .* Check --recorded-actions"):
        flowrig.replay(PRECISE, timeout="10s", recorded_actions=table(9, "1s"))


def test_the_back_test_is_a_table_and_a_plot():
    from matplotlib.figure import Figure

    fitted = flowrig.fit(PRECISE)
    totals = fitted.backtest.groupby("answer")[["recorded", "modelled"]].sum()
    assert totals["recorded"].to_dict() == {"success": 42, "timeout": 291}
    assert totals.loc["timeout", "modelled"] == pytest.approx(291, rel=0.1)
    ax = fitted.plot_backtest(Figure().add_subplot())
    assert len(ax.lines) == 2
    assert "291 calls failed in the recording" in ax.get_title()


def test_progress_is_reported_up_to_the_whole():
    reports = []
    flowrig.replay(PRECISE, timeout="10s", on_progress=lambda done, total: reports.append(done / total))
    assert reports == sorted(reports)
    assert (reports[0] < 0.1, reports[-1]) == (True, 1)
