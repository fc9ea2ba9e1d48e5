"""Whether other instrumentation is switched on, which it has no public way to say."""

import sys
from collections.abc import Iterator
from typing import Any


def active_instrumentors() -> Iterator[str]:
    """Yields each one's module.

    Instantiating a class to get its singleton would reset its options.
    """
    base = getattr(
        sys.modules.get("opentelemetry.instrumentation.instrumentor"), "BaseInstrumentor", None
    )
    kinds: list[Any] = base.__subclasses__() if base else []
    while kinds:
        kind = kinds.pop()
        kinds += kind.__subclasses__()
        if kind._instance is not None and kind._instance.is_instrumented_by_opentelemetry:
            yield kind.__module__


def is_pydantic_ai_instrumented() -> bool:
    agent = getattr(sys.modules.get("pydantic_ai"), "Agent", None)
    return bool(getattr(agent, "_instrument_default", False))
