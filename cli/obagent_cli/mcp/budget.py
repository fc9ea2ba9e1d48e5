"""Keeps an answer within its size, and says what was left out and how to get it."""

from collections.abc import Mapping
from typing import Annotated, Final

from pydantic import Field

DEFAULT_CHARS: Final = 12_000
MaxChars = Annotated[int, Field(ge=1_000, le=200_000, description="The answer's maximum size.")]
Offset = Annotated[int, Field(ge=0, description="Where to continue, from a truncated answer.")]

_HEAD_IS_CUT: Final = "\n[Cut. A greater max_chars shows more.]"


def page(text: str, offset: int, max_chars: int) -> str:
    """From `offset` on, ending at a line's end where one is near."""
    if offset and offset >= len(text):
        return f"[Nothing is at offset {offset}. The whole has {len(text)} characters.]"
    rest = text[offset:]
    if len(rest) <= max_chars:
        return rest
    room = max_chars - len(_continuation(len(text), len(text)))
    kept = rest[:room]
    if (line_end := kept.rfind("\n")) > room // 2:
        kept = kept[: line_end + 1]
    return kept + _continuation(len(rest) - len(kept), offset + len(kept))


def _continuation(left: int, offset: int) -> str:
    return f"\n[{left} more characters are left out. Call again with offset={offset}.]"


def sections(head: str, parts: Mapping[str, str], only: str, offset: int, max_chars: int) -> str:
    """Every part gets an equal share, and what a short one leaves goes to the others."""
    if only:
        return page(parts[only], offset, max_chars)
    if len(head) > (most := max_chars // 3):
        head = head[: most - len(_HEAD_IS_CUT)] + _HEAD_IS_CUT
    titles = {name: f"\n\n## {name}\n" for name in parts}
    room = max_chars - len(head) - sum(map(len, titles.values()))
    shown = {}
    for done, name in enumerate(sorted(parts, key=lambda name: len(parts[name]))):
        shown[name] = _within(name, parts[name], room // (len(parts) - done))
        room -= len(shown[name])
    return head + "".join(titles[name] + shown[name] for name in parts)


def _within(name: str, text: str, share: int) -> str:
    def note(kept: int) -> str:
        return f"\n[Cut from {len(text)} characters. The rest: section={name}, offset={kept}.]"

    if len(text) <= share:
        return text
    kept = max(share - len(note(len(text))), 0)
    return text[:kept] + note(kept)
