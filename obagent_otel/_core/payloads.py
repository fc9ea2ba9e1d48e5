"""Redacts and encodes messages and tool definitions, once for each."""

import hashlib
from collections.abc import Callable
from typing import Any

import orjson

from obagent_otel._core.messages import text_of_message, to_genai
from obagent_otel._core.redaction import Redacted, redact
from obagent_otel._core.truncation import fit_json
from obagent_otel._core.values import Copier, cut_label, dumps, small_copy
from obagent_otel._settings.table import SdkConfig
from obagent_semconv import json_text, otel
from obagent_semconv.messages import is_message_list

# Bounds the memory of a run that never ends. A message that is evicted is sent again.
_MAX_REMEMBERED = 20_000
_MAX_LAST_CHARS = 4000
_LEAVES = frozenset({str, int, float, bool, type(None), bytes})
# Replaces the snapshot of a message that holds objects whose changes cannot be detected.
NOT_PLAIN: Any = object()


class Payload:
    """A message, or an array of tool definitions, as it may be sent."""

    __slots__ = ("cut", "digest", "json", "masked", "numbers", "withheld")

    def __init__(self, redacted: Redacted, limit_bytes: int, *, cut: bool = False) -> None:
        self.json, self.cut = fit_json(redacted.value, limit_bytes)
        self.cut |= cut
        self.masked, self.withheld = redacted.masked, redacted.withheld
        self.digest = b""
        # One for each occurrence within a single list, which keeps ranges contiguous.
        self.numbers: list[int] = []

    @property
    def text(self) -> str:
        """The message's text, which a slot or an output shows for its last message."""
        message = json_text.loads(self.json.decode())
        text = text_of_message(message) if _is_one_message([message]) else ""
        if len(text) > _MAX_LAST_CHARS:
            return text[:_MAX_LAST_CHARS] + cut_label("the message has the rest")
        return text


class Payloads:
    """Thread-safe. `on_change` is called with the old payload of a message that has changed."""

    def __init__(self, config: SdkConfig, on_change: Callable[[Payload], None]) -> None:
        self._config = config
        self._on_change = on_change
        self._by_json: dict[bytes, Payload] = {}
        self._seen: dict[Any, tuple[dict[str, Any], Payload]] = {}
        self._tools: dict[bytes, Payload] = {}

    def of_message(self, fields: dict[str, Any], name: str) -> tuple[dict[str, Any], Payload]:
        """A snapshot of a LangChain message's fields as they are now, and its payload."""
        key = key_of(fields)
        if (known := self._seen.get(key)) is not None:
            if is_unchanged(known[0], fields):
                return known
            if fields.get("id"):
                self._on_change(known[1])
        # LangChain assigns these an id at arbitrary times, and it is not part of their payload.
        by_content = fields["type"] in ("system", "human", "tool")
        content_key = _key_without_id(fields) if by_content else key
        same_content = self._seen.get(content_key) if by_content else None
        if same_content is not None and is_unchanged(
            snapshot := same_content[0] | {"id": fields["id"]}, fields
        ):
            payload = same_content[1]
        elif self._config.mask is None and (small := small_copy(fields)) is not None:
            snapshot = small[0]
            payload = self.of_genai(to_genai(snapshot), name)
        else:
            copier = Copier()
            copied = copier.copy(fields)
            # The mask may change what it is given, so then the snapshot needs a copy of its own.
            is_shared = self._config.mask is None and is_unchanged(copied, fields)
            snapshot = copied if is_shared else _plain_copy(fields, 0)
            payload = self.of_genai(to_genai(copied), name, cut=copier.cut)
        if len(self._seen) >= _MAX_REMEMBERED:
            self._seen.clear()
        if snapshot is not NOT_PLAIN:
            self._seen[key] = self._seen[content_key] = snapshot, payload
        return snapshot, payload

    def forget(self) -> None:
        self._seen.clear()
        self._by_json.clear()

    def of_genai(self, message: dict[str, Any], name: str, *, cut: bool = False) -> Payload:
        config, role, masked, withheld = self._config, message["role"], False, False
        if config.mask or not config.capture_content:
            value, masked, withheld = redact(config, name, [message])
            if masked or withheld:
                message = value[0] if _is_one_message(value) else {"role": role, "parts": []}
        payload = Payload(Redacted(message, masked, withheld), config.max_value_bytes, cut=cut)
        payload.digest = _content_digest(message)
        if len(self._by_json) >= _MAX_REMEMBERED:
            self._by_json.clear()
        return self._by_json.setdefault(payload.json, payload)

    def of_tools(self, definitions_json: bytes) -> Payload:
        if (payload := self._tools.get(definitions_json)) is None:
            redacted = redact(self._config, otel.TOOL_DEFINITIONS, orjson.loads(definitions_json))
            redacted = redacted._replace(value=redacted.value or [])
            payload = Payload(redacted, self._config.max_value_bytes)
            payload = self._tools.setdefault(definitions_json, payload)
        return payload


def _content_digest(message: dict[str, Any]) -> bytes:
    parts = [{**part, "id": None} for part in message["parts"]]
    # BLAKE2 is built into Python, and finishes before OpenSSL has set up a hash.
    content = dumps([message["role"], message.get("name"), parts])
    return hashlib.blake2b(content, digest_size=12).digest()


def _is_one_message(value: Any) -> bool:
    return (
        is_message_list(value)
        and len(value) == 1
        and all(isinstance(part, dict) for part in value[0]["parts"])
    )


def key_of(fields: dict[str, Any]) -> Any:
    """The cache key of a message. Different messages may share one."""
    return fields.get("id") or _key_without_id(fields)


def _key_without_id(fields: dict[str, Any]) -> Any:
    content = fields.get("content")
    return (content if type(content) is str else id(content), fields.get("tool_call_id"))


def is_unchanged(snapshot: object, now: object) -> bool:
    try:
        return snapshot == now
    except Exception:
        # A field now holds an object that cannot be compared, so it has changed.
        return False


def _plain_copy(value: Any, depth: int) -> Any:
    """A copy that shares its strings, or `NOT_PLAIN` if a change inside could not be detected."""
    kind = type(value)
    if depth > 16 or (kind is not dict and kind is not list):
        return NOT_PLAIN
    copied = value.copy()
    for key, item in copied.items() if kind is dict else enumerate(copied):
        if type(item) not in _LEAVES:
            copied[key] = item = _plain_copy(item, depth + 1)
            if item is NOT_PLAIN:
                return item
    return copied
