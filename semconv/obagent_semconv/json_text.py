"""JSON as it travels in an attribute: strict, compact, exact in its digits, and real UTF-8."""

import json
import math
from typing import Any, Final

from obagent_semconv.text import well_formed

# Deeper values are refused on reading, so that code which walks one may recurse.
MAX_DEPTH: Final = 128
# `{},` is three bytes, and seventy once parsed.
MAX_VALUES: Final = 1_000_000
_CHUNK_BYTES: Final = 2**20


def _float_or_text(digits: str) -> float | str:
    number = float(digits)
    return number if math.isfinite(number) else digits


# The standard library's, because faster parsers round integers past 64 bits.
# Python producers write NaN and Infinity bare; as strings they stay readable and strict.
_DECODER = json.JSONDecoder(parse_constant=str, parse_float=_float_or_text)
_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), allow_nan=False)


def loads(text: str) -> Any:
    """Raises ValueError for text that is not JSON, or is past `MAX_DEPTH` or `MAX_VALUES`."""
    if len(text) > 2 * MAX_VALUES and holds_more_values(text.encode(errors="replace"), MAX_VALUES):
        raise ValueError(f"made of over {MAX_VALUES:,} values")
    try:
        value = _DECODER.decode(text)
    except RecursionError:
        raise ValueError(f"nested deeper than {MAX_DEPTH} levels") from None
    if text.count("[") + text.count("{") > MAX_DEPTH and _is_too_deep(value):
        raise ValueError(f"nested deeper than {MAX_DEPTH} levels")
    return value


def dumps(value: Any) -> str:
    """Raises TypeError for a value that JSON has no form for."""
    try:
        text = _ENCODER.encode(value)
    except ValueError:
        text = _ENCODER.encode(_DECODER.decode(json.dumps(value)))
    return well_formed(text)


def plain(value: Any) -> Any:
    """A copy made of JSON values only. Any other object becomes its `str`."""
    return loads(json.dumps(value, default=str))


def holds_more_values(document: bytes | bytearray, most: int) -> bool:
    """Without parsing it: each value follows a comma or an opening bracket outside any string."""
    if _separators(document) <= most:
        return False
    document = document.replace(b"\\\\", b"").replace(b'\\"', b"")
    separators = quotes = 0
    for start in range(0, len(document), _CHUNK_BYTES):
        pieces = document[start : start + _CHUNK_BYTES].split(b'"')
        separators += _separators(b"".join(pieces[quotes % 2 :: 2]))
        quotes += len(pieces) - 1
        if separators > most:
            return True
    return False


def _separators(text: bytes | bytearray) -> int:
    return text.count(b",") + text.count(b"[") + text.count(b"{")


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return False
        level = [
            child
            for item in containers
            for child in (item.values() if isinstance(item, dict) else item)
        ]
    return True
