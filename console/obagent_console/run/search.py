"""Finds text within one run."""

import re
from collections.abc import Iterator
from typing import Any, Final, NamedTuple

from obagent_console.reads.rows import Alert, ContextSpan, FlowNode, Instance
from obagent_console.run.facts import RunFacts
from obagent_console.run.messages import objects, replies
from obagent_console.run.tree import Box, RunTree
from obagent_console.web.language import N_
from obagent_semconv.payloads import MESSAGES_KEY

_BEFORE_CHARS: Final = 20
_AFTER_CHARS: Final = 70


class Hit(NamedTuple):
    box: Box
    place: str
    before: str
    match: str
    after: str


def search(facts: RunFacts, tree: RunTree, query: str) -> list[Hit]:
    """The first match in each box, whatever its case. A message counts where it first appears."""
    pattern = re.compile(re.escape(query), re.IGNORECASE)
    texts = _Texts(facts)
    hits = []
    for box in tree.order:
        for place, text in texts.of(box):
            if match := pattern.search(text):
                start = max(match.start() - _BEFORE_CHARS, 0)
                before = ("…" if start else "") + text[start : match.start()]
                hits.append(Hit(box, place, before, match[0], text[match.end() :][:_AFTER_CHARS]))
                break
    return hits


class _Texts:
    def __init__(self, facts: RunFacts) -> None:
        self._facts = facts
        self._seen: set[object] = set()

    def of(self, box: Box) -> Iterator[tuple[str, str]]:
        scope = getattr(box.row, "payload_scope", "")
        for place, value in self._values(box):
            for text in self._strings(value, scope):
                yield place, text

    def _values(self, box: Box) -> Iterator[tuple[str, Any]]:
        row = box.row
        yield N_("Name"), [box.title, box.id]
        if isinstance(row, Alert):
            yield N_("Alert"), [row.message, row.data]
            return
        yield N_("Error"), [row.error, row.error_type, row.traceback]
        if isinstance(row, ContextSpan):
            yield N_("Details"), row.details
            return
        yield N_("Name"), [row.branch_key, row.task_id]
        if isinstance(row, Instance):
            yield N_("Name"), [row.module_key, row.summary]
            slots = objects(row.slots)
            yield N_("Input"), [[slot.get(k) for k in ("name", "value", "items")] for slot in slots]
            yield N_("Output"), row.output
            definition = self._facts.definition(row)
            if definition and self._is_new(id(definition)):
                yield N_("Structure"), definition.structure
        elif isinstance(row, FlowNode) and row.type == "llm":
            yield N_("Name"), row.model
            yield N_("Output"), [_contents(reply.parts) for reply in replies(row.output)]
            yield N_("Input"), row.input
        else:
            yield N_("Input"), row.input
            yield N_("Output"), row.output

    def _is_new(self, thing: object) -> bool:
        is_new = thing not in self._seen
        self._seen.add(thing)
        return is_new

    def _strings(self, value: Any, scope: str) -> Iterator[str]:
        if isinstance(value, dict) and MESSAGES_KEY in value:
            for message in self._facts.referred(scope, value) or ():
                if self._is_new((scope, message.number)):
                    yield from self._strings(_contents(message.parts), "")
        elif isinstance(value, dict):
            for key, item in value.items():
                yield from self._strings(item, scope)
                yield key
        elif isinstance(value, list):
            for item in value:
                yield from self._strings(item, scope)
        elif value is not None:
            yield str(value)


def _contents(parts: list[dict[str, Any]]) -> list[Any]:
    """Base64 would match any short word sooner or later."""
    keys = ("content", "name", "arguments", "response", "uri")
    return [part.get(key) for part in parts if part.get("type") != "blob" for key in keys]
