"""The adapter for calls that a program reports after making them."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from obagent_otel._core import stubs
from obagent_otel._core.call_frames import frame_for
from obagent_otel._core.calls import (
    ModelCall,
    ModelReply,
    Request,
    Result,
    ToolCall,
    ToolOutput,
    id_of,
)
from obagent_otel._core.fanout import FanoutGroup
from obagent_otel._core.frames import Frame
from obagent_otel._core.messages import to_genai
from obagent_otel._core.usage import usage_of
from obagent_otel._core.values import Copier, dumps, fields_of, loaded_class, text_of
from obagent_otel._guard import guard, warn_once
from obagent_semconv import attributes as oa
from obagent_semconv import json_text
from obagent_semconv.usage import Usage


class Reply(NamedTuple):
    content: Any
    reasoning: Any
    tool_calls: Any


def sequential() -> FanoutGroup:
    """A group of its own, since finished work is not parallel to what is still open."""
    return FanoutGroup()


def record(
    parent: Frame, request: Request, result: Result | None, ok: bool | None = None, title: str = ""
) -> None:
    """Records a finished call. Observers are not notified."""
    frame = frame_for(parent, request)
    frame.set_request(request)
    if title:
        frame.name = frame.attrs.values[oa.TITLE] = text_of(title)
    frame.start(parent.run.fanout_for_finished(request))
    with guard:
        if result is not None:
            frame.set_result(result)
    frame.state_ok(ok)
    frame.end()


def model_call(
    parent: Frame, sent: Any, reply: Reply, usage: Usage, label: str, ok: bool | None
) -> None:
    finished: list[tuple[Request, Result]] = []
    with guard:
        finished = [(_request_of(parent, sent), ModelReply([_message_of(reply)], usage=usage))]
        stubs.notify(lambda: finished[0][0])
        if _was_adopted(parent, *finished[0]):
            return
        if parent.run.recording:
            record(parent, *finished[0], ok, label)
    _report(parent, finished)


def _request_of(parent: Frame, sent: Any) -> ModelCall:
    declared = parent.module.structure.get("model", "")
    if sent is None:
        return ModelCall(None, declared)
    request = dict(sent) if isinstance(sent, Mapping) and "messages" in sent else {}
    messages = _as_messages(request.pop("messages", sent))
    if messages is None:
        messages = _as_messages(dumps(Copier().copy(sent)).decode())
    model = request["model"] if isinstance(request.get("model"), str) else declared
    return ModelCall(messages or [], model, parameters=request)


def _message_of(reply: Reply) -> dict[str, Any]:
    content, reasoning, calls = Copier().copy(list(reply))
    if not isinstance(content, str | list | None):
        content = dumps(content).decode()
    options = {"reasoning_content": text_of(reasoning)} if reasoning else {}
    calls = [_tool_call(call) for call in (calls if isinstance(calls, list) else [calls]) if call]
    fields = {"type": "ai", "content": content, "additional_kwargs": options, "tool_calls": calls}
    return to_genai(fields)


def tool_call(
    parent: Frame, name: str, arguments: Any, result: Any, ok: bool | None, call_id: str | None
) -> None:
    call = ToolCall(text_of(name), arguments, text_of(call_id) if call_id else None)
    stubs.notify(lambda: call)
    output = _output_of(result, has_failed=ok is not None and not ok)
    if _was_adopted(parent, call, output):
        return
    if stubs.active is not None:
        with guard:
            stubs.result_collector()(call, output, None)
    if parent.run.recording:
        with guard:
            record(parent, call, None if result is None else output, ok)
    _report(parent, [(call, output)])


def _output_of(result: Any, *, has_failed: bool = False) -> ToolOutput:
    if isinstance(result, loaded_class("langchain_core.messages.tool", "ToolMessage")):
        message: Any = result
        return ToolOutput(message.content, has_failed or message.status == "error")
    return ToolOutput(result, has_failed)


def note(parent: Frame, text: str, label: str, ok: bool | None) -> None:
    frame = Frame(parent.run, parent, "note")
    frame.ok_on_success = False
    # Present even when withheld, since it is what makes the span a note.
    frame.attrs.values[oa.NOTE] = ""
    frame.attrs.put_text(oa.NOTE, text_of(text))
    if label:
        frame.attrs.values[oa.TITLE] = text_of(label)
    frame.start(sequential())
    frame.state_ok(ok)
    frame.end()


def conversation(parent: Frame, given: Any) -> None:
    """Calls that were captured as they were made are neither recorded nor announced again."""
    finished: list[tuple[Request, Result]] = []
    with guard:
        is_state = isinstance(given, Mapping) and "messages" in given
        if (messages := _as_messages(given["messages"] if is_state else given or [])) is None:
            warn_once(
                "obagent: record_messages could not read its argument, and recorded nothing. Pass "
                "a list of LangChain messages, or of dicts with a role and content."
            )
        finished = list(_calls_in(messages or [], parent.module.structure.get("model", "")))
        finished = [each for each in finished if not _was_adopted(parent, *each)]
        recorded = set(parent.run.recorded_ids.copy())
        for request, result in finished if parent.run.recording else ():
            if id_of(request, result) not in recorded:
                record(parent, request, result)
    _report(parent, finished, once=True)


def _calls_in(messages: list[Any], declared_model: str) -> Iterator[tuple[Request, Result]]:
    asked: dict[str, Any] = {}
    for position, message in enumerate(messages):
        if message.type in ("ai", "AIMessageChunk"):
            asked.update({call["id"]: call for call in message.tool_calls})
            model = message.response_metadata.get("model_name") or declared_model
            reply = ModelReply([message], usage=usage_of(message))
            yield ModelCall(messages[:position], model), reply
        elif message.type == "tool":
            call = asked.get(message.tool_call_id, {})
            name = call.get("name") or message.name or "tool"
            yield ToolCall(name, call.get("args"), message.tool_call_id), _output_of(message)


def _was_adopted(parent: Frame, request: Request, result: Result) -> bool:
    """Whether an instrumentor has already reported this call."""
    if (matcher := parent.run.matcher) is None:
        return False
    if matcher.take_duplicate(request, result, "manual", parent.module.start_ns):
        return True
    if isinstance(request, ToolCall):
        matcher.take_requested(request)
    return False


def _report(parent: Frame, finished: list[tuple[Request, Result]], *, once: bool = False) -> None:
    if parent.run.hub is not None:
        parent.run.hub.report_calls(parent, finished, once=once)


def _as_messages(given: Any) -> list[Any] | None:
    from langchain_core.messages import convert_to_messages

    try:
        return convert_to_messages(given if isinstance(given, list | tuple) else [given])
    except Exception:
        return None


def _tool_call(call: Any) -> dict[str, Any]:
    """From LangChain's, OpenAI's or Anthropic's shape."""
    call = call if isinstance(call, dict) else fields_of(call) or {"name": text_of(call)}
    inner = call["function"] if isinstance(call.get("function"), dict) else call
    arguments = next((inner[key] for key in ("args", "arguments", "input") if key in inner), None)
    if isinstance(arguments, str):
        with suppress(ValueError):
            arguments = json_text.loads(arguments)
    call_id = call.get("id") and text_of(call["id"])
    return {"id": call_id, "name": text_of(inner.get("name", "")), "args": arguments}
