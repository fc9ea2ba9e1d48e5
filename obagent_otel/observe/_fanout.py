"""The branches of `map` and `amap`: one definition, N instances, all open before any starts."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from obagent_otel._core import endings
from obagent_otel._core.context import Activation
from obagent_otel._core.fanout import FanoutGroup
from obagent_otel._core.frames import Frame, ModuleFrame
from obagent_otel._core.values import text_of
from obagent_otel._guard import warn_once
from obagent_otel.observe import _declaring
from obagent_otel.observe._concurrency import call_in_threads


class Plan(NamedTuple):
    key: str
    kind: str
    module_key: str
    branch_keys: Sequence[object] | None
    titles: Sequence[str] | None
    spec: Any
    view: Any
    max_workers: int


def in_threads(
    parent: Frame, plan: Plan, work: Callable[[ModuleFrame, Any], Any], items: list[Any]
) -> list[Any]:
    def run_branch(frame: ModuleFrame, item: Any) -> Any:
        with _activated(frame):
            result = work(frame, item)
            if inspect.iscoroutine(result):
                result.close()
                raise TypeError(
                    "map cannot run a coroutine function. Use `await handle.amap(...)`."
                )
            return _returned(frame, result)

    with _branches(parent, plan, len(items)) as frames:
        calls = [partial(run_branch, *branch) for branch in zip(frames, items, strict=True)]
        return call_in_threads(calls, plan.max_workers)


async def in_tasks(
    parent: Frame, plan: Plan, work: Callable[[ModuleFrame, Any], Awaitable[Any]], items: list[Any]
) -> list[Any]:
    turns = asyncio.Semaphore(max(1, plan.max_workers))

    async def run_branch(frame: ModuleFrame, item: Any) -> Any:
        async with turns:
            try:
                with _activated(frame):
                    result = work(frame, item)
                    return _returned(frame, await result if inspect.isawaitable(result) else result)
            except Exception as error:
                if endings.is_directive(error):
                    raise
                return error

    with _branches(parent, plan, len(items)) as frames:
        tasks = [asyncio.ensure_future(run_branch(*b)) for b in zip(frames, items, strict=True)]
        try:
            return await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()


@contextmanager
def _branches(parent: Frame, plan: Plan, count: int) -> Iterator[list[ModuleFrame]]:
    keys = _one_each("keys", plan.branch_keys, count)
    titles = _one_each("titles", plan.titles, count)
    fanout = FanoutGroup(known=True)
    frames = []
    for position in range(count):
        frame = _declaring.new_module(parent, plan.key, plan.kind, module_key=plan.module_key)
        frame.branch_key = keys[position] or str(position)
        _declaring.label(frame, titles[position], view=plan.view)
        _declaring.declare(frame, _declaring.from_spec(plan.spec))
        frame.start(fanout)
        frames.append(frame)
    try:
        yield frames
    finally:
        # Ends the branches that never started running.
        for frame in frames:
            frame.end(endings.ABANDONED)


def _one_each(name: str, given: Sequence[object] | None, count: int) -> list[str]:
    texts = [] if given is None else [text_of(entry) for entry in given]
    if given is not None and len(texts) != count:
        warn_once(f"obagent: map's {name}= and its items differ in number. Give one for each item.")
    return texts + [""] * (count - len(texts))


@contextmanager
def _activated(frame: ModuleFrame) -> Iterator[None]:
    activation = Activation(frame)
    activation.enter()
    try:
        if frame.run.hub is not None:
            frame.run.hub.refuse_if_halted(frame)
        yield
    except BaseException as error:
        frame.end(endings.ending_of(error))
        raise
    finally:
        activation.exit()
        frame.end()


def _returned(frame: ModuleFrame, result: Any) -> Any:
    if not frame.has_output and result is not None:
        _declaring.set_output(frame, result, images="auto")
    return result
