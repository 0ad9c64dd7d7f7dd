import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import httpx
import nbformat
import pytest

ROOT = Path(__file__).parents[2]
CHROMIUM_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]
LAB_OPTIONS = [
    "--no-browser",
    "--allow-root",
    "--ip=127.0.0.1",
    "--port=0",
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
    "--LabApp.expose_app_in_browser=True",
    "--LanguageServerManager.autodetect=False",
]


@pytest.fixture
def page():
    """A page in Chromium that can reach only this machine."""
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("there is no chromium on PATH")
    from playwright.sync_api import sync_playwright

    only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=[*CHROMIUM_FLAGS, only_loopback])
        page = browser.new_page(viewport={"width": 1400, "height": 1300})
        page.set_default_timeout(90_000)
        yield page
        browser.close()


@pytest.fixture
def jupyter_home(tmp_path, monkeypatch):
    """Keeps Jupyter from the user's own settings and kernels."""
    (tmp_path / "jupyter").mkdir()
    for name in ("CONFIG", "DATA", "RUNTIME"):
        monkeypatch.setenv(f"JUPYTER_{name}_DIR", str(tmp_path / "jupyter" / name.lower()))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "jupyter" / "ipython"))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("MPLBACKEND", raising=False)
    return tmp_path / "jupyter"


@pytest.fixture
def start_lab(page, tmp_path, jupyter_home):
    """Starts a real JupyterLab in a copy of the project, and gives a function that opens a notebook in it."""
    folder, token = tmp_path / "work", secrets.token_hex()
    for name in ("scenarios", "notebooks", "docs"):
        shutil.copytree(ROOT / name, folder / name)
    settings = jupyter_home / "config/lab/user-settings/@jupyterlab/apputils-extension"
    settings.mkdir(parents=True)
    (settings / "notification.jupyterlab-settings").write_text(
        '{"fetchNews": "false", "checkForUpdates": false}'
    )

    def start(*arguments):
        command = [
            sys.executable,
            "-m",
            "jupyterlab",
            *arguments,
            *LAB_OPTIONS,
            f"--IdentityProvider.token={token}",
        ]
        log = stack.enter_context((tmp_path / "lab.log").open("w"))
        server = stack.enter_context(subprocess.Popen(command, cwd=folder, stdout=log, stderr=log))
        stack.callback(server.terminate)
        return partial(open_notebook, _address(server, jupyter_home, token))

    def open_notebook(address, path):
        page.goto(f"{address}lab/tree/{path}?token={token}")
        page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.kernelDisplayStatus === 'idle'"
        )

    with ExitStack() as stack:
        yield start


@pytest.fixture
def in_lab(page, tmp_path, start_lab):
    """Runs cells in a real JupyterLab, in a folder with the shipped scenarios, and gives the page."""

    def run_cells(*cells):
        kernel = {"name": "python3", "display_name": "Python 3"}
        cells = [nbformat.v4.new_code_cell(cell) for cell in cells]
        notebook = nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel})
        nbformat.write(notebook, tmp_path / "work" / "a.ipynb")
        start_lab()("a.ipynb")
        page.evaluate("void jupyterapp.commands.execute('notebook:run-all-cells')")
        return page

    return run_cells


def _address(server, home, token):
    give_up = time.monotonic() + 90
    while server.poll() is None and time.monotonic() < give_up:
        try:
            (file,) = (home / "runtime").glob("jpserver-*.json")
            url = json.loads(file.read_text())["url"]
            httpx.get(f"{url}api/status", params={"token": token}, trust_env=False).raise_for_status()
        except (ValueError, httpx.HTTPError):
            time.sleep(0.2)
        else:
            return url
    pytest.fail(f"JupyterLab did not start:\n{(home.parent / 'lab.log').read_text()}")
