"""A run as its messages, in order, with sub-agents nested."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, Final, Literal, NamedTuple

from obagent_console.reads.rows import FlowNode
from obagent_console.run.disclosure import Disclosure, Window
from obagent_console.run.facts import RunFacts
from obagent_console.run.message_lists import MessageList
from obagent_console.run.messages import Message, gist, last_turn, text_at
from obagent_console.run.previews import call_line
from obagent_console.run.threads import tool_calls
from obagent_console.run.tree import Box, RunTree

_WINDOW: Final = 60


class Entry(NamedTuple):
    """A `group` is a sub-agent or a branch, with entries of its own. So may a `tool` have."""

    kind: Literal["call", "tool", "group", "failure", "event"]
    box: Box


class ToolUse(NamedTuple):
    """A tool call, with the span that ran it and the result that the model got, where known."""

    name: str
    arguments: Any
    tool: Box | None
    response: Message | None = None

    @property
    def result(self) -> Any:
        if self.response:
            return self.response.parts[0].get("response")
        return getattr(self.tool.row, "output", None) if self.tool else None

    @property
    def preview(self) -> str:
        error = getattr(self.tool.row, "error", "") if self.tool else ""
        return call_line(self.arguments, gist(error or self.result))


class Turn(NamedTuple):
    """What one model call adds. `history` came before the run, or from outside this agent."""

    prompts: list[Message]
    history: MessageList
    new: list[Message]
    replies: list[Message]
    uses: list[ToolUse]
    is_recorded: bool


class Conversation:
    """Of the boxes within `top`, which may be those of one round."""

    def __init__(
        self, facts: RunFacts, tree: RunTree, top: Box, selected: Box | None, disclosure: Disclosure
    ) -> None:
        self._facts, self._tree, self._top = facts, tree, top
        self._selected, self._disclosure = selected, disclosure
        self._before: dict[str, Box] = {}
        self._after: dict[str, Box] = {}
        # Boxes that hold a model call which no tool started, and agents that made one themselves.
        self._with_calls: set[Box] = set()
        self._agents: dict[Box, Box | None] = {tree.root: None}
        for box in reversed(tree.order):
            if box.parent and (box.is_chat or (box in self._with_calls and box.type != "tool")):
                self._with_calls.add(box.parent)
        for box in tree.order:
            if box.parent:
                outer = self._agents[box.parent] if box.parent.type == "module" else None
                self._agents[box] = box.parent if box.parent.kind == "agent" else outer
        self._agents_with_calls = {self._agents[box] for box in tree.order if box.is_chat}

    @property
    def is_empty(self) -> bool:
        return not any(box.is_chat for box in self._tree.subtree(self._top))

    def entries(self, top: Box) -> list[Entry]:
        """A tool that ran for a reply is part of that reply's turn."""
        found: list[Entry] = []
        waiting: list[Box | Entry] = (
            [*reversed(list(top.children()))] if top.type != "llm" else [top]
        )
        if top.type == "module" and top.began_failure:
            waiting.insert(0, Entry("failure", top))
        while waiting:
            box = waiting.pop()
            if isinstance(box, Entry):
                found.append(box)
            elif box.is_chat:
                found.append(Entry("call", box))
            elif box.type in ("alert", "note"):
                found.append(Entry("event", box))
            elif box.type == "tool":
                if not self._is_in_a_turn(box):
                    found.append(Entry("tool", box))
            elif self.is_group(box):
                found.append(Entry("group", box))
            else:
                if box.type == "module" and box.began_failure:
                    waiting.append(Entry("failure", box))
                waiting.extend(reversed(list(box.children())))
        calls = [entry.box for entry in found if entry.kind == "call"]
        for earlier, later in pairwise(calls):
            self._before[later.id], self._after[earlier.id] = earlier, later
        return found

    def _is_in_a_turn(self, tool: Box) -> bool:
        request = self._facts.threads.requests.get(tool.id)
        return request is not None and self._is_shown(request.call)

    def _is_shown(self, box: Box) -> bool:
        own = self._tree.boxes.get(box.id)
        return own is not None and self._top.holds(own)

    def is_group(self, box: Box) -> bool:
        if box not in self._with_calls or box.type != "module":
            return False
        outer = self._agents[box]
        is_sub_agent = (
            box.kind == "agent" and outer is not None and outer in self._agents_with_calls
        )
        return is_sub_agent or len(box.step) > 1

    def windows(self, top: Box) -> Iterator[Window]:
        """Of its entries. While a run goes on, the end is what a reader waits for."""
        entries = self.entries(top)
        needed = [0, len(entries) - 1] if top.status == "running" else [0]
        if self._selected:
            needed += [n for n, entry in enumerate(entries) if self._leads_to_selection(entry)]
        return self._disclosure.windows(f"said-{top.id}.entries", entries, _WINDOW, needed)

    def use_windows(self, call: Box, uses: list[ToolUse]) -> Iterator[Window]:
        needed = [n for n, use in enumerate(uses) if use.tool and self.holds_selection(use.tool)]
        return self._disclosure.windows(f"said-{call.id}.uses", uses, _WINDOW, [0, *needed])

    def holds_selection(self, box: Box) -> bool:
        selected = self._selected
        return selected is not None and self._tree.boxes.get(box.id) is box and box.holds(selected)

    def _leads_to_selection(self, entry: Entry) -> bool:
        if entry.kind == "failure":
            return entry.box is self._selected
        tools = filter(None, map(self._tool_for, self._requests(entry.box)))
        return any(map(self.holds_selection, (entry.box, *tools)))

    def speaker(self, call: Box) -> Box:
        """The module that a reply is shown under: an agent, and not its model node."""
        for box in call.ancestors():
            if box.kind == "agent":
                return box
            if box.is_declared or box.type != "module":
                break
        return call.parent or call

    def turn(self, call: Box) -> Turn:
        assert isinstance(call.row, FlowNode)
        neighbours = [box] if (box := self._before.get(call.id)) else []
        sent = self._facts.model_call(call.row, *neighbours)
        # The results of tool calls stand with those calls.
        earlier = [*neighbours, self._facts.threads.previous.get(call.id)]
        shown = {
            id(response.parts[0])
            for box in earlier
            if box and self._is_shown(box)
            for response in self._responses(box).values()
        }
        new = [rest for message in sent.new if (rest := _without(message, shown))]
        spoken = [message for message in new if not message.is_system]
        latest = spoken if sent.continues else last_turn(spoken)
        responses = self._responses(call)
        uses = [
            ToolUse(
                text_at(part, "name"),
                part.get("arguments"),
                self._tool_for(part),
                responses.get(index),
            )
            for index, part in enumerate(self._requests(call))
        ]
        prompts = [message for message in new if message.is_system]
        history = MessageList(spoken[: len(spoken) - len(latest)])
        return Turn(prompts, history, latest, sent.replies, uses, bool(sent.context))

    @staticmethod
    def text_parts(reply: Message) -> list[dict[str, Any]]:
        """Its parts other than tool calls, which are drawn with their results."""
        return [part for part in reply.parts if part.get("type") != "tool_call"]

    @staticmethod
    def use_of(tool: Box) -> ToolUse:
        return ToolUse(tool.title, getattr(tool.row, "input", None), tool)

    @staticmethod
    def _requests(call: Box) -> list[dict[str, Any]]:
        return tool_calls(call.row) if isinstance(call.row, FlowNode) and call.type == "llm" else []

    def _tool_for(self, part: dict[str, Any]) -> Box | None:
        tool = self._facts.threads.tool_for(part)
        return tool and self._tree.boxes.get(tool.id, tool)

    def _responses(self, call: Box) -> dict[int, Message]:
        """What the next call got for each of this call's requests, as messages of one part."""
        requests = self._requests(call)
        found: dict[int, Message] = {}
        for later in (self._after.get(call.id), self._facts.threads.next.get(call.id)):
            if len(found) == len(requests) or later is None or not isinstance(later.row, FlowNode):
                continue
            for message in self._facts.model_call(later.row, call).new:
                for part in message.parts:
                    if part.get("type") == "tool_call_response":
                        _assign(found, requests, message, part)
        return found


def _assign(
    found: dict[int, Message],
    requests: list[dict[str, Any]],
    message: Message,
    part: dict[str, Any],
) -> None:
    """To the first unanswered request with its id. Where there are no ids, that is in order."""
    for index, request in enumerate(requests):
        if index not in found and text_at(request, "id") == text_at(part, "id"):
            found[index] = message._replace(value=message.value | {"parts": [part]})
            return


def _without(message: Message, shown: set[int]) -> Message | None:
    parts = [part for part in message.parts if id(part) not in shown]
    if len(parts) == len(message.parts):
        return message
    return message._replace(value=message.value | {"parts": parts}, number=None) if parts else None
