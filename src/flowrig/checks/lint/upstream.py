"""Works out which steps, and how much time, can lie before a step."""

import math
from collections.abc import Iterable
from graphlib import CycleError, TopologicalSorter

from flowrig.checks.lint.bounds import bounds_of
from flowrig.checks.lint.longest_times import starts_all_at_once
from flowrig.scenario.flow import walk
from flowrig.scenario.model import Scenario


class Upstream:
    """The graph of a scenario's steps, searched backwards from any one of them."""

    def __init__(self, scenario: Scenario) -> None:
        self._steps, flow = scenario.steps, scenario.flow
        self._positions = flow.positions
        self.entrances = {*map(scenario.entry_of, scenario.arrivals or [None])}
        self.reachable = flow.reachable(self.entrances)
        self.after = {name: [to for to in flow.exits(name) if to in self._steps] for name in self._steps}
        self._before: dict[str, list[str]] = {name: [] for name in self._steps}
        for name, exits in self.after.items():
            for to in exits:
                self._before[to].append(name)

    def upstream(self, step: str) -> set[str]:
        """Return the steps that a token can have passed when it enters this one."""
        return walk(self._before[step], self._before.__getitem__)

    def longest_way(self, starts: Iterable[str], goal: str) -> float:
        """Return the most microseconds from entering one of `starts` to first entering `goal`.

        It is infinite past a loop, a call or a wait, which can each take any time.
        """
        between = walk(starts, {**self.after, goal: []}.__getitem__) & self.upstream(goal) - {goal}
        graph = {name: between.intersection(self._before[name]) for name in between}
        leaves: dict[str, float] = {}
        try:
            for name in TopologicalSorter(graph).static_order():
                timing = self._steps[name].known_timing
                own = math.inf if timing is None else bounds_of(timing).most
                if name in self._positions[goal].blocks and starts_all_at_once(self._steps[name]):
                    own = 0
                leaves[name] = own + max((leaves[earlier] for earlier in graph[name]), default=0)
        except CycleError:
            return math.inf
        return max(leaves.values(), default=0)
