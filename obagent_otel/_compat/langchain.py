"""The parts of LangChain that are not its public interface. None of this imports it early."""

from collections.abc import Callable
from contextvars import ContextVar
from types import SimpleNamespace
from typing import Any, cast


def add_handler_to_every_call(handler_for_now: Callable[[], Any]) -> None:
    """LangChain takes a context variable here, and calls only its `get`, before each call."""
    from langchain_core.tracers.context import register_configure_hook

    variable = cast(ContextVar[Any], SimpleNamespace(get=handler_for_now))
    register_configure_hook(variable, inheritable=True)


def parameters_of(model: Any) -> dict[str, Any]:
    """The parameters that the model's class counts as part of its identity."""
    return dict(getattr(model, "_identifying_params", {}))


def function_of_tool(tool: Any) -> Any:
    """What `@tool` was given, or the method of a subclass of `BaseTool`, or else the tool."""
    function = getattr(tool, "func", None) or getattr(tool, "coroutine", None)
    return function or getattr(tool, "_run", tool)
