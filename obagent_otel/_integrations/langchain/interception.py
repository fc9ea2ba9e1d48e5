"""Makes a call with the interrupters' changes. `call`, `react` and the middleware share this."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any

from langchain_core.messages import BaseMessage, convert_to_messages
from pydantic import TypeAdapter

from obagent_otel._core.endings import describe
from obagent_otel._core.hubs import CallMode
from obagent_otel._integrations.langchain import records, translation
from obagent_otel._observers import calls, gate
from obagent_otel._observers.events import (
    ModelRequest,
    ModelResponse,
    ToolCallEvent,
    ToolErrorEvent,
    ToolResultEvent,
)
from obagent_otel._observers.scopes import ObserverScope
from obagent_semconv import json_text

_CALL_SUPPRESSED = "An observer blocked this call, so it was not made."
_RESULT_SUPPRESSED = "The tool ran, but an observer withheld its result."
_REPLY_SUPPRESSED = "An observer withheld the model's reply."

# What a malformed replacement raises on its way to becoming a message.
MALFORMED = (ValueError, TypeError, AttributeError, NotImplementedError)


@contextmanager
def _intercepting(event: ModelRequest | ToolCallEvent) -> Iterator[gate.InterceptedCall]:
    current = gate.InterceptedCall(event)
    token = gate.intercepted.set(current)
    try:
        yield current
    finally:
        gate.intercepted.reset(token)


async def call_model(
    scope: ObserverScope,
    mode: CallMode,
    model: Any,
    messages: list[BaseMessage],
    send: Callable[[list[BaseMessage]], Awaitable[Any]],
    *,
    shows_alerts: bool,
) -> tuple[Any, ModelResponse | None]:
    """Returns the result of `send`, or None if it was not called, and any replacement reply."""
    name = getattr(model, "model_name", None) or getattr(model, "model", None)
    request = calls.request_event(messages, name if isinstance(name, str) else "")
    decision = await gate.announce_call(scope, request, mode)
    if not isinstance(decision.event, ModelRequest):
        answer = decision.event
        return None, answer if isinstance(answer, ModelResponse) else ModelResponse(
            _CALL_SUPPRESSED
        )
    if decision.is_changed:
        try:
            messages = translation.messages_of(decision.event, messages)
        except MALFORMED as error:
            await refuse_malformed(scope, "a model call", error, mode)
    alerts = scope.run.pending_alerts.take() if shows_alerts else []
    messages = translation.with_alerts_shown(messages, alerts)
    with _intercepting(ModelRequest(messages=messages)) as current:
        try:
            result = await send(messages)
        except BaseException:
            scope.run.pending_alerts.put_back(alerts)
            raise
    if current.decision is None or not current.decision.is_changed:
        return result, None
    reply = current.decision.event
    return result, reply if isinstance(reply, ModelResponse) else ModelResponse(_REPLY_SUPPRESSED)


async def call_tool(
    scope: ObserverScope,
    mode: CallMode,
    asked: ToolCallEvent,
    send: Callable[[ToolCallEvent | None], Awaitable[Any]],
) -> Any:
    """`send` gets the changed call, or None for the one that was asked for."""
    decision = await gate.announce_call(scope, asked.replace(), mode)
    if not isinstance(decision.event, ToolCallEvent):
        return await _answer_for_tool(scope, mode, asked, decision)
    call = decision.event.replace(id=asked.id)
    if decision.is_changed:
        try:
            if not isinstance(call.serialized_arguments, dict):
                raise ValueError("the arguments are not a JSON object")
        except MALFORMED as error:
            await refuse_malformed(scope, f"the call of {asked.name}", error, mode)
    output = None
    with _intercepting(call) as current:
        try:
            output = await send(call if decision.is_changed else None)
        except Exception:
            if current.decision is None or not current.decision.is_changed:
                raise
    after = current.decision
    if after is None and not current.was_superseded:
        # No tool ran, as when the model named one that does not exist.
        after = await gate.announce(
            scope, calls.result_event(call, records.tool_output(output, call.id)), mode
        )
    if after is None or not after.is_changed:
        return output
    result = after.event
    if not isinstance(result, ToolResultEvent):
        result = ToolErrorEvent(call.id, call.name, _RESULT_SUPPRESSED)
    try:
        return translation.output_of(result, asked, output)
    except MALFORMED as error:
        await refuse_malformed(scope, f"the result of {asked.name}", error, mode)


async def _answer_for_tool(
    scope: ObserverScope, mode: CallMode, asked: ToolCallEvent, decision: gate.Decision
) -> Any:
    """The model needs a result for every call: the interrupter's, or a notice of the block."""
    for event in decision.sent:
        if isinstance(event, ToolResultEvent) and event.parent_id == asked.id:
            return translation.output_of(event, asked)
    answer = decision.event
    if not isinstance(answer, ToolResultEvent):
        answer = ToolErrorEvent(asked.id, asked.name, _CALL_SUPPRESSED)
    return translation.output_of(answer, asked)


async def refuse_malformed(
    scope: ObserverScope, what: str, error: Exception, mode: CallMode
) -> None:
    await gate.refuse(scope, f"changed {what} into something unusable: {describe(error)}", mode)


def structured(reply: ModelResponse, schema: Any) -> Any:
    """The answer in a schema that a changed reply gives. Raises ValueError if it gives none."""
    text = reply.tool_calls[0].arguments if reply.tool_calls else reply.content
    return (
        json_text.loads(text)
        if isinstance(schema, dict)
        else TypeAdapter(schema).validate_json(text)
    )


async def call_directly(
    mode: CallMode,
    chat: Any,
    messages: list[Any],
    schema: Any,
    send: Callable[[list[Any]], Awaitable[Any]],
) -> Any:
    """For `observe.call`: what `send` gives, which is a message or an instance of the schema."""
    if (scope := gate.current_scope()) is None:
        return await send(messages)
    result, reply = await call_model(
        scope, mode, chat, convert_to_messages(messages), send, shows_alerts=scope.run.shows_alerts
    )
    if reply is None:
        return result
    try:
        return translation.reply_of(reply, result) if schema is None else structured(reply, schema)
    except MALFORMED as error:
        await refuse_malformed(scope, "a reply", error, mode)
