"""OTLP protobuf written by hand, for requests that are too large or too odd to build as objects."""

import time


def field(number, content):
    frame, size = bytearray([number << 3 | 2]), len(content)
    while size >= 0x80:
        frame.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes(frame) + bytes([size]) + content


def pair(key, text):
    return field(1, key) + field(2, field(1, text))


def attribute(key, text):
    return field(9, pair(key, text))


def span(trace_id, number, rest=b""):
    now = time.time_ns().to_bytes(8, "little")
    ids = field(1, bytes.fromhex(trace_id)) + field(2, number.to_bytes(8, "big"))
    return field(2, ids + field(5, b"s") + b"\x39" + now + b"\x41" + now + rest)


def request(spans, resource=b""):
    """`resource` is one pair."""
    return field(1, field(2, spans) + (field(1, field(1, resource)) if resource else b""))
