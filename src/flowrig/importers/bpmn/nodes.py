"""The nodes of a process and the sequence flows between them."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Final

from flowrig.importers.bpmn.xml_tree import Tag
from flowrig.importers.builder import Element

WAITED_FOR: Final = ("timer", "message", "signal", "conditional")
THROWN: Final = ("error", "escalation")
DEFINITION: Final = "EventDefinition"
EXTENSIONS: Final = "extensionElements"

_DELEGATES: Final = ("camunda:class", "camunda:delegateExpression", "camunda:expression", "camunda:type")


@dataclass(eq=False)
class Node:
    """A task, a gateway, an event or a sub-process."""

    tag: Tag
    element: Element
    kind: str
    definition: Tag | None = None
    """An event's definition."""
    incoming: list["SequenceFlow"] = field(default_factory=list)
    outgoing: list["SequenceFlow"] = field(default_factory=list)
    boundaries: list["Node"] = field(default_factory=list)
    nodes: list["Node"] = field(default_factory=list)
    """The nodes in a process or a sub-process."""
    holder: "Node | None" = None
    """The activity of a boundary event, or the process or sub-process of a start event."""
    closes_a_fork: bool = False
    """Whether an inclusive gateway has branches to wait for."""
    same_job: list["Node"] = field(default_factory=list)
    """The nodes that follow it in one Camunda 7 job, up to the last call."""

    @property
    def zeebe_job(self) -> Tag | None:
        """The definition of the job that Zeebe makes for it."""
        return self.tag.find(EXTENSIONS, "zeebe:taskDefinition")

    @property
    def is_external(self) -> bool:
        """Whether Camunda 7 leaves it to an outside worker."""
        return any(tag.get("camunda:type") == "external" for tag in self._tags)

    @property
    def runs_in_engine(self) -> bool:
        """Whether Camunda 7 calls a delegate or a connector for it, within its own transaction."""
        has_code = any(
            any(map(tag.get, _DELEGATES)) or tag.find(EXTENSIONS, "camunda:connector") for tag in self._tags
        )
        return has_code and not (self.is_external or self.zeebe_job)

    @property
    def is_call(self) -> bool:
        """Whether it hands work to a worker or a service, and so becomes an endpoint step."""
        has_worker = bool(self.zeebe_job) or self.is_external
        return self.kind in ("serviceTask", "sendTask") or has_worker or self.runs_in_engine

    @property
    def _tags(self) -> list[Tag]:
        return [self.tag, self.definition] if self.definition else [self.tag]

    @property
    def trigger(self) -> str:
        """The kind of an event, such as `timer`. It is empty for a plain event and for any other node."""
        return self.definition.kind.removesuffix(DEFINITION) if self.definition else ""

    @property
    def loop(self) -> Tag | None:
        """The settings of a multi-instance activity."""
        return self.tag.find("multiInstanceLoopCharacteristics")

    @property
    def is_join(self) -> bool:
        """Whether it waits for a token on each of several flows."""
        return self.closes_a_fork or (self.kind == "parallelGateway" and len(self.incoming) > 1)

    @property
    def is_choice(self) -> bool:
        """Whether a token takes one of several flows from here, by conditions."""
        if self.kind.endswith("Gateway") and self.kind != "inclusiveGateway":
            return self.kind == "exclusiveGateway"
        return len(self.outgoing) == 2 and any(flow.is_default for flow in self.outgoing)

    @property
    def is_inclusive(self) -> bool:
        """Whether a token takes any number of several flows from here, by conditions."""
        has_conditions = any(flow.has_condition for flow in self.outgoing)
        is_conditional = self.kind == "inclusiveGateway" or (
            has_conditions and self.kind != "parallelGateway"
        )
        return self.is_fork and is_conditional

    @property
    def is_fork(self) -> bool:
        """Whether a token can go along several flows at once from here."""
        return len(self.outgoing) > 1 and not self.is_choice and self.kind != "eventBasedGateway"

    def starts(self) -> list["Node"]:
        """Return the start events in a process or a sub-process, with a plain one first."""
        if not (found := [node for node in self.nodes if node.kind == "startEvent"]):
            raise self.element.refusal("there is no start event in it; add one")
        return sorted(found, key=lambda node: bool(node.trigger))


@dataclass(frozen=True, eq=False)
class SequenceFlow:
    """An arrow between two nodes."""

    source: Node
    target: Node
    has_condition: bool = False
    is_default: bool = False


def connect(source: Node, target: Node, *, has_condition: bool = False, is_default: bool = False) -> None:
    """Add a sequence flow between two nodes."""
    flow = SequenceFlow(source, target, has_condition, is_default)
    source.outgoing.append(flow)
    target.incoming.append(flow)


def reached(starts: Iterable[Node], stops: Collection[Node] = ()) -> set[Node]:
    """Return these nodes and all that a token can reach from them, if it completes none of `stops`."""
    seen, pending = set(), list(starts)
    while pending:
        if (node := pending.pop()) not in seen:
            seen.add(node)
            pending += node.boundaries
            pending += [flow.target for flow in node.outgoing if node not in stops]
    return seen
