"""Fills in what a step's own span left out and another span of the trace has.

It runs once duplicates are hidden, so each call is seen once.
"""

from collections import defaultdict
from typing import Any

from obagent_collector.projection import gaps
from obagent_collector.projection.flow import calls_asked_for
from obagent_collector.projection.modules import fill_input
from obagent_collector.projection.rows import FLOW_TYPES, Step, json_of
from obagent_collector.projection.tree import Tree
from obagent_semconv.dialects.readings import ModelCall, Module, ToolCall
from obagent_semconv.messages import Part, parts_in


def complete(tree: Tree) -> None:
    flows: dict[Step | None, list[Step]] = defaultdict(list)
    caller_of = tree.nearest_above(FLOW_TYPES - {"llm"})
    for step in tree.by_id.values():
        if step.type in FLOW_TYPES and not step.hidden and not step.is_placed:
            flows[caller_of.get(step)].append(step)
    for flow in flows.values():
        _complete_tool_calls(flow)
    for step in reversed(tree.top_down):
        infers = isinstance(step.reading, Module) and step.reading.infers_content
        if infers and not step.is_placed and flows.get(step):
            _infer_content(step, flows[step])


def _complete_tool_calls(flow: list[Step]) -> None:
    """A tool call's id and arguments are in the model's reply, its result in the next request."""
    model_call: Step | None = None
    tools: list[Step] = []
    for step in [*flow, None]:
        if step is not None and step.type == "tool":
            tools.append(step)
        elif step is None or step.type == "llm":
            if model_call is not None:
                _find_ids(tools, model_call)
            if model_call is not None and isinstance(model_call.reading, ModelCall):
                _find_arguments(tools, model_call.reading)
            if step is not None and isinstance(step.reading, ModelCall):
                _find_results(tools, step.reading)
            model_call, tools = step, []


def _find_ids(tools: list[Step], model_call: Step) -> None:
    """A call is the one that was asked for with its name and, if it has any, its arguments."""
    if all(step.row["tool_call_id"] for step in tools) or not calls_asked_for(model_call):
        return
    assert isinstance(model_call.reading, ModelCall)
    taken = {step.row["tool_call_id"] for step in tools}
    by_name: dict[str, list[Part]] = defaultdict(list)
    by_arguments: dict[tuple[str, str], list[Part]] = defaultdict(list)
    for part in reversed(parts_in(model_call.reading.replies, "tool_call")):
        if isinstance(part.get("id"), str) and part["id"] not in taken:
            by_name[str(part.get("name"))].append(part)
            by_arguments[str(part.get("name")), json_of(part.get("arguments"))].append(part)
    for step in tools:
        if step.row["tool_call_id"] or not isinstance(call := step.reading, ToolCall):
            continue
        asked = by_arguments[call.name, json_of(call.arguments)]
        if not asked and len(by_name[call.name]) == 1 and call.arguments is None:
            asked = by_name[call.name]
        if asked:
            step.row["tool_call_id"] = asked.pop()["id"]


def _find_arguments(tools: list[Step], model_call: ModelCall) -> None:
    lacking = [step for step in tools if "arguments" in step.row.get("missing", ())]
    if lacking:
        _take(lacking, parts_in(model_call.replies, "tool_call"), "arguments", "input", "arguments")


def _find_results(tools: list[Step], after: ModelCall) -> None:
    lacking = [step for step in tools if "result" in step.row.get("missing", ())]
    if lacking:
        results = parts_in(after.messages, "tool_call_response")
        _take(lacking, results, "response", "output", "result")


def _take(tools: list[Step], parts: list[Part], field: str, column: str, gap: str) -> None:
    by_id: dict[str, Any] = {str(part.get("id")): part.get(field) for part in parts}
    for step in tools:
        if (value := by_id.get(step.row["tool_call_id"])) is not None:
            step.row[column] = json_of(value)
            gaps.close(step.row, {gap})


def _infer_content(module: Step, flow: list[Step]) -> None:
    """The input is what its first step was given, and the output what its last one gave."""
    row, first, last = module.row, flow[0], flow[-1]
    if "input" not in row and first.type == "module":
        row.update({key: first.row[key] for key in ("input", "slots_hash") if key in first.row})
    elif "input" not in row and first.type == "llm" and isinstance(first.reading, ModelCall):
        # The system prompt is the module's own, so two variants can have the same input.
        sent = first.reading.messages
        if given := [m for m in sent if m.get("role") not in ("system", "developer")]:
            fill_input(row, {"messages": given})
    if "output" in row or row["status"] != "success" or "module_key" in row:
        return
    if last.type == "llm" and isinstance(last.reading, ModelCall):
        row["output"] = json_of(last.reading.replies or None)
    elif last.row.get("output") and not _ran_in_parallel(last, flow):
        row["output"] = last.row["output"]


def _ran_in_parallel(last: Step, flow: list[Step]) -> bool:
    return any(step.row["end_ns"] > last.row["start_ns"] for step in flow[:-1])
