"""Groups a module's failures, and finds what sets them apart from the instances that worked."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from statistics import median_low
from typing import Final

from fastapi import HTTPException
from pydantic import Field

from obagent_collector.metadata import Metadata
from obagent_collector.store.reader import Reader
from obagent_console.failures.queries import InstanceSteps, read_steps
from obagent_console.failures.traits import (
    Origin,
    Trait,
    id_of,
    instances_by_trait,
    is_always_known,
    origin_of,
)
from obagent_console.modules.instances import Outcome, instances_of, read_outcomes
from obagent_console.modules.scores import ModuleScores
from obagent_console.modules.traffic import Traffic
from obagent_console.modules.verdicts.history import History
from obagent_console.run.loading import RunLoader
from obagent_console.scores.definitions import definitions_in
from obagent_console.web import formats
from obagent_console.web.language import _
from obagent_evals.comparison import metrics
from obagent_evals.comparison.findings import CannotCompare
from obagent_evals.comparison.metrics import Metric
from obagent_evals.comparison.scores import ScoreDefinition
from obagent_evals.statistics.associations import associations
from obagent_evals.statistics.observations import Observation

MAX_INSTANCES: Final = 2_000
_MAX_CAUSES: Final = 20


class FailureQuery(Traffic):
    key: str = Field(description="The module's whole key.")
    version: str = Field(default="", description="A version or its prefix; else all.")
    metric: str = Field(default=metrics.SUCCESS, description="Or a score.")


@dataclass(kw_only=True)
class Group:
    """Failures that began in one step with one error. `error` is empty where none was raised."""

    cause: str
    type: str
    name: str
    error: str
    example: str
    failures: int


@dataclass(kw_only=True)
class Association:
    """`failures` of the `instances` with this trait failed, and `other_failures` of the `others`.

    `same_as` has further traits of just the same instances, which the data cannot tell from it.
    """

    cause: str
    kind: str
    name: str
    value: str
    is_present: bool
    text: str
    same_as: list[str]
    instances: int
    failures: int
    others: int
    other_failures: int


@dataclass(kw_only=True)
class Analysis:
    """`failing` defines a failure. The `tested` traits share a 5% risk of a false association."""

    module_key: str
    metric: str
    failing: str
    instances: int
    inputs: int
    failures: int
    groups: list[Group]
    ungrouped: int
    associations: list[Association]
    tested: int


@dataclass
class Failures:
    """The latest instances that have the metric, and by `cause` the failing ones."""

    analysis: Analysis
    members: dict[str, list[Outcome]] = field(repr=False)

    def of(self, cause: str) -> list[Outcome]:
        if cause not in self.members:
            raise HTTPException(404, _("No recent failure has this cause any more."))
        return self.members[cause]


def analyse(reader: Reader, runs: RunLoader, metadata: Metadata, query: FailureQuery) -> Failures:
    """Raises a 404 for an unknown module or version, and `CannotCompare` for an unknown score."""
    metric, outcomes, definition = _read_outcomes(reader, runs, metadata, query)
    known = [one for one in outcomes if metric.observations([one])]
    instances = read_steps(reader, known[-MAX_INSTANCES:])
    observed = metric.observations(one.outcome for one in instances)
    fails, failing = _failing(metric, definition, [one.value for one in observed])
    for one in observed:
        one.value = fails(one.value)
    members: dict[str, list[Outcome]] = {}
    groups = _groups(
        [one for one, seen in zip(instances, observed, strict=True) if seen.value], members
    )
    found, tested = _associations(instances, observed, members)
    analysis = Analysis(
        module_key=query.key,
        metric=metric.name,
        failing=failing,
        instances=len(observed),
        inputs=len({one.input_id or one.inst_id for one in observed}),
        failures=sum(group.failures for group in groups),
        groups=groups[:_MAX_CAUSES],
        ungrouped=sum(group.failures for group in groups[_MAX_CAUSES:]),
        associations=found[:_MAX_CAUSES],
        tested=tested,
    )
    return Failures(analysis, members)


def _read_outcomes(
    reader: Reader, runs: RunLoader, metadata: Metadata, query: FailureQuery
) -> tuple[Metric, list[Outcome], ScoreDefinition | None]:
    history = History.of_known(reader, runs, query.key)
    where = query.of_module(query.key)
    if query.version:
        where = instances_of(query.key, history.named(query.version), query)
    if query.metric in ("", metrics.SUCCESS):
        return metrics.BUILT_IN[0], read_outcomes(reader, where), None
    definitions = definitions_in(metadata, history.versions[0].project)
    found = ModuleScores(reader, query.key, definitions).latest(where, query.metric)
    if found is None:
        raise CannotCompare(_("None of these instances has a score “{name}”.", name=query.metric))
    return *found, definitions.get(metrics.score_of(found[0].name) or "")


def _failing(
    metric: Metric, definition: ScoreDefinition | None, values: Sequence[float]
) -> tuple[Callable[[float], bool], str]:
    """The worse half of a score's scale fails, or with no scale the worse half of its values."""
    if metric.name == metrics.SUCCESS:
        return (lambda value: not value), _("did not work")
    sign = -1 if metric.lower_is_better else 1
    if metric.unit == "share":
        cut = 0.5
    elif definition and definition.span:
        cut = definition.bounds[0] + definition.span / 2
    else:
        signed = [sign * value for value in values] or [0]
        middle, worst = median_low(signed), min(signed)
        # Where most have the worst value, just those fail.
        cut = sign * min((one for one in signed if one >= middle and one > worst), default=middle)
    words = {"name": metrics.score_of(metric.name), "value": formats.score(cut, 6)}
    text = _("have {name} below {value}", **words)
    if metric.lower_is_better:
        text = _("have {name} above {value}", **words)
    return (lambda value: sign * value < sign * cut), text


