"""Runs a function, coroutine or generator as a module that lasts until it finishes."""

import functools
import inspect
import weakref
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Generator, Iterable
from typing import Any

from obagent_otel._core import context
from obagent_otel._core.endings import ABANDONED, ending_of
from obagent_otel._core.frames import Frame, ModuleFrame
from obagent_otel._core.hubs import CallMode
from obagent_otel._core.runtime import runtime
from obagent_otel._guard import guard
from obagent_otel.observe._generators import (
    Stream,
    async_generator_function,
    generator_function,
    joined_yields,
)
from obagent_otel.observe._responses import with_stream_replaced

Arguments = tuple[tuple[Any, ...], dict[str, Any]]
# Starts the module, and gives the arguments that the function is really called with.
Begin = Callable[[tuple[Any, ...], dict[str, Any]], tuple[ModuleFrame, Arguments]]
# Records the result, and gives what the caller gets.
Returned = Callable[[ModuleFrame, Any], Any]


class Steps:
    """`with steps:` makes the frame current for one step of a generator or one call."""

    def __init__(self, frame: Frame) -> None:
        self._own = context.Activation(frame)
        self._inner: context.Activation | None = self._own

    def __enter__(self) -> None:
        self._own.outer = context.current_activation()
        if self._inner is self._own:
            self._own.tick = next(runtime.clock)
        self._token = context.active.set(self._inner)
        self._host_token = context.attach_host_span(self._own.frame)

    def __exit__(self, *raised: object) -> None:
        self._inner = context.active.get()
        try:
            context.active.reset(self._token)
        except ValueError:
            # The garbage collector closed a coroutine, in another context.
            return
        context.detach_host_span(self._host_token)


def close(frame: ModuleFrame, error: BaseException | None) -> None:
    """Ends a module. If it is the root of a run that was halted, this raises `Halted`."""
    frame.end(ending_of(error))
    if frame.run.hub is not None:
        frame.run.hub.leave(frame, error)


class _ModuleStream(Stream):
    """A module that lasts as long as a generator. Without `returned`, it records no output."""

    def __init__(self, frame: ModuleFrame, returned: Returned | None) -> None:
        super().__init__()
        self._frame = frame
        self._returned = returned
        self.steps = Steps(frame)
        self.keeps_items = returned is not None and frame.run.recording

    @property
    def is_paused(self) -> bool:
        return bool(self._frame.pauses)

    async def finish(self, mode: CallMode, error: BaseException | None, result: Any = None) -> None:
        if self._returned and result is not None:
            self._returned(self._frame, result)
        if self._returned and self.items:
            self._returned(self._frame, joined_yields(self.items))
        close(self._frame, error)


def follow_stream(frame: ModuleFrame, result: Any, returned: Returned | None) -> Any:
    """Wraps the result's stream to run inside the module and end it. None if it has no stream."""
    if frame.run.hub is not None and frame.run.hub.halting():
        return None

    def follow(source: Any) -> Any:
        is_async = hasattr(source, "__aiter__")

        def inner() -> Any:
            if inspect.isgenerator(source) or inspect.isasyncgen(source):
                return source
            return _each_async(source) if is_async else _each(source)

        def open_stream() -> tuple[Stream, Callable[[], Any]]:
            if_never_read.detach()
            return _ModuleStream(frame, returned), inner

        followed = (async_generator_function if is_async else generator_function)(open_stream)()
        # A generator that is dropped before its first step runs none of its code.
        if_never_read: Any = weakref.finalize(followed, frame.end, ABANDONED)
        frame.is_streaming = True
        return followed

    with guard:
        return with_stream_replaced(result, follow)
    return None


def _each(source: Iterable[Any]) -> Generator[Any, Any, None]:
    yield from source


async def _each_async(source: AsyncIterable[Any]) -> AsyncGenerator[Any, Any]:
    async for item in source:
        yield item


def as_module(
    function: Callable[..., Any],
    begin: Begin,
    returned: Returned | None,
    *,
    follows_streams: bool = True,
) -> Callable[..., Any]:
    """Without `returned`, the output is left for something else to record."""

    def take(frame: ModuleFrame, result: Any) -> Any:
        if frame.is_streaming:
            return result
        if follows_streams and (kept := follow_stream(frame, result, returned)) is not None:
            return kept
        return returned(frame, result) if returned else result

    def call(*args: Any, **kwargs: Any) -> Any:
        frame, (args, kwargs) = begin(args, kwargs)
        try:
            with Steps(frame):
                result = take(frame, function(*args, **kwargs))
        except BaseException as error:
            close(frame, error)
            raise
        if not frame.is_streaming:
            close(frame, None)
        return result

    async def await_call(*args: Any, **kwargs: Any) -> Any:
        frame, (args, kwargs) = begin(args, kwargs)
        try:
            with Steps(frame):
                result = take(frame, await function(*args, **kwargs))
        except BaseException as error:
            close(frame, error)
            raise
        if not frame.is_streaming:
            close(frame, None)
        return result

    def open_stream(*args: Any, **kwargs: Any) -> tuple[Stream, Callable[[], Any]]:
        frame, (args, kwargs) = begin(args, kwargs)
        return _ModuleStream(frame, returned), functools.partial(function, *args, **kwargs)

    wrapper: Callable[..., Any] = call
    if inspect.isasyncgenfunction(function):
        wrapper = async_generator_function(open_stream)
    elif inspect.isgeneratorfunction(function):
        wrapper = generator_function(open_stream)
    elif inspect.iscoroutinefunction(function):
        wrapper = await_call
    return functools.wraps(function)(wrapper)
