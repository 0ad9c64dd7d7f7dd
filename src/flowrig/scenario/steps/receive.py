"""The `receive` step, and the outside callers that send requests to it."""

from collections.abc import Collection, Iterator
from typing import Annotated, ClassVar, Final, Literal

from pydantic import Field
from typing_extensions import override

from flowrig.core.errors import quote, suggest
from flowrig.core.settings import NOTHING, Frozen, Mistakes, Percent, Period, Settings, Text
from flowrig.core.units import Duration, Share
from flowrig.rules.codes import Codes
from flowrig.rules.questetra.deadline import ARRIVED, ENTERED, MOST_UNITS
from flowrig.rules.questetra.items import AnyItem
from flowrig.rules.questetra.receive import API_KEY, OWN_PARAMETERS, TITLE_PARAMETER
from flowrig.rules.retry import Row
from flowrig.scenario.action_tables import ActionRows, routed
from flowrig.scenario.context import Context
from flowrig.scenario.inline import braced, inline, non_default
from flowrig.scenario.recordings import Recorded
from flowrig.scenario.steps.base import ItemRead, OwnedTable, StepWithDeadline, templates_in
from flowrig.scenario.templates import template_mistakes
from flowrig.scenario.values import DataValue, TextOrSecret, Timing

_NO_RETRY: Final = routed({Codes.parse("200-299"): Row.model_construct(action="success")})


class Callback(Settings):
    """An outside caller of a receive step."""

    from_: Text = Field(ENTERED, description="What sets it off: entered, arrived, or an endpoint step.")
    after: Timing = Field(Duration(0), description="How much later it is sent.")
    chance: Percent = Field(Share(1), description="How likely it is to be sent at all.")
    form: Frozen[str, DataValue] = Field(NOTHING, description="Its parameters, saveOnly included.")
    key: TextOrSecret | None = Field(None, description="The API key that it sends; default the right one.")
    actions: ActionRows = Field(_NO_RETRY, description="Its own table, without reschedule; default no retry.")
    recorded: Recorded | None = Field(None, description="Sends a recording's requests to this step instead.")

    @override
    def mistakes(self, context: Context) -> Mistakes:
        if self.recorded and (self.from_ != ENTERED or self.after or self.chance < 1):
            yield ("recorded",), "a recording says when its requests are sent; remove from, after and chance"
        if self.from_ not in (ENTERED, ARRIVED) and context.steps.get(self.from_) != "endpoint":
            advice = suggest(self.from_, [ENTERED, ARRIVED, *context.steps_of_type("endpoint")])
            yield ("from",), f"{quote(self.from_)} is not an endpoint step, entered or arrived; {advice}"
        for codes, row in self.actions.items():
            if row.action == "reschedule":
                yield ("actions", str(codes)), "a caller has no job queue to reschedule to; write retry"
            if row.to is not None:
                yield ("actions", str(codes), "to"), "a caller has no token to send anywhere; remove this"
        for name, value in self.form.items():
            yield from template_mistakes(("form", name), value, context)

    def describe(self) -> str:
        """Return when the caller sends its request, in one line."""
        if self.recorded:
            return f"as recorded, {inline(non_default(self.recorded))}"
        return f"from {self.from_}, after {braced(self.after)}, chance {self.chance}"


class ReceiveStep(StepWithDeadline):
    """A step that holds the token until a valid request arrives or its deadline passes."""

    activity: ClassVar[str] = "waiting for a request"

    type: Literal["receive"]
    items: Frozen[str, AnyItem] = Field(
        NOTHING, description="The data items that a callback may set, by name."
    )
    api_key: TextOrSecret | None = Field(None, description="ASCII letters and digits, at most 100.")
    node: Annotated[int, Field(ge=0, le=999_999_999)] | None = Field(
        None, description="Its number in the URL; default its position, from 1."
    )
    buffer: Period | None = Field(None, description="How long a valid request that comes early is held.")
    callbacks: tuple[Callback, ...] = Field((), description="The outside callers.")

    @override
    def mistakes(self, context: Context) -> Mistakes:
        yield from super().mistakes(context)
        if isinstance(self.api_key, str) and not API_KEY.fullmatch(self.api_key):
            yield ("api_key",), "write ASCII letters and digits only, and at most 100 of them"
        for name in self.items.keys() & OWN_PARAMETERS:
            yield ("items", name), f"{name} is a parameter of every receive step; name the item like q_{name}"

    @override
    def describe(self) -> str:
        return (
            f"waits for a request, {f'deadline {braced(self.deadline)}' if self.deadline else 'no deadline'}"
        )

    @override
    def describe_visit(self, took: str | None, deadline: str | None) -> str:
        return f"waits for a request; {f'deadline {deadline}' if deadline else 'no deadline'}"

    @override
    def describe_callers(self) -> list[str]:
        return [callback.describe() for callback in self.callbacks]

    @override
    def action_tables(self) -> list[OwnedTable]:
        return [
            OwnedTable(
                ("callbacks", position, "actions"),
                callback.actions,
                f"action table of the callback from {callback.from_}",
                is_shown=callback.actions != _NO_RETRY,
            )
            for position, callback in enumerate(self.callbacks)
        ]

    @override
    def items_read(self) -> Iterator[ItemRead]:
        yield from super().items_read()
        for position, callback in enumerate(self.callbacks):
            yield from templates_in(("callbacks", position, "form"), callback.form)

    @override
    def items_set(self) -> Collection[str]:
        return (TITLE_PARAMETER, *self.items)

    @override
    def vendor_mistakes(self) -> Mistakes:
        if self.deadline and not self.deadline.is_in_vendor_range:
            allowed = f"1 to {MOST_UNITS} whole minutes, hours, days or months"
            yield ("deadline",), f"Questetra adds {allowed}, not {self.deadline.after}; round it"
