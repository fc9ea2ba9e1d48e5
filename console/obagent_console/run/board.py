"""One view of a run: the round, the module in focus, the selection, and what is open at first."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any, Final, Literal

from pydantic import BaseModel, Field

from obagent_console.reads.rows import FlowNode, Instance
from obagent_console.run import copying
from obagent_console.run.annotations import BoxAnnotations
from obagent_console.run.arrangement import Arrangement
from obagent_console.run.conversation import Conversation
from obagent_console.run.disclosure import Disclosure, Window
from obagent_console.run.loading import LoadedRun
from obagent_console.run.opening import Opening, is_wide
from obagent_console.run.outline import outline
from obagent_console.run.previews import line_of, preview, tool_result
from obagent_console.run.rounds import Round
from obagent_console.run.search import Hit, Search
from obagent_console.run.sections import Sections, sections_of
from obagent_console.run.structure import Structure, observed_structure
from obagent_console.run.timeline import Timeline
from obagent_console.run.tree import Box, RunTree
from obagent_console.run.values import ValueRenderer
from obagent_console.web.urls import run_url

# A call that lies deeper below the focus opens as a view of its own.
MAX_NESTING: Final = 5
_MAX_TRAIL: Final = 5
_MAX_LISTED_FAILURES: Final = 500
_ROUNDS_AROUND: Final = 4


class BoardQuery(BaseModel):
    """The query of a run's page. `at` and `select` are span ids."""

    round: int | None = None
    view: Literal["board", "conversation", "timeline"] = "board"
    at: str = ""
    select: str = ""
    q: str = Field(default="", max_length=500)
    lang: str = ""
    # The name of the score that is being given, and the version that rating keeps to.
    rate: str = Field(default="", max_length=200)
    version: str = ""


