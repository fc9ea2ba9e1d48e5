"""Makes the model call that a module declared. It needs the `runtime` extra."""

from obagent_otel.observe._calling import (
    acall,
    areact,
    build_chat_model,
    call,
    default_model,
    react,
)

__all__ = ["acall", "areact", "build_chat_model", "call", "default_model", "react"]
