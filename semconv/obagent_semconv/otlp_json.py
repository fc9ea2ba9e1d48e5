"""OTLP/JSON, read and written from the protobuf descriptors.

protobuf's own `json_format` will not do. It takes hex ids for base64, and fails a whole request
for one bad id or one lone surrogate, which JavaScript sends whenever it cuts a string in an emoji.
"""

import base64
import binascii
import json
import math
from collections.abc import Callable
from decimal import Decimal, InvalidOperation
from functools import cache
from typing import Any, Final, NamedTuple, TypeVar, cast

import orjson
from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.message import Message
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from obagent_semconv.text import well_formed

# protobuf's binary parser stops here, so both encodings take the same requests.
MAX_MESSAGE_DEPTH: Final = 100

_Request = TypeVar("_Request", bound=Message)

_REJECTED_SINGLY: Final = {"Span": "span", "LogRecord": "logRecord"}
_ID_FIELDS: Final = frozenset({"trace_id", "span_id", "parent_span_id"})
_INTEGER_RANGES: Final = {
    FieldDescriptor.CPPTYPE_INT32: range(-(2**31), 2**31),
    FieldDescriptor.CPPTYPE_ENUM: range(-(2**31), 2**31),
    FieldDescriptor.CPPTYPE_UINT32: range(2**32),
    FieldDescriptor.CPPTYPE_INT64: range(-(2**63), 2**63),
    FieldDescriptor.CPPTYPE_UINT64: range(2**64),
}
# A time written as 1.7e18 keeps its digits only as a Decimal.
DECODER: Final = json.JSONDecoder(parse_float=Decimal)
TOO_DEEP: Final = f"it nests deeper than {MAX_MESSAGE_DEPTH} levels"
# What OTLP called these before its version 0.15, and Grafana's downloads still do.
_FORMER_NAMES: Final = {
    "scope_spans": ("instrumentationLibrarySpans", "instrumentation_library_spans"),
    "scope": ("instrumentationLibrary", "instrumentation_library"),
}


class NotOtlp(ValueError):
    """Its text names the fault and its place, and quotes no value."""


class Decoded(NamedTuple):
    request: ExportTraceServiceRequest
    # One reason for each span that was left out of `request`.
    rejections: list[str]


def parse(body: bytes | bytearray) -> Any:
    """One JSON document, with every digit of its numbers. Raises `NotOtlp`."""
    try:
        return DECODER.decode(body.decode("utf-8-sig"))
    except RecursionError:
        raise NotOtlp(f"The body is not OTLP/JSON: {TOO_DEEP}.") from None
    except (ValueError, InvalidOperation) as error:
        raise NotOtlp(f"The body is not JSON in UTF-8: {error}.") from None


def from_document(document: Any) -> Decoded:
    """Takes what `parse` gives. A bad span is rejected, and any other fault raises `NotOtlp`."""
    return Decoded(*read_request(ExportTraceServiceRequest, document))


def read_request(kind: type[_Request], document: Any) -> tuple[_Request, list[str]]:
    """A request of any signal, and one reason for each span or log record that was left out."""
    rejections: list[str] = []
    try:
        fields = _read_message(cast("Descriptor", kind.DESCRIPTOR), document, 0, rejections)
    except _BadField as error:
        signal = kind.__name__.removeprefix("Export").removesuffix("ServiceRequest").lower()
        raise NotOtlp(f"The JSON is not an OTLP {signal} request: {error}.") from None
    return kind(**fields), rejections


def dumps(message: Message) -> bytes:
    """One line, as the OpenTelemetry Collector's file exporter writes it."""
    return orjson.dumps(_write_message(message))


class _BadField(Exception):
    path = ""

    def __str__(self) -> str:
        return f"{self.path.lstrip('.') or 'the top level'} {self.args[0]}"


class _Field(NamedTuple):
    name: str
    repeated: bool
    message: Descriptor | None
    read_scalar: Callable[[Any], Any]


@cache
def _fields_of(descriptor: Descriptor) -> dict[str, _Field]:
    return {
        key: _Field(field.name, is_repeated(field), field.message_type, _scalar_reader(field))
        for field in descriptor.fields
        for key in (field.json_name, field.name, *_FORMER_NAMES.get(field.name, ()))
    }


def is_repeated(field: FieldDescriptor) -> bool:
    # protobuf 5, which OpenTelemetry allows, lacks `is_repeated`, and 7 has dropped `label`.
    return isinstance(field.default_value, list)


