"""Replaces the methods in which LangChain's models, tools and retrievers do their own work.

Each subclass writes its own, so they are replaced as they are looked up. All that surrounds them,
such as callbacks, parsing and the handling of errors, stays LangChain's.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import wraps
from typing import Any

# Takes the object, its own bound method, and the call's arguments.
Replacement = Callable[..., Any]

MODEL_METHODS = ("_generate", "_agenerate", "_stream", "_astream")
# Without these, LangChain makes the same events from `_stream`.
NATIVE_STREAMS = ("_stream_chat_model_events", "_astream_chat_model_events")
TOOL_METHODS = ("_run", "_arun")
RETRIEVER_METHODS = ("_get_relevant_documents", "_aget_relevant_documents")


@contextmanager
def replacing(base: type, replacements: Mapping[str, Replacement | None]) -> Iterator[None]:
    """On every instance of `base`. None hides the method."""
    look_up = base.__getattribute__

    def replaced(self: Any, name: str) -> Any:
        if name not in replacements:
            return look_up(self, name)  # type: ignore[call-arg]
        if (replacement := replacements[name]) is None:
            return None
        own = look_up(self, name)  # type: ignore[call-arg]
        # LangChain reads the signature to decide what to pass.
        return wraps(own)(lambda *args, **kwargs: replacement(self, own, *args, **kwargs))

    assert "__getattribute__" not in vars(base)
    base.__getattribute__ = replaced  # type: ignore[method-assign, assignment]
    try:
        yield
    finally:
        del base.__getattribute__


def details_of_call(model: Any, stop: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    """The call's parameters and metadata, as a callback handler would get them."""
    return {
        "invocation_params": model._get_invocation_params(stop=stop, **options),
        "metadata": model._get_ls_params(stop=stop, **options),
    }


def visible_arguments(tool: Any, given: Any) -> Any:
    """Without the state, store or runtime that a graph injects."""
    return tool._filter_injected_args(given) if isinstance(given, dict) else given
