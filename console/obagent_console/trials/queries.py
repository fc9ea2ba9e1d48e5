"""Reads a trial: the attempts that it has finished, how each went, and their scores."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Final, Literal

from pydantic import BaseModel, ConfigDict, FiniteFloat, ValidationError

from obagent_collector.store.chunking import chunks
from obagent_collector.store.reader import IN_TRACES, Reader
from obagent_console.modules.instances import Outcome, select_outcomes
from obagent_console.modules.queries import FIGURES, VERSION, Version
from obagent_console.reads.filters import Conditions
from obagent_console.reads.rows import as_rows
from obagent_console.scores.definitions import Definitions
from obagent_console.scores.queries import read_instance_scores
from obagent_evals.trials.results import Result, Side
from obagent_semconv import attributes as oa

MAX_LISTED: Final = 200
# The most attempts that a trial makes, counting both sides.
_MAX_RUNS: Final = 200_000
_OF_TRIAL: Final = "SELECT trace_id FROM oa_run_index WHERE trial_id = {id:String}"
ATTEMPTS: Final = f"""
    SELECT JSONExtractString(attributes, '{oa.TRIAL_ATTEMPT}') AS attempt,
        trace_id, span_id, start_ns
    FROM spans WHERE (toDate(started_at), trace_id) GLOBAL IN (
        SELECT day, trace_id FROM oa_run_index WHERE trial_id = {{id:String}}
    ) AND NOT is_marker AND attempt != ''
"""
# The subjects that ran in the trial, of which there may be too many to list by id.
_OWN_SUBJECTS: Final = f"""trace_id GLOBAL IN ({_OF_TRIAL}) AND inst_id GLOBAL IN (
    SELECT JSONExtractString(attempt, 'subject', 'inst_id') FROM ({ATTEMPTS})
    WHERE JSONExtractString(attempt, 'side') IN {{sides:Array(String)}}
)"""
_BY_IDS: Final = "run_id IN {run_ids:Array(String)} AND inst_id IN {inst_ids:Array(String)}"


class InstanceId(BaseModel):
    run_id: str
    inst_id: str


class DatasetUsed(BaseModel):
    """A file's `revision` is a digest of its examples."""

    name: str
    revision: int | str


class Plan(BaseModel):
    """It also keeps whatever the producer needs in order to resume."""

    model_config = ConfigDict(extra="allow")

    module_key: str
    instances: int
    metric: str
    lower_is_better: bool
    by_outcome: bool
    model_call_only: bool
    baseline: Literal["none", "recorded", "rerun"] | None = None
    dataset: DatasetUsed | None = None
    candidate: str = ""
    is_hosted: bool = False
    repeats: int = 1
    scorers: list[str] = []
    judges: list[str] = []
    deciding: list[str] | None = None


class Attempt(BaseModel):
    """`obagent.trial_attempt`: one side on one input. Old ones lack the fields with defaults."""

    side: Side
    origin: InstanceId
    subject: InstanceId
    scored_id: str
    unscored: list[str]
    plan: Plan
    example_id: str = ""
    input_id: str = ""
    session_id: str = ""
    repeat: int = 0
    status: str = "success"
    ok: bool | None = None
    ok_stated: bool = False
    scores: dict[str, FiniteFloat] = {}
    # The root of the attempt's own run, which carries the attribute.
    trace_id: str = ""
    root_id: str = ""

    @property
    def key(self) -> tuple[Side, str, int]:
        return self.side, self.example_id or self.origin.inst_id, self.repeat

    def result(self) -> Result:
        return Result(
            side=self.side,
            example_id=self.key[1],
            repeat=self.repeat,
            status=self.status,
            ok=self.ok,
            ok_stated=self.ok_stated,
            scores=self.scores,
            unscored=self.unscored,
            run_id=self.subject.run_id,
            inst_id=self.subject.inst_id,
        )


@dataclass(slots=True, kw_only=True)
class PastTrial:
    trial_id: str
    plan: Plan
    runs: int
    started_at: datetime


def read_attempts(
    reader: Reader, trial_id: str, example_ids: Sequence[str] | None = None
) -> list[Attempt]:
    """The oldest first. If an attempt was made twice, the first counts."""
    is_wanted = "JSONExtractString(attempt, 'example_id') IN {example_ids:Array(String)}"
    found = reader.query(
        f"{ATTEMPTS} AND {'true' if example_ids is None else is_wanted} "
        f"ORDER BY start_ns, span_id LIMIT 1 BY span_id LIMIT {2 * _MAX_RUNS}",
        {"id": trial_id, "example_ids": list(example_ids or ())},
    )
    attempts: dict[tuple[Side, str, int], Attempt] = {}
    plan = None
    for row in found:
        with suppress(ValidationError):
            attempt = Attempt.model_validate_json(row["attempt"])
            # One copy is enough.
            attempt.plan = plan = plan or attempt.plan
            attempt.trace_id, attempt.root_id = row["trace_id"], row["span_id"]
            attempts.setdefault(attempt.key, attempt)
    return list(attempts.values())


