"""A client that reads the clock or sleeps is right inside `virtual_time()`, and refused outside it."""

import asyncio
import contextlib
import queue
import threading
import time
from datetime import datetime
from time import monotonic, sleep

import anyio
import backoff
import httpx
import pytest
import respx
import stamina
import tenacity

import flowrig

URL = "https://erp.invalid/orders"
REFUSED = r"with stand_in\.virtual_time\(\).*clients="


@pytest.fixture
def erp(stand_up):
    """Make a stand-in whose target takes 10 s over each answer, and is down for the first two minutes."""

    def make(target="latency: 10s, outages: [{for: 2m}]"):
        steps = "steps: {send: {type: endpoint, target: erp}}"
        stand_in, client = stand_up(f"start: 2030-01-07 09:00\n{steps}\ntargets: {{erp: {{{target}}}}}")
        client.timeout = 30
        return stand_in, client

    return make


def sent(stand_in):
    return (stand_in.calls["sent"] - stand_in.scenario.start_moment).dt.total_seconds().tolist()


def with_tenacity(post, pause):
    stop = tenacity.stop_after_attempt(50) | tenacity.stop_after_delay(35)
    tenacity.Retrying(stop=stop, wait=tenacity.wait_fixed(5), sleep=pause, reraise=True)(post)


def with_tenacity_as_a_loop(post, pause):
    stop, wait = tenacity.stop_after_delay(35), tenacity.wait_fixed(5)
    for attempt in tenacity.Retrying(stop=stop, wait=wait, sleep=pause, reraise=True):
        with attempt:
            post()


def with_a_deadline(post, pause):
    deadline = monotonic() + 35
    while True:
        with contextlib.suppress(httpx.HTTPError):
            return post()
        if monotonic() > deadline:
            raise httpx.HTTPError("out of time")
        pause(5)


def with_elapsed_time(post, pause):
    began = datetime.now()
    while True:
        with contextlib.suppress(httpx.HTTPError):
            return post()
        elapsed = (datetime.now() - began).total_seconds()
        if elapsed > 35:
            raise httpx.HTTPError("out of time")
        pause(5)


LIMITED = [with_tenacity, with_tenacity_as_a_loop, with_a_deadline, with_elapsed_time]


@pytest.mark.parametrize("retrying", LIMITED)
def test_a_time_limit_holds_in_virtual_time(erp, retrying):
    stand_in, client = erp()
    with stand_in.virtual_time(), pytest.raises(httpx.HTTPError):
        retrying(lambda: client.post(URL).raise_for_status(), sleep)
    assert sent(stand_in) == [0, 15, 30]  # the third ends at 40 s, which is past the limit


@pytest.mark.parametrize("retrying", LIMITED)
def test_a_time_limit_on_the_real_clock_is_refused_once_it_has_passed(erp, retrying):
    stand_in, client = erp()
    with pytest.raises(flowrig.ScenarioError, match=REFUSED):
        retrying(lambda: client.post(URL).raise_for_status(), stand_in.sleep)
    with pytest.raises(flowrig.ScenarioError, match=REFUSED):
        stand_in.result()


@pytest.mark.parametrize("retrying", LIMITED)
def test_a_time_limit_that_is_not_reached_needs_no_virtual_time(erp, retrying):
    stand_in, client = erp("latency: 10s, outages: [{for: 12s}]")
    for _ in range(4):
        retrying(lambda: client.post(URL).raise_for_status(), stand_in.sleep)
    assert sent(stand_in) == [0, 15, 25, 35, 45]


@pytest.mark.parametrize(
    "retried",
    [
        stamina.retry(on=httpx.HTTPError, timeout=25, wait_initial=0, wait_jitter=0),
        backoff.on_exception(backoff.constant, httpx.HTTPError, interval=0, max_time=25),
    ],
)
def test_the_limits_of_stamina_and_backoff_are_known_too(erp, retried):
    _, client = erp()
    with pytest.raises(flowrig.ScenarioError, match=REFUSED):
        retried(lambda: client.post(URL).raise_for_status())()


def test_a_loop_that_only_logs_its_latencies_is_left_alone(erp):
    stand_in, client = erp()
    took = []
    for _ in range(3):
        began = time.perf_counter()
        client.post(URL)
        took.append(time.perf_counter() - began)
    assert sent(stand_in) == [0, 10, 20]


async def with_wait_for(call):
    await asyncio.wait_for(call, 4)


async def with_timeout(call):
    async with asyncio.timeout(4):
        await call


async def with_anyio(call):
    with anyio.fail_after(4):
        await call


@pytest.mark.parametrize("limited", [with_wait_for, with_timeout, with_anyio])
def test_an_asyncio_timeout_fires_in_virtual_time_and_is_refused_outside_it(erp, limited):
    async def main():
        client = httpx.AsyncClient(transport=stand_in.transport, timeout=30)
        with pytest.raises(TimeoutError):
            await limited(client.post(URL))
        await asyncio.sleep(3600)
        await client.post(URL)

    stand_in, _ = erp("latency: 10s")
    with stand_in.virtual_time():
        asyncio.run(main())
    assert sent(stand_in) == [0, 3604]
    assert stand_in.calls[["fault", "applied"]].values[0].tolist() == ["timeout", True]
    stand_in, _ = erp("latency: 10s")
    with pytest.raises(flowrig.ScenarioError, match=REFUSED):
        asyncio.run(main())


