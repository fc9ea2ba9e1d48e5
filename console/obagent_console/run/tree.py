"""A flat run as a tree of boxes, in linear time and without recursion.

Whatever is wrong with the rows, each one gets exactly one box: a module that is named but has not
arrived gets a placeholder, and what nothing reachable calls, as in a cycle, goes under the root.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from heapq import merge
from itertools import groupby

from obagent_console.reads.rows import (
    Alert,
    ContextSpan,
    FlatRun,
    FlowNode,
    Instance,
    total_tokens,
)


@dataclass(slots=True)
class Usage:
    """The totals of a box and all below it. A sum is None until some call gives a number."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
    llm_calls: int = 0
    uncounted_calls: int = 0
    unpriced_calls: int = 0

    @property
    def tokens(self) -> int | None:
        return total_tokens(self.input_tokens, self.output_tokens)

    def add(self, other: "Usage") -> None:
        for name in Usage.__slots__:
            if (amount := getattr(other, name)) is not None:
                setattr(self, name, (getattr(self, name) or 0) + amount)


@dataclass(slots=True, eq=False)
class Box:
    """One thing on the board. `type` is `module`, `llm`, `tool`, `note`, `alert` or `context`."""

    id: str
    type: str
    row: Instance | FlowNode | Alert | ContextSpan
    title: str
    status: str
    started_at: datetime
    duration_ms: float | None = None
    is_placeholder: bool = False
    is_detached: bool = False
    parent: "Box | None" = field(default=None, repr=False)
    # The flow. A step holds one box, or several that started together.
    steps: "list[list[Box]]" = field(default_factory=list, repr=False)
    step_number: int = 0
    depth: int = 0
    # The nearest of this box and those above it that is a branch of a fan-out.
    in_branch: "Box | None" = field(default=None, repr=False)
    # The index in `RunTree.order`, where its `size - 1` descendants follow it.
    position: int = 0
    size: int = 1
    failures_below: int = 0
    usage: Usage = field(default_factory=Usage)

    @property
    def kind(self) -> str:
        return self.row.kind if isinstance(self.row, Instance) else self.type

    @property
    def icon(self) -> str:
        """A model call looks different from a module of the kind `llm`."""
        return "chat" if self.type == "llm" else self.kind

    @property
    def branch(self) -> str:
        """What the branch key adds to the title."""
        key = getattr(self.row, "branch_key", "").removeprefix(f"{self.title}:")
        if key.isdecimal():
            return f"#{key}"
        return "" if self.title.casefold().endswith(key.casefold()) else key

    @property
    def has_failed(self) -> bool:
        return self.status in ("failed", "halted")

    @property
    def error(self) -> tuple[str, str]:
        """Its type without the module, and its text without the type, as producers differ there."""
        kind = getattr(self.row, "error_type", "").rpartition(".")[2]
        text = getattr(self.row, "error", "")
        return kind, text.removeprefix(f"{kind}: ")

    def has_error_of(self, other: "Box") -> bool:
        (kind, text), (other_kind, other_text) = self.error, other.error
        if kind and other_kind:
            return (kind, text) == (other_kind, other_text)
        return text.removeprefix(f"{other_kind}: ") == other_text.removeprefix(f"{kind}: ")

    @property
    def began_failure(self) -> bool:
        """It failed with nothing failed inside, or with an error that none of its steps had."""
        if not (self.has_failed and self.failures_below):
            return self.has_failed
        failed = (box for box in self.children() if box.has_failed)
        is_new = not any(box.has_error_of(self) or not any(box.error) for box in failed)
        return self.status == "failed" and any(self.error) and is_new

    @property
    def is_chat(self) -> bool:
        """A model call that takes messages and replies, as an embedding does not."""
        return self.type == "llm" and not getattr(self.row, "is_embedding", False)

    @property
    def is_declared(self) -> bool:
        return isinstance(self.row, Instance) and self.row.declared

    @property
    def ended_at(self) -> datetime:
        """Its start, while it has not ended."""
        return self.started_at + timedelta(milliseconds=self.duration_ms or 0)

    @property
    def step(self) -> "list[Box]":
        return self.parent.steps[self.step_number] if self.parent else [self]

    def children(self) -> "Iterator[Box]":
        return (box for step in self.steps for box in step)

    def ancestors(self) -> "Iterator[Box]":
        """The nearest first."""
        box = self.parent
        while box:
            yield box
            box = box.parent

    def holds(self, other: "Box") -> bool:
        """True for this box too."""
        return self.position <= other.position < self.position + self.size


