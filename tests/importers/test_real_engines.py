"""The same generated processes go through flowrig and through two engines that others wrote."""

import json
import random
import time
from collections import Counter
from itertools import count

import pytest

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


class RandomBpmn:
    """A nest of sequences, gateways of three kinds, and sub-processes that may repeat or throw an error."""

    def __init__(self, bpmn, seed):
        self.bpmn, self.random, self.numbers, self.choices = bpmn, random.Random(seed), count(), {}
        elements = ['<endEvent id="done"/>']
        first, last = self.part(elements, 3)
        # An error for each sub-process, since SpiffWorkflow lets one be caught in a parallel branch too.
        errors = "".join(
            f'<error id="sub{n}error" name="{n}" errorCode="{n}"/>' for n in range(next(self.numbers))
        )
        self.text = bpmn.document(elements, f"start {first}, {last} done", errors)

    def node(self, elements, kind):
        name = f"{kind}{next(self.numbers)}"
        tag, inside = ("scriptTask", "<script>pass</script>") if kind == "task" else (kind, "")
        elements.append(f'<{tag} id="{name}">{inside}</{tag}>')
        return name

    def part(self, elements, depth):
        kind = (
            self.random.choice(["sequence", "exclusive", "parallel", "inclusive", "sub"]) if depth else "task"
        )
        if kind == "task":
            return (self.node(elements, "task"),) * 2
        if kind == "sub":
            return self.sub_process(elements, depth)
        parts = [self.part(elements, depth - 1) for _ in range(2)]
        if kind == "sequence":
            elements.append(self.bpmn.flows(f"{parts[0][1]} {parts[1][0]}"))
            return parts[0][0], parts[1][1]
        split, join = (self.node(elements, f"{kind}Gateway") for _ in range(2))
        taken = [
            first for first, _ in self.random.sample(parts, self.random.randint(1, 1 + (kind == "inclusive")))
        ]
        for first, last in parts:
            condition = f"<conditionExpression>{first in taken}</conditionExpression>" * (kind != "parallel")
            elements.append(self.bpmn.flows(f"{split} {first}").replace("/>", f">{condition}</sequenceFlow>"))
            elements.append(self.bpmn.flows(f"{last} {join}"))
        if kind != "parallel":
            self.choices[split] = {"next": " + ".join(taken)}
        return split, join

    def sub_process(self, elements, depth):
        name, inner, variant = (
            f"sub{next(self.numbers)}",
            [],
            self.random.choice(["plain", "repeats", "throws"]),
        )
        start, (first, last) = self.node(inner, "startEvent"), self.part(inner, depth - 1)
        inner.append(
            self.bpmn.event(
                "end", f"{name}end", *(["error", "", f"{name}error"] if variant == "throws" else [])
            )
        )
        inner.append(self.bpmn.flows(f"{start} {first}, {last} {name}end"))
        if variant == "repeats":
            loop = "multiInstanceLoopCharacteristics"
            inner.append(f'<{loop} isSequential="true"><loopCardinality>2</loopCardinality></{loop}>')
        elements.append(f'<subProcess id="{name}">{"".join(inner)}</subProcess>')
        usual, handler, merge = (self.node(elements, kind) for kind in ("task", "task", "exclusiveGateway"))
        elements.append(self.bpmn.event("boundary", f"{name}caught", "error", on=name, ref=f"{name}error"))
        elements.append(self.bpmn.flows(f"{name} {usual} {merge}, {name}caught {handler} {merge}"))
        return name, merge


@pytest.mark.parametrize("seed", range(30))
def test_the_same_tasks_run_as_in_spiffworkflow(run_process, bpmn, seed):
    spiff = pytest.importorskip("SpiffWorkflow.bpmn")
    from SpiffWorkflow.bpmn.parser import BpmnParser
    from SpiffWorkflow.util.task import TaskState

    process, parser = RandomBpmn(bpmn, seed), BpmnParser()
    parser.add_bpmn_str(process.text.encode())
    workflow = spiff.BpmnWorkflow(parser.get_spec("p"), parser.get_subprocess_specs("p"))
    workflow.do_engine_steps()
    assert workflow.is_completed()
    theirs = [task.task_spec.name for task in workflow.get_tasks(state=TaskState.COMPLETED)]
    result = run_process(process.text, f"steps: {json.dumps(process.choices)}")
    assert result.summary["completed"] == 1
    assert only("task", result.visits["step"]) == only("task", theirs) != {}


def only(prefix, names):
    return Counter(name for name in names if name.startswith(prefix))


def failing(name, error, **handlers):
    """Give a Parallel state whose one branch notes that it ran, and then fails."""
    states = {
        f"note {name}": {"Type": "Pass", "Next": f"fail {name}"},
        f"fail {name}": {"Type": "Fail", "Error": error},
    }
    return around(states, **handlers)


def around(states, **handlers):
    branch = {"StartAt": next(iter(states)), "States": states}
    return {"Type": "Parallel", "Branches": [branch], "End": True, **handlers}


def catch(*pairs):
    return [{"ErrorEquals": [error], "Next": f"note {name}"} for error, name in pairs]


def retry(*pairs):
    return [{"ErrorEquals": [error], "MaxAttempts": most, "BackoffRate": 1} for error, most in pairs]


NOTES = {f"note {name}": {"Type": "Pass", "End": True} for name in "xy"}
MACHINES = [
    {"p": failing("a", "Odd", Catch=catch(("Even", "x"), ("States.ALL", "y"))), **NOTES},
    {"p": failing("a", "Odd", Catch=catch(("Even", "x"), ("States.Timeout", "y"))), **NOTES},
    {"p": around({"q": failing("a", "Odd")}, Catch=catch(("Odd", "x"), ("States.ALL", "y"))), **NOTES},
    {"p": failing("a", "Odd", Retry=retry(("Odd", 0), ("States.ALL", 2)))},
    {
        "p": failing(
            "a", "Odd", Retry=retry(("Even", 5), ("Odd", 2)), Catch=catch(("Even", "x"), ("Odd", "y"))
        ),
        **NOTES,
    },
]


@pytest.mark.parametrize("states", MACHINES, ids=range(len(MACHINES)))
def test_the_same_states_run_as_in_moto(run_process, states):
    moto = pytest.importorskip("moto")
    import boto3

    with moto.mock_aws(config={"stepfunctions": {"execute_state_machine": True}}):
        client = boto3.client("stepfunctions", region_name="us-east-1")
        definition = json.dumps({"StartAt": "p", "States": states})
        role = "arn:aws:iam::123456789012:role/synthetic"
        machine = client.create_state_machine(name="m", definition=definition, roleArn=role)[
            "stateMachineArn"
        ]
        execution = client.start_execution(stateMachineArn=machine, input="{}")["executionArn"]
        while (status := client.describe_execution(executionArn=execution)["status"]) == "RUNNING":
            time.sleep(0.02)
        events = client.get_execution_history(executionArn=execution)["events"]
    theirs = [
        event["stateEnteredEventDetails"]["name"] for event in events if event["type"] == "PassStateEntered"
    ]
    result = run_process(states)
    assert only("note", result.visits["step"]) == only("note", theirs)
    assert result.tokens["outcome"].item() == {"SUCCEEDED": "completed", "FAILED": "errored"}[status]
