"""Expected values follow from BPMN 2.0 and the engines' rules by arithmetic."""

import pytest

import flowrig

DONE, OTHER = '<endEvent id="done"/>', '<endEvent id="other"/>'
DECLINED = '<error id="e" name="Card declined" errorCode="DECLINED"/>'
FAILING = "targets: {t: {script: [500]}}"


def gateways(kind, names):
    return [f'<{kind}Gateway id="{name}"/>' for name in names.split()]


def sub_process(bpmn, name, elements, chains, attributes=""):
    return "\n".join(
        [f'<subProcess id="{name}" {attributes}>', *elements, bpmn.flows(chains), "</subProcess>"]
    )


def camunda(attributes, cycle=""):
    inner = f"<camunda:failedJobRetryTimeCycle>{cycle}</camunda:failedJobRetryTimeCycle>"
    return f'<serviceTask id="t" {attributes}><extensionElements>{inner}</extensionElements></serviceTask>'


JOB = 'camunda:asyncBefore="true" camunda:class="Charge"'


@pytest.mark.parametrize(
    ("task", "entry", "sent"),
    [
        (camunda(JOB), "", [0, 0, 0]),
        (camunda(JOB, "R4/PT1M"), "", [0, 60, 120, 180]),
        (camunda(JOB, "PT1S,PT10S"), "", [0, 1, 11]),
        (camunda('camunda:class="Charge"', "R4/PT1M"), "", [0]),
        (camunda('camunda:type="external"'), "retries: 1, retry_delay: 5s", [0, 5]),
    ],
)
def test_camunda_7_retries(run_process, bpmn, times, task, entry, sent):
    result = run_process(bpmn.document([task], "start t"), f"steps: {{t: {{{entry}}}}}\n{FAILING}")
    assert (times(result, "attempts", "sent"), result.summary["errored"]) == (sent, 1)


@pytest.mark.parametrize(
    ("retries", "entry", "calls"), [("", "", 3), ("1", "", 1), ("=5", "", 5), ("=n", "retries: 6", 7)]
)
def test_zeebe_counts_attempts(run_process, bpmn, retries, entry, calls):
    result = run_process(
        bpmn.document([bpmn.job("t", retries)], "start t"), f"steps: {{t: {{{entry}}}}}\n{FAILING}"
    )
    assert result.summary["calls"] == calls


def delegate(name, attributes=""):
    return f'<serviceTask id="{name}" camunda:class="Work" {attributes}/>'


@pytest.mark.parametrize(
    ("cycle", "scripts", "calls", "outcome"),
    [
        ("R3/PT1M", "u: {script: [500]}", "t0 u0 t60 u60 t120 u120", "errored"),
        ("PT1S,PT10S", "u: {script: [500]}", "t0 u0 t1 u1 t11 u11", "errored"),
        ("R1/PT1M", "u: {script: [500]}", "t0 u0", "errored"),
        ("R3/PT1M", "u: {script: [500, 200]}", "t0 u0 t60 u60 v60", "completed"),
        # The failures of both calls use up the one job's attempts.
        ("R3/PT1M", "t: {script: [500, 200]}, u: {script: [500]}", "t0 t60 u60 t120 u120", "errored"),
        # The next job does not begin this one again.
        ("R3/PT1M", "v: {script: [500]}", "t0 u0 v0 v0 v0", "errored"),
    ],
)
def test_camunda_7_repeats_every_call_of_a_failed_job(
    run_process, bpmn, times, cycle, scripts, calls, outcome
):
    tasks = [
        camunda(JOB, cycle),
        '<task id="a"/>',
        delegate("u"),
        delegate("v", 'camunda:asyncBefore="true"'),
    ]
    result = run_process(bpmn.document(tasks, "start t a u v"), f"targets: {{{scripts}}}")
    sent = zip(result.attempts["step"], times(result, "attempts", "sent"), strict=True)
    assert " ".join(f"{step}{second:.0f}" for step, second in sent) == calls
    assert result.tokens["outcome"].item() == outcome
    applied = result.attempts.query("step == 't' and status == 200")
    assert result.summary["duplicates"] == len(applied) - 1


