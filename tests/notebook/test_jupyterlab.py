"""The explorer in a real JupyterLab. The storm lets 20 of its 400 messages through in each wave."""

import re

from playwright.sync_api import expect

import flowrig

PATIENCE = {"timeout": 60_000}


def test_a_slider_changes_the_figures_and_the_picture(in_lab):
    page = in_lab(
        "import flowrig\n"
        'flowrig.explore("scenarios/retry-storm.yaml", {"steps.export.actions.429.retries": [5, 9, 19]})'
    )
    output = page.locator(".jp-OutputArea-output")
    picture, handle = output.locator("img:visible").first, output.locator(".noUi-handle:visible")
    expect(picture).to_have_attribute("alt", re.compile("280 errored"), **PATIENCE)
    before = picture.get_attribute("src")

    output.get_by_role("button", name="Pin this run").click()
    expect(output.get_by_text("pinned → now")).to_be_visible(**PATIENCE)
    handle.hover()
    page.mouse.down()
    page.mouse.move(handle.bounding_box()["x"] + 300, handle.bounding_box()["y"], steps=8)
    page.mouse.up()

    expect(output.get_by_title("tokens that were given up after an error")).to_contain_text(
        "-280", **PATIENCE
    )
    picture = output.locator("img:visible").last
    expect(picture).to_have_attribute("alt", re.compile("All 400 tokens completed"), **PATIENCE)
    assert picture.get_attribute("src") != before

    box = output.locator("input[type=text]:visible")
    expect(box).to_have_value("19")
    box.fill("many")
    box.press("Enter")
    expect(output.get_by_role("alert").first).to_contain_text("'many' is not a whole number", **PATIENCE)
    expect(picture).to_be_visible()


def on_a_laptop(page):
    """Wait for the explorer at 1280x720, with the file browser open, and scroll its tabs to the top."""
    page.set_viewport_size({"width": 1280, "height": 720})
    output = page.locator(".jp-OutputArea-output").first
    output.locator(".lm-TabBar").evaluate("element => element.scrollIntoView()")
    return output


def enter(output, path, value):
    box = output.locator(f"input[title='{path}']")
    box.fill(value)
    box.press("Enter")


def in_the_kernel(page, code):
    """Run code as another cell would, and return what it prints."""
    return page.evaluate(
        """async code => {
            const kernel = jupyterapp.shell.currentWidget.sessionContext.session.kernel;
            const request = kernel.requestExecute({code});
            let text = "";
            request.onIOPub = ({content}) => { text += content.text ?? content.evalue ?? ""; };
            await request.done;
            return text.trim();
        }""",
        code,
    )


def test_on_a_laptop_the_controls_and_the_picture_are_in_view_together(in_lab):
    output = on_a_laptop(in_lab('import flowrig\nflowrig.explore("scenarios/order-sync.yaml")'))
    pictures, tabs = output.locator("img:visible"), output.locator(".lm-TabBar")

    def expect_in_view(*parts):
        expect(pictures).to_have_count(2, **PATIENCE)
        tabs.evaluate("element => element.scrollIntoView()")
        for part in (tabs, *pictures.all(), *parts):
            expect(part).to_be_in_viewport(ratio=0.99)

    expect_in_view(*output.locator("input[type=text]:visible").all()[:8])
    output.get_by_role("button", name="Pin this run").click()
    output.get_by_role("checkbox", name="restarts").uncheck()
    lead = output.get_by_text(re.compile("more tokens are lost than in the pinned run"))
    expect(lead).to_be_visible(**PATIENCE)
    output.get_by_role("tab", name="Action tables").click()
    remove = output.get_by_title("Remove this row")
    expect_in_view(lead, *remove.all()[:3])

    rows = remove.count()
    output.get_by_role("button", name="Add a row").first.click()
    expect(remove).to_have_count(rows + 1, **PATIENCE)
    output.get_by_role("button", name="Reset").click()
    expect(remove).to_have_count(rows, **PATIENCE)
    expect(output.get_by_role("checkbox", name="restarts")).to_be_checked()


