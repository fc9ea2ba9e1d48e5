"""Remembers lists of messages, so that a turn of a loop pays for what it added and little more."""

from functools import partial
from operator import attrgetter, is_
from typing import Any

from obagent_otel._core.numbering import NOTHING, Numbered, Numbering
from obagent_otel._core.payloads import NOT_PLAIN, Payload, Payloads, is_unchanged, key_of
from obagent_otel._core.values import Copier
from obagent_otel._settings.table import SdkConfig
from obagent_semconv import otel

_MAX_REMEMBERED = 256
# How many of a known list's last messages a glance compares.
_GLANCED_AT = 8
_fields_of = attrgetter("__dict__")


class History:
    """Messages at one moment. Only `numbered` is ever replaced, and it may lag behind."""

    __slots__ = ("messages", "numbered", "payloads", "snapshots")

    def __init__(self, messages: list[Any], beginning: "History | None") -> None:
        self.messages = messages
        self.snapshots: list[Any] = beginning.snapshots.copy() if beginning else []
        self.payloads: list[Payload] = beginning.payloads.copy() if beginning else []
        self.numbered: Numbered = beginning.numbered if beginning else NOTHING

    def begins(self, messages: list[Any], *, at_a_glance: bool) -> bool:
        """Whether the messages, as they are now, start with these. No loop here is Python's."""
        start, stop = 0, len(self.messages)
        if at_a_glance and stop > _GLANCED_AT and all(map(is_, messages, self.messages)):
            start = stop - _GLANCED_AT
        return is_unchanged(self.snapshots[start:], list(map(_fields_of, messages[start:stop])))


class Histories:
    """A run's messages in one process. Safe on any thread."""

    def __init__(self, config: SdkConfig) -> None:
        self._by_opening: dict[tuple[Any, ...], History] = {}
        # The openings of those that are too long for a glance to see whole.
        self._long: set[tuple[Any, ...]] = set()
        drop_stale = partial(_drop_stale, self._by_opening, self._long)
        self.payloads = Payloads(config, on_change=drop_stale)
        self.numbering = Numbering()

    def forget(self) -> None:
        """Lets go of the program's messages. One that comes again is sent again."""
        self._by_opening.clear()
        self._long.clear()
        self.payloads.forget()

    def of(
        self, messages: list[Any], name: str = otel.INPUT_MESSAGES, *, at_a_glance: bool = False
    ) -> History:
        """The messages as they are now, changes in place included. The list becomes ours.

        `at_a_glance` takes all but the last few to be unchanged while they are the same objects,
        until a closer look at them has found otherwise.
        """
        if messages and isinstance(messages[0], dict):
            return self._of_genai(messages, name)
        opening = tuple(map(key_of, map(_fields_of, messages[:2])))
        known = self._by_opening.get(opening)
        if known is not None:
            if not known.begins(messages, at_a_glance=at_a_glance):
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
            if len(self._by_opening) >= _MAX_REMEMBERED:
                self._by_opening.clear()
                self._long.clear()
            self._by_opening[opening] = history
            if len(messages) > _GLANCED_AT:
                self._long.add(opening)
        return history

    def _of_genai(self, messages: list[Any], name: str) -> History:
        """These are made anew for each call, so only their payloads can be known already."""
        history = History([], None)
        for message in messages:
            copier = Copier()
            copied = copier.copy(message)
            history.payloads.append(self.payloads.of_genai(copied, name, cut=copier.cut))
        return history


def _drop_stale(histories: dict[Any, History], long: set[Any], stale: Payload) -> None:
    """Drops those in which a glance could miss that this payload's message has changed."""
    for opening in list(long):
        if (history := histories.get(opening)) is not None and stale in history.payloads:
            histories.pop(opening, None)
