"""Reads a trial: the attempts that it has finished, how each went, and their scores."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Final, Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from obagent_collector.store.reader import IN_TRACES, Reader
from obagent_collector.store.span_table import chunks
from obagent_console.modules.instances import Outcome, select_outcomes
from obagent_console.modules.queries import FIGURES, VERSION, Version
from obagent_console.reads.filters import Conditions
from obagent_console.reads.rows import as_rows
from obagent_console.scores.definitions import Definitions
from obagent_console.scores.queries import read_instance_scores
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
    # The root of the attempt's own run, which carries the attribute.
    root_id: str = ""


@dataclass(slots=True, kw_only=True)
class Listed:
    """`instances` counts the inputs that it was to have, and `runs` those made on both sides."""

    trial_id: str
    module_key: str
    metric: str
    instances: int
    runs: int
    started_at: datetime


def read_attempts(reader: Reader, trial_id: str) -> list[Attempt]:
    """The oldest first. Of one that was made twice, the first stands."""
    found = reader.query(
        f"""
        SELECT JSONExtractString(attributes, '{oa.TRIAL_ATTEMPT}') AS attempt, span_id FROM spans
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
            attempt.root_id = row["span_id"]
            attempts.setdefault((attempt.side, attempt.origin.inst_id), attempt)
    return list(attempts.values())


def read_outcomes(reader: Reader, attempts: Sequence[Attempt]) -> dict[str, Outcome]:
    """Those of the subjects and of their origins, by their id."""
    places = {place.inst_id: place for one in attempts for place in (one.subject, one.origin)}
    outcomes: dict[str, Outcome] = {}
    for some in chunks(list(places)):
        sql = f"{select_outcomes()} FROM oa_module_outcome WHERE {_NAMED}"
        found = reader.query(sql, _named([places[inst_id] for inst_id in some]))
        outcomes |= {outcome.inst_id: outcome for outcome in as_rows(Outcome, found)}
    return outcomes


def read_side(reader: Reader, attempts: Sequence[Attempt]) -> tuple[Version, str, int]:
    """The subjects' figures as those of one version, its module's key, and how many they had."""
    [row] = reader.query(
        f"""
        SELECT topK(1)((toString({VERSION}), toString(module_key), fingerprint = ''))[1] AS usual,
            usual.1 AS id, usual.2 AS key, toBool(usual.3) AS is_variant, false AS is_release,
            uniq({VERSION}) AS versions, argMax(run_id, started_at) AS last_run_id,
            argMax(inst_id, started_at) AS last_inst_id,
            uniqIf(variant, variant != '') AS variants, {FIGURES}
        FROM oa_module_outcome AS o WHERE {_NAMED}
        """,
        _named([attempt.subject for attempt in attempts]),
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
        where = Conditions(_NAMED, **_named([recorded[inst_id] for inst_id in some]))
        scores |= read_instance_scores(reader, where, definitions)
    return scores


def read_trials(reader: Reader, module_key: str = "", limit: int = 200) -> list[Listed]:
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
        Listed(
            trial_id=trial["trial_id"],
            module_key=plan.module_key,
            metric=plan.metric,
            instances=plan.instances,
            runs=trial["runs"],
            started_at=trial["first"],
        )
        for trial in trials
        if (plan := plans.get(trial["first_trace"])) and module_key in ("", plan.module_key)
    ][:limit]


def _named(places: Sequence[Place]) -> dict[str, list[str]]:
    return {
        "run_ids": list({place.run_id for place in places}),
        "inst_ids": [place.inst_id for place in places],
    }
