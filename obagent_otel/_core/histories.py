"""Caches lists of messages, so that each turn of a loop pays mainly for the messages it added."""

from functools import partial
from operator import attrgetter, is_
from typing import Any

from obagent_otel._core.numbering import NOTHING, Numbered, Numbering
from obagent_otel._core.payloads import NOT_PLAIN, Payload, Payloads, is_unchanged, key_of
from obagent_otel._core.values import Copier
from obagent_otel._settings.table import SdkConfig
from obagent_semconv import otel

_MAX_REMEMBERED = 256
# How many of a cached list's last messages `check_tail_only` compares.
_TAIL_LENGTH = 8
_fields_of = attrgetter("__dict__")


class History:
    """Messages at one moment. Only `numbered` is ever replaced, and it may lag behind."""

    __slots__ = ("messages", "numbered", "payloads", "snapshots")

    def __init__(self, messages: list[Any], prefix: "History | None") -> None:
        self.messages = messages
        self.snapshots: list[Any] = prefix.snapshots.copy() if prefix else []
        self.payloads: list[Payload] = prefix.payloads.copy() if prefix else []
        self.numbered: Numbered = prefix.numbered if prefix else NOTHING

    def is_prefix_of(self, messages: list[Any], *, check_tail_only: bool) -> bool:
        """Whether the messages, as they are now, start with these. All loops here run in C."""
        start, stop = 0, len(self.messages)
        if check_tail_only and stop > _TAIL_LENGTH and all(map(is_, messages, self.messages)):
            start = stop - _TAIL_LENGTH
        return is_unchanged(self.snapshots[start:], list(map(_fields_of, messages[start:stop])))


class Histories:
    """A run's messages in one process. Thread-safe."""

    def __init__(self, config: SdkConfig) -> None:
        self._by_prefix: dict[tuple[Any, ...], History] = {}
        # The keys of the lists that are longer than the tail.
        self._long: set[tuple[Any, ...]] = set()
        drop_stale = partial(_drop_stale, self._by_prefix, self._long)
        self.payloads = Payloads(config, on_change=drop_stale)
        self.numbering = Numbering()

    def forget(self) -> None:
        """Drops the references to the program's messages. One that comes again is sent again."""
        self._by_prefix.clear()
        self._long.clear()
        self.payloads.forget()

    def of(
        self, messages: list[Any], name: str = otel.INPUT_MESSAGES, *, check_tail_only: bool = False
    ) -> History:
        """The messages as they are now, including changes made in place. It keeps the list.

        `check_tail_only` compares only the last few. The rest count as unchanged if they are the
        same objects, unless a full comparison has found a change.
        """
        if messages and isinstance(messages[0], dict):
            return self._of_genai(messages, name)
        prefix_key = tuple(map(key_of, map(_fields_of, messages[:2])))
        known = self._by_prefix.get(prefix_key)
        if known is not None:
            if not known.is_prefix_of(messages, check_tail_only=check_tail_only):
                known = None
            elif len(known.messages) == len(messages):
                return known
        history, is_plain = History(messages, known), True
        for message in messages[len(history.payloads) :]:
            snapshot, payload = self.payloads.of_message(message.__dict__, name)
            history.snapshots.append(snapshot)
            history.payloads.append(payload)
            is_plain &= snapshot is not NOT_PLAIN
        if is_plain:
            if len(self._by_prefix) >= _MAX_REMEMBERED:
                self._by_prefix.clear()
                self._long.clear()
            self._by_prefix[prefix_key] = history
            if len(messages) > _TAIL_LENGTH:
                self._long.add(prefix_key)
        return history

    def _of_genai(self, messages: list[Any], name: str) -> History:
        """Such dicts are built for each call, so only their payloads can be cached."""
        history = History([], None)
        for message in messages:
            copier = Copier()
            copied = copier.copy(message)
            history.payloads.append(self.payloads.of_genai(copied, name, cut=copier.cut))
        return history


def _drop_stale(histories: dict[Any, History], long: set[Any], stale: Payload) -> None:
    """Drops the lists in which a check of the tail could miss that this message has changed."""
    for prefix_key in list(long):
        if (history := histories.get(prefix_key)) is not None and stale in history.payloads:
            histories.pop(prefix_key, None)
