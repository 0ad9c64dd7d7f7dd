"""Boxes, frames and arrows as SVG. graphlay places them, and the browser's own fonts draw the text."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Final, NamedTuple

import graphlay
from markupsafe import Markup
from rich.cells import cell_len

from flowrig.render.markup import GREY, INK, joined
from flowrig.render.widths import fitted, wrapped_lines

# Pixels. No font is at hand to measure, so a letter is taken to be as wide as in a wide sans-serif font.
_LETTER, _BOLD_LETTER, _LINE, _PADDING, _MARGIN = 6.3, 7.4, 15, 9, 8
_LONGEST_TEXT: Final = 132
_LAYOUT: Final = {
    "direction": "topbottom",
    "spacing": {"layer_gap": 34, "node_gap": 28, "compound_padding": 14, "edge_label_margin": 10},
}
_SVG: Final = Markup(
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="{left:.0f} {top:.0f} {width:.0f} {height:.0f}"'
    ' width="{width:.0f}" height="{height:.0f}" font-family="Helvetica,Arial,sans-serif" font-size="11.5"'
    ' fill="{ink}"><marker id="tip" markerWidth="8" markerHeight="8" refX="8" refY="4" orient="auto">'
    '<path d="M0 0L8 4L0 8z"/></marker>'
    '<rect x="{left:.0f}" y="{top:.0f}" width="100%" height="100%" fill="#fff"/>{parts}</svg>'
)


@dataclass(frozen=True)
class GraphNode:
    """A box with a bold title and lines of text. A node that holds others is a frame without text."""

    title: str = ""
    lines: Sequence[str] = ()
    colour: str = GREY
    is_terminal: bool = False
    """Whether it is drawn round and tinted, as the place where something begins or ends."""
    inside: Hashable = None
    """The key of the frame that holds it, which must come before it among the nodes."""


class Edge(NamedTuple):
    """An arrow between two nodes, given by their keys."""

    source: Hashable
    target: Hashable
    label: str = ""
    is_exceptional: bool = False
    """Whether it is dashed, and gives way to the other arrows in staying straight."""


class Drawing(NamedTuple):
    """A graph as SVG, and its width in pixels."""

    svg: bytes
    width: float


class _Text(NamedTuple):
    title: list[str]
    lines: list[str]

    @property
    def width(self) -> float:
        widths = [_BOLD_LETTER * cell_len(line) for line in self.title]
        return max([0, *widths, *(_LETTER * cell_len(line) for line in self.lines)])

    @property
    def height(self) -> float:
        return _LINE * (len(self.title) + len(self.lines))

    def centred_on(self, x: float, y: float) -> Markup:
        layout = Markup('<text x="{:.0f}" y="{:.0f}" text-anchor="middle" font-weight="{}">{}</text>')
        rows = [*(("bold", line) for line in self.title), *(("normal", line) for line in self.lines)]
        baseline = y - self.height / 2 + 11.5
        return joined(layout.format(x, baseline + _LINE * at, *row) for at, row in enumerate(rows))


def draw_graph(nodes: Mapping[Hashable, GraphNode], edges: Sequence[Edge], room: int) -> Drawing:
    """Return the graph laid out from top to bottom. `room` is the most letters on a line of a box."""
    texts = [_Text(_wrapped([node.title], room), _wrapped(node.lines, room)) for node in nodes.values()]
    labels = [_Text([], _wrapped([edge.label], room * 3 // 5)) for edge in edges]
    graph, positions = graphlay.Graph(), {key: at for at, key in enumerate(nodes)}
    for node, text in zip(nodes.values(), texts, strict=True):
        width, height = max(text.width + 2 * _PADDING, 72), text.height + _PADDING
        graph.node(width=width, height=height, parent=positions.get(node.inside))
    for edge, label in zip(edges, labels, strict=True):
        size = {"width": label.width + 4, "height": label.height} if label.lines else None
        weight = 1 if edge.is_exceptional else 4
        graph.edge(positions[edge.source], positions[edge.target], weight=weight, label_size=size)
    layout = graphlay.layout(graph, options=_LAYOUT)
    labelled = [(label, route["label_anchor"]) for label, route in zip(labels, layout.edges, strict=True)]
    labelled = [(label, anchor) for label, anchor in labelled if label.lines]
    parts = [
        *map(_box, nodes.values(), texts, layout.nodes),
        *map(_arrow, edges, layout.edges),
        *(_label(label, **anchor) for label, anchor in labelled),
    ]
    corners = [(corner["x"], corner["y"]) for corner in layout.bounds.values()]
    corners += [
        (anchor["x"] + side * label.width / 2, anchor["y"] + side * label.height / 2)
        for label, anchor in labelled
        for side in (-1, 1)
    ]
    (left, right), (top, bottom) = (
        (min(axis) - _MARGIN, max(axis) + _MARGIN) for axis in zip(*corners, strict=True)
    )
    svg = _SVG.format(
        left=left, top=top, width=right - left, height=bottom - top, ink=INK, parts=joined(parts)
    )
    return Drawing(svg.encode(), right - left)


def _wrapped(lines: Sequence[str], room: int) -> list[str]:
    # XML cannot hold every character.
    printable = ("".join(letter if letter.isprintable() else " " for letter in line) for line in lines)
    return [part for line in printable for part in wrapped_lines(fitted(line, _LONGEST_TEXT), room)]


def _box(node: GraphNode, text: _Text, place: Mapping[str, Any]) -> Markup:
    (x, y), (width, height) = place["center"].values(), place["size"].values()
    layout = Markup(
        '<rect x="{:.0f}" y="{:.0f}" width="{:.0f}" height="{:.0f}" rx="{}" fill="{}" fill-opacity="{}"'
        ' stroke="{}"/>'
    )
    radius, fill, opacity = (12, node.colour, 0.2) if node.is_terminal else (4, "#fff", 1)
    if not text.height:
        fill, opacity = node.colour, 0.08
    box = layout.format(x - width / 2, y - height / 2, width, height, radius, fill, opacity, node.colour)
    return box + text.centred_on(x, y)


def _arrow(edge: Edge, route: Mapping[str, Any]) -> Markup:
    layout = Markup(
        # The white line under it shows which of two arrows passes over the other where they cross.
        '<polyline points="{0}" fill="none" stroke="#fff" stroke-width="5"/>'
        '<polyline points="{0}" fill="none" stroke="{1}" stroke-dasharray="{2}" marker-end="url(#tip)"/>'
    )
    points = " ".join(f"{point['x']:.0f},{point['y']:.0f}" for point in route["points"])
    return layout.format(points, INK, "4 3" if edge.is_exceptional else "none")


def _label(text: _Text, x: float, y: float) -> Markup:
    """Draw a label on a white patch, so that it stays legible where it lies on its arrow."""
    layout = Markup('<rect x="{:.0f}" y="{:.0f}" width="{:.0f}" height="{}" fill="#fff" fill-opacity=".85"/>')
    return layout.format(x - text.width / 2, y - text.height / 2, text.width, text.height) + text.centred_on(
        x, y
    )
