"""Which boxes of the board are open at first, and which parts of their cards are folded."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, takewhile
from typing import Final

from obagent_console.run.arrangement import Arrangement, only_child
from obagent_console.run.disclosure import Disclosure
from obagent_console.run.facts import RunFacts
from obagent_console.run.sections import Sections, long_parts
from obagent_console.run.tree import Box, RunTree

# A wider fan-out is a grid of tiles, of which an open one takes a whole row.
MAX_SIDE_BY_SIDE: Final = 4
_MAX_OPEN_CALLS: Final = 8
# In a run this small, closed boxes come with the page, so that they open at once.
_SMALL_RUN: Final = 60
_ROOM_FOR_SELECTION: Final = 2_000


def is_wide(step: list[Box]) -> bool:
    return len(step) > MAX_SIDE_BY_SIDE


@dataclass(kw_only=True)
class Opening:
    facts: RunFacts
    tree: RunTree
    frames: Collection[str]
    arranged: Arrangement
    disclosure: Disclosure
    focus: Box
    selected: Box | None
    failures: list[Box]
    is_rating: bool

    def leads_to_selection(self, box: Box) -> bool:
        return self.selected is not None and self.arranged.outer(box).holds(self.selected)

    def starts_open(self, box: Box) -> bool:
        if box.parent is None or box is self.focus or self.leads_to_selection(box):
            return True
        wrapper = self.arranged.outer(box)
        outermost = self._outermost(box)
        # The branches beside the first failure open with it, for comparison.
        peers = [outermost] if is_wide(outermost.step) else outermost.step
        if self.failures and not self.selected and any(p.holds(self.failures[0]) for p in peers):
            return True
        caller = outermost.parent
        if caller is None or (
            box.type == "module" and caller.type == "tool" and only_child(caller)
        ):
            return True
        if is_wide(outermost.step) or box.type not in ("module", "llm"):
            return False
        if wrapper is not box:
            return only_child(caller) is outermost
        if caller.size > _MAX_OPEN_CALLS * 100 and only_child(caller) is not outermost:
            return False
        if self._repeats_caller(box, caller):
            return False
        alike = (sibling for sibling in caller.children() if sibling.type == box.type)
        is_one_of_few = next(islice(alike, _MAX_OPEN_CALLS, None), None) is None
        if box.type == "llm":
            return is_one_of_few
        between = takewhile(lambda outer: outer is not self.focus, outermost.ancestors())
        is_near = all(len(outer.step) == 1 and self._wraps(outer) for outer in between)
        return (is_near and is_one_of_few) or box.id in self.frames

    def _outermost(self, box: Box) -> Box:
        """What a flow lists for this box: the outermost of its wrappers, or else itself."""
        outermost = self.arranged.outer(box)
        while outermost.parent and self.arranged.is_line(outermost.parent):
            outermost = outermost.parent
        return outermost

    @staticmethod
    def _repeats_caller(box: Box, caller: Box) -> bool:
        """True for an undeclared node among several, whose prompt and tools its caller shows."""
        variant = getattr(box.row, "variant", "")
        return bool(variant) and variant == getattr(caller.row, "variant", "") and caller.size > 3

    def _wraps(self, box: Box) -> bool:
        """True where a level adds little: it has one step, or is its caller's only one."""
        is_only = box.parent is not None and len(box.parent.steps) == 1
        return len(box.steps) == 1 or is_only or box.id in self.frames

    def shows_inside(self, box: Box, *, is_wrapper: bool = False) -> bool:
        """A wrapper's card has no flow, so it leads to nothing but itself."""
        if box is self.selected:
            self.disclosure.make_room(_ROOM_FOR_SELECTION)
        is_small = len(self.tree.order) <= _SMALL_RUN
        if is_wrapper:
            return self.disclosure.shows(f"box-{box.id}", needed=box is self.selected)
        needed = box is self.focus or self.leads_to_selection(box) or box is self._first_card
        return self.disclosure.shows(
            f"box-{box.id}", is_small or self.starts_open(box), needed=needed
        )

    def unwrapped(self, box: Box, top: Box) -> tuple[list[Box], Box]:
        """The wrappers that take a line each, and the box that is drawn below them."""
        if box is top and (box.parent or self.is_rating):
            return [], box
        lines, inner = self.arranged.unwrapped(box)
        return lines, self.arranged.inner(inner)

    def wrapper_of(self, box: Box, top: Box) -> Box | None:
        """The node that is drawn as this call, unless the node is the view."""
        wrapper = self.arranged.outer(box)
        return None if wrapper in (box, top) or box is top else wrapper

    @cached_property
    def _first_card(self) -> Box:
        return self.unwrapped(self.focus, self.focus)[1]

    def folded(self, box: Box, sections: Sections) -> set[str]:
        """The parts of a card that are folded, so that its flow is in view."""
        is_sub_agent = (caller := self._outermost(box).parent) and caller.type == "tool"
        is_frame = box.id in self.frames
        agent = next((b for b in box.ancestors() if b.kind == "agent" or b.is_declared), None)
        is_turn = agent and agent.kind == "agent" and box.kind != "agent" and not box.is_declared
        # A turn of an agent's loop has the prompt and tools that the agent's card shows.
        if is_turn and box.steps and sections.observed and box is not self._first_card:
            return {"structure"} | long_parts(self.facts, box, sections) & {"input"}
        if self.is_rating and box is self.focus:
            return long_parts(self.facts, box, sections) - {"input"} if box.steps else set()
        if not (
            box.steps
            and (box is self._first_card or len(box.steps) > 3 or is_sub_agent or is_frame)
        ):
            return set()
        inner_frame = {"graph"} if is_frame and box is not self._first_card else set()
        return long_parts(self.facts, box, sections) | inner_frame
