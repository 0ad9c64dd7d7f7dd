"""Works out how often, and for how long, a token can keep coming back to a step."""

import math
from collections.abc import Collection
from functools import cache, partial
from graphlib import CycleError, TopologicalSorter

from flowrig.checks.lint.longest_times import longest_visit
from flowrig.scenario.flow import Flow, walk
from flowrig.scenario.model import Scenario


class Loops:
    """The loops among a scenario's steps. Times are microseconds."""

    def __init__(self, scenario: Scenario) -> None:
        self._flow = scenario.flow
        self._longest_visit = cache(partial(longest_visit, scenario))
        self._after = {name: self._successors(name) for name in scenario.steps}
        self._before: dict[str, list[str]] = {name: [] for name in scenario.steps}
        for name, places in self._after.items():
            for place in places:
                self._before[place].append(name)
        self._loops: dict[str, set[str]] = {}
        self._limits = {name: limit for name in scenario.steps if (limit := self._limit(name))}
        self.most_visits = cache(self._most_visits)

    def longest_time(self, name: str) -> float:
        """Return the longest from the start of a token's first visit to a step until the end of its last."""
        if math.isinf(visits := self.most_visits(name)):
            return math.inf
        others = self._loop_of(name) - {name}
        is_once_a_lap = not self._has_cycle(others)
        return visits * self._longest_visit(name) + sum(
            time * (visits - 1 if is_once_a_lap else self.most_visits(each))
            for each in others
            if (time := self._longest_visit(each))
        )

    def _most_visits(self, name: str) -> float:
        """Return how often a token can come to a step, as far as any step's `max_visits` limits that."""
        others = {each: self._limits[each] for each in self._limits.keys() & self._loop_of(name) - {name}}
        by_others = math.inf if self._can_return(name, others) else 1 + sum(others.values())
        return min(self._limits.get(name, math.inf), by_others)

    def _loop_of(self, name: str) -> set[str]:
        """Return a step, and all those through which a token can come back to it."""
        if name not in self._loops:
            loop = walk([name], self._after.__getitem__) & walk([name], self._before.__getitem__)
            self._loops |= dict.fromkeys(loop, loop)
        return self._loops[name]

    def _limit(self, name: str) -> int | None:
        step = self._flow.steps[name]
        is_counted_anew = step.visits_counted and self._flow.can_revisit(step.visits_counted.per)
        return None if is_counted_anew else step.max_visits

    def _can_return(self, name: str, used_up: Collection[str]) -> bool:
        """Return whether a token can come back to a step once those in `used_up` take no more visits."""

        def onward(each: str) -> list[str]:
            places = self._flow.exits(each, "on_max_visits") if each in used_up else self._after[each]
            return [place for place in places if place in self._after]

        return name in walk(onward(name), onward)

    def _has_cycle(self, steps: set[str]) -> bool:
        try:
            TopologicalSorter({each: steps.intersection(self._after[each]) for each in steps}).prepare()
        except CycleError:
            return True
        return False

    def _successors(self, name: str) -> list[str]:
        """Return the steps that can follow one, also by leaving a block around it."""
        places = (*self._flow.exits(name), *block_exits(self._flow, name))
        return [place for place in places if place in self._flow.steps]


def block_exits(flow: Flow, name: str) -> list[str]:
    """Return the places that the blocks around a step lead to. Each can be left from anywhere inside it."""
    return [
        place
        for block in flow.positions[name].blocks
        for route in flow.routes(block)
        for place in flow.exits(block, route)
    ]
