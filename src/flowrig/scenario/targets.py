"""The settings of a modelled target."""

import re
from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any, ClassVar, Final, Literal

from pydantic import AfterValidator, Field, TypeAdapter
from typing_extensions import override

from flowrig.core.errors import quote
from flowrig.core.settings import (
    Count,
    Mistakes,
    OrUnlimited,
    Percent,
    Period,
    PerTime,
    Positive,
    Settings,
    Span,
    Text,
    parsed,
    read_by,
)
from flowrig.core.units import Duration, above_zero
from flowrig.rules.codes import TARGET_FAULTS, Code
from flowrig.rules.rate_limits import Bucket, FixedWindow, Limiter, SlidingWindow
from flowrig.scenario.context import Context
from flowrig.scenario.json_body import Json
from flowrig.scenario.recordings import RecordedAnswers
from flowrig.scenario.security import HEADER_NAME, NOT_A_HEADER_NAME
from flowrig.scenario.values import (
    STATUS_SCHEMA,
    Distribution,
    Shares,
    Status,
    Timing,
    check_total,
    exactly_one,
)

STALL: Final = "stall"

ANSWERED_BY: Final = ("script", "responses", "recorded")

_TRUTH: Final = TypeAdapter(bool)


class Answer(Settings):
    """A target's answer to one request, and whether the target does the work."""

    shorthand: ClassVar[str | None] = "status"

    status: Status = Field(description="A status, timeout or connect_error.")
    applied: bool | None = Field(None, description="Whether the work is done; default: for a 2xx.")
    latency: Timing | None = Field(None, description="In place of the target's own.")
    retry_after: Span | None = Field(None, description="The Retry-After that it sends.")
    json_: Json | None = Field(None, description="Its body, for a client that reads it.")

    @override
    def mistakes(self, context: Context) -> Mistakes:
        return self.json_.mistakes(context) if self.json_ else iter(())

    @property
    def is_applied(self) -> bool:
        """Whether the target does the work. Unless `applied` is given, it does for a 2xx answer."""
        return self.status.is_success if self.applied is None else self.applied


class SharedAnswer(Answer):
    """An answer with the share of requests that get it."""

    shorthand: ClassVar[str | None] = None

    share: Percent = Field(description="Its share of the requests, like 5%.")
    lasting: bool = Field(False, description="A message that gets it gets it on every later call too.")


def _parse_outage_status(value: object) -> Code | Literal["stall"]:
    return STALL if str(value).lower() == STALL else Code.parse(value)


def _lasts(length: Duration | Distribution) -> Duration | Distribution:
    return above_zero(length) if isinstance(length, Duration) else length


class Outage(Answer):
    """A period in which requests get the same answer, or are held."""

    shorthand: ClassVar[str | None] = None

    from_: Timing = Field(
        Duration(0), description="Its offset from the start; a distribution is drawn once a run."
    )
    for_: Annotated[Timing, AfterValidator(_lasts)] = Field(
        description="How long it lasts, like 20m, or a distribution."
    )
    status: Annotated[
        Code | Literal["stall"],
        parsed(_parse_outage_status, anyOf=[STATUS_SCHEMA, {"enum": [*TARGET_FAULTS, STALL]}]),
    ] = Field(Code(503), description="A status, a fault, or stall to hold requests until it ends.")  # type: ignore[assignment]
    share: Percent | None = Field(None, description="The share of the requests that meet it; default all.")


class Slowdown(Settings):
    """A period in which the work that begins takes longer."""

    from_: Span = Field(Duration(0), description="Its offset from the start.")
    for_: Period = Field(description="How long it lasts, like 20m.")
    factor: float = Field(gt=0, le=1_000_000, description="How many times as long the work takes.")

    @property
    def end(self) -> int:
        """The first moment after the slowdown, in microseconds from the start."""
        return self.from_ + self.for_


class Idempotency(Settings):
    """How a target recognises a request that it has already applied."""

    header: Text | None = Field(None, description="The header that a repeat must carry with the same value.")
    for_: Period | None = Field(None, description="How long a request is remembered; default for ever.")

    @override
    def mistakes(self, context: Context) -> Mistakes:
        if self.header is not None and not HEADER_NAME.fullmatch(self.header):
            yield ("header",), NOT_A_HEADER_NAME


def _read_idempotent(raw: Any, context: Context) -> bool | Idempotency:
    if isinstance(raw, dict):
        return Idempotency.model_validate(raw, context=context)
    return _TRUTH.validate_python(raw)


def _check_host(host: str) -> str:
    if not re.fullmatch(r"[^\s/?#@*]{1,255}", host):
        raise ValueError(
            f"{quote(host)} is not a host; write it like api.example, without https:// or a path"
        )
    return host.lower()


