"""What links one box to others across the whole run: payloads, lineage, calls and their results."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from obagent_console.reads.rows import Definition, FlowNode, Instance, Run
from obagent_console.run.context_diff import new_positions
from obagent_console.run.message_lists import MessageList, PayloadScope
from obagent_console.run.messages import (
    Message,
    last_turn,
    objects,
    objects_at,
    part_identity,
    replies,
    text_at,
)
from obagent_console.run.threads import Threads
from obagent_console.run.tree import Box, RunTree
from obagent_semconv.messages import is_message_list
from obagent_semconv.payloads import MESSAGES_KEY


class Use(NamedTuple):
    """A slot that took its value from another module's output."""

    box: Box
    slot_name: str


class ModelCall(NamedTuple):
    """`new` is what its context has that the call before it, if there was one, did not."""

    context: MessageList
    new: MessageList
    replies: list[Message]

    @property
    def continues(self) -> bool:
        return len(self.new) < len(self.context)

    @property
    def unfolded(self) -> Sequence[Message]:
        """What the page shows at once. Of a history that came from elsewhere, its last turn."""
        return (self.new if self.continues else last_turn(self.new)) or self.context[-1:]


class RunFacts:
    def __init__(self, tree: RunTree) -> None:
        self.tree = tree
        flat = tree.flat
        by_scope: dict[str, list[Message]] = defaultdict(list)
        for row in flat.payloads:
            by_scope[row.payload_scope].append(
                Message(row.payload, row.number, row.cut, row.masked)
            )
        self._scopes = {name: PayloadScope(messages) for name, messages in by_scope.items()}
        self._definitions = {(row.module_key, row.fingerprint): row for row in flat.definitions}
        self._uses: dict[str, list[Use]] = defaultdict(list)
        self._identities: dict[int, Hashable] = {}
        self._nested_runs: dict[str, list[Run]] = defaultdict(list)
        for run in flat.nested_runs:
            is_known = run.parent_inst_id in tree.boxes
            self._nested_runs[run.parent_inst_id if is_known else tree.root.id].append(run)

        for box in tree.order:
            if isinstance(box.row, Instance):
                self._note_uses(box, box.row)
        self.threads = Threads(tree)

    def _note_uses(self, box: Box, instance: Instance) -> None:
        for slot in objects(instance.slots):
            sources = {text_at(origin, "inst_id") for origin in objects_at(slot, "origin")}
            for inst_id in sources - {""}:
                self._uses[inst_id].append(Use(box, text_at(slot, "name")))

    def definition(self, instance: Instance) -> Definition | None:
        return self._definitions.get((instance.module_key, instance.fingerprint))

    def uses(self, box: Box) -> list[Use]:
        return self._uses.get(box.id, [])

    def lacks_model_call(self, box: Box) -> bool:
        """For a module that was declared to be one, and returned. It may have gone unrecorded."""
        if not (box.is_declared and box.kind == "llm") or box.usage.llm_calls:
            return False
        return getattr(box.row, "status", "") == "success" and not self.nested_runs(box)

    def nested_runs(self, box: Box) -> list[Run]:
        return self._nested_runs.get(box.id, [])

    def artifact(self, tool: FlowNode) -> Any:
        """What a tool gave beside its result, which only the message made of it holds."""
        found = self._artifacts.get(tool.tool_call_id, [])
        # Some models use an id more than once.
        alike = [artifact for response, artifact in found if response == tool.output]
        return alike[0] if len(alike) == 1 else None

    @cached_property
    def _artifacts(self) -> dict[str, list[tuple[Any, Any]]]:
        found: dict[str, list[tuple[Any, Any]]] = defaultdict(list)
        for message in (m for scope in self._scopes.values() for m in scope.by_number.values()):
            for part in message.parts if message.artifact is not None else ():
                entry, call_id = (part.get("response"), message.artifact), text_at(part, "id")
                if call_id and entry not in found[call_id]:
                    found[call_id].append(entry)
        return found

    def message(self, scope: str, number: int) -> Message:
        return self._scope(scope).by_number.get(number) or Message(None, number)

    def messages(self, scope: str, ranges: str) -> MessageList:
        """Raises ValueError for what is no list of ranges."""
        return self._scope(scope).messages(ranges)

    def _scope(self, name: str) -> PayloadScope:
        return self._scopes.get(name) or PayloadScope()

    def resolve_messages(self, scope: str, value: dict[str, Any]) -> MessageList | None:
        """The messages that an object in slots or an output refers to, if it does."""
        ranges = value.get(MESSAGES_KEY)
        try:
            return self.messages(scope, ranges) if isinstance(ranges, str) else None
        except ValueError:
            return None

    def messages_in(self, scope: str, value: Any) -> MessageList | None:
        """The messages that a value is or refers to, if it does."""
        if is_message_list(value):
            return MessageList(map(Message, value))
        return self.resolve_messages(scope, value) if isinstance(value, dict) else None

    def context(self, call: FlowNode) -> MessageList:
        if isinstance(call.input, list):
            return MessageList(Message(value) for value in call.input if value is not None)
        return self.messages(call.payload_scope, call.input_ranges)

    def system_messages(self, call: FlowNode) -> list[Message]:
        return list(self.context(call).flagged("is_system"))

    def bound_tools(self, call: FlowNode) -> Message | None:
        number = call.tools_number
        return None if number is None else self.message(call.payload_scope, number)

    def model_call(self, call: FlowNode, *also_after: Box) -> ModelCall:
        """With what is new since the last call of its thread, and since those `also_after`."""
        context = new = self.context(call)
        earlier = {b.id: b.row for b in (self.threads.previous.get(call.node_id), *also_after) if b}
        since_each = [
            new_positions(self.context(row), replies(row.output), context, self.identity)
            for row in earlier.values()
            if isinstance(row, FlowNode)
        ]
        if since_each:
            new = context.at(set.intersection(*since_each))
        return ModelCall(context, new, replies(call.output))

    def identity(self, message: Message) -> Hashable:
        """Equal for messages with the same content. Cached by `id`, so only for this run's."""
        if message.value is None:
            return message.number, message.size
        if (key := id(message.value)) not in self._identities:
            parts = (part for part in message.parts if part.get("type") != "reasoning")
            self._identities[key] = hash((message.role, *map(part_identity, parts)))
        return self._identities[key]