class RunTree:
    def __init__(self, flat: FlatRun) -> None:
        self.flat = flat
        self.boxes: dict[str, Box] = {}
        self.order: list[Box] = []
        for instance in flat.instances:
            self.boxes.setdefault(instance.inst_id, _module_box(instance))
        flows = self._flows()
        self.root = self._find_root(flows)
        self._attach(self.root, flows)
        self._attach_unreachable(flows)
        for box in reversed(self.order):
            if box.parent:
                box.parent.size += box.size
                if box.usage.llm_calls:
                    box.parent.usage.add(box.usage)
                box.parent.failures_below += box.failures_below + box.has_failed

    def subtree(self, box: Box) -> list[Box]:
        """The box and all below it, in reading order."""
        return self.order[box.position : box.position + box.size]

    def failures(self) -> list[Box]:
        """Where errors began, in reading order. A box that only passed one on is left out."""
        return [box for box in self.order if box.began_failure]

    def fatal_failure(self) -> Box:
        """Where the root's error was raised. Others may have been handled, or raised beside it."""
        root = self.root
        propagated, origins = {root}, [root]
        for box in self.order[1:]:
            if not (box.has_failed and box.parent in propagated):
                continue
            # Some producers mark the spans on an error's way without repeating it.
            if (is_same := box.has_error_of(root) or not any(root.error)) or not any(box.error):
                propagated.add(box)
            if is_same:
                if origins[-1].holds(box):
                    origins.pop()
                origins.append(box)
        # Of attempts with the same error, the last is the one that was not retried.
        return max(reversed(origins), key=lambda box: box.ended_at)

    def _module(self, inst_id: str, at: datetime) -> Box:
        if inst_id not in self.boxes:
            status = "running" if self.flat.run.status == "running" else "lost"
            placeholder = _module_box(Instance(inst_id=inst_id, status=status, started_at=at))
            placeholder.is_placeholder = True
            self.boxes[inst_id] = placeholder
        return self.boxes[inst_id]

    def _flows(self) -> dict[Box, list[list[Box]]]:
        """The steps of each box, before anything is known to be reachable."""
        numbered: dict[str, list[tuple[int, str, Box]]] = defaultdict(list)
        timed: dict[str, list[Box]] = defaultdict(list)
        tools = _tools_around(self.flat)
        for node in self.flat.flow_nodes:
            if node.type == "call":
                box = self._module(node.callee_inst_id, node.started_at)
            else:
                box = self.boxes.setdefault(node.node_id, _node_box(node))
            tool = tools.get(self.flat.parents.get(node.node_id, ""))
            is_inside = tool is not None and tool is not node and tool.inst_id == node.inst_id
            owner_id = tool.node_id if tool and is_inside else node.inst_id
            numbered[owner_id].append((node.seq, node.fanout_group, box))
        for alert in self.flat.alerts:
            box = self.boxes.setdefault(alert.alert_id, _alert_box(alert))
            if alert.seq < 0:
                timed[alert.inst_id].append(box)
            else:
                numbered[alert.inst_id].append((alert.seq, "", box))
        for span in self.flat.context_spans:
            self.boxes.setdefault(span.span_id, _context_box(span))
        for span in self.flat.context_spans:
            # A request that a tool made belongs in the tool.
            parent = self.boxes.get(span.parent_id)
            is_inside = parent is not None and parent.type in ("llm", "tool", "context")
            timed[span.parent_id if is_inside else span.inst_id].append(self.boxes[span.span_id])

        flows = {}
        for owner_id in dict.fromkeys([*numbered, *timed]):
            by_time = [[box] for box in sorted(timed[owner_id], key=lambda box: box.started_at)]
            steps = list(merge(_steps(numbered[owner_id]), by_time, key=_start_of))
            flows[self._module(owner_id, min(map(_start_of, steps)))] = steps
        return flows

    def _find_root(self, flows: dict[Box, list[list[Box]]]) -> Box:
        """Until the root arrives, the one placeholder that nothing calls is taken to be it."""
        run = self.flat.run
        called = {box for steps in flows.values() for step in steps for box in step}
        unknown = [box for box in flows if box.is_placeholder and box not in called]
        root_id = run.root_inst_id or (unknown[0].id if len(unknown) == 1 else "root")
        root = self._module(root_id, run.started_at)
        root.title = root.title or run.agent
        return root

    def _attach(self, top: Box, flows: dict[Box, list[list[Box]]]) -> None:
        """Adds `top` and all that it calls. A box that two flows name stays in the first."""
        waiting = [top]
        while waiting:
            box = waiting.pop()
            box.position = len(self.order)
            self.order.append(box)
            for step in flows.get(box, ()):
                free = [c for c in dict.fromkeys(step) if not c.parent and c is not self.root]
                if free:
                    _append_step(box, free)
            waiting.extend(reversed(list(box.children())))

    def _attach_unreachable(self, flows: dict[Box, list[list[Box]]]) -> None:
        callers = {box: owner for owner, steps in flows.items() for step in steps for box in step}
        for box in sorted(self.boxes.values(), key=lambda box: (box.started_at, box.id)):
            if box.parent or box is self.root:
                continue
            visited = set()
            while box in callers and box not in visited:
                visited.add(box)
                box = callers[box]
            box.is_detached = True
            _append_step(self.root, [box])
            self._attach(box, flows)


