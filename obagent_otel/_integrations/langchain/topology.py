"""A compiled graph's nodes and edges, as a module's structure holds them."""

import ast
from contextlib import suppress
from typing import Any, Final
from weakref import WeakKeyDictionary

from obagent_otel._core.frames import KEY_ATTRIBUTE
from obagent_otel._core.sources import code_of, parse, source_of

START_KEY: Final = "__start__"
END_KEY: Final = "__end__"

_known: WeakKeyDictionary[Any, dict[str, Any]] = WeakKeyDictionary()


def topology_of(graph: Any) -> dict[str, Any]:
    """`nodes` and `edges`. The result is shared, so copy it before changing it."""
    # Copies of one graph, as `with_config` makes them, share its builder.
    owner = getattr(graph, "builder", graph)
    known = _known.get(owner)
    names = [name for name in graph.nodes if name != START_KEY]
    if known is None or [node["key"] for node in known["nodes"]] != names:
        nodes = [{"key": name, "module_key": _module_key(graph, name)} for name in names]
        known = _known[owner] = {"nodes": nodes, "edges": _mark_loops(_edges(graph))}
    return known


def _edges(graph: Any) -> list[dict[str, Any]]:
    """Read from the builder. `get_graph` would simulate a run, and so call the user's reducers."""
    builder = getattr(graph, "builder", None)
    if builder is None:
        return []
    plain = {*builder.edges, *((a, b) for starts, b in builder.waiting_edges for a in starts)}
    edges: dict[tuple[str, str], dict[str, Any]] = {pair: {} for pair in plain}

    def branch(source: str, ends: Any) -> None:
        for label, target in ends:
            details = edges.setdefault((source, target), {"conditional": True})
            if details and label not in (None, target):
                details.setdefault("label", str(label))

    for source, branches in builder.branches.items():
        for one in branches.values():
            # A router with no declared targets may lead to any node.
            anywhere = [(None, name) for name in (*builder.nodes, END_KEY) if name != source]
            branch(source, anywhere if one.ends is None else one.ends.items())
    for source, node in builder.nodes.items():
        ends = node.ends or ()
        labelled = ends.items() if isinstance(ends, dict) else ((end, None) for end in ends)
        branch(source, ((label, target) for target, label in labelled))
    sources = {source for source, _ in edges}
    edges.update({(name, END_KEY): {} for name in builder.nodes if name not in sources})
    order = {name: at for at, name in enumerate((START_KEY, *builder.nodes, END_KEY))}
    pairs = sorted(edges, key=lambda pair: [order.get(name, len(order)) for name in pair])
    return [{"from": a, "to": b, **edges[a, b]} for a, b in pairs if a in order and b in order]


def _mark_loops(edges: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Marks back edges: those that lead to an ancestor in a depth-first search from the start."""
    leaving: dict[str, list[dict[str, Any]]] = {}
    for edge in edges:
        leaving.setdefault(edge["from"], []).append(edge)
    on_the_way = {START_KEY: iter(leaving.get(START_KEY, ()))}
    seen = {START_KEY}
    while on_the_way:
        following = next(next(reversed(on_the_way.values())), None)
        if following is None:
            on_the_way.popitem()
        elif following["to"] in on_the_way:
            following["loop"] = True
        elif following["to"] not in seen:
            seen.add(following["to"])
            on_the_way[following["to"]] = iter(leaving.get(following["to"], ()))
    return edges


def runnable_of(graph: Any, name: str) -> Any:
    return getattr(graph.nodes.get(name), "bound", None)


def function_of(runnable: Any) -> Any:
    return getattr(runnable, "func", None) or getattr(runnable, "afunc", None)


def _module_key(graph: Any, name: str) -> str:
    """The key of the declared module that is the node's body, or else the one capture gives it."""
    function = function_of(runnable_of(graph, name))
    if function is None:
        return f".{name}"
    return getattr(function, KEY_ATTRIBUTE, "") or _opened_by(function) or f".{name}"


def _opened_by(function: Any) -> str:
    """The key in a function's only top-level `with observe.module("key")`."""
    code = code_of(function)
    keys = []
    if code is not None and "module" in code.co_names:
        with suppress(SyntaxError):
            keys = [
                _key_in(item.context_expr)
                for definition in parse(source_of(function)).body
                for statement in getattr(definition, "body", ())
                for item in getattr(statement, "items", ())
            ]
    found = [key for key in keys if key]
    return found[0] if len(found) == 1 else ""


def _key_in(call: ast.expr) -> str:
    if not (isinstance(call, ast.Call) and ast.unparse(call.func).split(".")[-1] == "module"):
        return ""
    named = {keyword.arg: keyword.value for keyword in call.keywords}
    key = named.get("module_key") or named.get("key") or next(iter(call.args), None)
    return key.value if isinstance(key, ast.Constant) and isinstance(key.value, str) else ""
