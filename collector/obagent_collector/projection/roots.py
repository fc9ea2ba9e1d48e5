"""The undeclared root of a run whose producer named none."""

from typing import Final

from obagent_collector.projection.flow import first_model_call
from obagent_collector.projection.modules import MAX_OBJECTIVE_CHARS, objective_of
from obagent_collector.projection.rows import FLOW_TYPES, Row, Step, fetched, hash_of
from obagent_collector.projection.tree import Tree
from obagent_semconv.dialects.readings import ModelCall, Module, Reading
from obagent_semconv.dialects.values import objects
from obagent_semconv.messages import text_of
from obagent_semconv.names import without_ids

_ENDINGS: Final = ("running", "halted", "failed", "interrupted", "paused")


def root_id(run_id: str) -> str:
    return hash_of(f"root:{run_id}", 16)


def key_of(project: str, agent: str) -> str:
    """A service's name may hold an instance id, which changes with each deployment."""
    return f"{project}.{without_ids(agent) or agent}"


def root_identity(trace_id: str, run_id: str) -> Row:
    """It counts as finished even while the run goes on, so only `spans_read` orders its rows."""
    return {
        "trace_id": trace_id,
        "span_id": root_id(run_id),
        "run_id": run_id,
        "type": "module",
        "is_root": True,
        "finished": True,
    }


def undeclared_root(members: list[Step], outermost: list[Step], tree: Tree) -> Step:
    """`members` are the run's steps, and `outermost` those of its flow that no module called."""
    first, run_id = members[0].row, members[0].row["run_id"]
    inside = set(members)
    tops = [step for step in members if tree.above.get(step) not in inside]
    project = next((s.row["project"] for s in tops + members if "project" in s.row), "default")
    agent = next((s.row["agent"] for s in tops + members if "agent" in s.row), "")
    agent = agent or tops[0].service or "unknown_service"
    row = root_identity(first["trace_id"], run_id) | {
        "module_key": key_of(project, agent),
        "name": agent,
        "kind": "workflow",
        "project": project,
        "agent": agent,
        "objective": _objective(members, outermost)[:MAX_OBJECTIVE_CHARS],
        # A span that has no time at all does not date the run.
        "start_ns": next((ns for step in members if (ns := step.row["start_ns"])), 0),
        "end_ns": max(step.row["end_ns"] for step in members if step.type != "alert"),
    }
    # A call that failed and was tried again has not failed the run, so the last one decides.
    last = max(outermost, key=lambda step: (step.row["end_ns"], step.id))
    deciding = [last, *(step for step in tops if step.type not in FLOW_TYPES)]
    deciding += [step for step in outermost if step.row["status"] == "running"]
    endings = {step.row["status"]: step.row for step in reversed(deciding)}
    row["status"] = next((status for status in _ENDINGS if status in endings), "success")
    if row["status"] == "failed":
        failure = endings["failed"]
        row.update(ok=False, error=failure["error"], error_type=failure["error_type"])
    elif len(outermost) == 1 and last.type == "module":
        row.update(ok=last.row.get("ok"), ok_stated=last.row.get("ok_stated"))
        if isinstance(last.reading, Module) and "output" in last.row:
            row["output"] = last.row["output"]
    return Step(row, Reading())


def _objective(members: list[Step], outermost: list[Step]) -> str:
    """A slot of that name, or else what the user last said to the first model call."""
    first = outermost[0]
    slots = fetched(first.row.get("input", "")) if first.type == "module" else ""
    if '"objective"' in slots and (stated := objective_of(objects(slots))):
        return stated
    step = first_model_call(member for member in members if not member.hidden)
    if step is None or not isinstance(step.reading, ModelCall):
        return ""
    return text_of([m for m in step.reading.messages if m.get("role") == "user"][-1:])
