"""Spans that other OpenTelemetry instrumentation makes."""
