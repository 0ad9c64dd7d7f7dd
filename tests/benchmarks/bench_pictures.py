"""How long pictures take: from a slider to its picture, and each plot of a million tokens.

python tests/benchmarks/bench_pictures.py
"""

import asyncio
import time
from pathlib import Path
from statistics import median
from timeit import repeat

import flowrig
from flowrig.render.plots.pictures import overview_picture, picture

ORDERS = flowrig.load(Path(__file__).parents[2] / "scenarios" / "order-sync.yaml")
PLOTS = (
    "outcomes",
    "batches",
    "durations",
    "attempts",
    "backlog",
    "callbacks",
    "duplicates",
    "sources",
    "tokens",
)


def with_tokens(count):
    """The same day with more orders, and a rate limit in step with them."""
    arrivals = {"poisson": f"{count // 8}/h", "count": count}
    return ORDERS.replace({"arrivals": arrivals, "targets.erp.rate_limit.limit": count // 80})


async def slider_to_picture(explorer, rest=0):
    """On an event loop as in a kernel, so the pause that ends a drag is counted too."""
    slider, shown = explorer.editor.settings["steps.approval.deadline"].input.slider, asyncio.Event()
    explorer.run_pane.picture.observe(lambda _: shown.set(), "value")
    seconds, home = [], slider.value
    for step in (1, 2, 3, -1, -2, -3, 0):
        await asyncio.sleep(rest)
        shown.clear()
        began = time.perf_counter()
        slider.value = home + step
        await shown.wait()
        seconds.append(time.perf_counter() - began)
    return median(seconds)


def main():
    explorer = flowrig.explore(with_tokens(10_000))
    print("From slider to picture, 10,000 tokens (median of 7; the bar is 0.3 s)")
    print(f"  one run             {asyncio.run(slider_to_picture(explorer)):.2f} s")
    explorer.stop()  # the further seeds, which would share the interpreter
    alone = median(repeat(lambda: flowrig.run(explorer.scenario), "gc.enable()", number=1, repeat=7))
    print(f"  of which the run    {alone:.2f} s")
    print(f"  during more seeds   {asyncio.run(slider_to_picture(explorer, rest=0.8)):.2f} s")
    explorer.pin()
    print(f"  against a pinned    {asyncio.run(slider_to_picture(explorer)):.2f} s")

    result = flowrig.run(with_tokens(1_000_000))
    print("From a result to a PNG, 1,000,000 tokens, building its tables too (the bar is 2 s)")
    for name in (*PLOTS, "overview"):
        result.contents._tables.clear()
        began = time.perf_counter()
        if name == "overview":
            overview_picture(result)
        else:
            picture(lambda ax, name=name: getattr(result.plot, name)(ax=ax), 8, 3.4)
        print(f"  {name:<20}{time.perf_counter() - began:.2f} s")


if __name__ == "__main__":
    main()
