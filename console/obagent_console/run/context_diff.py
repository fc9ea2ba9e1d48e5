"""Tells which messages of a model call's context are new since an earlier call."""

from collections.abc import Hashable, Sequence
from difflib import SequenceMatcher
from typing import Final

# Aligning can take the square of this. Further back, a message is known if it occurred at all.
_ALIGNED: Final = 200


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
