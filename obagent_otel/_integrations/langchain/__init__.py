"""Records what LangChain and LangGraph do inside a run, with no handler for the user to pass."""

from contextvars import ContextVar
from functools import cache
from typing import Any, cast

from langchain_core.tracers.context import register_configure_hook

from obagent_otel._core import context, roots
from obagent_otel._integrations.langchain import links
from obagent_otel._integrations.langchain.handler import Handler
from obagent_otel.config import sdk_config

_handler = Handler()


class _Hook:
    """LangChain asks this, as it would a context variable, before each call that it makes."""

    def get(self) -> Handler | None:
        activation = context.current_activation()
        if activation is not None:
            run = activation.frame.run
            return _handler if run.captures or run.hub is not None else None
        # Outside a run there are the configured observers, and a warning for a lost thread.
        return _handler if roots.open_runs or sdk_config().observers else None


def extend_handler(subclass: type[Handler]) -> None:
    """In place, since calls that are under way have passed this very object to their children."""
    _handler.__class__ = subclass


@cache
def install() -> None:
    register_configure_hook(cast(ContextVar[Any], _Hook()), inheritable=True)
    context.captured_inside = links.captured_inside
