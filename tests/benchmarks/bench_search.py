"""How good and how quick the searches are: python tests/benchmarks/bench_search.py [tune] [limits] [early]

`tune` prices every point of some synthetic grids of 4,000, which takes a few minutes, and then lets the
optimizer search each table from ten seeds. So do Optuna's TPE sampler, if it is installed, and random search,
with the same number of trials. `limits` times the search on `order-sync`, and then puts each outage that it
survives at 40 random moments on other seeds. `early` gives the processor time of `limits` with and without
stopping runs early.
"""

import math
import random
import sys
import time
from collections import Counter
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from statistics import fmean
from unittest import mock

import flowrig
from flowrig.experiments.search import cases
from flowrig.experiments.search.optimizer import Optimizer, Score
from flowrig.experiments.search.space import Space

TRIALS, SEEDS = 300, range(10)
ROW = "steps.send.actions.503"
SCENARIO = """
arrivals: {poisson: 200/h, for: 1h}
steps: {send: {type: endpoint, target: erp, actions: {200: success, 503: %s}}}
targets: {erp: {latency: 200ms, outages: [{from: 20m, for: 10m}], %s}}
expect: [errored == 0, %s]
"""
GRIDS = {
    "reschedules": (
        SCENARIO
        % ("{action: reschedule, retries: 5}", "responses: {200: 90%, 503: 10%}", "duration_p95 < 9m"),
        {f"{ROW}.retries": "1..40", "job_queue.every": "10s..1000s by 10s"},
        "calls",
    ),
    "backoff": (
        SCENARIO
        % ("{action: retry, retries: 5, delay: 5s, backoff: 2}", "idempotent: true", "duration_max < 16m"),
        {f"{ROW}.retries": "1..20", f"{ROW}.delay": "3s..60s by 3s", f"{ROW}.backoff": "1.1..2.0 by 0.1"},
        "calls",
    ),
    "jitter and a rate limit": (
        SCENARIO
        % (
            "{action: retry, retries: 5, delay: 5s, backoff: 2, jitter: full, max_delay: 5m}",
            "rate_limit: {limit: 10, per: 1m, status: 503}",
            "calls_per_token < 3",
        ),
        {f"{ROW}.retries": "1..20", f"{ROW}.delay": "2s..40s by 2s", f"{ROW}.max_delay": "1m..10m"},
        "duration_p95",
    ),
    # The optimizer was developed on the grids above, and not on those below.
    "timeouts": (
        (
            SCENARIO
            % (
                "{action: retry, retries: 5, delay: 5s}, timeout: {action: retry, retries: 9}",
                "idempotent: true",
                "calls_per_token < 3",
            )
        ).replace("latency: 200ms", "latency: {lognormal: {median: 2s, p95: 30s}}"),
        {
            f"{ROW}.retries": "1..20",
            f"{ROW}.delay": "15s..300s by 15s",
            "steps.send.timeout": "3s..30s by 3s",
        },
        "duration_p95",
    ),
    "restarts": (
        SCENARIO
        % (
            "{action: reschedule, retries: 5}",
            "rate_limit: {limit: 15, per: 1m, status: 503}",
            "duration_max < 25m",
        )
        + "restart: {every: 1h, max_restarts: 1}",
        {f"{ROW}.retries": "0..9", "job_queue.every": "30s..600s by 30s", "restart.every": "2m..40m by 2m"},
        "calls",
    ),
}


def priced_grid(text, vary, figure):
    """Each point's shortfall and cost, in one run."""
    scenario = flowrig.loads(text)
    space = Space.of([scenario], vary)
    rows = flowrig.sweep(scenario, space.values, progress=False)
    over = sum((rows[line.name] - line.limit).clip(lower=0) / (line.limit or 1) for line in scenario.expect)
    shortfalls = (over.fillna(1e9) + 1e-9).where(~rows["meets_expect"], 0)
    prices = zip(shortfalls, rows[figure].fillna(math.inf), strict=True)
    return space, dict(zip(product(*map(range, space.shape)), prices, strict=True))


def ours(space, prices, seed):
    optimizer, scores = Optimizer(space.shape, space.start, seed), {}
    while batch := optimizer.next_batch(scores)[: TRIALS - len(scores)]:
        scores |= {point: Score(*prices[point], optimizer.distance(point)) for point in batch}
    return list(scores)