def _read_message(
    descriptor: Descriptor, document: Any, depth: int, rejections: list[str]
) -> dict[str, Any]:
    if type(document) is not dict:
        raise _BadField("must be an object")
    if depth >= MAX_MESSAGE_DEPTH:
        raise _BadField(f"is too deep: {TOO_DEEP}")
    known = _fields_of(descriptor)
    fields: dict[str, Any] = {}
    for key, value in document.items():
        field = known.get(key)
        if field is None or value is None:
            continue
        try:
            if field.repeated:
                fields[field.name] = _read_list(field, value, depth + 1, rejections)
            elif field.message is None:
                fields[field.name] = field.read_scalar(value)
            else:
                fields[field.name] = _read_message(field.message, value, depth + 1, rejections)
        except _BadField as error:
            error.path = f".{key}{error.path}"[:120]
            raise
    return fields


def _read_list(field: _Field, values: Any, depth: int, rejections: list[str]) -> list[Any]:
    if type(values) is not list:
        raise _BadField("must be an array")
    if field.message is None:
        return [field.read_scalar(value) for value in values]
    items = []
    for value in values:
        try:
            items.append(_read_message(field.message, value, depth, rejections))
        except _BadField as error:
            if field.message.name not in _REJECTED_SINGLY:
                raise
            error.path = f"{_REJECTED_SINGLY[field.message.name]}{error.path}"
            rejections.append(str(error))
    return items


def _scalar_reader(field: FieldDescriptor) -> Callable[[Any], Any]:
    if field.name in _ID_FIELDS:
        return _read_id
    if (allowed := _INTEGER_RANGES.get(field.cpp_type)) is not None:
        # The specification wants enums as numbers, but their names can mean nothing else.
        names = {v.name: v.number for v in field.enum_type.values} if field.enum_type else {}
        return lambda value: _read_integer(value, allowed, names)
    return {
        FieldDescriptor.TYPE_BOOL: _read_boolean,
        FieldDescriptor.TYPE_BYTES: _read_bytes,
        FieldDescriptor.TYPE_DOUBLE: _read_double,
    }.get(field.type, _read_string)


def _read_string(value: Any) -> str:
    if type(value) is not str:
        raise _BadField("must be a string")
    return well_formed(value)


def _read_boolean(value: Any) -> bool:
    if type(value) is not bool:
        raise _BadField("must be true or false")
    return value


def _read_id(value: Any) -> bytes:
    """OTLP wants hex. Tempo and protobuf's own JSON write base64, which pads every id."""
    text = _read_string(value)
    try:
        return _read_bytes(text) if text.endswith("=") else binascii.unhexlify(text)
    except ValueError:
        raise _BadField("must be hex digits, or base64 with its padding") from None


def _read_bytes(value: Any) -> bytes:
    try:
        text = _read_string(value).rstrip("=")
        return base64.b64decode(text + "=" * (-len(text) % 4), altchars=b"-_", validate=True)
    except ValueError:
        raise _BadField("must be base64") from None


def _read_double(value: Any) -> float:
    if type(value) in (float, int, Decimal, str):
        try:
            return float(value)
        except (ValueError, OverflowError):
            pass
    raise _BadField("must be a number")


def _read_integer(value: Any, allowed: range, names: dict[str, int]) -> int:
    if type(value) is str:
        try:
            value = names[value] if value in names else Decimal(value)
        except InvalidOperation:
            raise _BadField("must be a whole number") from None
    if type(value) is not int and not (type(value) is Decimal and value.is_finite()):
        raise _BadField("must be a whole number")
    # The range comes first: 1e999999999 would take minutes to become an int.
    if not allowed.start <= value < allowed.stop or value != int(value):
        raise _BadField(f"must be a whole number from {allowed.start} to {allowed.stop - 1}")
    return int(value)


def _write_message(message: Message) -> dict[str, Any]:
    document = {}
    for field, value in message.ListFields():
        name, repeated, write = _writer(field)
        document[name] = [write(item) for item in value] if repeated else write(value)
    return document


@cache
def _writer(field: FieldDescriptor) -> tuple[str, bool, Callable[[Any], Any]]:
    write: Callable[[Any], Any]
    if field.message_type is not None:
        write = _write_message
    elif field.name in _ID_FIELDS:
        write = bytes.hex
    elif field.type == FieldDescriptor.TYPE_BYTES:
        write = _write_bytes
    elif field.type == FieldDescriptor.TYPE_DOUBLE:
        write = _write_double
    elif field.cpp_type in (FieldDescriptor.CPPTYPE_INT64, FieldDescriptor.CPPTYPE_UINT64):
        write = str
    else:
        write = _unchanged
    return field.json_name, is_repeated(field), write


def _write_bytes(value: bytes) -> str:
    return base64.b64encode(value).decode()


def _write_double(value: float) -> float | str:
    return value if math.isfinite(value) else json.dumps(value)


def _unchanged(value: Any) -> Any:
    return value
