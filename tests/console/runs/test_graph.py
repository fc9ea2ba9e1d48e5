from itertools import combinations

from hypothesis import given
from hypothesis import strategies as st

from obagent_console.run.graph import MAX_NODES, draw_graph
from obagent_console.run.graph.shapes import NODE_HEIGHT
from tests.console.runs.rows import Rows
from tests.console.runs.samples import GRAPH


def walked(*steps, status="success"):
    rows = Rows()
    rows.flat.instances[0].status = status
    for seq, names in enumerate(steps):
        for branch, name in enumerate(names.split()):
            rows.module(f"{seq}.{branch}", "root", seq, "g", graph_node=name)
    graph = draw_graph(GRAPH, None, rows.tree().root)
    counts = {key: len(node.runs) for key, node in graph.nodes.items() if node.runs}
    return counts, {f"{edge.source}>{edge.target}" for edge in graph.edges if edge.taken}


def test_the_path_has_the_branches_and_back_edges_that_were_taken():
    counts, taken = walked("route", "answer", "tidy", "judge judge", "answer", "tidy", "judge")
    assert counts == {"route": 1, "answer": 2, "tidy": 2, "judge": 3}
    assert taken == {
        "__start__>route", "route>answer", "answer>tidy", "tidy>judge", "judge>answer",
        "judge>__end__",
    }  # fmt: skip


def test_a_module_that_did_not_finish_never_reaches_the_end():
    assert walked("route", "escalate", status="paused")[1] == {"__start__>route", "route>escalate"}


def test_a_resumed_graph_does_not_claim_to_have_come_from_the_start():
    assert walked("tidy", "judge")[1] == {"tidy>judge", "judge>__end__"}


names = st.sampled_from(["__start__", "__end__", "a", "b", "c", "d", "审核", "e" * 90])


@given(st.lists(st.tuples(names, names, st.booleans()), max_size=16), st.lists(names, min_size=1))
def test_any_graph_is_drawn_within_its_bounds_with_no_node_on_another(edges, nodes):
    declared = {
        "nodes": [{"key": key} for key in nodes],
        "edges": [{"from": source, "to": target, "loop": loop} for source, target, loop in edges],
    }
    graph = draw_graph(declared, None)
    assert all(edge.path.startswith("M") for edge in graph.edges)
    for node in graph.nodes.values():
        assert node.width / 2 <= node.x <= graph.width - node.width / 2
        assert NODE_HEIGHT / 2 <= node.y <= graph.height - NODE_HEIGHT / 2
    for one, other in combinations(graph.nodes.values(), 2):
        is_beside = abs(one.x - other.x) >= (one.width + other.width) / 2
        assert is_beside or abs(one.y - other.y) >= NODE_HEIGHT


def test_what_is_no_graph_or_too_large_is_not_drawn():
    assert draw_graph("a -> b", None) is None
    assert draw_graph({"nodes": [{"key": n} for n in range(MAX_NODES + 1)]}, None) is None


def test_a_back_edge_between_neighbours_runs_below_them():
    edges = [{"from": "model", "to": "tools"}, {"from": "tools", "to": "model", "loop": True}]
    graph = draw_graph({"edges": edges}, None)
    assert graph.edges[1].middle[1] > graph.nodes["tools"].y + NODE_HEIGHT / 2
