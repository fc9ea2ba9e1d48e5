"""Wraps a generator, passing on all that is sent or thrown, so that its life can be recorded."""

import asyncio
import functools
import sys
from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

from obagent_otel._core.hubs import CallMode, run_unsuspended
from obagent_otel._core.values import cut_label

# An endless generator must not fill the memory.
_MAX_KEPT_ITEMS = 100_000


class Stream:
    """One run of a generator. Subclasses record it, and this class records nothing."""

    # Entered around each step of the generator.
    steps: AbstractContextManager[None] = nullcontext()
    keeps_items = False

    def __init__(self) -> None:
        self.items: list[Any] = []

    @property
    def is_paused(self) -> bool:
        return False

    def keep(self, item: Any) -> None:
        items = self.items
        if self.keeps_items and len(items) <= _MAX_KEPT_ITEMS:
            items.append(item if len(items) < _MAX_KEPT_ITEMS else cut_label("more was yielded"))

    async def start(self, mode: CallMode) -> None:
        """Raises if the generator must not run."""

    async def finish(self, mode: CallMode, error: BaseException | None, result: Any = None) -> None:
        """`result` is what the generator returned."""


# Takes the call's arguments. Gives the stream, and the function that makes the generator.
Open = Callable[..., tuple[Stream, Callable[[], Any]]]


def generator_function(open_stream: Open) -> Callable[..., Generator[Any, Any, Any]]:
    def generate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        stream, make = open_stream(*args, **kwargs)
        run_unsuspended(stream.start(CallMode.BLOCK))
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
            run_unsuspended(stream.finish(CallMode.BLOCK, None, stop.value))
            return stop.value
        except BaseException as error:
            run_unsuspended(stream.finish(CallMode.BLOCK, error))
            raise

    return generate


def async_generator_function(open_stream: Open) -> Callable[..., AsyncGenerator[Any, Any]]:
    async def generate(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        stream, make = open_stream(*args, **kwargs)
        await stream.start(CallMode.AWAIT)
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
            await stream.finish(CallMode.AWAIT, None)
        except BaseException as error:
            # On a newer Python, a loop that ends cancels the closing of a stream that was left.
            was_left_paused = stream.is_paused and isinstance(message, asyncio.CancelledError)
            await stream.finish(CallMode.AWAIT, GeneratorExit() if was_left_paused else error)
            raise

    return generate


def _first_step(inner: AsyncGenerator[Any, Any], message: Any) -> Any:
    """Hides the generator from the event loop, which would close it while its wrapper does."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(firstiter=None, finalizer=lambda generator: None)
    try:
        return inner.asend(message)
    finally:
        sys.set_asyncgen_hooks(*hooks)


def joined_yields(items: list[Any]) -> Any:
    """What a generator yielded: one text if it was all text, or else the list."""
    if all(isinstance(item, bytes) for item in items):
        with suppress(UnicodeDecodeError):
            return b"".join(items).decode()
    return "".join(items) if all(isinstance(item, str) for item in items) else items
