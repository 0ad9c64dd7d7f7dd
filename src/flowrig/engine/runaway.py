"""Stops a run that would never end, or would outgrow memory, and names the step."""

from typing import Final, NoReturn

import numpy as np

from flowrig.core.units import LONGEST, Duration
from flowrig.engine.clock import CALLBACKS
from flowrig.engine.records import RecordArray
from flowrig.engine.world import World
from flowrig.scenario.values import MOST_TOKENS

MOST_MOVES: Final = 50_000_000
MOST_MOVES_OF_A_TOKEN: Final = 500_000
MOST_OPEN_VISITS: Final = 2 * MOST_TOKENS
HORIZON: Final = 5 * LONGEST

_MOVES_BETWEEN_CHECKS: Final = 16_384
# A loop is told from a large run by how many of the moves fall to each token.
_MOVES_WORTH_A_LOOK: Final = 400_000
_EACH_AT_ONE_INSTANT: Final = 200
_EACH_IN_A_LOOP: Final = 20
_EACH_AWAITING_A_CALLBACK: Final = 5_000
_BOUND_THE_LOOP: Final = "bound the loop with max_visits"


class RunawayGuard:
    """Watches the moves of a run, where a move is a visit, a call or a callback."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._ended = 0
        self._instant = -1
        self._counted, self._moves_by_token = [0, 0, 0], np.zeros(0, np.int32)
        self._before_instant = [0, 0, 0]
        self._look_at_instant = self._look_at_visits = _MOVES_WORTH_A_LOOK

    def check(self) -> None:
        """Raise ScenarioError if the run is past its limit, or is in a loop that will not end."""
        if self._world.recorder.open_visits() > MOST_OPEN_VISITS:
            problem = f"more than {MOST_OPEN_VISITS:,} branches and items are running at once"
            raise self._world.scenario.error(("steps",), f"{problem}; simulate fewer, or set concurrency")
        logs = self._world.recorder.moves()
        if (moves := sum(map(len, logs))) < sum(self._counted) + _MOVES_BETWEEN_CHECKS:
            return
        if moves > MOST_MOVES:
            problem = f"the run is past its limit of {MOST_MOVES:,} visits, calls and callbacks"
            self._stop(max(logs, key=len), f"{problem}; simulate fewer tokens, or {_BOUND_THE_LOOP}")
        self._check_instant(logs)
        self._check_tokens(logs)
        if self._world.scenario.until is None and len(logs[0]) >= self._look_at_visits:
            self._look_at_visits *= 2
            self._check_loop(logs[0][len(logs[0]) // 2 :])

    def stop_at_horizon(self) -> NoReturn:
        """Raise ScenarioError for a run that has reached the last moment that can be simulated."""
        logs = self._world.recorder.moves()
        self._stop(
            max(logs, key=len), f"the run goes on for more than 500 years; {_BOUND_THE_LOOP}, or set until"
        )

    def _check_instant(self, logs: list[RecordArray]) -> None:
        if self._instant != self._world.clock.now:
            self._instant = self._world.clock.now
            self._before_instant = [len(log) for log in logs]
            self._look_at_instant = _MOVES_WORTH_A_LOOK
        moves = max((log[before:] for log, before in zip(logs, self._before_instant, strict=True)), key=len)
        if len(moves) >= self._look_at_instant:
            self._look_at_instant *= 2
            if len(moves) > _EACH_AT_ONE_INSTANT * self._world.widest * len(np.unique(moves["token"])):
                problem = f"tokens go round without any time passing, {Duration(self._instant)} into the run"
                self._stop(moves, f"{problem}; give the loop or the retries a delay, or {_BOUND_THE_LOOP}")

    def _check_tokens(self, logs: list[RecordArray]) -> None:
        """Count the new moves of each token, and stop the run if one has made too many."""
        new = np.concatenate([log["token"][done:] for log, done in zip(logs, self._counted, strict=True)])
        new = new[(new > 0) & (new <= (arrived := self._world.arrived))]  # a callback may name any number
        if len(self._moves_by_token) <= arrived:
            self._moves_by_token = np.concatenate([self._moves_by_token, np.zeros(arrived + 1, np.int32)])
        self._counted, counts = [len(log) for log in logs], self._moves_by_token
        np.add.at(counts, new, np.int32(1))
        if len(new) and counts[busiest := new[counts[new].argmax()]] > MOST_MOVES_OF_A_TOKEN:
            problem = (
                f"token {busiest} is past the limit of {MOST_MOVES_OF_A_TOKEN:,} visits, calls and callbacks"
            )
            moves = max((log[log["token"] == busiest] for log in logs), key=len)
            self._stop(moves, f"{problem}; allow fewer retries, {_BOUND_THE_LOOP}, or set until")

    def _check_loop(self, visits: RecordArray) -> None:
        """Stop a run in which no token has ended during these visits, the ones since the last check."""
        world, steps = self._world, self._world.scenario.steps
        ended_before, self._ended = self._ended, len(world.recorder.ended_tokens())
        if self._ended > ended_before:
            return
        tokens = world.widest * len(np.unique(visits["token"]))
        each = dict(zip(steps, np.bincount(visits["step"], minlength=len(steps)) / tokens, strict=True))
        if any(steps[name].max_visits and times > 2 for name, times in each.items()):
            return
        busiest = max(each, key=each.__getitem__)
        may_be_let_go = world.clock.has_any(CALLBACKS) and not world.scenario.flow.is_trap(busiest)
        if each[busiest] > (_EACH_AWAITING_A_CALLBACK if may_be_let_go else _EACH_IN_A_LOOP):
            problem = "a loop through this step never lets its tokens go"
            self._stop(visits, f"{problem}; {_BOUND_THE_LOOP}, or set until")

    def _stop(self, moves: RecordArray, message: str) -> NoReturn:
        scenario = self._world.scenario
        busiest = np.bincount(moves["step"], minlength=1).argmax()
        raise scenario.error(("steps", list(scenario.steps)[busiest]), message)
