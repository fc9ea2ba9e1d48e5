"""Prints to a terminal. Recorded text is sanitized, so that it cannot act on one."""

import re
import unicodedata
from collections.abc import Container, Iterable, Sequence
from typing import Final

import click

# Control characters, line separators, and the marks that reverse the direction of text.
_ACTIVE: Final = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def sanitize(text: str) -> str:
    """One line, with each character that a terminal would obey written as its escape."""
    return _ACTIVE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def sanitize_lines(text: str) -> str:
    """Like `sanitize`, but it keeps the line breaks."""
    return "\n".join(map(sanitize, text.replace("\r\n", "\n").split("\n")))


def sanitize_json(text: str) -> str:
    """The same JSON value, safe to print. Encoders escape only the first 32 of those characters."""
    return _ACTIVE.sub(lambda m: m[0] if m[0] == "\n" else f"\\u{ord(m[0]):04x}", text)


def echo_lines(lines: Iterable[str], *, err: bool = False) -> None:
    click.echo("\n".join(map(sanitize, lines)), err=err)


def log_progress(done: int, total: int) -> None:
    """A line for each tenth of the work, for logs, where a progress bar is hidden."""
    if 10 * done // total > 10 * (done - 1) // total:
        click.echo(f"  {done:,} of {total:,} done", err=True)


def table(rows: Iterable[Sequence[str]], right_aligned: Container[int] = ()) -> list[str]:
    """Sanitized lines, with the columns lined up."""
    cells = [list(map(sanitize, row)) for row in rows]
    widths = [max(map(width, column)) for column in zip(*cells, strict=True)]

    def padded(column: int, text: str) -> str:
        padding = " " * (widths[column] - width(text))
        return padding + text if column in right_aligned else text + padding

    return ["  ".join(padded(*cell) for cell in enumerate(row)).rstrip() for row in cells]


def width(text: str) -> int:
    """In a terminal's columns, of which a Chinese character takes two."""
    if text.isascii():
        return len(text)
    return sum(
        2 if unicodedata.east_asian_width(character) in "WF" else 1
        for character in text
        if unicodedata.category(character) not in ("Mn", "Me", "Cf")
    )
