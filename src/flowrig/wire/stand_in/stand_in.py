"""A running simulation that answers HTTP requests, for testing a user's own client code."""

import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

from flowrig.core.errors import InputError, Problem, ScenarioError, quote, suggest
from flowrig.core.units import LONGEST, SECOND, duration_option
from flowrig.results.result import Result
from flowrig.rules.oracle_health import BATCH_PATH, CONTEXT_ROOT
from flowrig.rules.questetra.items import Value
from flowrig.scenario.loading import ScenarioLike, load
from flowrig.wire.stand_in.client_calls import calls_table
from flowrig.wire.stand_in.options import MAX_BYTES
from flowrig.wire.stand_in.site import Site
from flowrig.wire.stand_in.transport import Transport
from flowrig.wire.stand_in.virtual_time import virtual_time
from flowrig.wire.stand_in.waiting import sleep_in_real_time

if TYPE_CHECKING:
    import pandas as pd
    import respx


class StandIn:
    """A scenario's receive tasks, start event, restart API and modelled targets, on a manual clock.

    Your client sees that clock inside `with stand_in.virtual_time():`. Only one thread at a time may wait on
    it; to run a client in many threads at once, use `flowrig.run(..., clients=...)`.

    Args:
        scenario: A scenario, or anything that `flowrig.load` takes.
        seed: Replaces the scenario's own seed.
        allow: The addresses and subnets that may call; the default is loopback.
        max_bytes: The size limit of a request's body, in bytes.
        context_root: The path that the restart API is under.
        auth: The user name and password that the restart API asks for.
        start_node: The node number of the start event.
        start_key: The API key of the start event.
        old_url: Whether the receive task's old URL still works.

    Example:
        >>> import httpx
        >>> stand_in = flowrig.StandIn("scenarios/order-sync.yaml")
        >>> client = httpx.Client(transport=stand_in.transport)
        >>> stand_in.advance("2h5m")  # into the outage
        >>> client.post("https://erp.example/orders").status_code
        503
    """

    def __init__(
        self,
        scenario: ScenarioLike,
        *,
        seed: int | None = None,
        allow: str | Iterable[str] | None = None,
        max_bytes: int = MAX_BYTES,
        context_root: str = CONTEXT_ROOT,
        auth: tuple[str, str] | None = None,
        start_node: int = 0,
        start_key: str = "",
        old_url: bool = True,
    ) -> None:
        self.scenario = load(scenario).with_seed(seed)
        self._site = Site(
            self.scenario,
            allow=allow,
            max_bytes=max_bytes,
            context_root=context_root,
            auth=auth,
            start_node=start_node,
            start_key=start_key,
            old_url=old_url,
        )
        self.transport = self.transport_from("127.0.0.1")
        """The transport to give to an `httpx.Client` or an `httpx.AsyncClient`."""
        self._mistakes_raised = 0
        self._advance(0, self._site.time.advance)

    def transport_from(self, address: str) -> Transport:
        """Return a transport whose requests come from this IP address, to test the IP filter."""
        return Transport(self._site, address)

    def add_routes(self, router: "respx.Router", **lookups: Any) -> "respx.Route":
        """Answer this stand-in's URLs on a respx router, and leave all others to its other routes.

        `lookups` narrow it as in `router.route`, like `host="bpm.example"`.
        """
        return router.route(**lookups).mock(side_effect=self.transport.handle_if_served)

    def serve(
        self, host: str = "127.0.0.1", port: int = 0, *, speed: float | None = None
    ) -> AbstractContextManager[str]:
        """Serve it on a real socket for the length of a `with` block, which is given the server's URL.

        Port 0 takes any free port. With a `speed` the clock runs by itself meanwhile: 1 is real time, and
        60 is a minute a second.
        """
        from flowrig.wire.stand_in.server import serving

        return serving(self._site, host, port, speed)

    def receive_path(self, step: str) -> str:
        """Return the path of a receive step's URL."""
        return self._site.receiving.path_of(_known(step, self.scenario.nodes, "receive step"))

    def target_path(self, target: str) -> str:
        """Return the path under which a modelled target answers, on any host."""
        return self._site.targets.path_of(_known(target, self.scenario.targets, "target"))

    @property
    def start_path(self) -> str:
        """The path of the start event's URL."""
        return self._site.receiving.start_path

    @property
    def restart_path(self) -> str:
        """The path of the URL that restarts a batch of tasks."""
        return self._site.restarting.root + BATCH_PATH

    @property
    def now(self) -> datetime:
        """The simulated moment, in the scenario's time zone."""
        with self._site.time:
            return self._site.time.now

    def advance(self, duration: str | timedelta) -> None:
        """Move the clock on by a duration like `1h30m`, and do all that is due up to and including then."""
        self._site.real_time.forget_pauses()
        self._advance(duration_option(duration, "advance"), self._site.time.advance_by_hand)

    def virtual_time(self) -> AbstractContextManager[None]:
        """Put this thread on the stand-in's clock for the length of a `with` block.

        `time.sleep`, `time.time`, `time.monotonic`, `datetime.now` and asyncio's sleeps and timeouts then
        follow that clock, so a client's backoff and its time limits work unchanged.

        Example:
            >>> import time
            >>> stand_in = flowrig.StandIn("scenarios/order-sync.yaml")
            >>> with stand_in.virtual_time():
            ...     began = time.time()
            ...     time.sleep(3600)
            ...     time.time() - began
            3600.0
        """
        return virtual_time(self._site.world, self._site.time)

    def sleep(self, seconds: float | timedelta) -> None:
        """Move the clock on and return at once. Use it in place of `time.sleep` in a client's backoff."""
        with self._site.real_time.sleeping():
            self._advance(_micros_asleep(seconds), self._site.time.advance_for_a_wait)

    async def asleep(self, seconds: float | timedelta, result: Any = None) -> Any:
        """Wait in simulated time, in place of `asyncio.sleep`. The waits of concurrent tasks overlap."""
        micros, time = _micros_asleep(seconds), self._site.time
        if threading.current_thread() is time.server_thread:  # uvicorn, through a patched asyncio.sleep
            await sleep_in_real_time(micros / SECOND)
        elif not micros:
            await self._site.waiter.yield_turn()
        else:
            with time:
                pending = time.wait(micros)
            with self._site.real_time.sleeping():
                await self._site.waiter.wait_async(pending)
        return result

    def start(self, data: Mapping[str, object] | None = None) -> int:
        """Let a token arrive now, with this data on top of the scenario's own, and return its number."""
        values = {name: _value(value) for name, value in (data or {}).items()}
        with self._site.time:
            token = self._site.receiving.start(values)
            self._advance(0, self._site.time.advance)
        return token

    def data(self, token: int) -> dict[str, Value]:
        """Return a token's latest data items: text, or a tuple for checkboxes, files and comments."""
        return self._site.data(token)

    def fail_next(self, status: int | str = 500, *, times: int = 1, applied: bool = False) -> None:
        """Answer the next `times` requests with a status, `timeout` or `connect_error`.

        They change nothing unless `applied` is true: then the work is done and only the answer is lost.
        """
        self._site.fail_next(status, times, applied)

    @property
    def calls(self) -> "pd.DataFrame":
        """A table with a row for each request that a client has sent to a modelled target."""
        self._site.real_time.forget_pauses()
        with self._site.time:
            return calls_table(self._site.targets.calls_so_far(), self.scenario)

    def result(self) -> Result:
        """Return all that has happened so far, with your client's calls. The stand-in can go on."""
        self._site.real_time.forget_pauses()
        return self._site.result()

    def __repr__(self) -> str:
        return f"<StandIn for {self.scenario.name} at {self._site.time.now}>"

    def _advance(self, micros: int, move: Callable[[int], None]) -> None:
        with self._site.time:
            move(micros)
            unraised, self._mistakes_raised = (
                self._site.mistakes[self._mistakes_raised :],
                len(self._site.mistakes),
            )
        if unraised:
            raise ScenarioError(*unraised)


def _known(name: str, names: Mapping[str, object], kind: str) -> str:
    if name not in names:
        raise InputError(f"there is no {kind} {quote(name)}; {suggest(name, names)}")
    return name


def _micros_asleep(seconds: float | timedelta) -> int:
    if isinstance(seconds, timedelta | str):
        return duration_option(seconds, "sleep")
    if not 0 <= seconds * SECOND <= LONGEST:
        raise InputError(
            Problem(f"{quote(seconds)} is out of range; give seconds from 0 to 100 years", "sleep")
        )
    return round(seconds * SECOND)


def _value(value: object) -> Value:
    return tuple(map(_text, value)) if isinstance(value, list | tuple) else _text(value)


def _text(value: object) -> str:
    """Return a value as the text that a form would carry."""
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M}"
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else str(value)
