"""Compares each module's new versions with the one that ran before, as their runs arrive."""

import json
from collections.abc import Iterator, Mapping
from typing import Final, Literal, NamedTuple

import numpy as np

from obagent_collector.metadata import Metadata
from obagent_collector.store.reader import Reader
from obagent_console.modules.instances import MAX_COMPARED
from obagent_console.modules.queries import VERSION, Version, VersionKind
from obagent_console.modules.traffic import NO_ENVIRONMENT, Traffic
from obagent_console.modules.verdicts import descriptions
from obagent_console.modules.verdicts.churn import Churn
from obagent_console.modules.verdicts.comparison import Comparison, Evidence, compare
from obagent_console.modules.verdicts.history import History
from obagent_console.modules.verdicts.sides import Sides
from obagent_console.monitors.definition import MonitorConfig
from obagent_console.monitors.notices import Notice, StateChange, in_environment
from obagent_console.run.loading import RunCache, RunLoader
from obagent_console.scores.definitions import definitions_in
from obagent_evals.comparison import metrics, wording
from obagent_evals.comparison.findings import Question, find
from obagent_evals.judges.judgements import RATING_SUFFIX
from obagent_evals.statistics.clustering import MIN_USEFUL_SAMPLES
from obagent_evals.statistics.estimates import LEVEL
from obagent_evals.statistics.samples import Sample, samples_of
from obagent_evals.statistics.sequential import has_turned_worse

_CHURNING: Final = "churning"
_INCONCLUSIVE: Final = "inconclusive "
_MAX_MODULES: Final = 2_000
# Against a version with fewer runs, even a large loss would never show.
_ENOUGH_RUNS: Final = 20

Reason = Literal["runs", "inputs", "sessions", "no_verdict"]


class WatchedModule(NamedTuple):
    """A module in one environment, with more than one version. `current` ran last."""

    module_key: str
    environment: str
    newest: str
    current: str
    instances: int

    def subject(self, *version_id: str) -> str:
        """The key of a stored state: whether the module churns, or that a version is decided."""
        return json.dumps([self.module_key, self.environment, *version_id])

    @property
    def label(self) -> str:
        return self.module_key + in_environment(self.environment)

    @property
    def inconclusive_subject(self) -> str:
        return _INCONCLUSIVE + self.subject()


class Inconclusive(NamedTuple):
    """Why the monitor cannot tell whether version `b` is worse than `a`."""

    module_key: str
    environment: str
    a: str
    b: str
    reason: Reason


class VersionWatcher:
    """Remembers what it has seen, so that it checks again only what has changed."""

    def __init__(self, config: MonitorConfig, reader: Reader, metadata: Metadata) -> None:
        self._config, self._reader, self._metadata = config, reader, metadata
        self._seen: dict[str, object] = {}

    def check(self, states: Mapping[str, str]) -> Iterator[StateChange]:
        modules, score_state = self._modules(), self._score_state()
        for module in modules:
            versions_key, runs_key = (module.newest, module.current), (module, score_state)
            if self._seen.get(module.subject()) in (versions_key, runs_key):
                continue
            history, pairs, inconclusive = self._history(module), [], list[Inconclusive]()
            churn = history.churn_of(history.comparable) if self._config.by == "version" else None
            if not churn:
                pairs = [(a, b) for a, b in _pairs(history) if module.subject(b.id) not in states]
            elif module.subject() not in states:
                yield StateChange(module.subject(), _CHURNING, _churn_notice(module, churn))
            for a, b in pairs:
                result = self._compare(module, Sides(history, a, b, {}, ""), LEVEL / len(modules))
                if isinstance(result, Inconclusive):
                    inconclusive.append(result)
                elif result:
                    yield result
            state = json.dumps(inconclusive[0]) if inconclusive else ""
            if state != states.get(module.inconclusive_subject, ""):
                yield StateChange(module.inconclusive_subject, state)
            self._seen[module.subject()] = runs_key if churn or pairs else versions_key
        # Retention may have removed the versions that a warning is about.
        watched = {module.inconclusive_subject for module in modules}
        for subject in _inconclusive_states(states).keys() - watched:
            yield StateChange(subject, "")

    def _modules(self) -> list[WatchedModule]:
        config = self._config
        scope = config.conditions()
        identity = f"concat({VERSION}, variant)"
        if config.by == "release":
            identity, scope = "release", scope if config.module_key else scope.also("is_root")
        found = self._reader.query(
            f"""
            SELECT module_key, if(stated = '', '{NO_ENVIRONMENT}', stated) AS environment,
                argMax(id, first) AS newest, argMax(id, last) AS current, sum(n) AS instances
            FROM (
                SELECT module_key, environment AS stated, toString({identity}) AS id,
                    count() AS n, min(started_at) AS first, max(started_at) AS last
                FROM oa_module_outcome WHERE {scope} AND id != '' GROUP BY ALL
            )
            GROUP BY ALL HAVING count() > 1 ORDER BY max(first) DESC LIMIT {_MAX_MODULES}
            """,
            scope.values,
        )
        return [WatchedModule(**row) for row in found]

    def _score_state(self) -> object:
        """A value that changes whenever the watched score may have."""
        name = metrics.score_of(self._config.metric)
        if name is None:
            return None
        sql = "SELECT count(), max(revision) FROM oa_annotation WHERE name IN {names:Array(String)}"
        definition = definitions_in(self._metadata, self._config.project).get(name)
        return self._reader.query(sql, {"names": [name, name + RATING_SUFFIX]}), definition

    def _history(self, module: WatchedModule) -> History:
        runs, traffic = RunLoader(self._reader, RunCache()), Traffic(environment=module.environment)
        kind: VersionKind = "release" if self._config.by == "release" else "version"
        return History(self._reader, runs, module.module_key, traffic, kind)

    def _compare(
        self, module: WatchedModule, sides: Sides, risk: float
    ) -> StateChange | Inconclusive | None:
        definitions = definitions_in(self._metadata, self._config.project)
        evidence = Evidence(self._reader, module.module_key, sides, definitions)
        measured = find(evidence.measured, self._config.metric)
        if measured is None:
            return None
        metric = measured.metric
        before, after = samples_of(metric.observations(measured.a), metric.observations(measured.b))
        reason = _too_few(before, after) if sides.b.runs >= _ENOUGH_RUNS else None
        if has_turned_worse(before, after, lower_is_better=metric.lower_is_better, risk=risk):
            runs = RunLoader(self._reader, RunCache())
            found = compare(self._reader, runs, self._metadata, sides, Question(metric.name))
            if found.verdict == "worse":
                return StateChange(
                    module.subject(sides.b.id), "worse", _worse_notice(module, found)
                )
            reason = "no_verdict" if found.finding.no_verdict else reason
        if reason:
            return Inconclusive(
                module.module_key, module.environment, sides.a.label, sides.b.label, reason
            )
        # Past this, each check would see other runs, and in the end one would be a false alarm.
        if len(measured.b) >= MAX_COMPARED:
            return StateChange(module.subject(sides.b.id), "passed")
        return None


