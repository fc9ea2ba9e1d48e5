"""Finds text within one run."""

import re
from collections.abc import Collection, Hashable, Iterator
from dataclasses import fields, is_dataclass
from typing import Any, Final, NamedTuple

from obagent_console.reads.rows import Alert, ContextSpan, FlowNode, Instance
from obagent_console.run.facts import RunFacts
from obagent_console.run.message_lists import MessageList
from obagent_console.run.messages import Message, objects
from obagent_console.run.tree import Box, RunTree
from obagent_console.web.language import N_

_BEFORE_CHARS: Final = 20
_AFTER_CHARS: Final = 70
_OUTPUT: Final = N_("Output")


class Hit(NamedTuple):
    box: Box
    section: str
    before: str
    match: str
    after: str


class Search:
    """Ignores case. A message counts at the model call that wrote it or that first got it."""

    def __init__(self, facts: RunFacts, query: str) -> None:
        self._facts = facts
        self._pattern = re.compile(re.escape(query), re.IGNORECASE)
        # A short text, such as `42`, occurs in some random id or other.
        self._may_be_id = len(query) >= 8
        self._seen: set[Hashable] = set()
        self._longest: dict[str, MessageList] = {}

    def holds(self, value: Any, scope: str) -> bool:
        """Whether the text is anywhere in a value, such as one that a page has folded."""
        return any(map(self._pattern.search, self._strings(value, scope, again=True)))

    def hits(self, tree: RunTree, frames: Collection[str] = ()) -> list[Hit]:
        """The first match in each box. The input and output of `frames` are other rounds'."""
        facts = self._facts
        calls = {
            b.id: facts.model_call(b.row)
            for b in facts.threads.calls
            if isinstance(b.row, FlowNode)
        }
        messages = (message for call in calls.values() for message in (*call.new, *call.replies))
        self._seen = set(map(facts.identity, messages))
        hits = []
        for box in tree.order:
            values = list(self._values(box, box.id in frames))
            if (call := calls.get(box.id)) and isinstance(box.row, FlowNode):
                tools = facts.bound_tools(box.row)
                fixed = [*facts.system_messages(box.row), *([tools] if tools else [])]
                values += [
                    (_OUTPUT, call.replies),
                    (N_("Input"), [message for message in call.new if not message.is_system]),
                    (
                        N_("Structure"),
                        [m for m in fixed if self._is_new(("fixed", facts.identity(m)))],
                    ),
                ]
            if hit := self._first_hit(box, values):
                hits.append(hit)
        # A module's output is read after its flow, and often only passes on what was found there.
        return sorted(
            hits, key=lambda h: h.box.position + (h.box.size - 0.5 if h.section == _OUTPUT else 0)
        )

    def _first_hit(self, box: Box, values: list[tuple[str, Any]]) -> Hit | None:
        scope = getattr(box.row, "payload_scope", "")
        for section, value in values:
            for text in self._strings(value, scope):
                if match := self._pattern.search(text):
                    start = max(match.start() - _BEFORE_CHARS, 0)
                    before = ("…" if start else "") + text[start : match.start()]
                    return Hit(box, section, before, match[0], text[match.end() :][:_AFTER_CHARS])
        return None

    def _values(self, box: Box, is_frame: bool) -> Iterator[tuple[str, Any]]:
        row = box.row
        yield N_("Name"), [box.title, box.id if self._may_be_id else None]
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
            if not is_frame:
                slots = objects(row.slots)
                yield N_("Input"), [[s.get(k) for k in ("name", "value", "items")] for s in slots]
                yield _OUTPUT, row.output
            definition = self._facts.definition(row)
            if definition and self._is_new(("definition", id(definition))):
                yield N_("Structure"), definition.structure
        elif row.type == "llm":
            yield N_("Name"), row.model
        else:
            yield N_("Input"), row.input
            yield _OUTPUT, [row.output, self._facts.artifact(row)]

    def _is_new(self, thing: Hashable) -> bool:
        is_new = thing not in self._seen
        self._seen.add(thing)
        return is_new

    def _unsearched(self, scope: str, messages: MessageList) -> Iterator[Message]:
        """The steps of a loop hold one growing history, whose known beginning is skipped."""
        known = self._longest.get(scope, MessageList(()))[: len(messages)]
        for message in messages[len(known) :] if messages.starts_with(known) else messages:
            if self._is_new(self._facts.identity(message)):
                yield message
        if len(messages) > len(known):
            self._longest[scope] = messages

    def _strings(self, value: Any, scope: str, again: bool = False) -> Iterator[str]:
        """Without `again`, a list of messages gives only those that were not searched before."""
        if isinstance(value, Message):
            yield from self._strings(_contents(value), "", again=True)
        elif (messages := self._facts.messages_in(scope, value)) is not None:
            for message in messages if again else self._unsearched(scope, messages):
                yield from self._strings(message, "")
        elif isinstance(value, dict):
            for key, item in value.items():
                yield from self._strings(item, scope, again)
                yield key
        elif isinstance(value, list | tuple | MessageList):
            for item in value:
                yield from self._strings(item, scope, again)
        elif isinstance(value, str | int | float):
            yield str(value)
        elif is_dataclass(value) and not isinstance(value, Box):
            yield from self._strings([getattr(value, f.name) for f in fields(value)], scope, again)


def _contents(message: Message) -> list[Any]:
    """Base64 would match any short word sooner or later."""
    keys = ("content", "name", "arguments", "response", "uri")
    messages = [
        part.get(key) for part in message.parts if part.get("type") != "blob" for key in keys
    ]
    invalid = [call.get(key) for call in message.invalid_calls for key in ("name", "args", "error")]
    return [*messages, *invalid, message.artifact]
