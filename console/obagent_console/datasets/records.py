"""Reads instances as self-contained records. `docs/reference/datasets.md` has their fields."""

from collections import defaultdict
from typing import Any, Final

from obagent_collector.store.reader import IN_TRACES, Reader
from obagent_console.datasets.messages import MessageResolver, flaw_of
from obagent_console.datasets.tool_calls import read_tool_calls
from obagent_console.modules.queries import VERSION, read_structures
from obagent_console.reads.filters import Conditions
from obagent_console.reads.rows import Run, parsed
from obagent_console.run.messages import objects
from obagent_console.scores.definitions import Definitions
from obagent_console.scores.queries import read_instance_scores
from obagent_evals.datasets.examples import input_id
from obagent_semconv import attributes as oa
from obagent_semconv import otel

Row = dict[str, Any]

_LABELS: Final = (
    *("run_id", "inst_id", "module_key", "version", "kind", "project", "agent", "environment"),
    *("user_id", "session_id", "task_id", "status", "ok", "error", "duration_ms"),
)


def read_instance(reader: Reader, run: Run, inst_id: str) -> Row | None:
    """One finished instance with all of its recording. With no `inst_id`, the run's root."""
    ids = [{"trace_id": run.trace_id, "inst_id": inst_id or run.root_inst_id}]
    lines = read_records(reader, ids, calls=True, tools=True)
    return next((one for one in lines if one["status"] not in ("running", "lost")), None)


def read_records(
    reader: Reader,
    ids: list[Row],
    definitions: Definitions | None = None,
    *,
    calls: bool = False,
    tools: bool = False,
) -> list[Row]:
    """Of the instances with these `trace_id` and `inst_id`, which are all of one module."""
    given = {f"{name}s": list({row[name] for row in ids}) for name in ("trace_id", "inst_id")}
    own = "inst_id IN {inst_ids:Array(String)}"
    instances = reader.query(
        f"WITH {VERSION} AS version SELECT {', '.join(_LABELS)}, trace_id, fingerprint, "
        "started_at, slots, output, payload_scope, cut, masked, withheld "
        f"FROM oa_module_inst WHERE {IN_TRACES} AND {own}",
        given,
    )
    outcomes = reader.query(
        "SELECT inst_id, ok_stated FROM oa_module_outcome "
        f"WHERE trace_id IN {{trace_ids:Array(String)}} AND {own}",
        given,
    )
    stated = {row["inst_id"]: row["ok_stated"] for row in outcomes}
    annotations = defaultdict(list)
    for note in reader.query(
        "SELECT trace_id, inst_id, name, score, text, source, author FROM oa_annotation "
        f"WHERE trace_id IN {{trace_ids:Array(String)}} AND {own} ORDER BY created_at",
        given,
    ):
        annotations[note.pop("trace_id"), note.pop("inst_id")].append(note)
    of_these = Conditions(f"trace_id IN {{trace_ids:Array(String)}} AND {own}", **given)
    scores = read_instance_scores(reader, of_these, definitions or {}) if annotations else {}
    model_calls, structures = [], {}
    if calls and instances:
        model_calls = reader.query(
            "SELECT trace_id, inst_id, provider, if(request_model = '', model, request_model) AS "
            "asked, parameters, input, tools_number, payload_scope, cut, masked, withheld "
            f"FROM oa_flow_node WHERE {IN_TRACES} AND {own} AND type = 'llm' "
            "ORDER BY seq, started_at LIMIT 1 BY trace_id, inst_id",
            given,
        )
        structures = read_structures(
            reader, instances[0]["module_key"], [row["fingerprint"] for row in instances]
        )
    tool_calls = read_tool_calls(reader, instances) if tools else {}

    resolver = MessageResolver(reader, [*instances, *model_calls])
    first_calls = {(call["trace_id"], call["inst_id"]): call for call in model_calls}
    examples = {}
    for row in instances:
        key = row["trace_id"], row["inst_id"]
        examples[key] = example = _example(
            row, annotations[key], scores.get(row["inst_id"], {}), resolver
        )
        example["ok_stated"] = stated.get(row["inst_id"])
        example["input_id"] = input_id(example)
        if tools:
            example["tool_calls"] = tool_calls.get(key, [])
        if calls:
            definition = structures.get(row["fingerprint"])
            example["structure"] = definition.structure if definition else None
            example["call"] = None
            if call := first_calls.get(key):
                example["call"], flaw = _call(call, resolver)
                example["flaws"] |= {"call": flaw} if flaw else {}
    # One may have been deleted since it was chosen.
    return list(filter(None, (examples.get((row["trace_id"], row["inst_id"])) for row in ids)))


def _example(
    row: Row, annotations: list[Row], scores: dict[str, float], resolver: MessageResolver
) -> Row:
    slots, slots_flaw = resolver.resolve(row, "slots")
    output, output_flaw = resolver.resolve(row, "output")
    flaws = {
        "slots": flaw_of(row, "slots", oa.SLOTS) or slots_flaw,
        "output": flaw_of(row, "output", oa.OUTPUT) or output_flaw,
    }
    return {name: row[name] for name in _LABELS} | {
        "started_at": row["started_at"].isoformat(),
        "slots": {slot["key"]: _value(slot) for slot in objects(slots)},
        "slot_details": {
            slot["key"]: {name: slot[name] for name in ("name", "images", "items") if name in slot}
            for slot in objects(slots)
        },
        "output": output,
        "scores": scores,
        "annotations": annotations,
        "flaws": {part: flaw for part, flaw in flaws.items() if flaw},
    }


def _value(slot: Row) -> Any:
    value = slot.get("value")
    return (slot.get("items") or slot.get("images") or None) if value is None else value


def _call(row: Row, resolver: MessageResolver) -> tuple[Row, str]:
    messages, messages_flaw = resolver.resolve(row, "input")
    tools, tools_flaw = resolver.tools(row)
    call = {
        "provider": row["provider"],
        "model": row["asked"],
        "parameters": parsed(row["parameters"]),
        "messages": messages,
        "tools": tools,
    }
    stated = flaw_of(row, "input", otel.INPUT_MESSAGES, otel.TOOL_DEFINITIONS)
    return call, stated or messages_flaw or tools_flaw