def inconclusive_in(states: Mapping[str, str]) -> list[Inconclusive]:
    return sorted(Inconclusive(*json.loads(one)) for one in _inconclusive_states(states).values())


def _inconclusive_states(states: Mapping[str, str]) -> dict[str, str]:
    return {
        name: state for name, state in states.items() if state and name.startswith(_INCONCLUSIVE)
    }


def _too_few(before: Sample, after: Sample) -> Reason | None:
    """What one side has so few of that even a large loss might never show."""
    for unit in ("runs", "inputs", "sessions"):
        fewest = min(len(np.unique(getattr(side, unit))) for side in (before, after))
        if fewest < MIN_USEFUL_SAMPLES:
            return unit
    return None


def _pairs(history: History) -> Iterator[tuple[Version, Version]]:
    """The newest version and the one that ran last, each with its baseline."""
    versions = history.comparable
    last_seen = max((one.last_seen for one in versions), default=None)
    for version in versions:
        is_watched = version is versions[0] or version.last_seen == last_seen
        if is_watched and (earlier := history.predecessors(version, versions)):
            yield max(earlier, key=lambda one: min(one.runs, _ENOUGH_RUNS)), version


def _worse_notice(module: WatchedModule, found: Comparison) -> Notice:
    a, b, finding = found.a.version, found.b.version, found.finding
    assert finding.a.mean and finding.b.mean and finding.difference
    by, unit, metric = "release" if b.is_release else "version", finding.unit, finding.metric
    parts = list(dict.fromkeys(change.part for change in found.changes or ()))
    changed = [descriptions.part_name(part).lower() for part in parts]
    changed += [one.module_key for one in found.modules[:5]]
    text = (
        f"{wording.metric_name(metric)} of {module.label} went from "
        f"{wording.amount(finding.a.mean.value, unit)} in {by} {a.label} to "
        f"{wording.amount(finding.b.mean.value, unit)} in {b.label} "
        f"({wording.signed(finding.difference.value, unit)}), over {wording.basis(finding.b)}."
    )
    text = " ".join([text, *wording.about_judge(finding)])
    sides = {"a": a.id, "b": b.id, "by": by, "metric": metric, "environment": module.environment}
    return Notice(
        f"{by}.worse",
        f"The new {by} of {module.module_key} is worse",
        f"{text} What changed: {', '.join(changed)}." if changed else text,
        "/compare",
        {"key": module.module_key, **sides},
        {
            "module_key": module.module_key,
            **sides,
            "mean_a": finding.a.mean.value,
            "mean_b": finding.b.mean.value,
            "difference": finding.difference.value,
            "runs": finding.b.runs,
            "changed_parts": parts,
            "changed_modules": [one.module_key for one in found.modules[:20]],
        },
    )


def _churn_notice(module: WatchedModule, churn: Churn) -> Notice:
    return Notice(
        "module.churning",
        f"{module.module_key} keeps getting new versions",
        f"The versions of {module.label} do not last long enough to "
        f"compare, so it is not being watched. Likely cause: {descriptions.churn_cause(churn)} "
        "Put what changes from call to call in a slot.",
        "/modules/-",
        {"key": module.module_key},
        {"module_key": module.module_key, "environment": module.environment, "cause": churn.cause},
    )
