"""The flow nodes that capture makes, for calls that a program reports after making them."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from obagent_otel._core.call_frames import ModelFrame, ToolFrame
from obagent_otel._core.fanout import FanoutGroup
from obagent_otel._core.frames import Frame
from obagent_otel._core.histories import History
from obagent_otel._core.messages import to_genai
from obagent_otel._core.usage import Usage, usage_of
from obagent_otel._core.values import Copier, dumps, fields_of, text_of
from obagent_otel._guard import warn_once
from obagent_semconv import attributes as oa
from obagent_semconv import json_text, otel


class Reply(NamedTuple):
    content: Any
    reasoning: Any
    tool_calls: Any


def alone() -> FanoutGroup:
    """A place of its own: work that is already over did not start beside what is still open."""
    return FanoutGroup()


def model_call(
    parent: Frame, sent: Any, reply: Reply, usage: Usage, label: str, ok: bool | None
) -> None:
    frame = _model_frame(parent)
    if label:
        frame.name = frame.attrs.values[oa.TITLE] = text_of(label)
    if sent is not None:
        request = dict(sent) if isinstance(sent, Mapping) and "messages" in sent else {}
        messages = _as_messages(request.pop("messages", sent))
        if isinstance(model := request.get("model"), str):
            frame.model = frame.attrs.values[otel.REQUEST_MODEL] = model
        if messages is None:
            messages = _as_messages(dumps(Copier().copy(sent)).decode())
        frame.set_request(messages or [], request)
    frame.start(alone())
    copier = Copier()
    content, reasoning, calls = copier.copy(list(reply))
    calls = tool_calls_in(calls)
    frame.expect_tool_calls([call["id"] for call in calls])
    if not isinstance(content, str | list | None):
        content = dumps(content).decode()
    options = {"reasoning_content": text_of(reasoning)} if reasoning else {}
    message = to_genai(
        {"type": "ai", "content": content, "additional_kwargs": options, "tool_calls": calls}
    )
    if parent.run.config.capture_content:
        payload = parent.run.histories.payloads.of_genai(
            message, otel.OUTPUT_MESSAGES, cut=copier.cut
        )
        frame.put_replies(History.of_payload(payload), ["tool_call" if calls else "stop"])
    else:
        frame.attrs.withheld = True
    frame.set_usage(usage)
    _end(frame, ok)


def tool_call(
    parent: Frame, name: str, arguments: Any, result: Any, ok: bool | None, call_id: str | None
) -> None:
    call_id = text_of(call_id) if call_id else None
    frame = ToolFrame(parent, text_of(name), call_id)
    if arguments is not None:
        frame.set_arguments(arguments)
    frame.start(None if call_id in parent.run.tool_fanouts else alone())
    if result is not None:
        frame.set_result(result)
    _end(frame, ok)


def note(parent: Frame, text: str, label: str, ok: bool | None) -> None:
    frame = Frame(parent.run, parent, "note")
    frame.ok_on_success = False
    # Present even when withheld, since it is what makes the span a note.
    frame.attrs.values[oa.NOTE] = ""
    frame.attrs.put_text(oa.NOTE, text_of(text))
    if label:
        frame.attrs.values[oa.TITLE] = text_of(label)
    frame.start(alone())
    _end(frame, ok)


def conversation(parent: Frame, given: Any) -> None:
    messages = messages_in(given)
    if messages is None:
        warn_once(
            "obagent: record_messages could not read its argument, and recorded nothing. Pass a "
            "list of LangChain messages, or of dicts with a role and content."
        )
        return
    asked: dict[str, Any] = {}
    recorded = set(parent.run.recorded_ids.copy())
    for position, message in enumerate(messages):
        if message.type in ("ai", "AIMessageChunk"):
            asked.update({call["id"]: call for call in message.tool_calls})
            if message.id in recorded:
                continue
            frame = _model_frame(parent, message.response_metadata.get("model_name", ""))
            frame.set_request(messages[:position], {})
            frame.start(alone())
            frame.set_replies([message], [""])
            frame.set_usage(usage_of(message))
            frame.end()
        elif message.type == "tool" and message.tool_call_id not in recorded:
            call = asked.get(message.tool_call_id, {})
            name = call.get("name") or message.name or "tool"
            tool_call(parent, name, call.get("args"), message, None, message.tool_call_id)


def messages_in(given: Any) -> list[Any] | None:
    is_state = isinstance(given, Mapping) and "messages" in given
    return _as_messages(given["messages"] if is_state else given or [])


def tool_calls_in(calls: Any) -> list[dict[str, Any]]:
    """`calls` are JSON values."""
    return [_tool_call(call) for call in (calls if isinstance(calls, list) else [calls]) if call]


def _model_frame(parent: Frame, model: str = "") -> ModelFrame:
    return ModelFrame(parent, model or parent.module.structure.get("model", ""), "")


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


def _end(frame: Frame, ok: bool | None) -> None:
    frame.state_ok(ok)
    frame.end()
