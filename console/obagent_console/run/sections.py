"""What the input, structure and output sections of one module's card hold."""

from dataclasses import dataclass, field
from typing import Any, Final, NamedTuple

from obagent_console.reads.rows import Instance
from obagent_console.rendering.shortening import Limits, shortened
from obagent_console.run.facts import RunFacts
from obagent_console.run.graph import Graph
from obagent_console.run.messages import objects, objects_at, text_at
from obagent_console.run.structure import (
    Structure,
    declared_structure,
    declaring_lines,
    differing_prompt,
    first_call,
    observed_graph,
    observed_structure,
)
from obagent_console.run.tree import Box

# These slots describe the run, and are not what it was asked.
ABOUT_THE_RUN: Final = ("objective", "tags")

_ABSENT: Final = object()
_HALF_CARD_CHARS: Final = 44
_LINES_LOOKED_AT: Final = 50
# What is larger than these would push a flow off the screen.
_SHORT: Final = Limits(chars=240, lines=4, elements=3, values=6)
_MAX_SHORT_PARTS: Final = 3
_MAX_LOW_GRAPH_PX: Final = 150


class Origin(NamedTuple):
    """Where a slot's value came from. `box` is the producing module, if it is in this run."""

    kind: str
    box: Box | None
    label: str
    detail: str


@dataclass(slots=True, kw_only=True)
class Slot:
    key: str
    name: str
    value: Any
    items: Any
    images: Any
    source: str
    origins: list[Origin]
    is_derived: bool
    is_required: bool

    @property
    def has_value(self) -> bool:
        return self.value is not None and self.value != ""

    @property
    def is_empty(self) -> bool:
        return not (self.has_value or self.items or self.images)


class Field(NamedTuple):
    """One part of an output, with the renderer's name and the view's entry for it."""

    name: str
    value: Any
    renderer: str
    view: dict[str, Any]
    is_absent: bool


@dataclass(slots=True)
class Output:
    """`rest` is what the view neither places nor hides: all of the output, if there is no view."""

    rest: Any
    summary: Any = None
    fields: list[Field] = field(default_factory=list)
    has_view: bool = False


@dataclass(slots=True, kw_only=True)
class Sections:
    local_name: str
    slots: list[Slot]
    # The module that the slots are of: for a root that has none, its only step.
    input_of: Box
    declared: Structure | None
    observed: Structure | None
    observed_graph: Graph | None
    structure_is_missing: bool
    sent_prompt: str | None
    declaring_lines: str
    output: Output

    @property
    def has_long_source(self) -> bool:
        """True if its lines would wrap in half a card."""
        lines = str(self.declared and self.declared.source).split("\n", _LINES_LOOKED_AT)
        return any(len(line) > _HALF_CARD_CHARS for line in lines[:_LINES_LOOKED_AT])

    @property
    def graph(self) -> Graph | None:
        return self.observed_graph or (self.declared.graph if self.declared else None)


def long_parts(facts: RunFacts, box: Box, sections: Sections) -> set[str]:
    """Those of `input`, `graph`, `prompt`, `tools` and `source` that take more than a few lines."""
    structure, graph = sections.declared or sections.observed or Structure(), sections.graph
    scope = getattr(sections.input_of.row, "payload_scope", "")

    def is_long(value: Any) -> bool:
        if messages := facts.messages_in(scope, value):
            return len(messages) > 1 or is_long(messages[0].text)
        return shortened(value, _SHORT)[1]

    slots = sections.slots
    values = (value for slot in slots for value in (slot.value, slot.items))
    lengths = {
        "input": len(slots) > _MAX_SHORT_PARTS or any(map(is_long, values)),
        # That of an agent that nobody declared is its framework's loop, the same for all.
        "graph": graph
        and (graph.height > _MAX_LOW_GRAPH_PX or (box.kind == "agent" and sections.observed_graph)),
        "prompt": is_long(structure.system_prompt),
        "tools": len(structure.tools) > _MAX_SHORT_PARTS,
        "source": is_long(structure.source),
    }
    return {part for part, is_over in lengths.items() if is_over}


