"""Which paired modules differ, in which sections, and how."""

from functools import cached_property
from itertools import zip_longest
from typing import Final, NamedTuple

from markupsafe import Markup

from obagent_console.rendering.diff import split_diff
from obagent_console.run.loading import LoadedRun
from obagent_console.run.sections import ABOUT_THE_RUN
from obagent_console.run.tree import Box
from obagent_console.side_by_side.alignment import Pair, align
from obagent_console.side_by_side.contents import SECTIONS, Contents, Text, Texts
from obagent_console.side_by_side.generated_ids import GeneratedIds

ROWS_PER_PAGE: Final = 200

_FLOW: Final = SECTIONS.index("flow") + 1
_MAX_ENTRIES: Final = 30
_ELEMENTS_PER_SECTION: Final = 1_000
_MAX_EQUAL_CHARS: Final = 300


class Entry(NamedTuple):
    """One named text: its `diff`, or its beginning if both runs have the same."""

    name: str
    diff: Markup | None
    same: Text | None


class Section(NamedTuple):
    """`unshown` counts the differing entries that there was no room for."""

    number: int
    differs: bool
    entries: list[Entry]
    unshown: int


class Row(NamedTuple):
    """`sections` are the numbers of those that differ. If it `is_partial`, others may too."""

    pair: Pair
    sections: list[int]
    is_partial: bool

    @property
    def is_paired(self) -> bool:
        return bool(self.pair.a and self.pair.b)

    @property
    def status_differs(self) -> bool:
        a, b = self.pair.a, self.pair.b
        return bool(a and b and a.status != b.status)

    @property
    def differs(self) -> bool:
        return bool(self.sections) or self.status_differs or not self.is_paired


class Comparison:
    """Of two modules and what they called. For whole runs, those are the roots."""

    def __init__(self, a: LoadedRun, b: LoadedRun, tops: tuple[Box, Box]) -> None:
        self.tops = tops
        self.a, self.b = a.run, b.run
        self.exchanges = a.exchange, b.exchange
        ids = GeneratedIds(a, b)
        self._contents = Contents(a.facts, ids), Contents(b.facts, ids)
        self._pairs = align(a.tree, b.tree, tops)

    @cached_property
    def rows(self) -> list[Row]:
        return [self._row(pair) for pair in self._pairs]

    def find(self, pair_id: str) -> Row | None:
        return next((self._row(pair) for pair in self._pairs if pair.id == pair_id), None)

    def counts(self) -> dict[str, int]:
        """How many modules differ in each section, and how many only one run has."""
        counts = {
            name: sum(number in row.sections for row in self.rows)
            for number, name in enumerate(SECTIONS, 1)
        }
        counts["only_a"] = sum(row.pair.b is None for row in self.rows)
        counts["only_b"] = sum(row.pair.a is None for row in self.rows)
        return counts | {"differing": sum(row.differs for row in self.rows)}

    def differing(self) -> list[Row]:
        """With their callers, which say where they are."""
        kept: set[Pair] = set()
        for row in reversed(self.rows):
            if row.differs or row.pair in kept:
                kept |= {row.pair, row.pair.parent or row.pair}
        return [row for row in self.rows if row.pair in kept]

    @property
    def is_partial(self) -> bool:
        return any(row.is_partial for row in self.rows)

    @cached_property
    def first_difference(self) -> Row | None:
        """The earliest difference, in the order in which A did things."""
        paired = [row for row in self.rows if row.is_paired and row.differs]
        return min(paired, key=self._first_difference_at, default=None)

    def _first_difference_at(self, row: Row) -> tuple[float, int]:
        """When a row's first difference came about. Of two at once, the inner one was first."""
        a, b = row.pair.a, row.pair.b
        assert a
        assert b
        at = [a.position + a.size - 0.5]
        (inputs, structures, *_), (other_inputs, other_structures, *_) = self._texts(row.pair)
        # A run's objective is no input, and a graph changes with the source of any of its nodes.
        changed = {name for name, _ in inputs.items() ^ other_inputs.items()} - {*ABOUT_THE_RUN}
        changed |= {name for name, _ in structures.items() ^ other_structures.items()} - {"graph"}
        if changed:
            at.append(a.position)
        if _FLOW in row.sections:
            own, others = self._contents[0].events(a), self._contents[1].events(b)
            pairs = zip_longest(own, others)
            first = next(
                one for one, other in pairs if not (one and other and one.text == other.text)
            )
            at += [first.at] if first else []
        return min(at), -row.pair.depth

    def sections(self, row: Row) -> list[Section]:
        sides = zip(*self._texts(row.pair), strict=True)
        return [_section(number, a, b) for number, (a, b) in enumerate(sides, 1)]

    def _texts(self, pair: Pair) -> tuple[list[Texts], list[Texts]]:
        return self._contents[0].of(pair.a), self._contents[1].of(pair.b)

    def _row(self, pair: Pair) -> Row:
        sides = zip(*self._texts(pair), strict=True) if pair.a and pair.b else ()
        differing = [number for number, (a, b) in enumerate(sides, 1) if a != b]
        is_partial = any(map(Contents.is_partial, self._contents, (pair.a, pair.b)))
        return Row(pair, differing, is_partial)


def _section(number: int, a: Texts, b: Texts) -> Section:
    names = list(a | b)
    differing = [name for name in names if a.get(name) != b.get(name)]
    entries, room = [], _ELEMENTS_PER_SECTION
    for name in differing[:_MAX_ENTRIES]:
        if room > 0:
            diff = _diff(a.get(name), b.get(name))
            room -= diff.count("</")
            entries.append(Entry(name, diff, None))
    unshown = len(differing) - len(entries)
    for name in [name for name in names if a.get(name) == b.get(name)][:_MAX_ENTRIES]:
        entries.append(Entry(name, None, Text(a[name].text[:_MAX_EQUAL_CHARS], a[name].is_code)))
    return Section(number, bool(differing), entries, unshown)


def _diff(a: Text | None, b: Text | None) -> Markup:
    is_code = any(side.is_code for side in (a, b) if side)
    are_alike = a and b and a.text == b.text

    def shown(side: Text | None) -> str:
        """Quotes tell an empty string from none, and `"1"` from 1."""
        if side is None:
            return ""
        return f'"{side.text}"' if not side.text or (are_alike and not side.is_code) else side.text

    before, after = shown(a), shown(b)
    return split_diff(before, after, code=is_code and "\n" in before + after)
