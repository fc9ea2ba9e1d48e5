"""Reads judges' scores and costs, and draws the next instance for a person to rate."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Final

from obagent_collector.store.reader import Reader
from obagent_console.modules.instances import MAX_COMPARED
from obagent_console.modules.queries import INPUT_ID, OUTCOMES_OF_MODULE, VERSION
from obagent_console.modules.traffic import OF_MODULE
from obagent_console.reads.rows import as_rows
from obagent_console.scores.queries import BY_JUDGE, mean_of
from obagent_evals.judges.judgements import AUTHOR_PREFIX, RATING_SUFFIX, author

Row = dict[str, Any]

_MAX_VERSIONS: Final = 30
_VERSION: Final = f"substring(author, {len(AUTHOR_PREFIX) + 1})"
_OF_JUDGE: Final = f"{OF_MODULE} AND name = {{name:String}} AND {BY_JUDGE}"
_PROBLEM: Final = "substringIndex(text, ':', 1)"
_RATINGS: Final = f"""(
    SELECT trace_id, span_id AS inst_id, {mean_of("score")} AS rating, max(text) AS remark
    FROM oa_annotation WHERE name = {{rating_name:String}} AND source = 'person'
        AND score IS NOT NULL GROUP BY trace_id, span_id
)"""
_SCORED: Final = f"""{OUTCOMES_OF_MODULE} AS o GLOBAL JOIN (
    SELECT trace_id, inst_id, score, text AS reason FROM oa_annotation
    WHERE {_OF_JUDGE} AND author = {{author:String}} AND score IS NOT NULL
) AS s USING (trace_id, inst_id)"""
_IS_RATED: Final = f"(trace_id, inst_id) GLOBAL IN (SELECT trace_id, inst_id FROM {_RATINGS})"


@dataclass(slots=True, kw_only=True)
class JudgeVersion:
    """`unscored` counts, by cause, the instances that it gave no score."""

    version: str
    scored: int
    mean: float | None
    unscored: dict[str, int]
    last_seen: datetime
    calls: int = 0
    cost_usd: float | None = None
    unpriced_calls: int = 0


def read_active(reader: Reader) -> list[Row]:
    """Each judge that has judged an instance, with the counts of its latest version."""
    return reader.query(
        f"""
        SELECT project, module_key, name, {_VERSION} AS version,
            countIf(score IS NOT NULL) AS scored, countIf(score IS NULL) AS unscored,
            max(created_at) AS last_seen
        FROM oa_annotation WHERE {BY_JUDGE} AND trial_id = '' AND module_key != ''
        GROUP BY ALL ORDER BY last_seen DESC LIMIT 1 BY module_key, name LIMIT 500
        """
    )


def read_versions(reader: Reader, key: str, name: str, own_key: str) -> list[JudgeVersion]:
    """The latest first."""
    versions = reader.query(
        f"""
        SELECT {_VERSION} AS version, countIf(score IS NOT NULL) AS scored,
            {mean_of("score")} AS mean, max(created_at) AS last_seen,
            sumMapIf(map({_PROBLEM}, toUInt64(1)), score IS NULL) AS unscored
        FROM oa_annotation WHERE {_OF_JUDGE} GROUP BY author
        ORDER BY last_seen DESC LIMIT {_MAX_VERSIONS}
        """,
        {"key": key, "name": name},
    )
    spent = reader.query(
        "SELECT left(toString(fingerprint), 12) AS version, sum(llm_calls) AS calls, "
        "sum(o.cost_usd) AS cost_usd, sum(o.unpriced_calls) AS unpriced_calls "
        f"FROM {OUTCOMES_OF_MODULE} AS o WHERE {OF_MODULE} GROUP BY version",
        {"key": own_key},
    )
    by_version = {row["version"]: row for row in spent}
    return [JudgeVersion(**row | by_version.get(row["version"], {})) for row in versions]


@dataclass(slots=True, kw_only=True)
class Rated:
    """An instance with the judge's `score` and people's mean `rating`."""

    run_id: str
    inst_id: str
    input_id: str
    session_id: str
    version: str
    score: float
    reason: str
    rating: float
    remark: str


class JudgedInstances:
    """The instances that one version of a judge has judged."""

    def __init__(self, reader: Reader, key: str, name: str, version: str) -> None:
        self._reader = reader
        self._values = {
            "key": key,
            "name": name,
            "rating_name": name + RATING_SUFFIX,
            "author": author(version),
        }

    def by_version(self) -> list[Row]:
        """The module's, newest first, each with how many are `scored` and `rated`."""
        return self._query(
            f"SELECT {VERSION} AS version, count() AS scored, countIf({_IS_RATED}) AS rated, "
            f"{mean_of('score')} AS mean FROM {_SCORED} WHERE {OF_MODULE} "
            f"GROUP BY version ORDER BY min(started_at) DESC LIMIT {_MAX_VERSIONS}"
        )

    def rated(self) -> list[Rated]:
        found = self._query(
            f"""
            SELECT * FROM (
                SELECT run_id, trace_id, inst_id, {INPUT_ID} AS input_id, session_id,
                    {VERSION} AS version, score, reason, started_at
                FROM {_SCORED} WHERE {OF_MODULE}
            ) AS j GLOBAL JOIN {_RATINGS} AS r USING (trace_id, inst_id)
            ORDER BY started_at DESC, inst_id LIMIT {MAX_COMPARED}
            """
        )
        return as_rows(Rated, found)

    def latest(self, *, scored: bool) -> list[Row]:
        return self._query(
            f"SELECT run_id, inst_id, score, text FROM oa_annotation WHERE {_OF_JUDGE} "
            f"AND author = {{author:String}} AND score IS {'NOT' * scored} NULL "
            "ORDER BY created_at DESC, inst_id LIMIT 10"
        )

    def draw(self, versions: Sequence[Row]) -> Row | None:
        """An unrated instance, drawn uniformly within a version.

        The version with fewer ratings is likelier. Were it certain, the order would reveal it.
        """
        if not (left := [one for one in versions if one["rated"] < one["scored"]]):
            return None
        fewest = min(one["rated"] for one in left)
        [chosen] = random.choices(left, [1 / (one["rated"] - fewest + 3) for one in left])
        found = self._query(
            f"SELECT trace_id, inst_id FROM {_SCORED} WHERE {OF_MODULE} "
            f"AND {VERSION} = {{id:String}} AND NOT {_IS_RATED} ORDER BY rand() LIMIT 1",
            id=chosen["version"],
        )
        return found[0] if found else None

    def _query(self, sql: str, **values: str) -> list[Row]:
        return self._reader.query(sql, self._values | values)
