"""What an exception means for the frame that it passed through."""

import traceback
from typing import Any, NamedTuple

from obagent_otel._core.values import loaded_class, text_of

SUCCESS = "success"
FAILED = "failed"
PAUSED = "paused"
INTERRUPTED = "interrupted"
HALTED = "halted"
STATUSES = (SUCCESS, FAILED, PAUSED, INTERRUPTED, HALTED)

INTERRUPT_KEY = "__interrupt__"


class Ending(NamedTuple):
    """`output` is what the exception carried in place of a return value."""

    status: str
    error: BaseException | None = None
    output: Any = None


RETURNED = Ending(SUCCESS)
ABANDONED = Ending(INTERRUPTED)


def ending_of(error: BaseException | None) -> Ending:
    if error is None:
        return RETURNED
    # LangGraph pauses and hands off by raising, and neither is a failure.
    if isinstance(error, loaded_class("langgraph.errors", "GraphInterrupt")):
        return Ending(PAUSED, error, {INTERRUPT_KEY: error.args[0] if error.args else ()})
    if isinstance(error, loaded_class("langgraph.errors", "ParentCommand")):
        return Ending(SUCCESS, error, error.args[0])
    if is_directive(error):
        return Ending(INTERRUPTED, error)
    return Ending(FAILED if isinstance(error, Exception) else INTERRUPTED, error)


def describe(error: BaseException) -> str:
    text = text_of(error)
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def stack_of(error: BaseException) -> str:
    return "".join(traceback.format_exception(error))


def is_directive(error: BaseException) -> bool:
    """Whether it is LangGraph's way to pause or hand off, which must reach the graph."""
    return isinstance(error, loaded_class("langgraph.errors", "GraphBubbleUp"))
