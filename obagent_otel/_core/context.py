"""Finds the frame that the running code is inside.

There are three sources. Our context variable holds the declared module. LangChain's holds the node
or tool, whose frames start in callbacks and so cannot set ours. And a module opened in a generator
is current only while that generator runs, whatever context its consumer has.
"""

from collections.abc import Callable
from contextvars import ContextVar
from types import FrameType
from typing import Any, Protocol

from opentelemetry import context as otel_context
from opentelemetry import trace

from obagent_otel._compat.python_frames import innermost_of, is_running, owning_generator
from obagent_otel._core.fanout import FanoutGroup
from obagent_otel._core.frames import Frame
from obagent_otel._core.runtime import runtime

active: ContextVar["Activation | None"] = ContextVar("obagent_otel.frame", default=None)
_in_generators: dict[FrameType, "Activation"] = {}


class FrameworkRun(Protocol):
    """Work that a framework tracks in its own context, as LangChain does a node or a tool."""

    frame: Frame
    # When it began, on the runtime's clock.
    tick: int

    def started_frame(self) -> Frame:
        """Its frame, started now if that was deferred, since something is to be recorded in it."""


# Each adapter that has such runs adds a function that returns the current one.
framework_runs: list[Callable[[], FrameworkRun | None]] = []


class Activation:
    """Makes a frame the current one, from `enter` to `exit`, or in a `with` block."""

    __slots__ = (
        "_host_token",
        "_token",
        "branch",
        "frame",
        "generator",
        "outer",
        "stale",
        "tick",
    )

    def __init__(self, frame: Frame, branch: tuple[FanoutGroup, str] | None = None) -> None:
        self.frame = frame
        # The fan-out that the first thing started here belongs to, and its branch key.
        self.branch = branch
        self.generator: FrameType | None = None
        self.stale = False
        self.tick = 0
        self.outer: Activation | None = None
        self._host_token: Any = None

    def enter(self, opened_in: FrameType | None = None) -> None:
        """`opened_in` is the Python frame that holds the `with` statement."""
        self.outer = current_activation()
        self.tick = next(runtime.clock)
        self._token = active.set(self)
        if opened_in is not None and (generator := owning_generator(opened_in)) is not None:
            self.generator = generator
            _in_generators[generator] = self
        else:
            self._host_token = attach_host_span(self.frame)

    def __enter__(self) -> None:
        self.enter()

    def __exit__(self, *raised: object) -> None:
        self.exit()

    def pinned(self) -> "Activation":
        """The same frame, current whether or not its generator is running."""
        if self.generator is None:
            return self
        pinned = Activation(self.frame)
        pinned.tick = self.tick
        return pinned

    def exit(self) -> None:
        if (generator := self.generator) is not None:
            self.stale, self.generator = True, None
            if self.outer is not None and self.outer.generator is generator:
                _in_generators[generator] = self.outer
            else:
                _in_generators.pop(generator, None)
        try:
            if active.get() is not self:
                raise ValueError
            active.reset(self._token)
        except ValueError:
            # Exited in another context, or out of order. The context that entered must skip it.
            self.stale = True
        else:
            detach_host_span(self._host_token)


def attach_host_span(frame: Frame) -> Any:
    """Our spans become OpenTelemetry's current span only with a `tracer_provider`."""
    span = frame.span_handle.host_span if frame.span_handle else None
    return None if span is None else otel_context.attach(trace.set_span_in_context(span))


def detach_host_span(token: Any) -> None:
    if token is not None:
        otel_context.detach(token)


def current_activation() -> Activation | None:
    found = active.get()
    while found is not None and (
        found.stale or (found.generator is not None and not is_running(found.generator))
    ):
        found = found.outer
    if not _in_generators:
        return found
    # Each step of a generator may be run in a fresh context, as web frameworks do.
    if (generator := innermost_of(_in_generators)) is None:
        return found
    resumed = _in_generators.get(generator)
    inner = found
    while inner is not None and inner is not resumed:
        inner = inner.outer
    return resumed if inner is None else found


class Parent:
    """Where work that is starting belongs."""

    __slots__ = ("_activation", "frame", "own_run", "within")

    def __init__(
        self,
        frame: Frame,
        activation: Activation | None = None,
        within: FrameworkRun | None = None,
        own_run: Frame | None = None,
    ) -> None:
        self.frame = frame
        # The framework's current run, though a module may have been opened inside it since.
        self.within = within
        # A run that was opened for this work alone, and must end with it.
        self.own_run = own_run
        self._activation = activation

    def take_branch(self, frame: Frame) -> FanoutGroup | None:
        """The fan-out that a frame joins by being the first thing started in a branch of it."""
        if self._activation is None or (branch := self._activation.branch) is None:
            return None
        self._activation.branch = None
        frame.branch_key = frame.branch_key or branch[1]
        return branch[0]


def locate(within: FrameworkRun | None = None) -> Parent | None:
    """The one parent lookup. `within` is the run that a framework names as the parent, if any."""
    activation = current_activation()
    for find_current in framework_runs if within is None else ():
        if (found := find_current()) is not None and (within is None or found.tick > within.tick):
            within = found
    if within is not None and _began_inside(within, activation):
        # A chain with no frame of its own must pass on the branch of `run_parallel`.
        is_same = activation is not None and activation.frame is within.frame
        return Parent(within.started_frame(), activation if is_same else None, within)
    return None if activation is None else Parent(activation.frame, activation, within)


def current_frame() -> Frame | None:
    parent = locate()
    return None if parent is None else parent.frame


def _began_inside(run: FrameworkRun, activation: Activation | None) -> bool:
    """Whether the run began inside the current frame, and not the other way round."""
    if activation is None or run.tick > activation.tick:
        return True
    # A generator's frame is activated again at each step, later than the runs that it began.
    above = run.frame.parent
    while above is not None and above is not activation.frame:
        above = above.parent
    return above is not None
