import asyncio
import datetime as dt
import random
import threading
import time
from datetime import datetime
from random import uniform
from time import monotonic, sleep

import httpx
import pytest

import flowrig

URL = "https://erp.example/orders"
NOW = datetime.now


def test_every_clock_is_the_runs_however_early_its_name_was_bound(run_client):
    seen = []

    def send(token, pause=sleep, clock=time.perf_counter):
        began = monotonic(), clock()
        pause(86_400.5)
        seen.extend([monotonic() - began[0], clock() - began[1], time.time(), time.time_ns() // 10**6])
        seen.extend([str(NOW()), str(datetime.now(dt.UTC)), str(dt.date.today()), time.strftime("%d %H:%M")])

    run_client(send, rest="start: 2000-01-01 09:00\ntimezone: Asia/Tokyo")
    assert seen[:4] == [86_400.5, 86_400.5, 946_771_200.5, 946_771_200_500]
    assert seen[4:] == [
        "2000-01-02 09:00:00.500000",
        "2000-01-02 00:00:00.500000+00:00",
        "2000-01-02",
        "02 09:00",
    ]


def test_other_threads_keep_the_real_clock(run_client):
    years, is_running, is_done = [], threading.Event(), []

    def look():
        is_running.wait()
        sleep(0.001)
        years.extend([time.gmtime().tm_year, NOW().year])
        is_done.append(True)

    def send(token):
        is_running.set()
        while not is_done:
            pass

    other = threading.Thread(target=look)
    other.start()
    run_client(send, rest="start: 1999-01-01")
    other.join()
    assert years == [datetime.now().year] * 2


def test_a_tokens_random_draws_depend_on_the_seed_and_on_no_other_token(run_client):
    def draws(count, seed):
        found = {}

        def send(token):
            for _ in range(token.number):
                sleep(uniform(0, 10))
            found[token.number] = (
                random.randrange(10**9),
                random.Random().random(),
                random.SystemRandom().random(),
            )

        run_client(send, arrivals=f"{{at: [0s], size: {count}}}", seed=seed)
        return found

    state = random.getstate()
    assert draws(2, seed=1).items() < draws(5, seed=1).items()
    assert draws(1, seed=1) != draws(1, seed=2)
    assert len(set(draws(5, seed=1).values())) == 5
    assert random.getstate() == state


def test_a_tokens_random_draws_do_not_depend_on_another_source(run_client):
    def draws(arrivals):
        found = []
        run_client(lambda token: found.append(random.random()), arrivals=arrivals)
        return found

    assert draws("[{name: web, at: [0s]}]") == draws("[{name: till, at: [1h]}, {name: web, at: [0s]}]")[:1]


def test_a_blocking_call_in_a_coroutine_holds_up_the_loop(run_client, sent):
    async def send(token):
        httpx.post(URL)

    assert sent(run_client(send, "{latency: 2s}", "{at: [0s], size: 3}")) == [0, 2, 4]


def test_blocking_functions_can_each_run_a_loop_of_their_own(run_client, sent):
    async def post():
        await asyncio.sleep(5)
        await httpx.AsyncClient().post(URL)

    assert sent(run_client(lambda token: asyncio.run(post()), arrivals="{at: [0s, 1s]}")) == [5, 6]


def test_a_run_inside_a_running_loop_leaves_that_loop_as_it_was(run_client):
    async def send(token):
        await asyncio.sleep(3600)

    async def cell():
        loop = asyncio.get_running_loop()
        result = run_client(send)
        await asyncio.sleep(0)
        return result.summary["duration_max"], asyncio.get_running_loop() is loop

    assert asyncio.run(cell()) == (3600, True)


def test_a_patched_clock_is_refused_and_not_bypassed(run_client, monkeypatch):
    monkeypatch.setattr(time, "sleep", lambda seconds: None)
    with pytest.raises(flowrig.ScenarioError, match=r"time\.sleep is patched already"):
        run_client(lambda token: None)
