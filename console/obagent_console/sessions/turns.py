"""A session's runs as turns: what each was given, its rounds, and what came out."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Final, NamedTuple

from obagent_collector.store.reader import Reader
from obagent_console.reads.rows import Instance, Run
from obagent_console.run.messages import Message, objects, text_at
from obagent_console.run.rounds import Round, RoundCutter
from obagent_console.run.sections import apply_view
from obagent_console.run.tree import Box, RunTree
from obagent_console.run_list.queries import Listed, read_totals
from obagent_console.sessions.queries import (
    read_anchored,
    read_instances,
    read_payloads,
    read_skeletons,
)
from obagent_semconv.messages import is_message_list
from obagent_semconv.payloads import MESSAGES_KEY, parse_ranges

TURNS_PER_PAGE: Final = 20

_MAX_PARTS: Final = 6
_RUNS_PER_READ: Final = 200
# They describe the run, and are not what it was asked.
_ABOUT_THE_RUN: Final = ("objective", "tags")


@dataclass(slots=True)
class Part:
    """A slot, or a field of an output. Of a list of messages, only the last is kept."""

    label: str
    value: Any
    renderer: str = "text"
    view: dict[str, Any] = field(default_factory=dict)
    last_number: int | None = None
    message: Message | None = None

    @property
    def is_brief(self) -> bool:
        """It fits on one line with its label."""
        return not isinstance(self.value, dict | list) and len(str(self.value)) <= 40


class Speech(NamedTuple):
    """One side of a turn. `module` is the root, or else the module that stands in for it."""

    module: Instance
    parts: list[Part]
    has_more: bool


@dataclass(slots=True, kw_only=True)
class Turn:
    """`rounds_before` counts the rounds of the session's earlier runs."""

    number: int
    run: Run
    resumes: bool
    paused_ms: float
    given: Speech | None
    result: Speech | None
    rounds: list[Round]
    rounds_before: int
    continues_round: bool

    @property
    def only_repeats_objective(self) -> bool:
        parts = self.given.parts if self.given else []
        said = [part.message.text if part.message else part.value for part in parts]
        return said == [self.run.objective]


def read_turns(
    reader: Reader, session_id: str, members: Sequence[Listed], start: int
) -> list[Turn]:
    """One page of turns, from the member with this index on."""
    earlier = members[:start]
    runs = read_totals(reader, members[max(start - 1, 0) : start + TURNS_PER_PAGE])
    previous = runs.pop(0) if earlier and runs and runs[0].run_id == earlier[-1].run_id else None
    trees = [RunTree(flat) for flat in read_skeletons(reader, runs)]
    speakers = {box.id for tree in trees for box in _speakers(tree) if box}
    contents = read_instances(reader, runs, speakers)
    rounds_before = _count_rounds(reader, session_id, earlier)

    turns = []
    for number, tree in enumerate(trees, start + 1):
        run, cutter = tree.flat.run, RoundCutter(tree)
        root, first, last, waiting = (
            contents.get((run.run_id, box.id)) if box else None for box in _speakers(tree)
        )
        resumes = previous is not None and previous.status == "paused"
        paused_at = previous.ended_at if previous and resumes else None
        has_prelude = any(cutter.round_of(box) == 0 and not box.steps for box in tree.order)
        turns.append(
            Turn(
                number=number,
                run=run,
                resumes=resumes,
                paused_ms=(run.started_at - (paused_at or run.started_at)).total_seconds() * 1000,
                given=_given(root) or _given(first),
                result=_result(waiting) or _result(root) or _result(last),
                rounds=cutter.found.rounds,
                rounds_before=rounds_before,
                continues_round=resumes and rounds_before > 0 and has_prelude,
            )
        )
        rounds_before += len(cutter.found.rounds)
        previous = run
    _join_messages(reader, turns)
    return turns


def _speakers(tree: RunTree) -> tuple[Box, Box | None, Box | None, Box | None]:
    """The root; its first and last callee, unless in a fan-out; and the module that paused it."""
    steps = [step for step in tree.root.steps if step[0].type == "module"]
    first, last = (steps[0], steps[-1]) if steps else ([], [])
    paused = [box for box in tree.order if box.type == "module" and box.status == "paused"]
    return (
        tree.root,
        first[0] if len(first) == 1 else None,
        last[0] if len(last) == 1 else None,
        paused[-1] if paused and tree.root.status == "paused" else None,
    )


def _count_rounds(reader: Reader, session_id: str, members: Sequence[Listed]) -> int:
    anchored_ids = read_anchored(reader, session_id) if members else set()
    anchored = [member for member in members if member.run_id in anchored_ids]
    return sum(
        len(RoundCutter(RunTree(flat)).found.rounds)
        for at in range(0, len(anchored), _RUNS_PER_READ)
        for flat in read_skeletons(reader, read_totals(reader, anchored[at : at + _RUNS_PER_READ]))
    )


def _given(module: Instance | None) -> Speech | None:
    slots = objects(module.slots) if module else []
    parts = [
        Part(text_at(slot, "name") or text_at(slot, "key"), slot.get("value"))
        for slot in slots
        if text_at(slot, "key") not in _ABOUT_THE_RUN
    ]
    return _speech(module, parts)


def _result(module: Instance | None) -> Speech | None:
    if module is None:
        return None
    output = apply_view(module.output, module.view)
    parts = [Part("", output.summary)]
    parts += [Part(f.name, f.value, f.renderer, f.view) for f in output.fields if not f.is_absent]
    if isinstance(output.rest, dict) and MESSAGES_KEY not in output.rest:
        parts += [Part(key, value) for key, value in output.rest.items()]
    else:
        parts.append(Part("", output.rest))
    return _speech(module, parts)


def _speech(module: Instance | None, parts: list[Part]) -> Speech | None:
    filled = [part for part in parts if part.value not in (None, "", [], {})]
    if module is None or not filled:
        return None
    for part in filled:
        part.last_number = _last_number(part.value)
        if is_message_list(part.value):
            part.message = Message(part.value[-1])
    return Speech(module, filled[:_MAX_PARTS], has_more=len(filled) > _MAX_PARTS)


def _last_number(value: Any) -> int | None:
    ranges = value.get(MESSAGES_KEY) if isinstance(value, dict) else None
    try:
        return parse_ranges(ranges)[-1][-1] if isinstance(ranges, str) else None
    except (ValueError, IndexError):
        return None


def _join_messages(reader: Reader, turns: list[Turn]) -> None:
    wanted = [
        (part, (turn.run.run_id, speech.module.payload_scope, part.last_number))
        for turn in turns
        for speech in (turn.given, turn.result)
        if speech
        for part in speech.parts
        if part.last_number is not None
    ]
    payloads = read_payloads(reader, [turn.run for turn in turns], {key[2] for _, key in wanted})
    for part, key in wanted:
        if row := payloads.get(key):
            part.message = Message(row.payload, key[2], row.cut, row.masked)
        else:
            part.message = Message(None, key[2])
