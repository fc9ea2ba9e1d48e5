"""Makes the model call that a module declared. It needs the `runtime` extra."""

from obagent_otel.observe._calling import build_chat_model, call, default_model, react

__all__ = ["build_chat_model", "call", "default_model", "react"]
