"""Two versions or releases of a module: what differs in their structure, and in how they did."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Final

from obagent_collector.metadata import Metadata
from obagent_collector.store.reader import Reader
from obagent_console.modules import instances
from obagent_console.modules.instances import Outcome
from obagent_console.modules.queries import Version
from obagent_console.modules.scores import ModuleScores
from obagent_console.modules.traffic import ALL_TRAFFIC, Traffic
from obagent_console.modules.verdicts import releases
from obagent_console.modules.verdicts.call_graph import CallGraph, in_latest_runs
from obagent_console.modules.verdicts.changes import Change
from obagent_console.modules.verdicts.confounders import ComparisonWarning, confounders, rollback
from obagent_console.modules.verdicts.history import History
from obagent_console.modules.verdicts.releases import VersionChange
from obagent_console.modules.verdicts.sides import Sides
from obagent_console.run.loading import RunLoader
from obagent_console.scores.definitions import Definitions, definitions_in
from obagent_console.web.language import _, _n
from obagent_evals.comparison import metrics
from obagent_evals.comparison.findings import (
    Figure,
    Finding,
    Flip,
    MetricOutcomes,
    Question,
    compare_metrics,
    figure_of,
    find,
)
from obagent_evals.comparison.success import mismatch
from obagent_evals.judges.judgements import AUTHOR_PREFIX
from obagent_evals.statistics.estimates import LEVEL
from obagent_evals.statistics.samples import samples_of
from obagent_evals.statistics.verdict import VerdictName

_MAX_MODULES: Final = 20
_WORST_FIRST: Final = ("worse", "unclear", "no_worse", "better", None)


@dataclass(kw_only=True)
class Side:
    """`compared` of its instances were read. `left_out` counts those that success leaves out."""

    version: Version
    compared: int
    left_out: dict[str, int]


@dataclass(kw_only=True)
class ChangedModule:
    """`a` and `b` are its usual versions in the two releases, and None where it did not run.

    `finding` compares its instances in one release with those in the other.
    """

    module_key: str
    a: str | None
    b: str | None
    changes: list[Change] | None = None
    finding: Finding | None = None


@dataclass(kw_only=True)
class Comparison:
    """`verdict` is that of `metric`. `changes` is None where a structure is not known.

    `environment` is the one that counts, and `note` says which others were left out. Between two
    releases of an agent, `modules` has those that changed, the worst verdict first.
    """

    module_key: str
    verdict: VerdictName
    metric: str
    a: Side
    b: Side
    findings: list[Finding]
    changes: list[Change] | None
    warnings: list[ComparisonWarning]
    flipped: list[Flip]
    environment: str = ""
    note: str = ""
    modules: list[ChangedModule] = field(default_factory=list)

    @property
    def finding(self) -> Finding:
        return next(finding for finding in self.findings if finding.metric == self.metric)

    @property
    def decided_scores(self) -> list[Finding]:
        """The scores on which B is better or worse."""
        decided = (one for one in self.findings if one.verdict in ("better", "worse"))
        return [one for one in decided if metrics.score_of(one.metric) is not None]


class Evidence:
    """One module's instances on the two sides, with their values for every metric."""

    def __init__(self, reader: Reader, key: str, sides: Sides, definitions: Definitions) -> None:
        traffic = sides.history.traffic
        self.a, self.b = (
            instances.read_side(reader, key, side, traffic) for side in (sides.a, sides.b)
        )
        self.scores = ModuleScores(reader, key, definitions)
        success, *costs = (MetricOutcomes(metric, self.a, self.b) for metric in metrics.BUILT_IN)
        self.measured = [success, *self.scores.measured(sides.a, sides.b, traffic), *costs]
        self._mismatch = mismatch(self.a, self.b)

    def withdraw_if_incomparable(self, finding: Finding) -> None:
        if finding.metric == metrics.SUCCESS and self._mismatch and self._mismatch.is_sure:
            finding.withdraw(self._mismatch.reason)

    def warnings(self) -> Iterator[ComparisonWarning]:
        if self._mismatch and not self._mismatch.is_sure:
            text = _(
                "Only one of the two ever states ok, so they may not mean the same by success."
            )
            yield ComparisonWarning("success", text)
        for name, count in (+self.scores.off_scale).items():
            text = _n(
                "{n} score of {name} is off its defined scale, and is left out.",
                "{n} scores of {name} are off its defined scale, and are left out.",
                count,
                name=name,
            )
            yield ComparisonWarning("scale", text)
        for name, judge in self.scores.judges.items():
            if judge.others:
                text = _(
                    "The judge {name} has {n} versions here. Only the scores of {version} count.",
                    name=name,
                    n=judge.others + 1,
                    version=judge.author.removeprefix(AUTHOR_PREFIX),
                )
                yield ComparisonWarning("judge", text)


