"""Sends a recorded call and its reply to a model, and asks what the reply was based on."""

from collections.abc import Mapping
from typing import Any, Final

from obagent_evals import recorded_calls
from obagent_evals.chat_models import error_text, set_up_model
from obagent_evals.formats import shorten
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

    Raises `CannotExplain`. `model` replaces the recorded one, as `provider:name`.
    """
    name = model or _recorded_model(call)
    question = " ".join(question.split())
    messages = _conversation(call, f"{question or _QUESTION} {_GUIDANCE}")
    chat = _chat_model(name, call)
    try:
        text = storable(str(chat.invoke(messages).text)).strip()
    except Exception as error:
        raise CannotExplain(f"{name} did not answer: {error_text(error)}") from None
    if not text:
        raise CannotExplain(f"{name} answered with no text. Ask again, or ask another way.")
    text = shorten(text, MAX_TEXT_CHARS)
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
        "which cannot be set up from a trace. Name the model yourself: "
        "obagent explain --model PROVIDER:NAME."
    )


def _chat_model(name: str, call: Mapping[str, Any]) -> Any:
    try:
        chat = set_up_model(name, timeout=_TIMEOUT_S)
    except ValueError as error:
        raise CannotExplain(str(error)) from None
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
        raise CannotExplain(f"{name} does not take the call's tools: {error_text(error)}") from None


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
        raise CannotExplain(f"This call cannot be replayed exactly. {error_text(error)}") from None
    # Providers refuse a tool call that has no result.
    for index, tool_call in enumerate(unanswered):
        tool_call["id"] = tool_call["id"] or f"call_{index}"
        messages.append(ToolMessage(_NOT_RUN, tool_call_id=tool_call["id"]))
    return [*messages, HumanMessage(question)]
