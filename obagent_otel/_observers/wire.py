"""Events as JSON, for another process. Reading one never imports or runs anything."""

import dataclasses
from contextlib import suppress
from typing import Any

from obagent_otel._core.endings import describe
from obagent_otel._core.redaction import redact
from obagent_otel._core.truncation import fit_json
from obagent_otel._core.values import Copier, dumps, subclasses_of
from obagent_otel._observers import events
from obagent_otel._observers.events import BaseEvent
from obagent_otel._settings.table import SdkConfig
from obagent_semconv import attributes as oa
from obagent_semconv import json_text, otel

# The mask gets each field under the name of the corresponding span attribute.
_CONTENT = {
    "arguments": otel.TOOL_CALL_ARGUMENTS,
    "content": otel.OUTPUT_MESSAGES,
    "data": oa.ALERT_DATA,
    "error": otel.EXCEPTION_MESSAGE,
    "message": oa.ALERT_MESSAGE,
    "objective": oa.SLOTS,
    "output": oa.OUTPUT,
    "parts": otel.INPUT_MESSAGES,
    "reason": oa.ALERT_MESSAGE,
    "result": otel.TOOL_CALL_RESULT,
}
_OWN_CONTENT = "obagent.event"
_NESTED = ("tool_calls", "alerts")
# Each request repeats the whole conversation.
_LEFT_OUT = ("messages",)


def encode(event: BaseEvent, config: SdkConfig) -> bytes:
    """Applies `capture_content`, the mask and the size limit, as for a span."""
    return dumps(_document(event, config))


def _document(event: BaseEvent, config: SdkConfig) -> dict[str, Any]:
    known = _our_fields(type(event))
    fields: dict[str, Any] = {}
    for name in (field.name for field in dataclasses.fields(event)):
        value = getattr(event, name)
        if name not in known:
            fields[name] = _redacted(_OWN_CONTENT, value, config)
        elif name in _NESTED:
            fields[name] = [_document(each, config) for each in value]
        elif name in _CONTENT:
            fields[name] = _redacted(_CONTENT[name], _plain(name, value), config)
        elif name not in _LEFT_OUT:
            fields[name] = Copier().copy(value)
    return {"type": type(event).__name__, "fields": fields}


def _our_fields(kind: type[BaseEvent]) -> set[str]:
    """The fields that the class inherits from one of our events."""
    ours = next(each for each in kind.__mro__ if each.__module__ == events.__name__)
    return {field.name for field in dataclasses.fields(ours)}


def _plain(name: str, value: Any) -> Any:
    if name == "arguments":
        with suppress(ValueError):
            return json_text.loads(value)
    if isinstance(value, BaseException):
        return describe(value)
    return value.content if isinstance(value, events.ToolResult) else value


def _redacted(attribute: str, value: Any, config: SdkConfig) -> Any:
    redacted = redact(config, attribute, Copier().copy(value), any_shape=True).value
    encoded, is_cut = fit_json(redacted, config.max_value_bytes)
    return json_text.loads(encoded.decode()) if is_cut else redacted


def decode(encoded: bytes) -> BaseEvent:
    """Raises ValueError for anything but an event whose class this process has."""
    try:
        return _event(json_text.loads(encoded.decode()))
    except (TypeError, LookupError, AttributeError) as error:
        raise ValueError(describe(error)) from None


def _event(document: dict[str, Any]) -> BaseEvent:
    kinds: list[type[BaseEvent]] = [BaseEvent, *subclasses_of(BaseEvent)]
    kind = next((each for each in kinds if each.__name__ == document["type"]), None)
    if kind is None:
        raise ValueError(f"this process has no event class {document['type']}")
    known = _our_fields(kind)
    wanted = {field.name for field in dataclasses.fields(kind)}
    return kind(
        **{
            name: _value(name, value) if name in known else value
            for name, value in document["fields"].items()
            if name in wanted
        }
    )


def _value(name: str, value: Any) -> Any:
    """A field from its JSON. Content that was withheld is None there, and comes back empty."""
    match name:
        case "tool_calls":
            return events.ToolCalls(map(_event, value))  # type: ignore[arg-type]
        case "alerts":
            return list(map(_event, value))
        case "usage":
            return events.Usage(**value)
        case "parts":
            return [events.TextInput(part["content"]) for part in value or ()]
        case "error":
            return None if value is None else Exception(value)
        case "arguments":
            return events.json_of({} if value is None else value)
        case "data":
            return value or {}
        case "content" | "message" | "objective" | "reason":
            return value or ""
    return value
