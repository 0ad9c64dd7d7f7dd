"""The `endpoint` step."""

from collections.abc import Iterator, Mapping
from typing import ClassVar, Final, Literal

from pydantic import Field
from typing_extensions import override

from flowrig.core.errors import quote, suggest
from flowrig.core.settings import Frozen, Mistakes, Period, Positive, Text, Where
from flowrig.core.units import SECOND, Duration
from flowrig.rules import business_central
from flowrig.rules.breaker import Breaker
from flowrig.rules.budget import Budget
from flowrig.rules.business_central import DEFAULT_ROWS
from flowrig.rules.retry import EXTENSIONS, overlaps
from flowrig.scenario.action_tables import ActionRows, AnswerKey, routed
from flowrig.scenario.context import Context
from flowrig.scenario.inline import braced
from flowrig.scenario.request import Request
from flowrig.scenario.routes import Route, total_route_mistakes
from flowrig.scenario.steps.base import ItemRead, OwnedTable, Step, templates_in

_POLICIES: Final = ("budget", "total_timeout", "breaker", "concurrency", "order_by")
_ROW_ROUTE: Final = "on "
_ANSWER_ROUTE: Final = "on_error after "


def row_route(codes: object) -> str:
    """Return the name that a row's `to` has among the routes of its step, such as `on 402`."""
    return f"{_ROW_ROUTE}{codes}"


def answer_route(codes: object) -> str:
    """Return the name that an entry of `on_error_by_answer` has among the routes of its step."""
    return f"{_ANSWER_ROUTE}{codes}"


class EndpointStep(Request, Step):
    """A step that sends a request to a target, and applies its action table to the answer."""

    # A timeline draws calls and waits itself, so all that is left of a visit is its time as an errored task.
    activity: ClassVar[str] = "errored"
    misplaced: ClassVar[Mapping[str, str]] = dict.fromkeys(
        ["retry", "retries", "delay", *EXTENSIONS],
        "it goes in a row, like actions: {200-299: success, 503: {action: retry, retries: 3, delay: 1s}}",
    )

    type: Literal["endpoint"]
    target: Text = Field(description="A name under targets.")
    timeout: Period = Field(Duration(100 * SECOND), description="How long a call waits for its answer.")
    actions: ActionRows = Field(
        routed(DEFAULT_ROWS), description="The whole table, or the path of a CSV or xlsx."
    )
    budget: Budget | None = Field(None, description="Retries may number this share of recent first tries.")
    on_error: Route | None = Field(
        None, description="Where a token goes in place of becoming an errored task."
    )
    on_error_by_answer: Frozen[AnswerKey, Route] | None = Field(
        None, description="As on_error, for some last answers only, like {timeout: undo}."
    )
    total_timeout: Period | None = Field(
        None, description="The most time from a first call to the last answer."
    )
    breaker: Breaker | None = Field(None, description="A circuit breaker, like {failures: 3, open: 1m}.")
    concurrency: Positive | None = Field(None, description="The messages in progress here at once.")
    order_by: Text | None = Field(None, description="Messages that share this data item go one at a time.")
    repeatable: bool | None = Field(None, description="Whether doing it again is harmless; default: for GET.")

    @override
    def mistakes(self, context: Context) -> Mistakes:
        yield from Step.mistakes(self, context)
        yield from Request.mistakes(self, context)
        if self.target not in context.targets:
            advice = suggest(self.target, context.targets) if context.targets else "add it under targets"
            yield ("target",), f"there is no target {quote(self.target)}; {advice}"
        for name, route in self.extra_routes().items():
            yield from total_route_mistakes(self.route_path(name), route, context)
        for first, second in overlaps(list(self.on_error_by_answer or ())):
            yield ("on_error_by_answer", str(second)), f"{second} overlaps {first}; give each code one route"
        if self.order_by and (mistake := context.needed_item_mistake(self.order_by)):
            yield ("order_by",), mistake
        if context.platform == business_central.BUSINESS_CENTRAL:
            yield from self.vendor_mistakes()

    @property
    def request_url(self) -> str:
        """The step's URL, or one under the reserved domain `.invalid` if it has none."""
        return self.url or f"https://{self.target}.invalid/"

    @property
    @override
    def called_target(self) -> str:
        return self.target

    @override
    def describe(self) -> str:
        policies = (f"{name} {braced(value)}" for name, value in self.policies().items())
        return ", ".join([f"{self.method} to {self.target}", f"timeout {self.timeout}", *policies])

    @override
    def describe_visit(self, took: str | None, deadline: str | None) -> None:
        return None

    @override
    def action_tables(self) -> list[OwnedTable]:
        return [OwnedTable(("actions",), self.actions, "action table")]

    @override
    def items_read(self) -> Iterator[ItemRead]:
        yield from super().items_read()
        if self.order_by:
            yield ItemRead(("order_by",), self.order_by, "all messages go one at a time", on_entering=True)
        for key, attribute in Request.names().items():
            if (value := getattr(self, attribute)) is not None:
                yield from templates_in((key,), value)

    @override
    def vendor_mistakes(self) -> Mistakes:
        yield from business_central.endpoint_mistakes(self.timeout, self.actions, self.policies())
        if self.on_error_by_answer:
            yield ("on_error_by_answer",), business_central.cannot("has no route by answer", "remove it")
        for codes, row in self.actions.items():
            if row.to is not None:
                yield (
                    ("actions", str(codes), "to"),
                    business_central.cannot("has no route on a row", "remove it"),
                )

    @override
    def extra_routes(self) -> dict[str, Route]:
        routes = {row_route(codes): row.to for codes, row in self.actions.items() if row.to is not None}
        routes |= {answer_route(codes): route for codes, route in (self.on_error_by_answer or {}).items()}
        return routes if self.on_error is None else routes | {"on_error": self.on_error}

    @override
    def route_path(self, route: str) -> Where:
        if route.startswith(_ANSWER_ROUTE):
            return "on_error_by_answer", route.removeprefix(_ANSWER_ROUTE)
        return ("actions", route.removeprefix(_ROW_ROUTE), "to") if route.startswith(_ROW_ROUTE) else (route,)

    def routes_by_answer(self) -> dict[int, str]:
        """Return the name of the route that each answer takes if it is a message's last, where it has one."""
        successes = {
            code for key, row in self.actions.items() if row.action == "success" for code in key.members
        }
        of_errors = {
            code: answer_route(key)
            for key in self.on_error_by_answer or ()
            for code in key.members
            if code not in successes
        }
        return of_errors | {
            code: row_route(key)
            for key, row in self.actions.items()
            if row.to is not None
            for code in key.members
        }

    def policies(self) -> dict[str, object]:
        """Return the settings that limit the step's calls beyond its action table, where they are given."""
        return {name: value for name in _POLICIES if (value := getattr(self, name)) is not None}

    @property
    def is_repeatable(self) -> bool:
        """Whether a request that is applied again is harmless, and so is no duplicate."""
        return self.method == "GET" if self.repeatable is None else self.repeatable
