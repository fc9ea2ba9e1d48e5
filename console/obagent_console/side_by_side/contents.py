"""A module's four sections as named texts, which can be compared one by one."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, Final, NamedTuple

from obagent_console.reads.rows import FlowNode, Instance
from obagent_console.rendering.media import is_data
from obagent_console.run.exchange import INTERRUPTS
from obagent_console.run.facts import RunFacts
from obagent_console.run.messages import Message, objects, objects_at, replies, text_at
from obagent_console.run.structure import (
    Structure,
    declared_structure,
    first_call,
    observed_structure,
)
from obagent_console.run.tree import Box
from obagent_console.side_by_side.generated_ids import GeneratedIds
from obagent_console.web.language import _
from obagent_semconv.messages import is_exact_message

SECTIONS: Final = ("input", "structure", "flow", "output")

_MAX_LEVELS: Final = 2
# What a row's `missing` may name that is compared here.
_CONTENT_GAPS: Final = frozenset(
    {"messages", "instructions", "history", "reply", "arguments", "result"}
)


class Text(NamedTuple):
    """Code is a value other than a string, so `1` and `"1"` differ."""

    text: str
    is_code: bool = False


Texts = dict[str, Text]


class Event(NamedTuple):
    """Something that happened in a flow. `at` is its place in the reading order of the run."""

    at: float
    text: str


class Contents:
    """Span ids and times are left out, since they differ between any two runs."""

    def __init__(self, facts: RunFacts, ids: GeneratedIds) -> None:
        self._facts, self._ids = facts, ids
        self._structures: dict[tuple[str, str], Texts] = {}
        self._lines: dict[tuple[str, int | None], str] = {}

    def of(self, box: Box | None) -> list[Texts]:
        """In the order of `SECTIONS`."""
        if box is None or not isinstance(box.row, Instance):
            return [{} for _section in SECTIONS]
        row = box.row
        return [self._input(row), self._structure(box, row), self._flow(box), self._output(row)]

    def is_partial(self, module: Box | None) -> bool:
        """True if some of what `of` compares was not recorded, so equal texts prove nothing."""
        waiting = [module] if module else []
        while waiting:
            if self._lacks_content(box := waiting.pop()):
                return True
            waiting += (inner for inner in box.children() if isinstance(inner.row, FlowNode))
        return False

    def _lacks_content(self, box: Box) -> bool:
        row = box.row
        assert isinstance(row, Instance | FlowNode)
        if box.is_placeholder or row.withheld or row.masked or row.cut or row.problems:
            return True
        if isinstance(row, Instance):
            return False
        if box.type == "llm" and not (row.input and row.output):
            return True
        has_gaps = not _CONTENT_GAPS.isdisjoint(row.missing)
        return has_gaps or any(self._facts.context(row).flagged("is_missing"))

    def _input(self, row: Instance) -> Texts:
        texts: Texts = {}
        for name, slot in _uniquely((text_at(slot, "key"), slot) for slot in objects(row.slots)):
            for part, label in (("value", name), ("items", f"{name}[]"), ("images", f"{name} ▣")):
                if slot.get(part) is not None:
                    texts.update(self._flattened(label, slot[part], row.payload_scope))
        return texts

    def _structure(self, box: Box, row: Instance) -> Texts:
        if declared := self._declared(row):
            return declared
        call = first_call(self._facts.tree, box, through_undeclared=False)
        if call is None:
            return {}
        seen = observed_structure(self._facts, call)
        observed = {
            "system_prompt": seen.system_prompt,
            "model": seen.model,
            "parameters": seen.parameters,
            "tools": {tool.name: [tool.description, tool.parameters] for tool in seen.tools},
        }
        texts = self._flattened("", {key: value for key, value in observed.items() if value}, "")
        return {f"{name} ({_('observed')})": text for name, text in texts}

    def _declared(self, row: Instance) -> Texts:
        version = (row.module_key, row.fingerprint)
        if version not in self._structures:
            self._structures[version] = self._read_declared(row)
        return self._structures[version]

    def _read_declared(self, row: Instance) -> Texts:
        definition = self._facts.definition(row)
        structure = definition.structure if definition else None
        if not isinstance(structure, dict):
            return {_("Version"): Text(row.fingerprint, True)} if row.fingerprint else {}
        texts: Texts = {}
        for key, value in structure.items():
            named = {text_at(tool, "name"): tool for tool in objects(value)}
            if key == "tools" and named and len(named) == len(value):
                texts |= {f"tools.{name}": _code(tool) for name, tool in named.items()}
            elif key == "parameters":
                texts.update(self._flattened(key, value, ""))
            else:
                is_prose = isinstance(value, str) and key != "source"
                texts[key] = Text(value) if is_prose else _code(value)
        return texts

    def _flow(self, box: Box) -> Texts:
        events = self.events(box)
        return {"": Text("\n".join(event.text for event in events))} if events else {}

    def events(self, module: Box) -> list[Event]:
        """What a module did itself, and what its tools did, up to the modules that they called."""
        found: list[Event] = []
        waiting: list[Box | Event] = [*reversed(self._in_order(module))]
        while waiting:
            box = waiting.pop()
            if isinstance(box, Event):
                found.append(box)
                continue
            found.append(Event(box.position - 0.5, self._start(box)))
            if isinstance(box.row, FlowNode):
                if end := self._end(box, box.row, module):
                    waiting.append(Event(box.position + box.size - 0.5, end))
                waiting += reversed(self._in_order(box))
        return found

    def _in_order(self, box: Box) -> list[Box]:
        """What started together may have started in any order, so it is sorted."""
        steps = ([inner for inner in step if inner.type != "context"] for step in box.steps)
        return [
            inner
            for step in steps
            for inner in (sorted(step, key=self._start) if len(step) > 1 else step)
        ]

    def _start(self, box: Box) -> str:
        row = box.row
        if isinstance(row, Instance):
            return self._facts.tree.flat.run.local_name(row.module_key)
        if not isinstance(row, FlowNode):
            return f"{_('Alert')}: {box.title}: {self._ids.without(getattr(row, 'message', ''))}"
        if box.type == "tool":
            return f"{_('Tool')}: {row.name}({self._inline(row.input, row.payload_scope)})"
        if box.type == "note":
            return f"{_('Note')}: {box.title}"
        new = self._facts.model_call(row).new
        asked = (self._line(message) for message in new if not message.is_system)
        return "\n".join([f"{_('Model call')}: {row.model}", *asked])

    def _end(self, box: Box, row: FlowNode, module: Box) -> str:
        if box.type == "llm":
            lines = [*self._settings(row, module), *map(self._line, replies(row.output))]
        else:
            lines = (
                [] if row.output is None else [f"→ {self._inline(row.output, row.payload_scope)}"]
            )
        if box.has_failed:
            error = self._ids.without(": ".join(filter(None, box.error)))
            lines.append(f"({_('failed')}) {error}".rstrip())
        return "\n".join(lines)

    def _settings(self, call: FlowNode, module: Box) -> list[str]:
        """The prompt, parameters and tools of a call, where the structure does not show them."""
        assert isinstance(module.row, Instance)
        sent = observed_structure(self._facts, call)
        shown = declared_structure(self._facts.definition(module.row))
        previous = self._facts.threads.previous.get(call.node_id)
        if previous and module.holds(previous) and isinstance(previous.row, FlowNode):
            shown = observed_structure(self._facts, previous.row)
        is_first = call is first_call(self._facts.tree, module, through_undeclared=False)
        if is_first and not self._declared(module.row):
            return []
        shown = shown or Structure()
        tools = [[tool.name, tool.description, tool.parameters] for tool in sent.tools]
        known = [[tool.name, tool.description, tool.parameters] for tool in shown.tools]
        lines = []
        if sent.system_prompt and sent.system_prompt != shown.system_prompt:
            lines.append(f"system: {self._ids.without(sent.system_prompt)}")
        if sent.parameters and sent.parameters != shown.parameters:
            lines.append(f"{_('Parameters')}: {self._inline(sent.parameters)}")
        if tools != known:
            lines += (f"{_('Tools')}: {self._inline(tool)}" for tool in tools)
        return lines

    def _output(self, row: Instance) -> Texts:
        texts: Texts = {}
        if row.output is not None:
            texts.update(self._flattened("", _without_pause_ids(row.output), row.payload_scope))
        if row.images:
            texts.update(self._flattened("▣", row.images, ""))
        if row.error or row.error_type:
            texts[f"({_('Error')})"] = Text(
                self._ids.without(": ".join(filter(None, (row.error_type, row.error))))
            )
        return texts

    def _flattened(
        self, name: str, value: Any, scope: str, level: int = 0
    ) -> Iterator[tuple[str, Text]]:
        if isinstance(value, str):
            yield name, Text(self._plain(value))
        elif (lines := self._message_lines(value, scope)) is not None:
            yield name, Text("\n".join(lines))
        elif isinstance(value, dict) and value and level < _MAX_LEVELS:
            for key, item in self._items(value):
                key = json.dumps(key, ensure_ascii=False) if "." in key or not key else key
                yield from self._flattened(f"{name}.{key}" if name else key, item, scope, level + 1)
        else:
            yield name, _code(self._joined(value, scope))

    def _joined(self, value: Any, scope: str) -> Any:
        if (lines := self._message_lines(value, scope)) is not None:
            return lines
        if isinstance(value, list):
            return [self._joined(item, scope) for item in value]
        if not isinstance(value, dict):
            return self._plain(value) if isinstance(value, str) else value
        return {key: self._joined(item, scope) for key, item in self._items(value)}

    def _items(self, value: dict[str, Any]) -> Iterator[tuple[str, Any]]:
        """Keys that are generated ids all read alike, so their values pair in order."""
        return _uniquely((self._ids.without(key), item) for key, item in value.items())

    def _plain(self, text: str) -> str:
        """Inline data is replaced by its digest."""
        if is_data(text):
            return f"{text[:30].partition(',')[0]} {_digest(text)}"
        return self._ids.without(text)

    def _inline(self, value: Any, scope: str = "") -> str:
        joined = self._joined(value, scope)
        if joined is None or isinstance(joined, str):
            return joined or ""
        return json.dumps(joined, ensure_ascii=False, sort_keys=True)

    def _message_lines(self, value: Any, scope: str) -> list[str] | None:
        """A line for each message, if the value is one, a list of them, or refers to one."""
        messages = self._facts.messages_in(scope, [value] if is_exact_message(value) else value)
        if messages is None:
            return None
        lines = []
        for message in messages:
            if message.number is None or (scope, message.number) not in self._lines:
                self._lines[scope, message.number] = self._line(message)
            lines.append(self._lines[scope, message.number])
        return lines

    def _line(self, message: Message) -> str:
        if message.value is None:
            return f"({_('missing')})"
        invalid = (f"{text_at(c, 'name')}({text_at(c, 'args')})" for c in message.invalid_calls)
        return f"{message.role}: {' '.join([*map(self._part, message.parts), *invalid])}"

    def _part(self, part: dict[str, Any]) -> str:
        kind = part.get("type")
        if kind == "tool_call":
            return f"{text_at(part, 'name')}({self._inline(part.get('arguments'))})"
        if kind == "tool_call_response":
            return self._inline(part.get("response"))
        if kind in ("text", "reasoning"):
            return self._ids.without(text_at(part, "content"))
        return f"[{kind} {_digest(self._inline(part))}]"


def _uniquely(pairs: Iterable[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    """Numbers a name from its second use on, so that no value takes the place of another."""
    uses = Counter[str]()
    for name, value in pairs:
        uses[name] += 1
        yield (name if uses[name] == 1 else f"{name} ({uses[name]})"), value


def _code(value: Any) -> Text:
    """The order of an object's keys means nothing."""
    if isinstance(value, str):
        return Text(value, True)
    return Text(json.dumps(value, ensure_ascii=False, indent=2, sort_keys=True), True)


def _without_pause_ids(output: Any) -> Any:
    pauses = objects_at(output, INTERRUPTS)
    return output | {INTERRUPTS: [pause.get("value") for pause in pauses]} if pauses else output


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]
