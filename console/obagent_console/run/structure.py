"""A module's structure: as declared, or else as observed in its first model call."""

import json
from dataclasses import dataclass, field
from typing import Any, Final, NamedTuple

from obagent_console.reads.rows import Definition, FlowNode, Instance
from obagent_console.run.facts import RunFacts
from obagent_console.run.graph import Graph, draw_graph
from obagent_console.run.messages import gist, objects, text_at
from obagent_console.run.tree import Box, RunTree

_MAX_SUGGESTED_SLOTS: Final = 6


class Tool(NamedTuple):
    name: str
    description: str
    parameters: Any
    source: str


@dataclass(slots=True, kw_only=True)
class Structure:
    """`other` holds the keys that have no place of their own."""

    system_prompt: Any = None
    model: str = ""
    parameters: Any = None
    tools: list[Tool] = field(default_factory=list)
    tools_are_missing: bool = False
    slots: list[dict[str, Any]] = field(default_factory=list)
    output_schema: Any = None
    source: Any = None
    source_hint: str = ""
    note: str = ""
    graph: Graph | None = None
    other: dict[str, Any] = field(default_factory=dict)

    @property
    def settings(self) -> list[str]:
        """The parameters as `name value`, if they are few and short enough for one line."""
        pairs = self.parameters.items() if isinstance(self.parameters, dict) else ()
        settings = [f"{name} {gist([value])[1:-1]}" for name, value in pairs]
        return settings if sum(len(setting) + 4 for setting in settings) <= 100 else []

    @property
    def has_only_slots(self) -> bool:
        return bool(self.slots) and self == Structure(slots=self.slots, other=self.other)


def declared_structure(definition: Definition | None, box: Box | None = None) -> Structure | None:
    """With a `box`, the graph shows the path that it took."""
    if definition is None or not isinstance(definition.structure, dict):
        return None
    rest = dict(definition.structure)
    display = definition.display if isinstance(definition.display, dict) else {}
    graph = draw_graph(rest.get("graph"), display.get("node_titles"), box)
    tools = _tools(rest.get("tools"), display.get("tool_sources"))
    slots = objects(rest.get("slots"))
    # What could not be read in its own shape is left among the other keys.
    for key, is_read in (("graph", graph), ("tools", tools), ("slots", slots)):
        if is_read or not rest.get(key):
            rest.pop(key, None)
    structure = Structure(
        model=text_at(rest, "model"),
        system_prompt=rest.pop("system_prompt", None),
        parameters=rest.pop("parameters", None),
        output_schema=rest.pop("output_schema", None),
        source=rest.pop("source", None),
        tools=tools,
        slots=slots,
        graph=graph,
        source_hint=text_at(display, "source_hint"),
        note=text_at(display, "note"),
        other={key: value for key, value in rest.items() if key != "model"},
    )
    return None if structure == Structure() else structure


def observed_structure(facts: RunFacts, call: FlowNode) -> Structure:
    bound = facts.bound_tools(call)
    return Structure(
        system_prompt=_system_prompt(facts, call),
        model=call.request_model or call.model,
        parameters=call.parameters,
        tools=_tools(bound.value, None) if bound else [],
        tools_are_missing=bound is not None and bound.value is None,
    )


def observed_graph(definition: Definition | None, box: Box) -> Graph | None:
    """The graph that the SDK saw, which is no part of any version."""
    display = definition.display if definition and isinstance(definition.display, dict) else {}
    return draw_graph(display.get("graph"), display.get("node_titles"), box)


def first_call(tree: RunTree, box: Box, *, through_undeclared: bool) -> FlowNode | None:
    """The module's own first model call, perhaps made by an undeclared graph node inside it."""
    position = box.position + 1
    while position < box.position + box.size:
        inner = tree.order[position]
        if isinstance(inner.row, FlowNode) and inner.is_chat:
            return inner.row
        is_own = through_undeclared and isinstance(inner.row, Instance) and not inner.row.declared
        # An agent that only hands over to other agents has none of their prompts.
        if box.kind == inner.kind == "agent" and not box.is_declared:
            is_own = False
        position += 1 if is_own else inner.size
    return None


def differing_prompt(facts: RunFacts, declared: Structure, call: FlowNode) -> str | None:
    """The system prompt that was sent, if it is known whole and is not the declared one."""
    wanted, context = declared.system_prompt, facts.context(call)
    is_altered = any(message.cut or message.masked for message in context.flagged("is_system"))
    is_known = context and not is_altered and not any(context.flagged("is_missing"))
    if not (wanted and isinstance(wanted, str) and is_known):
        return None
    sent = _system_prompt(facts, call)
    if sent.strip() == wanted.strip() or (not sent and any(wanted in m.text for m in context)):
        return None
    return sent


def declaring_lines(instance: Instance, local_name: str, observed: Structure | None) -> str:
    """Python that would declare what an undeclared module was seen to use."""
    lines = [f"with observe.module({_quoted(local_name)}, kind={_quoted(instance.kind)}) as ctx:"]
    lines.append("    prompt = ctx.declare(" if observed else "    ctx.declare(")
    if observed and observed.system_prompt:
        lines.append("        system_prompt=SYSTEM_PROMPT,")
    if observed and observed.model:
        lines.append(f"        model={_quoted(observed.model)},")
    if observed and observed.tools:
        lines.append("        tools=TOOLS,")
    if not observed:
        lines.append("        source_fn=step,")
    keys = [_quoted(text_at(slot, "key")) for slot in objects(instance.slots)]
    if keys:
        lines.append("        blocks=[")
        lines += [
            f"            InputBlock({key}, value=state[{key}], key={key}),"
            for key in keys[:_MAX_SUGGESTED_SLOTS]
        ]
        lines.append("        ],")
    return "\n".join([*lines, "    )", "    result = ...", "    ctx.set_output(result, ok=True)"])


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _system_prompt(facts: RunFacts, call: FlowNode) -> str:
    return "\n\n".join(message.text for message in facts.system_messages(call))


def _tools(definitions: Any, sources: Any) -> list[Tool]:
    flat = [
        tool["function"] if isinstance(tool.get("function"), dict) else tool
        for tool in objects(definitions)
    ]
    return [
        Tool(
            text_at(tool, "name") or text_at(tool, "type"),
            text_at(tool, "description"),
            tool.get("parameters"),
            text_at(sources, text_at(tool, "name")),
        )
        for tool in flat
    ]
