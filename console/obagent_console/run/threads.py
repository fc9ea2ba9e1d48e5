"""How a run's model calls follow one another, and which tools ran for their replies."""

from collections import defaultdict
from functools import cached_property
from typing import Any, NamedTuple

from obagent_console.reads.rows import FlowNode, Instance
from obagent_console.run.messages import replies, text_at
from obagent_console.run.tree import Box, RunTree


class Request(NamedTuple):
    """A reply's `tool_call` part, and the model call that made it."""

    call: Box
    part: dict[str, Any]


class Threads:
    """Boxes are those of the whole run. Those of a round are looked up by their ids."""

    def __init__(self, tree: RunTree) -> None:
        self._tree = tree
        self.calls = [box for box in tree.order if box.type == "llm"]
        self.previous: dict[str, Box] = {}
        self.next: dict[str, Box] = {}
        last: dict[object, Box] = {}
        for box in filter(lambda call: call.is_chat, self.calls):
            thread = _thread_of(box)
            if thread in last and len(box.step) == 1:
                self.previous[box.id] = last[thread]
                self.next[last[thread].id] = box
            last[thread] = box

    def tool_for(self, part: dict[str, Any]) -> Box | None:
        """The tool that ran for a reply's `tool_call` part."""
        return self._tools.get(id(part))

    @cached_property
    def _tools(self) -> dict[int, Box]:
        boxes = self._tree.boxes
        return {id(request.part): boxes[tool_id] for tool_id, request in self.requests.items()}

    @cached_property
    def requests(self) -> dict[str, Request]:
        """By the id of the tool that ran for each.

        Some models use an id more than once, and some producers give a tool none. So a tool
        answers the latest request that is still open, by its id or else by its name.
        """
        open_requests: dict[tuple[str, str], list[Request]] = defaultdict(list)
        found: dict[str, Request] = {}
        answered: set[int] = set()
        for box in self._tree.order:
            if not isinstance(row := box.row, FlowNode):
                continue
            if box.type == "llm":
                for part in reversed(tool_calls(row)):
                    for field in ("id", "name"):
                        open_requests[field, text_at(part, field)].append(Request(box, part))
            elif box.type == "tool":
                wanted = ("id", row.tool_call_id) if row.tool_call_id else ("name", row.name)
                waiting = open_requests[wanted]
                while waiting and id(waiting[-1].part) in answered:
                    waiting.pop()
                if waiting:
                    position = _with_arguments(waiting, row.input)
                    found[box.id] = waiting.pop(position)
                    answered.add(id(found[box.id].part))
        return found


def tool_calls(call: FlowNode) -> list[dict[str, Any]]:
    parts = (part for reply in replies(call.output) for part in reply.parts)
    return [part for part in parts if part.get("type") == "tool_call"]


def _with_arguments(waiting: list[Request], arguments: Any) -> int:
    """One reply may ask for a tool several times, and those calls start in any order."""
    for position in range(-1, -min(len(waiting), 50) - 1, -1):
        if waiting[position].call is not waiting[-1].call:
            break
        if waiting[position].part.get("arguments") == arguments:
            return position
    return -1


def _thread_of(call: Box) -> object:
    """Calls continue one another within an instance, and across the turns of a loop's step."""
    module = call.parent
    if module is None or not isinstance(row := module.row, Instance):
        return module
    is_turn = row.graph_node or (not row.declared and len(module.step) == 1)
    return (module.parent, row.module_key, row.branch_key) if is_turn else module