def test_a_job_in_a_loop_has_its_attempts_anew_on_each_round(run_process, bpmn):
    elements = [*gateways("exclusive", "g"), camunda(JOB, "R2/PT1S"), delegate("u"), bpmn.timer("w", "PT1M")]
    settings = "steps: {w: {max_visits: 2}}\ntargets: {u: {script: [500, 200, 500, 200, 500, 200]}}"
    result = run_process(bpmn.document(elements, "start g t u w g"), settings)
    assert (result.summary["calls"], result.summary["errored"]) == (3 * 4, 0)


def test_a_timer_is_the_job_that_retries_the_task_after_it(run_process, bpmn):
    process = bpmn.document([bpmn.timer("w", "PT1S"), delegate("t")], "start w t")
    assert run_process(process, FAILING).summary["calls"] == 3


@pytest.mark.parametrize(
    ("first", "between", "entry", "is_refused"),
    [
        (camunda(JOB), '<exclusiveGateway id="x"/>', "", True),
        (camunda(JOB), '<userTask id="x"/>', "", False),
        (camunda(JOB), '<exclusiveGateway id="x" camunda:asyncAfter="true"/>', "", False),
        (delegate("t"), '<exclusiveGateway id="x"/>', "", False),  # nothing retries it
        (delegate("t"), '<exclusiveGateway id="x"/>', "retries: 1", True),
    ],
)
def test_a_rollback_that_cannot_be_run_is_refused_unless_the_scenario_accepts_that(
    run_process, bpmn, first, between, entry, is_refused
):
    process = bpmn.document(
        [first, between, *gateways("exclusive", "g"), delegate("u"), OTHER], "start t x g u, g other"
    )
    steps = (
        "steps: {x: {duration: 1s}, g: {next: u}, u: {%s}}"
        if "user" in between
        else "steps: {g: {next: u}, u: {%s}}"
    )
    if is_refused:
        with pytest.raises(
            flowrig.ScenarioError, match=r"u: .*Camunda 7 would repeat t too.*retry_alone: true"
        ):
            run_process(process, steps % entry)
        entry = f"retry_alone: true, {entry}"
    assert run_process(process, steps % entry).summary["completed"] == 1


def test_a_transaction_reaches_into_a_sub_process(run_process, bpmn):
    inner = sub_process(bpmn, "sub", ['<startEvent id="in"/>', delegate("u")], "in u")
    with pytest.raises(flowrig.ScenarioError, match="would repeat t too"):
        run_process(bpmn.document([camunda(JOB), inner], "start t sub"))


@pytest.mark.parametrize(
    ("taken", "took"), [("a", 1), ("b", 2), ("a + b", 2), ("c+a", 4), ("a + b + c", 4), ("j", 0)]
)
def test_an_inclusive_gateway_waits_for_the_flows_that_were_taken(run_process, bpmn, ending, taken, took):
    timers = [bpmn.timer(name, f"PT{2**n}S") for n, name in enumerate("abcd")]
    process = bpmn.document([*gateways("inclusive", "f j"), *timers], "start f a j d, f b j, f c j, f j")
    result = run_process(process, f"steps: {{f: {{next: {taken}}}}}")
    assert ending(result)[::2] == ("completed", took + 8)
    assert sorted(set("abc") & set(result.visits["step"])) == sorted(set("abc") & set(taken))


def test_each_round_of_a_loop_draws_its_own_combination(process_scenario, bpmn):
    elements = [*gateways("inclusive", "f j"), *gateways("exclusive", "g"), bpmn.job("a"), bpmn.job("b")]
    process = bpmn.document([*elements, bpmn.timer("w", "PT1S")], "start g w f a j g, f b j")
    file = process_scenario(
        process, "steps: {w: {max_visits: 2000}, f: {next: {a: 50%, b: 20%, a + b: 30%}}}"
    )
    calls = flowrig.run(file).attempts["step"].value_counts()
    assert (calls["a"], calls["b"]) == (pytest.approx(1600, abs=60), pytest.approx(1000, abs=75))


