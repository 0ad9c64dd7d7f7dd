"""Compensation, where the drawing alone settles which activities have been completed.

A throw event is redrawn as a fork into the handlers of those activities, and a join.
"""

from dataclasses import replace

from flowrig.importers.bpmn.nodes import Node, connect, reached


def redraw_compensation(container: Node) -> None:
    """Put the handlers behind each event that throws compensation, or refuse the event."""
    throws = [
        node for node in container.nodes if node.trigger == "compensate" and node.kind != "boundaryEvent"
    ]
    to_undo = {throw: _completed_before(throw, container, throws) for throw in throws}
    for throw, activities in to_undo.items():
        done = replace(throw, element=throw.element.part("done"), definition=None, incoming=[])
        join = Node(throw.tag, throw.element.part("join"), "parallelGateway")
        throw.kind, throw.definition, throw.outgoing = "intermediateThrowEvent", None, []
        handlers = [_handler_of(activity, container) for activity in activities]
        if len(handlers) > 1 and any(handler.runs_in_engine for handler in handlers):
            raise throw.element.refusal("flowrig cannot tell in which order Camunda 7 runs these handlers")
        for handler in handlers:
            if handler.incoming:  # another throw event has the step of this name
                handler = replace(
                    handler, element=handler.element.part(throw.element.name[:40]), incoming=[], outgoing=[]
                )
            connect(throw, handler)
            connect(handler, join)
        connect(join if handlers else throw, done)


def _completed_before(throw: Node, container: Node, throws: list[Node]) -> list[Node]:
    """Return the activities that a throw event compensates, which must be the same on every way to it."""
    assert throw.definition
    own = {event.tag for node in container.nodes for event in node.boundaries}
    events = (tag for tag in container.tag.walk() if tag.kind == "boundaryEvent")
    is_nested = any(tag.find("compensateEventDefinition") and tag not in own for tag in events)
    has_fork = any(node.is_fork for node in container.nodes)
    if is_nested or has_fork or container.tag.get("triggeredByEvent") == "true":
        raise throw.element.refusal(
            "flowrig cannot run compensation across sub-processes or parallel branches"
        )
    completed = []
    for activity in container.nodes:
        is_meant = throw.definition.get("activityRef") in ("", activity.tag.get("id"))
        later = reached(flow.target for flow in activity.outgoing)
        if not (
            is_meant and throw in later and any(each.trigger == "compensate" for each in activity.boundaries)
        ):
            continue
        is_repeated = activity in later or activity.loop
        is_undone = any(
            throw in reached(flow.target for flow in each.outgoing) for each in later & set(throws)
        )
        if is_repeated or is_undone or throw in reached(container.starts(), stops=[activity]):
            message = f"how often {activity.element.name} is compensated depends on the way here"
            raise throw.element.refusal(f"{message}; give each way its own throw event")
        completed.append(activity)
    return completed


def _handler_of(activity: Node, container: Node) -> Node:
    event = next(each for each in activity.boundaries if each.trigger == "compensate")
    links = (tag for tag in container.tag.all("association") if tag.get("sourceRef") == event.tag.get("id"))
    targets = {tag.get("targetRef") for tag in links}
    for node in container.nodes:
        if node.tag.get("id") in targets:
            return node
    raise event.element.refusal("no activity is associated with this event; add its handler")
