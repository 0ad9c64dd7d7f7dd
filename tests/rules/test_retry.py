from types import SimpleNamespace

import pytest

from flowrig.core.units import SECOND
from flowrig.rules.budget import Budget, BudgetAccount
from flowrig.rules.codes import Codes
from flowrig.rules.retry import ERROR_NAMES, NO_COUNTS, ActionTable, Row


def waits(count, draw=0.5, retry_after=None, **settings):
    row, found = Row.model_validate({"action": "retry", "retries": "9", **settings}), [0]
    for nth in range(1, count + 1):
        found.append(row.wait(nth, found[-1], retry_after, lambda: draw))
    return [wait / SECOND for wait in found[1:]]


def test_delay_is_fixed_and_zero_by_default():
    assert waits(3, delay="5s") == [5, 5, 5]
    assert waits(2) == [0, 0]


def test_backoff_grows_up_to_max_delay():
    assert waits(5, delay="1s", backoff="2", max_delay="5s") == [1, 2, 4, 5, 5]


def test_backoff_never_overflows():
    assert waits(400, delay="1s", backoff="1000", max_delay="1h")[-1] == 3600


def test_full_jitter_spans_the_delay_and_equal_jitter_its_upper_half():
    assert waits(2, draw=0.25, delay="8s", backoff="2", jitter="full") == [2, 4]
    assert waits(2, draw=0.25, delay="8s", backoff="2", jitter="equal") == [5, 10]


def test_decorrelated_jitter_reaches_to_three_times_the_last_wait():
    assert waits(4, draw=1, delay="1s", jitter="decorrelated", max_delay="20s") == [3, 9, 20, 20]
    assert waits(2, draw=0, delay="1s", jitter="decorrelated") == [1, 1]


@pytest.mark.parametrize(("heeded", "header", "wait"), [("true", 9, 9), ("true", None, 2), ("false", 9, 2)])
def test_retry_after_is_read_only_on_request(heeded, header, wait):
    row = Row.model_validate({"action": "retry", "retries": "1", "delay": "2s", "retry_after": heeded})
    assert row.wait(1, 0, header and header * SECOND, lambda: 0) == wait * SECOND


def test_budget_counts_within_its_window():
    account = BudgetAccount(Budget.model_validate({"share": "29%", "window": "10s"}))
    for _ in range(100):
        account.earn(0)
    assert sum(account.spend(SECOND) for _ in range(50)) == 29
    assert not account.spend(11 * SECOND)  # the first tries are forgotten along with the retries


def test_a_table_remembers_each_wait_so_that_decorrelated_jitter_grows():
    row = Row.model_validate({"action": "retry", "retries": "9", "delay": "1s", "jitter": "decorrelated"})
    table, state = ActionTable({Codes.parse("503"): row}), SimpleNamespace(used=NO_COUNTS, wait=0)
    assert [table.retry(state, 503, None, lambda _: 1) / SECOND for _ in range(3)] == [3, 9, 27]


@pytest.mark.parametrize(("moment", "has_room"), [(10 * SECOND - 1, True), (10 * SECOND, False)])
def test_a_first_try_leaves_the_budget_exactly_one_window_later(moment, has_room):
    account = BudgetAccount(Budget.model_validate({"share": "100%", "window": "10s"}))
    account.earn(0)
    assert account.spend(moment) == has_room


@pytest.mark.parametrize(
    ("more", "draw", "waits"),
    [
        ({}, 0, [0, 2, 8, 8]),
        ({"max_delay": "5s"}, 0, [0, 2, 5, 5]),
        ({"jitter": "25%"}, 0, [0, 1.5, 6, 6]),
        ({"jitter": "25%"}, 1, [0, 2.5, 10, 10]),
    ],
)
def test_listed_delays_go_in_turn_and_the_last_repeats(more, draw, waits):
    row = Row.model_validate({"action": "retry", "delays": ["0s", "2s", "8s"], **more})
    assert [row.wait(nth, 0, None, lambda: draw) / SECOND for nth in range(1, 5)] == waits
    assert row.allowed == 3


def test_the_answers_of_one_key_share_one_count():
    table = ActionTable(
        {Codes.parse("429, 502-503, timeout"): Row.model_validate({"action": "retry", "retries": "2"})}
    )
    used = table.count(Codes.parse("timeout").members[0], table.count(429, NO_COUNTS))
    assert [ERROR_NAMES[table.decide(code, used)] for code in (503, 504)] == ["ran_out", "no_row"]
