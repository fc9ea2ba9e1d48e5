"""Turns call records into events, and announces them."""

from collections.abc import Iterable
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage

from obagent_otel._compat.event_loops import running_loop
from obagent_otel._core import endings
from obagent_otel._core.calls import (
    Messages,
    ModelCall,
    ModelReply,
    Request,
    Result,
    ToolCall,
    ToolOutput,
    id_of,
)
from obagent_otel._core.endings import Ending
from obagent_otel._core.hubs import CallMode, run_unsuspended
from obagent_otel._core.messages import from_genai, text_of_message, tool_calls_of
from obagent_otel._guard import guard
from obagent_otel._observers import gate, misses
from obagent_otel._observers.events import (
    BaseEvent,
    ModelRequest,
    ModelResponse,
    TextInput,
    ToolCallEvent,
    ToolCalls,
    ToolErrorEvent,
    ToolResultEvent,
    Usage,
    json_of,
)
from obagent_otel._observers.scopes import ObserverScope
from obagent_semconv import usage as recorded


class ObservedCall:
    """A retrieval has no events, and is only stopped if the run is halted."""

    def __init__(self, scope: ObserverScope, request: Request) -> None:
        self._scope = scope
        self._request = request
        self._event: ModelRequest | ToolCallEvent | None = None
        self._intercepted: gate.InterceptedCall | None = None
        self._was_incomplete = _is_incomplete(request)
        with guard:
            self._event = event_of(request)
            current = gate.intercepted.get()
            self._intercepted = (
                current if self._event and current and current.covers(self._event) else None
            )

    async def started(self, mode: CallMode) -> None:
        if self._event is None or self._intercepted is not None:
            await gate.check(self._scope, mode)
            return
        # The observers get an event of their own, since they may change it.
        decision = await gate.announce_call(self._scope, self._copy(self._event), mode)
        await gate.require_unchanged(self._scope, self._event, decision, mode)

    def _copy(self, event: ModelRequest | ToolCallEvent) -> BaseEvent:
        copied = event.replace()
        if self._was_incomplete and isinstance(copied, ToolCallEvent):
            copied._lacks_arguments = True
        return copied

    def update(self, request: Request) -> None:
        self._request = request

    async def report_late(self, result: Result | None, ending: Ending, start_ns: int) -> None:
        self._intercepted = None
        if (event := self._event) is None:
            return
        misses.report_late(self._scope, event, start_ns)
        copied, self._was_incomplete = self._copy(event), False
        decision = await gate.announce(self._scope, copied, CallMode.BLOCK)
        await self.ended(result, ending, CallMode.BLOCK)
        await gate.require_unchanged(self._scope, event, decision, CallMode.BLOCK)

    async def ended(self, result: Result | None, ending: Ending, mode: CallMode) -> None:
        event = None
        with guard:
            if self._was_incomplete and (whole := event_of(self._request)) is not None:
                misses.report_unseen(self._scope, whole)
            event = self._outcome(result, ending)
        if event is None:
            return
        decision = await gate.announce(self._scope, event, mode)
        if self._intercepted is not None:
            self._intercepted.decision = decision
        else:
            await gate.require_unchanged(self._scope, event, decision, mode)

    def _outcome(self, result: Result | None, ending: Ending) -> BaseEvent | None:
        call, announced_ids = self._event, self._scope.run.announced_ids
        has_failed = ending.status == endings.FAILED
        is_cut_short = ending.error is not None or ending.status != endings.SUCCESS
        if isinstance(call, ToolCallEvent):
            if has_failed and ending.error is not None:
                return ToolErrorEvent.from_call(call, ending.error)
            if is_cut_short:
                return None
            announced_ids.append(call.id)
            return result_event(
                call, result if isinstance(result, ToolOutput) else ToolOutput(None)
            )
        if not (isinstance(self._request, ModelCall) and isinstance(result, ModelReply)):
            return None
        # A reply that was paid for counts against a budget, though the call then failed.
        if is_cut_short and not (has_failed and result.usage.output):
            return None
        announced_ids.append(id_of(self._request, result))
        return response_event(self._request, result)


def report(scope: ObserverScope, calls: Iterable[tuple[Request, Result]], *, once: bool) -> None:
    """For calls that a program reports after making them. A halt stops it at the report."""
    events: list[BaseEvent] = []
    announced_ids = scope.run.announced_ids
    announced = set(announced_ids.copy()) - {None} if once else set()
    with guard:
        for request, result in calls:
            if (call_id := id_of(request, result)) in announced:
                continue
            announced_ids.append(call_id)
            if isinstance(request, ModelCall) and isinstance(result, ModelReply):
                misses.report_late(scope, ModelRequest(model=request.model))
                events.append(response_event(request, result))
            elif isinstance(request, ToolCall) and isinstance(result, ToolOutput):
                call = call_event(*request)
                misses.report_late(scope, call)
                events += [call, result_event(call, result)]
    mode = CallMode.BLOCK if running_loop() is None else CallMode.START
    for event in events:
        decision = run_unsuspended(gate.announce(scope, event, mode))
        run_unsuspended(gate.require_unchanged(scope, event, decision, mode))
    scope.run.check(scope.frame)


def event_of(request: Request) -> ModelRequest | ToolCallEvent | None:
    if isinstance(request, ModelCall):
        return request_event(request.messages or (), request.model)
    return call_event(*request) if isinstance(request, ToolCall) else None


def _is_incomplete(request: Request) -> bool:
    if isinstance(request, ModelCall):
        return request.messages is None and request.operation != "embeddings"
    return isinstance(request, ToolCall) and request.arguments is None


def request_event(messages: Messages, model: str) -> ModelRequest:
    """Observers are promised LangChain's messages, whoever made the call."""
    converted = [from_genai(each) if isinstance(each, dict) else each for each in messages]
    return ModelRequest(parts_of(converted), converted, model)


def parts_of(messages: Iterable[BaseMessage]) -> list[TextInput]:
    return [TextInput(str(each.text)) for each in messages if isinstance(each, HumanMessage)]


def response_event(call: ModelCall, reply: ModelReply) -> ModelResponse:
    message = reply.messages[0] if reply.messages else {"role": "assistant", "parts": []}
    return ModelResponse(
        text_of_message(message),
        ToolCalls(
            call_event(one["name"], one["args"], one["id"]) for one in tool_calls_of(message)
        ),
        _usage_event(reply.usage),
        reply.model or call.model,
        call.provider,
        reply.finish_reasons[0] if reply.finish_reasons else "",
        reply.response_id,
    )


def _usage_event(usage: recorded.Usage) -> Usage:
    inputs, outputs = usage.input, usage.output
    total = None if inputs is None and outputs is None else (inputs or 0) + (outputs or 0)
    return Usage(
        inputs,
        outputs,
        total,
        usage.cache_read,
        usage.cache_write,
        usage.reasoning,
    )


def call_event(name: str, arguments: Any, call_id: object) -> ToolCallEvent:
    event = ToolCallEvent(name, json_of({} if arguments is None else arguments))
    event.id = str(call_id or event.id)
    return event


def result_event(call: ToolCallEvent, output: ToolOutput) -> ToolResultEvent:
    result = output.value if output.for_model is None else output.for_model
    if output.is_error:
        return ToolErrorEvent(call.id, call.name, result, output.error)
    return ToolResultEvent(call.id, call.name, result)
