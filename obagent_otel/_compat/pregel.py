"""What LangGraph's callbacks leave out, read from the graph that is making them.

A callback says neither that a run is a graph, nor which, nor that it stopped at a breakpoint. The
graph's own `stream` is a few Python frames above the callback and knows all three. If a release
moves it, nodes are still captured; their graph's box and topology are missing, and so is a pause at
a breakpoint.
"""

import sys
from types import FrameType
from typing import Any

_MAX_FRAMES_ABOVE = 10
_RUNNABLES = "langgraph._internal._runnable"


class Execution:
    """One call of a graph's `stream` or `astream`, which every way of running it goes through."""

    def __init__(self, python_frame: FrameType) -> None:
        self._python_frame = python_frame
        self._loop: Any = None
        self.graph: Any = python_frame.f_locals.get("self")

    @classmethod
    def above(cls) -> "Execution | None":
        """The execution whose start is being reported, or None if the chain is not a graph."""
        python_frame: FrameType | None = sys._getframe(1)
        for _ in range(_MAX_FRAMES_ABOVE):
            if python_frame is None:
                break
            module = python_frame.f_globals.get("__name__", "")
            if not module.startswith(("obagent_otel.", "langchain_core.callbacks.")):
                is_stream = python_frame.f_code.co_name in ("stream", "astream")
                return (
                    cls(python_frame) if is_stream and module == "langgraph.pregel.main" else None
                )
            python_frame = python_frame.f_back
        return None

    @property
    def loop(self) -> Any:
        if self._loop is None:
            self._loop = self._python_frame.f_locals.get("loop")
        return self._loop

    def is_alone_in_step(self) -> bool:
        """Whether the node that is starting is known to be the only one of its step."""
        tasks = getattr(self.loop, "tasks", None)
        return tasks is not None and len(tasks) == 1

    def is_at_breakpoint(self) -> bool:
        return getattr(self.loop, "status", "") in ("interrupt_before", "interrupt_after")


def trace_policy_of(graph: Any, node: str) -> Any:
    """The node's `TracePolicy`, if it has one that LangGraph has not applied for us.

    It gives the processed values only to subclasses of LangChain's `BaseTracer`, which keep a tree
    of whole runs. A release without `_split_handlers` gives them to every handler.
    """
    policy = getattr(graph.nodes.get(node), "trace_policy", None)
    if policy is None or hasattr(sys.modules.get(_RUNNABLES), "_split_handlers"):
        return policy
    return None
