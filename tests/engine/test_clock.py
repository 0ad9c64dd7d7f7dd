import random

import pytest
import simpy

from flowrig.engine import event_queue
from flowrig.engine.clock import CALLBACKS, NORMAL, WORK_DONE, Clock
from flowrig.engine.timers import Timers


@pytest.mark.parametrize("short_heap", [0, 40, 10**6])
@pytest.mark.parametrize("small_runs", [1, 10**6])
def test_events_come_by_moment_phase_and_then_as_scheduled(monkeypatch, short_heap, small_runs):
    """However they are kept: on the heap, in sorted runs, or as timers, some of which are cancelled."""
    monkeypatch.setattr(event_queue, "_SHORT_HEAP", short_heap)
    monkeypatch.setattr(event_queue, "_MOST_SMALL_RUNS", small_runs)
    rng, clock, happened, planned, timed = random.Random(1), Clock(), [], set(), []
    timers = Timers(clock, happened.append)
    for serial in range(5000):
        moment = clock.now + rng.choice([1, 40, 40, 40, rng.randrange(1, 60), 60 - serial % 50])
        phase = rng.choice([WORK_DONE, NORMAL, NORMAL, CALLBACKS])
        planned.add(event := (moment, phase, serial))
        if phase == NORMAL and rng.random() < 0.5:
            timers.start(moment, event)
            timed.append(event)
        else:
            clock.at(moment, phase, happened.append, event)
        if timed and rng.random() < 0.15:
            timers.cancel(event := timed.pop(rng.randrange(-min(len(timed), 30), 0)))
            planned -= {event} if event[0] > clock.now else set()
        clock.run_through(clock.now + (rng.random() < 0.3))
    clock.run_through(clock.now + 60)
    assert happened == sorted(planned)
    assert clock.next_moment() is None


def test_a_timer_that_is_started_anew_expires_once_at_its_new_moment():
    clock, happened = Clock(), []
    timers = Timers(clock, lambda subject: happened.append((subject, clock.now)))
    for moment, subject in enumerate("abcd", start=10):
        timers.start(moment, subject)
    clock.run_through(10)  # the others are in a timer queue now, with b on the clock
    for subject, moment in {"b": 20, "d": 11}.items():
        timers.cancel(subject)
        timers.start(moment, subject)
    clock.run_through(99)
    assert happened == [("a", 10), ("d", 11), ("c", 12), ("b", 20)]


def test_planned_events_come_first_in_their_phase():
    clock, happened = Clock(), []
    for phase, name in {CALLBACKS: "callback", NORMAL: "answer", WORK_DONE: "work"}.items():
        clock.at(5, phase, happened.append, name)
    clock.run_through(5, [(5, NORMAL, happened.append, "first"), (5, NORMAL, happened.append, "second")])
    assert happened == ["work", "first", "second", "answer", "callback"]


def test_events_with_long_tails_come_in_order_from_few_sorted_runs():
    rng, clock, happened = random.Random(2), Clock(), []
    for serial in range(120_000):
        moment = serial + round(rng.expovariate(1 / 30_000))
        clock.at(moment, NORMAL, happened.append, (moment, serial))
        clock.run_through(serial)
    runs = sum(entry[2] is event_queue._SortedRun.take for entry in clock.heap)
    clock.run_through(10**9)
    assert (len(happened), happened == sorted(happened)) == (120_000, True)
    assert runs < 100  # a run for every few hundred events would make over 300


def simpy_program(env):
    """Uses timeouts, a resource, a condition and an interrupt, and gives all that can be observed."""
    seen, desk = [], simpy.Resource(env, 2)

    def customer(number):
        yield env.timeout(number % 7 + 0.25 * (number % 3))
        with desk.request() as turn:
            if turn in (yield turn | env.timeout(20)):
                yield env.timeout(1.5)
        seen.append((number, env.now))

    def sleeper():
        try:
            yield env.timeout(1000)
        except simpy.Interrupt:
            return env.now

    asleep = env.process(sleeper())
    for number in range(1500):
        env.process(customer(number))
    env.run(until=10)
    seen.append((env.now, env.peek()))
    env.step()
    asleep.interrupt()
    seen.append(env.run(until=asleep))
    env.run()
    return seen, env.now, env.peek()


def test_a_simpy_program_runs_as_in_simpy():
    assert simpy_program(Clock()) == simpy_program(simpy.Environment())


def test_simpys_methods_see_plain_calls_too():
    clock, happened = Clock(), []
    for moment in (3, 10, 12):
        clock.at(moment, NORMAL, happened.append, moment)
    assert clock.peek() == 3
    clock.run(until=10)
    assert (happened, clock.now, clock.peek()) == ([3], 10, 10)
    clock.run()
    assert (happened, clock.now) == ([3, 10, 12], 12)
    with pytest.raises(simpy.core.EmptySchedule):
        clock.step()