def _tools_around(flat: FlatRun) -> dict[str, FlowNode]:
    """The tool call that each span is, or that it lies in with only plain spans between."""
    tools = {node.node_id: node for node in flat.flow_nodes if node.type == "tool"}
    inner: dict[str, list[str]] = defaultdict(list)
    for span in flat.context_spans:
        inner[span.parent_id].append(span.span_id)
    waiting = list(tools)
    while waiting:
        for span_id in inner.pop(outer_id := waiting.pop(), ()):
            tools.setdefault(span_id, tools[outer_id])
            waiting.append(span_id)
    return tools


def _append_step(owner: Box, step: list[Box]) -> None:
    for box in step:
        box.parent, box.depth, box.step_number = owner, owner.depth + 1, len(owner.steps)
        box.in_branch = box if len(step) > 1 else owner.in_branch
    owner.steps.append(step)


def _start_of(step: list[Box]) -> datetime:
    return min(box.started_at for box in step)


def _steps(placed: list[tuple[int, str, Box]]) -> Iterator[list[Box]]:
    """In order of `seq`. Only the same `seq` and the same group put boxes side by side."""
    placed.sort(key=lambda entry: (entry[0], entry[2].started_at))
    for _, entries in groupby(placed, key=lambda entry: entry[0]):
        groups: dict[str | Box, list[Box]] = defaultdict(list)
        for _, group, box in entries:
            groups[group or box].append(box)
        yield from groups.values()


def _outcome(row: Instance | FlowNode | ContextSpan) -> str:
    """A span that ended with no error but has `ok=False` is shown as failed."""
    return "failed" if row.ok is False and row.status == "success" else row.status


def _module_box(row: Instance) -> Box:
    title = row.title or row.module_key
    return Box(row.inst_id, "module", row, title, _outcome(row), row.started_at, row.duration_ms)


def _node_box(row: FlowNode) -> Box:
    box = Box(row.node_id, row.type, row, row.name, _outcome(row), row.started_at, row.duration_ms)
    if row.type == "llm":
        is_uncounted = row.input_tokens is None or row.output_tokens is None
        box.usage = Usage(
            row.input_tokens,
            row.output_tokens,
            row.cost_usd,
            llm_calls=1,
            uncounted_calls=is_uncounted,
            unpriced_calls=row.cost_usd is None,
        )
    return box


def _alert_box(row: Alert) -> Box:
    status = "halted" if row.halt else "success"
    return Box(row.alert_id, "alert", row, row.source, status, row.created_at)


def _context_box(row: ContextSpan) -> Box:
    return Box(row.span_id, "context", row, row.name, row.status, row.started_at, row.duration_ms)
