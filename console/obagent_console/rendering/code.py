"""Highlighted source and JSON."""

import json
from functools import lru_cache
from typing import Any, Final

import pygments
from markupsafe import Markup
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_lexer_by_name
from pygments.util import ClassNotFound

from obagent_console.rendering.shortening import with_omissions

# Highlighting makes an element of each token, so longer code is left plain.
MAX_HIGHLIGHTED_CHARS: Final = 20_000

_FORMATTER: Final = HtmlFormatter(nowrap=True)


def as_text(value: Any) -> str:
    """A string as it is, and anything else as indented JSON with every digit."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=2)


def code(source: str, language: str = "") -> Markup:
    """A block of code. A language that Pygments does not know is left plain."""
    source = source.rstrip("\n")
    fits = language and len(source) <= MAX_HIGHLIGHTED_CHARS
    return Markup('<pre class="code">{}</pre>').format(
        _highlighted(source, language) if fits else source
    )


def json_code(value: Any) -> Markup:
    return code(json.dumps(with_omissions(value), ensure_ascii=False, indent=2), "json")


@lru_cache(maxsize=256)
def _highlighted(source: str, language: str) -> str:
    try:
        lexer = get_lexer_by_name(language, stripnl=False)
    except ClassNotFound:
        return source
    return Markup(pygments.highlight(source, lexer, _FORMATTER).rstrip("\n"))
