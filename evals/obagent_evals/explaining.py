"""Puts a recorded call to a model again, with its reply, and asks what the reply was based on."""

from collections.abc import Mapping
from typing import Any, Final

from obagent_evals import recorded_calls
from obagent_otel._core.endings import describe
from obagent_otel.observe._calling import build_chat_model
from obagent_semconv.annotating import (
    MAX_NAME_CHARS,
    MAX_TEXT_CHARS,
    OTHER_ACCOUNT,
    OWN_ACCOUNT,
    Statement,
)
from obagent_semconv.messages import EXTRAS
from obagent_semconv.text import storable

_QUESTION: Final = "On what did you base your last reply?"
_GUIDANCE: Final = (
    "Quote the instructions, messages and tool results above that decided it, and say what you "
    "assumed or took from your own knowledge. Do not go on with the task, and call no tool. "
    "Answer briefly, in the language of the conversation."
)
_NOT_RUN: Final = "Not run: this conversation is being reviewed."
_TIMEOUT_S: Final = 120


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
    provider, model = call["provider"], call["request_model"] or call["model"]
    if name := recorded_calls.model_name(provider, model):
        return name
    raise CannotExplain(
        f"The call names the provider {provider[:60]!r} and the model {model[:60]!r}, "
        "which are not taken from a trace. Name the model yourself: "
        "obagent explain --model PROVIDER:NAME."
    )


def _chat_model(name: str, call: Mapping[str, Any]) -> Any:
    try:
        chat = build_chat_model(name, timeout=_TIMEOUT_S)
    except ImportError as error:
        raise CannotExplain(f"A package is missing to ask {name}. {error}") from None
    except Exception as error:
        raise CannotExplain(
            f"Cannot set up {name} from this process's environment. {_described(error)}"
        ) from None
    if recorded_calls.might_fetch(chat, call):
        raise CannotExplain(
            f"The context holds a file by its address, which the client of {name} might fetch "
            "from this machine. No address is taken from a trace."
        )
    if hasattr(chat, "use_responses_api") and _came_from_responses_api(call["reply"]):
        chat = chat.model_copy(update={"use_responses_api": True})
    packages = recorded_calls.packages_of(chat)
    no_tool: Any = {"type": "none"} if "langchain_anthropic" in packages else None
    try:
        tools = recorded_calls.function_tools(call)
        choice = "none" if "langchain_openai" in packages else no_tool
        return chat.bind_tools(tools, tool_choice=choice) if tools else chat
    except Exception as error:
        raise CannotExplain(f"{name} does not take the call's tools: {_described(error)}") from None


def _came_from_responses_api(reply: Mapping[str, Any]) -> bool:
    """Its blocks, such as reasoning, mean nothing to OpenAI's other API."""
    return str(reply.get(EXTRAS, {}).get("response_metadata", {}).get("id")).startswith("resp_")


def _conversation(call: Mapping[str, Any], question: str) -> list[Any]:
    from langchain_core.messages import HumanMessage, ToolMessage

    try:
        messages = recorded_calls.langchain_messages([*call["messages"], call["reply"]])
        reply = messages[-1]
        unanswered = [*reply.tool_calls, *reply.invalid_tool_calls]
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise CannotExplain(f"This call cannot be replayed exactly. {_described(error)}") from None
    # Providers refuse a tool call that has no result.
    for index, tool_call in enumerate(unanswered):
        tool_call["id"] = tool_call["id"] or f"call_{index}"
        messages.append(ToolMessage(_NOT_RUN, tool_call_id=tool_call["id"]))
    return [*messages, HumanMessage(question)]


def _described(error: Exception) -> str:
    return storable(describe(error))[:600]
