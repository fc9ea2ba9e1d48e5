"""The tool calls beneath some instances, with their results, for a trial with recorded tools."""

from collections import defaultdict
from collections.abc import Sequence

from obagent_collector.store.reader import IN_TRACES, Reader
from obagent_console.datasets.messages import MessageResolver, Row, flaw_of
from obagent_semconv import otel

InstanceId = tuple[str, str]


def read_tool_calls(reader: Reader, instances: Sequence[Row]) -> dict[InstanceId, list[Row]]:
    """By trace and instance, in the order of starting. Those of nested runs count."""
    traces = {"trace_ids": list({row["trace_id"] for row in instances})}
    callers = {
        (row["trace_id"], row["callee"]): (row["trace_id"], row["caller"])
        for row in reader.query(
            f"""
            SELECT trace_id, callee_inst_id AS callee, inst_id AS caller FROM oa_flow_node
            WHERE {IN_TRACES} AND type = 'call'
            UNION ALL
            SELECT trace_id, root_inst_id, parent_inst_id FROM oa_run
            WHERE trace_id IN {{trace_ids:Array(String)}} AND parent_inst_id != ''
            """,
            traces,
        )
    }
    calls = reader.query(
        "SELECT trace_id, inst_id, name, input, output, status, ok, error_type, error, "
        f"payload_scope, cut, masked, withheld FROM oa_flow_node WHERE {IN_TRACES} "
        "AND type = 'tool' ORDER BY started_at, seq",
        traces,
    )
    resolver, found = MessageResolver(reader, calls), defaultdict(list)
    for call in calls:
        record, seen = _call(call, resolver), set()
        key: InstanceId | None = call["trace_id"], call["inst_id"]
        while key is not None and key not in seen:
            seen.add(key)
            found[key].append(record)
            key = callers.get(key)
    return found


def _call(row: Row, resolver: MessageResolver) -> Row:
    arguments, arguments_flaw = resolver.resolve(row, "input")
    result, result_flaw = resolver.resolve(row, "output")
    call = {"name": row["name"], "arguments": arguments}
    if row["status"] == "failed":
        kind = row["error_type"] or "Exception"
        call["error"] = {
            "type": kind,
            "message": row["error"].removeprefix(kind).removeprefix(": "),
        }
    elif row["status"] == "success":
        call |= {"result": result} | ({"ok": False} if row["ok"] is False else {})
    attributes = (otel.TOOL_CALL_ARGUMENTS, otel.TOOL_CALL_RESULT)
    flaw = flaw_of(row, "input", *attributes) or arguments_flaw or result_flaw
    return call | ({"flaw": flaw} if flaw else {})
