import pytest

import flowrig

VALID = {
    "arrivals": "{at: [0s]}",
    "steps": "{send: {type: endpoint, target: api%s}, wait: {type: receive%s}}",
    "targets": "{api: {%s}}",
}


def problems(scenario_file, send="", wait="", api="", **top):
    settings = (
        VALID
        | {"steps": VALID["steps"] % (f", {send}", f", {wait}"), "targets": VALID["targets"] % api}
        | top
    )
    with pytest.raises(flowrig.ScenarioError) as caught:
        flowrig.load(scenario_file("\n".join(f"{key}: {value}" for key, value in settings.items())))
    return caught.value.problems


def rows(text):
    return {"send": f"actions: {{200: success, {text}}}"}


@pytest.mark.parametrize(
    ("mistake", "setting", "advice"),
    [
        ({"send": "method: HEAD"}, "steps.send.method", "'GET', 'POST', 'PUT', 'PATCH' or 'DELETE'"),
        ({"send": "timeout: 5000"}, "steps.send.timeout", "5000ms or 5000s"),
        ({"send": "tiemout: 5s"}, "steps.send.tiemout", "did you mean timeout?"),
        ({"send": "body_wrapping: '<a/>'"}, "steps.send.body_wrapping", "%1"),
        ({"send": "url: 'https://a.example/{{tokn}}'"}, "steps.send.url", "did you mean token?"),
        ({"send": "next: wiat"}, "steps.send.next", "did you mean wait?"),
        ({"send": "next: stay"}, "steps.send.next", "there is no step"),
        ({"send": "next: {wait: 50%, end: 40%}"}, "steps.send.next", "total 90%"),
        ({"send": "next: [{to: end}, {to: wait}]"}, "steps.send.next.0", "put it last"),
        ({"send": "max_visits: 1, on_max_visits: send"}, "steps.send.on_max_visits", "leads back"),
        ({"send": "actions: {500: error}"}, "steps.send.actions", "no row is a success"),
        (rows("99: error"), "steps.send.actions.99", "100 to 599"),
        (rows("500-600: error"), "steps.send.actions.500-600", "100 to 599"),
        (rows("504-502: error"), "steps.send.actions.504-502", "write 502-504"),
        (rows("100-200: error"), "steps.send.actions.200", "overlaps 100-200"),
        (rows("200-200: error"), "steps.send.actions.200-200", "two rows"),
        (rows("429: retry"), "steps.send.actions.429", "needs retries"),
        (rows("429: {action: error, retries: 1}"), "steps.send.actions.429.retries", "only a retry or"),
        (
            rows("503: {action: reschedule, retries: 1, delay: 1s}"),
            "steps.send.actions.503.delay",
            "only a retry",
        ),
        (rows("429: {action: retry, retries: 1, backoff: 2}"), "steps.send.actions.429.backoff", "no delay"),
        ({"wait": "api_key: ab-c"}, "steps.wait.api_key", "letters and digits"),
        ({"wait": f"api_key: {'a' * 101}"}, "steps.wait.api_key", "at most 100"),
        (
            {"wait": "items: {q_n: {type: numeric, expression: a+b}}"},
            "steps.wait.items.q_n.expression",
            "editable",
        ),
        ({"wait": "items: {q_n: {type: string, decimals: 2}}"}, "steps.wait.items.q_n.decimals", "unknown"),
        ({"wait": "items: {key: string}"}, "steps.wait.items.key", "a parameter of every receive step"),
        ({"wait": "deadline: {from: enterd}"}, "steps.wait.deadline", "did you mean entered?"),
        (
            {"wait": "deadline: {after: 1d, expression: '#now'}"},
            "steps.wait.deadline.expression",
            "whole deadline",
        ),
        ({"wait": "callbacks: [{from: wait}]"}, "steps.wait.callbacks.0.from", "not an endpoint step"),
        (
            {"wait": "callbacks: [{actions: {200: success, 400: {action: reschedule, retries: 1}}}]"},
            "steps.wait.callbacks.0.actions.400",
            "write retry",
        ),
        (
            {"wait": "items: {q_decision: string}, next: [{if: {q_decison: x}, to: end}]"},
            "steps.wait.next.0.if.q_decison",
            "did you mean q_decision?",
        ),
        ({"api": "script: [200], responses: {200: 100%}"}, "targets.api.responses", "keep one"),
        ({"api": "responses: [{status: 200, share: 99%}]"}, "targets.api.responses", "total 99%"),
        ({"api": "rate_limit: {limit: 5, rate: 1/s}"}, "targets.api.rate_limit", "or a bucket"),
        ({"api": "rate_limit: {limit: 5, per: 0}"}, "targets.api.rate_limit.per", "cannot be zero"),
        ({"api": "latency: {uniform: [2s, 1s]}"}, "targets.api.latency.uniform", "low end"),
        (
            {"api": "latency: {lognormal: {median: 2s, p95: 1s}}"},
            "targets.api.latency.lognormal.p95",
            "2s or more",
        ),
        ({"arrivals": "{poisson: 1/s}"}, "arrivals", "never ends"),
        ({"arrivals": "{poisson: 0/s, count: 1}"}, "arrivals.poisson", "above zero"),
        ({"arrivals": "{at: [0s], count: 2}"}, "arrivals.count", "every or poisson"),
        ({"arrivals": "{at: [0s], step: wait, state: errored}"}, "arrivals.state", "only an endpoint"),
        ({"arrivals": "{file: 'https://a.example/t.csv'}"}, "arrivals.file", "local file"),
        ({"arrivals": "{file: gone.csv}"}, "arrivals.file", "there is no file"),
        ({"steps": "{a.b: receive}"}, "steps.a.b", "without a dot"),
        ({"steps": "{entered: receive}"}, "steps.entered", "keyword"),
        ({"steps": "{a: {type: receive, node: 2}, b: receive}"}, "steps.b.node", "node 2 too"),
        ({"restart": "{every: 1h, batch_size: 201}"}, "restart.batch_size", "200 or less"),
        ({"job_queue": "{every: 0s}"}, "job_queue.every", "cannot be zero"),
        ({"timezone": "localtime"}, "timezone", "not a time zone"),
        ({"timezone": "../../etc/passwd"}, "timezone", "not a time zone"),
        ({"send": "retries: 3"}, "steps.send.retries", "it goes in a row"),
        ({"api": "rate_limit: 100/m"}, "targets.api.rate_limit", "a window, {limit: 20, per: 1m}"),
        ({"wait": "deadline: 1M"}, "steps.wait.deadline.after", "write 1m or 1mo"),
        (
            {
                "arrivals": "{at: [0s, 1s]}",
                "send": "headers: {key-id: a}",
                "api": "idempotent: {header: Key-ID}",
            },
            "steps.send.headers.key-id",
            "put {{token}} in it",
        ),
        ({"version": "2"}, "version", "upgrade flowrig"),
        ({"expect": "[erored == 0]"}, "expect.0", "did you mean errored?"),
        ({"expect": "[sned.errored == 0]"}, "expect.0", "did you mean send?"),
        ({"expect": "[duration_p95 < 60]"}, "expect.0", "no unit"),
    ],
)
def test_a_mistake_is_told_once_with_its_setting_and_what_to_write(scenario_file, mistake, setting, advice):
    (problem,) = problems(scenario_file, **mistake)
    assert problem.setting == setting
    assert advice in problem.message
    assert problem.line


