"""Turns the free-form graph of a process into nested blocks.

Within one branch a route may lead anywhere, so choices and loops need no structure. A fork becomes a
`parallel` block, whose branches are followed until they end or come to a join.
"""

from collections import Counter, deque
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Final

from flowrig.core.errors import Problem, ScenarioError, quote
from flowrig.importers.bpmn.catching import Catcher, catchers_of, first_catcher, thrown_names
from flowrig.importers.bpmn.graph import read_process
from flowrig.importers.bpmn.inclusive import add_choice, gate, gate_of
from flowrig.importers.bpmn.nodes import THROWN, WAITED_FOR, Node, SequenceFlow
from flowrig.importers.bpmn.retries import add_job_retries
from flowrig.importers.bpmn.steps import add_task, add_wait
from flowrig.importers.bpmn.timers import literal, timer_duration
from flowrig.importers.bpmn.xml_tree import Tag
from flowrig.importers.builder import END, Body, Builder, Element, enclosure, instant
from flowrig.importers.questions import ask_choice, ask_count

_DEEPEST: Final = 8
_NO_JOIN: Final[frozenset[SequenceFlow]] = frozenset()


@dataclass(frozen=True)
class _Scope:
    """A process or a sub-process, as seen from a node in it."""

    body: Body
    catchers: list[Catcher] = field(default_factory=list)
    """The boundary events around it, from the innermost."""
    ends_token: bool = True
    """Whether the token ends when this scope does."""
    callers: tuple[str, ...] = ()
    """The IDs of the processes that are open around it."""


@dataclass(eq=False)
class _Branch:
    """One token's way through a scope, or through one branch of a fork."""

    scope: _Scope
    body: Body
    depth: int
    pending: deque[Node] = field(default_factory=deque)
    exits: set[frozenset[SequenceFlow]] = field(default_factory=set)
    """Each way in which it can end, as the flows into a join that then hold a token."""

    @property
    def ends_token(self) -> bool:
        """Whether the token ends when this branch does."""
        return self.scope.ends_token and self.body is self.scope.body

    def nested(self) -> "_Branch":
        return _Branch(self.scope, {}, self.depth + 1)


def import_processes(definitions: Tag, builder: Builder, called_files: Mapping[str, Tag]) -> None:
    """Add the steps of every process in a BPMN file to a builder, or raise ScenarioError.

    `called_files` has the file that the scenario names for a call activity, by the name of its step.
    """
    processes = [each for each in definitions.all("process") if each.find("startEvent")]
    if definitions.kind != "definitions" or not processes:
        raise ScenarioError(
            Problem("there is no BPMN 2.0 process with a start event in it", None, *definitions.at)
        )
    builder.outcome_of_a_caught_error = "cancelled"  # a BPMN error is a refusal that the process foresees
    importer = _Importer(definitions, builder, called_files)
    called = {
        _called_id(tag) for process in processes for tag in process.walk() if tag.kind == "callActivity"
    }
    roots = [each for each in processes if each.get("id") not in called] or processes
    executable = [each for each in roots if each.get("isExecutable") != "false"] or roots
    for process in dict.fromkeys([*executable, *roots]):
        container = read_process(process)
        builder.ends.append([])
        _check_signals(process)
        importer.fill(container, _Scope(builder.top_level, callers=(process.get("id"),)), depth=0)
        if process in executable:
            builder.starts += [node.element.name for node in container.starts()]
        else:
            builder.ends.pop()


def _called_id(call: Tag) -> str:
    called = call.find("extensionElements", "zeebe:calledElement")
    return called.get("processId") if called else call.get("calledElement")


def _check_signals(process: Tag) -> None:
    events = [tag for tag in process.walk() if tag.find("signalEventDefinition")]
    signals = {tag: tag.all("signalEventDefinition")[0].get("signalRef") for tag in events}
    thrown = {signal for tag, signal in signals.items() if tag.kind in ("intermediateThrowEvent", "endEvent")}
    for tag, signal in signals.items():
        if signal in thrown and tag.kind not in ("intermediateThrowEvent", "endEvent"):
            raise Element(tag.get("id"), tag.at).refusal(
                "flowrig cannot send a signal from one token to others"
            )


