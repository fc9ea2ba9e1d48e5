"""What a run adds up to, and its instances. It needs none of a step's content."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Final

from obagent_collector.projection.rows import FLOW_TYPES, RUN_LABELS, Row
from obagent_collector.projection.totals import instance_totals, run_totals
from obagent_semconv.payloads import parse_ranges

_FROM_ROOT: Final = (
    *("objective", "parent_run_id", "parent_inst_id", "round_anchor", "metadata", "tags", "ok"),
    "error",
)
_INSTANCE_COLUMNS: Final = (
    *("stated_key", "trace_id", "span_id", "run_id", "start_ns", "end_ns", "module_key"),
    *("fingerprint", "structure_id", "variant", "kind", "name", "declared", "is_root", "status"),
    *("ok", "ok_stated", "slots_hash", "task_id", "project", "agent", "environment", "release"),
    *("session_id", "trial_id"),
)
# What is read of a step here, besides its place and usage. The store reads only these.
FIELDS: Final = frozenset(
    {*RUN_LABELS, *_FROM_ROOT, *_INSTANCE_COLUMNS}
    | {"is_embedding", "user_said", "payload_scope", "input_ranges"}
)


def summarise_runs(steps: Iterable[Row]) -> list[Row]:
    """Takes the latest version of each row of one trace. Alerts alone make no run."""
    members: dict[str, list[Row]] = defaultdict(list)
    for step in steps:
        if not step.get("deleted"):
            members[step["run_id"]].append(step)
    runs = [_run(sorted(run_steps, key=_sort_key)) for run_steps in members.values()]
    return [run for run in runs if run["alerts"] < len(members[run["run_id"]])]


def summarise_instances(steps: Sequence[Row], runs: list[Row], only: set[str] | None) -> list[Row]:
    """`only` names the steps that changed, which changes no instance but them and their callers."""
    shown = [step for step in steps if not step.get("deleted")]
    totals = instance_totals(shown)
    wanted = None if only is None else _with_callers(only, shown)
    input_hashes = {run["run_id"]: run["input_hash"] for run in runs}
    instances = []
    for step in steps:
        is_wanted = wanted is None or step["span_id"] in wanted
        if is_wanted and step.get("type") == "module" and step["finished"]:
            row: Row = {column: step[column] for column in _INSTANCE_COLUMNS if column in step}
            if step.get("deleted") or step["status"] == "running":
                row["deleted"] = True
            else:
                row.update(totals.get(step["span_id"], {}))
                row["run_input_hash"] = input_hashes[step["run_id"]]
            instances.append(row)
    return instances


def _sort_key(step: Row) -> tuple[bool, bool, int, str]:
    return not step.get("is_root"), step["type"] == "alert", step["start_ns"], step["span_id"]


def _run(steps: list[Row]) -> Row:
    first = steps[0]
    run: Row = {column: first.get(column, "") for column in ("project", "agent")}
    run.update(trace_id=first["trace_id"], run_id=first["run_id"], start_ns=first["start_ns"])
    run.update(status="running", input_hash=_first("slots_hash", steps))
    run.update((column, _first(column, steps)) for column in RUN_LABELS)
    if first.get("is_root"):
        run.update((column, first[column]) for column in _FROM_ROOT if column in first)
        run.update(root_inst_id=first["span_id"], status=first["status"])
        if first["status"] != "running":
            run["end_ns"] = first["end_ns"]
    run["question"] = "" if run.get("objective") else _question(steps)
    return run | run_totals(steps) | _counts(steps)


def _question(steps: list[Row]) -> str:
    """The beginning of the last user message that the first model call got."""
    call = next((s for s in steps if s["type"] == "llm" and not s.get("is_embedding")), None)
    if call is None or not call.get("input_ranges"):
        return ""
    context = parse_ranges(call["input_ranges"])
    in_scope = (step for step in steps if step.get("payload_scope") == call.get("payload_scope"))
    said = (step["user_said"] for step in in_scope if "user_said" in step)
    got = [(number, text) for number, text in said if any(number in part for part in context)]
    return str(max(got)[1]) if got else ""


def _first(column: str, steps: list[Row]) -> str:
    return next((step[column] for step in steps if step.get(column)), "")


def _counts(steps: list[Row]) -> Row:
    types = Counter(step["type"] for step in steps)
    return {
        "tool_calls": types["tool"],
        "instances": types["module"],
        "failures": sum(step.get("ok") is False and step["type"] in FLOW_TYPES for step in steps),
        "alerts": types["alert"],
    }


def _with_callers(ids: set[str], steps: list[Row]) -> set[str]:
    callers = {step["span_id"]: step.get("caller", "") for step in steps}
    found: set[str] = set()
    for span_id in ids:
        while span_id and span_id not in found:
            found.add(span_id)
            span_id = callers.get(span_id, "")
    return found
