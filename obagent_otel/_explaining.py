"""Puts a recorded call to a model again, with its reply, and asks what the reply was based on.

A trace is untrusted. It gives the messages, the tools' schemas, a provider from a fixed list and a
model's name. Addresses, keys and every other parameter come from this process alone.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any, Final

from obagent_otel._recording.messages import EXTRAS
from obagent_otel.config import sdk_config
from obagent_otel.integrations.langchain import rebuild_messages, rebuild_tools
from obagent_otel.observe._runtime import build_chat_model
from obagent_semconv import json_text
from obagent_semconv.annotating import (
    MAX_NAME_CHARS,
    MAX_TEXT_CHARS,
    OTHER_ACCOUNT,
    OWN_ACCOUNT,
    Statement,
)
from obagent_semconv.text import storable

_QUESTION: Final = "On what did you base your last reply?"
_GUIDANCE: Final = (
    "Quote the instructions, messages and tool results above that decided it, and say what you "
    "assumed or took from your own knowledge. Do not go on with the task, and call no tool. "
    "Answer briefly, in the language of the conversation."
)
_NOT_RUN: Final = "Not run: this conversation is being reviewed."
_TIMEOUT_S: Final = 120

# The recorded name to LangChain's. Those that load a model by its name, or read an address from
# it, are left out.
_PROVIDERS: Final = {
    **{name: name for name in ("openai", "anthropic", "deepseek", "groq", "ollama", "openrouter")},
    "azure.ai.openai": "azure_openai",
    "aws.bedrock": "bedrock_converse",
    "gcp.gemini": "google_genai",
    "gcp.vertex_ai": "google_vertexai",
    "mistral_ai": "mistralai",
    "x_ai": "xai",
}
# Their clients pass an image's address on to the provider. Others may fetch it from here.
_PASS_ADDRESSES_ON: Final = ("langchain_openai", "langchain_anthropic")
_MODEL_NAME: Final = re.compile(r"\w[\w:@+-]*([./]\w[\w:@+-]*)*", re.ASCII)
_PLAIN_PARTS: Final = ("text", "reasoning", "tool_call", "tool_call_response")


class CannotExplain(RuntimeError):
    """Its text is for the user."""


def ask(call: Mapping[str, Any], *, model: str = "", question: str = "") -> Statement:
    """The answer, as an annotation. `call` is as the console gives it. No tool is ever run.

    Raises `CannotExplain`. `model` names another than the recorded one, as `provider:name`.
    """
    name = model or _recorded_model(call)
    question = " ".join(question.split())
    messages = _conversation(call, f"{question or _QUESTION} {_GUIDANCE}")
    chat = _chat_model(name, call)
    try:
        text = storable(str(chat.invoke(messages).text)).strip()
    except Exception as error:
        raise CannotExplain(f"{name} did not answer: {_described(error)}") from None
    if not text:
        raise CannotExplain(f"{name} answered with no text. Ask again, or ask another way.")
    if len(text) > MAX_TEXT_CHARS:
        text = text[: MAX_TEXT_CHARS - 1] + "…"
    recorded = call["request_model"] or call["model"]
    is_own = not model or bool({model, model.partition(":")[2]} & {recorded, call["model"]} - {""})
    label = OWN_ACCOUNT if is_own else OTHER_ACCOUNT
    title = f"{label}: {question}" if question else label
    author = recorded if is_own else model
    return Statement(title[:MAX_NAME_CHARS], None, text, "model", author[:MAX_NAME_CHARS])


def _recorded_model(call: Mapping[str, Any]) -> str:
    name: str = call["request_model"] or call["model"]
    # Some producers add the API to the provider, as in `openai.chat`.
    recorded = call["provider"].lower()
    provider = _PROVIDERS.get(recorded) or _PROVIDERS.get(recorded.partition(".")[0])
    if provider is None or len(name) > MAX_NAME_CHARS or not _MODEL_NAME.fullmatch(name):
        raise CannotExplain(
            f"The call names the provider {call['provider'][:60]!r} and the model {name[:60]!r}, "
            "which are not taken from a trace. Name the model yourself: "
            "obagent explain --model PROVIDER:NAME."
        )
    went_by_gateway = sdk_config().default_gateway and "/" in name.partition(":")[0]
    return name if went_by_gateway else f"{provider}:{name}"


def _chat_model(name: str, call: Mapping[str, Any]) -> Any:
    try:
        chat = build_chat_model(name, timeout=_TIMEOUT_S)
    except ImportError as error:
        raise CannotExplain(f"A package is missing to ask {name}. {error}") from None
    except Exception as error:
        raise CannotExplain(
            f"Cannot set up {name} from this process's environment. {_described(error)}"
        ) from None
    packages = {kind.__module__.partition(".")[0] for kind in type(chat).__mro__}
    parts = (part for message in call["messages"] for part in message["parts"])
    if packages.isdisjoint(_PASS_ADDRESSES_ON) and any(map(_has_address, parts)):
        raise CannotExplain(
            f"The context holds a file by its address, which the client of {name} might fetch "
            "from this machine. No address is taken from a trace."
        )
    if hasattr(chat, "use_responses_api") and _came_from_responses_api(call["reply"]):
        chat = chat.model_copy(update={"use_responses_api": True})
    # A provider's own tools, such as a search or a remote server, would be run by the provider.
    functions = [
        {"type": "function"} | tool
        for tool in call["tools"]
        if isinstance(tool, dict) and tool.get("type", "function") == "function"
    ]
    if not functions:
        return chat
    no_tool: Any = {"type": "none"} if "langchain_anthropic" in packages else None
    try:
        return chat.bind_tools(
            rebuild_tools(functions),
            tool_choice="none" if "langchain_openai" in packages else no_tool,
        )
    except Exception as error:
        raise CannotExplain(f"{name} does not take the call's tools: {_described(error)}") from None


def _has_address(part: Any) -> bool:
    """Also within a tool's result, and in a block that was kept whole."""
    if isinstance(part, list):
        return any(map(_has_address, part))
    if not isinstance(part, dict) or part.get("type") in ("text", "tool_call"):
        return False
    return bool(part.keys() & {"uri", "url", "image_url"}) or _has_address(list(part.values()))


