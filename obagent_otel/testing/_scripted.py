"""A real LangChain chat model whose replies are written beforehand."""

import asyncio
import json
import re
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.language_models.base import LangSmithParams
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, ToolCall
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.runnables import Runnable
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import BaseModel, Field, PrivateAttr

from obagent_otel._core.runtime import runtime

_CHARS_PER_TOKEN = 4


def tool_call(name: str, /, **args: Any) -> ToolCall:
    """A call for `reply`. The model gives it an id each time that it is used."""
    return ToolCall(name=name, args=args, id=None, type="tool_call")


def reply(
    content: str = "",
    *tool_calls: ToolCall,
    reasoning: str = "",
    input_tokens: int | None = None,
    output_tokens: int | None = None,
) -> AIMessage:
    """A scripted reply. Give both token counts, or they are estimated from the text's length."""
    message = AIMessage(content, tool_calls=list(tool_calls))
    if reasoning:
        message.additional_kwargs["reasoning_content"] = reasoning
    if input_tokens is not None and output_tokens is not None:
        message.usage_metadata = _usage(input_tokens, output_tokens)
    return message


class ScriptedChatModel(BaseChatModel):
    """Answers from `replies`: a list taken in order, or a function of the messages.

    A reply is text, an `AIMessage`, a `tool_call`, or an exception to raise. Any other dict or a
    pydantic object answers a request for structured output. `received` keeps the messages of every
    call. Calls may come from any thread, but only a function gives them a predictable order.
    """

    replies: Sequence[Any] | Callable[[list[BaseMessage]], Any] = Field(repr=False)
    model_name: str = "scripted"
    provider: str = "scripted"
    temperature: float | None = None
    max_tokens: int | None = None
    delay_s: float = 0
    # Starts the list again when it runs out.
    cycle: bool = False
    report_usage: bool = True

    _received: list[list[BaseMessage]] = PrivateAttr(default_factory=list)
    _lock: threading.Lock = PrivateAttr(default_factory=threading.Lock)

    def __init__(self, replies: Any, **fields: Any) -> None:
        given: dict[str, Any] = {"replies": [replies] if isinstance(replies, str) else replies}
        super().__init__(**given, **fields)

    @property
    def received(self) -> list[list[BaseMessage]]:
        return self._received

    @property
    def _llm_type(self) -> str:
        return "scripted"

    @property
    def _identifying_params(self) -> dict[str, Any]:
        return {
            "model_name": self.model_name,
            "temperature": self.temperature,
            "max_tokens": self.max_tokens,
        }

    def _get_ls_params(self, stop: list[str] | None = None, **kwargs: Any) -> LangSmithParams:
        return super()._get_ls_params(stop, **kwargs) | {"ls_provider": self.provider}

    def bind_tools(
        self, tools: Sequence[Any], *, tool_choice: str | None = None, **kwargs: Any
    ) -> Runnable[Any, AIMessage]:
        if tool_choice:
            kwargs["tool_choice"] = tool_choice
        return self.bind(tools=[convert_to_openai_tool(tool) for tool in tools], **kwargs)

    def _generate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        if self.delay_s:
            time.sleep(self.delay_s)
        return ChatResult(generations=[ChatGeneration(message=self._answer(messages, kwargs))])

    async def _agenerate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        await asyncio.sleep(self.delay_s)
        return ChatResult(generations=[ChatGeneration(message=self._answer(messages, kwargs))])

    def _stream(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> Iterator[ChatGenerationChunk]:
        if self.delay_s:
            time.sleep(self.delay_s)
        yield from _chunks(self._answer(messages, kwargs))

    async def _astream(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> AsyncIterator[ChatGenerationChunk]:
        await asyncio.sleep(self.delay_s)
        for chunk in _chunks(self._answer(messages, kwargs)):
            yield chunk

    def _answer(self, messages: list[BaseMessage], request: dict[str, Any]) -> AIMessage:
        message = _as_message(self._next(messages), request.get("tools") or [])
        for call in message.tool_calls:
            call["id"] = call["id"] or f"call_{runtime.new_id(12)}"
        message.response_metadata = {
            "model_name": self.model_name,
            "finish_reason": "tool_calls" if message.tool_calls else "stop",
        } | message.response_metadata
        if self.report_usage and message.usage_metadata is None:
            message.usage_metadata = _usage(_tokens(messages), _tokens([message]))
        return message

    def _next(self, messages: list[BaseMessage]) -> Any:
        with self._lock:
            turn = len(self._received)
            self._received.append(list(messages))
        if callable(self.replies):
            return self.replies(messages)
        if not self.replies or (turn >= len(self.replies) and not self.cycle):
            raise LookupError(
                f"The script has {len(self.replies)} replies, and this is call {turn + 1}. "
                "Add replies, or pass cycle=True."
            )
        return self.replies[turn % len(self.replies)]


def _as_message(scripted: Any, tools: list[dict[str, Any]]) -> AIMessage:
    if isinstance(scripted, BaseException):
        raise scripted
    if isinstance(scripted, AIMessage):
        return scripted.model_copy(deep=True)
    if isinstance(scripted, str):
        return AIMessage(scripted)
    if isinstance(scripted, dict) and scripted.get("type") == "tool_call":
        return AIMessage("", tool_calls=[dict(scripted)])
    fields = scripted.model_dump(mode="json") if isinstance(scripted, BaseModel) else scripted
    if not tools:
        return AIMessage(json.dumps(fields, ensure_ascii=False))
    # An agent binds its answer's schema after its own tools.
    return reply("", tool_call(tools[-1]["function"]["name"], **fields))


def _chunks(message: AIMessage) -> Iterator[ChatGenerationChunk]:
    if message.additional_kwargs:
        yield ChatGenerationChunk(
            message=AIMessageChunk(content="", additional_kwargs=message.additional_kwargs)
        )
    content = message.content
    for piece in re.findall(r"\S+\s*|\s+", content) if isinstance(content, str) else [content]:
        yield ChatGenerationChunk(message=AIMessageChunk(content=piece))
    calls: list[Any] = [
        {"name": call["name"], "args": json.dumps(call["args"]), "id": call["id"], "index": index}
        for index, call in enumerate(message.tool_calls)
    ]
    last = AIMessageChunk(
        content="",
        tool_call_chunks=calls,
        usage_metadata=message.usage_metadata,
        response_metadata=message.response_metadata,
        chunk_position="last",
    )
    yield ChatGenerationChunk(message=last)


def _tokens(messages: Sequence[BaseMessage]) -> int:
    chars = 0
    for message in messages:
        chars += len(str(message.content))
        chars += sum(len(str(call["args"])) for call in message.__dict__.get("tool_calls", ()))
    return chars // _CHARS_PER_TOKEN + 1


def _usage(input_tokens: int, output_tokens: int) -> Any:
    return {
        "input_tokens": input_tokens,
        "output_tokens": output_tokens,
        "total_tokens": input_tokens + output_tokens,
    }
