"""Copies any Python value into JSON values, without raising, consuming or changing it."""

import dataclasses
import math
import re
import sys
from collections import UserDict, deque
from collections.abc import Callable, Iterator, Mapping
from enum import Enum
from functools import lru_cache
from itertools import islice
from types import MappingProxyType
from typing import Any

import orjson

from obagent_semconv import json_text

# Leaves room under the readers' limit for the slot or message that holds the value.
MAX_DEPTH = 110
MAX_ITEMS = 200_000

_MAX_SHOWN_BYTES = 256
_MAX_ARRAY_ITEMS = 10_000
# Each value of any other mapping may be a read from a disk or a network.
_IN_MEMORY = (dict, MappingProxyType, UserDict)
_MAX_LAZY_KEYS = 50
# Python refuses to print an integer of more than 4,300 digits.
_MAX_INT_BITS = 14_000
_TEXT = frozenset({str})
_SIMPLE = frozenset({str, int, bool, type(None)})
# Together they bound the work, also for a value that holds itself or repeats one list many times.
_SMALL_DEPTH, _SMALL_WIDTH = 5, 16
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")

MessagesHook = Callable[[list[Any]], Any]


class Wrapper:
    """A wrapper that is recorded as the user's value inside it."""

    __slots__ = ()
    value: Any


def dumps(value: Any) -> bytes:
    """JSON values as strict UTF-8."""
    try:
        return orjson.dumps(value)
    except TypeError:
        # A lone surrogate, or an integer past 64 bits.
        return json_text.dumps(value).encode()


def cut_label(what: str) -> str:
    return f"[cut: {what}]"


def loaded_class(module: str, name: str) -> type | tuple[()]:
    """For `isinstance`: a library that was never imported has no instances."""
    return getattr(sys.modules.get(module), name, ())


def subclasses_of(base: type[Any]) -> Iterator[type[Any]]:
    for kind in base.__subclasses__():
        yield kind
        yield from subclasses_of(kind)


# Cached, since `issubclass` with an abstract class is slow.
_is_message_class: Callable[[type], bool] = lru_cache(maxsize=256)(
    lambda kind: issubclass(kind, loaded_class("langchain_core.messages.base", "BaseMessage"))
)


def text_of(value: Any) -> str:
    try:
        return str(value)
    except Exception:
        return cut_label(f"unreadable {type(value).__name__}")


def small_copy(value: Any, on_messages: MessagesHook | None = None) -> tuple[Any, bytes] | None:
    """What a `Copier` would make of a small, plain dict or list, and its JSON, in half the time.

    Most states, updates and messages are such. None for any other value.
    """
    if type(value) is not dict and type(value) is not list:
        return None
    try:
        copied = _small_copy(value, on_messages, _SMALL_DEPTH) if value else type(value)()
        # It refuses keys that are not text, lone surrogates and huge integers.
        encoded = orjson.dumps(copied)
    except (TypeError, RuntimeError):
        return None
    return None if b"\\u0000" in encoded else (copied, encoded)


def _small_copy(value: Any, on_messages: MessagesHook | None, depth_left: int) -> Any:
    copied = value.copy()
    if type(value) is dict:
        items = copied.items()
    elif on_messages and _are_messages(copied):
        return on_messages(copied)
    else:
        items = enumerate(copied)
    if not depth_left or len(copied) > _SMALL_WIDTH:
        raise TypeError
    for key, item in items:
        if type(item) not in _SIMPLE:
            if type(item) is dict or type(item) is list:
                copied[key] = (
                    _small_copy(item, on_messages, depth_left - 1) if item else item.copy()
                )
            elif type(item) is not float or not math.isfinite(item):
                raise TypeError
    return copied


def _are_messages(items: Any) -> bool:
    return _is_message_class(type(items[0])) and all(map(_is_message_class, set(map(type, items))))


