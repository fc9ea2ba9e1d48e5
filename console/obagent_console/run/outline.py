"""The whole run at a glance: as many levels as fit, and the way to the selection."""

from collections import Counter
from typing import Final, NamedTuple

from obagent_console.run.arrangement import Arrangement
from obagent_console.run.tree import Box, RunTree

_MAX_ROWS: Final = 300
# Of a wider fan-out, only this many branches are listed, and those that need a look.
_MAX_BRANCHES: Final = 12


class Entry(NamedTuple):
    """`folded` counts what is left out below the box. With `more`, it stands for so many peers."""

    box: Box
    folded: int = 0
    more: int = 0


def outline(
    tree: RunTree, arranged: Arrangement, selected: Box, *, everything: bool = False
) -> list[Entry]:
    entries = _entries(tree, arranged, selected, everything)
    by_depth = Counter(arranged.depth(entry.box) for entry in entries)
    deepest, rows = 1, by_depth[0] + by_depth[1]
    while by_depth[deepest + 1] and (everything or rows + by_depth[deepest + 1] <= _MAX_ROWS):
        deepest += 1
        rows += by_depth[deepest]

    def is_unfolded(box: Box) -> bool:
        is_wrapper = arranged.is_line(box) and arranged.level(box) == 0
        return is_wrapper or arranged.depth(box) < deepest or box.holds(selected)

    callers = {arranged.outer(entry.box).parent for entry in entries}
    return [
        entry._replace(folded=box.size - 1) if box in callers and not is_unfolded(box) else entry
        for entry in entries
        if (caller := arranged.outer(box := entry.box).parent) is None or is_unfolded(caller)
    ]


def _entries(tree: RunTree, arranged: Arrangement, selected: Box, everything: bool) -> list[Entry]:
    """Every level, without plain spans, idle middleware and the quiet branches of wide fan-outs."""
    entries = []
    waiting = [Entry(tree.root)]
    while waiting:
        entries.append(entry := waiting.pop())
        for step in () if entry.more else reversed(entry.box.steps):
            listed: list[Box] = []
            skipped: list[Box] = []
            for index, box in enumerate(step):
                needs_a_look = box.holds(selected) or box.has_failed or box.failures_below
                if box.type != "context" and not arranged.is_idle(box):
                    is_listed = everything or index < _MAX_BRANCHES or needs_a_look
                    (listed if is_listed else skipped).append(arranged.inner(box))
            if skipped:
                waiting.append(Entry(skipped[0], more=len(skipped)))
            waiting.extend(map(Entry, reversed(listed)))
    return entries
