"""An endpoint step's retry budget and circuit breaker, which go by the calls of all its messages."""

from flowrig.engine.deliveries import Delivery
from flowrig.engine.records import Episode
from flowrig.engine.world import World
from flowrig.rules.breaker import CircuitBreaker
from flowrig.rules.budget import BudgetAccount
from flowrig.rules.retry import OVER_BUDGET, RETRY
from flowrig.scenario.steps import EndpointStep


class CallGuards:
    """Is told of each call as it begins and ends, and may stop it or its retry."""

    def __init__(self, world: World, name: str, step: EndpointStep) -> None:
        self._clock, self._episodes, self._name = world.clock, world.recorder.episodes, name
        self._budget = BudgetAccount(step.budget) if step.budget else None
        self._breaker = CircuitBreaker(step.breaker) if step.breaker else None
        self._permits: dict[Delivery, int] = {}

    def may_send(self, delivery: Delivery) -> bool:
        """Count a delivery's next call, and return whether the breaker lets it through."""
        if self._budget and not delivery.used:
            self._budget.earn(self._clock.now)
        if self._breaker and (permit := self._breaker.permit(self._clock.now)) is not None:
            self._permits[delivery] = permit
        return not self.has_stopped(delivery)

    def has_stopped(self, delivery: Delivery) -> bool:
        """Return whether the breaker has stopped a delivery's current call."""
        return self._breaker is not None and delivery not in self._permits

    def call_ended(self, delivery: Delivery, code: int, decision: int) -> int:
        """Count how a call has ended, and return the decision that the budget leaves.

        The code is 0 if the call was cancelled.
        """
        now, breaker = self._clock.now, self._breaker
        if breaker and (permit := self._permits.pop(delivery, None)) is not None:
            if not code:
                breaker.forget(permit)
            elif breaker.record(permit, code, now):
                self._episodes.append(Episode("breaker_open", self._name, now, breaker.open_until or now))
        is_over_budget = decision == RETRY and self._budget and not self._budget.spend(now)
        return OVER_BUDGET if is_over_budget else decision