@pytest.mark.parametrize(
    ("chains", "entries", "took"),
    [
        ("start p a j d, p b j", "", 2 + 8),  # it joins a parallel fork
        ("start x a j d, x b j", "x: {next: a}", 1 + 8),  # it merges alternatives
        ("start p a q x c j d, p b q, x j", "x: {next: c}", 2 + 4 + 8),  # also after a fork that is closed
    ],
)
def test_an_inclusive_gateway_after_other_gateways(run_process, bpmn, ending, chains, entries, took):
    timers = [bpmn.timer(name, f"PT{2**n}S") for n, name in enumerate("abcd")]
    others = [*gateways("parallel", "p q"), *gateways("exclusive", "x"), *gateways("inclusive", "j")]
    assert ending(run_process(bpmn.document([*others, *timers], chains), f"steps: {{{entries}}}"))[2] == took


def test_a_flow_without_a_condition_is_in_every_combination(run_process, bpmn):
    condition = (
        '<sequenceFlow id="c" sourceRef="t" targetRef="b"><conditionExpression>x</conditionExpression>'
    )
    process = bpmn.document([*map(bpmn.job, "tab"), f"{condition}</sequenceFlow>"], "start t a")
    assert run_process(process, "steps: {t: {next: a}}").summary["calls"] == 2
    with pytest.raises(flowrig.ScenarioError, match="the flow to a has no condition"):
        run_process(process, "steps: {t: {next: b}}")


@pytest.mark.parametrize(
    ("text", "seconds"), [("PT1.5S", 1.5), ("P1W", 604800), ("P1DT2H3M", 93780), ('="PT2M"', 120)]
)
def test_durations(run_process, bpmn, ending, text, seconds):
    assert ending(run_process(bpmn.document([bpmn.timer("w", text)], "start w")))[2] == seconds


@pytest.mark.parametrize(
    ("answer", "calls", "outcome", "step"), [(402, 1, "completed", "other"), (500, 3, "errored", "t")]
)
def test_an_error_is_caught_around_a_sub_process_and_never_retried(
    run_process, bpmn, ending, answer, calls, outcome, step
):
    inner = sub_process(bpmn, "sub", ['<startEvent id="in"/>', bpmn.job("t", "3")], "in t")
    elements = [inner, bpmn.event("boundary", "b", "error", on="sub", ref="e"), DONE, OTHER]
    process = bpmn.document(elements, "start sub done, b other", DECLINED)
    result = run_process(process, f"errors: {{DECLINED: 402}}\ntargets: {{t: {{script: [{answer}]}}}}")
    assert (result.summary["calls"], *ending(result)[:2]) == (calls, outcome, step)


def test_a_timer_ends_an_incident(run_process, bpmn, ending):
    elements = [bpmn.job("t"), bpmn.event("boundary", "b", on="t", after="PT1H"), DONE, OTHER]
    assert ending(run_process(bpmn.document(elements, "start t done, b other"), FAILING)) == (
        "completed",
        "other",
        3600,
    )


@pytest.mark.parametrize(("after", "expected"), [("5s", ("done", 5)), ("2m", ("other", 60))])
def test_an_event_based_gateway(run_process, bpmn, ending, after, expected):
    waits = [bpmn.event("intermediateCatch", "m", "message"), bpmn.timer("w", "PT1M")]
    process = bpmn.document([*gateways("eventBased", "g"), *waits, DONE, OTHER], "start g m done, g w other")
    assert ending(run_process(process, f"steps: {{m: {{callbacks: [{{after: {after}}}]}}}}"))[1:] == expected