class Copier:
    """Makes one copy. What it cannot read is labelled in place, and sets `cut`.

    `on_messages` returns the replacement for a list of LangChain messages. A `stable` copy has no
    object addresses, so it is equal in every process.
    """

    __slots__ = ("_ancestors", "_items_left", "_on_messages", "_stable", "cut")

    def __init__(self, on_messages: MessagesHook | None = None, *, stable: bool = False) -> None:
        self.cut = False
        self._ancestors: set[int] = set()
        self._items_left = MAX_ITEMS
        self._stable = stable
        self._on_messages = on_messages

    def copy(self, value: Any) -> Any:
        kind = type(value)
        if kind is dict or kind is list:
            if not value:
                return kind()
        elif kind is str:
            return value.replace("\0", "\ufffd") if "\0" in value else value
        elif kind is int:
            return value if value.bit_length() < _MAX_INT_BITS else self._label("huge integer")
        elif value is None or kind is bool:
            return value
        elif kind is float:
            if math.isfinite(value):
                return value
            return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
        identity = id(value)
        if identity in self._ancestors:
            return self._label("cycle")
        if len(self._ancestors) >= MAX_DEPTH:
            return self._label(f"deeper than {MAX_DEPTH} levels")
        self._ancestors.add(identity)
        try:
            if kind is dict:
                return self._copy_dict(value)
            return self._copy_list(value) if kind is list else self._copy_object(value)
        except Exception:
            return self._label(f"unreadable {kind.__name__}")
        finally:
            self._ancestors.discard(identity)

    def _label(self, what: str) -> str:
        self.cut = True
        return cut_label(what)

    def _copy_dict(self, mapping: dict[Any, Any]) -> dict[str, Any]:
        """The fast path, for a dict whose keys can stay as they are."""
        copied = mapping.copy()
        has_text_keys = _TEXT.issuperset(map(type, copied)) and "\0" not in "".join(copied)
        if not has_text_keys or len(copied) > self._items_left:
            return self._copy_mapping(copied)
        self._items_left -= len(copied)
        for key, item in copied.items():
            if item is not None and (type(item) is not str or "\0" in item):
                copied[key] = self.copy(item)
        return copied

    def _copy_mapping(self, mapping: Mapping[Any, Any]) -> dict[str, Any]:
        copied: dict[str, Any] = {}
        # Listed first, since another thread may be changing it.
        for position, (key, item) in enumerate(list(mapping.items())):
            if self._items_left <= 0:
                copied["…"] = self._label(f"{len(mapping) - position:,} more keys")
                break
            self._items_left -= 1
            name = self.copy(key)
            if type(name) is not str:
                name = dumps(name).decode()
            while name in copied:
                name += "'"
            copied[name] = self.copy(item)
        return copied

    def _copy_lazy(self, mapping: Mapping[Any, Any]) -> dict[str, Any]:
        keys = list(islice(mapping, _MAX_LAZY_KEYS + 1))
        copied = self._copy_mapping({key: mapping[key] for key in keys[:_MAX_LAZY_KEYS]})
        if len(keys) > _MAX_LAZY_KEYS:
            copied["…"] = self._label(f"more keys of a {type(mapping).__name__}, not read")
        return copied

    def _copy_numpy(self, value: Any) -> Any:
        if value.size > _MAX_ARRAY_ITEMS:
            return self._label(f"{value.dtype} array of shape {value.shape}")
        if value.dtype.kind == "f" and value.dtype.itemsize != 8:
            # Converted through text, or a float32's 0.1 would become 0.10000000149.
            value = value.astype(str).astype(float)
        return self.copy((value.astype(str) if value.dtype.kind in "mM" else value).tolist())

    def _copy_list(self, items: Any) -> Any:
        if self._on_messages and items and _are_messages(items):
            return self._on_messages(list(items))
        copied = []
        for position, item in enumerate(items):
            if self._items_left <= 0:
                copied.append(self._label(f"{len(items) - position:,} more items"))
                break
            self._items_left -= 1
            copied.append(self.copy(item))
        return copied

    def _copy_object(self, value: Any) -> Any:
        if self._on_messages and _is_message_class(type(value)):
            return self._on_messages([value])
        if isinstance(value, Wrapper | Enum):
            return self.copy(value.value)
        if isinstance(value, str):
            return self.copy(str.__str__(value))
        if isinstance(value, int | float):
            return self.copy(int(value) if isinstance(value, int) else float(value))
        if isinstance(value, Mapping):
            is_lazy = not isinstance(value, _IN_MEMORY)
            return self._copy_lazy(value) if is_lazy else self._copy_mapping(value)
        if isinstance(value, (loaded_class("numpy", "generic"), loaded_class("numpy", "ndarray"))):
            return self._copy_numpy(value)
        if isinstance(value, list | tuple | deque):
            return self._copy_list(tuple(value))
        if isinstance(value, set | frozenset):
            return sorted(self._copy_list(tuple(value)), key=dumps)
        if isinstance(value, bytes | bytearray) and len(value) > _MAX_SHOWN_BYTES:
            return self._label(f"{len(value):,} bytes")
        if (fields := fields_of(value)) is not None:
            return self._copy_dict(fields)
        text = str(value)
        return self.copy(_ADDRESS.sub("", text) if self._stable else text)


def fields_of(value: Any) -> dict[str, Any] | None:
    """The fields of a dataclass, a pydantic model or a LangGraph directive; otherwise None."""
    if isinstance(value, loaded_class("pydantic.main", "BaseModel")):
        # `model_dump` would run the user's serializers, and drain a field that holds an iterator.
        model: Any = value
        declared = type(model).model_fields
        return {
            name: item
            for name, item in vars(model).items()
            if name in declared and not declared[name].exclude
        } | (model.model_extra or {})
    if isinstance(value, loaded_class("langgraph.types", "Send")):
        send: Any = value
        return {"node": send.node, "arg": send.arg}
    if not dataclasses.is_dataclass(value) or isinstance(value, type):
        return None
    fields = {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    if isinstance(value, loaded_class("langgraph.types", "Command")):
        unset = (type(None), tuple)
        return {name: item for name, item in fields.items() if type(item) not in unset or item}
    return fields
