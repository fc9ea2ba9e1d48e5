"""Works out, from all the spans of a trace, what each of them does not state.

The result is a function of the set of spans alone. It includes every row that a smaller set could
have made, marked `deleted` if it no longer holds, so writing it leaves nothing stale behind.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Final

from obagent_collector.projection import roots
from obagent_collector.projection.completing import complete
from obagent_collector.projection.duplicates import hide_duplicates
from obagent_collector.projection.flow import number_flow, variant_of
from obagent_collector.projection.hints import follow_hints
from obagent_collector.projection.rows import (
    DAY_NS,
    FLOW_TYPES,
    RUN_LABELS,
    Row,
    Rows,
    Step,
    hash_of,
)
from obagent_collector.projection.steps import Projected
from obagent_collector.projection.tree import Tree

_INHERITED_LABELS: Final = (*RUN_LABELS, "task_id", "project", "agent")
# Every column that is part of a row's key, scope or version in `steps` or a table made from it.
_IDENTITY: Final = (
    *("trace_id", "span_id", "run_id", "start_ns", "type", "stated_key", "is_root", "is_placed"),
    *("finished", "revision", "digest", "project"),
)
# Past this, a graph node's key starts afresh, or deep recursion would make ever longer keys.
_MAX_KEY_CHARS: Final = 200


class SettledTrace:
    """Takes one trace's distinct spans, projected, and changes their rows in place."""

    def __init__(self, projected: Sequence[Projected]) -> None:
        self._projected = projected
        self._steps = [step for span in projected for step in span.steps]
        self._tree = Tree(_latest_of_each(self._steps))
        self._roots: dict[str, Step] = {}
        # If every span is placed, the rows that were written for them are already final.
        self._rewrites = any(span.steps and span.needs_settling for span in projected)
        if self._rewrites:
            follow_hints(self._tree)
            hide_duplicates(self._tree)
            complete(self._tree)
            self._assign_runs()
            self._assign_callers()
            self._complete_flows()

    def run_of(self, span: Projected) -> str:
        """The run that a span belongs to, whether or not it makes a row."""
        if span.annotation is not None:
            return str(self._annotation(span.annotation)["run_id"])
        step = self._tree.by_id.get(span.part_of or span.steps[0].id)
        return str(step.row["run_id"]) if step else ""

    def rows(self, with_unchanged: bool = False) -> Rows:
        """The rows to write. Those of a trace of placed spans are left out unless asked for."""
        rows = Rows()
        rows.annotations = [self._annotation(s.annotation) for s in self._projected if s.annotation]
        if any(step.type != "context" for step in self._steps):
            if self._rewrites or with_unchanged:
                self._add_steps(rows)
            rows.steps += self._superseded()
        for row in rows.steps + rows.annotations:
            if self._rewrites or "annotation_id" in row or "deleted" in row:
                row["spans_read"] = len(self._projected)
        return rows

    def _assign_runs(self) -> None:
        tree = self._tree
        for step in tree.by_id.values():
            if "is_root" in step.row and "run_id" in step.row:
                self._roots.setdefault(step.row["run_id"], step)
        module_above = tree.nearest_above(frozenset({"module"}))
        for step in tree.top_down:
            row, above = step.row, tree.above.get(step)
            inherited = above.row if above else {}
            for column in _INHERITED_LABELS:
                if column in inherited:
                    row.setdefault(column, inherited[column])
            if "run_id" in row:
                continue
            row["run_id"] = inherited.get("run_id", row["trace_id"])
            if "is_root" in row:
                if step in module_above:
                    row.setdefault("parent_run_id", row["run_id"])
                    row.setdefault("parent_inst_id", module_above[step].id)
                if step in module_above or row["run_id"] in self._roots:
                    row["run_id"] = hash_of(f"run:{row['trace_id']}:{step.id}")
                self._roots[row["run_id"]] = step

    def _assign_callers(self) -> None:
        module_above = self._tree.nearest_above(frozenset({"module"}))
        members: dict[str, list[Step]] = defaultdict(list)
        uncalled: dict[str, list[Step]] = defaultdict(list)
        for step in self._tree.by_id.values():
            run_id, module = step.row["run_id"], module_above.get(step)
            members[run_id].append(step)
            if step.hidden or step.is_placed or "is_root" in step.row:
                continue
            if module is not None and module.row["run_id"] == run_id:
                step.row["caller"] = module.id
            else:
                uncalled[run_id].append(step)
        for run_id, steps in uncalled.items():
            declared = self._roots.get(run_id)
            outermost = [step for step in steps if step.type in FLOW_TYPES]
            if outermost and not declared:
                self._roots[run_id] = roots.undeclared_root(members[run_id], outermost, self._tree)
            for step in steps:
                # What surrounds a declared run, such as the request that started it, is outside it.
                if run_id not in self._roots or (declared and step.type == "context"):
                    step.hidden = True
                else:
                    step.row["caller"] = self._roots[run_id].id
        self._name_modules(module_above)
        for run_id, steps in members.items():
            self._share_labels(self._roots.get(run_id), steps)

    def _name_modules(self, module_above: dict[Step, Step]) -> None:
        for step in self._tree.top_down:
            row = step.row
            if step.type != "module" or "module_key" in row or step.hidden:
                continue
            agent = row.get("agent") or step.service or "unknown_service"
            prefix = roots.key_of(row.get("project", "default"), agent)
            around = module_above.get(step)
            if around and "graph_node" in row and len(around.row["module_key"]) < _MAX_KEY_CHARS:
                prefix = around.row["module_key"]
            row["module_key"] = f"{prefix}.{row['stated_key']}"

    def _share_labels(self, root: Step | None, members: list[Step]) -> None:
        shared: Row = {"project": "default", "agent": (root or members[0]).service}
        if root is not None:
            for column in (*RUN_LABELS, "metadata", "tags"):
                if label := next((s.row[column] for s in members if column in s.row), None):
                    root.row.setdefault(column, label)
            labels = (*RUN_LABELS, "project", "agent")
            shared |= {column: root.row[column] for column in labels if column in root.row}
        for step in members:
            step.row |= {column: shared[column] for column in shared.keys() - step.row.keys()}

    def _complete_flows(self) -> None:
        flows: dict[str, list[Step]] = defaultdict(list)
        for step in self._tree.by_id.values():
            if step.type in FLOW_TYPES and not step.hidden and "is_root" not in step.row:
                flows[step.row["caller"]].append(step)
        modules = self._tree.by_id | {root.id: root for root in self._roots.values()}
        for caller, flow in flows.items():
            number_flow(flow)
            if caller in modules and "variant" not in modules[caller].row:
                modules[caller].row["variant"] = variant_of(modules[caller], flow)
        # An agent that is a graph makes its model calls in its nodes.
        for caller, flow in flows.items():
            agent = modules[caller].row if caller in modules else {}
            if agent.get("kind") == "agent" and not agent["variant"] and "is_placed" not in agent:
                variants = (step.row.get("variant") for step in flow if "graph_node" in step.row)
                agent["variant"] = next(filter(None, variants), "")

    def _add_steps(self, rows: Rows) -> None:
        for step in self._tree.by_id.values():
            if step.hidden:
                rows.steps.append(_deleted_row(step.row))
            else:
                rows.add(step)
        if not self._rewrites:
            return
        # An undeclared root starts with its run's earliest span, so it may have been written on
        # the day of any span, and for any run that a span names or could fall back to.
        trace_id: str = self._steps[0].row["trace_id"]
        starts = {step.row["start_ns"] // DAY_NS: step.row["start_ns"] for step in self._steps}
        for run_id in {trace_id, *(s.row["run_id"] for s in self._steps if "run_id" in s.row)}:
            root, stale = self._roots.get(run_id), dict(starts)
            if root is not None and root.id not in self._tree.by_id:
                rows.add(root)
                del stale[root.row["start_ns"] // DAY_NS]
            identity = roots.root_identity(trace_id, run_id)
            rows.steps += [_deleted_row(identity | {"start_ns": ns}) for ns in stale.values()]

    def _superseded(self) -> list[Row]:
        """Markers and repeats whose start is on another day than that of the winning span."""
        return [
            _deleted_row(step.row)
            for step in self._steps
            if step.row["start_ns"] // DAY_NS != self._tree.by_id[step.id].row["start_ns"] // DAY_NS
        ]

    def _annotation(self, stated: Row) -> Row:
        row = dict(stated)
        target = self._find(row["span_id"]) if row["span_id"] else self._root_of(row["run_id"])
        while target is not None and target.hidden:
            target = self._tree.above.get(target) or self._roots.get(target.row["run_id"])
        if target is None:
            return row
        row.update(run_id=target.row["run_id"], project=target.row["project"])
        row["of_run"] = "is_root" in target.row
        module: Step | None = target
        if target.type != "module":
            row.update(node_id=target.id, inst_id=target.row["caller"])
            module = self._find(target.row["caller"])
        if module is not None:
            row["inst_id"] = module.id
            for column in ("module_key", "fingerprint", "variant", "trial_id"):
                row[column] = module.row.get(column, "")
        return row

    def _find(self, span_id: str) -> Step | None:
        found = self._tree.by_id.get(span_id)
        return found or next((root for root in self._roots.values() if root.id == span_id), None)

    def _root_of(self, run_id: str) -> Step | None:
        steps = self._tree.by_id.values()
        stated = (s for s in steps if "is_root" in s.row and s.row["run_id"] == run_id)
        return self._roots.get(run_id) or next(stated, None)


def _latest_of_each(steps: list[Step]) -> list[Step]:
    """Chooses as the `version` column does: the finished span, or else the last marker."""

    def version(step: Step) -> tuple[bool, int, int, int]:
        row = step.row
        return row["finished"], row.get("revision", 0), row["digest"], row["start_ns"]

    return list({step.id: step for step in sorted(steps, key=version)}.values())


def _deleted_row(row: Row) -> Row:
    return {column: row[column] for column in _IDENTITY if column in row} | {"deleted": True}
