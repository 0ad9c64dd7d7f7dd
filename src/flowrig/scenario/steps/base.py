"""The base of every step type: the settings that all share, and the questions that each must answer."""

from abc import abstractmethod
from collections.abc import Collection, Iterator, Mapping
from typing import ClassVar, NamedTuple

from pydantic import Field
from typing_extensions import override

from flowrig.core.settings import Mistakes, Positive, Settings, Text, Where
from flowrig.rules.questetra.deadline import ARRIVED, ENTERED, Deadline
from flowrig.rules.retry import Rows
from flowrig.scenario.context import Context
from flowrig.scenario.routes import EXPIRE, STAY, Route, route_mistakes
from flowrig.scenario.templates import items_inserted
from flowrig.scenario.values import Timing
from flowrig.scenario.writing import to_document


class ItemRead(NamedTuple):
    """One place in a step's settings that reads a data item."""

    where: Where
    item: str
    effect: str
    """What happens if the item is empty, as a clause such as `there is no deadline`."""
    on_entering: bool = False
    """Whether it is read as the token enters, before the step itself can set anything."""


class OwnedTable(NamedTuple):
    """One action table among a step's settings."""

    where: Where
    rows: Rows
    title: str
    is_shown: bool = True
    """Whether it is worth showing with the scenario. A caller's default table, without retries, is not."""


class VisitCount(Settings):
    """Where `max_visits` is counted, if not over a token's whole life."""

    shorthand: ClassVar[str] = "per"

    per: Text = Field(description="A block around the step; all its branches and items add to one count.")
    with_: Text | None = Field(None, description="Another step, to whose count these visits are added.")


class Step(Settings):
    """The settings that every step has.

    A subclass is the one declaration of a step type. Diagrams, stories, plots, lint and the explorer learn
    about a step through the members below, and never test for its type.
    """

    activity: ClassVar[str] = "other work"
    """What a token's timeline calls the time that it spends at such a step."""

    type: str
    next: Route | None = Field(None, description="A step, end, expire, shares or branches; default the next.")
    max_visits: Positive | None = Field(None, description="How often one token may come here.")
    visits_counted: VisitCount | None = Field(None, description="Count anew in each visit to a block.")
    on_max_visits: Route = Field(EXPIRE, description="Where a token goes that comes once more.")

    def mistakes(self, context: Context) -> Mistakes:
        """Yield each route that leads nowhere."""
        yield from route_mistakes("next", self.next, context)
        yield from route_mistakes("on_max_visits", self.on_max_visits, context)

    @abstractmethod
    def describe(self) -> str:
        """Return what the step does in one line, such as `POST to erp, timeout 5s`."""

    def describe_visit(self, took: str | None, deadline: str | None) -> str | None:
        """Return the line that opens a visit in a token's story, or None if its calls tell the story.

        `took` is the length of the visit if it has ended, and `deadline` is the visit's own, if it has one.
        """
        return f"takes {took}" if took else "begins"

    def describe_callers(self) -> list[str]:
        """Return a line for each outside caller that sends requests to this step."""
        return []

    def extra_routes(self) -> dict[str, Route]:
        """Return the routes of this type that a token can take, by setting. `next` is not among them."""
        return {}

    def route_path(self, route: str) -> Where:
        """Return the path, within this step, of the setting behind one of its routes."""
        return (route,)

    def bodies(self) -> Mapping[str, "Body"]:
        """Return the steps inside a block, by the name of their branch. Any other step has none."""
        return {}

    def action_tables(self) -> list[OwnedTable]:
        """Return the step's own action table and those of its callers."""
        return []

    def items_read(self) -> Iterator[ItemRead]:
        """Yield each place where the step reads a data item."""
        routes = {"next": self.next, **self.extra_routes(), "on_max_visits": self.on_max_visits}
        for setting, route in routes.items():
            for position, branch in enumerate(route if isinstance(route, tuple) else ()):
                for item in branch.if_:
                    yield ItemRead(
                        (*self.route_path(setting), position, "if", item),
                        item,
                        "the condition always sees it empty",
                    )

    def items_set(self) -> Collection[str]:
        """Return the data items to which the step can give a value."""
        return ()

    def vendor_mistakes(self) -> Mistakes:
        """Yield each value that can be simulated, but that the modelled product cannot be set to."""
        return iter(())

    @property
    def ends_as(self) -> str | None:
        """The outcome that the step gives every token, or None if tokens go on from it."""
        return None

    @property
    def most_repetitions(self) -> int | None:
        """How often a loop over items is known to repeat its steps at most, or None for any other step."""
        return None

    @property
    def called_target(self) -> str | None:
        """The name of the target that the step calls, if it calls one."""
        return None

    @property
    def known_timing(self) -> Timing | None:
        """How long a visit takes, or None if that depends on something other than these settings."""
        return None


class Body(NamedTuple):
    """The steps of one branch of a block, or those that a `for_each` step repeats."""

    where: Where
    steps: Mapping[str, Step]


class StepWithDeadline(Step):
    """A step at which a token can be overdue."""

    deadline: Deadline | None = Field(None, description="1d, {after, from} or {expression}.")
    on_deadline: Route = Field(EXPIRE, description="As next, or stay to keep waiting.")

    @override
    def mistakes(self, context: Context) -> Mistakes:
        yield from super().mistakes(context)
        yield from route_mistakes("on_deadline", self.on_deadline, context, STAY)
        for name in self.deadline.items if self.deadline else []:
            if mistake := context.needed_item_mistake(name, ENTERED, ARRIVED):
                yield ("deadline",), mistake

    @override
    def extra_routes(self) -> dict[str, Route]:
        return {"on_deadline": self.on_deadline} if self.deadline else {}

    @override
    def items_read(self) -> Iterator[ItemRead]:
        yield from super().items_read()
        for item in dict.fromkeys(self.deadline.items if self.deadline else ()):
            yield ItemRead(("deadline",), item, "there is no deadline", on_entering=True)


def templates_in(where: Where, settings: object) -> Iterator[ItemRead]:
    """Yield each data item that a template inserts, at any depth of some settings."""
    for place, item in items_inserted(where, to_document(settings)):
        yield ItemRead(place, item, "nothing is inserted")
