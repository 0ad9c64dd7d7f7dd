"""Camunda 7's transactions. One lasts from a wait state to the next, and a failure rolls all of it back.

The calls that it had made are not undone, so they are made again if the transaction is retried.
"""

from collections.abc import Iterator
from typing import Final

from flowrig.importers.bpmn.nodes import WAITED_FOR, Node

_WITHOUT_WORK: Final = ("startEvent", "exclusiveGateway", "task", "manualTask")
_WAITS: Final = ("userTask", "receiveTask", "eventBasedGateway")
_PASSED_AT_ONCE: Final = (
    *("task", "manualTask", "scriptTask", "businessRuleTask", "serviceTask", "sendTask"),
    *("exclusiveGateway", "intermediateThrowEvent", "endEvent"),
)


def job_of(task: Node) -> Node | None:
    """Return the node whose job runs a task, if only one way leads from it and has no other work."""
    node, seen = task, set()
    while node not in seen:
        seen.add(node)
        if _is_async_before(node):
            return node
        if len(node.incoming) != 1:
            break
        node = node.incoming[0].source
        if _is_async_after(node) or _is_timer(node):
            return node
        if node.kind not in _WITHOUT_WORK:
            break
    return None


def mark_shared_jobs(nodes: list[Node]) -> None:
    """Give the first of several calls that one job makes in a straight line the nodes up to the last."""
    for first in (node for node in nodes if node.runs_in_engine and _is_plain(node) and job_of(node)):
        line = [first]
        while len(line[-1].outgoing) == 1 and not _is_async_after(line[-1]):
            following = line[-1].outgoing[0].target
            if len(following.incoming) > 1 or not _is_plain(following) or _is_async_before(following):
                break
            line.append(following)
        while not line[-1].runs_in_engine:
            line.pop()
        first.same_job = line[1:]


def earlier_in_transaction(task: Node) -> tuple[Node | None, bool]:
    """Return a call that can come before a task in its transaction, and whether a job can have begun that."""
    call, has_job, seen, pending = None, False, {task}, [task]
    while pending:
        if _is_async_before(node := pending.pop()):
            has_job = True
            continue
        for earlier in _just_before(node):
            has_job |= _is_async_after(earlier) or _is_timer(earlier)
            if earlier not in seen and not (_is_async_after(earlier) or _is_wait_state(earlier)):
                call = call or (earlier if earlier.runs_in_engine else None)
                seen.add(earlier)
                pending.append(earlier)
    return call, has_job


def _just_before(node: Node) -> Iterator[Node]:
    """Yield the nodes from which a token can come, looking into sub-processes and out of them."""
    for source in (flow.source for flow in node.incoming):
        yield from _last_in(source)
    if node.holder and node.holder.kind != "process":
        yield from _last_in(node.holder) if node.kind == "boundaryEvent" else [node.holder]


def _last_in(node: Node) -> list[Node]:
    if not node.nodes or _is_async_after(node):
        return [node]
    return [last for inner in node.nodes if not inner.outgoing for last in _last_in(inner)]


def _is_plain(node: Node) -> bool:
    """Return whether the engine passes a node once, without waiting and without leaving the line."""
    has_events = node.trigger not in ("", "message") or any(
        each.trigger in WAITED_FOR for each in node.boundaries
    )
    return node.kind in _PASSED_AT_ONCE and not (node.loop or has_events or _is_wait_state(node))


def _is_wait_state(node: Node) -> bool:
    is_caught = node.kind in ("intermediateCatchEvent", "boundaryEvent") and node.trigger in WAITED_FOR
    return node.kind in _WAITS or is_caught or (node.is_call and not node.runs_in_engine)


def _is_timer(node: Node) -> bool:
    return node.trigger == "timer"


def _is_async_before(node: Node) -> bool:
    marks = [node.tag.get("camunda:asyncBefore"), node.tag.get("camunda:async")]
    return "true" in (*marks, node.loop and node.loop.get("camunda:asyncBefore"))


def _is_async_after(node: Node) -> bool:
    return node.tag.get("camunda:asyncAfter") == "true"
