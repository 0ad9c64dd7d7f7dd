"""Reports and displays in a real Chromium: on a phone, on a laptop, on paper and in JupyterLab."""

import base64
import re
from pathlib import Path

import pytest

SCENARIOS = Path(__file__).parents[2] / "scenarios"
A4_WIDTH = 718  # pixels within margins of 1 cm
SIZES = [(390, "screen"), (1280, "screen"), (A4_WIDTH, "print")]
OVERFLOWING = """() => [document.documentElement, ...document.querySelectorAll("section, td")]
    .filter(each => each.scrollWidth > each.clientWidth + 1).map(each => each.innerText.slice(0, 60))"""
PICTURES = "() => [...document.images].map(each => [each.currentSrc, each.clientWidth / each.naturalWidth])"
# The texts of an SVG that reach past its edge or lie on another, as the browser's fonts draw them.
CLASHES = """svg => {
    const holder = document.body.appendChild(document.createElement("div"));
    holder.innerHTML = svg;
    const frame = holder.querySelector("svg").getBoundingClientRect();
    const texts = [...holder.querySelectorAll("text")]
        .map(each => [each.textContent, each.getBoundingClientRect()]);
    holder.remove();
    const overlap = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1
        && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 5;
    return texts.filter(([, box]) => box.left < frame.left - 1 || box.right > frame.right + 1
        || box.top < frame.top - 2 || box.bottom > frame.bottom + 2
        || texts.some(([, other]) => other !== box && overlap(box, other))).map(([words]) => words);
}"""
AWKWARD_NAMES = """
    name: 注文連携、本番環境の月末締めの大量処理
    arrivals:
      - {name: 東京の店舗からの注文, every: 1m, count: 60}
      - {name: orders_from_the_marketplaces_of_the_whole_of_europe, every: 2m, count: 30}
      - {name: orders_from_the_marketplaces_of_the_whole_of_america, every: 3m, count: 20}
      - {name: 大阪, at: [0s]}
    steps:
      基幹システムへ注文データを送信して在庫を引き当てる:
        type: endpoint
        target: 東日本データセンターの基幹システム
        actions: {200: success, 504: {action: retry, retries: 1}}
      wait_for_the_approval_of_the_regional_sales_manager_or_their_deputy:
        {type: receive, deadline: 1h, callbacks: [{after: {uniform: [1m, 90m]}}]}
    targets:
      東日本データセンターの基幹システム:
        responses: [{status: 200, share: 80%}, {status: 504, applied: true, share: 20%}]
        outages: [{from: 10m, for: 10m}]
    expect: [wait_for_the_approval_of_the_regional_sales_manager_or_their_deputy.duration_p95 < 1h]
"""


@pytest.fixture
def show(cli, page, tmp_path):
    def write_and_open(command, *words):
        file = tmp_path / "page.html"
        assert cli(command, *words, "-o" if command == "report" else "--report", file).code in (0, 1)
        page.goto(file.as_uri())
        return page

    return write_and_open


def svg_in(url):
    return base64.b64decode(url.partition(",")[2]).decode()


def check_at_every_size(page):
    drawn = set()
    for width, media in SIZES:
        page.set_viewport_size({"width": width, "height": 720})
        page.emulate_media(media=media)
        page.reload()
        assert page.evaluate(OVERFLOWING) == []
        assert page.locator("header").bounding_box()["y"] < 50
        urls, scales = zip(*page.evaluate(PICTURES), strict=True)
        # At its natural size the smallest text is 11.3 pixels high.
        assert min(scales) * 11.3 >= 8
        drawn.update(urls)
        for story in page.locator("details pre").all():
            assert story.evaluate("it => it.checkVisibility()") == (media == "print")
    page.goto("about:blank")
    assert [words for url in drawn for words in page.evaluate(CLASHES, svg_in(url))] == []


@pytest.mark.parametrize(
    "words",
    [
        ["report", "order-sync.yaml"],
        ["report", "order-saga.yaml"],
        ["report", "order-sync.yaml", "--compare", "--set", "restart=null", "--runs", 2],
        ["replay", "recordings/overload.jsonl", "--timeout", "3s"],
    ],
    ids=["a run", "a wide flow", "a comparison", "a what-if"],
)
def test_nothing_is_cut_and_pictures_stay_legible(show, words):
    command, file, *options = words
    check_at_every_size(show(command, SCENARIOS / file, *options))


def test_nothing_is_cut_on_the_pages_of_a_search(show, scenario_file):
    file = scenario_file("""
        arrivals: {every: 1m, count: 20}
        steps: {send: {type: endpoint, target: the_regional_order_management_system}}
        targets: {the_regional_order_management_system: {outages: [{from: 5m, for: 8m}]}}
        expect: [errored == 0]
    """)
    page = show("limits", file, "--workers", 1)
    assert "A single 500, timeout or connect_error at the_regional" in page.inner_text("header")
    check_at_every_size(page)
    check_at_every_size(
        show("tune", file, "--vary", "steps.send.actions.502-504.retries=5..12", "--workers", 1)
    )


def test_the_browsers_fonts_draw_long_names_in_any_script(show, scenario_file):
    page = show("report", scenario_file(AWKWARD_NAMES))
    pictures = "".join(svg_in(url) for url, _ in page.evaluate(PICTURES))
    assert ">東京の店舗からの注文 (60)</text>" in pictures
    assert re.search(r">orders_from\w*…\w*america \(20\)</text>", pictures)
    check_at_every_size(page)


def test_a_plot_with_japanese_names_has_no_boxes_or_warnings_in_jupyterlab(in_lab):
    load = (
        f"import flowrig, textwrap\nresult = flowrig.run(flowrig.loads(textwrap.dedent({AWKWARD_NAMES!r})))"
    )
    latin = "flowrig.run('scenarios/retry-storm.yaml').plot.outcomes();"
    page = in_lab(load, "result.plot.sources();", "result", latin, "print('all' + ' shown')")
    page.get_by_text("all shown").wait_for()
    outputs = page.locator(".jp-OutputArea")
    assert "東京の店舗からの注文" in svg_in(outputs.nth(1).locator("img").get_attribute("src"))
    assert re.search(r"simulated, seed 0\s+\d+ of 111 tokens \(\d+%\) were lost", outputs.nth(2).inner_text())
    assert outputs.nth(3).locator("img").get_attribute("src").startswith("data:image/png")
    assert page.locator("[data-mime-type='application/vnd.jupyter.stderr']").count() == 0
