"""Events for calls that a program reports after making them. A halt stops it at the report."""

from typing import Any

from obagent_otel._core.frames import Frame
from obagent_otel._core.usage import Usage
from obagent_otel._core.values import Copier, text_of
from obagent_otel._guard import guard
from obagent_otel._integrations import by_hand
from obagent_otel._observers import gate, translation
from obagent_otel._observers.dispatch import CallMode
from obagent_otel._observers.events import (
    BaseEvent,
    ModelResponse,
    ToolCallEvent,
    ToolCalls,
    ToolErrorEvent,
    ToolResultEvent,
)
from obagent_otel._observers.loops import run_unsuspended, running_loop


def model_call(frame: Frame, reply: by_hand.Reply, usage: Usage) -> None:
    events: list[BaseEvent] = []
    with guard:
        calls = ToolCalls(
            translation.call_event(call["name"], call["args"], call["id"])
            for call in by_hand.tool_calls_in(Copier().copy(reply.tool_calls))
        )
        events = [
            ModelResponse(text_of(reply.content or ""), calls, translation.usage_event(usage))
        ]
    _announce(frame, events)


def tool_call(
    frame: Frame, name: str, arguments: Any, result: Any, ok: bool | None, call_id: str | None
) -> None:
    call = translation.call_event(text_of(name), {} if arguments is None else arguments, call_id)
    kind = ToolResultEvent if ok is None or ok else ToolErrorEvent
    _announce(frame, [call, kind(call.id, call.name, result)])


def conversation(frame: Frame, given: Any) -> None:
    assert frame.run.hub is not None
    heard_ids = frame.run.hub.heard_ids
    events: list[BaseEvent] = []
    with guard:
        asked: dict[str, ToolCallEvent] = {}
        heard = set(heard_ids.copy()) - {None}
        for message in by_hand.messages_in(given) or ():
            if message.type in ("ai", "AIMessageChunk"):
                response = translation.response_event(message, {})
                asked |= {call.id: call for call in response.tool_calls}
                if message.id not in heard:
                    heard_ids.append(message.id)
                    events.append(response)
            elif message.type == "tool" and message.tool_call_id not in heard:
                heard_ids.append(message.tool_call_id)
                call = asked.get(message.tool_call_id) or translation.call_event(
                    message.name or "tool", {}, message.tool_call_id
                )
                events += [call.replace(), translation.result_event(call, message)]
    _announce(frame, events)


def _announce(frame: Frame, events: list[BaseEvent]) -> None:
    if (scope := gate.scope_of(frame)) is None:
        return
    mode = CallMode.BLOCK if running_loop() is None else CallMode.START
    for event in events:
        decision = run_unsuspended(gate.announce(scope, event, mode))
        run_unsuspended(gate.demand_unchanged(scope, event, decision, mode))
    scope.hub.check(scope.frame)