@pytest.mark.parametrize(
    "mistake",
    [
        {"send": "timeout: 5m1s"},
        {"send": "budget: 10%"},
        rows("timeout: error"),
        rows("429: {action: retry, retries: 1, delay: 1s, backoff: 2}"),
        rows("429: {action: retry, retries: 1, delay: 1s, jitter: full}"),
        rows("429: {action: retry, retries: 1, retry_after: true}"),
        rows("429: {action: retry, retries: 1, delay: 1500us}"),
        {"job_queue": "{every: 90s}"},
        {"job_queue": "{workers: 6}"},
        {"job_queue": "{workers: unlimited}"},
    ],
)
def test_business_central_refuses_what_it_cannot_be_set_to(scenario_file, mistake):
    (problem,) = problems(scenario_file, platform="business-central", **mistake)
    assert problem.message.startswith("Business Central")


def test_every_mistake_is_told_at_once_in_the_order_of_the_file(scenario_file):
    path = scenario_file("""
        arrivals:
          every: 10
        steps:
          send:
            type: endpoint
            target: apy
            timeout: soon
            timeout: 5s
            next: nowhere
            actions:
              200-299: success
              250: {action: retry, delay: 5}
        targets:
          api: {latncy: 1s}
    """)
    with pytest.raises(flowrig.ScenarioError) as caught:
        flowrig.load(path)
    assert [problem.line for problem in caught.value.problems] == [1, 2, 6, 8, 9, 12, 12, 12, 14]
    assert f"{path}:8: steps.send.timeout: timeout is also on line 7; keep one" in str(caught.value)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "not a scenario"),
        ("- a", "not a scenario"),
        ("steps:\n\ta: 1", ":2: not valid YAML"),
        ("steps: {a: receive}\n---\nsteps: {}", ":3: a second YAML document"),
        ("data: {q_id: {{token}}}", "quote a template"),
        ("steps: &a {a: *a}", "no complete anchor"),
        ("a: " + "[" * 5000, "nested more than 32"),
        (
            "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(40)),
            "nested more than 32",
        ),
        (
            "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12)),
            "500,000 values",
        ),
        ("# " + "x" * 600_000, "larger than 512 KiB"),
    ],
    ids=lambda value: value[:20],
)
def test_a_file_that_is_no_scenario(scenario_file, text, said):
    with pytest.raises(flowrig.ScenarioError, match=said):
        flowrig.load(scenario_file(text))


def test_a_dict_that_holds_itself():
    endless = {}
    endless["steps"] = endless
    with pytest.raises(flowrig.ScenarioError, match="nested more than 32"):
        flowrig.load(endless)
