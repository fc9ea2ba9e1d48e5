"""A module's four sections as named texts, which can be compared one by one."""

import hashlib
import json
from collections.abc import Iterator
from typing import Any, Final, NamedTuple

from obagent_console.reads.rows import FlowNode, Instance
from obagent_console.rendering.code import as_text
from obagent_console.rendering.media import is_data
from obagent_console.run.facts import RunFacts
from obagent_console.run.messages import Message, objects, text_at
from obagent_console.run.structure import first_call, observed_structure
from obagent_console.run.tree import Box
from obagent_console.web.language import _
from obagent_semconv.messages import is_message_list

SECTIONS: Final = ("input", "structure", "flow", "output")

_MAX_LEVELS: Final = 2


class Text(NamedTuple):
    """Code is a value other than a string, so `1` and `"1"` differ."""

    text: str
    is_code: bool = False


Texts = dict[str, Text]


class Contents:
    """Ids and times are left out, since they differ between any two runs."""

    def __init__(self, facts: RunFacts) -> None:
        self._facts = facts
        self._structures: dict[tuple[str, str], Texts] = {}
        self._lines: dict[tuple[str, int | None], str] = {}

    def of(self, box: Box | None) -> list[Texts]:
        """In the order of `SECTIONS`."""
        if box is None or not isinstance(box.row, Instance):
            return [{} for _section in SECTIONS]
        row = box.row
        return [self._input(row), self._structure(box, row), self._flow(box), self._output(row)]

    def _input(self, row: Instance) -> Texts:
        texts: Texts = {}
        for slot in objects(row.slots):
            name = text_at(slot, "key")
            # Two slots may have one key.
            name = f"{name} ({len(texts) + 1})" if name in texts else name
            for part, label in (("value", name), ("items", f"{name}[]"), ("images", f"{name} ▣")):
                if slot.get(part) is not None:
                    texts.update(self._flattened(label, slot[part], row.payload_scope))
        return texts

    def _structure(self, box: Box, row: Instance) -> Texts:
        version = (row.module_key, row.fingerprint)
        if version not in self._structures:
            self._structures[version] = self._declared(row)
        if self._structures[version]:
            return self._structures[version]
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
        """What started together may have started in any order, so it is sorted."""
        lines = [
            line
            for step in box.steps
            for line in sorted(self._step(inner) for inner in step if inner.type != "context")
        ]
        return {"": Text("\n".join(lines))} if lines else {}

    def _step(self, box: Box) -> str:
        row, failed = box.row, f" ({_('failed')})" if box.has_failed else ""
        if isinstance(row, Instance):
            return self._facts.tree.flat.run.local_name(row.module_key)
        if isinstance(row, FlowNode) and box.type == "llm":
            return f"{_('Model call')}: {row.model}{failed}"
        if isinstance(row, FlowNode) and box.type == "tool":
            return f"{_('Tool')}: {row.name}({_inline(row.input)}){failed}"
        return f"{_('Alert') if box.type == 'alert' else _('Note')}: {box.title}"

    def _output(self, row: Instance) -> Texts:
        texts: Texts = {}
        if row.output is not None:
            texts.update(self._flattened("", row.output, row.payload_scope))
        if row.images:
            texts.update(self._flattened("▣", row.images, ""))
        if row.error or row.error_type:
            texts[f"({_('Error')})"] = Text(": ".join(filter(None, (row.error_type, row.error))))
        return texts

    def _flattened(
        self, name: str, value: Any, scope: str, level: int = 0
    ) -> Iterator[tuple[str, Text]]:
        if isinstance(value, str):
            yield name, Text(_without_data(value))
        elif (said := self._said(value, scope)) is not None:
            yield name, Text("\n".join(said))
        elif isinstance(value, dict) and value and level < _MAX_LEVELS:
            for key, item in value.items():
                key = json.dumps(key, ensure_ascii=False) if "." in key or not key else key
                yield from self._flattened(f"{name}.{key}" if name else key, item, scope, level + 1)
        else:
            yield name, _code(self._joined(value, scope))

    def _joined(self, value: Any, scope: str) -> Any:
        if (said := self._said(value, scope)) is not None:
            return said
        if isinstance(value, list):
            return [self._joined(item, scope) for item in value]
        if not isinstance(value, dict):
            return _without_data(value) if isinstance(value, str) else value
        return {key: self._joined(item, scope) for key, item in value.items()}

    def _said(self, value: Any, scope: str) -> list[str] | None:
        """A line for each message, if the value is a list of them or refers to one."""
        if is_message_list(value):
            return [_line(Message(item)) for item in value]
        referred = self._facts.referred(scope, value) if isinstance(value, dict) else None
        if referred is None:
            return None
        for message in referred:
            if (scope, message.number) not in self._lines:
                self._lines[scope, message.number] = _line(message)
        return [self._lines[scope, message.number] for message in referred]


def _line(message: Message) -> str:
    if message.value is None:
        return f"({_('missing')})"
    return f"{message.role}: {' '.join(map(_part, message.parts))}"


def _part(part: dict[str, Any]) -> str:
    kind = part.get("type")
    if kind == "tool_call":
        return f"{text_at(part, 'name')}({_inline(part.get('arguments'))})"
    if kind == "tool_call_response":
        return _inline(part.get("response"))
    if kind in ("text", "reasoning"):
        return text_at(part, "content")
    return f"[{kind} {_digest(_inline(part))}]"


def _code(value: Any) -> Text:
    """The order of an object's keys means nothing."""
    if isinstance(value, str):
        return Text(value, True)
    return Text(json.dumps(value, ensure_ascii=False, indent=2, sort_keys=True), True)


def _inline(value: Any) -> str:
    if value is None or isinstance(value, str):
        return as_text(value or "")
    return json.dumps(value, ensure_ascii=False, sort_keys=True)


def _without_data(text: str) -> str:
    return f"{text[:30].partition(',')[0]} {_digest(text)}" if is_data(text) else text


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]