def _racing(node: Node) -> list[Node]:
    return [event for event in node.boundaries if event.trigger in WAITED_FOR]


def _needs_guard(node: Node) -> bool:
    """Return whether an activity needs a block around it for its timer and message boundary events."""
    triggers = [event.trigger for event in _racing(node)]
    has_deadline = node.kind in ("receiveTask", "subProcess") and not node.loop
    return bool(triggers) and not (has_deadline and triggers == ["timer"])


def _entry(node: Node) -> str:
    """Return the outermost of the steps that stand for a node."""
    if node.same_job:
        return node.element.part("job").name
    if _needs_guard(node):
        return node.element.part("with events").name
    return node.element.part("instances").name if node.loop else node.element.name


class _Importer:
    def __init__(self, definitions: Tag, builder: Builder, called_files: Mapping[str, Tag]) -> None:
        roots = (definitions, *called_files.values())
        self._definitions = {root.at.file: {tag.get("id"): tag for tag in root.children} for root in roots}
        self._called_files = called_files
        self._builder = builder
        self._homes: dict[Node, Body] = {}
        self._uses: Counter[Node] = Counter()
        self._inlined: set[Tag] = set()

    def fill(self, container: Node, scope: _Scope, depth: int) -> None:
        """Add the steps for the nodes of a process or a sub-process."""
        branch = _Branch(scope, scope.body, depth)
        others = sorted(container.nodes, key=lambda node: bool(node.incoming))  # no token comes to these
        for node in (*container.starts(), *others):
            if node.kind != "boundaryEvent" and node not in self._homes:
                self._reach(node, branch)
                self._follow(branch)
        for flows in filter(None, branch.exits):
            join = _join_of(flows)
            problem = (
                "flowrig cannot run this join" if join.closes_a_fork else "this join would wait for ever"
            )
            raise join.element.refusal(f"{problem}, since no fork fills all its flows")

    def _follow(self, branch: _Branch) -> None:
        while branch.pending:
            self._add_node(branch.pending.popleft(), branch)

    def _reach(self, node: Node, branch: _Branch) -> str:
        """Return the route to a node, which thereby becomes part of a branch."""
        if node not in self._homes:
            self._homes[node] = branch.body
            branch.pending.append(node)
        elif self._homes[node] is not branch.body:
            if node.kind != "endEvent":
                advice = "join the branches with a parallel gateway first"
                raise node.element.refusal(f"tokens come here from different parallel branches; {advice}")
            self._uses[node] += 1  # an end event is the one node that each branch can have a copy of
            return self._reach(replace(node, element=node.element.part(str(self._uses[node] + 1))), branch)
        return _entry(node)

    def _take(self, flow: SequenceFlow, branch: _Branch) -> str:
        if flow.target.is_join:
            branch.exits.add(frozenset({flow}))
            return END
        return self._reach(flow.target, branch)

    def _onward(self, node: Node, branch: _Branch) -> Any:
        """Return the route from a node that has done its work."""
        if node.kind == "endEvent" or not node.outgoing:
            branch.exits.add(_NO_JOIN)
            is_last = (
                branch.ends_token
                and node.tag.kind != "mainFlow"
                and node.tag.get("isForCompensation") != "true"
            )
            return self._builder.end_after(node.element) if is_last else END
        if len(node.outgoing) == 1:
            return self._take(node.outgoing[0], branch)
        if node.is_choice:
            ways = {flow.target.element.name: self._take(flow, branch) for flow in node.outgoing}
            return ask_choice(self._builder, node.element, ways)
        fork = node.element.part("fork")
        if not node.is_inclusive:
            self._fork(node, fork, branch, branch.body)
            return fork.name
        inner: Body = {}
        self._builder.add(branch.body, block := _ways_of(node), enclosure(inner, END))
        add_choice(self._builder, node, inner, block, fork)
        self._fork(node, fork, branch, inner)
        return block.name

    def _add_node(self, node: Node, branch: _Branch) -> None:
        if node.kind == "parallelGateway" and node.is_fork:
            self._fork(node, node.element, branch, branch.body)
        elif node.kind == "eventBasedGateway":
            self._race(node, branch)
        elif node.kind == "endEvent" and not node.is_call:
            self._end(node, branch)
        elif node.same_job:
            self._job(node, branch)
        else:
            branch.body[_entry(node)] = {}  # holds its place, in case it is the first of its branch
            self._activity(node, branch, self._escalation(node, branch) or self._onward(node, branch))

    def _job(self, first: Node, branch: _Branch) -> None:
        """Add the calls of one Camunda 7 job, in a block within which any failure begins them again."""
        _deeper(first, branch.depth)
        nodes, name = [first, *first.same_job], first.element.part("job")
        body: Body = {node.element.name: {} for node in nodes}  # holds their places, before the retries
        block = self._builder.add(branch.body, name, enclosure(body, END))
        self._homes |= dict.fromkeys(first.same_job, body)
        rollback = add_job_retries(self._builder, first, body, name)
        for node, route in zip(nodes, [*(each.element.name for each in first.same_job), END], strict=True):
            add_task(self._builder, node, body, route, self._catchers(node, branch), rollback)
        block["next"] = self._onward(nodes[-1], branch)

    def _catchers(self, node: Node, branch: _Branch) -> list[Catcher]:
        """Return what catches an activity's errors, and make its own such events part of the branch."""
        for event in (each for each in node.boundaries if each.trigger in THROWN):
            self._builder.failures.add(self._reach(event, branch))
        return [*catchers_of(node, self._definitions[node.tag.at.file]), *branch.scope.catchers]

    def _escalation(self, node: Node, branch: _Branch) -> str | None:
        """Return the boundary event that catches what an event throws, if there is one."""
        if node.trigger not in THROWN or node.kind not in ("endEvent", "intermediateThrowEvent"):
            return None
        names = thrown_names(node, self._definitions[node.tag.at.file])
        self._builder.raised.update(names)
        if (
            names
            and names[0].startswith(("=", "${", "#{"))
            and any(each.names for each in branch.scope.catchers)
        ):
            raise node.element.refusal("its code is an expression, so flowrig cannot tell what catches it")
        return first_catcher(branch.scope.catchers, names[0] if names else "", node.trigger)

    def _end(self, node: Node, branch: _Branch) -> None:
        builder, scope = self._builder, branch.scope
        if caught := self._escalation(node, branch):
            builder.add(branch.body, node.element, instant(caught))
        elif node.trigger == "error":
            builder.remarks["An error that nothing catches ends the token as errored"].append(
                node.element.name
            )
            builder.add(branch.body, node.element, {"type": "end", "outcome": "errored"}, ["outcome"])
        elif branch.ends_token or (scope.ends_token and node.trigger == "terminate"):
            builder.add_end(branch.body, node.element)
        elif node.trigger == "terminate" and branch.body is not scope.body:
            terminated = node.element.part("terminates")
            builder.add(branch.body, node.element, instant(terminated.name))
            builder.add(scope.body, terminated, instant(END))
        else:
            builder.add(branch.body, node.element, instant(self._onward(node, branch)))

    def _activity(self, node: Node, branch: _Branch, route: Any) -> None:
        """Add a task, an event or a sub-process, inside a block for its instances and one for its events."""
        builder, body, depth = self._builder, branch.body, branch.depth
        catchers = self._catchers(node, branch)
        if _needs_guard(node):
            inner: Body = {}
            guard = enclosure(inner, route)
            builder.add(body, node.element.part("with events"), guard)
            self._guard(node, node.element.part("with events"), guard, branch)
            body, route, depth = inner, END, depth + 1
        if node.loop:
            loop = builder.add(body, node.element.part("instances"), self._instances(node, node.loop, route))
            body, route, depth = loop["steps"], END, depth + 1
        contents, callers = self._contents(node, branch.scope)
        if contents is None:
            step = add_task(builder, node, body, route, catchers)
        else:
            step = builder.add(body, node.element, enclosure(inner := {}, route))
            ends_token = node.tag.kind == "mainFlow" and branch.scope.ends_token
            self.fill(contents, _Scope(inner, catchers, ends_token, callers), _deeper(node, depth))
        if not _needs_guard(node):
            self._guard(node, node.element, step, branch)

    def _contents(self, node: Node, scope: _Scope) -> tuple[Node | None, tuple[str, ...]]:
        """Return the sub-process or called process that a node runs, and the processes then open."""
        if node.kind == "subProcess" and node.nodes:
            return node, scope.callers
        if node.kind != "callActivity":
            return None, scope.callers
        elsewhere = (
            self._called_files[node.element.name] if self._builder.given(node.element, "process") else None
        )
        process = self._definitions[(elsewhere or node.tag).at.file].get(called := _called_id(node.tag))
        if process is None or process.kind != "process":
            if elsewhere:
                raise node.element.refusal(
                    f"it calls {quote(called)}, and {elsewhere.at.file} has no such process"
                )
            return None, scope.callers
        if process.get("id") in scope.callers:
            raise node.element.refusal("flowrig cannot run a process that calls itself")
        prefix = f"{node.element.name} " if elsewhere or process in self._inlined else ""
        self._inlined.add(process)
        _check_signals(process)
        return read_process(process, prefix), (*scope.callers, process.get("id"))

    def _instances(self, node: Node, loop: Tag, route: Any) -> dict[str, Any]:
        said, is_sequential = self._builder.said[node.element.name], loop.get("isSequential") == "true"
        said["isSequential"] = str(is_sequential).lower()
        if (count := literal(loop.text_of("loopCardinality")).strip("$#{}")).isdecimal():
            said["loopCardinality"] = count
        else:
            count = ask_count(self._builder, node.element, node.element.part("instances"), "instances")
        settings = {"type": "for_each", "count": count, "steps": {}, "next": route}
        return settings | ({"concurrency": 1} if is_sequential else {})

    def _guard(self, node: Node, holder: Element, step: dict[str, Any], branch: _Branch) -> None:
        """Give a step the first timer on an activity as its deadline, and a branch for each other event."""
        for event in _racing(node):
            if event.trigger == "timer" and "deadline" not in step:
                step["deadline"] = timer_duration(self._builder, event, (holder, "deadline"))
                step["on_deadline"] = self._reach(event, branch)
            else:
                step["wait_for"], waiting = "first", step["branches"].setdefault(event.element.name, {})
                add_wait(self._builder, event, waiting, self._out_of_race(event, branch), chance="10%")

    def _race(self, gateway: Node, branch: _Branch) -> None:
        """Add an event-based gateway, which waits for all its events and goes on from the first."""
        block: dict[str, Any] = {"type": "parallel", "wait_for": "first", "branches": {}, "next": END}
        self._builder.add(branch.body, gateway.element, block)
        for event in (flow.target for flow in gateway.outgoing):
            is_wait = event.kind in ("receiveTask", "intermediateCatchEvent")
            if not is_wait or event.boundaries or len(event.incoming) > 1:
                raise event.element.refusal(
                    "only a wait with no other flow in can follow an event-based gateway"
                )
            waiting = block["branches"].setdefault(event.element.name, {})
            self._homes[event] = waiting
            add_wait(self._builder, event, waiting, self._out_of_race(event, branch))

    def _out_of_race(self, event: Node, branch: _Branch) -> str:
        """Return the route from an event inside a block, where `end` would end only its own branch."""
        if isinstance(route := self._onward(event, branch), str) and route != END:
            return route
        self._builder.add(branch.body, event.element.part("occurred"), instant(route))
        return event.element.part("occurred").name

    def _fork(self, node: Node, name: Element, branch: _Branch, body: Body) -> None:
        """Add the block for a node with several flows out to a body, and go on from its join."""
        depth = _deeper(node, branch.depth + node.is_inclusive)
        block = self._builder.add(body, name, {"type": "parallel"})
        strands = [self._strand(node, flow, _Branch(branch.scope, {}, depth)) for flow in node.outgoing]
        if node.is_inclusive:
            _check_inclusive(node, strands)
        while (join := _complete_join(strands, node)) and not all(_goes_to(each, join) for each in strands):
            merged, joined = branch.nested(), [each for each in strands if _goes_to(each, join)]
            settings = _parallel(joined) | {"next": self._reach(join, merged)}
            self._builder.add(merged.body, join.element.part("branches"), settings)
            self._follow(merged)
            strands = [merged, *(each for each in strands if each not in joined)]
        block |= _parallel(strands) | {"next": self._reach(join, branch) if join else END}
        if join or not all(each.exits for each in strands):
            return
        exits = [next(iter(each.exits)) for each in strands]
        waiting = frozenset().union(*exits)
        if waiting and (_NO_JOIN in exits or len({flow.target for flow in waiting}) > 1):
            message = "its branches cross those of another fork; close each fork with a join of its own"
            raise node.element.refusal(message)
        branch.exits.add(waiting)

    def _strand(self, fork: Node, flow: SequenceFlow, strand: _Branch) -> _Branch:
        route = self._take(flow, strand)
        if fork.is_inclusive:
            self._builder.add(strand.body, gate_of(fork, flow), gate(route, _ways_of(fork)))
        elif route == END:
            self._builder.add(
                strand.body, fork.element.part(f"flow {fork.outgoing.index(flow) + 1}"), instant(END)
            )
        self._follow(strand)
        return strand


