"""Differences between two texts as markup of a bounded size. It needs `css/diff.css`."""

from collections.abc import Iterator
from itertools import groupby
from typing import Final, NamedTuple

from markupsafe import Markup

from obagent_console.rendering.differences import Line, Piece, by_line, by_word
from obagent_console.web.templating import macros

MAX_ROWS: Final = 200
_MAX_MARKS: Final = 600
_MAX_CHARS: Final = 60_000
_CONTEXT_LINES: Final = 3
# Of a longer stretch within a line, only the two ends are shown.
_MAX_SAME_CHARS: Final = 600
_MAX_CHANGED_CHARS: Final = 4_000


class _Row(NamedTuple):
    """A pair of lines, or else the number of equal lines that are left out here."""

    line: Line | None
    pieces: list[Piece]
    skipped: int = 0


def split_diff(before: str, after: str, *, code: bool = False) -> Markup:
    """Two columns, with changed lines tinted and changed words marked. `code` numbers the lines."""
    return _drawn("split", before, after, code)


def inline_diff(before: str, after: str, *, code: bool = False) -> Markup:
    """One column. Prose has its deletions and insertions in place; `code` has a line for each."""
    return _drawn("unified" if code else "prose", before, after, code)


def _drawn(layout: str, before: str, after: str, code: bool) -> Markup:
    rows: list[_Row] = []
    marks = chars = unshown = 0
    for line in _in_context(by_line(before, after)):
        is_full = len(rows) >= MAX_ROWS or marks > _MAX_MARKS or chars > _MAX_CHARS
        if is_full:
            unshown += isinstance(line, Line) and line.is_change
        elif isinstance(line, Line):
            pieces = _shortened(by_word(line.before, line.after))
            marks += len(pieces) - 1
            chars += sum(len(piece.before) + len(piece.after) for piece in pieces)
            rows.append(_Row(line, pieces))
        else:
            rows.append(_Row(None, [], line))
    return Markup(macros("values/diff.html").diff(layout, rows, unshown, code))


def _in_context(lines: Iterator[Line]) -> Iterator[Line | int]:
    """The changed lines with a few around them, and the count of each stretch left out."""
    for is_change, group in groupby(lines, key=lambda line: line.is_change):
        stretch = list(group)
        if is_change or len(stretch) <= 3 * _CONTEXT_LINES:
            yield from stretch
        else:
            yield from stretch[:_CONTEXT_LINES]
            yield len(stretch) - 2 * _CONTEXT_LINES
            yield from stretch[-_CONTEXT_LINES:]


def _shortened(pieces: list[Piece]) -> list[Piece]:
    if len(pieces) > _MAX_MARKS:
        before, after = map("".join, zip(*pieces[_MAX_MARKS:], strict=True))
        pieces = [*pieces[:_MAX_MARKS], Piece(before, after)]
    return [_ends_of(piece) for piece in pieces]


def _ends_of(piece: Piece) -> Piece:
    limit = _MAX_CHANGED_CHARS if piece.is_change else _MAX_SAME_CHARS
    before, after = (
        text if len(text) <= limit else f"{text[: limit // 2]} … {text[-limit // 2 :]}"
        for text in piece
    )
    # Two texts that differ only in what was left out must still be marked.
    return Piece(before, f"{after} " if piece.is_change and before == after else after)
