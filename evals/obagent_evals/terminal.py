"""Makes recorded text safe to print, so that it cannot act on a terminal."""

import re
from typing import Final

# Control characters, line separators, and the marks that reverse the direction of text.
_ACTIVE: Final = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def sanitize(text: str) -> str:
    """One line, with each character that a terminal would obey written as its escape."""
    return _ACTIVE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def sanitize_json(text: str) -> str:
    """The same JSON value. Encoders escape only the first 32 of those characters."""
    return _ACTIVE.sub(lambda m: m[0] if m[0] == "\n" else f"\\u{ord(m[0]):04x}", text)
