"""What a run remembers of its calls, to know one that it hears of twice or only in part."""

import time
from collections import deque
from collections.abc import Hashable
from typing import NamedTuple

from obagent_otel._core.calls import Messages, ModelReply, ToolCall
from obagent_otel._core.messages import text_of_message, tool_calls_of
from obagent_otel._core.runtime import runtime
from obagent_semconv.messages import parts_in

_MAX_REMEMBERED = 1000


class Asked(NamedTuple):
    """A tool call in a model's reply. One `is_guess` if another in that reply fits as well."""

    call: ToolCall
    is_guess: bool


class _Made(NamedTuple):
    identity: Hashable
    # The adapter or instrumentation that told of it. None tells of a call twice.
    teller: str
    at_ns: int


class CallMatcher:
    """Only a run in which other instrumentation has started a span has one. Safe on any thread."""

    def __init__(self) -> None:
        # The tool calls that nothing has told of yet, for each reply.
        self._asked: deque[list[ToolCall]] = deque(maxlen=_MAX_REMEMBERED)
        self._made: deque[_Made] = deque(maxlen=_MAX_REMEMBERED)

    def expect(self, reply: ModelReply) -> None:
        calls = tool_calls_of(reply.messages[0]) if reply.messages else []
        if calls:
            with runtime.lock:
                self._asked.append([ToolCall(c["name"], c["args"], c["id"]) for c in calls])

    def take_asked(self, call: ToolCall) -> Asked | None:
        """The model's own words for a tool call that is starting."""
        with runtime.lock:
            for waiting in reversed(self._asked):
                named = [each for each in waiting if each.name == call.name]
                if call.call_id:
                    fitting = [each for each in waiting if each.call_id == call.call_id]
                else:
                    fitting = [each for each in named if each.arguments == call.arguments] or named
                if fitting:
                    waiting.remove(first := fitting[0])
                    if not waiting:
                        self._asked.remove(waiting)
                    return Asked(first, any(each.arguments != first.arguments for each in fitting))
        return None

    def take_answered(self, messages: Messages) -> list[tuple[ToolCall, object]]:
        """The tool calls that a request shows to have been made unheard, with their results."""
        if not self._asked:
            return []
        parts = parts_in(list(messages), "tool_call_response")
        results = {part["id"]: part.get("response") for part in parts if part.get("id")}
        with runtime.lock:
            found = [each for waiting in self._asked for each in waiting if each.call_id in results]
            for each in found:
                self.take_asked(each)
        return [(each, results[each.call_id]) for each in found]

    def note(self, identity: Hashable, teller: str) -> None:
        with runtime.lock:
            self._made.append(_Made(identity, teller, time.time_ns()))

    def take_twin(self, identity: Hashable, teller: str, since_ns: int = 0) -> bool:
        """Whether another has told of this call since then. Each call stands for one twin."""
        with runtime.lock:
            for made in self._made:
                if made.identity == identity and made.teller != teller and made.at_ns >= since_ns:
                    self._made.remove(made)
                    return True
        return False


def identity_of(reply: ModelReply) -> Hashable:
    """What every account of one reply has in common: what it says, and the tools it asks for."""
    message = reply.messages[0] if reply.messages else {"role": "assistant", "parts": []}
    text = text_of_message(message) if isinstance(message, dict) else str(message.text)
    return hash(text.strip()), tuple(call["name"] for call in tool_calls_of(message))
