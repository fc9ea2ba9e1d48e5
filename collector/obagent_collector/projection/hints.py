"""Applies the hints that a dialect left in a span's reading, which need the whole trace."""

from typing import Any

from obagent_collector.projection import gaps
from obagent_collector.projection.flow import calls_asked_for
from obagent_collector.projection.rows import Step, json_of
from obagent_collector.projection.tree import Tree
from obagent_semconv.dialects.readings import ModelCall, Module, Plumbing, ToolCall
from obagent_semconv.messages import parts_in
from obagent_semconv.names import template_of, without_ids


def follow_hints(tree: Tree) -> None:
    steps = [step for step in tree.top_down if not step.is_placed]
    _hide_nested_chains(tree, steps)
    _hide_repeated_sums(steps)
    _name_bare_arguments(steps)
    _propagate_endings(tree, steps)
    _propagate_failures(tree, steps)
    _rename_modules(tree, steps)


def _hide_nested_chains(tree: Tree, steps: list[Step]) -> None:
    in_module = tree.nearest_above(frozenset({"module"}))
    for step in steps:
        is_unnamed = isinstance(step.reading, Module) and step.reading.hide_if_nested
        if is_unnamed and step in in_module and step.is_undeclared_module:
            step.hidden = True


def _hide_repeated_sums(steps: list[Step]) -> None:
    agents = {step.reading.name for step in steps if isinstance(step.reading, Module)} - {""}
    for step in steps:
        if isinstance(step.reading, ModelCall) and step.reading.sums_up in agents:
            step.hidden = True


def _name_bare_arguments(steps: list[Step]) -> None:
    """Some record a tool's only argument without its name. The reply that asked for it has both."""
    asked_by: dict[str, ModelCall] = {}
    for step in sorted(steps, key=lambda step: step.order):
        call = step.reading
        if isinstance(call, ModelCall):
            asked_by.update(dict.fromkeys(calls_asked_for(step), call))
        elif step.type == "tool" and isinstance(call, ToolCall) and call.call_id in asked_by:
            if call.arguments is None or isinstance(call.arguments, dict):
                continue
            asked = parts_in(asked_by[call.call_id].replies, "tool_call")
            named = [part for part in asked if part.get("id") == call.call_id][-1].get("arguments")
            if isinstance(named, dict) and len(named) == 1:
                [(name, value)] = named.items()
                # Text that reads as JSON, such as a postcode, was parsed.
                is_text = value == json_of(call.arguments)
                step.row["input"] = json_of({name: value if is_text else call.arguments})


def _propagate_endings(tree: Tree, steps: list[Step]) -> None:
    """A graph catches its node's pause and ends as if all were done."""
    endings: dict[Step | None, str] = {}
    for step in reversed(steps):
        ending = step.reading.ending or endings.get(step, "")
        if ending not in ("paused", "halted") or "module_key" in step.row:
            continue
        if isinstance(step.reading, Module) and step.row["status"] == "success":
            step.row["status"] = ending
        # A halt ends one agent, and a pause everything around it.
        if ending == "paused" or step.type != "module":
            endings[tree.above.get(step)] = ending


def _propagate_failures(tree: Tree, steps: list[Step]) -> None:
    for step in steps:
        caller = tree.above.get(step)
        if not isinstance(step.reading, Plumbing) or not step.reading.fails_caller:
            continue
        if caller and not caller.is_placed and step.row["status"] == "failed":
            columns = ("status", "ok", "error", "error_type", "traceback")
            caller.row.update({column: step.row[column] for column in columns})
            gaps.close(caller.row, {"result"})


def _rename_modules(tree: Tree, steps: list[Step]) -> None:
    inputs: dict[Step | None, dict[str, Any]] = {}
    for step in steps:
        reading, above = step.reading, tree.above.get(step)
        if above in inputs:
            inputs[step] = inputs[above]
        if isinstance(reading, Plumbing) and reading.names_caller and above:
            _rename(above, without_ids(reading.names_caller))
        if not isinstance(reading, Module):
            continue
        if reading.fills_names:
            inputs[step] = reading.slots
        elif step in inputs and reading.kind == "agent":
            step.filled_with = inputs[step]
            _rename(step, template_of(reading.name, inputs[step]))
        # Some frameworks put a workflow of the same name around an agent, and the two become one.
        is_wrapped = above and above.row["name"] == reading.name and above.is_undeclared_module
        if above and is_wrapped and reading.kind == "agent":
            above.row["kind"] = "agent"


def _rename(step: Step, name: str) -> None:
    if name and step.is_undeclared_module:
        step.row.update(name=name, stated_key=name)
