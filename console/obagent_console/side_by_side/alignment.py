"""Pairs the modules of two runs, in linear time and without recursion."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

from obagent_console.reads.rows import Instance
from obagent_console.run.tree import Box, RunTree


@dataclass(slots=True, eq=False)
class Pair:
    """A module in both runs, or in one only. `id` is stable while the runs grow."""

    a: Box | None
    b: Box | None
    parent: "Pair | None" = field(repr=False)
    depth: int

    @property
    def box(self) -> Box:
        either = self.a or self.b
        assert either
        return either

    @property
    def id(self) -> str:
        return f"{'a' if self.a else 'b'}-{self.box.id}"


def align(a: RunTree, b: RunTree, tops: tuple[Box, Box]) -> list[Pair]:
    """In reading order. The `tops` always pair, and other modules only under paired callers."""
    pairs: list[Pair] = []
    waiting = [Pair(*tops, None, 0)]
    while waiting:
        pair = waiting.pop()
        pairs.append(pair)
        left, right = _callees(a, pair.a), _callees(b, pair.b)
        merged = _merged(list(left), list(right), _partners(left, right))
        waiting += [Pair(*boxes, pair, pair.depth + 1) for boxes in reversed(merged)]
    return pairs


def _callees(tree: RunTree, caller: Box | None) -> dict[Box, tuple[str, str]]:
    """Each with its local name, so that two agents' runs align too, and its branch key."""
    found = {}
    waiting = [*reversed(list(caller.children()))] if caller else []
    while waiting:
        if isinstance(row := (box := waiting.pop()).row, Instance):
            found[box] = tree.flat.run.local_name(row.module_key), row.branch_key
        else:
            # A tool may have started a module.
            waiting += reversed(list(box.children()))
    return found


def _partners(
    left: dict[Box, tuple[str, str]], right: dict[Box, tuple[str, str]]
) -> dict[Box, Box]:
    """Pairs the n-th calls of a module: first within a branch key, then among the rest."""
    partners: dict[Box, Box] = {}
    pairing_keys: tuple[Callable[[tuple[str, str]], Hashable], ...] = (
        tuple,
        lambda names: names[0],
    )
    for key_of in pairing_keys:
        taken = set(partners.values())
        free: defaultdict[Hashable, deque[Box]] = defaultdict(deque)
        for box, names in right.items():
            if box not in taken:
                free[key_of(names)].append(box)
        for box, names in left.items():
            if box not in partners and (alike := free[key_of(names)]):
                partners[box] = alike.popleft()
    return partners


def _merged(
    left: list[Box], right: list[Box], partners: dict[Box, Box]
) -> list[tuple[Box | None, Box | None]]:
    """In the order of the left run. What only the right has goes before its next paired module."""
    taken = set(partners.values())
    preceding: dict[Box, list[Box]] = {}
    alone: list[Box] = []
    for box in right:
        if box in taken:
            preceding[box], alone = alone, []
        else:
            alone.append(box)
    merged: list[tuple[Box | None, Box | None]] = []
    for box in left:
        if partner := partners.get(box):
            merged += [(None, other) for other in preceding[partner]]
        merged.append((box, partner))
    return merged + [(None, other) for other in alone]
