"""The three invariants of a run, checked on its flat form as the server gives it."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any, Final, NamedTuple

Row = dict[str, Any]

INVARIANTS: Final = {
    1: "The four node types share one seq space per instance.",
    2: "Same seq and same fanout_group means started together.",
    3: "The only edge is callee_inst_id, and task_id is on every row.",
}
_NODE_TYPES: Final = ("llm", "tool", "note", "call")
_TREE_FIELDS: Final = ("parent_id", "parent_inst_id", "path")


class Violation(NamedTuple):
    """`may_be_late` is true where a span that has not arrived yet would fix it."""

    invariant: int
    inst_id: str
    message: str
    may_be_late: bool = False


def violations(flat: Row) -> list[Violation]:
    return [*_of_order(flat["flow_nodes"]), *_of_edges(flat), *_of_reach(flat)]


def _of_order(nodes: list[Row]) -> Iterator[Violation]:
    places: dict[tuple[str, int], list[Row]] = defaultdict(list)
    for node in nodes:
        if node["type"] not in _NODE_TYPES:
            yield Violation(1, node["inst_id"], f"{_named(node)} is of no known type.")
        if node["seq"] < 0:
            yield Violation(1, node["inst_id"], f"{_named(node)} has no seq.")
        else:
            places[node["inst_id"], node["seq"]].append(node)
    for (inst_id, seq), peers in places.items():
        by_group = {node["fanout_group"]: node for node in peers}
        if len(by_group) > 1:
            first, second, *_ = by_group.values()
            message = f"{_named(first)} and {_named(second)} share seq {seq} but no fanout_group."
            yield Violation(2, inst_id, message)
        elif len(peers) > 1 and "" in by_group:
            message = (
                f"{_named(peers[0])} and {_named(peers[1])} both have seq {seq}. Give each its "
                "own, or one fanout_group if they started together."
            )
            yield Violation(1, inst_id, message)


def _of_edges(flat: Row) -> Iterator[Violation]:
    instances = {instance["inst_id"]: instance for instance in flat["instances"]}
    for inst_id, instance in instances.items():
        for name in (name for name in _TREE_FIELDS if name in instance):
            yield Violation(3, inst_id, f"The instance has a {name} of its own.")
    for inst_id in dict.fromkeys(node["inst_id"] for node in flat["flow_nodes"]):
        if inst_id not in instances:
            message = "Flow nodes name this instance, but the run does not have it."
            yield Violation(3, inst_id, message, may_be_late=True)
    for node in flat["flow_nodes"]:
        inst_id, callee = node["inst_id"], node["callee_inst_id"]
        if node["type"] != "call" and callee:
            yield Violation(3, inst_id, f"{_named(node)} has a callee, but is not a call.")
        if node["type"] == "call" and callee not in instances:
            message = f"{_named(node)} calls an instance that the run does not have."
            yield Violation(3, inst_id, message, may_be_late=True)
        if node["type"] == "call" and node["input"] is not None:
            yield Violation(3, inst_id, f"{_named(node)} keeps a copy of its callee's slots.")
        rows = [node, instances.get(callee, node)]
        if instances.get(inst_id, {}).get("task_id") and not all(row["task_id"] for row in rows):
            yield Violation(3, inst_id, f"{_named(node)} lacks the task_id of its caller.")


def _of_reach(flat: Row) -> Iterator[Violation]:
    """The calls make one tree: each instance but the root is called once, and none by itself."""
    root = flat["run"]["root_inst_id"]
    calls = [node for node in flat["flow_nodes"] if node["type"] == "call"]
    times_called = Counter(node["callee_inst_id"] for node in calls)
    for inst_id in (instance["inst_id"] for instance in flat["instances"]):
        times, expected = times_called[inst_id], int(inst_id != root)
        if times != expected:
            message = f"The instance is the callee of {times} call nodes, not of {expected}."
            yield Violation(3, inst_id, message, may_be_late=times < expected)

    callers = {node["callee_inst_id"]: node["inst_id"] for node in calls}
    climbed_from: dict[str, str] = {}
    for start in callers:
        inst_id = start
        while inst_id in callers and inst_id not in climbed_from:
            climbed_from[inst_id] = start
            inst_id = callers[inst_id]
        if climbed_from.get(inst_id) == start:
            yield Violation(3, inst_id, "The instance is among its own callers.")


def _named(node: Row) -> str:
    return f"{node['type']} {node['name'][:60]!r} ({node['node_id']})"
