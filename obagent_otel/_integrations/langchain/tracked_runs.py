"""The map from LangChain's run ids to our frames."""

import asyncio
import threading
from collections.abc import Callable, Container
from typing import Any
from uuid import UUID

from langchain_core.runnables.config import var_child_runnable_config

from obagent_otel._compat.event_loops import running_loop
from obagent_otel._core import endings
from obagent_otel._core.calls import ModelCall
from obagent_otel._core.context import Parent
from obagent_otel._core.endings import Ending
from obagent_otel._core.fanout import FanoutGroup
from obagent_otel._core.frames import Frame
from obagent_otel._core.runtime import runtime
from obagent_otel._integrations.calls import Call
from obagent_otel._integrations.langchain.invocations import Invocation

# Keyed by the UUID's integer, which hashes many times faster than the UUID.
_by_id: dict[int, "TrackedRun"] = {}


class TrackedRun:
    """One LangChain run. A chain with no frame of its own uses the frame around it."""

    # The task of LangGraph's that the run is part of.
    task_namespace = ""
    # Set on a graph's own run.
    invocation: Invocation | None = None
    # Set on the run of a model, a tool or a retriever.
    call: Call | None = None
    # Starts the frame of a node that is recorded only if it turns out to do something.
    deferred_start: Callable[[], None] | None = None
    # A node's `TracePolicy`.
    trace_policy: Any = None
    # The usage in the latest chunk of a reply that gave the input's tokens.
    chunk_usage: Any = None
    owns_frame = False
    # Whether LangChain reports no end when this kind of run is cancelled.
    may_miss_end = False

    def __init__(self, run_id: UUID, parent: Parent) -> None:
        self.parent = parent
        self.frame = parent.frame
        self.outer = outer = parent.within if isinstance(parent.within, TrackedRun) else None
        self.tick = next(runtime.clock)
        self._key = run_id.int
        self._task = _current_task()
        self._thread = threading.current_thread()
        if outer is not None:
            self.task_namespace = outer.task_namespace
        _by_id[self._key] = self
        self.frame.run.unfinished[self] = None

    def started_frame(self) -> Frame:
        if self.deferred_start is not None:
            with runtime.lock:
                start, self.deferred_start = self.deferred_start, None
                if start is not None:
                    start()
        return self.frame

    def start(self, frame: Frame, fanout: FanoutGroup | None = None) -> None:
        """Starts this run's own frame."""
        self.frame, self.owns_frame = frame, True
        frame.start(fanout or self.parent.take_branch(frame))

    def own_call(self, call: Call) -> None:
        self.call = call
        self.frame = call.frame or self.frame
        if not isinstance(call.request, ModelCall):
            self.may_miss_end = True
            if call.frame is not None:
                call.frame.reap = self.reap
            if self._task is not None:
                self._task.add_done_callback(self._abandon)

    def forget(self) -> None:
        _by_id.pop(self._key, None)
        self.frame.run.unfinished.pop(self, None)
        if self.may_miss_end:
            self.frame.reap = None
            if self._task is not None:
                self._task.remove_done_callback(self._abandon)
        self._task = self.outer = None

    def close(self, ending: Ending = endings.RETURNED) -> None:
        self.forget()
        if self.call is not None:
            self.call.abandon(ending)
            return
        if self.invocation is not None:
            ending, self.invocation = self.invocation.close(ending), None
        if self.owns_frame:
            self.frame.end(ending)
        if self.parent.own_run is not None:
            self.parent.own_run.end(ending)

    def reap(self) -> None:
        """Ends the run if its work is over, and leaves one that goes on elsewhere to finish."""
        task = self._task
        if task is None:
            is_over = self._thread is threading.current_thread() or not self._thread.is_alive()
        else:
            is_over = task.done() or task is _current_task() or task.get_loop().is_closed()
        if is_over:
            self._abandon()
        elif task is not None and not self.may_miss_end:
            task.get_loop().call_soon_threadsafe(task.add_done_callback, self._abandon)

    def unwind(self, halted_frames: Container[Any]) -> None:
        """Older releases of LangChain report no end for a tool that a halt passed through."""
        if self.call is not None and self.call.frame in halted_frames:
            self.close(Ending(endings.HALTED))

    def _abandon(self, task: object = None) -> None:
        if _by_id.get(self._key) is self:
            self.close(endings.ABANDONED)


def find(run_id: UUID | None) -> TrackedRun | None:
    return None if run_id is None else _by_id.get(run_id.int)


def current() -> TrackedRun | None:
    """The current run. A call with its own callbacks is made inside it without being its child."""
    config = var_child_runnable_config.get()
    return find(getattr(config.get("callbacks"), "parent_run_id", None)) if config else None


def _current_task() -> "asyncio.Task[Any] | None":
    loop = running_loop()
    return None if loop is None else asyncio.current_task(loop)
