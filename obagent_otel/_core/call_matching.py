"""Matches the calls of a run, to detect one reported twice and to complete one reported in part."""

import time
from collections import deque
from collections.abc import Callable, Hashable
from typing import NamedTuple

from obagent_otel._core.calls import Messages, ModelReply, Request, Result, ToolCall
from obagent_otel._core.messages import text_of_message, tool_calls_of
from obagent_otel._core.runtime import runtime
from obagent_semconv.messages import parts_in

_MAX_REMEMBERED = 1000
_PSEUDO_TOOLS = ("final_result", "final_answer", "transfer_to_")


class Requested(NamedTuple):
    """A tool call in a model's reply. `is_guess` is set if another in that reply matches too."""

    call: ToolCall
    is_guess: bool


class _SeenCall(NamedTuple):
    keys: set[Hashable]
    # The adapter or instrumentation that reported it. No source reports a call twice.
    source: str
    at_ns: int


class CallMatcher:
    """Created once other instrumentation starts a span in the run. Thread-safe."""

    def __init__(self) -> None:
        # For each reply, the tool calls that it requested and that nothing has reported yet.
        self._requested: deque[list[ToolCall]] = deque(maxlen=_MAX_REMEMBERED)
        self._seen: deque[_SeenCall] = deque(maxlen=_MAX_REMEMBERED)
        # For each model call whose span is open, a function that ends it if its reply requests the
        # named tool.
        self.open_replies: dict[Callable[[str], None], None] = {}

    def expect(self, reply: ModelReply) -> None:
        calls = tool_calls_of(reply.messages[0]) if reply.messages else []
        if calls:
            with runtime.lock:
                self._requested.append([ToolCall(c["name"], c["args"], c["id"]) for c in calls])

    def take_requested(self, call: ToolCall) -> Requested | None:
        """The model's request for a tool call that is starting, with its id and arguments."""
        # A framework may run the tools that a reply asks for before it ends the reply's span.
        for end_if_tool_requested in list(self.open_replies):
            end_if_tool_requested(call.name)
        return self._take(call)

    def _take(self, call: ToolCall) -> Requested | None:
        with runtime.lock:
            for waiting in reversed(self._requested):
                named = [each for each in waiting if each.name == call.name]
                if call.call_id:
                    fitting = [each for each in waiting if each.call_id == call.call_id]
                else:
                    fitting = [each for each in named if each.arguments == call.arguments] or named
                if fitting:
                    waiting.remove(first := fitting[0])
                    if not waiting:
                        self._requested.remove(waiting)
                    return Requested(
                        first, any(each.arguments != first.arguments for each in fitting)
                    )
        return None

    def take_answered(self, messages: Messages) -> list[tuple[ToolCall, object]]:
        """The unreported tool calls whose results are in these messages, with those results."""
        if not self._requested:
            return []
        # Some instrumentors leave out the id of a result. Results come in the order of the calls.
        ids = [part.get("id") for part in parts_in(list(messages), "tool_call")]
        answers = list(parts_in(list(messages), "tool_call_response"))
        in_order = ids if len(ids) == len(answers) else [None] * len(answers)
        results = {
            part.get("id") or call_id or "": part.get("response")
            for part, call_id in zip(answers, in_order, strict=True)
        }
        with runtime.lock:
            found = [
                each for waiting in self._requested for each in waiting if each.call_id in results
            ]
            for each in found:
                self._take(each)
        return [(each, results[each.call_id]) for each in found]

    def never_reported(self) -> list[ToolCall]:
        """Requested tool calls that nothing reported, except handoffs and final answers."""
        with runtime.lock:
            asked = [each for waiting in self._requested for each in waiting]
        return [each for each in asked if not each.name.startswith(_PSEUDO_TOOLS)]

    def note(self, request: Request, result: Result | None, source: str) -> None:
        made = _SeenCall(_match_keys(request, result), source, time.time_ns())
        with runtime.lock:
            self._seen.append(made)

    def take_duplicate(
        self, request: Request, result: Result | None, source: str, since_ns: int
    ) -> bool:
        """Whether another source has reported this call since then. Each report matches once."""
        keys = _match_keys(request, result)
        with runtime.lock:
            for made in self._seen:
                if made.source != source and made.at_ns >= since_ns and keys & made.keys:
                    self._seen.remove(made)
                    return True
        return False


def _match_keys(request: Request, result: Result | None) -> set[Hashable]:
    """Two reports of a call share at least one: the tool's name, the reply's text, its tokens."""
    if isinstance(request, ToolCall):
        return {request.name}
    if not isinstance(result, ModelReply):
        return set()
    keys: set[Hashable] = {result.usage[:2]} if result.usage.input else set()
    for message in result.messages[:1]:
        text = text_of_message(message)
        names = [call["name"] for call in tool_calls_of(message)]
        if text or names:
            keys.add(hash((text.strip(), *names)))
    return keys
