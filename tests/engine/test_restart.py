import flowrig
from flowrig.engine.simulation import simulate

BACKLOG = "at: [0s], state: errored, size: %d"


def test_batches_hold_200_in_token_order(calling):
    result = calling(arrivals=BACKLOG % 401, more="restart: {every: 1h}")
    assert result.batches["size"].tolist() == [200, 200, 1]
    assert result.deliveries["batch"].tolist() == [1] * 200 + [2] * 200 + [3]
    assert set(result.batches["status"]) == {"Completed without errors"}


def test_without_restart_errored_tasks_stay_and_make_no_call(calling):
    summary = calling(arrivals=BACKLOG % 3).summary
    assert (summary["errored"], summary["calls"], summary["backlog_max"]) == (3, 0, 0)


def test_a_restart_has_fresh_counts_within_the_same_visit(calling):
    result = calling("script: [429]", more="restart: {every: 1h, max_restarts: 1}")
    assert result.attempts["attempt"].tolist() == list(range(1, 13))
    assert len(result.visits) == 1
    assert result.batches[["failed", "status"]].values.tolist() == [[1, "Completed with errors"]]


def test_a_batch_is_in_progress_through_reschedules(calling, times):
    def batches(until):
        return calling(
            "script: [503, 503, 200]", arrivals=BACKLOG % 1, more=f"restart: {{every: 1h}}\nuntil: {until}"
        )

    assert batches("1h1m59s").batches["status"].tolist() == ["In Progress"]
    assert batches("1h1m59s").tokens["outcome"].tolist() == ["unfinished"]
    assert times(batches("1h2m"), "batches", "finished") == [3720]


def test_the_operator_takes_an_error_of_its_own_instant_but_wakes_once(calling, times):
    result = calling("script: [500, 500, 200]", arrivals="at: [1h]", more="restart: {every: 1h}")
    assert times(result, "batches", "submitted") == [3600, 7200]


def test_the_operator_skips_a_waking_while_still_submitting(calling, times):
    restart = "restart: {every: 1m, batch_size: 1, gap: 50s, max_restarts: 2}"
    result = calling("script: [500], latency: 1s", arrivals=BACKLOG % 3, more=restart)
    assert times(result, "batches", "submitted") == [60, 111, 162, 180, 231, 282]


def test_a_token_that_has_errored_for_good_is_let_go_at_once():
    scenario = flowrig.loads("""
        arrivals: {every: 1m, count: 600}
        steps: {send: {type: endpoint, target: api}}
        targets: {api: {responses: {400: 100%}}}
        restart: {every: 1m, max_restarts: 1}
    """)
    kept = []
    simulate(scenario, watch=lambda run: kept.append(sum(root is not None for root in run.world.roots)))
    assert len(kept) > 10
    assert max(kept) <= 2  # each waits a minute at most for its one restart


def test_an_early_callback_is_judged_by_the_data_of_a_token_that_has_errored():
    result = flowrig.run(
        flowrig.loads("""
        arrivals: {at: [0s]}
        data: {q_ref: A-1}
        steps:
          send: {type: endpoint, target: api}
          wait:
            type: receive
            buffer: 1h
            items: {q_ref: {type: string, required: true}}
            callbacks: [{from: arrived, after: 1m}]
        targets: {api: {responses: {400: 100%}}}
        """)
    )
    assert (result.tokens["outcome"].item(), result.callbacks["reason"].item()) == ("errored", "buffered")
