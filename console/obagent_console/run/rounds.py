"""Cuts a run into rounds. Round K lasts from the anchor's K-th start to just before its next."""

import difflib
from bisect import bisect_right
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Final

from obagent_console.reads.rows import FlatRun, Instance
from obagent_console.run.tree import Box, RunTree

_MAX_NEAR_MATCHES: Final = 5


@dataclass(slots=True, kw_only=True)
class Round:
    number: int
    anchor_inst_id: str
    started_at: datetime
    failures: int = 0


@dataclass(slots=True, kw_only=True)
class Rounds:
    """`near_matches` are local names, given when an anchor is declared and never ran."""

    anchor: str
    rounds: list[Round] = field(default_factory=list)
    near_matches: list[str] = field(default_factory=list)


class RoundCutter:
    def __init__(self, tree: RunTree) -> None:
        self._tree = tree
        self.found = Rounds(anchor=tree.flat.run.round_anchor)
        # The first and last round of each box. Round 0 is what came before the first anchor.
        self._spans: dict[Box, tuple[int, int]] = {}
        if self.found.anchor:
            self._find_rounds()

    def cut(self, number: int) -> tuple[FlatRun, set[str]]:
        """The rows of one round, and the ids of its frames: modules that reach beyond it."""
        inside = {box.id: span for box, span in self._spans.items() if span[0] <= number <= span[1]}
        flat = self._tree.flat
        instances = [row for row in flat.instances if row.inst_id in inside]
        versions = {(row.module_key, row.fingerprint) for row in instances}
        part = replace(
            flat,
            instances=instances,
            definitions=[d for d in flat.definitions if (d.module_key, d.fingerprint) in versions],
            flow_nodes=[row for row in flat.flow_nodes if row.node_id in inside],
            alerts=[row for row in flat.alerts if row.alert_id in inside],
            context_spans=[row for row in flat.context_spans if row.span_id in inside],
        )
        frames = {row.inst_id for row in instances if len(set(inside[row.inst_id])) > 1}
        return part, frames

    def round_of(self, box: Box) -> int:
        """The round in which a box of the whole run started, or 0 for none."""
        return self._spans.get(box, (0, 0))[0]

    def round_within(self, box: Box) -> int:
        """The one round that holds all of a box of the whole run, or 0 for none."""
        first, last = self._spans.get(box, (0, 0))
        return first if first == last else 0

    def _find_rounds(self) -> None:
        run, anchor = self._tree.flat.run, self.found.anchor
        names = {
            box: run.local_name(box.row.module_key)
            for box in self._tree.order[1:]
            if isinstance(box.row, Instance) and not box.is_placeholder
        }
        anchors = [
            box
            for box, name in names.items()
            if anchor in (name, f"{run.project}.{run.agent}.{name}")
        ] or [box for box, name in names.items() if name.endswith(f".{anchor}")]
        if not anchors:
            self.found.near_matches = _near_matches(anchor, sorted(set(names.values())))
            return

        # What started together with the anchor is in its round, and begins no other.
        openers = {id(box.step): box for box in reversed(anchors)}.values()
        starts = sorted(
            (min(peer.started_at for peer in box.step), box.step[0].position, box.id)
            for box in openers
        )
        self.found.rounds = [
            Round(number=number, anchor_inst_id=inst_id, started_at=started_at)
            for number, (started_at, _, inst_id) in enumerate(starts, 1)
        ]
        self._place_boxes([start[:2] for start in starts])
        for box in self._tree.failures():
            if number := self._spans[box][0 if box.type != "module" else 1]:
                self.found.rounds[number - 1].failures += 1

    def _place_boxes(self, starts: list[tuple[datetime, int]]) -> None:
        """Equal times, as a coarse clock gives, are told apart by the order of the flow."""
        for box in reversed(self._tree.order):
            first = last = bisect_right(starts, (box.started_at, box.position))
            if box.type == "module" and box.duration_ms is not None:
                ended_at = box.started_at + timedelta(milliseconds=box.duration_ms)
                last = max(first, bisect_right(starts, (ended_at - timedelta.resolution, -1)))
            elif box.type == "module" and not box.is_placeholder:
                last = len(starts)
            for child in box.children():
                first, last = min(first, self._spans[child][0]), max(last, self._spans[child][1])
            self._spans[box] = first, last


def _near_matches(anchor: str, names: list[str]) -> list[str]:
    wanted = anchor.casefold()[:200]

    def likeness(name: str) -> float:
        forms = (name.casefold()[:200], name.rpartition(".")[2].casefold()[:200])
        ratio = max(difflib.SequenceMatcher(None, wanted, form).ratio() for form in forms)
        return max(ratio, 0.6) if wanted in forms[0] else ratio

    scored = sorted(((likeness(name), name) for name in names), key=lambda pair: -pair[0])
    return [name for score, name in scored[:_MAX_NEAR_MATCHES] if score >= 0.6]
