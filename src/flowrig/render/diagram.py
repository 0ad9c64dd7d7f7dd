"""A scenario's flow as a graph: a box for each step, a frame for each block, an arrow for each route."""

from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Final

from markupsafe import Markup

from flowrig.render import markup
from flowrig.render.graph import Edge, GraphNode, draw_graph
from flowrig.render.markup import GREY, INK, OUTCOME_COLOURS
from flowrig.render.scenario_words import exits, source_words, step_words
from flowrig.scenario.routes import END, EXPIRE

if TYPE_CHECKING:
    from flowrig.scenario.model import Scenario

# Past these a diagram cannot be read, and the time to lay it out grows steeply.
_MOST_BOXES: Final = 60
_MOST_ARROWS: Final = 150
_WIDE_LINE, _NARROW_LINE = 44, 20
"""The letters on a line of a box, where there is room and where there is not."""
_LEAST_SCALE: Final = 0.72
"""Any smaller, the text cannot be read."""
_PHONE, _PAGE_MARGINS = 374, 32
_ENDINGS: Final = {END: "completed", EXPIRE: "expired"}


def flow_diagram(scenario: "Scenario", clients: Mapping[str, str]) -> Markup | None:
    """Return the diagram as HTML, or None if there is too much to draw.

    A page that is too narrow for it gets one with narrower boxes, and scrolls it if that is not enough.
    It is an image, because a notebook that is not trusted yet drops inline SVG.
    """
    if len(scenario.steps) + len(scenario.arrivals) > _MOST_BOXES:
        return None
    diagram = _Diagram(scenario, clients)
    if len(diagram.edges) > _MOST_ARROWS:
        return None
    wide = narrow = draw_graph(diagram.nodes, diagram.edges, _WIDE_LINE)
    source = Markup()
    if (least_width := wide.width * _LEAST_SCALE) > _PHONE:
        narrow = draw_graph(diagram.nodes, diagram.edges, _NARROW_LINE)
        source = Markup('<source media="(max-width: {:.0f}px)" srcset="{}" width="{:.0f}">').format(
            least_width + _PAGE_MARGINS, markup.data_url(narrow.svg, markup.SVG), narrow.width
        )
    image = markup.image(wide.svg, f"The steps: {', '.join(scenario.steps)}", wide.width)
    layout = Markup(
        '<div class="diagram" style="overflow-x:auto"><div style="min-width:{:.0f}px">'
        "<picture>{}{}</picture></div></div>"
    )
    return layout.format(narrow.width * _LEAST_SCALE, source, image)


class _Diagram:
    """The nodes and edges. A block is a frame with its own box at the top, and its join at the bottom."""

    def __init__(self, scenario: "Scenario", clients: Mapping[str, str]) -> None:
        self._scenario, self._flow, self._clients = scenario, scenario.flow, clients
        self.nodes: dict[Hashable, GraphNode] = {}
        self.edges: list[Edge] = []
        for name, source in zip(scenario.source_names, scenario.arrivals, strict=False):
            self.nodes["source", name] = GraphNode(name, [source_words(source)], is_terminal=True)
            self.edges.append(Edge(("source", name), scenario.entry_of(source)))
        for name in scenario.steps:
            self._add_step(name)
        for name in scenario.steps:
            for way in exits(scenario, name):
                self.edges.append(Edge(name, self._node_for(way.to, name), way.when, way.is_exceptional))

    def _add_step(self, name: str) -> None:
        step, blocks = self._flow.steps[name], self._flow.positions[name].blocks
        inside = blocks[-1] if blocks else None
        lines = [
            step_words(self._scenario, name, self._clients),
            *(f"callback {line}" for line in step.describe_callers()),
        ]
        if not (bodies := step.bodies()):
            colour = OUTCOME_COLOURS[step.ends_as] if step.ends_as else INK
            self.nodes[name] = GraphNode(name, lines, colour, is_terminal=bool(step.ends_as), inside=inside)
            return
        self.nodes[name] = GraphNode(inside=inside)
        self.nodes["split", name] = GraphNode(name, lines, INK, inside=name)
        self.edges += [Edge(("split", name), next(iter(body.steps)), label) for label, body in bodies.items()]

    def _node_for(self, place: str, origin: str) -> Hashable:
        """Return the node that a route from `origin` leads to, adding an ending when it is first needed."""
        blocks = self._flow.positions[origin].blocks
        if place == END and blocks:
            join = GraphNode(lines=[f"end of {blocks[-1]}"], colour=GREY, is_terminal=True, inside=blocks[-1])
            self.nodes.setdefault(("join", blocks[-1]), join)
            return "join", blocks[-1]
        if outcome := _ENDINGS.get(place):
            self.nodes.setdefault(
                ("ending", outcome), GraphNode(outcome, colour=OUTCOME_COLOURS[outcome], is_terminal=True)
            )
            return "ending", outcome
        return ("split", place) if place in blocks else place
