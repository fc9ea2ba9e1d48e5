"""Markdown without raw HTML, with http(s) links only, and with images that wait for a click."""

from collections.abc import Sequence
from typing import Any, Final

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup

from obagent_console.rendering.code import code
from obagent_console.rendering.media import is_data, is_web_address, media

# Longer text is shown as it was written.
MAX_MARKDOWN_CHARS: Final = 100_000


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return is_web_address(url) or (is_data(url) and url.startswith("data:image/"))


def markdown(source: str) -> Markup:
    if len(source) > MAX_MARKDOWN_CHARS:
        return Markup('<div class="text">{}</div>').format(source)
    return Markup('<div class="prose">{}</div>').format(Markup(_PARSER.render(source)))


def _image(_: Any, tokens: Sequence[Token], index: int, *__: Any) -> str:
    return str(media(str(tokens[index].attrs["src"]), "image", tokens[index].content))


def _link(_: Any, tokens: Sequence[Token], index: int, *__: Any) -> str:
    address = str(tokens[index].attrs["href"])
    if not is_web_address(address):
        return "<a>"
    opening = Markup('<a class="link" href="{0}" title="{0}" rel="noreferrer" target="_blank">')
    return str(opening.format(address))


def _code(_: Any, tokens: Sequence[Token], index: int, *__: Any) -> str:
    return str(code(tokens[index].content, tokens[index].info.strip().partition(" ")[0]))


def _cell(_: Any, tokens: Sequence[Token], index: int, *__: Any) -> str:
    """The stock rule aligns with a `style`, which the content security policy refuses."""
    alignment = str(tokens[index].attrs.get("style", "left")).removeprefix("text-align:")
    return f'<{tokens[index].tag} class="align-{alignment}">'


_PARSER: Final = _Parser("commonmark", {"html": False, "breaks": True}).enable(
    ["table", "strikethrough"]
)
for _name, _rule in {
    "image": _image,
    "link_open": _link,
    "fence": _code,
    "code_block": _code,
    "th_open": _cell,
    "td_open": _cell,
    # A reply's headings are no part of the page's own outline.
    "heading_open": lambda *_: '<p class="heading">',
    "heading_close": lambda *_: "</p>",
}.items():
    _PARSER.add_render_rule(_name, _rule)
