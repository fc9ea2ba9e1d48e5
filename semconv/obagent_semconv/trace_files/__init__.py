"""Traces in JSON as people save and download them: OTLP's, Tempo's and Jaeger's."""

from obagent_semconv.trace_files.reading import LinesReader, loads

__all__ = ["LinesReader", "loads"]
