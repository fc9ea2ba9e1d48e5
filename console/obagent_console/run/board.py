"""One view of a run: the round, the module in focus, the selection, and what starts out open."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import cached_property
from itertools import takewhile
from typing import Any, Final, Literal

from pydantic import BaseModel, Field

from obagent_console.reads.rows import FlowNode, Instance
from obagent_console.run.annotations import BoxAnnotations
from obagent_console.run.disclosure import Disclosure, Window
from obagent_console.run.loading import LoadedRun
from obagent_console.run.outline import outline
from obagent_console.run.painting import Painter
from obagent_console.run.previews import preview, tool_result
from obagent_console.run.rounds import Round
from obagent_console.run.search import Hit, search
from obagent_console.run.sections import Sections, sections_of
from obagent_console.run.structure import Structure, observed_structure
from obagent_console.run.timeline import Timeline
from obagent_console.run.tree import Box, RunTree
from obagent_console.web.urls import run_url

# A call that lies deeper below the focus opens as a view of its own.
MAX_NESTING: Final = 5
# A wider fan-out is a grid of tiles, of which an open one takes a whole row.
MAX_SIDE_BY_SIDE: Final = 4
_MAX_OPEN_CALLS: Final = 8
# In a run this small, closed boxes come with the page, so that they open at once.
_SMALL_RUN: Final = 60
_ROOM_FOR_SELECTION: Final = 2_000
_MAX_TRAIL: Final = 5
_MAX_LISTED_FAILURES: Final = 500
_ROUNDS_AROUND: Final = 4


class Address(BaseModel):
    """The query of a run's page. `at` and `select` are span ids."""

    round: int | None = None
    view: Literal["board", "timeline"] = "board"
    at: str = ""
    select: str = ""
    q: str = Field(default="", max_length=500)
    lang: str = ""
    # The name of the score that is being given, and the version that rating keeps to.
    rate: str = Field(default="", max_length=200)
    version: str = ""


