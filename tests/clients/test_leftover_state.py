"""A run must not inherit what an earlier one left in the client's own objects."""

import asyncio
import functools
import time
from dataclasses import dataclass

import httpx
import pybreaker
import pytest

URL = "https://erp.example/orders"
FAILURES = 0


def test_a_breaker_that_one_run_left_open_is_closed_for_the_next(run_client, sent):
    breaker = pybreaker.CircuitBreaker(fail_max=2, reset_timeout=600)
    for _ in range(3):
        result = run_client(
            lambda token: breaker.call(lambda: httpx.post(URL).raise_for_status()),
            "{script: [503]}",
            "{every: 1s, count: 5}",
        )
        assert sent(result) == [0, 1]
        assert breaker.current_state == "open"


def test_a_semaphore_is_not_bound_to_an_earlier_runs_loop(run_client, sent):
    slots, client = asyncio.Semaphore(1), httpx.AsyncClient()

    async def send(token):
        async with slots:
            await client.post(URL)

    for _ in range(2):
        assert sent(run_client(send, "{latency: 2s}", "{at: [0s], size: 3}", rest="until: 3s")) == [0, 2]


def test_globals_sets_slots_class_attributes_and_caches_start_afresh(run_client):
    @dataclass(slots=True)
    class Counter:
        count: int = 0

    class Shared:
        count = 0

    counter, done, login, seen = Counter(), set(), functools.cache(lambda: httpx.post(URL)), []

    def send(token):
        global FAILURES
        seen.append((FAILURES, counter.count, Shared.count, token.number in done))
        FAILURES, counter.count, Shared.count = FAILURES + 1, counter.count + 1, Shared.count + 1
        done.add(token.number)
        login()

    assert [run_client(send).summary["calls"] for _ in range(2)] == [1, 1]
    assert seen == [(0, 0, 0, False)] * 2


def test_what_the_user_sets_between_runs_is_kept(run_client):
    settings = {"wait": 1}

    def send(token):
        settings["wait"] *= 2
        time.sleep(settings["wait"])

    assert run_client(send).summary["duration_max"] == 2
    settings["wait"] = 50
    assert run_client(send).summary["duration_max"] == 100


def test_a_log_keeps_the_entries_of_every_run(run_client):
    log = {}
    for label in "ab":

        def send(token, label=label):
            log[label, token.number] = time.time()

        run_client(send)
    assert list(log) == [("a", 1), ("b", 1)]


@pytest.mark.parametrize("clock", [time.time, time.monotonic])
def test_a_limiter_that_read_the_real_clock_counts_from_the_runs_start(run_client, sent, clock):
    made_at = clock() // 1 - 0.123456789
    limiter = {"last": made_at}

    def send(token):
        time.sleep(max(0, limiter["last"] + 10 - clock()))
        httpx.post(URL)

    assert sent(run_client(send, rest="start: 2001-01-01")) == [10]
    assert limiter["last"] == made_at


def test_an_object_with_an_add_method_is_not_taken_for_a_log(run_client):
    class Outbox:
        is_first = True

        def add(self, number):
            waited, self.is_first = self.is_first, False
            time.sleep(5 * waited)

    outbox = Outbox()
    assert [run_client(lambda token: outbox.add(token.number)).summary["duration_max"] for _ in "ab"] == [
        5,
        5,
    ]
