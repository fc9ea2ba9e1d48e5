"""The attributes of one span, and which of them were cut, masked or withheld."""

from functools import partial
from itertools import chain
from typing import Any

from obagent_otel._core.histories import History
from obagent_otel._core.numbering import Numbered
from obagent_otel._core.payloads import Payload
from obagent_otel._core.redaction import redact
from obagent_otel._core.runs import BaseRun
from obagent_otel._core.truncation import fit_json, fit_text
from obagent_otel._core.values import Copier, small_copy, text_of
from obagent_semconv import attributes as oa
from obagent_semconv import json_text
from obagent_semconv.payloads import DIGEST_KEY, LAST_KEY, MESSAGES_KEY


class SpanAttributes:
    """Content must be added through the `put` methods, which copy and redact it at once."""

    __slots__ = ("cut", "masked", "numbers", "run", "values", "withheld")

    def __init__(self, run: BaseRun) -> None:
        self.run = run
        self.values: dict[str, Any] = {}
        self.cut: set[str] = set()
        self.masked: set[str] = set()
        self.withheld = False
        # For each attribute that refers to payloads, those that the span may have to carry.
        self.numbers: dict[str, list[int]] = {}

    def put(
        self, name: str, value: Any, *, with_last: bool = False, check_tail_only: bool = False
    ) -> None:
        """Records any value as JSON. Slots and outputs refer to their messages by number."""
        if not self.run.recording:
            return
        config = self.run.config
        if name in self.values or name in self.masked:
            self.drop(name)
        if not config.capture_content:
            self.withheld = True
            return
        if config.mask:
            self._put_masked(name, value, with_last, check_tail_only)
            return
        refer = partial(self._refer_to, name, with_last, check_tail_only)
        small = small_copy(value, refer)
        if small is not None and len(small[1]) <= config.max_value_bytes:
            self.values[name] = small[1].decode()
        else:
            copier = Copier(refer)
            self._put_copy(name, copier.copy(value), copier)

    def _put_masked(self, name: str, value: Any, with_last: bool, check_tail_only: bool) -> None:
        lists: list[History] = []

        def placeholder(messages: list[Any]) -> Any:
            # A number, which a mask that rewrites text leaves alone.
            lists.append(self.run.histories.of(messages, check_tail_only=check_tail_only))
            return {MESSAGES_KEY: len(lists) - 1}

        copier = Copier(placeholder)
        any_shape = name not in _FIXED_SHAPES
        redacted = redact(self.run.config, name, copier.copy(value), any_shape=any_shape)
        self._note_redaction(name, redacted.masked, redacted.withheld)
        if redacted.value is not None or not (redacted.masked or redacted.withheld):
            value = self._fill(name, redacted.value, lists, with_last) if lists else redacted.value
            self._put_copy(name, value, copier)

    def _put_copy(self, name: str, copied: Any, copier: Copier) -> None:
        encoded, cut = fit_json(copied, self.run.config.max_value_bytes)
        self.values[name] = encoded.decode()
        if cut or copier.cut:
            self.cut.add(name)

    def put_json(self, name: str, encoded: bytes) -> None:
        """`put`, for a first value that is already what a `Copier` made, as JSON."""
        config = self.run.config
        if config.mask or not config.capture_content or len(encoded) > config.max_value_bytes:
            self.put(name, json_text.loads(encoded.decode()))
        elif self.run.recording:
            self.values[name] = encoded.decode()

    def put_text(self, name: str, text: str) -> None:
        if (redacted := self.redact_text(name, text)) is not None:
            self.values[name] = redacted

    def put_texts(self, name: str, texts: list[str]) -> None:
        """`put`, for an attribute that is an array of texts."""
        if (redacted := self._redact(name, Copier().copy(texts))) is not None:
            encoded, cut = fit_json(list(map(text_of, redacted)), self.run.config.max_value_bytes)
            self.values[name] = json_text.loads(encoded.decode())
            if cut:
                self.cut.add(name)

    def _redact(self, name: str, value: Any) -> Any:
        redacted = redact(self.run.config, name, value)
        self._note_redaction(name, redacted.masked, redacted.withheld)
        return redacted.value

    def redact_text(self, name: str, text: str) -> str | None:
        if (redacted := self._redact(name, text)) is None:
            return None
        text, cut = fit_text(redacted, self.run.config.max_value_bytes)
        if cut:
            self.cut.add(name)
        return text

    def put_whole(self, name: str, payloads: list[Payload], encoded: bytes) -> None:
        """Writes payloads in full in one attribute, instead of by number."""
        self.values[name] = encoded.decode()
        self._note_payloads(name, payloads)

    def number(self, name: str, history: History) -> Numbered:
        """Numbers the messages. This span sends those that no other has sent by its end."""
        numbered = history.numbered
        if numbered.length != len(history.payloads):
            numbered = self.run.histories.numbering.number(history.payloads, numbered)
            history.numbered = numbered
        self.numbers[name] = self.numbers.get(name, []) + numbered.unsent
        return numbered

    def drop(self, name: str) -> None:
        self.values.pop(name, None)
        self.numbers.pop(name, None)
        self.cut.discard(name)
        self.masked.discard(name)

    def take(self, other: "SpanAttributes", name: str) -> None:
        """Copies one attribute from another span, with its payloads and its flags."""
        self.withheld |= other.withheld
        if name in other.values:
            self.values[name] = other.values[name]
        if name in other.numbers:
            self.numbers[name] = other.numbers[name]
        self.cut |= other.cut & {name}
        self.masked |= other.masked & {name}

    def read(self, *, deliver: bool) -> dict[str, Any]:
        """The attributes to send.

        `deliver`, for a finished span, marks their payloads as sent.
        """
        attributes = self.values.copy()
        cut, masked, withheld = self.cut.copy(), self.masked.copy(), self.withheld
        if self.numbers:
            numbering = self.run.histories.numbering
            attributes[oa.PAYLOAD_SCOPE] = numbering.scope
            items = []
            for number, payload in numbering.unsent([*chain(*self.numbers.values())], deliver):
                items.append(b'"%d":%b' % (number, payload.json))
                withheld |= payload.withheld
                if payload.cut:
                    cut.add(f"{oa.PAYLOAD_ITEMS}.{number}")
                if payload.masked:
                    masked.add(f"{oa.PAYLOAD_ITEMS}.{number}")
            if items:
                attributes[oa.PAYLOAD_ITEMS] = (b"{%b}" % b",".join(items)).decode()
        if cut:
            attributes[oa.CUT] = sorted(cut)
        if masked:
            attributes[oa.MASKED] = sorted(masked)
        if withheld:
            attributes[oa.WITHHELD] = True
        return attributes

    def _refer_to(
        self, name: str, with_last: bool, check_tail_only: bool, messages: list[Any]
    ) -> Any:
        history = self.run.histories.of(messages, check_tail_only=check_tail_only)
        return self._refer(name, history, with_last)

    def _refer(self, name: str, history: History, with_last: bool) -> Any:
        payloads = history.payloads
        if self.run.self_contained or name not in (oa.SLOTS, oa.OUTPUT):
            self._note_payloads(name, payloads)
            return [json_text.loads(payload.json.decode()) for payload in payloads]
        numbered = self.number(name, history)
        reference = {MESSAGES_KEY: numbered.ranges, DIGEST_KEY: numbered.digest}
        if with_last and (text := payloads[-1].text):
            reference[LAST_KEY] = text
        return reference

    def _fill(self, name: str, value: Any, lists: list[History], with_last: bool) -> Any:
        if isinstance(value, list):
            return [self._fill(name, item, lists, with_last) for item in value]
        if not isinstance(value, dict):
            return value
        place = value.get(MESSAGES_KEY)
        if type(place) is int and 0 <= place < len(lists):
            return self._refer(name, lists[place], with_last)
        return {key: self._fill(name, item, lists, with_last) for key, item in value.items()}

    def _note_redaction(self, name: str, masked: bool, withheld: bool) -> None:
        self.withheld |= withheld
        if masked:
            self.masked.add(name)

    def _note_payloads(self, name: str, payloads: list[Payload]) -> None:
        for payload in payloads:
            if payload.masked or payload.withheld:
                self._note_redaction(name, payload.masked, payload.withheld)
            if payload.cut:
                self.cut.add(name)


_FIXED_SHAPES = frozenset(
    name for name, kind in oa.FORMATS.items() if kind in ("json_object", "json_array", "slots")
)
