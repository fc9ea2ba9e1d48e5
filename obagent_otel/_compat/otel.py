"""OpenTelemetry's private switch, which its own exporters use too."""

from opentelemetry import context


def suppress_instrumentation() -> None:
    """For the rest of this thread, instrumented HTTP and gRPC clients make no spans."""
    context.attach(context.set_value(context._SUPPRESS_INSTRUMENTATION_KEY, True))
