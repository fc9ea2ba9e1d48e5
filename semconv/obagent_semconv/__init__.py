"""The wire contract: attribute names, how to write and read them, and the hashes of a version."""

from obagent_semconv import attributes, otel
from obagent_semconv.reading import Problem, read_attributes
from obagent_semconv.span_helpers import module_attributes, set_output
from obagent_semconv.validator import validate
from obagent_semconv.versions import fingerprint, variant

__all__ = [
    "Problem",
    "attributes",
    "fingerprint",
    "module_attributes",
    "otel",
    "read_attributes",
    "set_output",
    "validate",
    "variant",
]
