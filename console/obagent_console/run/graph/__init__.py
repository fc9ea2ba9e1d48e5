"""Reads a module's graph, and marks the path that one instance took through it."""

from itertools import pairwise, product
from typing import Any, Final

from obagent_console.reads.rows import Instance
from obagent_console.run.graph.layout import lay_out
from obagent_console.run.graph.shapes import END, START, Edge, Graph, Node
from obagent_console.run.messages import objects_at, text_at
from obagent_console.run.tree import Box

__all__ = ["Graph", "draw_graph", "is_middleware"]

# A larger graph is unreadable as a picture, and is shown as data.
MAX_NODES: Final = 80
MAX_EDGES: Final = 240
# LangChain makes a node of each of a middleware's hooks.
_HOOKS: Final = (".before_agent", ".before_model", ".after_model", ".after_agent")


def is_middleware(name: str) -> bool:
    return name.endswith(_HOOKS)


def draw_graph(declared: Any, titles: Any, box: Box | None = None) -> Graph | None:
    """None for what is no graph or too large to draw. With a `box`, its path is marked."""
    nodes = {}
    for node in objects_at(declared, "nodes"):
        key = text_at(node, "key")
        title = text_at(titles, key) or key
        nodes[key] = Node(key, title, text_at(node, "module_key"), text_at(node, "source"))
    edges = [
        Edge(
            text_at(edge, "from"),
            text_at(edge, "to"),
            conditional=bool(edge.get("conditional")),
            loop=bool(edge.get("loop")),
            title=text_at(edge, "label"),
        )
        for edge in objects_at(declared, "edges")
    ]
    for key in (key for edge in edges for key in (edge.source, edge.target)):
        nodes.setdefault(key, Node(key, key))
    if not 0 < len(nodes) <= MAX_NODES or len(edges) > MAX_EDGES:
        return None
    graph = Graph(nodes, edges, has_path=box is not None)
    if box:
        _leave_out_idle_middleware(graph, box)
    if not graph.nodes:
        return None
    lay_out(graph)
    if box:
        _mark_path(graph, box)
    return graph


def _leave_out_idle_middleware(graph: Graph, box: Box) -> None:
    """A hook that changes nothing is not recorded, so the path would break off at it."""
    rows = [child.row for child in box.children() if isinstance(child.row, Instance)]
    recorded = {name for row in rows for name in (row.graph_node, row.module_key) if name}
    for key, node in list(graph.nodes.items()):
        if not is_middleware(key) or recorded & {key, node.module_key}:
            continue
        del graph.nodes[key]
        graph.left_out.append(node.title)
        kept = {(e.source, e.target): e for e in graph.edges if key not in (e.source, e.target)}
        into = [edge for edge in graph.edges if edge.target == key != edge.source]
        out_of = [edge for edge in graph.edges if edge.source == key != edge.target]
        for first, second in product(into, out_of):
            if first.source != second.target:
                is_conditional = first.conditional or second.conditional
                bridge = Edge(
                    first.source, second.target, is_conditional, first.loop or second.loop, ""
                )
                kept.setdefault((bridge.source, bridge.target), bridge)
        graph.edges = list(kept.values())


def _mark_path(graph: Graph, box: Box) -> None:
    """A branch was taken if its ends ran in successive steps. A plain edge may wait to join."""
    by_module = {node.module_key: node for node in graph.nodes.values() if node.module_key}
    steps = [{START}]
    for step in box.steps:
        ran = set()
        for child in step:
            if isinstance(row := child.row, Instance):
                node = graph.nodes.get(row.graph_node) or by_module.get(row.module_key)
                if node:
                    node.runs.append(child)
                    ran.add(node.key)
        steps += [ran] if ran else []
    if box.status == "success" and len(steps) > 1:
        steps.append({END})
    earlier: set[str] = set()
    for before, after in pairwise(steps):
        earlier |= before
        for edge in graph.edges:
            sources = before if edge.conditional or edge.loop else earlier
            edge.taken |= edge.source in sources and edge.target in after
