"""Each command and the pytest plugin, beside the Python call that does the same work.

    python tests/benchmarks/bench_interfaces.py [WORD...]

Words pick out the commands that hold them. A command's time includes starting Python, so it is also
given as a multiple of `import pandas`.
"""

import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path
from statistics import median

import flowrig
from flowrig.render.report import run_report

SCENARIOS = Path(__file__).parents[2].resolve() / "scenarios"
SWEEP = {"job_queue.every": ["1m", "5m"]}
FEATURES = {
    "lint s.yaml": lambda: flowrig.lint("s.yaml"),
    "run s.yaml": lambda: repr(flowrig.run("s.yaml")),
    "run s.yaml --out out": lambda: flowrig.run("s.yaml").save("out"),
    "run s.yaml --explain 1": lambda: flowrig.run("s.yaml").explain(1),
    "test s.yaml": lambda: flowrig.replicate("s.yaml").passed,
    "sweep s.yaml --vary job_queue.every=1m,5m": lambda: flowrig.sweep("s.yaml", SWEEP),
    "compare s.yaml --set restart=null --runs 2": lambda: repr(
        flowrig.compare("s.yaml", {"restart": None}, runs=2)
    ),
    "report s.yaml": lambda: run_report(flowrig.run("s.yaml")),
    "replay s.har": lambda: repr(flowrig.replay("s.har")),
    "import s.har -o fit.yaml": lambda: flowrig.fit("s.har"),
    "replay outage.har --actions more.yaml": lambda: repr(flowrig.replay("outage.har", actions=MORE)),
    "run saga.yaml": lambda: repr(flowrig.run("saga.yaml")),
    "run bpmn.yaml": lambda: repr(flowrig.run("bpmn.yaml")),
    "run outage.yaml --client send=shop:send": lambda: repr(
        flowrig.run("outage.yaml", clients={"send": "shop:send"})
    ),
    "limits outage.yaml": lambda: flowrig.limits("outage.yaml"),
    "tune outage.yaml": lambda: flowrig.tune("outage.yaml"),
}
MORE = {200: "success", 503: {"action": "retry", "retries": 9, "delay": "5s"}}
OUTAGE = """
arrivals: {{poisson: 2/s, count: {tokens}}}
steps:
  send:
    type: endpoint
    target: erp
    url: "https://erp.example/orders/{{{{token}}}}"
    actions: {{200: success, 503: {{action: retry, retries: 3, delay: 5s}}}}
targets:
  erp: {{latency: {{exponential: 200ms}}, outages: [{{from: 1m, for: 1m}}]}}
expect: [errored <= 100]
"""
CLIENT = """
import httpx, tenacity

client = httpx.Client()


@tenacity.retry(wait=tenacity.wait_fixed(5), stop=tenacity.stop_after_attempt(4))
def send(token):
    client.post(f"https://erp.example/orders/{token.number}").raise_for_status()
"""


def write_inputs(tokens):
    for name, shipped in {"s": "order-sync", "saga": "order-saga", "bpmn": "booking"}.items():
        scenario = flowrig.load(SCENARIOS / f"{shipped}.yaml").replace({"arrivals.count": tokens})
        Path(f"{name}.yaml").write_text(scenario.to_yaml())
    Path("outage.yaml").write_text(OUTAGE.format(tokens=tokens))
    Path("more.yaml").write_text(str(MORE))
    Path("shop.py").write_text(CLIENT)
    sys.modules.pop("shop", None)  # the one from the last folder
    for name in ("s", "outage"):
        flowrig.write_har(flowrig.run(f"{name}.yaml"), f"{name}.har")


def best(work, repeats):
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return min(times)


def python(*words):
    def start():
        done = subprocess.run([sys.executable, *words], capture_output=True, text=True, check=False)
        assert done.returncode in (0, 1), done.stdout + done.stderr

    return start


def beside_pandas(command, repeats):
    """The two take turns, since a shared machine's speed drifts."""
    sides = python("-m", "flowrig", *command.split()), python("-c", "import pandas")
    rounds = [[best(side, 1) for side in sides] for _ in range(repeats)]
    return median(ours for ours, _ in rounds), median(ours / pandas for ours, pandas in rounds)


if __name__ == "__main__":
    sys.path.insert(0, "")  # for shop.py
    print(f"flowrig --help: {beside_pandas('--help', 5)[1]:.2f}x import pandas")
    for tokens, repeats in [(500, 3), (50_000, 1)]:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            write_inputs(tokens)
            print(f"\n{tokens:,} tokens")
            for command, call in FEATURES.items():
                if sys.argv[1:] and not any(word in command for word in sys.argv[1:]):
                    continue
                if tokens > 500 and command.startswith(("limits", "tune")):
                    continue  # hundreds of such runs; bench_search has a larger case
                (shell, ratio), inside = beside_pandas(command, repeats), best(call, repeats)
                print(
                    f"{command:44} {shell:6.2f} s = {ratio:5.2f}x pandas; in Python {inside:6.3f} s",
                    flush=True,
                )
            Path("pytest.ini").write_text("[pytest]\nflowrig_scenarios = s.yaml\n")
            Path("test_nothing.py").write_text("def test_arithmetic():\n    assert 1 + 1 == 2\n")
            bare = best(
                python("-m", "pytest", "-c", "/dev/null", "-p", "no:flowrig", "test_nothing.py"), repeats
            )
            idle = best(python("-m", "pytest", "-c", "/dev/null", "test_nothing.py"), repeats)
            used = best(python("-m", "pytest", "s.yaml"), repeats)
            print(f"pytest: {used:.2f} s with the scenario; unused, the plugin makes it {idle / bare:.2f}x")
