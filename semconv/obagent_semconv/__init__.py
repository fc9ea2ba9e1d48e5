"""The wire contract: attribute names, how they are read, and the hashes of a version."""

from obagent_semconv import attributes, otel
from obagent_semconv.reading import Problem, read_attributes
from obagent_semconv.versions import fingerprint, variant

__all__ = ["Problem", "attributes", "fingerprint", "otel", "read_attributes", "variant"]
