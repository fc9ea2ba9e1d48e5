"""Numbers a run's messages and tool definitions, so that each crosses the wire once."""

import hashlib
from collections import Counter
from collections.abc import Iterable
from typing import Any

import orjson

from obagent_otel._recording import process
from obagent_otel._recording.content import Screened, fit_json, screen
from obagent_otel._recording.messages import text_of_message, to_genai
from obagent_otel._recording.values import Copier, cut_label, dumps
from obagent_otel.config import SdkConfig
from obagent_semconv import otel

# A run that never ends must not remember for ever. What it forgets is simply sent again.
_MAX_REMEMBERED = 20_000
_MAX_LAST_CHARS = 4000
_LEAVES = frozenset({str, int, float, bool, type(None), bytes})


class Payload:
    """A message, or an array of tool definitions, as it may be sent."""

    __slots__ = ("cut", "digest", "json", "masked", "numbers", "text", "withheld")

    def __init__(self, screened: Screened, limit_bytes: int, *, cut: bool = False) -> None:
        self.json, self.cut = fit_json(screened.value, limit_bytes)
        self.cut |= cut
        self.masked, self.withheld = screened.masked, screened.withheld
        self.digest = b""
        self.text = ""
        # One for each time that it appears within a single list, which keeps ranges unbroken.
        self.numbers: list[int] = []


class Payloads:
    """One numbering. Safe on any thread; the mask is never called under the lock."""

    def __init__(self, config: SdkConfig) -> None:
        self.scope = process.new_id(16)
        self._config = config
        self._count = 0
        self._by_json: dict[bytes, Payload] = {}
        self._seen: dict[Any, tuple[dict[str, Any], Payload]] = {}
        self._tools: dict[bytes, Payload] = {}
        self._undelivered: dict[int, Payload] = {}

    def of_messages(
        self, messages: Iterable[Any], name: str = otel.INPUT_MESSAGES
    ) -> list[Payload]:
        """The payloads of LangChain messages as they are now.

        This runs for every message at every turn of a loop. A known message costs one comparison
        with a copy of its fields, which also notices a change in place.
        """
        found = []
        seen = self._seen
        for message in messages:
            fields = message.__dict__
            key = fields.get("id") or _key_without_id(fields)
            known = seen.get(key)
            try:
                if known is not None and known[0] == fields:
                    found.append(known[1])
                    continue
            except Exception:
                # A field now holds an object that cannot be compared, so it has changed.
                pass
            found.append(self._learn(key, fields, name))
        return found

    def _learn(self, key: Any, fields: dict[str, Any], name: str) -> Payload:
        plain = _plain_copy(fields, 0)
        # A system prompt is made anew, with a new id, for every call.
        by_content = plain is not _NOT_PLAIN and fields["type"] in ("system", "human", "tool")
        twin = self._seen.get(_key_without_id(fields)) if by_content else None
        if twin is not None and twin[0] | {"id": plain["id"]} == plain:
            payload = twin[1]
        else:
            copier = Copier()
            payload = self.of_genai(to_genai(copier.copy(fields)), name, cut=copier.cut)
        if len(self._seen) >= _MAX_REMEMBERED:
            self._seen.clear()
        if plain is not _NOT_PLAIN:
            self._seen[key] = (plain, payload)
        if by_content:
            self._seen[_key_without_id(fields)] = (plain, payload)
        return payload

    def of_genai(self, message: dict[str, Any], name: str, *, cut: bool = False) -> Payload:
        role = message["role"]
        screened = screen(self._config, name, [message])
        if _is_one_message(screened.value):
            message = screened.value[0]
        else:
            message = {"role": role, "parts": []}
        payload = Payload(screened._replace(value=message), self._config.max_value_bytes, cut=cut)
        payload.digest = _content_digest(message)
        payload.text = text_of_message(message)
        if len(payload.text) > _MAX_LAST_CHARS:
            payload.text = payload.text[:_MAX_LAST_CHARS] + cut_label("the message has the rest")
        if len(self._by_json) >= _MAX_REMEMBERED:
            self._by_json.clear()
        return self._by_json.setdefault(payload.json, payload)

    def of_tools(self, definitions_json: bytes) -> Payload:
        if (payload := self._tools.get(definitions_json)) is None:
            screened = screen(self._config, otel.TOOL_DEFINITIONS, orjson.loads(definitions_json))
            screened = screened._replace(value=screened.value or [])
            payload = Payload(screened, self._config.max_value_bytes)
            payload = self._tools.setdefault(definitions_json, payload)
        return payload

    def number(self, payloads: list[Payload]) -> list[int]:
        with process.lock:
            numbers = [p.numbers[0] if p.numbers else self._assign(p) for p in payloads]
            if len(set(numbers)) < len(numbers):
                repeats: Counter[int] = Counter()
                for position, payload in enumerate(payloads):
                    repeat = repeats[numbers[position]]
                    repeats[numbers[position]] += 1
                    if repeat == len(payload.numbers):
                        self._assign(payload)
                    numbers[position] = payload.numbers[repeat]
            return numbers

    def _assign(self, payload: Payload) -> int:
        number = self._count
        self._count += 1
        payload.numbers.append(number)
        self._undelivered[number] = payload
        return number

    def owed(self, numbers: set[int], *, deliver: bool) -> dict[int, Payload]:
        """Those of the numbers that no finished span has carried yet."""
        with process.lock:
            take = self._undelivered.pop if deliver else self._undelivered.__getitem__
            return {n: take(n) for n in sorted(numbers.intersection(self._undelivered))}


def list_digest(payloads: list[Payload]) -> str:
    return hashlib.sha256(b"".join([payload.digest for payload in payloads])).hexdigest()[:16]


def _content_digest(message: dict[str, Any]) -> bytes:
    parts = [{key: item for key, item in part.items() if key != "id"} for part in message["parts"]]
    return hashlib.sha256(dumps([message["role"], message.get("name"), parts])).digest()[:12]


def _is_one_message(value: Any) -> bool:
    message = value[0] if value and len(value) == 1 else None
    return (
        isinstance(message, dict)
        and isinstance(message.get("role"), str)
        and isinstance(message.get("parts"), list)
        and all(isinstance(part, dict) for part in message["parts"])
    )


def _key_without_id(fields: dict[str, Any]) -> Any:
    content = fields.get("content")
    return (content if type(content) is str else id(content), fields.get("tool_call_id"))


_NOT_PLAIN: Any = object()


def _plain_copy(value: Any, depth: int) -> Any:
    """A copy that shares its texts, or `_NOT_PLAIN` if a change inside could go unnoticed."""
    kind = type(value)
    if depth > 16 or (kind is not dict and kind is not list):
        return _NOT_PLAIN
    copied = value.copy()
    for key, item in copied.items() if kind is dict else enumerate(copied):
        if type(item) not in _LEAVES:
            copied[key] = item = _plain_copy(item, depth + 1)
            if item is _NOT_PLAIN:
                return item
    return copied