class Board:
    def __init__(self, loaded: LoadedRun, address: Address, parts: Disclosure) -> None:
        self.run = loaded.run
        self.revision = loaded.revision
        self.rounds = loaded.cutter.found
        self.facts = loaded.facts
        self.parts = parts
        self.paint = Painter(parts, self.facts)
        self.is_file = parts.everything
        self.view = address.view
        self.query = address.q.strip()
        self._language = address.lang
        self.rate, self.version = address.rate.strip(), address.version
        self.annotations = BoxAnnotations(loaded.tree)

        self.round = address.round
        flat, self.frames = loaded.part(self.round)
        self.tree = loaded.tree if self.round is None else RunTree(flat)
        target = loaded.tree.boxes.get(address.select)
        if target and target.id not in self.tree.boxes:
            self.round = loaded.cutter.round_of(target) or None
            flat, self.frames = loaded.part(self.round)
            self.tree = loaded.tree if self.round is None else RunTree(flat)
        self.selected = self.tree.boxes.get(address.select)
        self.focus = self._focus(self.tree.boxes.get(address.at, self.tree.root))
        self.failures = self.tree.failures()
        self._tops = [self.focus]

    def _focus(self, wanted: Box) -> Box:
        """The one asked for, unless the selection could not be drawn inside it."""
        selected = self.selected
        if selected is None or selected.parent is None:
            return selected or wanted
        focus = wanted if wanted.holds(selected) else self.tree.root
        return selected.parent if selected.depth - focus.depth > MAX_NESTING else focus

    @property
    def title(self) -> str:
        return self.run.objective or self.tree.root.title or self.run.run_id

    @property
    def elapsed_ms(self) -> float | None:
        if self.run.status != "running":
            return self.run.duration_ms
        return max((datetime.now(UTC) - self.run.started_at) / timedelta(milliseconds=1), 0)

    def round_url(self, number: int | None) -> str:
        return self.url(round=number, at=None, select=None)

    def url(self, **changes: object) -> str:
        query = {
            "round": self.round,
            "view": None if self.view == "board" else self.view,
            "at": self.focus.id if self.focus.parent else None,
            "select": self.selected.id if self.selected else None,
            "q": self.query,
            "lang": self._language,
            "rate": self.rate,
            "version": self.version,
        }
        return run_url(self.run.run_id, **(query | changes))

    def link(self, box: Box) -> str:
        return f"#box-{box.id}" if self.is_file else self.url(select=box.id, view=None)

    def tops(self) -> Iterator[Box]:
        """The focus. In a file, also each call that was too deep to draw in place."""
        yield from self._tops

    def is_too_deep(self, box: Box, top: Box) -> bool:
        too_deep = box.depth - top.depth > MAX_NESTING
        if too_deep and self.is_file:
            self._tops.append(box)
        return too_deep

    def trail(self) -> list[Box | None]:
        """From the root to the caller of the focus. None stands for those left out."""
        boxes: list[Box | None] = [*reversed(list(self.focus.ancestors()))]
        return boxes if len(boxes) <= _MAX_TRAIL else [boxes[0], None, *boxes[2 - _MAX_TRAIL :]]

    def _leads_to_selection(self, box: Box) -> bool:
        return self.selected is not None and box.holds(self.selected)

    def starts_open(self, box: Box) -> bool:
        if box.parent is None or box is self.focus or self._leads_to_selection(box):
            return True
        # What stands beside the first failure opens with it, to compare.
        peers = [box] if self.is_wide(box.step) else box.step
        if self.failures and not self.selected and any(p.holds(self.failures[0]) for p in peers):
            return True
        if len(box.step) > MAX_SIDE_BY_SIDE or box.type not in ("module", "llm"):
            return False
        if box.parent.size > _MAX_OPEN_CALLS * 100 or self._repeats_caller(box, box.parent):
            return False
        alike = sum(sibling.type == box.type for sibling in box.parent.children())
        if box.type == "llm":
            return alike <= _MAX_OPEN_CALLS
        between = takewhile(lambda caller: caller is not self.focus, box.ancestors())
        is_near = all(len(caller.step) == 1 and self._wraps(caller) for caller in between)
        return is_near and alike <= _MAX_OPEN_CALLS

    @staticmethod
    def _repeats_caller(box: Box, caller: Box) -> bool:
        """True for an undeclared node among several, whose prompt and tools its caller shows."""
        variant = getattr(box.row, "variant", "")
        return bool(variant) and variant == getattr(caller.row, "variant", "") and caller.size > 3

    @staticmethod
    def _wraps(box: Box) -> bool:
        """True where a level adds little: it has one step, or is its caller's only one."""
        return len(box.steps) == 1 or (box.parent is not None and len(box.parent.steps) == 1)

    def shows_inside(self, box: Box) -> bool:
        if box is self.selected:
            self.parts.make_room(_ROOM_FOR_SELECTION)
        wanted = self.starts_open(box) or len(self.tree.order) <= _SMALL_RUN
        needed = box is self.focus or self._leads_to_selection(box)
        return self.parts.shows(f"box-{box.id}", wanted, needed=needed)

    def steps(self, box: Box) -> Iterator[Window]:
        needed = [c.step_number for c in box.children() if self._leads_to_selection(c)]
        return self.parts.windows(f"{box.id}.flow", box.steps, 50, [0, *needed])

    def branches(self, step: list[Box]) -> Iterator[Window]:
        needed = [index for index, box in enumerate(step) if self._leads_to_selection(box)]
        return self.parts.windows(f"{step[0].id}.branches", step, 48, needed)

    @staticmethod
    def is_wide(step: list[Box]) -> bool:
        return len(step) > MAX_SIDE_BY_SIDE

    @staticmethod
    def tally(step: list[Box]) -> list[tuple[str, int]]:
        """How the branches of a fan-out stand, unless all went well."""
        counts = Counter(box.status for box in step)
        return [] if set(counts) == {"success"} else sorted(counts.items())

    def outline(self) -> Iterator[Window]:
        entries = outline(self.tree, self.selected or self.focus, everything=self.is_file)
        return self._around_selection("outline", entries, [entry.box for entry in entries])

    @property
    def outline_depth(self) -> int:
        """The depth that is not indented. Far down, it keeps the levels around the focus apart."""
        return max(self.focus.depth - 3, 0)

    def timeline_rows(self) -> Iterator[Window]:
        boxes = self.tree.order[self.focus.place : self.focus.place + self.focus.size]
        return self._around_selection("timeline", boxes, boxes)

    def _around_selection(self, key: str, rows: list[Any], boxes: list[Box]) -> Iterator[Window]:
        here = self.selected or self.focus
        needed = [0, *(index for index, box in enumerate(boxes) if box is here)]
        return self.parts.windows(key, rows, 150, needed)

    @cached_property
    def timeline(self) -> Timeline:
        boxes = self.tree.order[self.focus.place : self.focus.place + self.focus.size]
        return Timeline(boxes, self.frames)

    @cached_property
    def hits(self) -> list[Hit]:
        return search(self.facts, self.tree, self.query)

    def failure_ids(self) -> str:
        return " ".join(box.id for box in self.failures[:_MAX_LISTED_FAILURES])

    def cause_of(self, box: Box) -> Box | None:
        """The first failure within a box, other than its own."""
        return next(
            (other for other in self.failures if other is not box and box.holds(other)), None
        )

    def fatal_failure(self) -> Box:
        """Where the error that ended the run was raised. Earlier ones may have been handled."""
        box = self.facts.tree.root
        while box.steps and (inner := next((b for b in box.steps[-1] if b.has_failed), None)):
            box = inner
        return box

    def first_alert(self) -> Box:
        return next((b for b in self.facts.tree.order if b.type == "alert"), self.tree.root)

    def alerts_within(self, box: Box) -> int:
        places = self._alert_places
        return bisect_left(places, box.place + box.size) - bisect_left(places, box.place + 1)

    @cached_property
    def _alert_places(self) -> list[int]:
        return [box.place for box in self.tree.order if box.type == "alert"]

    def halt(self) -> Box | None:
        alerts = (alert for alert in self.facts.tree.flat.alerts if alert.halt)
        return next((self.facts.tree.boxes[alert.alert_id] for alert in alerts), None)

    def pause(self) -> Box | None:
        """The innermost box that waits for a person."""
        paused = (box for box in self.facts.tree.order if box.status == "paused")
        return max(paused, key=lambda box: box.depth, default=None)

    def round_begun_by(self, box: Box) -> int | None:
        return self._rounds_by_anchor.get(box.id)

    @cached_property
    def _rounds_by_anchor(self) -> dict[str, int]:
        return {found.anchor_inst_id: found.number for found in self.rounds.rounds}

    def round_choices(self) -> list[Round | None]:
        """The first, the last and those near the chosen one. None stands for those left out."""
        rounds = self.rounds.rounds
        centre = min(max(self.round or 1, _ROUNDS_AROUND), len(rounds) - _ROUNDS_AROUND + 1)
        choices: list[Round | None] = []
        for choice in rounds:
            if choice.number in (1, len(rounds)) or abs(choice.number - centre) <= _ROUNDS_AROUND:
                choices.append(choice)
            elif choices[-1] is not None:
                choices.append(None)
        return choices

    def sections(self, box: Box) -> Sections:
        assert isinstance(box.row, Instance)
        # The graph shows the path of the whole instance, of which a round may hold a part.
        return sections_of(self.facts, self.facts.tree.boxes.get(box.id, box), box.row)

    def observed(self, call: FlowNode) -> Structure:
        return observed_structure(self.facts, call)

    @staticmethod
    def only_repeats_error(row: Instance) -> bool:
        """True for the output that the SDK gives a module which raised before it had one."""
        repeats = (row.error, f"{row.error_type.rpartition('.')[2]}: {row.error}")
        return bool(row.error) and any(row.output == {"error": text} for text in repeats)

    result = staticmethod(tool_result)

    def preview(self, box: Box) -> str:
        return preview(self.facts, box)