def _came_from_responses_api(reply: Mapping[str, Any]) -> bool:
    """Its blocks, such as reasoning, mean nothing to OpenAI's other API."""
    return str(reply.get(EXTRAS, {}).get("response_metadata", {}).get("id")).startswith("resp_")


def _conversation(call: Mapping[str, Any], question: str) -> list[Any]:
    from langchain_core.messages import HumanMessage, ToolMessage

    try:
        recorded = [*call["messages"], call["reply"]]
        messages: list[Any] = rebuild_messages(one for m in recorded for one in _as_langchain(m))
        reply = messages[-1]
        unanswered = [*reply.tool_calls, *reply.invalid_tool_calls]
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise CannotExplain(
            f"This call cannot be replayed exactly. A message is malformed: {_described(error)}"
        ) from None
    # Providers refuse a tool call that has no result.
    for index, tool_call in enumerate(unanswered):
        tool_call["id"] = tool_call["id"] or f"call_{index}"
        messages.append(ToolMessage(_NOT_RUN, tool_call_id=tool_call["id"]))
    return [*messages, HumanMessage(question)]


def _as_langchain(message: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    """Other producers put several results in one message, where LangChain has one in each."""
    if EXTRAS in message:
        yield message
        return
    rest = []
    for part in message["parts"]:
        if part.get("type") not in _PLAIN_PARTS:
            raise CannotExplain(
                "This call cannot be replayed exactly. Another producer recorded it, with a part "
                f"of the type {str(part.get('type'))[:40]!r}, which cannot be rebuilt."
            )
        if part["type"] == "tool_call_response":
            result = part.get("response", "")
            is_blocks = isinstance(result, list) and all(map(_is_block, result))
            content = result if isinstance(result, str) or is_blocks else json_text.dumps(result)
            yield {"role": "tool", "parts": [part | {"response": content}]}
        elif part["type"] == "tool_call" and isinstance(part.get("arguments"), str):
            rest.append(part | {"arguments": json_text.loads(part["arguments"] or "{}")})
        else:
            rest.append(part)
    if rest or not message["parts"]:
        yield {**message, "parts": rest}


def _is_block(item: Any) -> bool:
    return isinstance(item, dict) and item.get("type") in ("text", "image", "image_url", "file")


def _described(error: Exception) -> str:
    return storable(f"{type(error).__name__}: {error}")[:600]
