"""Text that every OTLP encoder and store can carry."""

import re

_SURROGATE = re.compile("[\ud800-\udfff]")


def well_formed(text: str) -> str:
    """Replaces each lone surrogate with U+FFFD. Two halves of a pair become their character."""
    if text.isascii() or not _SURROGATE.search(text):
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def storable(text: str) -> str:
    """`well_formed`, with NUL replaced too, since many backends end a string there."""
    return well_formed(text).replace("\0", "\ufffd")
