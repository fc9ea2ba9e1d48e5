"""Reads a span's `obagent.*` attributes into their declared types, and says what is wrong."""

import difflib
import math
import re
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import Any, NamedTuple

from obagent_semconv import attributes as oa
from obagent_semconv import json_text
from obagent_semconv.payloads import parse_ranges

_MAX_COUNT = 2**63 - 1


class Problem(NamedTuple):
    """What is wrong with one attribute. It never quotes the value, which may be private."""

    attribute: str
    message: str

    def __str__(self) -> str:
        return f"{self.attribute} {self.message}"


def read_attributes(attributes: Mapping[str, Any]) -> tuple[dict[str, Any], list[Problem]]:
    """The good `obagent.*` values by name, and a problem for each one that was left out.

    JSON is parsed, slots are always a list of objects with `key` and `name`, ids are lowercase, and
    ranges are lists of `range`.
    """
    values: dict[str, Any] = {}
    problems: list[Problem] = []
    for name, value in attributes.items():
        read = _READERS.get(name)
        if read is None:
            if name.startswith("obagent."):
                problems.append(_unknown(name))
        elif value is not None:
            try:
                values[name] = read(value)
            except ValueError as error:
                problems.append(Problem(name, str(error)))
    return values, problems


def slot_list(values: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The array form of `obagent.slots`, from its `{key: value}` form."""
    return [{"key": key, "name": key, "value": value} for key, value in values.items()]


@lru_cache(maxsize=256)
def _unknown(name: str) -> Problem:
    known = [known.removeprefix("obagent.") for known in oa.FORMATS]
    close = difflib.get_close_matches(name.removeprefix("obagent.")[:64], known, n=1)
    hint = f"; did you mean obagent.{close[0]}?" if close else ""
    return Problem(name, f"is not a known attribute{hint}")


def _string(value: Any) -> str:
    if isinstance(value, str):
        return value
    if type(value) is int:
        return str(value)
    raise ValueError("must be a string")


def _module_key(value: Any) -> str:
    key = _string(value)
    if not key.strip():
        raise ValueError("must not be empty")
    return key


def _strings(value: Any) -> list[str]:
    if isinstance(value, list | tuple) and all(isinstance(item, str) for item in value):
        return list(value)
    raise ValueError("must be an array of strings")


def _boolean(value: Any) -> bool:
    if isinstance(value, bool):
        return value
    if isinstance(value, str) and value.strip().lower() in ("true", "false"):
        return value.strip().lower() == "true"
    raise ValueError("must be true or false")


def _count(value: Any) -> int:
    is_digits = isinstance(value, str) and re.fullmatch(r"\s*[0-9]{1,19}\s*", value)
    if is_digits or (isinstance(value, float) and value.is_integer()):
        value = int(value)
    if type(value) is int and 0 <= value <= _MAX_COUNT:
        return value
    raise ValueError("must be a whole number, 0 or more")


def _double(value: Any) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not math.isfinite(number):
        raise ValueError("must be a finite number")
    return number


def _hex_id(digits: int) -> Callable[[Any], str]:
    matches = re.compile(f"[0-9a-fA-F]{{{digits}}}").fullmatch

    def read(value: Any) -> str:
        if isinstance(value, str) and matches(value):
            return value.lower()
        raise ValueError(f"must be {digits} hex digits")

    return read


def _member(members: list[str], value: Any) -> str:
    if isinstance(value, str) and value in members:
        return value
    raise ValueError(f"must be one of {', '.join(members)}")


def _json(value: Any) -> Any:
    if not isinstance(value, str):
        return list(value) if isinstance(value, tuple) else value
    try:
        return json_text.loads(value)
    except ValueError as error:
        raise ValueError(f"cannot be read as JSON ({error})") from None


def _json_of(shape: type, name: str, value: Any) -> Any:
    parsed = _json(value)
    if not isinstance(parsed, shape):
        raise ValueError(f"must be a JSON {name}")
    return parsed


def _json_or_text(value: Any) -> Any:
    try:
        return _json(value)
    except ValueError:
        return value


def _slots(value: Any) -> list[dict[str, Any]]:
    parsed = _json(value)
    if isinstance(parsed, dict):
        return slot_list(parsed)
    if not isinstance(parsed, list):
        raise ValueError("must be a JSON array of slots, or an object from key to value")
    slots = []
    for position, slot in enumerate(parsed):
        key = (slot.get("key") or slot.get("name")) if isinstance(slot, dict) else None
        if not isinstance(key, str):
            raise ValueError(f"must give slot {position} as an object with a string key")
        name = slot.get("name")
        slots.append({**slot, "key": key, "name": name if name and isinstance(name, str) else key})
    return slots


_BY_FORMAT: dict[str, Callable[[Any], Any]] = {
    "string": _string,
    "string[]": _strings,
    "boolean": _boolean,
    "count": _count,
    "double": _double,
    "span_id": _hex_id(16),
    "run_id": _hex_id(32),
    "ranges": lambda value: parse_ranges(_string(value)),
    "json_object": partial(_json_of, dict, "object"),
    "json_array": partial(_json_of, list, "array"),
    "json_or_text": _json_or_text,
    "slots": _slots,
}
_READERS: dict[str, Callable[[Any], Any]] = {
    name: partial(_member, oa.MEMBERS[name]) if value_format == "enum" else _BY_FORMAT[value_format]
    for name, value_format in oa.FORMATS.items()
} | {oa.MODULE_KEY: _module_key}