def read_trial_plan(reader: Reader, trial_id: str) -> Plan | None:
    for row in reader.query(f"{ATTEMPTS} LIMIT 1", {"id": trial_id}):
        with suppress(ValidationError):
            return Attempt.model_validate_json(row["attempt"]).plan
    return None


def count_attempts(reader: Reader, trial_id: str) -> int:
    fields = "arrayMap(x -> JSONExtractRaw(attempt, x), ['side', 'example_id', 'repeat', 'origin'])"
    [row] = reader.query(f"SELECT uniqExact({fields}) AS n FROM ({ATTEMPTS})", {"id": trial_id})
    return int(row["n"])


def read_outcomes(reader: Reader, trial_id: str, attempts: Sequence[Attempt]) -> dict[str, Outcome]:
    """Those of the subjects, and of the recorded instances that were chosen, by their id."""
    select = f"{select_outcomes()} FROM oa_module_outcome WHERE"
    found = reader.query(f"{select} {_OWN_SUBJECTS}", {"id": trial_id, "sides": ["a", "b"]})
    origins = {one.origin.inst_id: one.origin for one in attempts if one.plan.dataset is None}
    for some in chunks(list(origins.values())):
        found += reader.query(f"{select} {_BY_IDS}", _id_parameters(some))
    return {outcome.inst_id: outcome for outcome in as_rows(Outcome, found)}


def read_side(
    reader: Reader, trial_id: str, attempts: Sequence[Attempt]
) -> tuple[Version, str, int]:
    """The subjects' figures as those of one version, its module's key, and how many they had."""
    where, given = _OWN_SUBJECTS, {"id": trial_id, "sides": [attempts[0].side]}
    if attempts[0].subject == attempts[0].origin:
        where, given = _BY_IDS, {**_id_parameters([attempt.subject for attempt in attempts])}
    [row] = reader.query(
        f"""
        SELECT topK(1)((toString({VERSION}), toString(module_key), fingerprint = ''))[1] AS usual,
            usual.1 AS id, usual.2 AS key, toBool(usual.3) AS is_variant, false AS is_release,
            uniq({VERSION}) AS versions, argMax(run_id, started_at) AS last_run_id,
            argMax(inst_id, started_at) AS last_inst_id,
            uniqIf(variant, variant != '') AS variants, {FIGURES}
        FROM oa_module_outcome AS o WHERE {where}
        """,
        given,
    )
    return as_rows(Version, [row])[0], row["key"], row["versions"]


def read_scores(
    reader: Reader, trial_id: str, attempts: Sequence[Attempt], definitions: Definitions
) -> dict[str, dict[str, float]]:
    """By instance, in the trial and in the recordings. Later ratings count like the scorers'."""
    in_trial = Conditions(f"trace_id GLOBAL IN ({_OF_TRIAL})", id=trial_id)
    scores = read_instance_scores(reader, in_trial, definitions)
    recorded = {one.origin.inst_id: one.origin for one in attempts if one.subject == one.origin}
    for some in chunks(list(recorded)):
        where = Conditions(_BY_IDS, **_id_parameters([recorded[inst_id] for inst_id in some]))
        scores |= read_instance_scores(reader, where, definitions)
    return scores


def read_trials(reader: Reader, module_key: str = "") -> list[PastTrial]:
    """The latest first, from among the latest thousand of any module."""
    trials = reader.query(
        """
        SELECT trial_id, count() AS runs, min(started_at) AS first,
            argMinIf(trace_id, started_at, status NOT IN ('running', 'lost')) AS first_trace
        FROM oa_run_index WHERE trial_id != '' GROUP BY trial_id ORDER BY first DESC LIMIT 1000
        """
    )
    plans = {}
    for row in reader.query(
        f"SELECT trace_id, JSONExtractString(attributes, '{oa.TRIAL_ATTEMPT}') AS attempt "
        f"FROM spans WHERE {IN_TRACES} AND NOT is_marker AND attempt != ''",
        {"trace_ids": [trial["first_trace"] for trial in trials]},
    ):
        with suppress(ValidationError):
            plans[row["trace_id"]] = Attempt.model_validate_json(row["attempt"]).plan
    return [
        PastTrial(
            trial_id=trial["trial_id"], plan=plan, runs=trial["runs"], started_at=trial["first"]
        )
        for trial in trials
        if (plan := plans.get(trial["first_trace"])) and module_key in ("", plan.module_key)
    ]


def _id_parameters(ids: Sequence[InstanceId]) -> dict[str, list[str]]:
    return {
        "run_ids": list({one.run_id for one in ids}),
        "inst_ids": list({one.inst_id for one in ids}),
    }
