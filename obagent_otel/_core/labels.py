"""A run's metadata and tags. The server applies its own limits, and marks what it cuts."""

from collections.abc import Iterable, Mapping
from typing import Any

from obagent_otel._core.credentials import without_credentials
from obagent_otel._core.runtime import runtime
from obagent_otel._core.span_attributes import SpanAttributes
from obagent_otel._core.values import Copier, text_of
from obagent_semconv import attributes as oa
from obagent_semconv import otel

# More than the server keeps, and few enough that a run which adds one at every call stays cheap.
_MAX_ENTRIES = 256
_IDS = {"session_id": otel.SESSION_ID, "user_id": otel.USER_ID}


class Labels:
    """Writes metadata and tags on a run's root. The first value given for a name wins."""

    def __init__(self, attrs: SpanAttributes) -> None:
        self._attrs = attrs
        self._metadata: dict[str, Any] = {}
        self._tags: dict[str, Any] = {}

    def add(self, metadata: Mapping[Any, Any], tags: Iterable[object]) -> None:
        given = {text_of(name): value for name, value in metadata.items() if value is not None}
        for name, attribute in _IDS.items():
            if (value := text_of(given.pop(name, ""))) != "":
                self._attrs.run.attributes.setdefault(attribute, value)
        given = {name: value for name, value in given.items() if name not in self._metadata}
        if _extend(self._metadata, without_credentials(Copier().copy(given))):
            self._attrs.put(oa.METADATA, self._metadata)
        if _extend(self._tags, dict.fromkeys(text_of(tag) for tag in tags if tag is not None)):
            self._attrs.put_texts(oa.TAGS, list(self._tags))


def _extend(known: dict[str, Any], given: dict[str, Any]) -> bool:
    with runtime.lock:
        before = len(known)
        for name, value in given.items():
            if len(known) < _MAX_ENTRIES:
                known.setdefault(name, value)
        return len(known) > before
