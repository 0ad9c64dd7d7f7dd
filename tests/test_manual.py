"""Runs the examples in the README and the manual.

On each page, in a fresh folder with a copy of `scenarios/`: a block with `title="name"` is written to
that file, or changes it if it is a `diff`; `python` blocks run in one namespace; and each `$` line of a
`console` block is run and must print the lines shown below it, however they are spaced or wrapped. A `sh`
block needs a server or an installation, so each has a test of its own, with a server on loopback in place of
the address that it shows.
"""

import doctest
import os
import re
import shlex
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import matplotlib
import pandas as pd
import pytest
from matplotlib import pyplot

import flowrig
from flowrig.scenario.schema import json_schema

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "scenarios", tmp_path / "scenarios")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", os.environ.copy())
    matplotlib.use("agg")
    yield tmp_path
    pyplot.close("all")


def check_session(session):
    for command, shown in re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", session, re.MULTILINE):
        words = [sys.executable, "-m", *shlex.split(command.replace("\\\n", " "), comments=True)]
        done = subprocess.run(
            words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=os.environ, check=False
        )
        assert done.returncode in (0, 1), done.stdout
        assert "Traceback" not in done.stdout
        printed = " ".join(done.stdout.split())
        for piece in re.split(r"\n|\.\.\.", shown):
            assert " ".join(piece.split()) in printed, f"$ {command}\n{done.stdout}"


def write_file(title, text):
    Path(title).parent.mkdir(parents=True, exist_ok=True)
    Path(title).write_text(text, encoding="utf-8")


def change_file(title, diff):
    lines = diff.splitlines(keepends=True)
    before, after = ("".join(line[1:] for line in lines if line[0] != sign) for sign in "+-")
    text = Path(title).read_text(encoding="utf-8")
    assert text.count(before) == 1, diff
    write_file(title, text.replace(before, after))


@each_page
def test_examples_run(page, workspace):
    namespace = {"__name__": "manual"}
    for language, title, text in BLOCK.findall(page.read_text(encoding="utf-8")):
        if language == "diff":
            change_file(title, text)
        elif title:
            write_file(title, text)
            if language == "yaml" and re.search(r"^steps:", text, re.MULTILINE) and title != "mistakes.yaml":
                flowrig.load(title)
        elif language == "python":
            exec(compile(text, page.name, "exec"), namespace)
        elif language == "console":
            check_session(text)


def shell_example(page, marker):
    """The `sh` block that holds `marker`, less its installation, after writing the files above it."""
    for language, title, text in BLOCK.findall((ROOT / page).read_text(encoding="utf-8")):
        if title:
            write_file(title, text)
        elif language == "sh" and marker in text:
            return re.sub(r"(?m)^.*pip install .*?(&& |\n)", "", text).replace(".venv/bin/", "")
    pytest.fail(f"{page} has no example with {marker}")


def aimed(script, shown, address):
    assert shown in script
    return script.replace(shown, address)


def shell(script):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "no_proxy": "*"}
    return subprocess.Popen(["bash", "-ec", script], stdout=subprocess.PIPE, text=True, env=environment)


def printed_by(script):
    with shell(script) as running:
        printed = running.stdout.read()
    assert running.returncode == 0, printed
    return printed


def test_the_first_command(workspace):
    assert "completed" in printed_by(shell_example("README.md", "flowrig run"))


def test_the_sweep_on_dask(workspace, dask_client):
    script = shell_example("docs/experiments.md", "--dask")
    printed = printed_by(aimed(script, "tcp://scheduler:8786", dask_client.scheduler.address))
    assert re.search("job_queue.every.*1m.*2m.*5m", printed, re.DOTALL)


def test_the_live_run(workspace, serve):
    script = shell_example("docs/http-targets.md", "--live")
    os.environ["ERP_KEY"] = "synthetic"
    printed_by(aimed(script, "https://staging.erp.example", serve().url))
    assert flowrig.read_result("staging").summary["completed"] == 3


@pytest.mark.skipif(not shutil.which("curl") and not os.environ.get("CI"), reason="curl is not installed")
def test_the_server_and_its_callers(workspace):
    with shell(f"exec {shell_example('docs/stand-in.md', 'flowrig serve').strip()} --port 0") as server:
        try:
            url = re.search(r"http://127\.0\.0\.1:\d+", server.stdout.readline())[0]
            printed_by(aimed(shell_example("docs/stand-in.md", "curl"), "http://127.0.0.1:8000", url))
        finally:
            server.terminate()
            server.communicate(timeout=30)
    assert flowrig.read_result("results").summary["completed"] == 1


def test_the_restart_from_a_sheet(workspace):
    script = shell_example("docs/stand-in.md", "flowrig restart")
    stand_in = flowrig.StandIn("orders.yaml", auth=("ops", "..."))
    stand_in.advance("1h")  # into the outage
    pd.DataFrame({"id": [stand_in.start()]}).to_excel("errored.xlsx", index=False)
    stand_in.advance("10m")
    with stand_in.serve(speed=1000) as url:
        printed_by(aimed(script, "https://claims.example", url))
    assert pd.read_csv("report.csv")["outcome"].tolist() == ["succeeded"]


@each_page
def test_links_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text(encoding="utf-8"))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]


def test_every_setting_is_in_the_manual():
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    in_code = set(re.findall(r"\w+", " ".join(re.findall(r"```.*?```|`[^`]*`", text, re.DOTALL))))
    schema = json_schema()
    del schema["$defs"]["ProcessRecord"]  # only flowrig writes it
    forms = [form for each in (schema, *schema["$defs"].values()) for form in (each, *each.get("anyOf", []))]
    assert {name for form in forms for name in form.get("properties", {})} - in_code == set()


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


@each_page
def test_a_page_names_the_product_that_it_means(page):
    assert not re.search(r"(?i)the\s+(vendor|three\s+systems)", page.read_text(encoding="utf-8"))


def test_the_fidelity_table_names_tests_that_exist():
    code = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "tests").rglob("test_*.py"))
    named = re.findall(r"`(test_\w+)`", (ROOT / "docs" / "fidelity.md").read_text(encoding="utf-8"))
    assert named
    assert set(named) <= set(re.findall(r"def (test_\w+)", code))


def modules_with_examples():
    package = Path(flowrig.__file__).parent
    files = [file for file in sorted(package.rglob("*.py")) if ">>> " in file.read_text(encoding="utf-8")]
    names = (".".join(file.relative_to(package.parent).with_suffix("").parts) for file in files)
    return [name.removesuffix(".__init__") for name in names]


@pytest.mark.parametrize("module", modules_with_examples())
def test_examples_in_docstrings_run(module, workspace):
    outcome = doctest.testmod(
        import_module(module), extraglobs={"flowrig": flowrig}, optionflags=doctest.ELLIPSIS
    )
    assert (outcome.failed, outcome.attempted > 0) == (0, True)


@pytest.mark.parametrize("name", [name for name in flowrig.__all__ if not name.endswith("Error")])
def test_each_public_name_has_an_example(name):
    assert ">>> " in getattr(flowrig, name).__doc__