def _groups(failed: Sequence[InstanceSteps], members: dict[str, list[Outcome]]) -> list[Group]:
    alike: dict[Origin, list[tuple[Outcome, str]]] = defaultdict(list)
    for instance in failed:
        origin, error = origin_of(instance)
        alike[origin].append((instance.outcome, error))
    groups = []
    for origin, own in sorted(alike.items(), key=lambda item: -len(item[1])):
        members[cause := id_of(origin)] = [outcome for outcome, _error in own]
        groups.append(Group(cause=cause, **origin._asdict(), example=own[0][1], failures=len(own)))
    return groups


def _associations(
    instances: Sequence[InstanceSteps],
    observed: Sequence[Observation],
    members: dict[str, list[Outcome]],
) -> tuple[list[Association], int]:
    by_trait = instances_by_trait(instances)
    failed = {index for index, one in enumerate(observed) if one.value}
    found, tested = associations(observed, by_trait)

    def association(trait: Trait, same: Sequence[Trait], is_present: bool) -> Association:
        has = set(by_trait[trait])
        own = has if is_present else set(range(len(observed))) - has
        cause = id_of(trait, is_present)
        members[cause] = [instances[index].outcome for index in sorted(own & failed)]
        return Association(
            cause=cause,
            **trait._asdict(),
            is_present=is_present,
            text=trait.described(is_present=is_present),
            same_as=[one.described(is_present=is_present) for one in same[:5]],
            instances=len(own),
            failures=len(own & failed),
            others=len(observed) - len(own),
            other_failures=len(failed - own),
        )

    # One row a family: "country is CH" already explains "is not DE", and "5+ calls" "8+ calls".
    listed, shown = [], set()
    for traits, fails_more in found:
        known = [one for one in traits if fails_more or is_always_known(one, by_trait, failed)]
        if not known:
            continue
        trait, *same = known
        if trait.family not in shown or (fails_more and trait.kind != "steps"):
            listed.append(association(trait, same, fails_more))
            shown.add(trait.family)
    return listed, tested
