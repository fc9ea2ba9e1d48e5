"""The named slots of a module's input, and how they are rendered as a prompt."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from obagent_otel._core.runtime import runtime
from obagent_otel._core.values import text_of
from obagent_otel._guard import warn_once
from obagent_otel.observe._images import is_image_url
from obagent_otel.observe._lineage import Ref, bare, origins_of
from obagent_otel.observe._plain import prompt_text


@dataclass
class InputBlock:
    """One slot. `name`, `key`, `optional` and `item_type` are structure; the rest is this call's.

    `value` takes a plain value, an `OutRef` or a list of them, and follows `text` in the prompt.
    `items` fill the slot and never enter the prompt.
    """

    name: str
    text: Any = ""
    images: list[str] = field(default_factory=list)
    source: str = ""
    optional: bool = True
    key: str = ""
    items: list[Any] = field(default_factory=list)
    item_type: str = ""
    origin: list[Ref] = field(default_factory=list)
    value: Any = None
    derived: bool = False

    def __post_init__(self) -> None:
        self.images = _listed(self.images)
        self.origin = _listed(self.origin) or origins_of(self.value) or origins_of(self.text)
        if found := [url for element in _elements(self.value) for url in _image_urls(element)]:
            given = set(filter(is_image_url, self.images))
            self.images += [url for url in dict.fromkeys(found) if url not in given]

    @classmethod
    def from_content(
        cls, content: Any, name: str = "输入", *, key: str = "input", source: str = "", **more: Any
    ) -> "InputBlock":
        """A finished message, or its content, as one slot marked `derived`."""
        content = getattr(content, "content", content)
        texts, images = [], []
        for part in content if isinstance(content, list | tuple) else [content]:
            if not isinstance(part, dict):
                texts.append("" if part is None else text_of(part))
            elif part.get("type") == "text":
                texts.append(text_of(part.get("text", "")))
            elif url := _url_of_part(part):
                images.append(url)
        text = "\n".join(filter(None, texts))
        return cls(name, text, images, source, key=key, derived=True, **more)

    @property
    def slot(self) -> str:
        """The slot's identity: its key, or else its name."""
        return self.key or self.name

    def filled(self) -> bool:
        return bool(self._lines() or self.items)

    def rendered(self) -> str:
        """This block's part of the prompt. An empty one has none, unless it is required."""
        lines = self._lines()
        if not lines and self.optional:
            return ""
        style = runtime.config.heading_style
        if style == "xml":
            tag = re.sub(r"[^\w.-]+", "_", str(self.name)).strip("_") or "input"
            return "\n".join([f"<{tag}>", *lines, f"</{tag}>"])
        heading = f"## {self.name}" if style == "markdown" else f"【{self.name}】"
        return f"{heading}\n" + "\n".join(lines)

    def _lines(self) -> list[str]:
        values = [
            prompt_text(element) for element in _elements(self.value) if not _image_urls(element)
        ]
        values = [text for text in values if text]
        is_blank = self.text is None or (values and _is_empty_container(self.text))
        text = "" if is_blank else text_of(self.text)
        return [text] * bool(text) + values + [text_of(url) for url in self.images]


def render(blocks: Iterable[InputBlock]) -> str:
    """The prompt that the blocks make, with a blank line between them."""
    return "\n\n".join(filter(None, (block.rendered() for block in checked(blocks))))


def checked(blocks: Iterable[InputBlock]) -> list[InputBlock]:
    listed = [blocks] if isinstance(blocks, InputBlock | str) else list(blocks)
    kept = [block for block in listed if isinstance(block, InputBlock)]
    if strays := [b for b in listed if b is not None and not isinstance(b, InputBlock)]:
        # Leaving it out would quietly change the prompt.
        raise TypeError(
            f"blocks must be InputBlock objects, and one is a {type(strays[0]).__name__}. "
            'Write blocks=[InputBlock("Name", text)].'
        )
    if len({block.slot for block in kept}) < len(kept):
        repeated = Counter(block.slot for block in kept).most_common(1)[0][0]
        warn_once(
            f"obagent: two blocks have the key {repeated!r}. Both are in the prompt, but they "
            "cannot be told apart across runs. Give each its own key=."
        )
    return kept


def slot_schema(block: InputBlock) -> dict[str, Any]:
    schema = {"key": text_of(block.slot), "name": text_of(block.name), "optional": block.optional}
    return schema | {"item_type": block.item_type} if block.item_type else schema


def slot_value(block: InputBlock) -> dict[str, Any]:
    """The block as `obagent.slots` holds it. A value keeps its shape, so that it can be queried."""
    value = block.text if block.value is None else block.value
    has_text = not (block.text is None or (isinstance(block.text, str) and not block.text))
    if block.value is None and not has_text:
        value = None
    elif block.value is not None and has_text:
        value = "\n".join(block._lines())
    details = {
        "images": block.images,
        "items": _listed(block.items),
        "source": block.source,
        "derived": block.derived,
        "origin": [_origin(ref) for ref in block.origin],
    }
    slot = {"key": text_of(block.slot), "name": text_of(block.name), "value": value}
    return slot | {name: detail for name, detail in details.items() if detail}


def _origin(ref: Ref) -> Any:
    fields = vars(ref) if isinstance(ref, Ref) else {"kind": "external", "label": ref}
    return {name: value for name, value in fields.items() if value not in (None, "")}


def _listed(value: Any) -> list[Any]:
    if isinstance(value, list | tuple):
        return list(value)
    return [] if value is None or (isinstance(value, str) and not value) else [value]


def _elements(value: Any) -> Sequence[Any]:
    return value if isinstance(value, list | tuple) else (value,)


def _image_urls(element: Any) -> list[str]:
    """The element's URLs, if it holds only images. Otherwise it is rendered whole."""
    urls = _elements(bare(element))
    return list(urls) if all(map(is_image_url, urls)) else []


def _is_empty_container(text: Any) -> bool:
    return isinstance(text, list | tuple | dict) and not text


def _url_of_part(part: dict[str, Any]) -> str:
    if part.get("type") not in ("image", "image_url", "input_image"):
        return ""
    holder = part.get("image_url") or part.get("source") or part
    if not isinstance(holder, dict):
        return text_of(holder)
    if data := holder.get("base64") or holder.get("data"):
        return f"data:{holder.get('mime_type') or holder.get('media_type')};base64,{data}"
    return text_of(holder.get("url", ""))
