"""The whole run at a glance: as many levels as fit, and the way to the selection."""

from collections import Counter
from typing import Final, NamedTuple

from obagent_console.run.tree import Box, RunTree

_MAX_ROWS: Final = 300


class Entry(NamedTuple):
    """`folded` counts the boxes below this one that the outline leaves out."""

    box: Box
    folded: int


def outline(tree: RunTree, selected: Box | None, *, everything: bool = False) -> list[Entry]:
    listed = [box for box in tree.order if box.type != "context"]
    by_depth = Counter(box.depth for box in listed)
    deepest, rows = 1, by_depth[0] + by_depth[1]
    while by_depth[deepest + 1] and (everything or rows + by_depth[deepest + 1] <= _MAX_ROWS):
        deepest += 1
        rows += by_depth[deepest]

    def is_unfolded(box: Box) -> bool:
        return box.depth < deepest or (selected is not None and box.holds(selected))

    return [
        Entry(box, 0 if is_unfolded(box) or not _has_listed_child(box) else box.size - 1)
        for box in listed
        if box.parent is None or is_unfolded(box.parent)
    ]


def _has_listed_child(box: Box) -> bool:
    return any(child.type != "context" for child in box.children())
