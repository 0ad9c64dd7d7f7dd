"""A real server as a target."""

import os
import ssl
from collections.abc import Iterable, Mapping
from datetime import timedelta
from numbers import Integral, Real
from pathlib import Path

from flowrig.core.errors import Problem, ScenarioError, quote
from flowrig.core.units import duration_option
from flowrig.wire.outbound.caps import MAX_CALLS, MAX_DURATION, MAX_IN_FLIGHT, MAX_PER_SECOND
from flowrig.wire.outbound.origins import NamedOrigins, origin_of, parse_origin


class Live:
    """A real server to use as a target. Its origin replaces that of each request.

    A run that would exceed a cap is refused before it starts, or else stopped when it gets there.

    Args:
        url: The server's origin, with no path.
        speed: The factor that shortens periods with no call in flight; 60 makes a minute a second.
        allow: Further origins that token requests and redirects may reach, or a mapping from origins in
            the scenario to the real ones that replace them.
        max_calls: The most calls in the whole run.
        max_in_flight: The most calls at once.
        max_per_second: The most calls in any second.
        max_duration: The longest that the run may take by the wall clock, like `1h`.
        verify: An SSL context, for a private certificate authority or a client certificate.
        journal: A new CSV file that lists each call before it is sent, and again when it ends, so that the
            record outlives a process that is killed.

    Example:
        >>> flowrig.Live("http://127.0.0.1:8000", speed=60)  # for flowrig.run(..., targets={"erp": ...})
        Live('http://127.0.0.1:8000')
    """

    def __init__(
        self,
        url: str,
        *,
        speed: float = 1,
        allow: str | Iterable[str] | Mapping[str, str] = (),
        max_calls: int = MAX_CALLS,
        max_in_flight: int = MAX_IN_FLIGHT,
        max_per_second: int = MAX_PER_SECOND,
        max_duration: str | timedelta = MAX_DURATION,
        verify: ssl.SSLContext | None = None,
        journal: str | os.PathLike[str] | None = None,
    ) -> None:
        server = parse_origin(url)
        if not isinstance(allow, Mapping):
            allow = {each: each for each in ([allow] if isinstance(allow, str) else allow)}
        self.url = origin_of(server)
        self.origins = NamedOrigins(server, {parse_origin(a): parse_origin(b) for a, b in allow.items()})
        self.speed = check_speed(speed)
        self.max_calls = _check_cap("max_calls", max_calls)
        self.max_in_flight = _check_cap("max_in_flight", max_in_flight)
        self.max_per_second = _check_cap("max_per_second", max_per_second)
        self.max_duration = duration_option(max_duration, "max_duration", ScenarioError)
        if not isinstance(verify, ssl.SSLContext | None):
            raise ScenarioError(Problem("give one like ssl.create_default_context(cafile=...)", "verify"))
        self.verify = verify
        self.journal = None if journal is None else Path(journal)

    def __repr__(self) -> str:
        return f"Live({self.url!r})"


def check_speed(speed: object) -> float:
    """Return a speed as a float, or raise ScenarioError if it is not a number of 1 or more."""
    if not isinstance(speed, Real) or not float(speed) >= 1:
        raise ScenarioError(Problem(f"{quote(speed)} is not a speed; write 1 or more, like 60", "speed"))
    return float(speed)


def _check_cap(name: str, cap: object) -> int:
    if not isinstance(cap, Integral) or int(cap) < 1:
        raise ScenarioError(Problem(f"{quote(cap)} is not a cap; write a whole number from 1", name))
    return int(cap)
