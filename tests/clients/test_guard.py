"""The guard against real connections. Every address here is a listener of the test's own, on loopback."""

import _socket
import asyncio
import contextlib
import ctypes
import datetime
import gc
import http.client
import os
import random
import socket
import struct
import subprocess
import sys
import threading
import time
import urllib.request

import aiohttp
import greenlet
import httpx
import pytest

from flowrig.clients import supervisor
from flowrig.clients.errors import ClientError
from flowrig.clients.functions import Clients
from flowrig.clients.seccomp import NetworkFilter

STOPPED = r"test_guard\.py:\d+: the client code tries to use the real network"


@pytest.fixture
def address():
    """Yield the address of a listener, and check afterwards that nothing connected to it."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server.getsockname()
        gc.collect()
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.fixture
def without_kernel(monkeypatch):
    """Leave the guard to Python alone, as on systems other than Linux."""
    monkeypatch.setattr(NetworkFilter, "install", lambda: None)


@pytest.fixture
def libc():
    found = []
    probe = threading.Thread(target=lambda: found.append(NetworkFilter.install()))
    probe.start()
    probe.join()
    if not found[0]:
        pytest.skip("this system has no seccomp filters")
    found[0].close()


def connect(address, kind=socket.socket):
    with contextlib.closing(kind()) as raw:
        raw.connect(address)


def send_datagram(address):
    with socket.socket(type=socket.SOCK_DGRAM) as raw:
        raw.sendto(b"x", address)


async def with_aiohttp(address):
    async with aiohttp.ClientSession() as session:
        await session.get("http://{}:{}/".format(*address))


@pytest.mark.usefixtures("without_kernel")
@pytest.mark.parametrize(
    "attempt",
    [
        connect,
        send_datagram,
        lambda address: connect(address, _socket.socket),
        lambda address: socket.getaddrinfo(*address),
        lambda address: http.client.HTTPConnection(*address).request("GET", "/"),
        lambda address: urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            "http://{}:{}/".format(*address)
        ),
        lambda address: asyncio.run(asyncio.open_connection(*address)),
        lambda address: asyncio.run(with_aiohttp(address)),
        lambda address: greenlet.greenlet(connect).switch(address),
    ],
)
def test_an_attempt_stops_the_run_even_if_everything_is_caught(run_client, address, attempt):
    def send(token):
        with contextlib.suppress(BaseException):
            attempt(address)

    with pytest.raises(ClientError, match=STOPPED):
        run_client(send)


@pytest.mark.usefixtures("without_kernel")
def test_code_that_tries_for_ever_is_stopped(run_client, address):
    def send(token):
        while True:
            with contextlib.suppress(BaseException):
                socket.getaddrinfo(*address)

    with pytest.raises(ClientError, match=STOPPED):
        run_client(send)


@pytest.mark.usefixtures("without_kernel")
def test_nothing_is_written_to_a_connection_that_was_open_before(run_client):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        with pytest.raises(ClientError, match=STOPPED):
            run_client(lambda token: ours.sendall(b"INSERT"))
        ours.sendall(b"after")
        assert theirs.recv(100) == b"after"


@pytest.mark.parametrize("url", ["http://{}:{}/", "https://{}:{}/"])
def test_a_supported_library_never_reaches_the_address_in_its_url(run_client, address, url):
    import requests

    def send(token):
        httpx.get(url.format(*address))
        requests.get(url.format(*address), proxies={"all": "http://{}:{}".format(*address)})

    summary = run_client(send).summary
    assert (summary["completed"], summary["calls"]) == (1, 2)


@pytest.mark.parametrize("start", [subprocess.run, lambda words: os.system(" ".join(words))])
def test_no_process_is_started(run_client, tmp_path, start):
    with pytest.raises(ClientError, match=r"test_guard\.py:\d+: the client code starts a process"):
        run_client(lambda token: start(["mkdir", str(tmp_path / "made")]))
    assert not (tmp_path / "made").exists()


@pytest.mark.usefixtures("libc")
@pytest.mark.parametrize("library", [ctypes.CDLL, ctypes.PyDLL], ids=["without the GIL", "holding the GIL"])
def test_the_kernel_stops_a_driver_written_in_c(run_client, address, library):
    native = struct.pack("=H", socket.AF_INET) + struct.pack(
        "!H4s8x", address[1], socket.inet_aton(address[0])
    )

    def send(token):
        with socket.socket() as raw:
            library(None).connect(raw.fileno(), native, len(native))

    with pytest.raises(ClientError, match=STOPPED):
        run_client(send)


@pytest.mark.usefixtures("libc")
def test_the_kernel_stops_a_driver_that_connected_before_the_run(run_client):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        with pytest.raises(ClientError, match=STOPPED):
            run_client(lambda token: ctypes.CDLL(None).send(ours.fileno(), b"INSERT", 6, socket.MSG_NOSIGNAL))
        ours.sendall(b"after")
        assert theirs.recv(100) == b"after"


@pytest.mark.usefixtures("without_kernel")
def test_without_the_kernel_a_known_driver_is_refused_beforehand(run_client):
    connection = type("Connection", (), {"__module__": "psycopg2.extensions"})()
    with pytest.raises(ClientError, match="uses psycopg2"):
        run_client(lambda token: connection.commit())


@pytest.mark.usefixtures("without_kernel")
@pytest.mark.parametrize("is_async", [False, True])
def test_a_finally_clause_cannot_connect_once_the_run_is_over(run_client, address, is_async):
    reached = []

    def blocking(token):
        try:
            time.sleep(3600)
        finally:
            reached.append(token.number)
            connect(address)

    async def coroutine(token):
        try:
            await asyncio.sleep(3600)
        finally:
            reached.append(token.number)
            connect(address)

    result = run_client(
        coroutine if is_async else blocking, arrivals="{at: [0s], size: 150}", rest="until: 1m"
    )
    assert result.summary["unfinished"] == len(reached) == 150


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_finalizer_of_dropped_objects_cannot_connect_after_the_run(run_client, address):
    class Batch:
        def __del__(self):
            httpx.post("http://{}:{}/".format(*address), timeout=0.1, trust_env=False)

    def send(token):
        batch = Batch()
        batch.cycle = batch

    with contextlib.suppress(ClientError):  # if the collector happens to run before the end
        run_client(send)


@pytest.mark.usefixtures("without_kernel")
def test_code_that_had_to_be_left_behind_stays_guarded(run_client, address, monkeypatch):
    monkeypatch.setattr(supervisor, "LONGEST_TURN", 0.2)
    monkeypatch.setattr(supervisor, "_TICKS_TO_UNWIND", 2)
    reading, writing = os.pipe()

    def send(token):
        try:
            os.read(reading, 1)
        finally:
            connect(address)

    with pytest.raises(ClientError, match="busy or blocked"):
        run_client(send)
    (left,) = [thread for thread in threading.enumerate() if thread.name == "flowrig-run"]
    assert run_client(lambda token: time.sleep(5)).summary["duration_max"] == 5
    os.close(writing)
    left.join()
    os.close(reading)


def test_a_module_cannot_connect_while_it_is_imported(address, tmp_path, monkeypatch):
    source = f"import socket\ntry:\n  socket.create_connection({address})\nexcept:\n  send = print\n"
    (tmp_path / "eager.py").write_text(source)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path[:])
    with pytest.raises(ClientError, match=r"eager\.py:3: importing eager tries to use the real network"):
        Clients.parse(["send=eager:send"])
    sys.modules.pop("eager", None)


def test_everything_is_as_it_was_after_a_run_that_failed(run_client, address):
    def state():
        owners = [
            _socket.socket,
            type(threading.Lock()),
            datetime.datetime,
            httpx.HTTPTransport,
            random._inst,
        ]
        functions = [time.sleep, time.time, random.random, socket.gethostbyname]
        return [dict(vars(each)) for each in owners], [(each.__self__, each.__doc__) for each in functions]

    before, zone = state(), time.tzname
    with pytest.raises(ClientError):
        run_client(lambda token: connect(address), rest="timezone: Asia/Tokyo")
    assert (state(), time.tzname) == (before, zone)