@pytest.mark.parametrize(
    ("entries", "expected"),
    [
        ("u: {duration: 9s}", ("done", 9)),
        ("u: {duration: 9s}, m: {callbacks: [{after: 2s}]}", ("other", 2)),
        ("u: {duration: 9s, raises: {DECLINED: 100%}}", ("other", 9)),
    ],
)
def test_a_user_task_with_boundary_events(run_process, bpmn, ending, entries, expected):
    events = [
        bpmn.event("boundary", "m", "message", on="u"),
        bpmn.event("boundary", "b", "error", on="u", ref="e"),
    ]
    process = bpmn.document(
        ['<userTask id="u"/>', *events, DONE, OTHER], "start u done, m other, b other", DECLINED
    )
    assert ending(run_process(process, f"steps: {{{entries}}}"))[1:] == expected


@pytest.mark.parametrize(
    ("chains", "took"),
    [
        ("start f a j d, f b j, f c j", 4 + 8),
        ("start f a j d, f b j, f c", 2 + 8),  # one branch is never joined
        ("start f a j c k d, f b j, f k", 2 + 4 + 8),  # two joins for one fork
        ("start f a j d, f k b j, k c j", 4 + 8),  # one join for two forks
        ("start a b done, a c d done", 1 + 4 + 8),  # no gateway at all
    ],
)
def test_forks_and_joins(run_process, bpmn, ending, chains, took):
    timers = [bpmn.timer(name, f"PT{2**n}S") for n, name in enumerate("abcd")]
    process = bpmn.document([*gateways("parallel", "f j k"), *timers, DONE], chains)
    assert ending(run_process(process))[::2] == ("completed", took)


def test_terminate_ends_its_own_scope_only(run_process, bpmn, ending):
    elements = [
        '<startEvent id="in"/>',
        bpmn.timer("a", "PT1S"),
        bpmn.timer("b", "PT1H"),
        bpmn.event("end", "x", "terminate"),
    ]
    inner = sub_process(bpmn, "sub", elements, "in a x, in b")
    assert ending(run_process(bpmn.document([inner, bpmn.timer("c", "PT2S")], "start sub c")))[2] == 3


@pytest.mark.parametrize(("is_sequential", "took"), [("true", 4), ("false", 1)])
def test_multi_instance(run_process, bpmn, ending, is_sequential, took):
    count = "<loopCardinality>4</loopCardinality>"
    tag = "multiInstanceLoopCharacteristics"
    loop = f'<{tag} isSequential="{is_sequential}">{count}</{tag}>'
    result = run_process(
        bpmn.document([bpmn.job("t", inside=loop)], "start t"), "targets: {t: {latency: 1s}}"
    )
    assert (result.summary["calls"], result.summary["duplicates"], ending(result)[2]) == (4, 0, took)


def test_call_activities(run_process, bpmn, ending):
    called = (
        f'<process id="child"><startEvent id="in"/>{bpmn.timer("w", "PT5S")}{bpmn.flows("in w")}</process>'
    )
    calls = [
        f'<callActivity id="{name}" calledElement="{to}"/>'
        for name, to in [("a", "child"), ("b", "child"), ("c", "far")]
    ]
    assert (
        ending(run_process(bpmn.document(calls, "start a b c", called), "steps: {c: {duration: 1s}}"))[2]
        == 11
    )


def test_a_called_process_in_another_file_throws_to_its_caller(run_process, bpmn, ending, tmp_path):
    child = bpmn.document([bpmn.job("t"), bpmn.event("end", "x", "error", ref="e")], "start t x", DECLINED)
    (tmp_path / "child.bpmn").write_text(child.replace('id="p"', 'id="child"'))
    elements = ['<callActivity id="c" calledElement="child"/>', bpmn.event("boundary", "b", "error", on="c")]
    process = bpmn.document([*elements, DONE, OTHER], "start c done, b other")
    result = run_process(
        process, "steps: {c: {process: child.bpmn}, c t: {target: t}}\ntargets: {t: {latency: 2s}}"
    )
    assert ending(result) == ("completed", "other", 2)
    problem = result.scenario.problem(("steps", "c t"), "")
    assert (problem.file, problem.line) == (str(tmp_path / "child.bpmn"), 4)


