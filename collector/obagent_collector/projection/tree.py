"""The steps of one trace as a forest, built without recursion and whatever their links say."""

from collections import defaultdict
from collections.abc import Iterable

from obagent_collector.projection.rows import Step


class Tree:
    """A step hangs under the caller that it names if that has arrived, or else its parent."""

    def __init__(self, steps: Iterable[Step]) -> None:
        self.by_id = {step.id: step for step in sorted(steps, key=lambda step: step.order)}
        self.above: dict[Step, Step] = {}
        for step in self.by_id.values():
            caller = self.by_id.get(step.row.get("caller", ""))
            if caller is None or caller.type != "module":
                caller = self.by_id.get(step.row["parent_id"])
            if caller is not None:
                self.above[step] = caller
        self._cut_cycles()
        below: dict[Step | None, list[Step]] = defaultdict(list)
        for step in self.by_id.values():
            below[self.above.get(step)].append(step)
        # Every step comes after the one above it, and siblings in order of their start.
        self.top_down = below[None]
        for step in self.top_down:
            self.top_down.extend(below.get(step, ()))

    def nearest_above(self, types: frozenset[str]) -> dict[Step, Step]:
        """For each step that has one, its nearest visible ancestor of one of these types."""
        nearest: dict[Step, Step] = {}
        for step in self.top_down:
            above = self.above.get(step)
            if above is not None and above.type in types and not above.hidden:
                nearest[step] = above
            elif above in nearest:
                nearest[step] = nearest[above]
        return nearest

    def _cut_cycles(self) -> None:
        """The earliest step of a cycle becomes its top."""
        visited: set[Step] = set()
        for first in self.by_id.values():
            path: list[Step] = []
            step: Step | None = first
            while step is not None and step not in visited:
                visited.add(step)
                path.append(step)
                step = self.above.get(step)
            if step is not None and step in path:
                del self.above[min(path[path.index(step) :], key=lambda member: member.order)]
