import json
import re
from pathlib import Path

import httpx
import pytest

import flowrig
from flowrig.render.report import run_report

SCENARIOS = Path(__file__).parents[2] / "scenarios"
STORM = SCENARIOS / "retry-storm.yaml"
MORE_RETRIES = "steps.export.actions.429.retries=19"
LOG = """\
time,method,url,status,duration_s
2027-03-01 09:00:00,POST,/orders/1,503,0.1
2027-03-01 09:00:05,POST,/orders/1,503,0.1
2027-03-01 09:00:50,POST,/orders/2,201,0.1
2027-03-01 09:01:30,POST,/orders/3,201,0.1
"""


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def report(cli, tmp_path):
    """Writes a report, checks that it stands alone, and gives its HTML."""

    def write(*words):
        done = cli("report", *words)
        assert (done.code, done.out) == (0, "Wrote report.html\n")
        html = Path("report.html").read_text("utf-8")
        assert re.findall(r'(?:src|href)="(?!data:)|<script|<link|url\(', html) == []
        assert str(tmp_path) not in html
        return html

    return write


def words(html):
    return " ".join(re.sub("<[^>]*>", " ", html).split())


def test_a_run(report):
    html = report(STORM, "--set", "expect=[errored == 0]")
    assert "It fails errored == 0." in html
    assert "FAIL errored == 0 errored is 280" in words(html)
    assert "Token 121 (arrivals): errored" in html
    assert 'alt="30% of 400 tokens completed; 280 errored"' in html


def test_a_saved_result_gives_the_same_page(report):
    flowrig.run(SCENARIOS / "early-callback.yaml").save("saved")
    assert report("saved") == report(SCENARIOS / "early-callback.yaml")


@pytest.mark.parametrize("how", [["--compare"], [STORM]], ids=["with itself", "two files"])
def test_a_comparison(report, how):
    text = words(report(STORM, *how, "--set", MORE_RETRIES, "--runs", 2))
    assert "setting before after steps.export.actions.429.retries 5 19 What" in text
    assert "280 fewer tokens are lost (the same in every run): 0 against 280." in text
    assert "errored 280 0 -280 better" in text
    assert "expectations (before)" in text
    assert "expectations (after)" in text


def test_two_saved_results(report):
    storm = flowrig.load(STORM)
    flowrig.run(storm).save("old")
    flowrig.run(storm.replace({"steps.export.actions.429.retries": 19})).save("new")
    text = words(report("old", "new"))
    assert "Before: 280 of 400 tokens (70%) were lost. After: All 400 tokens completed." in text
    assert "steps.export.actions.429.retries 5 19" in text


def test_a_comparison_shows_no_key(report):
    change = "steps.export.headers={Authorization: hunter2}"
    html = report(STORM, "--compare", "--set", change, "--runs", 1)
    assert "steps.export.headers.Authorization not set REDACTED" in words(html)
    assert "hunter2" not in html


def test_a_replay_and_a_what_if(report):
    Path("calls.csv").write_text(LOG)
    assert "calls 4 outbound calls" in words(report("calls.csv"))
    text = words(report("calls.csv", "--actions", "{201: success, 503: {action: reschedule, retries: 3}}"))
    assert "errored 1 0 tokens that were given up" in text
    assert "In the recording, 1 of 3 messages (33%) was lost." in text


def test_names_and_messages_stay_text(report, scenario_file):
    file = scenario_file("""
        name: </title><script>x</script>
        arrivals: {at: [0s], name: <script>s}
        steps:
          <script>a: {type: endpoint, target: <script>t}
        targets: {<script>t: {script: [500]}}
        expect: [<script>a.errored == 0]
    """)
    assert "&lt;script&gt;a.errored == 0" in report(file)
    assert "steps.&lt;script&gt;a.timeout" in report(
        file, "--compare", "--set", "steps.<script>a.timeout=1s", "--runs", 1
    )


def test_no_tokens(report, scenario_file):
    assert "No token arrived" in report(scenario_file("steps: {a: {type: delay, duration: 1s}}"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["missing"], "missing: there is no such file or folder"),
        ([STORM, "--compare"], "there is nothing to compare with"),
        ([STORM, "--runs", 3], "--runs: this does not go with a single run"),
        ([".", "--seed", 0], "--seed: this does not go with a saved result"),
        ([STORM, "-o", "orders.yaml"], "end it with .html"),
    ],
)
def test_bad_input_writes_nothing(cli, options, message):
    done = cli("report", *options)
    assert (done.code, list(Path().iterdir())) == (2, [])
    assert message in done.err


