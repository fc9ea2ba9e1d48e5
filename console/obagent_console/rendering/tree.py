"""A JSON value as it is, laid out for reading: objects as pairs, arrays as numbered elements."""

import json
from collections.abc import Callable
from typing import Any, Final

from markupsafe import Markup

from obagent_console.rendering.code import json_code
from obagent_console.rendering.media import is_data
from obagent_console.rendering.shortening import omission
from obagent_console.web.formats import clipped

# Below this many levels, indented JSON reads better than ever narrower columns.
_MAX_LEVELS: Final = 4
_MAX_INLINE_CHARS: Final = 80
_MAX_WORD_CHARS: Final = 16

# Draws an object or array that has a form of its own, or returns None for an ordinary one.
Embed = Callable[[Any], Markup | None]


def tree(value: Any, embed: Embed | None = None, level: int = 0) -> Markup:
    if isinstance(value, str) and value:
        shown = clipped(value, _MAX_INLINE_CHARS) if is_data(value) else value
        return Markup('<div class="text">{}</div>').format(shown)
    if not _has_parts(value):
        return Markup('<span class="literal">{}</span>').format(_inline(value))
    if embed and (embedded := embed(value)) is not None:
        return embedded
    if level >= _MAX_LEVELS:
        return json_code(value)
    if isinstance(value, list):
        elements = (Markup("<li>{}</li>").format(tree(item, embed, level + 1)) for item in value)
        return Markup('<ol class="elements">{}</ol>').format(Markup().join(elements)) + mark(value)
    pairs = (
        Markup("<dt{0}>{1}</dt><dd{0}>{2}</dd>").format(
            Markup(' class="block"' if _has_parts(item) else ""), key, tree(item, embed, level + 1)
        )
        for key, item in value.items()
    )
    return Markup('<dl class="pairs">{}</dl>').format(Markup().join(pairs)) + mark(value)


def mark(value: Any) -> Markup:
    """The line below a list or an object that was shortened."""
    text = omission(value)
    return Markup('<div class="nothing">{}</div>').format(text) if text else Markup()


def _has_parts(value: Any) -> bool:
    """False for what reads best on one line, such as `[1, 2]`."""
    if not isinstance(value, list):
        return isinstance(value, dict) and bool(value)
    if len(value) > _MAX_INLINE_CHARS or any(isinstance(item, dict | list) for item in value):
        return True
    has_phrase = any(isinstance(item, str) and len(item) > _MAX_WORD_CHARS for item in value)
    return has_phrase or len(_inline(value)) > _MAX_INLINE_CHARS


def _inline(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    if not omission(value):
        return text
    return f"{text[:-1]}{', ' if value else ''}{omission(value)}{text[-1]}"
