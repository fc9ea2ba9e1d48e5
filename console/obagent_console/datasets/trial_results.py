"""The trials that were made on a dataset, and how each example went in them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from fastapi import HTTPException
from pydantic import ValidationError

from obagent_collector.store.reader import Reader
from obagent_console.datasets.records import read_records
from obagent_console.datasets.storage import Dataset
from obagent_console.trials import queries as trials
from obagent_console.trials.queries import ATTEMPTS, Attempt, PastTrial, Plan, read_attempts
from obagent_console.web.language import _
from obagent_evals.trials.results import (
    EXPECTED_SLOT,
    STATES,
    ExampleResult,
    Result,
    Scoreboard,
    label,
)


@dataclass(kw_only=True)
class AttemptDetails:
    """One side's attempt at an example, with what its run recorded."""

    result: Result
    example: dict[str, Any]
    output: Any
    error: str
    is_withheld: bool


def read_trials(reader: Reader, dataset: Dataset) -> list[PastTrial]:
    """The newest first. A file with the dataset's name counts as the dataset."""
    found = trials.read_trials(reader, dataset.module_key)
    return [one for one in found if one.plan.dataset and one.plan.dataset.name == dataset.name]


def read_mean(reader: Reader, trial: PastTrial) -> tuple[str, float | None]:
    """The candidate's first score, or else its success, without reading each attempt."""
    found = reader.query(
        f"""
        SELECT any(attempt) AS like_this, count() AS attempts
        FROM ({ATTEMPTS})
        WHERE JSONExtractString(attempt, 'side') = 'b'
        GROUP BY arrayMap(x -> JSONExtractRaw(attempt, x), ['status', 'ok', 'scores', 'unscored'])
        """,
        {"id": trial.trial_id},
    )
    kinds: list[tuple[Result, int]] = []
    for row in found:
        with suppress(ValidationError):
            result = Attempt.model_validate_json(row["like_this"]).result()
            kinds.append((replace(result, example_id=str(len(kinds))), row["attempts"]))
    board, name = (
        scoreboard([result for result, _attempts in kinds], trial.plan),
        measure(trial.plan),
    )
    means = [(one.means[name][1], n) for one, (_r, n) in zip(board.examples, kinds, strict=True)]
    known = [(mean, n) for mean, n in means if mean is not None]
    attempts = sum(n for _mean, n in known)
    return name, sum(mean * n for mean, n in known) / attempts if attempts else None


def read_standings(
    reader: Reader, trial: PastTrial, ids: Sequence[str]
) -> dict[str, ExampleResult]:
    """The candidate's alone, on these examples."""
    attempts = read_attempts(reader, trial.trial_id, ids) if ids else []
    board = scoreboard([one.result() for one in attempts if one.side == "b"], trial.plan)
    return {standing.example_id: standing for standing in board.examples}


def read_result(
    reader: Reader, trial: PastTrial, example_id: str
) -> tuple[ExampleResult, AttemptDetails] | None:
    """The candidate's, on one example."""
    attempts = [
        one for one in read_attempts(reader, trial.trial_id, [example_id]) if one.side == "b"
    ]
    if not attempts:
        return None
    [standing] = scoreboard([one.result() for one in attempts], trial.plan).examples
    assert standing.shown is not None
    [shown] = _details(reader, [one for one in attempts if one.repeat == standing.shown.repeat])
    return standing, shown


def measure(plan: Plan) -> str:
    """The score to show for a trial. Its own metric may be no score, such as latency."""
    names = [*map(label, plan.scorers), label(None)]
    return plan.metric if plan.metric in names else names[0]


def scoreboard(results: Sequence[Result], plan: Plan, scorers: Sequence[str] = ()) -> Scoreboard:
    lower_is_better = [
        name for name in plan.scorers if plan.lower_is_better and label(name) == plan.metric
    ]
    names = list(scorers or plan.scorers)
    deciding = None if plan.deciding is None else [one for one in plan.deciding if one in names]
    return Scoreboard(results, names, (deciding or None) if scorers else deciding, lower_is_better)


class TrialExamples:
    """A trial, example by example. With `against`, side A is the candidate of that other trial."""

    def __init__(self, reader: Reader, trial_id: str, against: str = "") -> None:
        self._reader = reader
        attempts = _attempts(reader, trial_id)
        self.plan = self.other_plan = attempts[0].plan
        self.only_in_other = self.other_inputs = 0
        scorers: list[str] = []
        if against:
            attempts, scorers = self._pair_with(
                [one for one in attempts if one.side == "b"], against
            )
        self._attempts = {one.key: one for one in attempts}
        self.board = scoreboard([one.result() for one in attempts], self.plan, scorers)
        self.standings = sorted(self.board.examples, key=lambda one: STATES.index(one.state))

    def shown(
        self, standings: Sequence[ExampleResult]
    ) -> list[tuple[AttemptDetails | None, AttemptDetails | None]]:
        pairs = [(next(iter(one.a), None), one.shown) for one in standings]
        keys = [(one.side, one.example_id, one.repeat) for pair in pairs for one in pair if one]
        shown = _details(self._reader, [self._attempts[key] for key in keys])
        return [(next(shown) if a else None, next(shown) if b else None) for a, b in pairs]

    def _pair_with(self, own: list[Attempt], against: str) -> tuple[list[Attempt], list[str]]:
        others = [one for one in _attempts(self._reader, against) if one.side == "b"]
        inputs = {one.example_id: one.input_id for one in own}
        common = [one for one in others if inputs.get(one.example_id) == one.input_id]
        if not common:
            raise HTTPException(400, _("The two trials have no example in common."))
        self.other_plan = common[0].plan
        self.only_in_other = len({one.example_id for one in others} - inputs.keys())
        self.other_inputs = len(
            {
                one.example_id
                for one in others
                if inputs.get(one.example_id, one.input_id) != one.input_id
            }
        )
        scorers = [name for name in self.plan.scorers if name in self.other_plan.scorers]
        return [*own, *(one.model_copy(update={"side": "a"}) for one in common)], scorers


def _attempts(reader: Reader, trial_id: str) -> list[Attempt]:
    if not (attempts := read_attempts(reader, trial_id)):
        raise HTTPException(404, _("No trial with this id has a result yet."))
    if not attempts[0].example_id:
        raise HTTPException(
            404,
            _("This trial was made by an earlier release, which recorded no results by example."),
        )
    return attempts


def _details(reader: Reader, attempts: Sequence[Attempt]) -> Iterator[AttemptDetails]:
    roots = [{"trace_id": one.trace_id, "inst_id": one.root_id} for one in attempts]
    lines = {line["inst_id"]: line for line in read_records(reader, roots)} if roots else {}
    for attempt in attempts:
        line = lines.get(attempt.root_id, {"slots": {}, "flaws": {}})
        slots = dict(line["slots"])
        if str(slots.get("objective")).startswith(f"Trial of {attempt.plan.module_key}:"):
            del slots["objective"]
        expected = {"expected": slots.pop(EXPECTED_SLOT)} if EXPECTED_SLOT in slots else {}
        yield AttemptDetails(
            result=attempt.result(),
            example={"slots": slots} | expected,
            output=line.get("output"),
            error=line.get("error", ""),
            is_withheld=line["flaws"].get("output") == "withheld",
        )
