"""Runs a function, coroutine or generator as a module, for exactly as long as it lives."""

import asyncio
import functools
import inspect
import sys
from collections.abc import AsyncGenerator, Callable, Generator
from typing import Any

from obagent_otel._core import context
from obagent_otel._core.endings import ending_of
from obagent_otel._core.frames import ModuleFrame
from obagent_otel._core.runtime import runtime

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


def as_module(
    function: Callable[..., Any], begin: Begin, returned: Returned | None
) -> Callable[..., Any]:
    """Without `returned`, the output is left for something else to record."""
    record = returned or (lambda frame, result: result)

    def finish_stream(frame: ModuleFrame, items: list[Any], error: BaseException | None) -> None:
        if items:
            record(frame, joined_yields(items))
        close(frame, error)

    def keep(frame: ModuleFrame, items: list[Any], item: Any) -> None:
        if returned and frame.run.recording and len(items) <= _MAX_KEPT_ITEMS:
            items.append(item if len(items) < _MAX_KEPT_ITEMS else "[cut: more was yielded]")

    def call(*args: Any, **kwargs: Any) -> Any:
        frame, (args, kwargs) = begin(args, kwargs)
        try:
            with Steps(frame):
                result = record(frame, function(*args, **kwargs))
        except BaseException as error:
            close(frame, error)
            raise
        close(frame, None)
        return result

    async def await_call(*args: Any, **kwargs: Any) -> Any:
        frame, (args, kwargs) = begin(args, kwargs)
        try:
            with Steps(frame):
                result = record(frame, await function(*args, **kwargs))
        except BaseException as error:
            close(frame, error)
            raise
        close(frame, None)
        return result

    def generate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        frame, (args, kwargs) = begin(args, kwargs)
        steps, items = Steps(frame), list[Any]()
        try:
            inner = function(*args, **kwargs)
            resume, message = inner.send, None
            while True:
                with steps:
                    item = resume(message)
                keep(frame, items, item)
                try:
                    resume, message = inner.send, (yield item)
                except GeneratorExit:
                    with steps:
                        inner.close()
                    raise
                except BaseException as thrown:
                    resume, message = inner.throw, thrown
        except StopIteration as stop:
            if stop.value is not None:
                record(frame, stop.value)
            finish_stream(frame, items, None)
            return stop.value
        except BaseException as error:
            finish_stream(frame, items, error)
            raise

    async def generate_async(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        frame, (args, kwargs) = begin(args, kwargs)
        steps, items = Steps(frame), list[Any]()
        message: BaseException | None = None
        try:
            inner = function(*args, **kwargs)
            resume: Callable[[Any], Any] = functools.partial(_first_step, inner)
            while True:
                with steps:
                    item = await resume(message)
                keep(frame, items, item)
                try:
                    resume, message = inner.asend, (yield item)
                except GeneratorExit:
                    with steps:
                        await inner.aclose()
                    raise
                except BaseException as thrown:
                    resume, message = inner.athrow, thrown
        except StopAsyncIteration:
            finish_stream(frame, items, None)
        except BaseException as error:
            # On a newer Python, a loop that ends cancels the closing of a stream that was left.
            was_left_paused = frame.pauses and isinstance(message, asyncio.CancelledError)
            finish_stream(frame, items, GeneratorExit() if was_left_paused else error)
            raise

    wrapper: Callable[..., Any] = call
    if inspect.isasyncgenfunction(function):
        wrapper = generate_async
    elif inspect.isgeneratorfunction(function):
        wrapper = generate
    elif inspect.iscoroutinefunction(function):
        wrapper = await_call
    return functools.wraps(function)(wrapper)
