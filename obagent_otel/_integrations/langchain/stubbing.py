"""Has a stub answer LangChain's model, tool and retriever calls."""

from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, NamedTuple

from langchain_core.documents import Document
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.retrievers import BaseRetriever
from langchain_core.tools import BaseTool

from obagent_otel._compat import langchain_methods as methods
from obagent_otel._compat.langchain import function_of_tool
from obagent_otel._core.calls import Retrieval, ToolCall
from obagent_otel._core.messages import from_genai
from obagent_otel._core.stubs import Recorded, Stub, result_of
from obagent_otel._core.values import text_of
from obagent_otel._integrations.langchain.records import model_call

_COMMAND_FIELDS = frozenset({"graph", "update", "resume", "goto"})


class _StubbedCall(NamedTuple):
    """The stub's answer to the current tool call. It is taken before the arguments are parsed."""

    tool: BaseTool
    call_id: str | None
    recorded: Recorded | None


_current_call: ContextVar[_StubbedCall | None] = ContextVar("obagent_otel.stubbed", default=None)


@contextmanager
def stubbed_by(stub: Stub, *, only_tools: bool = False) -> Iterator[None]:
    tables: list[tuple[type, Sequence[str], Sequence[methods.Replacement]]] = [
        (BaseTool, ("run", "arun", *methods.TOOL_METHODS), (_run, _arun, _body, _abody)),
        (BaseChatModel, methods.MODEL_METHODS, (_generate, _agenerate, _stream, _astream)),
        (BaseRetriever, methods.RETRIEVER_METHODS, (_retrieve, _aretrieve)),
    ]
    with ExitStack() as stack:
        for base, names, functions in tables[: 1 if only_tools else None]:
            bound = {n: partial(f, stub) for n, f in zip(names, functions, strict=True)}
            hidden = dict.fromkeys(methods.NATIVE_STREAMS if base is BaseChatModel else ())
            stack.enter_context(methods.replacing(base, {**bound, **hidden}))
        yield


def _replies(
    stub: Stub,
    model: Any,
    messages: Any,
    stop: Any = None,
    run_manager: Any = None,
    **rest: Any,
) -> list[Any] | None:
    request = model_call("chat", messages, methods.details_of_call(model, stop, rest))
    if (recorded := stub.answer(request)) is None:
        return None
    if "error" in recorded:
        result_of(recorded)
    return list(map(from_genai, recorded["result"]))


def _generate(stub: Stub, model: Any, own: Any, *args: Any, **kwargs: Any) -> Any:
    replies = _replies(stub, model, *args, **kwargs)
    return own(*args, **kwargs) if replies is None else _result(replies)


async def _agenerate(stub: Stub, model: Any, own: Any, *args: Any, **kwargs: Any) -> Any:
    replies = _replies(stub, model, *args, **kwargs)
    return await own(*args, **kwargs) if replies is None else _result(replies)


def _stream(stub: Stub, model: Any, own: Any, *args: Any, **kwargs: Any) -> Iterator[Any]:
    replies = _replies(stub, model, *args, **kwargs)
    yield from own(*args, **kwargs) if replies is None else [_chunk(replies[0])]


async def _astream(
    stub: Stub, model: Any, own: Any, *args: Any, **kwargs: Any
) -> AsyncIterator[Any]:
    if (replies := _replies(stub, model, *args, **kwargs)) is not None:
        yield _chunk(replies[0])
        return
    async for chunk in own(*args, **kwargs):
        yield chunk


def _result(replies: list[AIMessage]) -> ChatResult:
    return ChatResult(generations=[ChatGeneration(message=reply) for reply in replies])


def _chunk(reply: AIMessage) -> ChatGenerationChunk:
    fields = {name: value for name, value in reply if name != "type"}
    return ChatGenerationChunk(message=AIMessageChunk(**fields, chunk_position="last"))


@contextmanager
def _stubbing(stub: Stub, tool: BaseTool, given: Any, call_id: str | None) -> Iterator[None]:
    request = ToolCall(tool.name, methods.visible_arguments(tool, given), call_id)
    token = _current_call.set(_StubbedCall(tool, call_id, stub.answer(request)))
    try:
        yield
    finally:
        _current_call.reset(token)


def _run(stub: Stub, tool: Any, own: Any, tool_input: Any, *args: Any, **kwargs: Any) -> Any:
    with _stubbing(stub, tool, tool_input, kwargs.get("tool_call_id")):
        return own(tool_input, *args, **kwargs)


async def _arun(stub: Stub, tool: Any, own: Any, tool_input: Any, *args: Any, **kwargs: Any) -> Any:
    with _stubbing(stub, tool, tool_input, kwargs.get("tool_call_id")):
        return await own(tool_input, *args, **kwargs)


def _stubbed_call_of(stub: Stub, tool: BaseTool, arguments: Any) -> _StubbedCall:
    if (stubbed := _current_call.get()) is not None and stubbed.tool is tool:
        return stubbed
    # The program has called the method itself.
    return _StubbedCall(tool, None, stub.answer(ToolCall(tool.name, arguments)))


def _body(stub: Stub, tool: Any, own: Any, /, *args: Any, **kwargs: Any) -> Any:
    stubbed = _stubbed_call_of(stub, tool, kwargs)
    return own(*args, **kwargs) if stubbed.recorded is None else _tool_result(stubbed)


async def _abody(stub: Stub, tool: Any, own: Any, /, *args: Any, **kwargs: Any) -> Any:
    stubbed = _stubbed_call_of(stub, tool, kwargs)
    return await own(*args, **kwargs) if stubbed.recorded is None else _tool_result(stubbed)


def _tool_result(stubbed: _StubbedCall) -> Any:
    """For a model's call, what was recorded is the message's content, or else a `Command`."""
    tool, call_id, recorded = stubbed
    assert recorded is not None
    result = result_of(recorded, None if call_id else function_of_tool(tool))
    if call_id and isinstance(result, dict) and result and result.keys() <= _COMMAND_FIELDS:
        result = _command(result, call_id)
    elif call_id and recorded.get("ok") is False:
        result = ToolMessage(result, name=tool.name, tool_call_id=call_id, status="error")
    return (result, None) if tool.response_format == "content_and_artifact" else result


def _command(fields: dict[str, Any], call_id: str) -> Any:
    from langgraph.types import Command, Send

    def target(one: Any) -> Any:
        return Send(one["node"], one["arg"]) if isinstance(one, dict) else one

    goto, update = fields.get("goto", ()), fields.get("update")
    messages = update.get("messages") if isinstance(update, dict) else None
    if isinstance(messages, list) and messages and isinstance(messages[-1], ToolMessage):
        # In a trial, the model has given the call another id.
        messages[-1].tool_call_id = call_id
    fields["goto"] = list(map(target, goto)) if isinstance(goto, list) else target(goto)
    return Command(**fields)


def _documents(stub: Stub, retriever: Any, query: Any) -> list[Document] | None:
    if (recorded := stub.answer(Retrieval(retriever.get_name(), text_of(query)))) is None:
        return None
    return [
        Document(one["content"], id=one.get("id"), metadata=one.get("metadata", {}))
        for one in result_of(recorded) or ()
    ]


def _retrieve(stub: Stub, retriever: Any, own: Any, query: Any, **kwargs: Any) -> Any:
    found = _documents(stub, retriever, query)
    return own(query, **kwargs) if found is None else found


async def _aretrieve(stub: Stub, retriever: Any, own: Any, query: Any, **kwargs: Any) -> Any:
    found = _documents(stub, retriever, query)
    return await own(query, **kwargs) if found is None else found
