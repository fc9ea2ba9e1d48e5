"""Keeps JSON that would take gigabytes once parsed from being parsed."""

import threading
from collections.abc import Callable
from typing import Final, TypeVar

from obagent_collector.refusals import MAX_JSON_VALUES, MIB, TooManyJsonValues
from obagent_semconv.json_text import holds_more_values

T = TypeVar("T")

_SMALL_BYTES: Final = MIB
_one_large: Final = threading.Lock()


def within_limit(read: Callable[[], T], body: bytes | bytearray) -> T:
    """Calls `read`, which parses `body`. Large bodies take turns."""
    if len(body) <= _SMALL_BYTES:
        return read()
    if holds_more_values(body, MAX_JSON_VALUES):
        raise TooManyJsonValues
    with _one_large:
        return read()
