"""How each engine retries a task that fails.

The number that Zeebe and Camunda 7 call `retries` is how many attempts a job has left, so it includes the
first: each failure takes one off, and at 0 there is an incident.
"""

from typing import Any, Final

from flowrig.core.errors import quote
from flowrig.importers.bpmn.nodes import EXTENSIONS, Node
from flowrig.importers.bpmn.timers import cycle, fixed_duration, literal
from flowrig.importers.bpmn.transactions import earlier_in_transaction, job_of
from flowrig.importers.bpmn.xml_tree import Tag
from flowrig.importers.builder import Body, Builder, Element, Question

_DEFAULT_ATTEMPTS: Final = 3


def retry_row(builder: Builder, task: Node) -> tuple[dict[str, Any], Tag]:
    """Return the row for a task's failures, and the tag that decides it."""
    if job := task.zeebe_job:
        return _zeebe(builder, task, job), job
    if task.is_external:
        return _from_scenario(builder, task, "its worker"), task.tag
    # Every engine has timers, so one counts as a job of Camunda 7 only before a task of that engine.
    if (start := job_of(task)) and (task.runs_in_engine or start.trigger != "timer"):
        return _camunda_job(builder, task, start)
    earlier, has_job = earlier_in_transaction(task) if task.runs_in_engine else (None, False)
    decider, guess = ("its job", _DEFAULT_ATTEMPTS - 1) if has_job else ("whatever starts it", 0)
    row = _from_scenario(builder, task, decider, guess)
    if earlier and (has_job or "retries" in row):
        _require_leave_to_retry_alone(builder, task, earlier)
    return row, task.tag


def add_job_retries(builder: Builder, first: Node, body: Body, block: Element) -> str:
    """Add the steps that begin a job of several calls again at the `first`, and return the way into them.

    The job's attempts are counted afresh in each visit to the `block` around these calls.
    """
    row, _ = retry_row(builder, first)
    route = builder.add_end_later(first.element.part("incident"), "errored")
    builder.remarks[
        "An incident ends the token, with no restart, in the jobs of several calls that begin at"
    ].append(first.element.name)
    retries = row.get("retries", 0)
    waits = [(each, 1) for each in row["delays"]] if "delays" in row else [(row.get("delay"), retries)]
    for number, (wait, times) in reversed(list(enumerate(waits if retries else [], start=1))):
        retry = first.element.part(f"retry {number}" if waits[1:] else "retry")
        count = {"max_visits": times, "visits_counted": {"per": block.name}, "on_max_visits": route}
        builder.add(body, retry, {"type": "delay", "duration": wait, "next": first.element.name} | count)
        route = retry.name
    for key, setting in (("retries", "max_visits"), ("retry_delay", "duration")):
        if builder.supplied.pop((first.element.name, key), None) and retries:
            builder.supplied[route, setting] = first.element.name, key
    return route


def _require_leave_to_retry_alone(builder: Builder, task: Node, earlier: Node) -> None:
    subject = (
        f"that it may be retried alone. Camunda 7 would repeat {earlier.element.name} too, which flowrig "
        "cannot run across a gateway, a sub-process or a loop, or without a job; asyncBefore prevents it"
    )
    if str(builder.ask(Question(task.element, "retry_alone", True, subject))).lower() != "true":
        builder.mistake(task.element, "retry_alone", "write true, or make the task asyncBefore")


def _zeebe(builder: Builder, task: Node, job: Tag) -> dict[str, Any]:
    attempts = literal(job.get("retries") or str(_DEFAULT_ATTEMPTS))
    said = builder.said[task.element.name]
    if attempts.isdecimal() and len(attempts) < 10:
        if not int(attempts):
            raise task.element.refusal(
                "a job with 0 retries is never worked on; write 1 for a single attempt"
            )
        said["retries"], retries = attempts, int(attempts) - 1
    else:
        retries = builder.ask(
            Question(task.element, "retries", 2, "how many calls follow a failed first one")
        )
    headers = task.tag.find(EXTENSIONS, "zeebe:taskHeaders")
    for header in headers.children if headers else ():
        if header.get("key") == "retryBackoff" and (delay := fixed_duration(header.get("value"))) is not None:
            said["retryBackoff"] = header.get("value")
            return _row(retries, delay=delay)
    return _row(retries, delay=_delay(builder, task) if retries else "0s")


def _camunda_job(builder: Builder, task: Node, job: Node) -> tuple[dict[str, Any], Tag]:
    places = (tag.find(EXTENSIONS, "camunda:failedJobRetryTimeCycle") for tag in (job.loop, job.tag) if tag)
    if not (tag := next((each for each in places if each and each.text), None)):
        builder.said[task.element.name]["failedJobRetryTimeCycle"] = "none"
        return _row(_DEFAULT_ATTEMPTS - 1, delay="0s"), job.tag
    builder.said[task.element.name]["failedJobRetryTimeCycle"] = tag.text
    if tag.text.startswith(("${", "#{")):
        return _from_scenario(builder, task, "the expression"), tag
    if (repeating := cycle(tag.text)) and repeating[0] is not None:
        return _row(max(repeating[0] - 1, 0), delay=repeating[1]), tag
    if None in (delays := [fixed_duration(each) for each in tag.text.split(",")]):
        advice = "write a cycle like R5/PT5M, or a list like PT1M,PT10M"
        raise task.element._replace(at=tag.at).refusal(f"{quote(tag.text)} is no retry cycle; {advice}")
    return _row(len(delays), delays=delays), tag


def _from_scenario(builder: Builder, task: Node, decider: str, guess: int = 2) -> dict[str, Any]:
    retries = builder.ask(
        Question(task.element, "retries", guess, f"how many calls {decider} allows after a failed first one"),
        otherwise=0,
        remark="Neither the file nor the scenario gives retries, so there are none",
    )
    return _row(retries, delay=_delay(builder, task) if retries else "0s")


def _delay(builder: Builder, task: Node) -> Any:
    return builder.ask(
        Question(task.element, "retry_delay", "0s", "the backoff that its worker asks for"),
        otherwise="0s",
        remark="The scenario gives no retry_delay, so retries follow at once",
    )


def _row(retries: Any, **waits: Any) -> dict[str, Any]:
    return {"action": "retry", "retries": retries, **waits} if retries else {"action": "error"}
