"""Runs a function, coroutine or generator as a module, for exactly as long as it lives."""

import asyncio
import functools
import inspect
import sys
import weakref
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Generator, Iterable
from contextlib import suppress
from typing import Any

from obagent_otel._core import context
from obagent_otel._core.endings import ABANDONED, ending_of
from obagent_otel._core.frames import ModuleFrame
from obagent_otel._core.runtime import runtime
from obagent_otel._guard import guard
from obagent_otel.observe._responses import with_stream_replaced

# A stream that never ends must not be kept for ever.
_MAX_KEPT_ITEMS = 100_000

Arguments = tuple[tuple[Any, ...], dict[str, Any]]
# Starts the module, and gives the arguments that the function is really called with.
Begin = Callable[[tuple[Any, ...], dict[str, Any]], tuple[ModuleFrame, Arguments]]
# Records the result, and gives what the caller gets.
Returned = Callable[[ModuleFrame, Any], Any]


class Steps:
    """`with steps:` puts the frame in force for one stretch of work, and takes it away after."""

    def __init__(self, frame: ModuleFrame) -> None:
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
            # The garbage collector closed a coroutine, in a context that was never ours.
            return
        context.detach_host_span(self._host_token)


def joined_yields(items: list[Any]) -> Any:
    """What a generator yielded: one text if it was all text, or else the list."""
    if all(isinstance(item, bytes) for item in items):
        with suppress(UnicodeDecodeError):
            return b"".join(items).decode()
    return "".join(items) if all(isinstance(item, str) for item in items) else items


def _first_step(inner: AsyncGenerator[Any, Any], message: Any) -> Any:
    """Hides the generator from the event loop, which would close it while its wrapper does."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(firstiter=None, finalizer=lambda generator: None)
    try:
        return inner.asend(message)
    finally:
        sys.set_asyncgen_hooks(*hooks)


def close(frame: ModuleFrame, error: BaseException | None) -> None:
    """Ends a module. If it is the root of a run that was halted, this raises `Halted`."""
    frame.end(ending_of(error))
    if frame.run.hub is not None:
        frame.run.hub.leave(frame, error)


class _Stream:
    """A module that lasts as long as a stream. Without `returned`, nothing of that is kept."""

    def __init__(self, frame: ModuleFrame, returned: Returned | None) -> None:
        self.frame = frame
        self.steps = Steps(frame)
        self._returned = returned
        self._items: list[Any] = []

    def keep(self, item: Any) -> None:
        items = self._items
        if self._returned and self.frame.run.recording and len(items) <= _MAX_KEPT_ITEMS:
            items.append(item if len(items) < _MAX_KEPT_ITEMS else "[cut: more was yielded]")

    def finish(self, error: BaseException | None, result: Any = None) -> None:
        if self._returned and result is not None:
            self._returned(self.frame, result)
        if self._returned and self._items:
            self._returned(self.frame, joined_yields(self._items))
        close(self.frame, error)


# Starts a stream's module if it has not started, and gives the function that makes the generator.
Open = Callable[..., tuple[_Stream, Callable[[], Any]]]


def _generator_function(open_stream: Open) -> Callable[..., Generator[Any, Any, Any]]:
    def generate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        stream, make = open_stream(*args, **kwargs)
        try:
            inner = make()
            resume, message = inner.send, None
            while True:
                with stream.steps:
                    item = resume(message)
                stream.keep(item)
                try:
                    resume, message = inner.send, (yield item)
                except GeneratorExit:
                    with stream.steps:
                        inner.close()
                    raise
                except BaseException as thrown:
                    resume, message = inner.throw, thrown
        except StopIteration as stop:
            stream.finish(None, stop.value)
            return stop.value
        except BaseException as error:
            stream.finish(error)
            raise

    return generate


def _async_generator_function(open_stream: Open) -> Callable[..., AsyncGenerator[Any, Any]]:
    async def generate(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        stream, make = open_stream(*args, **kwargs)
        message: BaseException | None = None
        try:
            inner = make()
            resume: Callable[[Any], Any] = functools.partial(_first_step, inner)
            while True:
                with stream.steps:
                    item = await resume(message)
                stream.keep(item)
                try:
                    resume, message = inner.asend, (yield item)
                except GeneratorExit:
                    with stream.steps:
                        await inner.aclose()
                    raise
                except BaseException as thrown:
                    resume, message = inner.athrow, thrown
        except StopAsyncIteration:
            stream.finish(None)
        except BaseException as error:
            # On a newer Python, a loop that ends cancels the closing of a stream that was left.
            was_left_paused = stream.frame.pauses and isinstance(message, asyncio.CancelledError)
            stream.finish(GeneratorExit() if was_left_paused else error)
            raise

    return generate


def follow_stream(frame: ModuleFrame, result: Any, returned: Returned | None) -> Any:
    """The result, whose stream now runs inside the module and ends it. None if it has no stream."""
    if frame.run.hub is not None and frame.run.hub.halting():
        return None

    def follow(source: Any) -> Any:
        is_async = hasattr(source, "__aiter__")

        def inner() -> Any:
            if inspect.isgenerator(source) or inspect.isasyncgen(source):
                return source
            return _each_async(source) if is_async else _each(source)

        def open_stream() -> tuple[_Stream, Callable[[], Any]]:
            if_never_read.detach()
            return _Stream(frame, returned), inner

        followed = (_async_generator_function if is_async else _generator_function)(open_stream)()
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

    def open_stream(*args: Any, **kwargs: Any) -> tuple[_Stream, Callable[[], Any]]:
        frame, (args, kwargs) = begin(args, kwargs)
        return _Stream(frame, returned), functools.partial(function, *args, **kwargs)

    wrapper: Callable[..., Any] = call
    if inspect.isasyncgenfunction(function):
        wrapper = _async_generator_function(open_stream)
    elif inspect.isgeneratorfunction(function):
        wrapper = _generator_function(open_stream)
    elif inspect.iscoroutinefunction(function):
        wrapper = await_call
    return functools.wraps(function)(wrapper)
