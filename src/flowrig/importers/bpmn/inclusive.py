"""Inclusive gateways, at which a token takes any number of the flows.

The scenario gives the share of each combination. A token first closes the gate of every flow that its
combination leaves out, by using up that gate's one visit. It then forks into all of them.
"""

from typing import Any, Final

from flowrig.importers.bpmn.nodes import Node, SequenceFlow, reached
from flowrig.importers.builder import END, Body, Builder, Element, Question, instant
from flowrig.importers.questions import as_route, even_shares

_AND: Final = " + "


def mark_inclusive_joins(nodes: list[Node]) -> None:
    """Tell each inclusive gateway whether it joins the branches of a fork, or only merges alternatives."""
    gateways = [node for node in nodes if node.kind == "inclusiveGateway" and len(node.incoming) > 1]
    for fork in (node for node in nodes if gateways and node.is_fork):
        branches = [_flows_from(flow) for flow in fork.outgoing]
        for gateway in gateways:
            ways_in = {frozenset(each.intersection(gateway.incoming)) for each in branches} - {frozenset()}
            gateway.closes_a_fork |= len(ways_in) > 1


def _flows_from(first: SequenceFlow) -> set[SequenceFlow]:
    """Return every flow that a token can take from one flow of a fork, until it comes to that fork again."""
    passed = reached([first.target], stops=[first.source]) - {first.source}
    return {first, *(flow for node in passed for flow in node.outgoing)}


def gate_of(split: Node, flow: SequenceFlow) -> Element:
    """Return the first step of a flow's branch."""
    return split.element.part(f"gate {split.outgoing.index(flow) + 1}")


def gate(route: str, block: Element) -> dict[str, Any]:
    """Return the settings of a gate, which ends its branch if it has been closed in this visit to `block`."""
    return instant(route) | {"max_visits": 1, "visits_counted": {"per": block.name}, "on_max_visits": END}


def add_choice(builder: Builder, split: Node, body: Body, block: Element, fork: Element) -> None:
    """Add the steps in `block` that draw a token's combination of flows, and lead it to the `fork`."""
    choice = split.element.part("choice")
    settings = builder.add(body, choice, instant(fork.name))
    question = Question(
        split.element, "next", _guess(split), "the share of tokens for each combination of ways"
    )
    shares = builder.ask(question, used_at=(choice, "next"))
    if not isinstance(shares := {shares: "100%"} if isinstance(shares, str) else shares, dict):
        builder.mistake(split.element, "next", "write each combination's share, like {a: 70%, a + b: 30%}")
        return
    routes = []
    for number, (combination, share) in enumerate(shares.items(), start=1):
        taken, route = _flows_in(builder, split, combination), fork.name
        for flow in (flow for flow in split.outgoing if flow not in taken):
            closed = gate_of(split, flow)
            count = {"max_visits": 1, "visits_counted": {"per": block.name, "with": closed.name}}
            builder.add(body, closing := closed.part(f"closed {number}"), instant(route) | count)
            route = closing.name
        routes.append((route, share))
    settings["next"] = as_route(builder, split.element, "next", routes)


def _name(flow: SequenceFlow) -> str:
    return flow.target.element.name


def _always_taken(split: Node) -> list[SequenceFlow]:
    """Return the flows without a condition. In a drawing that has no conditions, any flow may be left out."""
    if not any(flow.has_condition for flow in split.outgoing):
        return []
    return [flow for flow in split.outgoing if not (flow.has_condition or flow.is_default)]


def _guess(split: Node) -> dict[str, str]:
    """Return even shares for each optional flow alone, and for all but the default flow together."""
    always = _always_taken(split)
    combinations = [[*always, flow] for flow in split.outgoing if flow not in always]
    combinations.append([flow for flow in split.outgoing if not flow.is_default])
    return even_shares(dict.fromkeys(_AND.join(sorted(map(_name, each))) for each in combinations))


def _flows_in(builder: Builder, split: Node, combination: str) -> list[SequenceFlow]:
    names = [name.strip() for name in combination.split("+")]
    flows = [flow for flow in split.outgoing if _name(flow) in names]
    builder.check_ways(split.element, names, list(map(_name, split.outgoing)))
    for flow in (flow for flow in _always_taken(split) if flow not in flows):
        message = f"the flow to {_name(flow)} has no condition, so add it to every combination"
        builder.mistake(split.element, "next", message)
    return flows