def test_an_event_sub_process_interrupts_its_process(run_process, bpmn, ending):
    elements = [bpmn.event("start", "late", after="PT1M"), bpmn.timer("tidy", "PT5S")]
    handler = sub_process(bpmn, "sub", elements, "late tidy", 'triggeredByEvent="true"')
    assert ending(run_process(bpmn.document([bpmn.timer("w", "PT1H"), handler], "start w")))[2] == 65


def saga(bpmn, chains):
    elements = [DONE, bpmn.event("end", "undo", "compensate"), *gateways("exclusive", "g")]
    for name in "abc":
        elements += [
            bpmn.job(name),
            bpmn.job(f"un{name}"),
            bpmn.event("boundary", f"{name}_", "compensate", on=name),
        ]
        elements.append(f'<association sourceRef="{name}_" targetRef="un{name}"/>')
    return bpmn.document(
        [*elements, bpmn.event("boundary", "failed", "error", on="c", ref="e")], chains, DECLINED
    )


def test_compensation_undoes_what_was_completed(run_process, bpmn):
    result = run_process(
        saga(bpmn, "start a b c done, failed undo"), "errors: {DECLINED: 402}\ntargets: {c: {script: [402]}}"
    )
    assert sorted(result.attempts["step"]) == ["a", "b", "c", "una", "unb"]


def test_compensation_that_depends_on_the_way_is_refused(run_process, bpmn):
    with pytest.raises(flowrig.ScenarioError, match="undo: how often b is compensated"):
        run_process(saga(bpmn, "start a g b c done, g c, failed undo"))


@pytest.mark.parametrize(
    ("element", "chains", "said"),
    [
        ('<complexGateway id="x"/>', "start x a, x b", "complexGateway"),
        ('<inclusiveGateway id="x"/>', "start x a, x b", "share of tokens for each combination"),
        (
            '<inclusiveGateway id="x"/><parallelGateway id="j"/>',
            "start x a j, x b j",
            "one inclusive gateway",
        ),
        (
            '<inclusiveGateway id="x"/><inclusiveGateway id="j"/>',
            "start x a j, x b j, x g",
            "one inclusive gateway",
        ),
        ('<transaction id="x"/>', "start x", "transaction"),
        ('<task id="x"><standardLoopCharacteristics/></task>', "start x", "loop marker"),
        ('<task id="x"/>', "start a x, start b x", "different parallel branches"),
        ('<parallelGateway id="x"/>', "start g a x, g b x", "wait for ever"),
        ('<parallelGateway id="x"/>', "start a x, start g x, g b", "can miss its flow"),
        ('<callActivity id="x" calledElement="p"/>', "start x", "calls itself"),
        ('<userTask id="x"/>', "start x", "must say how long"),
        (
            '<boundaryEvent id="x" attachedToRef="a" cancelActivity="false">'
            "<timerEventDefinition/></boundaryEvent>",
            "start a",
            "non-interrupting",
        ),
    ],
)
def test_refusals_name_the_element_and_its_line(run_process, bpmn, element, chains, said):
    process = bpmn.document(
        [element, '<task id="a"/>', '<task id="b"/>', *gateways("exclusive", "g")], chains
    )
    with pytest.raises(flowrig.ScenarioError, match=rf"order\.bpmn:4: x: .*{said}"):
        run_process(process)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('<!DOCTYPE a [<!ENTITY e "ee">]><a>&e;</a>', "declares an entity"),
        ('<!DOCTYPE a SYSTEM "outside.dtd"><a/>', "outside DTD"),
        ("<a>" * 100, "nested 64 deep"),
        ("<a>" + "<b/>" * 100_000, "100,000 tags"),
        ("<a>" + " " * 5_000_000, "larger than 4 MiB"),
        ("<a>\n<b></a>", ":2: not valid XML"),
        ('<?xml version="1.0" encoding="none"?><a/>', "encoding"),
        ("<html/>", "no BPMN 2.0 process"),
    ],
    ids=range(8),
)
def test_xml_is_read_safely(run_process, text, said):
    with pytest.raises(flowrig.ScenarioError, match=said):
        run_process(text)
