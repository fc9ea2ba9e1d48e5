"""What links one box to others across the whole run: payloads, lineage, calls and their results."""

from bisect import bisect_left
from collections import defaultdict
from typing import Any, Final, NamedTuple

from obagent_console.reads.rows import Definition, FlowNode, Instance, Run
from obagent_console.run.messages import Message, objects, objects_at, replies, text_at
from obagent_console.run.tree import Box, RunTree
from obagent_semconv.payloads import MESSAGES_KEY, parse_ranges

_MAX_NEWS: Final = 4
_MAX_MISSING_ONE_BY_ONE: Final = 10


class Use(NamedTuple):
    """A slot that took its value from another module's output."""

    box: Box
    slot_name: str


class Conversation(NamedTuple):
    """A model call. The first `known` messages of its context were in the call before it."""

    context: list[Message]
    known: int
    replies: list[Message]

    @property
    def news(self) -> list[Message]:
        """The last few new messages. The system prompt is in the structure, and in the context."""
        new = [message for message in self.context[self.known :] if message.role != "system"]
        return new[-_MAX_NEWS:] or self.context[self.known :][-1:]


class RunFacts:
    def __init__(self, tree: RunTree) -> None:
        self.tree = tree
        flat = tree.flat
        self._messages = {
            (row.payload_scope, row.number): Message(row.payload, row.number, row.cut, row.masked)
            for row in flat.payloads
        }
        self._arrived: dict[str, list[int]] = defaultdict(list)
        for scope, number in sorted(self._messages):
            self._arrived[scope].append(number)
        self._definitions = {(row.module_key, row.fingerprint): row for row in flat.definitions}
        self._uses: dict[str, list[Use]] = defaultdict(list)
        self._tools: dict[str, list[Box]] = defaultdict(list)
        self._previous_calls: dict[str, FlowNode] = {}
        self._nested_runs: dict[str, list[Run]] = defaultdict(list)
        for run in flat.nested_runs:
            is_known = run.parent_inst_id in tree.boxes
            self._nested_runs[run.parent_inst_id if is_known else tree.root.id].append(run)

        last_calls: dict[object, FlowNode] = {}
        for box in tree.order:
            if isinstance(box.row, Instance):
                self._note_uses(box, box.row)
            elif isinstance(box.row, FlowNode) and box.type == "tool" and box.row.tool_call_id:
                self._tools[box.row.tool_call_id].append(box)
            elif isinstance(box.row, FlowNode) and box.type == "llm":
                thread = _thread_of(box)
                if thread in last_calls and len(box.step) == 1:
                    self._previous_calls[box.id] = last_calls[thread]
                last_calls[thread] = box.row

    def _note_uses(self, box: Box, instance: Instance) -> None:
        for slot in objects(instance.slots):
            sources = {text_at(origin, "inst_id") for origin in objects_at(slot, "origin")}
            for inst_id in sources - {""}:
                self._uses[inst_id].append(Use(box, text_at(slot, "name")))

    def definition(self, instance: Instance) -> Definition | None:
        return self._definitions.get((instance.module_key, instance.fingerprint))

    def uses(self, box: Box) -> list[Use]:
        return self._uses.get(box.id, [])

    def nested_runs(self, box: Box) -> list[Run]:
        return self._nested_runs.get(box.id, [])

    def answering_tool(self, call: Box, tool_call_id: str) -> Box | None:
        """The tool that ran for one of a reply's calls. Some models use an id more than once."""
        after = self.tree.boxes[call.id].place
        return next((box for box in self._tools.get(tool_call_id, ()) if box.place > after), None)

    def message(self, scope: str, number: int) -> Message:
        return self._messages.get((scope, number)) or Message(None, number)

    def messages(self, scope: str, ranges: str) -> list[Message]:
        """Costs as much as what arrived, however many are named. Bad ranges raise ValueError."""
        arrived = self._arrived.get(scope, [])
        found: list[Message] = []
        for part in parse_ranges(ranges):
            expected = part.start
            for number in arrived[bisect_left(arrived, expected) : bisect_left(arrived, part.stop)]:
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

    def context(self, call: FlowNode) -> list[Message]:
        return self.messages(call.payload_scope, call.input_ranges)

    def bound_tools(self, call: FlowNode) -> Message | None:
        number = call.tools_number
        return None if number is None else self.message(call.payload_scope, number)

    def conversation(self, call: FlowNode) -> Conversation:
        context = self.context(call)
        known = 0
        if previous := self._previous_calls.get(call.node_id):
            before = self.context(previous) + replies(previous.output)
            for old, new in zip(before, context, strict=False):
                if (old.role, old.parts, old.size) != (new.role, new.parts, new.size):
                    break
                known += 1
        return Conversation(context, known, replies(call.output))


def _missing(numbers: range) -> list[Message]:
    if len(numbers) > _MAX_MISSING_ONE_BY_ONE:
        return [Message(None, numbers.start, size=len(numbers))]
    return [Message(None, number) for number in numbers]


def _thread_of(call: Box) -> object:
    """Calls continue one another within an instance, and across the turns of a graph's node."""
    module = call.parent
    if module and isinstance(module.row, Instance) and module.row.graph_node:
        return module.parent, module.row.module_key, module.row.branch_key
    return module
