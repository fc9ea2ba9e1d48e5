"""What differs between two texts, by line and by word, in bounded time and memory."""

import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import Final, NamedTuple

from rapidfuzz.distance import Indel, Postfix, Prefix

# Aligning takes one bit for each pair of tokens. Past this, the part that changed is one change.
MAX_PAIRS: Final = 200_000_000
# Longer texts are not cut into words: all between their equal ends is one change.
MAX_WORDED_CHARS: Final = 200_000

# Chinese and Japanese have no spaces, so each of their characters is a word.
_UNSPACED: Final = "\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
_WORD: Final = re.compile(rf"[^\W{_UNSPACED}]+|[^\S\n]+|.", re.DOTALL)
# Texts that share less than this were rewritten, and their few common words are chance.
_MIN_SHARED: Final = 0.3


class Piece(NamedTuple):
    """A stretch of both texts. It is a change unless its two sides are equal."""

    before: str
    after: str

    @property
    def is_change(self) -> bool:
        return self.before != self.after


class Line(NamedTuple):
    """Two lines that face each other. A side that has no line there has no number."""

    before_number: int | None
    after_number: int | None
    before: str
    after: str

    @property
    def is_change(self) -> bool:
        return self.before != self.after or None in (self.before_number, self.after_number)


def by_word(before: str, after: str) -> list[Piece]:
    """Joined, the pieces give back both texts."""
    if before == after:
        return [Piece(before, after)]
    if max(len(before), len(after)) > MAX_WORDED_CHARS:
        return _between_equal_ends(before, after)
    old, new = _WORD.findall(before), _WORD.findall(after)
    pieces: list[Piece] = []
    for old_part, new_part in _stretches(old, new):
        piece = Piece(
            "".join(old[old_part.start : old_part.stop]),
            "".join(new[new_part.start : new_part.stop]),
        )
        # A space that two changes have between them reads better as part of one change.
        if piece.is_change and len(pieces) > 1 and pieces[-1].before == " ":
            space, earlier = pieces.pop(), pieces.pop()
            piece = Piece(*map("".join, zip(earlier, space, piece, strict=True)))
        pieces.append(piece)
    shared = sum(len(piece.before) for piece in pieces if not piece.is_change)
    is_rewritten = shared < _MIN_SHARED * min(len(before), len(after))
    return [Piece(before, after)] if is_rewritten else pieces


def by_line(before: str, after: str) -> Iterator[Line]:
    old, new = (text.split("\n") if text else [] for text in (before, after))
    for old_part, new_part in _stretches(old, new):
        for left, right in zip_longest(old_part, new_part):
            yield Line(
                None if left is None else left + 1,
                None if right is None else right + 1,
                "" if left is None else old[left],
                "" if right is None else new[right],
            )


def _between_equal_ends(before: str, after: str) -> list[Piece]:
    head = Prefix.similarity(before, after)
    old, new = before[head:], after[head:]
    tail = old[len(old) - Postfix.similarity(old, new) :]
    change = Piece(old.removesuffix(tail), new.removesuffix(tail))
    pieces = (Piece(before[:head], before[:head]), change, Piece(tail, tail))
    return [piece for piece in pieces if any(piece)]


def _stretches(old: Sequence[str], new: Sequence[str]) -> Iterator[tuple[range, range]]:
    """Equal and changed stretches, in turn."""
    old_at = new_at = 0
    for old_start, new_start, size in [*_matches(old, new), (len(old), len(new), 0)]:
        if (old_at, new_at) != (old_start, new_start):
            yield range(old_at, old_start), range(new_at, new_start)
        old_at, new_at = old_start + size, new_start + size
        if size:
            yield range(old_start, old_at), range(new_start, new_at)


def _matches(old: Sequence[str], new: Sequence[str]) -> list[tuple[int, int, int]]:
    # The library would compare strings by their hashes, which may collide.
    numbers: dict[str, int] = {}
    left, right = ([numbers.setdefault(t, len(numbers)) for t in side] for side in (old, new))
    head = Prefix.similarity(left, right)
    tail = Postfix.similarity(left[head:], right[head:])
    if (len(left) - head - tail) * (len(right) - head - tail) > MAX_PAIRS:
        ends = [(0, 0, head), (len(left) - tail, len(right) - tail, tail)]
        return [match for match in ends if match[2]]
    blocks = Indel.opcodes(left, right).as_matching_blocks()
    return [(block.a, block.b, block.size) for block in blocks if block.size]