@pytest.mark.parametrize("options", [[], ["-o", "report.html"]], ids=["by default", "by name"])
def test_another_programs_page_is_not_replaced(cli, options):
    Path("report.html").write_text("mine")
    assert cli("report", STORM, *options).code == 2
    assert Path("report.html").read_text() == "mine"


def test_a_step_with_the_users_own_code_shows_no_action_table():
    def send(token):
        httpx.post("https://erp.example/orders").raise_for_status()

    settings = {"arrivals": {"at": [0]}, "steps": {"submit": {"type": "endpoint", "target": "erp"}}}
    html = run_report(
        flowrig.run(settings | {"targets": {"erp": {"script": [503]}}}, clients={"submit": send})
    )
    assert "it ended in an exception after 503." in html
    assert re.search(r"raised an exception: HTTPStatusError: .*\(.*test_report.py:\d+\)", html)
    assert "action table" not in html


def opening(html):
    return words(re.search("<header>.*</header>", html, re.S)[0])


def test_expectations_that_allow_for_losses_are_no_good_news(report):
    assert opening(report(STORM, "--set", "expect=[errored > 0]")).startswith(
        "retry-storm simulated, seed 0 280 of 400 tokens (70%) were lost."
    )
    assert "errored > 0" not in opening(Path("report.html").read_text("utf-8"))


def test_a_recording_is_shown_with_nothing_that_it_did_not_have(report):
    Path("calls.csv").write_text(LOG.replace("POST", "PUT"))
    html = report("calls.csv")
    assert opening(html).startswith(
        "calls.csv recorded The recording holds 4 PUT calls, which made 3 messages. "
        "1 of 3 messages (33%) was lost. It errored at 09:00:05 UTC because it got 503."
    )
    assert re.findall(r"POST|timeout|job.queue|restart|\(row ", words(html)) == []


def test_a_scaled_recording_is_not_called_recorded():
    Path("calls.csv").write_text(LOG)
    title, _, lead = repr(flowrig.replay("calls.csv", scale=2)).partition("\n")
    assert title == "calls.csv at 2 times the traffic (made up from the recording)"
    assert "What follows did not happen" in words(lead)


def test_calls_that_are_not_folded_are_not_called_lost():
    Path("calls.csv").write_text(LOG)
    text = words(repr(flowrig.replay("calls.csv", fold=False)))
    assert "2 of 4 calls (50%) failed with 503." in text
    assert re.findall("were lost|twice|duplicates", text) == []


def test_a_saved_what_if_says_what_was_tried_beside_what_was_recorded(report):
    Path("calls.csv").write_text(LOG)
    actions = {201: "success", 503: {"action": "retry", "retries": 3, "delay": "1m"}}
    flowrig.replay("calls.csv", actions=actions).save("saved")
    html = report("saved")
    assert opening(html).startswith(
        "A what-if on calls.csv simulated, beside the recording "
        "In the recording, 1 of 3 messages (33%) was lost. Simulated with actions {201: success, "
    )
    assert "none would be lost" in opening(html)
    assert "job_queue" not in html  # no row reschedules


def test_json_gives_a_what_ifs_ranges(cli):
    log = SCENARIOS / "recordings/overload.jsonl"
    figures = json.loads(cli("replay", log, "--timeout", "3s", "--json").out)
    assert tuple(figures["ranges"]["errored"]) == flowrig.replay(log, timeout="3s").ranges["errored"]


def test_a_what_if_opens_with_its_range_and_shows_its_back_test(report):
    log, actions = SCENARIOS / "recordings/overload.jsonl", "{200-299: success}"
    low, high = flowrig.replay(log, actions={"200-299": "success"}).ranges["errored"]
    text = words(report(log, "--actions", actions))
    assert "In the recording, 97 of 139 messages (70%) were lost" in text
    assert f"from {low:.0f} to {high:.0f} would be lost" in text
    assert "Back-test: the best model" in text


def test_a_report_runs_the_users_own_code(report):
    Path("once.py").write_text(
        "import httpx\ndef send(token): httpx.post('https://shop.example').raise_for_status()"
    )
    assert "380 of 400 tokens (95%) were lost." in report(STORM, "--client", "export=once.py:send")
