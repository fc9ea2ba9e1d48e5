"""What only the interpreter's frames can tell: who calls, and whether a generator is running.

A `with` block in a generator stays open across each `yield`, while the consumer goes on in the same
context. No hook says when a generator is left or resumed (PEP 568 was deferred).
"""

import dis
import inspect
import sys
from collections.abc import Container
from functools import lru_cache
from types import CodeType, FrameType
from typing import Any

_GENERATOR_FLAGS = inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR
# These run a generator as a context manager or fixture, so its scope must cover its `yield`.
_CONTEXT_MANAGER_DRIVERS = ("contextlib", "_pytest.", "pytest_asyncio.", "anyio.pytest_plugin")


def calling_frame() -> FrameType:
    """The frame of the caller's caller."""
    return sys._getframe(2)


def is_called_by_coroutine() -> bool:
    return bool(sys._getframe(2).f_code.co_flags & inspect.CO_COROUTINE)


def innermost_of(candidates: Container[FrameType]) -> FrameType | None:
    """The nearest of them on this thread's stack."""
    python_frame: FrameType | None = sys._getframe(1)
    while python_frame is not None and python_frame not in candidates:
        python_frame = python_frame.f_back
    return python_frame


def owning_generator(python_frame: FrameType | None) -> FrameType | None:
    """The generator whose `yield` can suspend a `with` statement in this frame, if there is one."""
    while python_frame is not None:
        if not _drives_context_manager(python_frame):
            if not python_frame.f_code.co_flags & _GENERATOR_FLAGS:
                return None
            driver = python_frame.f_back
            if driver is None or not _drives_context_manager(driver):
                return python_frame
        python_frame = python_frame.f_back
    return None


def _drives_context_manager(python_frame: FrameType) -> bool:
    return str(python_frame.f_globals.get("__name__")).startswith(_CONTEXT_MANAGER_DRIVERS)


def is_running(generator: FrameType) -> bool:
    """An async generator that awaits has not handed control to its consumer."""
    return generator.f_back is not None or generator.f_lasti in _await_offsets(generator.f_code)


@lru_cache(maxsize=256)
def _await_offsets(code: CodeType) -> frozenset[int]:
    if not code.co_flags & inspect.CO_ASYNC_GENERATOR:
        return frozenset()
    awaits = (step for step in dis.get_instructions(code) if step.opname == "SEND")
    return frozenset(offset for step in awaits for offset in range(step.offset, step.argval))


def has_started(generator: Any) -> bool:
    if inspect.isgenerator(generator):
        return inspect.getgeneratorstate(generator) != inspect.GEN_CREATED
    if (python_frame := generator.ag_frame) is None:
        return True
    if hasattr(generator, "ag_suspended"):
        return bool(generator.ag_suspended)
    # Python 3.11.
    opcode: int = python_frame.f_code.co_code[python_frame.f_lasti]
    return dis.opname[opcode] != "RETURN_GENERATOR"


def lock_wait_of(thread_id: int) -> FrameType | None:
    """The frame in which that thread waits for a lock, an event or another thread, if it does."""
    python_frame = sys._current_frames().get(thread_id)
    is_waiting = python_frame is not None and python_frame.f_globals.get("__name__") == "threading"
    return python_frame if is_waiting else None
