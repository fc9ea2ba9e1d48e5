"""LangChain's requests and results as call records."""

from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.outputs import LLMResult

from obagent_otel._core.calls import Documents, ModelCall, ModelReply, ToolOutput
from obagent_otel._core.usage import usage_of
from obagent_otel._core.values import loaded_class


def model_call(
    operation: str, messages: Sequence[BaseMessage], details: Mapping[str, Any]
) -> ModelCall:
    metadata = details.get("metadata") or {}
    parameters = details.get("invocation_params") or {}
    model = metadata.get("ls_model_name") or parameters.get("model") or parameters.get("model_name")
    provider = metadata.get("ls_provider") or ""
    return ModelCall(messages, str(model or ""), provider, parameters, operation)


def model_reply(response: LLMResult, reason: str = "") -> ModelReply:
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
    return ModelReply(
        messages,
        [
            str(reason or one.get("finish_reason") or one.get("stop_reason") or "")
            for one in details
        ],
        # Each of several choices repeats the usage of the whole call.
        usage_of(messages[0], report),
        str(first.get("model_name") or first.get("model") or ""),
        str(first.get("id") or ""),
    )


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
