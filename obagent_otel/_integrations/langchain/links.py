"""The map from LangChain's run ids to our frames."""

import asyncio
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any
from uuid import UUID

from langchain_core.runnables.config import var_child_runnable_config

from obagent_otel._core import context, endings, process, roots
from obagent_otel._core.endings import Ending
from obagent_otel._core.fanout import FanoutGroup
from obagent_otel._core.frames import Frame

if TYPE_CHECKING:
    from obagent_otel._integrations.langchain.graphs import Invocation

_links: dict[UUID, "Link"] = {}


class Link:
    """One LangChain run. Plumbing has no frame of its own, and passes on the one around it."""

    # The task of LangGraph's that the run is part of.
    task_namespace = ""
    # Set on a graph's own run.
    invocation: "Invocation | None" = None
    # Makes the frame of a node that gets one only if it turns out to do something.
    start_late: Callable[[], None] | None = None
    owns_frame = False
    # Whether LangChain stays silent when this kind of run is cancelled.
    may_go_silent = False

    def __init__(self, run_id: UUID, frame: Frame, outer: "Link | None") -> None:
        self.run_id = run_id
        self.frame = frame
        self.outer = outer
        self.tick = next(process.clock)
        self._task = _current_task()
        self._thread = threading.current_thread()
        if outer is not None:
            self.task_namespace = outer.task_namespace
        _links[run_id] = self
        frame.run.awaited[self] = None

    def is_inside(self, activation: context.Activation | None) -> bool:
        """Whether the run began within the frame in force, and not the other way round."""
        if activation is None or self.tick > activation.tick:
            return True
        # A generator's frame is put in force anew at each step, later than the runs that it began.
        above = self.frame.parent
        while above is not None and above is not activation.frame:
            above = above.parent
        return above is not None

    def started_frame(self) -> Frame:
        if self.start_late is not None:
            with process.lock:
                start, self.start_late = self.start_late, None
                if start is not None:
                    start()
        return self.frame

    def own(self, frame: Frame, *, may_go_silent: bool = False) -> None:
        self.frame, self.owns_frame, self.may_go_silent = frame, True, may_go_silent
        if may_go_silent:
            frame.reap = self.reap
            if self._task is not None:
                self._task.add_done_callback(self._abandon)

    def close(self, ending: Ending = endings.RETURNED) -> None:
        _links.pop(self.run_id, None)
        self.frame.run.awaited.pop(self, None)
        if self.may_go_silent:
            self.frame.reap = None
            if self._task is not None:
                self._task.remove_done_callback(self._abandon)
        if self.invocation is not None:
            ending = self.invocation.close(ending)
        if self.owns_frame:
            self.frame.end(ending)
        self._task = self.outer = self.invocation = None

    def reap(self) -> None:
        """Ends the run if its work is over, and leaves one that goes on elsewhere to finish."""
        task = self._task
        if task is None:
            is_over = self._thread is threading.current_thread() or not self._thread.is_alive()
        else:
            is_over = task.done() or task is _current_task() or task.get_loop().is_closed()
        if is_over:
            self._abandon()
        elif task is not None and not self.may_go_silent:
            task.get_loop().call_soon_threadsafe(task.add_done_callback, self._abandon)

    def _abandon(self, task: object = None) -> None:
        if _links.get(self.run_id) is self:
            self.close(endings.ABANDONED)


class Place:
    """Where a LangChain run that is starting belongs."""

    __slots__ = ("activation", "frame", "outer", "own_run")

    def __init__(
        self, frame: Frame, outer: Link | None, activation: context.Activation | None = None
    ) -> None:
        self.frame = frame
        self.outer = outer
        self.activation = activation
        self.own_run = False

    def link(self, run_id: UUID) -> Link:
        link = Link(run_id, self.frame, self.outer)
        if self.own_run:
            link.own(self.frame)
        return link

    def start(
        self, link: Link, frame: Frame, fanout: FanoutGroup | None = None, **traits: bool
    ) -> None:
        if self.own_run:
            frame.own_run = self.frame
        link.own(frame, **traits)
        frame.start(fanout or context.take_branch(self.activation, frame))


def find(run_id: UUID | None) -> Link | None:
    return None if run_id is None else _links.get(run_id)


def place_of(parent_run_id: UUID | None) -> Place | None:
    """Inside the parent run, or inside a module that was opened since that began."""
    # A call that is given callbacks of its own is no child of the run that it is made in.
    outer = find(parent_run_id) or _in_force()
    activation = context.current_activation()
    if outer is not None and outer.is_inside(activation):
        # The first frame below plumbing is still the first thing in a branch of `run_parallel`.
        is_same = activation is not None and activation.frame is outer.frame
        place = Place(outer.started_frame(), outer, activation if is_same else None)
    elif activation is not None:
        place = Place(activation.frame, outer, activation)
    elif parent_run_id is None and roots.open_runs and (root := roots.adopt_orphan()):
        place = Place(root, None)
        place.own_run = True
    else:
        return None
    return place if place.frame.run.captures else None


def captured_inside(activation: context.Activation | None) -> Frame | None:
    link = _in_force()
    return link.started_frame() if link is not None and link.is_inside(activation) else None


def _in_force() -> Link | None:
    config = var_child_runnable_config.get()
    return find(getattr(config.get("callbacks"), "parent_run_id", None)) if config else None


def _current_task() -> "asyncio.Task[Any] | None":
    loop = asyncio._get_running_loop()
    return None if loop is None else asyncio.current_task(loop)
