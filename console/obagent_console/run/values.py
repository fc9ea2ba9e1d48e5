"""Writes values into a page: the beginning of a large one at first, and all of it when asked."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from itertools import count
from typing import Any, Final

from markupsafe import Markup

from obagent_console.rendering import registry
from obagent_console.rendering.builtin import BUILTIN
from obagent_console.rendering.code import as_text, code, json_code
from obagent_console.rendering.diff import inline_diff
from obagent_console.rendering.markdown import markdown
from obagent_console.rendering.media import media
from obagent_console.rendering.shortening import Limits, shortened
from obagent_console.rendering.tree import tree
from obagent_console.run import copying
from obagent_console.run.disclosure import Disclosure
from obagent_console.run.facts import RunFacts
from obagent_console.run.message_lists import MessageList
from obagent_console.run.messages import Message, stands_for_messages, text_at
from obagent_console.web.templating import macros
from obagent_semconv import json_text
from obagent_semconv.messages import is_message_list
from obagent_semconv.payloads import MESSAGES_KEY

_DEFAULT: Final = Limits(chars=1_000, lines=14, elements=10, values=120)
_LONG: Final = Limits(chars=4_000, lines=80, elements=10, values=120)
_BRIEF: Final = Limits(chars=320, lines=4, elements=3, values=8)
_PAGE_IS_FULL: Final = Limits(chars=200, lines=3, elements=2, values=6)
# Past this, even a value that was asked for is one block of plain JSON.
_MAX_LAID_OUT: Final = Limits(chars=2**31, lines=2**31, elements=2_000, values=4_000)
# Markdown or a plug-in can make many elements of little text. More than this waits for a click.
_MAX_ELEMENTS: Final = 2_500
_MAX_UNASKED_CHARS: Final = 1_500_000
_MAX_COPY_CHARS: Final = 50_000


class ValueRenderer:
    """Each `key` names the value's place on the page. With no `disclosure`, all is shown."""

    def __init__(self, disclosure: Disclosure | None = None, facts: RunFacts | None = None) -> None:
        self.disclosure = disclosure or Disclosure(everything=True)
        self._facts = facts
        self._limits = _DEFAULT
        self._shared: dict[str, set[range]] = defaultdict(set)

    def value(self, key: str, value: Any, scope: str = "") -> Markup:
        """As it is, with the lists of messages that it refers to joined in."""
        lists = count()

        def embed(item: Any) -> Markup | None:
            messages = self._messages(scope, item)
            if messages is None:
                return None
            draw = macros("values/messages.html").latest
            return Markup(draw(self, f"{key}.m{next(lists)}", scope, messages))

        return self._render(
            key, value, lambda shown: tree(shown, embed), stands_for_messages, scope
        )

    def _messages(self, scope: str, value: Any) -> MessageList | None:
        if self._facts:
            return self._facts.messages_in(scope, value)
        return MessageList(map(Message, value)) if is_message_list(value) else None

    def briefly(self) -> "ValueRenderer":
        """A renderer that shows only a few lines of a value at first."""
        return self._within(_BRIEF)

    def at_length(self) -> "ValueRenderer":
        """A renderer that shows a reply of ordinary length whole."""
        return self._within(_LONG)

    def _within(self, limits: Limits) -> "ValueRenderer":
        other = copy(self)
        other._limits = limits
        return other

    def using(
        self, key: str, value: Any, name: str, view: Mapping[str, Any], scope: str = ""
    ) -> Markup:
        """Through the renderer with this name."""
        if name == "text":
            return self.value(key, value, scope)
        if name in ("md", "markdown") and isinstance(value, str):
            return self._render(key, value, lambda shown: self._markdown(key, shown))
        if name in BUILTIN:
            return self._render(key, value, lambda shown: registry.render(name, shown, view))
        # A plug-in gets the whole value or none of it: half of a series would be a wrong chart.
        return self._all_or_nothing(key, registry.render(name, value, view), value)

    def source(self, key: str, source: Any, language: str = "python") -> Markup:
        return self._render(key, as_text(source), lambda shown: code(shown, language))

    def json(self, key: str, value: Any, scope: str = "") -> Markup:
        return self._render(key, value, json_code, scope=scope)

    def changes(self, key: str, before: str, after: str) -> Markup:
        """Word by word. Copying gives the text after."""
        return self._all_or_nothing(key, inline_diff(before, after), after)

    def traceback(self, key: str, text: str) -> Markup:
        """Shown whole or not at all, since its end matters most."""
        return self._all_or_nothing(key, code(text, "pytb"), text)

    def reply(self, key: str, content: Any) -> Markup:
        """What a model wrote: Markdown, unless all of it is JSON."""
        text = as_text(content)
        if _is_json(text):
            return self.source(key, text, "json")
        return self._render(key, text, lambda shown: self._markdown(key, shown))

    def result(self, key: str, value: Any, scope: str = "") -> Markup:
        """What a tool returned, which is often JSON in a string."""
        is_json = isinstance(value, str) and _is_json(value)
        return self.source(key, value, "json") if is_json else self.value(key, value, scope)

    def attachment(self, key: str, part: dict[str, Any]) -> Markup:
        """A `blob`, `uri` or `file` part of a message."""
        mime_type, modality = text_at(part, "mime_type"), text_at(part, "modality")
        address = text_at(part, "uri") or text_at(part, "file_id") or text_at(part, "content")
        if part.get("type") == "blob" and not address.startswith("data:"):
            address = f"data:{mime_type};base64,{address}"
        whole = media(address, modality or mime_type.partition("/")[0], text_at(part, "filename"))
        return self._all_or_nothing(key, whole, None)

    def spent(self, markup: Markup) -> Markup:
        """Counts markup that a template made against the page's budget of elements."""
        self.disclosure.spend(markup)
        return markup

    def share(self, scope: str, messages: Sequence[Message]) -> list[range | Message] | None:
        """For an exported file, which has each numbered message once. None on a page.

        Gives the ranges that a script fills in, between the messages that must be written in place.
        """
        if not (self._facts and self.disclosure.everything):
            return None
        items = (
            messages if isinstance(messages, MessageList) else MessageList(messages)
        ).by_ranges()
        self._shared[scope].update(item for item in items if isinstance(item, range))
        return items

    def shared(self) -> list[tuple[str, Message]]:
        """Each message of those ranges once, with its scope."""
        assert self._facts
        found = []
        for scope, ranges in self._shared.items():
            done = 0
            for numbers in sorted(ranges, key=lambda numbers: numbers.start):
                for number in range(max(numbers.start, done), numbers.stop):
                    found.append((scope, self._facts.message(scope, number)))
                done = max(done, numbers.stop)
        return found

    def _has_room(self, key: str) -> bool:
        """What had room once keeps it, so that nothing shrinks when the page is drawn again."""
        return self.disclosure.shows(f"{key}+", wanted=True)

    def _fits(self, key: str, markup: Markup) -> bool:
        allowed = _MAX_ELEMENTS if self._has_room(key) else _MAX_ELEMENTS // 100
        return markup.count("</") <= allowed and len(markup) <= _MAX_UNASKED_CHARS

    def _render(
        self,
        key: str,
        value: Any,
        draw: Callable[[Any], Markup],
        keep: Callable[[Any], bool] = lambda _: False,
        scope: str = "",
    ) -> Markup:
        has_room = self._has_room(key)
        start, was_cut = shortened(value, self._limits if has_room else _PAGE_IS_FULL, keep)
        if not was_cut:
            return self._all_or_nothing(key, draw(value), value, scope)
        hides_match = self.disclosure.has_match(key, value) and not self.disclosure.has_match(
            key, start
        )
        if self.disclosure.shows(key, needed=hides_match):
            is_huge = shortened(value, _MAX_LAID_OUT, keep)[1]
            whole = code(as_text(value)) if is_huge else draw(value)
            return self._wrap(key, whole, True, value, scope)
        body = draw(start)
        return self._wrap(key, body if self._fits(key, body) else Markup(), False, value, scope)

    def _all_or_nothing(self, key: str, whole: Markup, value: Any, scope: str = "") -> Markup:
        has_match = self.disclosure.has_match(key, value)
        is_shown = self._fits(key, whole) or self.disclosure.shows(key, needed=has_match)
        return self._wrap(key, whole if is_shown else Markup(), is_shown, value, scope)

    def _wrap(self, key: str, body: Markup, is_whole: bool, value: Any, scope: str) -> Markup:
        text = "" if value is None else as_text(value)
        draw, button = macros("values/frame.html"), Markup()
        if text and (is_whole or len(text) <= _MAX_COPY_CHARS):
            if isinstance(value, str) or f'"{MESSAGES_KEY}"' not in text:
                button = macros("ui.html").copy(text)
            elif self._facts:
                button = draw.copy_joined(scope, copying.pieces(self._facts, scope, value))
        return self.spent(Markup(draw.frame(key, body, is_whole, button, len(text))))

    def _markdown(self, key: str, text: str) -> Markup:
        """With a switch to the text as written, wherever reading it as Markdown changes it."""
        prose = markdown(text)
        if prose.striptags() == " ".join(text.split()) and "  " not in text:
            return prose
        return Markup(macros("values/frame.html").as_written(key, prose, text))


def _is_json(text: str) -> bool:
    try:
        return isinstance(json_text.loads(text), dict | list)
    except ValueError:
        return False
