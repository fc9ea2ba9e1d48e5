"""Decides which parts of a page are written now, and which wait until the reader asks.

Every part that can wait has a key. A page lists the keys that it shows; to get more, or to follow
a live run, the browser asks for the same page with that list and perhaps one key more. So there is
one way to draw a run, and the server keeps no state for a reader.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import islice
from typing import Any, Final, NamedTuple

# Parts that nobody asked for are shown until about this many elements are written.
ELEMENT_BUDGET: Final = 9_000
_ELEMENTS_PER_ROW: Final = 22
_CHARS_PER_ELEMENT: Final = 300


class Window(NamedTuple):
    """Some items of a long list with their indexes, or else a gap of `hidden` items."""

    key: str
    items: list[tuple[int, Any]]
    hidden: int = 0
    next_count: int = 0


class Disclosure:
    def __init__(
        self, shown: Collection[str] = (), asked: Collection[str] = (), *, everything: bool = False
    ) -> None:
        self.everything = everything
        self.shown: dict[str, None] = {}
        self._before = frozenset(shown)
        self._asked = frozenset(asked)
        self._budget = ELEMENT_BUDGET
        self._search: tuple[str, Callable[[Any], bool]] | None = None

    def reveal_matches(self, prefix: str, holds: Callable[[Any], bool]) -> None:
        """Parts whose keys begin with `prefix` are shown if they hold what is searched for."""
        self._search = prefix, holds

    def has_match(self, key: str, content: Any) -> bool:
        return bool(self._search and key.startswith(self._search[0]) and self._search[1](content))

    def shows(self, key: str, wanted: bool = False, *, needed: bool = False) -> bool:
        """A `wanted` part is shown while there is room, and a `needed` one always."""
        if key in self._asked:
            self.make_room(ELEMENT_BUDGET)
        elif not (
            self.everything or needed or key in self._before or (wanted and self._budget > 0)
        ):
            return False
        self.shown[key] = None
        return True

    def make_room(self, elements: int) -> None:
        self._budget = max(self._budget, elements)

    def spend(self, markup: str) -> None:
        self._budget -= markup.count("</") + len(markup) // _CHARS_PER_ELEMENT

    def windows(
        self, key: str, items: Sequence[Any], size: int, needed: Collection[int] = ()
    ) -> Iterator[Window]:
        """A list in windows of `size`: the first, those with a `needed` index, and those asked for.

        Lazy, so that what earlier windows spent counts for later ones.
        """
        gap_start = None
        if self._search and len(items) > size:
            matching = (index for index, item in enumerate(items) if self.has_match(key, item))
            needed = [*needed, *islice(matching, 1)]
        for start in range(0, len(items), size):
            is_needed = any(start <= index < start + size for index in needed)
            if not self.shows(f"{key}.{start}", start == 0, needed=is_needed):
                gap_start = start if gap_start is None else gap_start
                continue
            if gap_start is not None:
                yield _gap(key, gap_start, start, size)
                gap_start = None
            chunk = items[start : start + size]
            self._budget -= len(chunk) * _ELEMENTS_PER_ROW
            yield Window(f"{key}.{start}", list(enumerate(chunk, start)))
        if gap_start is not None:
            yield _gap(key, gap_start, len(items), size)


def _gap(key: str, start: int, end: int, size: int) -> Window:
    return Window(f"{key}.{start}", [], hidden=end - start, next_count=min(size, end - start))