def test_a_long_run_leaves_the_kernel_free_and_gives_way(in_lab):
    page = in_lab(
        "import flowrig\n"
        "week = {'arrivals.poisson': '6000/h', 'arrivals.for': '7d'}\n"
        'flowrig.explore(flowrig.load("scenarios/order-sync.yaml").replace(week))'
    )
    output = on_a_laptop(page)
    running, stopped = output.get_by_text(re.compile(r"Running: [1-9]\d*%")), output.get_by_text("Stopped.")
    expect(running).to_be_visible(**PATIENCE)
    assert in_the_kernel(page, "print(6 * 7)") == "42"
    expect(running).to_be_visible()

    output.get_by_role("button", name="Stop").click()
    expect(stopped).to_be_visible(**PATIENCE)
    output.get_by_role("button", name="Run again").click()
    expect(running).to_be_visible(**PATIENCE)
    page.evaluate("void jupyterapp.commands.execute('notebook:interrupt-kernel')")
    expect(stopped).to_be_visible(**PATIENCE)
    handler = "import signal; print(signal.getsignal(signal.SIGINT) is signal.default_int_handler)"
    assert in_the_kernel(page, handler) == "True"  # so a cell is interrupted as ever

    output.get_by_role("button", name="Run again").click()
    expect(running).to_be_visible(**PATIENCE)
    enter(output, "arrivals.for", "1m")
    expect(output.locator("img:visible").first).to_have_attribute(
        "alt", re.compile(r"\b\d{2,3} tokens"), **PATIENCE
    )
    expect(running).to_be_hidden()


def test_long_names_are_shown_whole(in_lab):
    stem = "send_the_confirmed_order_to_the_regional_warehouse_management_system_"
    steps = {f"{stem}{end}": {"type": "delay", "duration": "1s"} for end in ("east", "west")}
    scenario = {"arrivals": {"at": ["0s"]}, "steps": steps}
    output = on_a_laptop(in_lab(f"import flowrig\nflowrig.explore({scenario})"))
    for name in steps:
        label = output.get_by_text(f"{name}.duration")
        expect(label).to_be_in_viewport(ratio=0.99)
        assert label.evaluate("element => element.scrollWidth <= element.clientWidth")


def test_what_is_taken_away_repeats_the_run(in_lab):
    page = in_lab(
        "import flowrig\n"
        "key = {'steps.submit.headers': {'Authorization': 'Bearer hunter2'}}\n"
        'mine = flowrig.explore(flowrig.load("scenarios/order-sync.yaml").replace(key))\n'
        "mine"
    )
    output = on_a_laptop(page)
    output.get_by_label("seed").fill("12")
    enter(output, "steps.approval.deadline", "6h")
    output.get_by_role("tab", name="Take away").click()
    code = output.locator("pre:visible").first
    expect(code).to_contain_text("'deadline': '6h'", **PATIENCE)
    check = "print(result.seed, result.tokens.equals(mine.result.tokens))"
    assert in_the_kernel(page, f"{code.inner_text()}\n{check}") == "12 True"
    with page.expect_download() as download:
        output.get_by_role("link", name="download").click()
    text = download.value.path().read_text()
    assert (flowrig.loads(text).seed, download.value.suggested_filename) == (12, "order-sync.yaml")
    assert "hunter2" not in text + output.inner_html()


def test_the_users_own_code_is_explored(in_lab):
    page = in_lab(
        "import flowrig, httpx, time\n"
        "client = httpx.Client()\n"
        "def send(token):\n"
        "    if client.post('https://shop.example').is_error:\n"
        "        time.sleep(60)\n"
        "        client.post('https://shop.example').raise_for_status()\n"
        "limit = ['targets.shop.rate_limit.limit']\n"
        'flowrig.explore("scenarios/retry-storm.yaml", limit, clients={"export": send})'
    )
    output = page.locator(".jp-OutputArea-output")
    picture, box = output.locator("img:visible").first, output.locator("input[type=text]:visible")
    expect(picture).to_have_attribute("alt", re.compile("360 errored"), **PATIENCE)
    expect(output.get_by_role("tab", name="Action tables")).to_have_count(0)
    box.fill("150")
    box.press("Enter")
    expect(picture).to_have_attribute("alt", re.compile("100 errored"), **PATIENCE)
    output.get_by_role("tab", name="Take away").click()
    code = output.locator("pre:visible").first.inner_text()
    assert in_the_kernel(page, f"{code}\nprint(result.summary['errored'])") == "100"