def compare(
    reader: Reader, runs: RunLoader, metadata: Metadata, sides: Sides, question: Question
) -> Comparison:
    """Raises `CannotCompare`."""
    history, key = sides.history, sides.history.module_key
    definitions = definitions_in(metadata, sides.b.project)
    evidence = Evidence(reader, key, sides, definitions)
    finding, findings, flipped = compare_metrics(evidence.measured, question)
    evidence.withdraw_if_incomparable(findings[0])
    add_slots(reader, flipped, [one for measured in evidence.measured for one in measured.b])

    warnings, changed = list(evidence.warnings()), []
    if sides.a.is_release:
        own, others = releases.read_version_changes(reader, key, sides.a, sides.b, history.traffic)
        changes = _changes(reader, runs, own, history.traffic) if own else []
        changed = _changed_modules(reader, runs, others, sides, finding, definitions)
    else:
        [changes] = history.changes([sides.b, sides.a])
    # The list of changed modules says more than a warning about callees would.
    sampled = [] if changed else in_latest_runs(evidence.a) + in_latest_runs(evidence.b)
    graph = CallGraph(instances.read_calls(reader, sampled) if sampled else [])
    every_change = [*(changes or ()), *(change for one in changed for change in one.changes or ())]
    model_changed = any(change.part == "model" for change in every_change)
    warnings[:0] = confounders(evidence.a, evidence.b, graph, model_changed=model_changed)
    warnings += rollback(sides.a, sides.b)
    if finding.metric != metrics.SUCCESS:
        warnings = [one for one in warnings if one.kind not in ("success", "unknown_outcomes")]
    unfinished = instances.count_unfinished(reader, key, sides.a, sides.b, history.traffic)
    a, b = map(side_of, (sides.a, sides.b), (evidence.a, evidence.b), unfinished)
    return Comparison(
        module_key=key,
        verdict=finding.verdict,
        metric=finding.metric,
        a=a,
        b=b,
        findings=findings,
        changes=changes,
        warnings=warnings,
        flipped=[] if finding.no_verdict else flipped,
        environment=history.traffic.environment,
        note=sides.note,
        modules=changed,
    )


def success_of(reader: Reader, module_key: str, version: Version) -> Figure:
    """One version by itself, as a comparison would count it."""
    outcomes = instances.read_side(reader, module_key, version, ALL_TRAFFIC)
    success = metrics.BUILT_IN[0]
    return figure_of(success, samples_of(success.observations(outcomes))[0])


def side_of(version: Version, outcomes: Sequence[Outcome], unfinished: Mapping[str, int]) -> Side:
    left_out = Counter({"unknown": 0, "paused": 0, "running": 0, "lost": 0})
    left_out.update(unfinished)
    left_out.update(
        "paused" if outcome.status == "paused" else "unknown"
        for outcome in outcomes
        if outcome.status == "paused" or outcome.ok is None
    )
    return Side(version=version, compared=len(outcomes), left_out=dict(left_out))


def add_slots(reader: Reader, flips: Sequence[Flip], after: Sequence[metrics.Outcome]) -> None:
    """An instance with no slots, such as a bare root, gets its run's input."""
    wanted = {flip.b.inst_id for flip in flips}
    own = [one for one in after if one.inst_id in wanted and isinstance(one, Outcome)]
    contents = instances.read_contents(reader, own) if own else {}
    for flip in flips:
        flip.slots = contents[flip.b.inst_id].slots if flip.b.inst_id in contents else None
    blank = [flip for flip in flips if not flip.slots]
    if blank and (first := instances.read_first_inputs(reader, [one.b.run_id for one in blank])):
        contents = instances.read_contents(reader, first)
        of_run = {x.run_id: contents[x.inst_id].slots for x in first if x.inst_id in contents}
        for flip in blank:
            flip.slots = of_run.get(flip.b.run_id)


def _changed_modules(
    reader: Reader,
    runs: RunLoader,
    version_changes: Sequence[VersionChange],
    sides: Sides,
    deciding: Finding,
    definitions: Definitions,
) -> list[ChangedModule]:
    """The modules share one chance of a false verdict (Bonferroni's correction)."""
    judged = [one for one in version_changes if one.a is not None and one.b is not None][
        :_MAX_MODULES
    ]
    changed = []
    for pair in version_changes:
        module = ChangedModule(module_key=pair.module_key, a=pair.a, b=pair.b)
        changed.append(module)
        if pair in judged:
            module.changes = _changes(reader, runs, pair, sides.history.traffic)
            evidence = Evidence(reader, pair.module_key, sides, definitions)
            # A run's score is the same for every module in the run, so it singles out none.
            own = [one for one in evidence.measured if not metrics.is_of_run(one.metric.name)]
            same = find(own, deciding.metric)
            if same and same.a and same.b:
                question = Question(same.metric.name, deciding.lower_is_better)
            else:
                same, question = own[0], Question()
            module.finding = compare_metrics([same], question, level=LEVEL / len(judged)).finding
            evidence.withdraw_if_incomparable(module.finding)
    return sorted(changed, key=lambda one: _WORST_FIRST.index(one.finding and one.finding.verdict))


def _changes(
    reader: Reader, runs: RunLoader, pair: VersionChange, traffic: Traffic
) -> list[Change] | None:
    if not (pair.a and pair.b):
        return None
    history = History(reader, runs, pair.module_key, traffic)
    return history.changes([history.named(pair.b), history.named(pair.a)])[0]
