"""What links one box to others across the whole run: payloads, lineage, calls and their results."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable
from functools import cached_property
from typing import Any, Final, NamedTuple

from obagent_console.reads.rows import Definition, FlowNode, Instance, Run
from obagent_console.run.context_diff import known_positions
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
from obagent_semconv.payloads import MESSAGES_KEY, parse_ranges

_MAX_MISSING_ONE_BY_ONE: Final = 10


class Use(NamedTuple):
    """A slot that took its value from another module's output."""

    box: Box
    slot_name: str


class ModelCall(NamedTuple):
    """`new` is what its context has that the call before it, if there was one, did not."""

    context: list[Message]
    new: list[Message]
    continues: bool
    replies: list[Message]

    @property
    def size(self) -> int:
        return sum(message.size for message in self.context)

    @property
    def news(self) -> list[Message]:
        """What to show unfolded. Of a history that came from elsewhere, that is its last turn."""
        if self.continues:
            return self.new or self.context[-1:]
        said = [message for message in self.new if not message.is_system]
        return last_turn(said) or self.context[-1:]


class RunFacts:
    def __init__(self, tree: RunTree) -> None:
        self.tree = tree
        flat = tree.flat
        self._messages = {
            (row.payload_scope, row.number): Message(row.payload, row.number, row.cut, row.masked)
            for row in flat.payloads
        }
        self._arrived: dict[str, list[int]] = defaultdict(list)
        self._in_order: dict[str, list[Message]] = defaultdict(list)
        for scope, number in sorted(self._messages):
            self._arrived[scope].append(number)
            self._in_order[scope].append(self._messages[scope, number])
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
        for message in self._messages.values():
            for part in message.parts if message.artifact is not None else ():
                entry, call_id = (part.get("response"), message.artifact), text_at(part, "id")
                if call_id and entry not in found[call_id]:
                    found[call_id].append(entry)
        return found

    def message(self, scope: str, number: int) -> Message:
        return self._messages.get((scope, number)) or Message(None, number)

    def messages(self, scope: str, ranges: str) -> list[Message]:
        """Costs as much as what arrived, however many are named. Bad ranges raise ValueError."""
        arrived = self._arrived.get(scope, [])
        found: list[Message] = []
        for part in parse_ranges(ranges):
            first, last = bisect_left(arrived, part.start), bisect_left(arrived, part.stop)
            if last - first == len(part) > 0:
                found += self._in_order[scope][first:last]
                continue
            expected = part.start
            for number in arrived[first:last]:
                if number > expected:
                    found += _missing(range(expected, number))
                found.append(self._messages[scope, number])
                expected = number + 1
            found += _missing(range(expected, part.stop))
        return found

    def referred(self, scope: str, value: dict[str, Any]) -> list[Message] | None:
        """The messages that an object in slots or an output stands for, if it does."""
        ranges = value.get(MESSAGES_KEY)
        try:
            return self.messages(scope, ranges) if isinstance(ranges, str) else None
        except ValueError:
            return None

    def messages_in(self, scope: str, value: Any) -> list[Message] | None:
        """The messages that a value is or stands for, if it does."""
        if is_message_list(value):
            return [Message(item) for item in value]
        return self.referred(scope, value) if isinstance(value, dict) else None

    def context(self, call: FlowNode) -> list[Message]:
        if isinstance(call.input, list):
            return [Message(value) for value in call.input if value is not None]
        return self.messages(call.payload_scope, call.input_ranges)

    def bound_tools(self, call: FlowNode) -> Message | None:
        number = call.tools_number
        return None if number is None else self.message(call.payload_scope, number)

    def model_call(self, call: FlowNode, *also_after: Box) -> ModelCall:
        """With what is new since the last call of its thread, and since those `also_after`."""
        context = self.context(call)
        earlier = {
            box.id: box for box in (self.threads.previous.get(call.node_id), *also_after) if box
        }
        start, known = 0, set[int]()
        for box in earlier.values():
            assert isinstance(box.row, FlowNode)
            before, said = self.context(box.row), replies(box.row.output)
            # Most often a history has only grown, and then only its end need be looked at.
            grown_from = len(before) if context[: len(before)] == before else 0
            rest = self._known_positions(
                before[grown_from:], said, context[grown_from:], grown_from > 0
            )
            known.update(grown_from + position for position in rest)
            start = max(start, grown_from)
        new = [m for position, m in enumerate(context[start:], start) if position not in known]
        return ModelCall(context, new, bool(start or known), replies(call.output))

    def _known_positions(
        self, before: list[Message], said: list[Message], context: list[Message], follows: bool
    ) -> set[int]:
        """`said` was the reply to `before`. With `follows`, what precedes `context` is known."""
        known: set[int] = set()
        # Apart, so that a prompt which tells the time does not make the rest harder to align.
        for is_system in (True, False):
            positions = [n for n, message in enumerate(context) if message.is_system == is_system]
            old = [self.identity(m) for m in (*before, *said) if m.is_system == is_system]
            new = [self.identity(context[position]) for position in positions]
            known.update(positions[index] for index in known_positions(old, new))
        # Some clients send a reply back in pieces, a message for each part.
        pieces = {part_identity(part) for reply in said for part in reply.parts}
        for position in range(
            max(known, default=-1 if follows else len(context)) + 1, len(context)
        ):
            message = context[position]
            if message.role != "assistant" or not pieces >= set(map(part_identity, message.parts)):
                break
            known.add(position)
        return known

    def system_messages(self, call: FlowNode) -> list[Message]:
        """Without going through the rest of its context."""
        if isinstance(call.input, list):
            return [message for message in self.context(call) if message.is_system]
        numbers = self._system_numbers.get(call.payload_scope, [])
        return [
            self._messages[call.payload_scope, number]
            for part in parse_ranges(call.input_ranges)
            for number in numbers[
                bisect_left(numbers, part.start) : bisect_left(numbers, part.stop)
            ]
        ]

    @cached_property
    def _system_numbers(self) -> dict[str, list[int]]:
        return {
            scope: [number for number in numbers if self._messages[scope, number].is_system]
            for scope, numbers in self._arrived.items()
        }

    def identity(self, message: Message) -> Hashable:
        """Equal for messages that say the same. They must be this run's, which keeps them alive."""
        if message.value is None:
            return message.number, message.size
        if (key := id(message.value)) not in self._identities:
            parts = (part for part in message.parts if part.get("type") != "reasoning")
            self._identities[key] = hash((message.role, *map(part_identity, parts)))
        return self._identities[key]


def _missing(numbers: range) -> list[Message]:
    if len(numbers) > _MAX_MISSING_ONE_BY_ONE:
        return [Message(None, numbers.start, size=len(numbers))]
    return [Message(None, number) for number in numbers]