def sections_of(facts: RunFacts, box: Box, instance: Instance) -> Sections:
    definition = facts.definition(instance)
    declared = declared_structure(definition, box)
    is_whole_agent = bool(declared or instance.variant) or instance.kind == "agent"
    call = first_call(facts.tree, box, through_undeclared=is_whole_agent)
    observed = observed_structure(facts, call) if call and not declared else None
    local_name = facts.tree.flat.run.local_name(instance.module_key)
    can_declare = not (instance.declared or box.is_placeholder or box.parent is None)
    input_of, slots = box, _slots(facts, instance, declared.slots if declared else [])
    inner = next(box.children(), box) if box.parent is None and len(box.steps) == 1 else box
    if not slots and isinstance(inner.row, Instance) and len(inner.step) == 1:
        input_of, slots = inner, _slots(facts, inner.row, [])
    return Sections(
        local_name=local_name,
        slots=slots,
        input_of=input_of,
        declared=declared,
        observed=observed,
        observed_graph=None if declared and declared.graph else observed_graph(definition, box),
        structure_is_missing=bool(instance.fingerprint)
        and (definition is None or definition.structure is None),
        sent_prompt=differing_prompt(facts, declared, call) if declared and call else None,
        declaring_lines=declaring_lines(instance, local_name, observed) if can_declare else "",
        output=apply_view(instance.output, instance.view),
    )


def _slots(facts: RunFacts, instance: Instance, declared: list[dict[str, Any]]) -> list[Slot]:
    """The slots that were given, and then the declared ones that were not."""
    given = objects(instance.slots)
    keys = {text_at(slot, "key") for slot in given}
    required = {text_at(slot, "key") for slot in declared if slot.get("optional") is False}
    return [
        Slot(
            key=text_at(slot, "key"),
            name=text_at(slot, "name") or text_at(slot, "key"),
            value=slot.get("value"),
            items=slot.get("items"),
            images=slot.get("images"),
            source=text_at(slot, "source"),
            origins=[_origin(facts, origin) for origin in objects_at(slot, "origin")],
            is_derived=bool(slot.get("derived")),
            is_required=text_at(slot, "key") in required,
        )
        for slot in [*given, *(slot for slot in declared if text_at(slot, "key") not in keys)]
    ]


def _origin(facts: RunFacts, origin: dict[str, Any]) -> Origin:
    box = facts.tree.boxes.get(text_at(origin, "inst_id"))
    label = text_at(origin, "label") or (box.title if box else text_at(origin, "path"))
    at = text_at(origin, "at")
    detail = text_at(origin, "field") + (f"[{at}]" if at else "")
    return Origin(text_at(origin, "kind"), box, label, detail)


def apply_view(output: Any, view: Any) -> Output:
    if output is None or not isinstance(view, dict) or not view:
        return Output(output)
    entries = [(entry, "text") for entry in objects_at(view, "fields")]
    if isinstance(view.get("items"), dict):
        entries.append((view["items"], "list"))
    fields = []
    for entry, default in entries:
        value = _at_path(output, text_at(entry, "key"))
        name = text_at(entry, "name") or text_at(entry, "key")
        fields.append(Field(name, value, text_at(entry, "as") or default, entry, value is _ABSENT))

    summary_key = text_at(view, "summary")
    summary = _at_path(output, summary_key) if summary_key else _ABSENT
    placed = [text_at(entry, "key") for entry, _ in entries] + (
        [summary_key] if summary_key else []
    )
    hidden = view["hide"] if isinstance(view.get("hide"), list) else []
    rest = output
    for path in [*placed, *(key for key in hidden if key and isinstance(key, str))]:
        rest = _without(rest, path)
    return Output(rest, None if summary is _ABSENT else summary, fields, has_view=True)


def _at_path(value: Any, path: str) -> Any:
    """A key, or keys and indexes joined by dots. The empty path is the value itself."""
    if isinstance(value, dict) and path in value:
        return value[path]
    for part in path.split(".") if path else ():
        if isinstance(value, dict):
            value = value.get(part, _ABSENT)
        elif isinstance(value, list) and part.isdecimal() and int(part[:18]) < len(value):
            value = value[int(part[:18])]
        else:
            return _ABSENT
    return value


def _without(value: Any, path: str) -> Any:
    """A copy without that part, or None if nothing else is left."""
    if not path:
        return None
    if not isinstance(value, dict):
        return value
    first, _, deeper = (path, "", "") if path in value else path.partition(".")
    if value.get(first) is None:
        return {key: item for key, item in value.items() if key != first} or None
    kept = {**value, first: _without(value[first], deeper)}
    return {key: item for key, item in kept.items() if key != first or item is not None} or None
