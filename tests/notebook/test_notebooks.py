"""Every notebook runs from the top, and its prose agrees with its output.

A figure in bold must be visible in the output of the cells just above it. `REFRESH_NOTEBOOKS=1` stores
the fresh outputs in the notebooks.
"""

import os
import posixpath
import re
import sys
import tomllib
from html.parser import HTMLParser
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from playwright.sync_api import expect

FOLDER = Path(__file__).parents[2] / "notebooks"
NOTEBOOKS = sorted(FOLDER.glob("*.ipynb"))
WIDGET = "application/vnd.jupyter.widget-view+json"
each_notebook = pytest.mark.parametrize("file", NOTEBOOKS, ids=lambda file: file.stem)


class VisibleText(HTMLParser):
    """The text that a browser shows: no attributes, and nothing that is folded away."""

    def __init__(self, html):
        super().__init__()
        self.parts = []
        self.feed(re.sub(r"</summary>.*?</details>|<style.*?</style>", "", html, flags=re.S))

    def handle_data(self, data):
        self.parts.append(data)


def text_of(output):
    """A notebook shows an output's richest form alone."""
    if output.output_type == "stream":
        return output.text
    if "text/html" in output.data:
        return " ".join(VisibleText(output.data["text/html"]).parts)
    return output.data.get("text/plain", "") if "image/png" not in output.data else ""


def draws_a_plot(notebook):
    return any(
        "image/png" in output.get("data", ()) for cell in notebook.cells for output in cell.get("outputs", [])
    )


def unsupported_figures(notebook):
    missing, shown, follows_prose = [], "", False
    for cell in notebook.cells:
        if cell.cell_type == "code":
            shown = ("" if follows_prose else shown) + "\n".join(["", *map(text_of, cell.outputs)])
        else:
            quoted = re.findall(r"\*\*([^*]*\d[^*]*)\*\*", cell.source)
            missing += [each for each in quoted if not stands_in(each, shown)]
        follows_prose = cell.cell_type != "code"
    return missing


def links_of(notebook):
    """Return each link as its text, its file and its heading, which may be empty."""
    prose = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    return re.findall(r"\[([^]]+)\]\(([^)#]+)#?([^)]*)\)", prose)


def stands_in(figure, text):
    figure, text = (re.sub(r"(?<=\d),(?=\d{3})", "", each) for each in (figure, text))
    return re.search(rf"(?<![\w.:-]){re.escape(figure)}(?![\w%:-]|\.\d)", text)


def store(notebook, file):
    """A widget lives in its kernel, so only its plain text is worth keeping."""
    for cell in notebook.cells:
        cell.metadata.clear()
        for output in cell.get("outputs", []):
            output.get("data", {}).pop(WIDGET, None)
    notebook.metadata = {"kernelspec": notebook.metadata.kernelspec, "language_info": {"name": "python"}}
    nbformat.write(notebook, file)


def test_each_has_a_number_of_its_own():
    assert len({int(file.name.partition("-")[0]) for file in NOTEBOOKS}) == len(NOTEBOOKS) >= 6


@each_notebook
def test_it_imports_only_what_the_notebooks_extra_installs(file):
    project = tomllib.loads((FOLDER.parent / "pyproject.toml").read_text("utf-8"))["project"]
    required = [*project["dependencies"], *project["optional-dependencies"]["notebooks"]]
    installed = {"flowrig", *sys.stdlib_module_names, *(re.match(r"[\w.-]+", each)[0] for each in required)}
    code = "\n".join(cell.source for cell in nbformat.read(file, 4).cells if cell.cell_type == "code")
    assert set(re.findall(r"^(?:import|from) (\w+)", code, re.M)) <= installed


def test_a_figure_that_the_output_lacks_is_noticed():
    output = nbformat.v4.new_output("stream", text="errored 1,150 of 20.5")
    cells = [
        nbformat.v4.new_code_cell(outputs=[output]),
        nbformat.v4.new_markdown_cell("**1150** is there, unlike **150** and **20**"),
    ]
    assert unsupported_figures(nbformat.v4.new_notebook(cells=cells)) == ["150", "20"]


def test_a_figure_that_a_browser_does_not_show_is_noticed():
    html = '<p title="1">2</p><details><summary>3</summary>4</details>'
    output = nbformat.v4.new_output("display_data", {"text/html": html, "text/plain": "5"})
    cells = [
        nbformat.v4.new_code_cell(outputs=[output]),
        nbformat.v4.new_markdown_cell("**1** **2** **3** **4** **5**"),
    ]
    assert unsupported_figures(nbformat.v4.new_notebook(cells=cells)) == ["1", "4", "5"]


@each_notebook
@pytest.mark.usefixtures("jupyter_home")
def test_it_runs_and_bears_out_its_prose(file):
    notebook = nbformat.read(file, 4)
    NotebookClient(notebook, timeout=180, resources={"metadata": {"path": FOLDER}}).execute()
    if os.environ.get("REFRESH_NOTEBOOKS"):
        store(notebook, file)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []
    assert unsupported_figures(notebook) == []
    assert draws_a_plot(notebook)


@each_notebook
def test_it_reads_as_committed(file):
    notebook, text = nbformat.read(file, 4), file.read_text("utf-8")
    counts = [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"]
    assert counts == list(range(1, len(counts) + 1))
    assert re.search(r"\*\*[^*]*\d", text)
    assert unsupported_figures(notebook) == []
    assert draws_a_plot(notebook)
    assert len(text) < 400_000
    assert WIDGET not in text
    assert not re.search(r"[\s'\"(]/(home|Users|tmp|work|root|usr)/", text)
    for _, page, heading in links_of(notebook):
        headings = re.findall(r"^#+ (.*)", (FOLDER / page).read_text("utf-8"), re.M)
        assert not heading or heading in [each.lower().replace(" ", "-") for each in headings]


def test_in_jupyterlab_as_the_readme_starts_it_the_pictures_show_and_the_links_open(start_lab, page):
    (arguments,) = set(re.findall(r"bin/jupyter lab(.*)", (FOLDER.parent / "README.md").read_text("utf-8")))
    open_file = start_lab(*arguments.split())
    page.set_viewport_size({"width": 1280, "height": 8000})  # JupyterLab draws only the cells in view
    open_file(f"notebooks/{NOTEBOOKS[0].name}")

    def show(path):
        page.evaluate("path => void jupyterapp.commands.execute('docmanager:open', {path})", path)
        return shown(path)

    def shown(path):
        page.wait_for_function("path => jupyterapp.shell.currentWidget?.context?.path === path", arg=path)
        return page.locator(".jp-Document:visible")

    for file in NOTEBOOKS:
        picture = show(f"notebooks/{file.name}").locator(".jp-RenderedImage img").first
        assert picture.evaluate("image => image.decode().then(() => image.naturalWidth)") > 300
        for text, target, _ in links_of(nbformat.read(file, 4)):
            show(f"notebooks/{file.name}").get_by_role("link", name=text.strip("`"), exact=True).click()
            opened = shown(posixpath.normpath(f"notebooks/{target}"))
            expect(opened.locator(".jp-RenderedMarkdown h1").first).to_be_attached(timeout=60_000)
