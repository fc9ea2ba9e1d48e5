"""`@observe.tool`."""

import functools
import inspect
import re
from collections.abc import AsyncIterator, Callable
from typing import Any, TypeVar, overload

from obagent_otel._core import stubs
from obagent_otel._core.calls import ToolCall, ToolOutput
from obagent_otel._core.context import Parent
from obagent_otel._core.hubs import CallMode, run_unsuspended
from obagent_otel._integrations import tools
from obagent_otel._integrations.calls import Call
from obagent_otel.observe._generators import (
    Stream,
    async_generator_function,
    generator_function,
    joined_yields,
)
from obagent_otel.observe._wrapping import Arguments, Steps

Function = TypeVar("Function", bound=Callable[..., Any])

# Arguments that a framework injects beside the model's. They may hold credentials.
_INJECTED = re.compile(
    r"\b(RunContext|RunContextWrapper|ToolContext|RunnableConfig|Runtime|ToolRuntime|BaseStore"
    r"|StreamWriter|Injected\w+|(workflows|llama_index|mcp|fastmcp|ag2)[\w.]*\.Context)\b"
)
_RECEIVERS = ("self", "cls")


@overload
def tool(fn: Function, /, *, name: str = "") -> Function: ...


@overload
def tool(*, name: str = "") -> Callable[[Function], Function]: ...


def tool(fn: Any = None, /, *, name: str = "") -> Any:
    """Makes each call of a function a recorded tool call, which observers see before it starts.

    Put it directly above the `def`, below a framework's own decorator. Give `name` if the framework
    calls the tool something other than the function's name.
    """
    if fn is None:
        return functools.partial(tool, name=name)
    if isinstance(fn, staticmethod | classmethod):
        return type(fn)(tool(fn.__func__, name=name))
    if isinstance(fn, str):
        raise TypeError(
            f"@observe.tool takes the name as a keyword argument. Write @observe.tool(name={fn!r})."
        )
    if not inspect.isroutine(fn) and not isinstance(fn, functools.partial):
        raise TypeError(
            f"@observe.tool decorates a function, and this is a {type(fn).__name__}. "
            "Put it directly above the `def`, below the framework's own decorator."
        )
    named: Any = getattr(fn, "func", fn)
    declared = _Tool(fn, name or named.__name__)
    tools.declared_names.add(declared.name)
    return functools.wraps(fn)(_wrapper_of(declared))


class _Tool:
    def __init__(self, function: Callable[..., Any], name: str) -> None:
        self.function = function
        self.name = name
        self._signature = inspect.signature(function)
        parameters = self._signature.parameters.values()
        self._injected = {
            each.name
            for position, each in enumerate(parameters)
            if _INJECTED.search(str(each.annotation))
            or each.name == "tool_context"
            or (position == 0 and each.name in _RECEIVERS)
        }
        self._rest = next((each.name for each in parameters if each.kind is each.VAR_KEYWORD), "")

    def find_call(self, given: Arguments) -> tuple[Parent, ToolCall] | None:
        return tools.find_call(self.name, lambda: self._arguments(given))

    def _arguments(self, given: Arguments) -> dict[str, Any]:
        args, kwargs = given
        try:
            bound = self._signature.bind_partial(*args, **kwargs).arguments
        except TypeError:
            # The call is about to raise its own TypeError.
            bound = dict(zip(self._signature.parameters, args, strict=False)) | kwargs
        rest = bound.pop(self._rest, {})
        return {name: value for name, value in (bound | rest).items() if name not in self._injected}

    def call(self, given: Arguments, replaced: dict[str, Any] | None = None) -> Any:
        args, kwargs = given
        if (stub := stubs.active) is not None:
            arguments = self._arguments(given) if replaced is None else replaced
            if (recorded := stub.answer(ToolCall(self.name, arguments))) is not None:
                return _as_returned(self.function, stubs.result_of(recorded, self.function))
        if replaced is None:
            return self.function(*args, **kwargs)
        bound, known = self._signature.bind_partial(*args, **kwargs), self._signature.parameters
        kept = {name: value for name, value in bound.arguments.items() if name in self._injected}
        bound.arguments.clear()
        bound.arguments.update({k: v for k, v in replaced.items() if k in known} | kept)
        rest = {name: value for name, value in replaced.items() if name not in known}
        return self.function(*bound.args, **bound.kwargs, **rest)


def _as_returned(function: Callable[..., Any], result: Any) -> Any:
    """A recorded result, in the form in which a call of the function gives one."""
    items = result if isinstance(result, list) else [result]

    async def awaited() -> Any:
        return result

    async def yielded() -> AsyncIterator[Any]:
        for item in items:
            yield item

    if inspect.isasyncgenfunction(function):
        return yielded()
    if inspect.isgeneratorfunction(function):
        return (item for item in items)
    return awaited() if inspect.iscoroutinefunction(function) else result


class _ToolStream(Stream):
    keeps_items = True

    def __init__(self, call: Call) -> None:
        super().__init__()
        self._call = call

    async def start(self, mode: CallMode) -> None:
        await self._call.astart(mode)
        self.steps = Steps(self._call.frame or self._call.parent.frame)

    async def finish(self, mode: CallMode, error: BaseException | None, result: Any = None) -> None:
        await self._call.aend(ToolOutput(joined_yields(self.items)), error, mode)


def _wrapper_of(declared: _Tool) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        if (found := declared.find_call((args, kwargs))) is None:
            return declared.call((args, kwargs))
        stopped: list[StopIteration] = []

        async def body(replaced: dict[str, Any] | None) -> Any:
            try:
                return declared.call((args, kwargs), replaced)
            except StopIteration as error:
                stopped.append(error)
                raise

        try:
            return run_unsuspended(tools.make(*found, body, CallMode.BLOCK))
        except RuntimeError:
            # Python turns a StopIteration that passes through a coroutine into a RuntimeError.
            if not stopped:
                raise
        raise stopped[0]

    async def await_call(*args: Any, **kwargs: Any) -> Any:
        if (found := declared.find_call((args, kwargs))) is None:
            return await declared.call((args, kwargs))
        body = functools.partial(declared.call, (args, kwargs))
        return await tools.make(*found, body, CallMode.AWAIT)

    def open_stream(*args: Any, **kwargs: Any) -> tuple[Stream, Callable[[], Any]]:
        found = declared.find_call((args, kwargs))
        stream = Stream() if found is None else _ToolStream(tools.new_call(*found))
        return stream, functools.partial(declared.call, (args, kwargs))

    if inspect.isasyncgenfunction(declared.function):
        return async_generator_function(open_stream)
    if inspect.isgeneratorfunction(declared.function):
        return generator_function(open_stream)
    return await_call if inspect.iscoroutinefunction(declared.function) else call
