"""Finds the URLs of images in a value."""

import re
from collections.abc import Iterator
from typing import Any

from obagent_otel._core.values import Copier

_IMAGE_ENDING = r"\.(?:png|jpe?g|webp|gif|svg|bmp|avif)"
_IMAGE_URL = re.compile(rf"https?://\S+{_IMAGE_ENDING}(?:\?\S*)?", re.IGNORECASE)
_URL_IN_TEXT = re.compile(r"https?://[^\s\"'<>()\[\]，。；）]+")


def is_image_url(value: Any) -> bool:
    return isinstance(value, str) and _IMAGE_URL.fullmatch(value) is not None


def collect_images(*sources: Any) -> list[str]:
    """The http(s) URLs of image files anywhere in the values, in order and without repeats."""
    # Messages are shown with their own images.
    copied = Copier(lambda messages: None).copy(list(sources))
    urls = (
        url.rstrip(".,;:!")
        for text in _texts(copied)
        if "://" in text
        for url in ([text] if is_image_url(text) else _URL_IN_TEXT.findall(text))
    )
    return list(dict.fromkeys(filter(is_image_url, urls)))


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