def _ways_of(split: Node) -> Element:
    """Return the block around the choice and the branches of an inclusive split."""
    return split.element.part("ways")


def _check_inclusive(split: Node, strands: list[_Branch]) -> None:
    """Refuse an inclusive split unless all its branches, or none, end at one inclusive gateway."""
    joins = {flow.target for each in strands for flows in each.exits for flow in flows}
    for join in joins:
        if not (join.closes_a_fork and len(joins) == 1 and all(_goes_to(each, join) for each in strands)):
            advice = "lead all of them to one inclusive gateway"
            raise split.element.refusal(f"only some of its branches may be taken, so {advice}")


def _deeper(node: Node, depth: int) -> int:
    if depth >= _DEEPEST:
        raise node.element.refusal(f"forks and sub-processes are nested more than {_DEEPEST} deep")
    return depth + 1


def _parallel(strands: list[_Branch]) -> dict[str, Any]:
    return {"type": "parallel", "branches": {next(iter(each.body)): each.body for each in strands}}


def _join_of(flows: frozenset[SequenceFlow]) -> Node:
    return min((flow.target for flow in flows), key=lambda join: join.element.at)


def _goes_to(strand: _Branch, join: Node) -> bool:
    """Return whether a branch comes to a join."""
    return any(flows and _join_of(flows) is join for flows in strand.exits)


def _complete_join(strands: list[_Branch], fork: Node) -> Node | None:
    """Return a join that these branches give a token on every flow, if there is one."""
    for strand in (each for each in strands if len(each.exits) > 1):
        join = _join_of(frozenset().union(*strand.exits))
        raise join.element.refusal(
            f"a branch of {fork.element.name} can miss its flow in; give each branch one flow into it"
        )
    filled = frozenset().union(*(flows for each in strands for flows in each.exits))
    joins = sorted({flow.target for flow in filled}, key=lambda join: join.element.at)
    return next((join for join in joins if filled.issuperset(join.incoming)), None)
