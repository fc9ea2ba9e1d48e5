"""Cuts a large protobuf request into small ones, without parsing it.

An empty attribute is two bytes on the wire and fifty once parsed, so a whole body could take
gigabytes. https://protobuf.dev/programming-guides/encoding/ describes what is read here.
"""

from collections.abc import Iterator
from functools import cache
from typing import Final

from google.protobuf.descriptor import Descriptor
from google.protobuf.message import DecodeError

from obagent_collector import decoding
from obagent_collector.refusals import MAX_REQUEST_SPANS, MIB, TooManySpans
from obagent_semconv import otlp_json

# Up to this size a body is cheap to parse, whatever it holds.
PART_BYTES: Final = 2 * MIB

_VARINT, _LENGTH_DELIMITED = 0, 2
_FIXED_BYTES: Final = {1: 8, 5: 4}
# In every signal: a request's resources, then a resource's scopes and a scope's records.
_RESOURCE_TAG: Final = 1 << 3 | _LENGTH_DELIMITED
_CHILD_TAG: Final = 2 << 3 | _LENGTH_DELIMITED
# A span with a resource and a scope of its own is seven fields, and a link is six.
_FIELDS_PER_SPAN, _FIELDS_PER_VALUE = 7, 6

# Its tag, where it begins, where its content begins, and where it ends.
_Field = tuple[int, int, int, int]


def split(body: bytes | bytearray, request: Descriptor) -> tuple[list[bytes], list[str]]:
    """Requests that hold the same spans in the same order, and a reason for each span left out.

    Raises `DecodeError` or `TooManySpans`.
    """
    record = request
    for number in (1, 2, 2):
        record = _inner_messages(record)[number << 3 | _LENGTH_DELIMITED][0]
    return _Splitter(body, record).split()


class _Splitter:
    def __init__(self, body: bytes | bytearray, record: Descriptor) -> None:
        self._body = body
        self._record = record
        self._fields_left = _FIELDS_PER_SPAN * MAX_REQUEST_SPANS
        self._spans_left = MAX_REQUEST_SPANS
        self._rejections: list[str] = []

    def split(self) -> tuple[list[bytes], list[str]]:
        parts = [bytearray()]
        for _, _, start, end in self._children(0, len(self._body), _RESOURCE_TAG)[1]:
            resource, scopes = self._children(start, end, _CHILD_TAG)
            for some_scopes in _groups(self._scopes(scopes, len(resource))):
                if len(parts[-1]) >= PART_BYTES // 2:
                    parts.append(bytearray())
                parts[-1] += _framed(_RESOURCE_TAG, resource + some_scopes)
        return [bytes(part) for part in parts], self._rejections

    def _scopes(self, scopes: list[_Field], resource_bytes: int) -> Iterator[bytearray]:
        for _, _, start, end in scopes:
            scope, spans = self._children(start, end, _CHILD_TAG)
            self._spans_left -= len(spans)
            if self._spans_left < 0:
                raise TooManySpans
            if resource_bytes + len(scope) > decoding.MAX_ORIGIN_BYTES:
                self._rejections += [decoding.ORIGIN_TOO_LARGE] * len(spans)
            else:
                yield from (_framed(_CHILD_TAG, scope + some) for some in _groups(self._fit(spans)))

    def _fit(self, spans: list[_Field]) -> Iterator[bytes | bytearray]:
        for _, begin, start, end in spans:
            if end - start > PART_BYTES and self._has_too_many_values(start, end):
                self._rejections.append(decoding.TOO_MANY_VALUES)
            else:
                yield self._body[begin:end]

    def _children(self, start: int, end: int, child_tag: int) -> tuple[bytearray, list[_Field]]:
        """A message's other fields, which may come before or after, and its children."""
        header, children = bytearray(), []
        for field in _fields(self._body, start, end):
            if field[0] == child_tag:
                children.append(field)
            else:
                header += self._body[field[1] : field[3]]
            self._fields_left -= 1
            if self._fields_left < 0 or len(children) > MAX_REQUEST_SPANS:
                raise TooManySpans
        return header, children

    def _has_too_many_values(self, start: int, end: int) -> bool:
        values = fields = 0
        pending = [(self._record, start, end)]
        while pending:
            message, start, end = pending.pop()
            inner = _inner_messages(message)
            for tag, _, inner_start, inner_end in _fields(self._body, start, end):
                fields += 1
                if tag in inner:
                    descriptor, is_repeated = inner[tag]
                    values += is_repeated
                    if inner_end > inner_start:
                        pending.append((descriptor, inner_start, inner_end))
                if max(values, fields // _FIELDS_PER_VALUE) > decoding.MAX_SPAN_VALUES:
                    return True
        return False


@cache
def _inner_messages(message: Descriptor) -> dict[int, tuple[Descriptor, bool]]:
    return {
        field.number << 3 | _LENGTH_DELIMITED: (field.message_type, otlp_json.is_repeated(field))
        for field in message.fields
        if field.message_type
    }


def _groups(fields: Iterator[bytes | bytearray]) -> Iterator[bytearray]:
    group = bytearray()
    for field in fields:
        if group and len(group) + len(field) > PART_BYTES // 2:
            yield group
            group = bytearray()
        group += field
    if group:
        yield group


def _fields(body: bytes | bytearray, at: int, end: int) -> Iterator[_Field]:
    while at < end:
        begin = at
        tag, at = _varint(body, at)
        if tag & 7 == _LENGTH_DELIMITED:
            size, at = _varint(body, at)
        elif tag & 7 == _VARINT:
            size = _varint(body, at)[1] - at
        elif (size := _FIXED_BYTES.get(tag & 7, -1)) < 0:
            raise DecodeError
        if at + size > end:
            raise DecodeError
        yield tag, begin, at, at + size
        at += size


def _varint(body: bytes | bytearray, at: int) -> tuple[int, int]:
    if at < len(body) and body[at] < 0x80:
        return body[at], at + 1
    value = 0
    for place, byte in enumerate(body[at : at + 10]):
        value |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            return value, at + place + 1
    raise DecodeError


def _framed(tag: int, content: bytearray) -> bytearray:
    frame, size = bytearray([tag]), len(content)
    while size >= 0x80:
        frame.append(size & 0x7F | 0x80)
        size >>= 7
    frame.append(size)
    return frame + content
