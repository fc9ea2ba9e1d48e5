"""Finds the frame that the running code is inside.

Three things can know. Our context variable knows the declared module. LangChain's knows the node or
tool, whose frames start in callbacks and so cannot set ours. And a module opened in a generator is
in force only while that generator runs, whatever context its consumer has.
"""

import dis
import inspect
import sys
from collections.abc import Callable
from contextvars import ContextVar
from functools import lru_cache
from types import CodeType, FrameType
from typing import Any

from opentelemetry import context as otel_context
from opentelemetry import trace

from obagent_otel._core import process
from obagent_otel._core.fanout import FanoutGroup
from obagent_otel._core.frames import Frame

_GENERATOR_FLAGS = inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR
# These drive a generator in order to lend its scope to the code that they run at its `yield`.
_LENDERS = ("contextlib", "_pytest.", "pytest_asyncio.", "anyio.pytest_plugin")

active: ContextVar["Activation | None"] = ContextVar("obagent_otel.frame", default=None)
_in_generators: dict[FrameType, "Activation"] = {}

# Set by capture: the frame of the LangChain run in force, if it began inside the activation.
captured_inside: Callable[["Activation | None"], Frame | None] | None = None


class Activation:
    """A frame being in force, from `enter` to `exit`."""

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
        self.tick = next(process.clock)
        self._token = active.set(self)
        if opened_in is not None and (generator := _owning_generator(opened_in)) is not None:
            self.generator = generator
            _in_generators[generator] = self
        else:
            self._host_token = attach_host_span(self.frame)

    def pinned(self) -> "Activation":
        """The same place, no longer tied to whether a generator is running."""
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
            # Left in another context, or out of order. The context that entered must pass it by.
            self.stale = True
        else:
            detach_host_span(self._host_token)


def attach_host_span(frame: Frame) -> Any:
    """Through a host's provider our spans are current. Otherwise they never are."""
    span = frame.span_handle.host_span if frame.span_handle else None
    return None if span is None else otel_context.attach(trace.set_span_in_context(span))


def detach_host_span(token: Any) -> None:
    if token is not None:
        otel_context.detach(token)


def current_activation() -> Activation | None:
    found = active.get()
    while found is not None and (
        found.stale or (found.generator is not None and not _is_running(found.generator))
    ):
        found = found.outer
    if not _in_generators:
        return found
    # Each step of a generator may be run in a fresh context, as web frameworks do.
    python_frame: FrameType | None = sys._getframe(1)
    while python_frame is not None and (resumed := _in_generators.get(python_frame)) is None:
        python_frame = python_frame.f_back
    if python_frame is None:
        return found
    inner = found
    while inner is not None and inner is not resumed:
        inner = inner.outer
    return resumed if inner is None else found


def current_frame() -> Frame | None:
    return locate()[0]


def locate() -> tuple[Frame | None, Activation | None]:
    """The innermost frame, and its activation if it is one that we entered ourselves."""
    activation = current_activation()
    if captured_inside and (frame := captured_inside(activation)):
        return frame, None
    return (activation.frame if activation else None), activation


def take_branch(activation: Activation | None, frame: Frame) -> FanoutGroup | None:
    """The fan-out that a frame joins by being the first thing started in one of its branches."""
    if activation is None or (branch := activation.branch) is None:
        return None
    activation.branch = None
    frame.branch_key = frame.branch_key or branch[1]
    return branch[0]


def _owning_generator(python_frame: FrameType | None) -> FrameType | None:
    """The generator whose `yield` can suspend this `with` statement, if there is one."""
    while python_frame is not None:
        if not _is_lender(python_frame):
            if not python_frame.f_code.co_flags & _GENERATOR_FLAGS:
                return None
            driver = python_frame.f_back
            if driver is None or not _is_lender(driver):
                return python_frame
        python_frame = python_frame.f_back
    return None


def _is_lender(python_frame: FrameType) -> bool:
    return str(python_frame.f_globals.get("__name__")).startswith(_LENDERS)


def _is_running(generator: FrameType) -> bool:
    """An async generator that awaits has not handed control to its consumer."""
    return generator.f_back is not None or generator.f_lasti in _await_offsets(generator.f_code)


@lru_cache(maxsize=256)
def _await_offsets(code: CodeType) -> frozenset[int]:
    if not code.co_flags & inspect.CO_ASYNC_GENERATOR:
        return frozenset()
    awaits = (step for step in dis.get_instructions(code) if step.opname == "SEND")
    return frozenset(offset for step in awaits for offset in range(step.offset, step.argval))
