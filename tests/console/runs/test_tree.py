from hypothesis import given
from hypothesis import strategies as st

from obagent_console.reads.rows import Alert
from obagent_console.run.rounds import RoundCutter
from obagent_console.run.tree import RunTree
from tests.console.runs.rows import Rows, at, flow


def test_flow_follows_seq_whatever_the_clocks_say():
    rows = Rows()
    rows.node("second", "root", seq=1, start=1)
    rows.node("first", "root", seq=0, start=9)
    assert flow(rows.tree().root) == [["first"], ["second"]]


def test_only_the_same_seq_and_group_stand_side_by_side():
    rows = Rows()
    for start, (name, seq, group) in enumerate(
        [("a", 0, "g"), ("b", 0, "g"), ("c", 0, "h"), ("d", 1, "g"), ("e", 2, ""), ("f", 2, "")]
    ):
        rows.node(name, "root", seq, group, start)
    assert flow(rows.tree().root) == [["a", "b"], ["c"], ["d"], ["e"], ["f"]]


def test_alerts_and_plain_spans_take_their_place_in_the_flow():
    rows = Rows()
    rows.node("search", "root", seq=0, start=1)
    rows.node("save", "root", seq=2, start=5)
    for alert_id, seq, start in [("numbered", 1, 99), ("timed", -1, 0)]:
        alert = {"alert_id": alert_id, "seq": seq, "created_at": at(start)}
        rows.flat.alerts.append(Alert(inst_id="root", severity="info", **alert))
    rows.context("query", "root", parent_id="root", start=3)
    rows.context("request", "root", parent_id="search", start=2)
    tree = rows.tree()
    assert flow(tree.root) == [["timed"], ["search"], ["query"], ["numbered"], ["save"]]
    assert flow(tree.boxes["search"]) == [["request"]]


def test_a_root_that_has_not_arrived_gets_a_placeholder():
    rows = Rows(root="", status="running")
    rows.module("child", "awaited")
    root = rows.tree().root
    assert (root.id, root.is_placeholder, root.status) == ("awaited", True, "running")
    assert flow(root) == [["child"]]


def test_a_cycle_of_callers_hangs_under_the_root():
    rows = Rows()
    rows.module("below", "b", start=0)
    rows.module("a", "b", seq=1, start=1)
    rows.module("b", "a", start=2)
    tree = rows.tree()
    assert [(box.id, box.depth, box.is_detached) for box in tree.order[1:]] == [
        ("b", 1, True),
        ("below", 2, False),
        ("a", 2, False),
    ]


def test_totals_count_each_call_once_and_say_what_they_lack():
    rows = Rows()
    rows.module("child", "root")
    rows.node("priced", "child", type="llm", input_tokens=10, output_tokens=2, cost_usd=0.5)
    rows.node("silent", "root", seq=1, type="llm")
    tree = rows.tree()
    usage = tree.root.usage
    assert (usage.tokens, usage.cost_usd, usage.uncounted_calls, usage.unpriced_calls) == (
        12,
        0.5,
        1,
        1,
    )
    assert tree.boxes["silent"].usage.tokens is None


def test_a_failure_is_where_it_began_and_not_where_it_passed():
    rows = Rows()
    rows.module("passes", "root", status="failed")
    rows.node("raises", "passes", status="failed")
    rows.module("says_so", "root", seq=1, ok=False)
    rows.module("waits", "root", seq=2, status="paused")
    assert [box.id for box in rows.tree().failures()] == ["raises", "says_so"]


def test_depth_far_past_the_recursion_limit_is_assembled_and_cut():
    rows = Rows(root="0", round_anchor="4000")
    for depth in range(1, 5001):
        rows.module(str(depth), str(depth - 1), start=depth / 10)
    tree = rows.tree()
    assert (tree.order[-1].depth, tree.root.size) == (5000, 5001)
    assert len(RoundCutter(tree).cut(1)[1]) == 4000


ids = st.sampled_from(["root", "", *"abcdef"])


@given(
    st.lists(
        st.tuples(st.sampled_from(["module", "node", "context"]), ids, ids, st.integers(0, 2))
    ),
    st.sampled_from(["root", ""]),
)
def test_any_rows_make_one_tree_with_each_box_once(specs, root):
    rows = Rows(root=root, round_anchor="a")
    for kind, own, owner, number in specs:
        if kind == "context":
            rows.context(own, "root", parent_id=owner, start=number)
        else:
            getattr(rows, kind)(own, owner, number, "g" * (number % 2), start=-number)
    tree = rows.tree()
    assert sorted(box.id for box in tree.order) == sorted(tree.boxes)
    assert {own for _, own, _, _ in specs} <= set(tree.boxes)
    for box in tree.order:
        assert all(ancestor.holds(box) for ancestor in box.ancestors())
        assert box.size == 1 + sum(child.size for child in box.children())
    RoundCutter(tree)


def round_ids(cutter, number):
    part, frames = cutter.cut(number)
    return {box.id for box in RunTree(part).order} - frames, frames


def test_equal_times_are_cut_by_the_order_of_the_flow():
    rows = Rows(round_anchor="plan")
    for seq, key in enumerate(["before", "plan", "act", "plan", "act"]):
        rows.module(f"{key}{seq}", "root", seq, key=key)
    cutter = RoundCutter(rows.tree())
    assert round_ids(cutter, 1) == ({"plan1", "act2"}, {"root"})
    assert round_ids(cutter, 2) == ({"plan3", "act4"}, {"root"})


def test_anchors_that_start_together_begin_one_round_with_their_peers():
    rows = Rows(round_anchor="plan")
    for start, key in enumerate(["peer", "plan", "plan"], 1):
        rows.module(f"{key}{start}", "root", 0, "g", start, key=key)
    cutter = RoundCutter(rows.tree())
    assert len(cutter.found.rounds) == 1
    assert round_ids(cutter, 1)[0] == {"peer1", "plan2", "plan3"}


def test_a_module_still_at_work_is_a_frame_of_the_next_round():
    rows = Rows(round_anchor="plan")
    rows.module("plan1", "root", 0, start=1, key="plan")
    rows.module("slow", "root", 1, start=2, seconds=5)
    rows.module("just_in_time", "root", 2, start=3, seconds=1)
    rows.module("plan2", "root", 3, start=4, key="plan")
    assert round_ids(RoundCutter(rows.tree()), 2) == ({"plan2"}, {"root", "slow"})


def test_a_whole_local_name_beats_a_last_segment():
    rows = Rows(round_anchor="plan")
    rows.module("inner", "root", 0, start=1, key="research.plan")
    rows.module("outer", "root", 1, start=2, key="plan")
    assert [found.anchor_inst_id for found in RoundCutter(rows.tree()).found.rounds] == ["outer"]
