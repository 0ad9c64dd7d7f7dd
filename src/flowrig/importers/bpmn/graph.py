"""Reads a process into nodes and sequence flows, and refuses the elements that flowrig cannot run."""

from typing import Final

from flowrig.core.errors import quote
from flowrig.importers.bpmn.compensation import redraw_compensation
from flowrig.importers.bpmn.inclusive import mark_inclusive_joins
from flowrig.importers.bpmn.nodes import DEFINITION, THROWN, WAITED_FOR, Node, connect
from flowrig.importers.bpmn.transactions import mark_shared_jobs
from flowrig.importers.bpmn.xml_tree import Tag
from flowrig.importers.builder import MOST_STEPS, TOO_MANY_STEPS, Element, step_name

_TASKS: Final = (
    *("task", "serviceTask", "sendTask", "receiveTask", "userTask", "manualTask", "scriptTask"),
    *("businessRuleTask", "callActivity"),
)

_GATEWAYS: Final = ("exclusiveGateway", "parallelGateway", "eventBasedGateway", "inclusiveGateway")
_TRIGGERS: Final = {
    "startEvent": ("", *WAITED_FOR, *THROWN),
    "intermediateCatchEvent": (*WAITED_FOR, "link"),
    "intermediateThrowEvent": ("", "message", "signal", "escalation", "link", "compensate"),
    "boundaryEvent": (*WAITED_FOR, *THROWN, "compensate"),
    "endEvent": ("", "message", "signal", "terminate", "compensate", *THROWN),
}
_NODES: Final = (*_TASKS, *_GATEWAYS, *_TRIGGERS, "subProcess")
_NOT_RUN: Final = ("complexGateway", "transaction", "adHocSubProcess")


def read_process(process: Tag, prefix: str = "") -> Node:
    """Return a process or a sub-process with its nodes. `prefix` goes before the name of each."""
    container = Node(process, _element(process, prefix), process.kind)
    by_id: dict[str, Node] = {}
    for tag in process.children:
        if tag.kind in _NOT_RUN:
            raise _element(tag, prefix).refusal(
                f"flowrig cannot run a {tag.kind}; model it with other elements"
            )
        if tag.kind in _NODES:
            node = read_process(tag, prefix) if tag.kind == "subProcess" else _read_node(tag, prefix)
            if by_id.setdefault(tag.get("id"), node) is not node:
                raise node.element.refusal("another element has this ID too; rename one")
            if len(by_id) > MOST_STEPS:  # before the searches below, whose time grows faster than the drawing
                raise node.element.refusal(TOO_MANY_STEPS)
    container.nodes = list(by_id.values())
    _connect_all(process, by_id, prefix)
    for node in container.nodes:
        _check(node)
        node.holder = container if node.kind == "startEvent" else node.holder
    redraw_compensation(container)
    mark_inclusive_joins(container.nodes)
    mark_shared_jobs(container.nodes)
    _attach_event_sub_processes(container)
    return container


def _connect_all(process: Tag, by_id: dict[str, Node], prefix: str) -> None:
    """Give each node its sequence flows, its links and its boundary events."""

    def named_by(tag: Tag, attribute: str) -> Node:
        if (name := tag.get(attribute).rpartition(":")[2]) not in by_id:
            raise _element(tag, prefix).refusal(f"its {attribute} is {quote(name)}, which is not beside it")
        return by_id[name]

    for tag in process.all("sequenceFlow"):
        source, target = named_by(tag, "sourceRef"), named_by(tag, "targetRef")
        is_default = bool(tag.get("id")) and tag.get("id") == source.tag.get("default")
        connect(source, target, has_condition=bool(tag.text_of("conditionExpression")), is_default=is_default)
    for node in by_id.values():
        if node.kind == "boundaryEvent":
            node.holder = named_by(node.tag, "attachedToRef")
            node.holder.boundaries.append(node)
        elif node.trigger == "link" and node.kind == "intermediateThrowEvent":
            connect(node, _other_end(node, list(by_id.values())))


def _element(tag: Tag, prefix: str) -> Element:
    return Element(step_name(prefix + (tag.get("id") or f"{tag.kind} {tag.at.line}")), tag.at)


def _read_node(tag: Tag, prefix: str) -> Node:
    definitions = [child for child in tag.children if child.kind.endswith(DEFINITION)]
    node = Node(tag, _element(tag, prefix), tag.kind, definitions[0] if definitions else None)
    if definitions[1:] or tag.find("eventDefinitionRef"):
        raise node.element.refusal("flowrig runs events with one definition of their own; split this one")
    if node.trigger not in _TRIGGERS.get(tag.kind, ("",)):
        raise node.element.refusal(f"flowrig cannot run a {node.trigger or 'plain'} {tag.kind}")
    if "false" in (tag.get("cancelActivity"), tag.get("isInterrupting")) and node.trigger != "compensate":
        message = "flowrig cannot run a non-interrupting event, whose branch may outlive its activity"
        raise node.element.refusal(message)
    return node


def _other_end(link: Node, nodes: list[Node]) -> Node:
    assert link.definition
    for node in nodes:
        is_link = node.kind == "intermediateCatchEvent" and node.trigger == "link"
        if is_link and node.definition and node.definition.get("name") == link.definition.get("name"):
            return node
    raise link.element.refusal("no link event catches this one; add one with the same name")


def _check(node: Node) -> None:
    """Refuse a node whose markers flowrig cannot run."""
    if node.tag.find("standardLoopCharacteristics"):
        raise node.element.refusal(
            "flowrig cannot run a loop marker; draw the loop with an exclusive gateway"
        )
    if node.loop and node.loop.text_of("completionCondition"):
        raise node.element.refusal("flowrig cannot end a multi-instance activity by its completionCondition")


def _attach_event_sub_processes(container: Node) -> None:
    """Redraw each interrupting event sub-process as what it equals: a boundary event on all other nodes."""
    handlers = [node for node in container.nodes if node.tag.get("triggeredByEvent") == "true"]
    if not handlers:
        return
    at, others = container.element.at, [node for node in container.nodes if node not in handlers]
    start = Node(Tag("startEvent", {}, at), container.element.part("start"), "startEvent")
    main = Node(Tag("mainFlow", {}, at), container.element.part("main flow"), "subProcess", nodes=others)
    connect(start, main)
    for handler in handlers:
        event = handler.starts()[0]
        if not event.trigger:
            raise event.element.refusal("an event sub-process needs a trigger; give its start event one")
        boundary = Node(event.tag, event.element, "boundaryEvent", event.definition)
        event.element, event.definition = event.element.part("caught"), None
        main.boundaries.append(boundary)
        connect(boundary, handler)
    container.nodes = [start, main, *main.boundaries, *handlers]
