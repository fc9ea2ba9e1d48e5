"""Tells which messages of a model call's context are new since an earlier call."""

from collections.abc import Callable, Hashable, Sequence
from difflib import SequenceMatcher
from itertools import takewhile
from typing import Final

from obagent_console.run.message_lists import MessageList
from obagent_console.run.messages import Message, part_identity

# Aligning can take the square of this. Further back, a message is known if it occurred at all.
_ALIGNED: Final = 200

Identity = Callable[[Message], Hashable]


def new_positions(
    before: MessageList, reply: list[Message], context: MessageList, identity: Identity
) -> set[int]:
    """The indexes in `context` of what is in neither an earlier context nor the reply to that."""
    # The prompt is compared apart, so that one which tells the time does not hide the common case:
    # a history that has only grown, of which only the end need be read.
    old_prompt, prompt = _leading_prompt(before), _leading_prompt(context)
    same_prompt = known_positions([*map(identity, old_prompt)], [*map(identity, prompt)])
    history = before[len(old_prompt) :]
    skipped = len(history) if context[len(prompt) :].starts_with(history) else 0
    start = len(prompt) + skipped
    rest = list(context[start:])
    known = _aligned([*history[skipped:], *reply], rest, identity)
    if known or skipped:
        known |= _reply_in_pieces(reply, rest, max(known, default=-1) + 1)
    new_in_rest = {start + index for index in range(len(rest)) if index not in known}
    return (set(range(len(prompt))) - same_prompt) | new_in_rest


def _leading_prompt(messages: MessageList) -> list[Message]:
    return list(takewhile(lambda message: message.is_system, messages))


def _aligned(before: list[Message], context: list[Message], identity: Identity) -> set[int]:
    """System messages are aligned apart, so that one which changes does not disturb the rest."""
    known: set[int] = set()
    for is_system in (True, False):
        positions = [n for n, message in enumerate(context) if message.is_system == is_system]
        old = [identity(message) for message in before if message.is_system == is_system]
        new = [identity(context[position]) for position in positions]
        known.update(positions[index] for index in known_positions(old, new))
    return known


def _reply_in_pieces(reply: list[Message], context: list[Message], start: int) -> set[int]:
    """Some clients send a reply back as one message for each of its parts."""
    parts = {part_identity(part) for message in reply for part in message.parts}

    def is_piece(position: int) -> bool:
        message = context[position]
        return message.role == "assistant" and parts >= set(map(part_identity, message.parts))

    return set(takewhile(is_piece, range(start, len(context))))


def known_positions(before: Sequence[Hashable], context: Sequence[Hashable]) -> set[int]:
    """The indexes in `context` of what `before` had, though a history slides or is summarized.

    A message that is said again, such as "yes", is new.
    """
    same = 0
    for old, new in zip(before, context, strict=False):
        if old != new:
            break
        same += 1
    known = set(range(same))
    if same in (len(before), len(context)):
        return known
    if slid := _overlap(before[same:], context[same:]):
        return set(range(same + slid))
    start, occurred = max(same, len(context) - _ALIGNED), set(before)
    known.update(position for position in range(same, start) if context[position] in occurred)
    matcher = SequenceMatcher(None, before[same:][-_ALIGNED:], context[start:], autojunk=False)
    for _, position, size in matcher.get_matching_blocks():
        known.update(range(start + position, start + position + size))
    return known


def _overlap(before: Sequence[Hashable], context: Sequence[Hashable]) -> int:
    """How many of the last of `before` are the first of `context`."""
    starts = range(min(len(before), _ALIGNED))
    likely = (start for start in starts if before[start] == context[0])
    sizes = (len(before) - start for start in likely)
    return next((size for size in sizes if before[-size:] == context[:size]), 0)
