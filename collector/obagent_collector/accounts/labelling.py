"""Makes every span that is sent with a project's key state one of that key's projects."""

from base64 import b64decode, b64encode
from collections.abc import Sequence
from typing import Final

import orjson
from google.protobuf.internal.containers import RepeatedCompositeFieldContainer
from opentelemetry.proto.common.v1.common_pb2 import KeyValue
from opentelemetry.proto.trace.v1 import trace_pb2

from obagent_collector.spans import Origin, Span
from obagent_semconv import attributes as oa

# The SDK writes the last when it was given no project.
_UNNAMED: Final = (None, "", "default")


class Labeller:
    """For one request."""

    def __init__(self, projects: Sequence[str]) -> None:
        self._projects = projects
        self._origin: Origin | None = None
        self._labelled: Origin | None = None
        self.reason = f"it names a project other than this key's ({', '.join(projects)})"

    def label(self, span: Span) -> bool:
        """Changes the span in place. False if it names another project."""
        if span.origin is not self._origin:
            self._origin, self._labelled = span.origin, self._label_origin(span.origin)
        if self._labelled is None:
            return False
        span.origin = self._labelled
        stated = span.attributes.get(oa.PROJECT)
        if stated is None or stated in self._projects:
            return True
        if stated not in _UNNAMED:
            return False
        span.attributes[oa.PROJECT] = project = span.origin.resource[oa.PROJECT]
        span.attributes_json = orjson.dumps(span.attributes)
        if span.original:
            message = trace_pb2.Span.FromString(span.original)
            _set_project(message.attributes, project)
            span.original = message.SerializeToString(deterministic=True)
        return True

    def _label_origin(self, origin: Origin) -> Origin | None:
        """The resource is labelled, since it is all that is kept of some spans."""
        stated = origin.resource.get(oa.PROJECT)
        if stated in self._projects:
            return origin
        if stated not in _UNNAMED or not self._projects:
            return None
        described = orjson.loads(origin.json)
        header = trace_pb2.ResourceSpans.FromString(b64decode(described["otlp"]))
        _set_project(header.resource.attributes, self._projects[0])
        described["resource"] = resource = {**origin.resource, oa.PROJECT: self._projects[0]}
        described["otlp"] = b64encode(header.SerializeToString(deterministic=True)).decode()
        return Origin(
            resource, origin.scope_name, origin.scope_version, orjson.dumps(described).decode()
        )


def _set_project(attributes: RepeatedCompositeFieldContainer[KeyValue], project: str) -> None:
    stated = [pair for pair in attributes if pair.key == oa.PROJECT]
    for pair in stated or [attributes.add(key=oa.PROJECT)]:
        pair.value.string_value = project
