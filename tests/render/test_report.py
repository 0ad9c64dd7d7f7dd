import re
from pathlib import Path

import httpx
import pytest

import flowrig
from flowrig.render.report import replay_report, run_report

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
    assert "It meets 0 of its 1 expectation." in html
    assert "FAIL errored == 0 errored is 280" in words(html)
    assert "Token 121 (arrivals): errored" in html
    assert 'alt="30% of 400 tokens completed; 280 errored"' in html


def test_a_saved_result_gives_the_same_page(report):
    flowrig.run(SCENARIOS / "early-callback.yaml").save("saved")
    assert report("saved") == report(SCENARIOS / "early-callback.yaml")


@pytest.mark.parametrize("how", [["--compare"], [STORM]], ids=["with itself", "two files"])
def test_a_comparison(report, how):
    text = words(report(STORM, *how, "--set", MORE_RETRIES, "--runs", 2))
    assert "setting before after steps.export.actions.429.retries 5 19 figure" in text
    assert "280 more tokens complete (the same in every run): 400 against 120." in text
    assert "errored 280 0 -280 better" in text
    assert "expectations (after)" in text


def test_a_comparison_shows_no_key(report):
    change = "steps.export.headers={Authorization: hunter2}"
    html = report(STORM, "--compare", "--set", change, "--runs", 1)
    assert "steps.export.headers.Authorization none REDACTED" in words(html)
    assert "hunter2" not in html


def test_a_replay_and_a_what_if(report):
    Path("calls.csv").write_text(LOG)
    assert "calls 4 outbound calls" in words(report("calls.csv"))
    text = words(report("calls.csv", "--actions", "{201: success, 503: {action: reschedule, retries: 3}}"))
    assert "errored 1 0 tokens left" in text
    assert "In the recording, 1 of 3 messages did not complete." in text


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
    assert "it raised an exception after 503." in html
    assert re.search(r"raised an exception: HTTPStatusError: .*\(.*test_report.py:\d+\)", html)
    assert "action table" not in html


def test_a_page_says_where_its_answers_came_from(report):
    Path("calls.csv").write_text(LOG)
    assert "What happened (simulated, seed 0)" in report(STORM)
    recorded = report("calls.csv")
    assert "What happened (recorded)" in recorded
    assert "1 errored at send, at 09:00:05: it got 503." in recorded
    assert "job_queue" not in recorded  # the log says nothing of one
    assert "replayed at 2 times its traffic" in replay_report(flowrig.replay("calls.csv", scale=2))


def test_a_what_if_opens_with_its_range_and_shows_its_back_test(report):
    log, actions = SCENARIOS / "recordings/overload.jsonl", "{200-299: success}"
    low, high = flowrig.replay(log, actions={"200-299": "success"}).ranges["errored"]
    text = words(report(log, "--actions", actions))
    assert "In the recording, 97 of 139 messages did not complete." in text
    assert f"from {low:.0f} to {high:.0f} would not" in text
    assert "Back-test: the best model" in text


def test_a_report_runs_the_users_own_code(report):
    Path("once.py").write_text(
        "import httpx\ndef send(token): httpx.post('https://shop.example').raise_for_status()"
    )
    assert "380 of 400 tokens (95%) did not complete." in report(STORM, "--client", "export=once.py:send")
