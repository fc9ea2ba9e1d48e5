"""Reads a module's scores: its instances' own, and those of the runs that it took part in."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Final, NamedTuple

from obagent_collector.store.reader import Reader
from obagent_console.modules import judge_versions
from obagent_console.modules.instances import (
    MAX_COMPARED,
    Outcome,
    instances_of,
    select_outcomes,
)
from obagent_console.modules.queries import OUTCOMES_OF_MODULE, VERSION, Version, of_side
from obagent_console.modules.traffic import OF_MODULE, Traffic
from obagent_console.reads.filters import Conditions
from obagent_console.reads.rows import as_rows
from obagent_console.scores.definitions import Definitions
from obagent_console.scores.queries import (
    BY_JUDGE,
    mean_of,
    read_instance_scores,
    scale_parameters,
    scores_sql,
)
from obagent_evals.comparison import metrics
from obagent_evals.comparison.findings import MetricOutcomes
from obagent_evals.comparison.judge_check import JudgeRatings
from obagent_evals.comparison.metrics import Metric
from obagent_evals.judges.judgements import AUTHOR_PREFIX, RATING_SUFFIX

# Annotations on the module's instances, and on runs that it may have taken part in.
ON_INSTANCES: Final = f"{OF_MODULE} AND inst_id != ''"
ON_RUNS: Final = "of_run AND trial_id = '' AND module_key != {key:String}"
_IS_SCORED: Final = f"run_id GLOBAL IN (SELECT run_id FROM oa_annotation WHERE {ON_RUNS})"
# The annotations of each kind, by whether it is the runs', and what joins them to instances.
_KINDS: Final = {False: (ON_INSTANCES, "trace_id, inst_id"), True: (ON_RUNS, "run_id")}
# Of a judge only the chosen version counts, and of its random ratings only those by people.
_IS_CHOSEN: Final = (
    f"(NOT ({BY_JUDGE}) OR has({{judges:Array(String)}}, concat(author, name))) "
    f"AND (source = 'person' OR NOT endsWith(name, '{RATING_SUFFIX}'))"
)
_ONE_SCORE: Final = "map(toString(name), ifNull(score, 0))"


def _with_scores(of_run: bool, also: str = "true") -> str:
    where, subject = _KINDS[of_run]
    scores = scores_sql(f"{where} AND ({also})", subject)
    return f"{OUTCOMES_OF_MODULE} AS o GLOBAL JOIN {scores} AS s USING ({subject})"


class Mean(NamedTuple):
    value: float
    scored: int


@dataclass
class ModuleScores:
    """`off_scale` counts, by name, the scores that were left out as off their scale.

    `judges` has, by name, the version of each judge that was used.
    """

    reader: Reader
    module_key: str
    definitions: Definitions

    def __post_init__(self) -> None:
        self.off_scale: Counter[str] = Counter()
        self.judges: dict[str, judge_versions.JudgeChoice] = {}
        self._parameters = {"key": self.module_key, **scale_parameters(self.definitions)}
        # Most modules have none, and each join below reads all of a module's instances.
        [found] = self._query(
            f"SELECT countIf({ON_INSTANCES}) AS own, countIf({ON_RUNS}) AS of_runs, "
            f"countIf({BY_JUDGE} AND ({ON_INSTANCES} OR {ON_RUNS})) AS by_judges "
            "FROM oa_annotation WHERE name != ''"
        )
        self._has_judges = bool(found["by_judges"])
        has_scores = {False: found["own"], True: found["of_runs"] and self._is_in_a_scored_run()}
        self._kinds = [of_run for of_run in _KINDS if has_scores[of_run]]

    def measured(self, a: Version, b: Version, traffic: Traffic) -> list[MetricOutcomes]:
        """Read apart from the other metrics, since scored instances may be rare and old."""
        found = []
        for of_run in self._kinds:
            sides = [instances_of(self.module_key, side, traffic) for side in (a, b)]
            judges = judge_versions.choose(*(self._by_judges(where, of_run) for where in sides))
            self.judges = judges | self.judges
            chosen = [one.author + name for name, one in judges.items()]
            before, after = (
                self._scored(where, of_run, other, chosen)
                for where, other in zip(sides, (b, a), strict=True)
            )
            for name in sorted(before.keys() | after.keys() | judges.keys()):
                definition = self.definitions.get(name.removesuffix(RATING_SUFFIX))
                both, judged = before[name] + after[name], None
                metric = metrics.score_metric(name, both, definition, of_run=of_run)
                if judge := judges.get(name):
                    rating = name + RATING_SUFFIX
                    rated = before.get(rating, []) + after.get(rating, [])
                    ratings = {one.inst_id: one.scores[rating] for one in rated}
                    version = judge.author.removeprefix(AUTHOR_PREFIX)
                    judged = JudgeRatings(version, ratings, judge.unscored)
                found.append(MetricOutcomes(metric, before[name], after[name], judged))
        return found

    def latest(self, where: Conditions, metric: str) -> tuple[Metric, list[Outcome]] | None:
        """The instances that have this score, oldest first. Their own comes before their runs'."""
        name = metrics.score_of(metric) or metric
        for of_run in self._kinds:
            if of_run >= metrics.is_of_run(metric) and (own := self._scored(where, of_run)[name]):
                definition = self.definitions.get(name)
                return metrics.score_metric(name, own, definition, of_run=of_run), own
        return None

    def by_version(self) -> dict[str, dict[str, Mean]]:
        return self.means_by(VERSION, Conditions(OF_MODULE))

    def means_by(self, group: str, where: Conditions) -> dict[str, dict[Any, Mean]]:
        """By metric and then by the SQL `group`. A run in several groups counts for none."""
        with_own, with_runs = _with_scores(of_run=False), _with_scores(of_run=True)
        own = f"SELECT name, {group} AS member_of, score FROM {with_own} WHERE {where}"
        of_runs = (
            f"SELECT name, any({group}) AS member_of, any(s.score) AS score FROM {with_runs} "
            f"WHERE {where} GROUP BY name, run_id HAVING uniq({group}) = 1"
        )
        means: dict[str, dict[Any, Mean]] = defaultdict(dict)
        for of_run in self._kinds:
            for row in self._query(
                f"SELECT name, member_of, {mean_of('score')} AS mean, count() AS scored "
                f"FROM ({of_runs if of_run else own}) WHERE score IS NOT NULL "
                "GROUP BY name, member_of ORDER BY name",
                where.values,
            ):
                metric = metrics.metric_of(row["name"], of_run=of_run)
                means[metric][row["member_of"]] = Mean(row["mean"], row["scored"])
        return means

    def of_instances(self, outcomes: Sequence[Outcome]) -> dict[str, dict[str, float]]:
        """Their own, by the instance's id and then by name."""
        if False not in self._kinds:
            return {}
        where = Conditions(
            "trace_id IN {trace_ids:Array(String)} AND inst_id IN {inst_ids:Array(String)}",
            trace_ids=[one.trace_id for one in outcomes],
            inst_ids=[one.inst_id for one in outcomes],
        )
        return read_instance_scores(self.reader, where, self.definitions)

    def _is_in_a_scored_run(self) -> bool:
        """The runs that have scores may all be another agent's."""
        return bool(self._query(f"SELECT 1 FROM {OUTCOMES_OF_MODULE} WHERE {_IS_SCORED} LIMIT 1"))

    def _by_judges(self, where: Conditions, of_run: bool) -> list[dict[str, Any]]:
        if not self._has_judges:
            return []
        kind, subject = _KINDS[of_run]
        return self._query(
            "SELECT name, author, max(revision) AS latest, countIf(score IS NOT NULL) AS scored, "
            f"countIf(score IS NULL) AS unscored FROM oa_annotation WHERE {kind} AND {BY_JUDGE} "
            f"AND ({subject}) GLOBAL IN (SELECT {subject} FROM {OUTCOMES_OF_MODULE} WHERE {where}) "
            "GROUP BY name, author",
            where.values,
        )

    def _scored(
        self,
        where: Conditions,
        of_run: bool,
        other: Version | None = None,
        judges: list[str] | None = None,
    ) -> dict[str, list[Outcome]]:
        """By name, oldest first. For a run's score, the module's first instance in the run."""
        extras = "name, score IS NULL AS is_off, off_scale"
        source = _with_scores(of_run, _IS_CHOSEN if judges else "true")
        if of_run:
            with_other = (
                f"SELECT run_id FROM {OUTCOMES_OF_MODULE} WHERE {OF_MODULE} "
                f"AND {of_side(other, 'other') if other else 'false'} AND {_IS_SCORED}"
            )
            rows = (
                f"{select_outcomes(_ONE_SCORE, 'run_input_hash')}, {extras} FROM {source} "
                f"WHERE {where} AND run_id GLOBAL NOT IN ({with_other}) "
                "ORDER BY status = 'paused', started_at, inst_id LIMIT 1 BY name, run_id"
            )
        else:
            rows = f"{select_outcomes(_ONE_SCORE)}, {extras} FROM {source} WHERE {where}"
        found = self._query(
            f"SELECT * FROM ({rows}) ORDER BY started_at DESC, inst_id "
            f"LIMIT {MAX_COMPARED} BY name",
            where.values | {"other": other.id if other else "", "judges": judges or []},
        )
        scored = defaultdict(list)
        for row, outcome in zip(reversed(found), as_rows(Outcome, reversed(found)), strict=True):
            self.off_scale[row["name"]] += row["off_scale"]
            if not row["is_off"]:
                scored[row["name"]].append(outcome)
        return scored

    def _query(self, sql: str, values: dict[str, Any] | None = None) -> list[dict[str, Any]]:
        return self.reader.query(sql, self._parameters | (values or {}))