def test_tasks_overlap_on_a_loop_that_was_running_before_the_block(erp):
    stand_in, _ = erp("latency: 100ms")

    async def order(client, delay):
        await asyncio.sleep(delay)
        await client.post(URL)
        await asyncio.sleep(0.3)
        await client.post(URL)

    async def main():
        client = httpx.AsyncClient(transport=stand_in.transport, timeout=30)
        with stand_in.virtual_time():
            await asyncio.gather(order(client, 60), order(client, 60.05))

    asyncio.run(main())
    assert sent(stand_in) == [60, 60.05, 60.4, 60.45]


@pytest.mark.parametrize("trouble", ["outages: [{for: 300ms}]", "rate_limit: {limit: 1, per: 200ms}"])
def test_a_real_pause_that_would_have_outlasted_the_trouble_is_refused(erp, trouble):
    _, client = erp(trouble)
    client.post(URL)
    time.sleep(0.4)
    with pytest.raises(flowrig.ScenarioError, match=f"paused for .* of real time.*{REFUSED}"):
        client.post(URL)


def test_a_real_pause_that_changes_nothing_is_left_alone(erp):
    stand_in, client = erp("outages: [{for: 1h}]")
    client.post(URL)
    time.sleep(0.3)
    client.post(URL)
    assert stand_in.calls["status"].tolist() == [503, 503]


def test_only_this_thread_is_in_virtual_time_and_only_within_the_block(erp):
    stand_in, _ = erp()
    years = []
    with stand_in.virtual_time():
        stand_in.advance("1h")
        other = threading.Thread(target=lambda: years.append(datetime.now().year))
        other.start()
        other.join()
        with pytest.raises(queue.Empty):
            queue.Queue().get(timeout=0.01)
        assert datetime.now() == datetime(2030, 1, 7, 10)
    assert years == [datetime.now().year]


def test_what_virtual_time_cannot_cover_is_refused(erp):
    stand_in, _ = erp()
    with stand_in.serve(), pytest.raises(flowrig.ScenarioError, match="sockets"), stand_in.virtual_time():
        pass
    with stand_in.virtual_time():
        with pytest.raises(flowrig.ScenarioError, match="sockets"), stand_in.serve():
            pass
        with pytest.raises(flowrig.ScenarioError, match="already"), erp()[0].virtual_time():
            pass
        assert asyncio.run(asyncio.to_thread(len, "ab")) == 2
        with pytest.raises(flowrig.ScenarioError, match="waits in an executor's thread"):
            asyncio.run(asyncio.to_thread(time.sleep, 1))


def test_a_busy_wait_is_refused(erp):
    def spin():
        end = monotonic() + 1
        while monotonic() < end:
            pass

    with erp()[0].virtual_time(), pytest.raises(flowrig.ScenarioError, match="again and again"):
        spin()


def test_a_retry_with_a_new_timestamp_is_a_duplicate(erp):
    stand_in, client = erp("latency: 10s, script: [{status: 504, applied: true}, 200]")
    with stand_in.virtual_time():
        for _ in range(3):  # the third follows a success, so it is a new message
            client.post(URL, json={"order": 7, "at": datetime.now().isoformat()})
    assert stand_in.calls["duplicate"].tolist() == [False, True, False]


def test_polling_with_real_pauses_is_refused_and_works_in_virtual_time(errored):
    def restart(stand_in):
        return flowrig.restart_tasks("http://claims.invalid/api", [1], transport=stand_in.transport)

    with pytest.raises(flowrig.ScenarioError, match="paused for"):
        restart(errored(1)[0])
    stand_in, _ = errored(1)
    with stand_in.virtual_time():
        assert restart(stand_in).passed


def test_among_many_tasks_only_a_timeout_that_is_passed_is_refused(erp):
    async def main(stand_in, seconds):
        async def order(number):
            await stand_in.asleep(number)
            await asyncio.wait_for(client.post(URL), seconds)

        client = httpx.AsyncClient(transport=stand_in.transport, timeout=None)
        await asyncio.gather(*map(order, range(200)))
        return len(stand_in.calls)

    assert asyncio.run(main(erp("latency: 50s")[0], 70)) == 200
    with pytest.raises(flowrig.ScenarioError, match=REFUSED):
        asyncio.run(main(erp("latency: 50s")[0], 40))


def test_async_calls_through_respx_overlap(erp):
    async def main():
        async with httpx.AsyncClient(timeout=30) as client:
            await asyncio.gather(client.post(URL), client.post(URL))
            with pytest.raises(httpx.ReadTimeout):
                await client.post(URL, timeout=3)
        httpx.post(URL, timeout=30)

    stand_in, _ = erp("latency: 10s")
    with respx.mock() as router:
        stand_in.add_routes(router)
        asyncio.run(main())
    assert sent(stand_in) == [0, 0, 10, 13]
