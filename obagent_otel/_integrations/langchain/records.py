"""LangChain's requests and results as call records."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.outputs import LLMResult

from obagent_otel._core.calls import Documents, ModelCall, ModelReply, ToolOutput
from obagent_otel._core.usage import usage_of
from obagent_otel._core.values import Copier, loaded_class

# What LangChain and LangGraph put into a config by themselves.
_OWN_METADATA = ("ls_", "lc_", "langgraph_", "checkpoint_", "__")
_OWN_TAGS = ("seq:step:", "graph:step:", "map:key:", "langsmith:", "nostream")
_JOINED_REASONS = re.compile(r"(stop|length|tool_calls|content_filter){2,}")


def labels(details: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """The metadata and tags that the program gave."""
    given = (details.get("metadata") or {}).items()
    metadata = {name: value for name, value in given if not str(name).startswith(_OWN_METADATA)}
    return metadata, [
        tag for tag in details.get("tags") or () if not str(tag).startswith(_OWN_TAGS)
    ]


def model_call(
    operation: str, messages: Sequence[BaseMessage], details: Mapping[str, Any]
) -> ModelCall:
    metadata = details.get("metadata") or {}
    parameters = details.get("invocation_params") or {}
    model = metadata.get("ls_model_name") or parameters.get("model") or parameters.get("model_name")
    provider = metadata.get("ls_provider") or ""
    return ModelCall(messages, str(model or ""), provider, parameters, operation)


def model_reply(response: LLMResult, chunk_usage: Any, reason: str = "") -> ModelReply:
    generations = response.generations[0] if response.generations else []
    if not generations:
        return ModelReply()
    messages = [getattr(one, "message", None) or AIMessage(one.text) for one in generations]
    details = [
        (one.generation_info or {}) | message.response_metadata
        for one, message in zip(generations, messages, strict=True)
    ]
    report = response.llm_output or {}
    first = report | details[0]
    reasons = [reason or one.get("finish_reason") or one.get("stop_reason") for one in details]
    # Each of several choices repeats the usage of the whole call.
    counted = _with_usage_once(messages[0], chunk_usage) if chunk_usage else messages[0]
    return ModelReply(
        messages,
        [_reason_once(str(each or "")) for each in reasons],
        usage_of(counted, report),
        _once(str(first.get("model_name") or first.get("model") or "")),
        str(first.get("id") or ""),
    )


def _once(text: str) -> str:
    """LangChain joins the fields of a stream's chunks, also one that a gateway sends in several."""
    period = (text + text).find(text, 1)
    return text[:period] if period > 1 else text


def _reason_once(text: str) -> str:
    joined = _JOINED_REASONS.fullmatch(text)
    return _once(text) if joined is None else "tool_calls" if "tool_calls" in text else joined[1]


def _with_usage_once(message: Any, chunk_usage: Mapping[str, Any]) -> Any:
    """Chunks that each count the input give running totals, which LangChain has added up."""
    summed = (getattr(message, "usage_metadata", None) or {}).get("input_tokens") or 0
    times, rest = divmod(summed, chunk_usage["input_tokens"])
    is_repeated = times > 1 and not rest
    return message.model_copy(update={"usage_metadata": chunk_usage}) if is_repeated else message


def refused_reply(error: BaseException) -> ModelReply | None:
    """The reply that OpenAI's client got, and was billed for, but could not fit into a schema."""
    response = getattr(error, "response", None)
    body = Copier().copy(getattr(error, "completion", None))
    if body is None and getattr(response, "status_code", None) == 200:
        with suppress(Exception):
            body = response.json()  # type: ignore[union-attr]
    if not isinstance(body, dict):
        return None
    if choices := body.get("choices"):
        said = [choice.get("message") or {} for choice in choices]
        texts = [one.get("content") or one.get("refusal") or "" for one in said]
        reasons = [str(choice.get("finish_reason") or "") for choice in choices]
    else:
        parts = [part for item in body.get("output") or () for part in item.get("content") or ()]
        texts = ["".join(part.get("text") or "" for part in parts)]
        reasons = ["length" if body.get("status") == "incomplete" else ""]
    messages = list(map(AIMessage, texts))
    model, response_id = str(body.get("model") or ""), str(body.get("id") or "")
    return ModelReply(messages, reasons, usage_of(None, body), model, response_id)


def tool_output(output: Any, call_id: str | None) -> ToolOutput:
    if (message := tool_message_in(output, call_id)) is None:
        return ToolOutput(output)
    value, for_model = (output.content, None) if message is output else (output, message.content)
    if message.status != "error":
        return ToolOutput(value, for_model=for_model)
    from langchain_core.tools import ToolException

    return ToolOutput(value, True, ToolException(message.content), for_model)


def tool_message_in(output: Any, call_id: str | None) -> ToolMessage | None:
    """The output itself, or the message that a LangGraph `Command` adds to the state."""
    if isinstance(output, ToolMessage):
        return output
    is_command = isinstance(output, loaded_class("langgraph.types", "Command"))
    update = output.update if is_command else None
    messages = update.get("messages") if isinstance(update, Mapping) else None
    for message in messages if isinstance(messages, list) else ():
        if isinstance(message, ToolMessage) and message.tool_call_id == call_id:
            return message
    return None


def documents(found: Any) -> Documents | None:
    return Documents(list(map(_document, found))) if isinstance(found, list | tuple) else None


def _document(document: Any) -> dict[str, Any]:
    """An id or a score that the retriever did not give is left out, never made up."""
    metadata = getattr(document, "metadata", None) or {}
    described = {
        "id": getattr(document, "id", None),
        "score": metadata.get("score", metadata.get("relevance_score")),
        "content": getattr(document, "page_content", document),
        "metadata": metadata or None,
    }
    return {key: value for key, value in described.items() if value is not None}
