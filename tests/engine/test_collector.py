import gc
import weakref

import pytest

import flowrig
from flowrig.engine.simulation import Simulation


@pytest.mark.parametrize("was_on", [True, False])
def test_a_run_leaves_the_collector_as_it_was_even_if_it_fails(was_on):
    crowd = flowrig.loads("""
        arrivals: {at: [0s], size: 5, data: {q_due: soon}}
        steps: {wait: {type: receive, deadline: {from: q_due}}}
    """)
    (gc.enable if was_on else gc.disable)()
    try:
        with pytest.raises(flowrig.ScenarioError):
            flowrig.run(crowd)
        assert gc.isenabled() == was_on
    finally:
        gc.enable()


def test_a_simulation_that_is_dropped_halfway_is_freed():
    """Its tokens, deliveries and calls form cycles, which only the collector can free, if it tracks them."""
    simulation = Simulation(
        flowrig.loads("""
            arrivals: {at: [0s], size: 3}
            steps: {lines: {type: for_each, count: 2, steps: {send: {type: endpoint, target: api}}}}
            targets: {api: {latency: 1m}}
        """)
    )
    simulation.advance_to(1)
    world = weakref.ref(simulation.world)
    del simulation
    gc.collect()
    assert world() is None


def test_a_series_of_runs_does_not_keep_the_callers_garbage():
    class Cycle:
        def __init__(self):
            self.itself = self

    scenario, alive = flowrig.loads("steps: {work: {type: delay, duration: 5s}}"), weakref.WeakSet()
    for _ in range(200):
        alive.add(cycle := Cycle())  # it outlives one run, and so is no longer young
        flowrig.run(scenario)
    assert cycle in alive
    assert len(alive) < 50
