"""Records what LangChain and LangGraph do inside a run, with no handler for the user to pass."""

from contextvars import ContextVar
from functools import cache
from typing import Any, cast

from langchain_core.tracers.context import register_configure_hook

from obagent_otel._capture import links
from obagent_otel._capture.handler import Handler
from obagent_otel._recording import context, roots

_handler = Handler()


class _Hook:
    """LangChain asks this, as it would a context variable, before each call that it makes."""

    def get(self) -> Handler | None:
        activation = context.current_activation()
        if activation is not None:
            return _handler if activation.frame.run.captures else None
        # Outside a run there is only the warning to give, for a thread that lost its context.
        return _handler if roots.open_runs else None


@cache
def install() -> None:
    register_configure_hook(cast(ContextVar[Any], _Hook()), inheritable=True)
    context.captured_since = links.captured_since
