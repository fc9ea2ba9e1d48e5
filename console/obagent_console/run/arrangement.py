"""Decides which of a framework's own modules are drawn smaller. Each keeps its box and its id."""

from collections.abc import Callable, Collection
from typing import Any, Final

from obagent_console.reads.rows import FlowNode, Instance
from obagent_console.run.facts import RunFacts
from obagent_console.run.graph import is_middleware
from obagent_console.run.messages import replies, stands_for_messages
from obagent_console.run.structure import declared_structure
from obagent_console.run.tree import Box, RunTree

# A longer chain of wrappers is broken by a card, so that a deep run still opens a part at a time.
_MAX_LINES: Final = 4


class Arrangement:
    """A box for which `is_annotated` is true is never merged or folded."""

    def __init__(
        self,
        facts: RunFacts,
        tree: RunTree,
        frames: Collection[str],
        is_annotated: Callable[[Box], Any],
    ) -> None:
        self._facts, self._frames = facts, frames
        # Nodes that are drawn as the one call that they wrap, and wrappers that take one line.
        self._calls: dict[Box, Box] = {}
        self._lines: dict[Box, int] = {}
        self._idle: set[Box] = set()
        self._levels = {tree.root: 0}
        self._depths = {tree.root: 0}
        for box in tree.order[1:]:
            if (
                isinstance(row := box.row, Instance)
                and _is_plain(box, row)
                and not is_annotated(box)
            ):
                if (call := only_child(box)) and box.id not in frames and _only_wraps(box, call):
                    self._calls[box] = call
                elif _is_idle(box, row):
                    self._idle.add(box)
        for box in tree.order:
            above = 0
            if parent := box.parent:
                above, is_merged = self._lines.get(parent, 0), parent in self._calls
                self._levels[box] = self._levels[parent] + (not above and not is_merged)
                self._depths[box] = self._depths[parent] + (not is_merged)
            if above < _MAX_LINES and self._is_wrapper(box):
                self._lines[box] = above + 1

    def _is_wrapper(self, box: Box) -> bool:
        row, child = box.row, only_child(box)
        if not isinstance(row, Instance) or child is None or child.type != "module":
            return False
        if child in self._calls or child in self._idle or not _is_plain(box, row):
            return False
        if box.began_failure or self._facts.nested_runs(box):
            return False
        if box.id in self._frames:
            return True
        definition = self._facts.definition(row)
        if box.parent is None:
            return declared_structure(definition) is None
        # A graph that has only begun is no wrapper.
        has_graph = (
            definition and isinstance(definition.display, dict) and "graph" in definition.display
        )
        return not (row.declared or has_graph)

    def inner(self, box: Box) -> Box:
        """The call that a node is drawn as, or else the box itself."""
        return self._calls.get(box, box)

    def outer(self, box: Box) -> Box:
        """The node that is drawn as this call, or else the box itself."""
        return box.parent if box.parent and box.parent in self._calls else box

    def is_line(self, box: Box) -> bool:
        return box in self._lines

    def is_idle(self, box: Box) -> bool:
        return box in self._idle

    def unwrapped(self, box: Box) -> tuple[list[Box], Box]:
        """The wrappers from this box down, and what the last of them holds."""
        lines = []
        while box in self._lines:
            lines.append(box)
            box = box.steps[0][0]
        return lines, box

    def level(self, box: Box) -> int:
        """How many boxes are drawn around it."""
        return self._levels[box]

    def depth(self, box: Box) -> int:
        """In the outline, where a wrapper has a row and a node merged with its call has none."""
        return self._depths[box]

    def steps(self, box: Box) -> list[list[Box]]:
        """The flow, with idle middleware that ran in a row as one step."""
        steps: list[list[Box]] = []
        for step in box.steps:
            if step[0] not in self._idle:
                steps.append(step)
            elif steps and steps[-1][0] in self._idle:
                steps[-1].append(step[0])
            else:
                steps.append([step[0]])
        return steps


def only_child(box: Box) -> Box | None:
    return box.steps[0][0] if len(box.steps) == 1 and len(box.steps[0]) == 1 else None


def _is_plain(box: Box, row: Instance) -> bool:
    """False if its card has a notice, such as that part of it was cut."""
    return not (box.is_placeholder or box.is_detached or row.problems or row.cut)


def _only_wraps(box: Box, call: Box) -> bool:
    """False for a node that changed the call's result, since that is a step of its own."""
    row, inner = box.row, call.row
    if not isinstance(row, Instance) or row.declared or row.kind == "agent":
        return False
    if not isinstance(inner, FlowNode) or call.type not in ("llm", "tool"):
        return False
    if box.status not in (call.status, "running") or box.began_failure:
        return False
    # A node that runs a model's tool call may also pass on what the tool wrote to the state.
    if inner.tool_call_id or box.has_failed:
        return True
    values = row.output.values() if isinstance(row.output, dict) else [row.output]
    passed_on = [None, inner.output, *(reply.text for reply in replies(inner.output))]
    return stands_for_messages(row.output) or all(
        value in passed_on or stands_for_messages(value) for value in values
    )


def _is_idle(box: Box, row: Instance) -> bool:
    did_nothing = not (box.steps or row.output or row.withheld or row.declared)
    is_alone = len(box.step) == 1 and box.status == "success"
    return did_nothing and is_alone and is_middleware(row.graph_node or box.title)
