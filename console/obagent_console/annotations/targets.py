"""Looks up what an annotation is on: a run, an instance or a flow node."""

import re
from collections.abc import Collection
from typing import Any, Final, NamedTuple

from obagent_collector.store.chunking import chunks
from obagent_collector.store.reader import IN_TRACES, Reader

_DIGITS: Final = {"run_id": 32, "inst_id": 16, "node_id": 16}


class TargetIds(NamedTuple):
    """With a `node_id` the flow node is meant, else the instance, else the run."""

    run_id: str
    inst_id: str = ""
    node_id: str = ""

    def fault(self) -> str:
        for name, value in self._asdict().items():
            digits = _DIGITS[name]
            if (value or name == "run_id") and not re.fullmatch(f"[0-9a-f]{{{digits}}}", value):
                return f"the {name} is {value[:40]!r}, and must be {digits} hex digits"
        return ""


class Target(NamedTuple):
    """`span_id` is empty for a run whose root has not arrived."""

    run_id: str
    trace_id: str
    span_id: str
    root_id: str
    project: str


def find_targets(reader: Reader, wanted: Collection[TargetIds]) -> dict[TargetIds, Target | str]:
    """For each, the target or the reason why there is none."""
    found: dict[TargetIds, Target | str] = {}
    for some in chunks(sorted(wanted)):
        runs = reader.query(
            "SELECT run_id, trace_id, project FROM oa_run_index "
            "WHERE run_id IN {run_ids:Array(String)} "
            "ORDER BY started_at, trace_id LIMIT 1 BY run_id",
            {"run_ids": list({ids.run_id for ids in some})},
        )
        traces = {run["run_id"]: run["trace_id"] for run in runs}
        projects = {run["run_id"]: run["project"] for run in runs}
        rows = reader.query(
            "SELECT trace_id, run_id, span_id, type, caller, is_root FROM steps FINAL "
            f"WHERE {IN_TRACES} AND NOT deleted AND (is_root OR span_id IN {{ids:Array(String)}}) "
            "ORDER BY start_ns DESC, span_id DESC",
            {"trace_ids": list(traces.values()), "ids": [i.node_id or i.inst_id for i in some]},
        )
        steps = {(row["trace_id"], row["span_id"]): row for row in rows}
        roots = {(row["trace_id"], row["run_id"]): row["span_id"] for row in rows if row["is_root"]}
        for ids in some:
            if (trace_id := traces.get(ids.run_id)) is None:
                found[ids] = _why_no_run(ids.run_id)
                continue
            root_id = roots.get((trace_id, ids.run_id), "")
            span_id = ids.node_id or ids.inst_id
            fault = span_id and _mismatch(ids, steps.get((trace_id, span_id)))
            found[ids] = fault or Target(
                ids.run_id, trace_id, span_id or root_id, root_id, projects[ids.run_id]
            )
    return found


def _why_no_run(run_id: str) -> str:
    return (
        f"no run has the id {run_id}. It may be a trace's id, or the run may be on its way or "
        f"deleted{_if_rounded(run_id)}"
    )


def _mismatch(ids: TargetIds, step: dict[str, Any] | None) -> str:
    span_id = ids.node_id or ids.inst_id
    if step is None:
        return f"run {ids.run_id} has no instance or flow node {span_id}{_if_rounded(span_id)}"
    if step["run_id"] != ids.run_id:
        return f"{span_id} belongs to run {step['run_id']}, which shares a trace with {ids.run_id}"
    if step["type"] in ("context", "alert"):
        return f"{span_id} is an alert or a plain span. Annotate its instance, {step['caller']}"
    if not ids.node_id and step["type"] != "module":
        return f"{span_id} is a flow node, not an instance. Give it as node_id"
    if ids.node_id and ids.inst_id not in ("", span_id, step["caller"]):
        return f"the flow node {span_id} is in instance {step['caller']}, not in {ids.inst_id}"
    return ""


def _if_rounded(id_: str) -> str:
    is_rounded = id_.isdecimal() and not id_[15:].strip("0")
    return ". A spreadsheet may have rounded this id: keep its column as text" * is_rounded
