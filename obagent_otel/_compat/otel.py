"""OpenTelemetry's private switch, which its own exporters use too, and a span's attributes."""

from contextlib import suppress
from typing import Any

from opentelemetry import context


def suppress_instrumentation() -> None:
    """For the rest of this thread, instrumented HTTP and gRPC clients make no spans."""
    context.attach(context.set_value(context._SUPPRESS_INSTRUMENTATION_KEY, True))


def set_last_attribute(span: Any, name: str, value: bool) -> None:
    """Also on a span that is ending, which older releases let no processor change.

    Release 1.39 tells a processor nothing until the span has ended. A batch that has yet to be
    exported still gets the attribute then.
    """
    if name not in span.attributes:
        with suppress(TypeError):
            span._attributes[name] = value
