"""What follows from a module's whole flow: its order, its fan-outs and its variant."""

from collections import Counter
from collections.abc import Iterable

from obagent_collector.projection.rows import Step
from obagent_semconv import variant
from obagent_semconv.dialects.readings import ModelCall, Module
from obagent_semconv.messages import parts_in, system_prompt_of
from obagent_semconv.names import template_of


def number_flow(flow: list[Step]) -> None:
    """Numbers the steps that have no `seq`, after those that do. `flow` is in order of start."""
    asked_by: dict[str, Step] = {}
    groups: dict[Step, str] = {}
    for step in flow:
        for call_id in calls_asked_for(step):
            asked_by[call_id] = step
        if "seq" not in step.row:
            model_call = asked_by.get(step.row.get("tool_call_id", ""))
            groups[step] = step.row.get("fanout_group") or step.reading.fanout
            if model_call and not groups[step]:
                groups[step] = model_call.id
    sizes = Counter(groups.values())
    stated = [step.row for step in flow if step not in groups]
    next_seq = min(max((row["seq"] for row in stated), default=-1) + 1, 2**63 - 1 - len(flow))
    seqs = {row["fanout_group"]: row["seq"] for row in stated if "fanout_group" in row}
    for step, group in groups.items():
        if group in seqs:
            step.row["seq"] = seqs[group]
        else:
            step.row["seq"] = next_seq
            next_seq += 1
        if group and (sizes[group] > 1 or group in seqs):
            seqs[group] = step.row["seq"]
            step.row["fanout_group"] = group


def calls_asked_for(step: Step) -> list[str]:
    """The ids of the tool calls in a model's replies."""
    if step.asked_for is not None:
        return step.asked_for
    replies = step.reading.replies if isinstance(step.reading, ModelCall) else []
    ids = (part.get("id") for part in parts_in(replies, "tool_call"))
    return [call_id for call_id in ids if call_id and isinstance(call_id, str)]


def variant_of(module: Step, flow: list[Step]) -> str:
    """Of the first model call. Empty if that call's context is not in its own span."""
    step = first_model_call(flow)
    if step is None or not isinstance(call := step.reading, ModelCall):
        return ""
    if (step.row["input_ranges"] and not call.messages) or "instructions" in call.missing:
        return ""
    tools = call.tools or (module.reading.tools if isinstance(module.reading, Module) else [])
    prompt = template_of(system_prompt_of(call.messages), module.filled_with or {})
    return variant(prompt, tools, call.request_model or call.response_model)


def first_model_call(steps: Iterable[Step]) -> Step | None:
    """An embedding has no prompt, and often comes before the call that has."""
    calls = (step for step in steps if step.type == "llm")
    return next((s for s in calls if not getattr(s.reading, "is_embedding", False)), None)