class Board:
    def __init__(self, loaded: LoadedRun, wanted: BoardQuery, disclosure: Disclosure) -> None:
        self.run = loaded.run
        self.revision = loaded.revision
        self.rounds = loaded.cutter.found
        self.facts = loaded.facts
        self.exchange = loaded.exchange
        self._cutter = loaded.cutter
        self.disclosure = disclosure
        self.render = ValueRenderer(disclosure, self.facts)
        self.is_file = disclosure.everything
        self.view = wanted.view
        self.query = wanted.q.strip()
        self._language = wanted.lang
        self.rate, self.version = wanted.rate.strip(), wanted.version
        self.annotations = BoxAnnotations(loaded.tree)

        self.round = wanted.round
        flat, self.frames = loaded.part(self.round)
        self.tree = loaded.tree if self.round is None else RunTree(flat)
        target = loaded.tree.boxes.get(wanted.select)
        if target and target.id not in self.tree.boxes:
            self.round = loaded.cutter.round_of(target) or None
            flat, self.frames = loaded.part(self.round)
            self.tree = loaded.tree if self.round is None else RunTree(flat)
        self.arranged = Arrangement(self.facts, self.tree, self.frames, self.annotations.on)
        self.selected = self.tree.boxes.get(wanted.select)
        self.focus = self._focus(self.tree.boxes.get(wanted.at, self.tree.root))
        self.failures = self.tree.failures()
        self.opening = Opening(
            facts=self.facts,
            tree=self.tree,
            frames=self.frames,
            arranged=self.arranged,
            disclosure=disclosure,
            focus=self.focus,
            selected=self.selected,
            failures=self.failures,
            is_rating=bool(self.rate),
        )
        self._tops = [self.focus]
        self._search = Search(self.facts, self.query)
        if self.query and self.selected:
            scope = getattr(self.selected.row, "payload_scope", "")
            disclosure.reveal_matches(
                f"{self.selected.id}.", lambda value: self._search.holds(value, scope)
            )

    def _focus(self, wanted: Box) -> Box:
        """The one asked for, unless the selection could not be drawn inside it."""
        selected = self.selected
        if selected is None or selected.parent is None:
            return selected or wanted
        focus = wanted if wanted.holds(selected) else self.tree.root
        is_too_deep = self.arranged.level(selected) - self.arranged.level(focus) > MAX_NESTING
        return (self.arranged.outer(selected).parent or focus) if is_too_deep else focus

    @property
    def title(self) -> str:
        return self.exchange.title or self.tree.root.title or self.run.run_id

    @property
    def elapsed_ms(self) -> float | None:
        if self.run.status != "running":
            return self.run.duration_ms
        return max((datetime.now(UTC) - self.run.started_at) / timedelta(milliseconds=1), 0)

    def round_url(self, number: int | None) -> str:
        return self.url(round=number, at=None, select=None)

    def kept_across_rounds(self) -> dict[str, str]:
        query = {
            "view": "" if self.view == "board" else self.view,
            "q": self.query,
            "lang": self._language,
            "rate": self.rate,
            "version": self.version,
        }
        return {name: value for name, value in query.items() if value}

    def url(self, **changes: object) -> str:
        location = {
            "round": self.round,
            "at": self.focus.id if self.focus.parent else None,
            "select": self.selected.id if self.selected else None,
        }
        return run_url(self.run.run_id, **(location | self.kept_across_rounds() | changes))

    def link(self, box: Box) -> str:
        return f"#box-{box.id}" if self.is_file else self.url(select=box.id, view=None)

    def tops(self) -> Iterator[Box]:
        """The focus. In a file, also each call that was too deep to draw in place."""
        yield from self._tops

    def is_too_deep(self, box: Box, top: Box) -> bool:
        too_deep = self.arranged.level(box) - self.arranged.level(top) > MAX_NESTING
        if too_deep and self.is_file:
            self._tops.append(box)
        return too_deep

    def trail(self) -> list[Box | None]:
        """From the root to the caller of the focus. None stands for those left out."""
        boxes: list[Box | None] = [*reversed(list(self.focus.ancestors()))]
        return boxes if len(boxes) <= _MAX_TRAIL else [boxes[0], None, *boxes[2 - _MAX_TRAIL :]]

    def steps(self, box: Box) -> Iterator[Window]:
        steps, leads = self.arranged.steps(box), self.opening.leads_to_selection
        needed = [index for index, step in enumerate(steps) if any(map(leads, step))]
        return self.disclosure.windows(f"{box.id}.flow", steps, 50, [0, *needed])

    def branches(self, step: list[Box]) -> Iterator[Window]:
        needed = [index for index, box in enumerate(step) if self.opening.leads_to_selection(box)]
        return self.disclosure.windows(f"{step[0].id}.branches", step, 48, needed)

    is_wide = staticmethod(is_wide)

    @staticmethod
    def tally(step: list[Box]) -> list[tuple[str, int]]:
        """The branches of a fan-out by status. Empty if all succeeded."""
        counts = Counter(box.status for box in step)
        return [] if set(counts) == {"success"} else sorted(counts.items())

    def outline(self) -> Iterator[Window]:
        here = self.selected or self.focus
        entries = outline(self.tree, self.arranged, here, everything=self.is_file)
        return self._around_selection("outline", entries, [entry.box for entry in entries])

    @property
    def outline_depth(self) -> int:
        """The depth that is not indented. Far down, it keeps the levels around the focus apart."""
        return max(self.arranged.depth(self.focus) - 3, 0)

    def timeline_rows(self) -> Iterator[Window]:
        boxes = self.tree.subtree(self.focus)
        return self._around_selection("timeline", boxes, boxes)

    def _around_selection(self, key: str, rows: list[Any], boxes: list[Box]) -> Iterator[Window]:
        here = self.selected or self.focus
        needed = [
            0,
            *(index for index, box in enumerate(boxes) if box in (here, self.arranged.inner(here))),
        ]
        return self.disclosure.windows(key, rows, 150, needed)

    @cached_property
    def timeline(self) -> Timeline:
        boxes = self.tree.subtree(self.focus)
        return Timeline(boxes, self.frames, self.tree.flat.heard_at)

    @cached_property
    def hits(self) -> list[Hit]:
        """A node that is drawn as its call repeats what the call holds."""
        hits = self._search.hits(self.tree, self.frames)
        found = {hit.box for hit in hits}
        inner = self.arranged.inner
        return [hit for hit in hits if inner(hit.box) is hit.box or inner(hit.box) not in found]

    def round_of(self, box: Box) -> int:
        """For a box of the whole run that lies within one round. Otherwise 0."""
        return self._cutter.round_within(box) if self.round is None else 0

    def run_in_view(self, runs: list[Box]) -> Box | None:
        """The first of a graph node's instances that the chosen round has."""
        return next((box for box in runs if box.id in self.tree.boxes), None)

    @cached_property
    def conversation(self) -> Conversation:
        return Conversation(self.facts, self.tree, self.focus, self.selected, self.disclosure)

    def request(self, call: FlowNode) -> copying.Pieces:
        return copying.request(self.facts, call)

    def line_of(self, value: Any, scope: str = "") -> str:
        return line_of(self.facts, scope, value)

    def failure_ids(self) -> str:
        return " ".join(box.id for box in self.failures[:_MAX_LISTED_FAILURES])

    def cause_of(self, box: Box) -> Box | None:
        """The first failure within a box, other than its own."""
        after = bisect_right(self.failures, box.position, key=lambda other: other.position)
        return next(filter(box.holds, self.failures[after : after + 1]), None)

    def did_not_work(self) -> Box | None:
        """The first module that ended with no error but set `ok=False`."""
        modules = (box for box in self.facts.tree.order if box.type == "module" and box.has_failed)
        return next((box for box in modules if getattr(box.row, "status", "") == "success"), None)

    def first_alert(self) -> Box:
        return next((b for b in self.facts.tree.order if b.type == "alert"), self.tree.root)

    def alerts_within(self, box: Box) -> int:
        positions = self._alert_positions
        return bisect_left(positions, box.position + box.size) - bisect_left(
            positions, box.position + 1
        )

    @cached_property
    def _alert_positions(self) -> list[int]:
        return [box.position for box in self.tree.order if box.type == "alert"]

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
