"""Marks text for translation. It stays English unless the console says how to translate it."""

from collections.abc import Callable, Mapping

_catalogue: Callable[[], Mapping[str, str]] = dict


def translate_with(catalogue: Callable[[], Mapping[str, str]]) -> None:
    """`catalogue` gives the translations for the present reader, by their English."""
    global _catalogue
    _catalogue = catalogue


def _(english: str, /, **values: object) -> str:
    """Plain text in the reader's language, with each `{name}` filled in."""
    text = _catalogue().get(english, english)
    return text.format(**values) if values else text


def _n(one: str, many: str, n: int, /, **values: object) -> str:
    """Like `_`, for a text that counts `{n}` things. Catalogues list only the plural."""
    english = one if n == 1 else many
    return _catalogue().get(many, english).format(n=f"{n:,}", **values)


def N_(english: str, /) -> str:
    """Marks a constant for translation. Whoever shows it passes it through `_`."""
    return english
