"""Compares each module's new versions with the one that ran before, as their runs arrive."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Final, NamedTuple

from obagent_collector.metadata import Metadata
from obagent_collector.store.reader import Reader
from obagent_console.modules.instances import MAX_COMPARED
from obagent_console.modules.queries import VERSION, Version
from obagent_console.modules.traffic import NO_ENVIRONMENT, Traffic
from obagent_console.modules.verdicts import descriptions
from obagent_console.modules.verdicts.choosing import Sides
from obagent_console.modules.verdicts.churn import Churn
from obagent_console.modules.verdicts.comparison import Comparison, Evidence, compare
from obagent_console.modules.verdicts.history import History
from obagent_console.monitors.definition import Watch
from obagent_console.monitors.notices import Change, Notice, where
from obagent_console.reads.filters import Conditions
from obagent_console.run.loading import RunCache, RunLoader
from obagent_console.scores.definitions import definitions_in
from obagent_evals.comparison import metrics, wording
from obagent_evals.comparison.findings import Question, find
from obagent_evals.judges.judgements import RATING_SUFFIX
from obagent_evals.statistics.estimates import LEVEL
from obagent_evals.statistics.samples import samples_of
from obagent_evals.statistics.sequential import has_turned_worse

_CHURNING: Final = "churning"
_MAX_LINES: Final = 2_000
# Against a version with fewer runs, even a large loss would never show.
_ENOUGH_RUNS: Final = 20


class Line(NamedTuple):
    """A module in one environment, with more than one version. `current` ran last."""

    module_key: str
    environment: str
    newest: str
    current: str
    instances: int

    def subject(self, *version_id: str) -> str:
        """The line's state says whether it churns, and a version's that it has been decided."""
        return json.dumps([self.module_key, self.environment, *version_id])


class VersionWatcher:
    """Remembers what it has seen, so that it looks again only at what has changed."""

    def __init__(self, watch: Watch, reader: Reader, metadata: Metadata) -> None:
        self._watch, self._reader, self._metadata = watch, reader, metadata
        self._seen: dict[str, object] = {}

    def look(self, states: Mapping[str, str]) -> Iterator[Change]:
        lines, scoring = self._lines(), self._scoring()
        for line in lines:
            its_versions, its_runs = (line.newest, line.current), (line, scoring)
            if self._seen.get(line.subject()) in (its_versions, its_runs):
                continue
            history = self._history(line)
            if self._watch.by == "version" and (churn := history.churn_of(history.comparable)):
                if line.subject() not in states:
                    yield Change(line.subject(), _CHURNING, _churn_notice(line, churn))
                self._seen[line.subject()] = its_runs
                continue
            pairs = [(a, b) for a, b in _pairs(history) if line.subject(b.id) not in states]
            for a, b in pairs:
                if change := self._judge(line, Sides(history, a, b, {}, ""), LEVEL / len(lines)):
                    yield change
            self._seen[line.subject()] = its_runs if pairs else its_versions

    def _lines(self) -> list[Line]:
        watch = self._watch
        scope = Traffic(environment=watch.environment).narrow(Conditions("trial_id = ''"))
        scope = scope.equal(project=watch.project, module_key=watch.module_key)
        identity = f"concat({VERSION}, variant)"
        if watch.by == "release":
            identity, scope = "release", scope if watch.module_key else scope.also("is_root")
        found = self._reader.query(
            f"""
            SELECT module_key, if(place = '', '{NO_ENVIRONMENT}', place) AS environment,
                argMax(id, first) AS newest, argMax(id, last) AS current, sum(n) AS instances
            FROM (
                SELECT module_key, environment AS place, toString({identity}) AS id,
                    count() AS n, min(started_at) AS first, max(started_at) AS last
                FROM oa_module_outcome WHERE {scope} AND id != '' GROUP BY ALL
            )
            GROUP BY ALL HAVING count() > 1 ORDER BY max(first) DESC LIMIT {_MAX_LINES}
            """,
            scope.values,
        )
        return [Line(**row) for row in found]

    def _scoring(self) -> object:
        """It changes whenever the score that is watched may have."""
        name = metrics.score_of(self._watch.metric)
        if name is None:
            return None
        sql = "SELECT count(), max(revision) FROM oa_annotation WHERE name IN {names:Array(String)}"
        definition = definitions_in(self._metadata, self._watch.project).get(name)
        return self._reader.query(sql, {"names": [name, name + RATING_SUFFIX]}), definition

    def _history(self, line: Line) -> History:
        runs, traffic = RunLoader(self._reader, RunCache()), Traffic(environment=line.environment)
        by_release = self._watch.by == "release"
        return History(
            self._reader, runs, line.module_key, traffic, "release" if by_release else "version"
        )

    def _judge(self, line: Line, sides: Sides, risk: float) -> Change | None:
        definitions = definitions_in(self._metadata, self._watch.project)
        evidence = Evidence(self._reader, line.module_key, sides, definitions)
        measured = find(evidence.measured, self._watch.metric)
        if measured is None:
            return None
        metric = measured.metric
        before, after = samples_of(metric.observations(measured.a), metric.observations(measured.b))
        if has_turned_worse(before, after, lower_is_better=metric.lower_is_better, risk=risk):
            runs = RunLoader(self._reader, RunCache())
            found = compare(self._reader, runs, sides, Question(metric.name), definitions)
            if found.verdict == "worse":
                return Change(line.subject(sides.b.id), "worse", _worse(line, found))
        # From here on each look would see other runs, and in the end one would raise an alarm.
        if len(measured.b) >= MAX_COMPARED:
            return Change(line.subject(sides.b.id), "passed")
        return None


def _pairs(history: History) -> Iterator[tuple[Version, Version]]:
    """The newest version and the one that ran last, which a stray newer one must not hide."""
    versions = history.comparable
    last_seen = max((one.last_seen for one in versions), default=None)
    for place, version in enumerate(versions[:-1]):
        if place == 0 or version.last_seen == last_seen:
            yield _predecessor(version, versions[place + 1 :]), version


def _predecessor(version: Version, earlier: Sequence[Version]) -> Version:
    """The one that it took over from, which after a rollback is not the newest of them."""
    return max(
        earlier,
        key=lambda one: (min(one.runs, _ENOUGH_RUNS), min(one.last_seen, version.first_seen)),
    )


def _worse(line: Line, found: Comparison) -> Notice:
    a, b, finding = found.a.version, found.b.version, found.finding
    assert finding.a.mean and finding.b.mean and finding.difference
    by, unit, metric = "release" if b.is_release else "version", finding.unit, finding.metric
    parts = list(dict.fromkeys(change.part for change in found.changes or ()))
    changed = [descriptions.part_name(part).lower() for part in parts]
    changed += [module.module_key for module in found.modules[:5]]
    text = (
        f"{wording.metric_name(metric)} of {line.module_key}{where(line.environment)} went from "
        f"{wording.amount(finding.a.mean.value, unit)} in {by} {a.label} to "
        f"{wording.amount(finding.b.mean.value, unit)} in {b.label} "
        f"({wording.signed(finding.difference.value, unit)}), over {wording.basis(finding.b)}."
    )
    text = " ".join([text, *wording.about_judge(finding)])
    sides = {"a": a.id, "b": b.id, "by": by, "metric": metric, "environment": line.environment}
    return Notice(
        f"{by}.worse",
        f"The new {by} of {line.module_key} is worse",
        f"{text} What changed: {', '.join(changed)}." if changed else text,
        "/compare",
        {"key": line.module_key, **sides},
        {
            "module_key": line.module_key,
            **sides,
            "mean_a": finding.a.mean.value,
            "mean_b": finding.b.mean.value,
            "difference": finding.difference.value,
            "runs": finding.b.runs,
            "changed_parts": parts,
            "changed_modules": [module.module_key for module in found.modules[:20]],
        },
    )


def _churn_notice(line: Line, churn: Churn) -> Notice:
    return Notice(
        "module.churning",
        f"{line.module_key} keeps getting new versions",
        f"The versions of {line.module_key}{where(line.environment)} do not last long enough to "
        f"compare, so it is not being watched. Likely cause: {descriptions.churn_cause(churn)} "
        "Put what changes from call to call in a slot.",
        "/modules/-",
        {"key": line.module_key},
        {"module_key": line.module_key, "environment": line.environment, "cause": churn.cause},
    )