def tpe(space, prices, seed):
    """A point that it asks for again is not counted, up to three times the budget."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = optuna.samplers.TPESampler(
        seed=seed, multivariate=True, constraints_func=lambda trial: [trial.user_attrs["shortfall"]]
    )
    study, tried = optuna.create_study(sampler=sampler), set()
    while len(tried) < TRIALS and len(study.get_trials(deepcopy=False)) < 3 * TRIALS:
        trial = study.ask()
        point = tuple(trial.suggest_int(str(axis), 0, size - 1) for axis, size in enumerate(space.shape))
        tried.add(point)
        trial.set_user_attr("shortfall", prices[point][0])
        study.tell(trial, min(prices[point][1], 1e9))
    return list(tried)


def at_random(space, prices, seed):
    return random.Random(seed).sample(list(prices), TRIALS)


def bench_tune():
    for name, grid in GRIDS.items():
        space, prices = priced_grid(*grid)
        feasible = [cost for shortfall, cost in prices.values() if not shortfall]
        print(f"{name}: {len(feasible):,} of {len(prices):,} points meet expect", flush=True)
        for search in [ours, *([tpe] if find_spec("optuna") else []), at_random]:
            began = time.process_time()
            tried = [search(space, prices, seed) for seed in SEEDS]
            bests = [min(map(prices.get, each)) for each in tried]
            gaps = [math.inf if shortfall else cost / min(feasible) - 1 for shortfall, cost in bests]
            print(
                f"  {search.__name__:9}  within 2% in {sum(gap <= 0.02 for gap in gaps)} of {len(gaps)}, "
                f"worst {max(gaps):.1%}, {fmean(map(len, tried)):.0f} trials, "
                f"{(time.process_time() - began) / len(gaps):.1f} s to choose them",
                flush=True,
            )


def bench_limits():
    scenario = flowrig.load(Path(__file__).parents[2] / "scenarios/order-sync.yaml")
    began = time.perf_counter()
    table = flowrig.limits(scenario, progress=False)
    print(f"limits on order-sync: {time.perf_counter() - began:.1f} s", flush=True)
    draw = random.Random(0)
    for row in table[table["target"].notna() & table["survives"].between(0.001, 1e9)].itertuples():
        outages = [
            {"from": f"{draw.uniform(0, 8 * 3600):.3f}s", "for": f"{row.survives}s", "status": row.trouble}
            for _ in range(40)
        ]
        runs = (
            flowrig.run(scenario.replace({"targets.erp.outages": [each]}), seed=500 + n)
            for n, each in enumerate(outages)
        )
        print(
            f"  {row.survives:g} s of {row.trouble} held in {sum(run.passed for run in runs)} of 40",
            flush=True,
        )


def bench_early():
    """Each run is done both ways in turn, so that a busy machine slows both alike."""
    took, stop_early, draw = Counter(), cases.run_unless_missed, random.Random(0)

    def both_ways(scenario, seed, lines):
        ways = {"early": lambda: stop_early(scenario, seed, lines)}
        if lines:  # a break that is reported is run again, which only stopping early makes necessary
            ways["whole"] = lambda: flowrig.run(scenario, seed=seed)
        results, seconds = {}, {}
        for way in draw.sample(list(ways), len(ways)):  # the first of the two fills some caches
            began = time.process_time()
            results[way], seconds[way] = ways[way](), time.process_time() - began
        kind = "stopped" if results["early"] is None else "not stopped"
        took.update({kind: 1, **{(way, kind): each for way, each in seconds.items()}})
        return results["early"]

    for name, changes in {"order-sync": {}, "order-saga": {}, "metastable": {"arrivals.for": "30s"}}.items():
        scenario = flowrig.load(Path(__file__).parents[2] / f"scenarios/{name}.yaml").replace(changes)
        took.clear()
        with mock.patch.object(cases, "run_unless_missed", both_ways):
            began = time.process_time()
            flowrig.limits(scenario, workers=1, progress=False)
            both = time.process_time() - began
        early, whole = (both - took[way, "stopped"] - took[way, "not stopped"] for way in ("whole", "early"))
        print(
            f"limits on {name}: {whole:.1f} s with whole runs and {early:.1f} s stopping early, "
            f"{whole / early:.2f}x. {took['stopped']} runs were stopped, "
            f"{took['whole', 'stopped'] / took['early', 'stopped']:.1f}x sooner; "
            f"{took['not stopped']} were not.",
            flush=True,
        )


if __name__ == "__main__":
    for part in sys.argv[1:] or ["tune", "limits", "early"]:
        {"tune": bench_tune, "limits": bench_limits, "early": bench_early}[part]()
