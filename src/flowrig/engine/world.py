"""What all parts of one simulation share."""

from collections.abc import Callable
from functools import cached_property

from flowrig.core.errors import ScenarioError
from flowrig.core.units import epoch_micros
from flowrig.engine.arrivals import Arrivals
from flowrig.engine.clock import Clock
from flowrig.engine.random_streams import RandomStreams
from flowrig.engine.records import Recorder
from flowrig.engine.tokens import Execution
from flowrig.rules.questetra.items import Data
from flowrig.scenario.model import Scenario


class World:
    """The clock, the random streams, the records and the running tokens of one simulation."""

    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self.clock = Clock()
        self.streams = RandomStreams(scenario.seed)
        self.recorder = Recorder()
        self.epoch = epoch_micros(scenario.start_moment)
        """The clock's zero, in microseconds since 1970."""
        self.roots: list[Execution | None] = [None]
        """The root execution of each token by its number, from 1, until the token ends."""
        self.widest = 1
        """The most items that any token has had in nested `for_each` steps."""
        self.last_data: dict[int, Data] | None = None
        """If this is set to a dict, it receives the data of each token that ends."""
        self.on_mistake: Callable[[ScenarioError], None] = _stop
        """Called when a token's data does not fit a setting. If it returns, the token goes on without it."""

    @cached_property
    def arrivals(self) -> Arrivals:
        """The arrivals of the scenario's sources."""
        return Arrivals(self.scenario)

    @property
    def arrived(self) -> int:
        """How many tokens have arrived, which is also the number of the latest."""
        return len(self.roots) - 1

    def root_of(self, number: int) -> Execution | None:
        """Return the root execution of a token, or None if it has ended or has not arrived."""
        return self.roots[number] if 0 < number < len(self.roots) else None

    def data_of(self, number: int) -> Data | None:
        """Return the data of a token that is running or is in `last_data`, or else None."""
        root = self.root_of(number)
        return root.token.data if root else (self.last_data or {}).get(number)


def _stop(error: ScenarioError) -> None:
    raise error from None
