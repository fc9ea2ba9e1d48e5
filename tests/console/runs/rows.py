"""Runs that are built as rows, with no store."""

from dataclasses import fields
from datetime import UTC, datetime, timedelta

from obagent_console.reads.rows import ContextSpan, FlatRun, FlowNode, Instance, Run
from obagent_console.run.board import Board, BoardQuery
from obagent_console.run.disclosure import Disclosure
from obagent_console.run.loading import LoadedRun
from obagent_console.run.tree import RunTree
from obagent_console.web.templating import templates


def at(seconds):
    return datetime(2026, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds)


class Rows:
    """Builds a flat run, also of shapes that the store would never give."""

    def __init__(self, root="root", **run):
        stated = {"project": "p", "agent": "a", "status": "success", "started_at": at(0)}
        stated |= {"metadata": {}, "tags": [], "listed_at": at(0)}
        stated |= dict.fromkeys(("input_tokens", "output_tokens", "cost_usd", "duration_ms"))
        stated |= dict.fromkeys(("llm_calls", "uncounted_calls", "unpriced_calls"), 0)
        blank = dict.fromkeys((column.name for column in fields(Run)), "")
        self.flat = FlatRun(
            run=Run(**blank | stated | {"root_inst_id": root} | run),
            definitions=[], instances=[], flow_nodes=[], alerts=[], context_spans=[], payloads=[],
        )  # fmt: skip
        if root:
            self.module(root, None, seconds=1000)

    def module(self, inst_id, caller, seq=0, group="", start=0, seconds=0, key=None, **more):
        more = {"status": "success", "duration_ms": seconds * 1000} | more
        key = f"p.a.{key or inst_id}"
        self.flat.instances.append(
            Instance(inst_id=inst_id, module_key=key, started_at=at(start), **more)
        )
        if caller is not None:
            self.node(inst_id, caller, seq, group, start, type="call", callee_inst_id=inst_id)

    def node(self, node_id, inst_id, seq=0, group="", start=0, **more):
        more = {"type": "tool", "status": "success", "fanout_group": group} | more
        self.flat.flow_nodes.append(
            FlowNode(node_id=node_id, inst_id=inst_id, seq=seq, started_at=at(start), **more)
        )

    def context(self, span_id, inst_id, parent_id, start=0):
        place = {"span_id": span_id, "inst_id": inst_id, "parent_id": parent_id}
        self.flat.context_spans.append(ContextSpan(**place, status="success", started_at=at(start)))

    def tree(self):
        return RunTree(self.flat)


def flow(box):
    return [[child.id for child in step] for step in box.steps]


def drawn(rows, query=""):
    """Every view with nothing left to ask for, as an exported file has them."""
    board = Board(LoadedRun(rows.flat, "r"), BoardQuery(q=query), Disclosure(everything=True))
    return templates.get_template("run/content.html").render(board=board)
