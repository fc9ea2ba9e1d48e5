"""Places a graph's nodes in layers from left to right, and routes its edges."""

import math
from collections import defaultdict
from functools import lru_cache
from itertools import pairwise
from typing import Final

import fast_sugiyama

from obagent_console.run.graph.shapes import NODE_HEIGHT, Edge, Graph, Node, Point

_ROW: Final = 50
_LANE: Final = 16
_CORNER: Final = 8
_MARGIN: Final = 8
_SIDE_MARGIN: Final = 20
# The unit in which the library gives its places.
_SPACING: Final = 100


def lay_out(graph: Graph) -> None:
    nodes = list(graph.nodes.values())
    index = {node.key: number for number, node in enumerate(nodes)}
    forward: dict[frozenset[int], tuple[int, int]] = {}
    for edge in graph.edges:
        ends = index[edge.source], index[edge.target]
        if edge.source != edge.target and not edge.loop:
            forward.setdefault(frozenset(ends), ends)
    places, routes = _layers(len(nodes), tuple(forward.values()))

    widths: dict[int, float] = defaultdict(float)
    for number, (layer, _) in places.items():
        widths[layer] = max(widths[layer], nodes[number].width if number < len(nodes) else 0)
    gap = 84 if any(edge.label for edge in graph.edges) else 40
    centres, right = {}, float(_SIDE_MARGIN)
    for layer in sorted(widths):
        centres[layer] = right + widths[layer] / 2
        right += widths[layer] + gap
    top = NODE_HEIGHT / 2 + (20 if any(e.source == e.target for e in graph.edges) else 10)
    points = {n: (centres[layer], top + row * _ROW) for n, (layer, row) in places.items()}
    for number, node in enumerate(nodes):
        node.x, node.y = points[number]
    graph.width = right - gap + _SIDE_MARGIN
    graph.height = max(y for _, y in points.values()) + NODE_HEIGHT / 2 + _MARGIN

    directed = {(edge.source, edge.target) for edge in graph.edges if not edge.loop}
    half_widths = {centres[layer]: width / 2 for layer, width in widths.items()}
    for edge in sorted(graph.edges, key=lambda edge: _reach(graph, edge)):
        source, target = graph.nodes[edge.source], graph.nodes[edge.target]
        if source is target:
            x, y = source.x, source.y - NODE_HEIGHT / 2
            edge.path, edge.middle = f"M{x + 8},{y} c6,-20 -22,-20 -16,-2", (x, y - 14)
            continue
        route = None if edge.loop else routes.get((index[edge.source], index[edge.target]))
        if route is None:
            graph.height += _LANE
            _trace_below(graph, edge, half_widths)
            continue
        stops = [(*points[number], widths[places[number][0]]) for number in route]
        _trace(edge, source, target, stops, is_two_way=(edge.target, edge.source) in directed)


def _reach(graph: Graph, edge: Edge) -> float:
    return abs(graph.nodes[edge.source].x - graph.nodes[edge.target].x)


def _trace_below(graph: Graph, edge: Edge, half_widths: dict[float, float]) -> None:
    """A back edge takes the lowest lane. Where a node is in its way down, it steps aside."""

    def to_lane(node: Node, side: int) -> list[Point]:
        if not any(other.x == node.x and other.y > node.y for other in graph.nodes.values()):
            return [(node.x + side * 4, node.y + NODE_HEIGHT / 2 + 2), (node.x + side * 4, lane)]
        x, y = node.x + side * (half_widths[node.x] + 16), node.y + 8
        return [(node.x + side * (node.width / 2 + 2), y), (x, y), (x, lane)]

    lane = graph.height - _MARGIN
    down, up = to_lane(graph.nodes[edge.source], 1), to_lane(graph.nodes[edge.target], -1)
    edge.middle = (down[-1][0] + up[-1][0]) / 2, lane
    edge.path = _rounded([*down, *reversed(up)])


def _rounded(corners: list[Point]) -> str:
    def near(corner: Point, towards: Point) -> str:
        share = min(_CORNER / (math.dist(corner, towards) or 1), 0.5)
        return ",".join(f"{a + (b - a) * share:.1f}" for a, b in zip(corner, towards, strict=True))

    bends = "".join(
        f"L{near(corner, before)}Q{near(corner, corner)} {near(corner, after)}"
        for before, corner, after in zip(corners, corners[1:], corners[2:], strict=False)
    )
    return f"M{near(corners[0], corners[0])}{bends}L{near(corners[-1], corners[-1])}"


def _trace(
    edge: Edge,
    source: Node,
    target: Node,
    stops: list[tuple[float, float, float]],
    is_two_way: bool,
) -> None:
    """Straight across each layer and curved between them, so that no edge runs through a node."""
    way = 1 if target.x > source.x else -1
    shift = -6 * way if is_two_way else 0
    path = f"M{source.x + way * source.width / 2:.1f},{source.y + shift:.1f}"
    for number, ((x1, y1, width1), (x2, y2, width2)) in enumerate(pairwise(stops)):
        start, end = x1 + way * width1 / 2, x2 - way * (width2 / 2 + 8)
        bend, y1, y2 = (start + end) / 2, y1 + shift, y2 + shift
        path += f"H{start:.1f}C{bend:.1f},{y1:.1f} {bend:.1f},{y2:.1f} {end:.1f},{y2:.1f}"
        if number == 0:
            edge.middle = bend + way * 6, (y1 + 2 * y2) / 3 + shift
    edge.path = f"{path}H{target.x - way * (target.width / 2 + 2):.1f}"


@lru_cache(maxsize=128)
def _layers(
    node_count: int, edges: tuple[tuple[int, int], ...]
) -> tuple[dict[int, tuple[int, float]], dict[tuple[int, int], list[int]]]:
    """The layer and row of each node, and each edge's route both ways. Higher numbers are bends."""
    places: dict[int, tuple[int, float]] = {}
    onward: dict[int, list[int]] = defaultdict(list)
    connected = {end for edge in edges for end in edge}
    first_row = 0.0
    components = fast_sugiyama.from_edges(list(edges), vertex_spacing=_SPACING) if edges else []
    for positions, _, _, links in components:
        names = {
            number: number if number in connected else node_count + len(places) + place
            for place, (number, _) in enumerate(positions)
        }
        levels = sorted({y for _, (_, y) in positions}, reverse=True)
        left = min(x for _, (x, _) in positions)
        for number, (x, y) in positions:
            places[names[number]] = levels.index(y), first_row + (x - left) / _SPACING
        for source, target in links or ():
            onward[names[source]].append(names[target])
        first_row = max(row for _, row in places.values()) + 1
    for place, number in enumerate(sorted(set(range(node_count)) - connected)):
        places[number] = place % 6, first_row + place // 6

    routes = {}
    for source in range(node_count):
        for target in onward[source]:
            route = [source, target]
            while route[-1] >= node_count:
                route.append(onward[route[-1]][0])
            routes[source, route[-1]], routes[route[-1], source] = route, route[::-1]
    return places, routes
