"""A session's runs as turns: what each was given, its rounds, and what came out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Final

from obagent_collector.store.reader import Reader
from obagent_console.reads.rows import FlatRun, FlowNode, Instance, Run
from obagent_console.run.exchange import Exchange, Side, find_sources
from obagent_console.run.facts import RunFacts
from obagent_console.run.messages import objects, text_at
from obagent_console.run.rounds import Round, RoundCutter
from obagent_console.run.tree import RunTree
from obagent_console.run_list.queries import Listed, read_totals
from obagent_console.sessions.queries import (
    read_anchored,
    read_calls,
    read_instances,
    read_outlines,
    read_payloads,
)
from obagent_semconv.payloads import MESSAGES_KEY, parse_ranges

TURNS_PER_PAGE: Final = 20

_RUNS_PER_READ: Final = 200
# A model call's question is looked for among this many of its last messages.
_LAST_MESSAGES: Final = 8


@dataclass(slots=True, kw_only=True)
class Turn:
    """`rounds_before` counts the rounds of the session's earlier runs."""

    number: int
    run: Run
    resumes: bool
    paused_ms: float
    given: Side | None
    result: Side | None
    rounds: list[Round]
    rounds_before: int
    continues_round: bool

    @property
    def objective(self) -> str:
        """Empty where it is only the question again, or the beginning of it."""
        asked = " ".join(self.given.text.split()) if self.given else ""
        is_repeated = asked.startswith(" ".join(self.run.objective.rstrip("…").split()))
        return "" if is_repeated else self.run.objective


def read_turns(
    reader: Reader, session_id: str, members: Sequence[Listed], start: int
) -> list[Turn]:
    """One page of turns, from the member with this index on."""
    earlier = members[:start]
    runs = read_totals(reader, members[max(start - 1, 0) : start + TURNS_PER_PAGE])
    previous = runs.pop(0) if earlier and runs and runs[0].run_id == earlier[-1].run_id else None
    trees = [RunTree(flat) for flat in _with_contents(reader, read_outlines(reader, runs))]
    rounds_before = _count_rounds(reader, session_id, earlier)

    turns = []
    for number, tree in enumerate(trees, start + 1):
        run, cutter = tree.flat.run, RoundCutter(tree)
        exchange = Exchange(RunFacts(tree))
        resumes = previous is not None and previous.status == "paused"
        paused_at = previous.ended_at if previous and resumes else None
        has_prelude = any(cutter.round_of(box) == 0 and not box.steps for box in tree.order)
        turns.append(
            Turn(
                number=number,
                run=run,
                resumes=resumes,
                paused_ms=(run.started_at - (paused_at or run.started_at)).total_seconds() * 1000,
                given=exchange.question,
                result=exchange.answer,
                rounds=cutter.found.rounds,
                rounds_before=rounds_before,
                continues_round=resumes and rounds_before > 0 and has_prelude,
            )
        )
        rounds_before += len(cutter.found.rounds)
        previous = run
    return turns


def _count_rounds(reader: Reader, session_id: str, members: Sequence[Listed]) -> int:
    anchored_ids = read_anchored(reader, session_id) if members else set()
    anchored = [member for member in members if member.run_id in anchored_ids]
    return sum(
        len(RoundCutter(RunTree(flat)).found.rounds)
        for at in range(0, len(anchored), _RUNS_PER_READ)
        for flat in read_outlines(reader, read_totals(reader, anchored[at : at + _RUNS_PER_READ]))
    )


def _with_contents(reader: Reader, outlines: list[FlatRun]) -> list[FlatRun]:
    """With only the content that a question or an answer can be in, however large the runs are."""
    runs = [flat.run for flat in outlines]
    ids = {box.id for flat in outlines for box in find_sources(RunTree(flat)).boxes()}
    instances, calls = read_instances(reader, runs, ids), read_calls(reader, runs, ids)
    rows: list[Instance | FlowNode] = [*instances.values(), *calls.values()]
    wanted = {(row.payload_scope, number) for row in rows for number in _last_numbers(row)}
    payloads = read_payloads(reader, runs, wanted)
    return [
        replace(
            flat,
            instances=[instances.get((run.run_id, row.inst_id), row) for row in flat.instances],
            flow_nodes=[calls.get((run.run_id, row.node_id), row) for row in flat.flow_nodes],
            payloads=payloads[run.run_id],
        )
        for run, flat in zip(runs, outlines, strict=True)
    ]


def _last_numbers(row: Instance | FlowNode) -> Iterator[int]:
    if isinstance(row, FlowNode):
        yield from _tail(row.input_ranges, _LAST_MESSAGES)
        return
    fields = row.output.values() if isinstance(row.output, dict) else ()
    for value in (row.output, *fields, *(slot.get("value") for slot in objects(row.slots))):
        yield from _tail(text_at(value, MESSAGES_KEY), 1)


def _tail(ranges: str, count: int) -> list[int]:
    try:
        parts = parse_ranges(ranges)
    except ValueError:
        return []
    return list(islice((number for part in reversed(parts) for number in reversed(part)), count))
