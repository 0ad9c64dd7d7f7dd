"""The step for a single task or event."""

from collections.abc import Mapping
from typing import Any, Final

from flowrig.importers.answers import ANSWERS, row_key
from flowrig.importers.bpmn.catching import Catcher, first_catcher
from flowrig.importers.bpmn.nodes import Node
from flowrig.importers.bpmn.retries import retry_row
from flowrig.importers.bpmn.timers import timer_duration
from flowrig.importers.builder import Body, Builder, Question, instant
from flowrig.importers.questions import SOME_WAIT, ask_callbacks, route_with_errors
from flowrig.rules.codes import SUCCESSFUL

_UNKNOWN_WORK: Final = {
    "userTask": "how long the person takes",
    "callActivity": "how long the called process takes",
}


def add_task(
    builder: Builder, node: Node, body: Body, route: Any, catchers: list[Catcher], rollback: str | None = None
) -> dict[str, Any]:
    """Add the step for a task or an event that holds no other nodes, and return its settings.

    `rollback` is the route of a failed call, if it is retried together with other calls.
    """
    element = node.element
    if node.is_call:
        settings = {"type": "endpoint", "target": element.name, "next": route}
        return builder.add(
            body, element, settings | {"actions": _actions(builder, node, catchers, rollback)}, ["target"]
        )
    if node.kind == "intermediateCatchEvent" and node.trigger != "link":
        return add_wait(builder, node, body, route)
    if node.kind.endswith(("Event", "Gateway")):
        return builder.add(body, element, instant(route))
    if isinstance(route, str):
        route = route_with_errors(builder, element, route, lambda name: first_catcher(catchers, name))
    if node.kind == "receiveTask" or "callbacks" in builder.entries.get(element.name, {}):
        return add_wait(builder, node, body, route)
    if node.kind in _UNKNOWN_WORK:
        duration = builder.ask(Question(element, "duration", SOME_WAIT, _UNKNOWN_WORK[node.kind]))
        return builder.add(body, element, instant(route) | {"duration": duration})
    return builder.add(body, element, instant(route), ["duration"])


def add_wait(
    builder: Builder, node: Node, body: Body, route: Any, chance: str | None = None
) -> dict[str, Any]:
    """Add the step that waits for a timer or a message. `chance` goes into the guess for a message."""
    element = node.element
    if node.trigger == "timer":
        builder.timers.add(element.name)
        duration = timer_duration(builder, node, (element, "duration"))
        return builder.add(body, element, instant(route) | {"duration": duration})
    callbacks = ask_callbacks(builder, element, element, chance)
    return builder.add(body, element, {"type": "receive", "callbacks": callbacks, "next": route})


def _actions(
    builder: Builder, task: Node, catchers: list[Catcher], rollback: str | None
) -> Mapping[str, Any]:
    """Return a task's table, in which a caught error goes to its event and every other failure is retried."""
    caught: dict[int, str] = {}
    for catcher in (each for each in catchers if each.trigger == "error"):
        names = [name for name in builder.errors if name in catcher.names or not catcher.names]
        wanted = next((name for name in catcher.names if name in names), (*catcher.names, catcher.step)[0])
        if catcher.names or not names:
            builder.handles(
                wanted, from_call=any(each.element.name == catcher.step for each in task.boundaries)
            )
        for name in names:
            caught = dict.fromkeys(builder.errors[name].members, catcher.step) | caught
    actions: dict[str, Any] = {row_key(code for code in SUCCESSFUL if code not in caught): "success"}
    for step in dict.fromkeys(caught.values()):
        actions[row_key(code for code in caught if caught[code] == step)] = {"action": "error", "to": step}
    failures = row_key(code for code in ANSWERS if code not in caught and code not in SUCCESSFUL)
    if rollback:
        return actions | {failures: {"action": "error", "to": rollback}}
    actions[failures], source = retry_row(builder, task)
    builder.lines[task.element.name, "actions", failures] = source.at
    for key, setting in (("retries", "retries"), ("retry_delay", "delay")):
        if builder.supplied.pop((task.element.name, key), None):
            builder.supplied[task.element.name, "actions", failures, setting] = task.element.name, key
    return actions
