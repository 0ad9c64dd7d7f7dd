"""Faults that would crash or hang the interpreter, each tried in a process of its own."""

import subprocess
import sys
import textwrap

RUN = """
import gc, time, httpx, flowrig

def run(send, count=1):
    steps = {"send": {"type": "endpoint", "target": "erp"}}
    arrivals = {"every": "100ms", "count": count}
    scenario = {"arrivals": arrivals, "steps": steps, "targets": {"erp": {"latency": "1s"}}}
    return flowrig.run(scenario, clients={"send": send})
"""


def output_of(source, folder):
    (folder / "program.py").write_text(RUN + textwrap.dedent(source))
    done = subprocess.run(
        [sys.executable, "-X", "dev", "program.py"], cwd=folder, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_finalizer_that_waits_during_a_collection_is_refused(tmp_path):
    source = """
        pool = []

        class Session:
            def __init__(self):
                self.cycle, self.parts = self, [[] for _ in range(3000)]

            def __del__(self):
                pool.extend(vars(self).pop("parts"))
                time.sleep(0.5)

        def send(token):
            pool.clear()
            Session()
            httpx.post("https://erp.example/orders")

        try:
            run(send, 100)
        except flowrig.ScenarioError as error:
            print(error)
    """
    assert "the client code waits or sends a request in a finalizer" in output_of(source, tmp_path)


def test_a_module_may_make_a_run_while_it_is_imported_for_another(tmp_path):
    (tmp_path / "shop.py").write_text(RUN + "def send(token): time.sleep(2)\nrun(send)\n")
    assert output_of('print(run("shop:send").summary["duration_max"])', tmp_path) == "2.0\n"
