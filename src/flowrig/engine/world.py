"""What all parts of one simulation share."""

from collections.abc import Callable
from functools import cached_property

from flowrig.core.errors import ScenarioError
from flowrig.core.units import epoch_micros
from flowrig.engine.arrivals import Arrivals
from flowrig.engine.clock import Clock
from flowrig.engine.random_streams import RandomStreams
from flowrig.engine.records import Recorder
from flowrig.engine.tokens import Execution, Token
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
        self.running: dict[int, Execution] = {}
        """The root execution of each token that has not ended, by the token's number."""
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

    def end_token(self, token: Token, outcome: int, step: int) -> None:
        """Write the row of a token that ends now, and let go of it."""
        self.recorder.token(token, self.clock.now, outcome, step)
        del self.running[token.number]
        if self.last_data is not None:
            self.last_data[token.number] = token.data


def _stop(error: ScenarioError) -> None:
    raise error from None