class RateLimit(Answer):
    """A limit on the requests in each fixed or sliding window, or a token bucket."""

    shorthand: ClassVar[str | None] = None

    limit: Count | None = Field(None, description="Requests let through in each window.")
    per: Period | None = Field(None, description="The window's length.")
    offset: Span | None = Field(None, description="A fixed window begins this long after the start.")
    sliding: bool | None = Field(None, description="Count back from each request, not from the start.")
    rate: PerTime | None = Field(None, description="How fast the bucket fills.")
    burst: Positive | None = Field(None, description="What the bucket holds, and starts with; default 1.")
    first: bool | None = Field(None, description="Requests meet it before the outages, as at a proxy.")
    status: Status = Code(429)

    @classmethod
    @override
    def key_mistakes(cls, given: Mapping[str, Any]) -> Mistakes:
        window, bucket = (
            given.keys() & {"limit", "per", "offset", "sliding"},
            given.keys() & {"rate", "burst"},
        )
        if not (window >= {"limit", "per"} and not bucket) and not ("rate" in bucket and not window):
            yield (), "write a window, {limit: 20, per: 1m}, or a bucket, {rate: 2/s, burst: 40}"

    @override
    def mistakes(self, context: Context) -> Mistakes:
        yield from super().mistakes(context)
        if self.sliding and self.offset:
            yield ("offset",), "a sliding window has no beginning; remove this"

    def limiter(self) -> Limiter:
        """Return a new limiter with these settings, which has let no request through yet."""
        if self.rate:
            return Bucket(self.rate, self.burst or 1)
        assert self.limit is not None
        assert self.per is not None
        if self.sliding:
            return SlidingWindow(self.limit, int(self.per))
        return FixedWindow(self.limit, int(self.per), int(self.offset or 0))


class Capacity(Answer):
    """A number of servers that share one queue, first come first served."""

    shorthand: ClassVar[str | None] = "servers"

    servers: Positive = Field(description="The requests worked on at once.")
    queue: Annotated[Count | None, OrUnlimited] = Field(
        None, description="How many may wait; default unlimited."
    )
    status: Status = Code(503)


def _answers_total_one(answers: tuple[SharedAnswer, ...]) -> tuple[SharedAnswer, ...]:
    check_total(answer.share for answer in answers)
    return answers


_Answers = Annotated[tuple[SharedAnswer, ...], AfterValidator(_answers_total_one)]


@cache
def _responses_reader(is_list: bool) -> TypeAdapter[Any]:
    return TypeAdapter(_Answers if is_list else Shares[Status])


def _read_responses(raw: Any, context: Context) -> object:
    return _responses_reader(isinstance(raw, list)).validate_python(raw, context=context)


@cache
def _plain_answer(status: Code) -> Answer:
    return Answer.model_construct(status=status)


class Target(Settings):
    """A service. A request meets its outages, its rate limit, its capacity and then its answers."""

    latency: Timing = Field(Duration(0), description="How long every answer takes, a refusal too.")
    outages: tuple[Outage, ...] = Field((), description="Like [{from: 2h, for: 20m, status: 503}].")
    slowdowns: tuple[Slowdown, ...] = Field((), description="Like [{from: 1h, for: 10m, factor: 5}].")
    rate_limit: RateLimit | None = Field(None, description="{limit: 20, per: 1m} or {rate: 2/s, burst: 40}.")
    capacity: Capacity | None = Field(None, description="Like {servers: 5, queue: 95}.")
    script: tuple[Answer, ...] | None = Field(
        None, min_length=1, description="The answer to each token's n-th request; the last repeats."
    )
    responses: Annotated[Shares[Status] | _Answers, read_by(_read_responses)] | None = Field(
        None, description="Answers at random, like {200: 95%, 429: 5%}; default always 200."
    )
    recorded: RecordedAnswers | None = Field(None, description="Answers and latency as in a recording.")
    gateway_timeout: Period | None = Field(None, description="A proxy answers 504 to a request of this age.")
    idempotent: Annotated[bool | Idempotency, read_by(_read_idempotent)] = Field(
        False, description="A repeat is not applied again: true, or {header, for}."
    )
    json_: Json | None = Field(None, description="The body of its 2xx answers, for a client that reads it.")
    hosts: tuple[Annotated[Text, AfterValidator(_check_host)], ...] = Field(
        (), description="The hosts at which a client's own code reaches it."
    )

    @override
    def mistakes(self, context: Context) -> Mistakes:
        return self.json_.mistakes(context) if self.json_ else iter(())

    @classmethod
    @override
    def key_mistakes(cls, given: Mapping[str, Any]) -> Mistakes:
        if given.keys() & ANSWERED_BY:
            yield from exactly_one(given, *ANSWERED_BY)

    def answers(self) -> list[tuple[Answer, float]]:
        """Return the random answers with their shares, whichever way they were written."""
        if isinstance(self.responses, tuple):
            return [(answer, answer.share) for answer in self.responses]
        shares: Mapping[Code, float] = self.responses or {Code(200): 1}
        return [(_plain_answer(status), share) for status, share in shares.items()]
