"""Shows recorded text on a terminal without letting it act there."""

import json
import re
import unicodedata
from typing import Any, Final

import click

# Control characters, line separators, and the marks that reverse the direction of text.
_ACTIVE: Final = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def harmless(text: str) -> str:
    """One line, with each character that a terminal would obey written as its escape."""
    return _ACTIVE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def harmless_json(text: str) -> str:
    """The same JSON value. Encoders escape only the first 32 of those characters."""
    return _ACTIVE.sub(lambda m: m[0] if m[0] == "\n" else f"\\u{ord(m[0]):04x}", text)


def echo_json(document: Any) -> None:
    click.echo(harmless_json(json.dumps(document, ensure_ascii=False, indent=2)))


def width(text: str) -> int:
    """In a terminal's columns, of which a Chinese character takes two."""
    if text.isascii():
        return len(text)
    return sum(
        2 if unicodedata.east_asian_width(character) in "WF" else 1
        for character in text
        if unicodedata.category(character) not in ("Mn", "Me", "Cf")
    )
