"""Reads a trial: the attempts that it has finished, how each went, and their scores."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Final, Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from obagent_collector.store.reader import Reader
from obagent_console.modules.instances import ANY_OUTCOMES, Outcome
from obagent_console.modules.queries import FIGURES, VERSION, Version
from obagent_console.reads.rows import as_rows
from obagent_semconv import attributes as oa

# Twice the most instances that a trial takes, and as much again for runs that did not finish.
_MAX_RUNS: Final = 4_000
_OF_TRIAL: Final = "SELECT trace_id FROM oa_run_index WHERE trial_id = {id:String}"
_NAMED: Final = "run_id IN {run_ids:Array(String)} AND inst_id IN {inst_ids:Array(String)}"


class Place(BaseModel):
    run_id: str
    inst_id: str


class Plan(BaseModel):
    """It also keeps whatever the producer needs in order to resume."""

    model_config = ConfigDict(extra="allow")

    module_key: str
    instances: int
    metric: str
    lower_is_better: bool
    by_outcome: bool
    model_call_only: bool


class Attempt(BaseModel):
    """`obagent.trial_attempt`: one side of a trial, on one recorded instance."""

    side: Literal["a", "b"]
    origin: Place
    subject: Place
    scored_id: str
    unscored: list[str]
    plan: Plan


def read_attempts(reader: Reader, trial_id: str) -> list[Attempt]:
    """The oldest first. Of one that was made twice, the first stands."""
    found = reader.query(
        f"""
        SELECT JSONExtractString(attributes, '{oa.TRIAL_ATTEMPT}') AS attempt FROM spans
        WHERE (toDate(started_at), trace_id) GLOBAL IN (
            SELECT day, trace_id FROM oa_run_index WHERE trial_id = {{id:String}}
        ) AND NOT is_marker AND attempt != ''
        ORDER BY start_ns, span_id LIMIT {_MAX_RUNS}
        """,
        {"id": trial_id},
    )
    attempts: dict[tuple[str, str], Attempt] = {}
    for row in found:
        with suppress(ValidationError):
            attempt = Attempt.model_validate_json(row["attempt"])
            attempts.setdefault((attempt.side, attempt.origin.inst_id), attempt)
    return list(attempts.values())


def read_outcomes(reader: Reader, attempts: Sequence[Attempt]) -> dict[str, Outcome]:
    """Those of the subjects, by their id."""
    found = reader.query(f"{ANY_OUTCOMES} WHERE {_NAMED}", _subjects(attempts))
    return {outcome.inst_id: outcome for outcome in as_rows(Outcome, found)}


def read_side(reader: Reader, attempts: Sequence[Attempt]) -> tuple[Version, str, int]:
    """The subjects' figures as those of one version, its module's key, and how many they had."""
    [row] = reader.query(
        f"""
        SELECT topK(1)((toString({VERSION}), toString(module_key), fingerprint = ''))[1] AS usual,
            usual.1 AS id, usual.2 AS key, toBool(usual.3) AS is_variant,
            uniq({VERSION}) AS versions, argMax(run_id, started_at) AS last_run_id,
            argMax(inst_id, started_at) AS last_inst_id,
            uniqIf(variant, variant != '') AS variants, {FIGURES}
        FROM oa_module_outcome AS o WHERE {_NAMED}
        """,
        _subjects(attempts),
    )
    return as_rows(Version, [row])[0], row["key"], row["versions"]


def read_scores(reader: Reader, trial_id: str) -> dict[str, dict[str, float]]:
    """By name and then by span. Ratings that were added later count like the scorers' own."""
    found = reader.query(
        f"SELECT name, span_id, avg(score) AS mean FROM oa_annotation WHERE score IS NOT NULL "
        f"AND trace_id GLOBAL IN ({_OF_TRIAL}) GROUP BY name, span_id ORDER BY name",
        {"id": trial_id},
    )
    scores: dict[str, dict[str, float]] = defaultdict(dict)
    for row in found:
        scores[row["name"]][row["span_id"]] = row["mean"]
    return scores


def _subjects(attempts: Sequence[Attempt]) -> dict[str, list[str]]:
    return {
        "run_ids": list({attempt.subject.run_id for attempt in attempts}),
        "inst_ids": [attempt.subject.inst_id for attempt in attempts],
    }
