"""Two versions or releases of a module: what differs in their structure, and in how they did."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Final

from obagent_collector.store.reader import Reader
from obagent_console.modules import instances
from obagent_console.modules.instances import Outcome
from obagent_console.modules.queries import Version
from obagent_console.modules.scores import ModuleScores
from obagent_console.modules.traffic import ALL_TRAFFIC, Traffic
from obagent_console.modules.verdicts import releases
from obagent_console.modules.verdicts.cautions import Caution, cautions
from obagent_console.modules.verdicts.changes import Change
from obagent_console.modules.verdicts.choosing import Sides
from obagent_console.modules.verdicts.history import History
from obagent_console.modules.verdicts.neighbours import Neighbours, sample
from obagent_console.modules.verdicts.releases import Move
from obagent_console.run.loading import RunLoader
from obagent_console.scores.definitions import Definitions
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
_SUSPECTS_FIRST: Final = ("worse", "unclear", "no_worse", "better", None)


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
    releases of an agent, `modules` has those that changed, the likeliest suspects first.
    """

    module_key: str
    verdict: VerdictName
    metric: str
    a: Side
    b: Side
    findings: list[Finding]
    changes: list[Change] | None
    warnings: list[Caution]
    flipped: list[Flip]
    environment: str = ""
    note: str = ""
    modules: list[ChangedModule] = field(default_factory=list)

    @property
    def finding(self) -> Finding:
        return next(finding for finding in self.findings if finding.metric == self.metric)


class Evidence:
    """All that one module's instances on the two sides can be compared on."""

    def __init__(self, reader: Reader, key: str, sides: Sides, definitions: Definitions) -> None:
        traffic = sides.history.traffic
        self.a, self.b = (
            instances.read_side(reader, key, side, traffic) for side in (sides.a, sides.b)
        )
        self.scores = ModuleScores(reader, key, definitions)
        success, *costs = (MetricOutcomes(metric, self.a, self.b) for metric in metrics.BUILT_IN)
        self.measured = [success, *self.scores.measured(sides.a, sides.b, traffic), *costs]
        self._unlike = mismatch(self.a, self.b)

    def mind_success(self, finding: Finding) -> None:
        if finding.metric == metrics.SUCCESS and self._unlike and self._unlike.is_sure:
            finding.withdraw(self._unlike.reason)

    def cautions(self) -> Iterator[Caution]:
        if self._unlike and not self._unlike.is_sure:
            text = _(
                "Only one of the two ever states ok, so they may not mean the same by success."
            )
            yield Caution("success", text)
        for name, count in (+self.scores.off_scale).items():
            text = _n(
                "{n} score of {name} is off its defined scale, and is left out.",
                "{n} scores of {name} are off its defined scale, and are left out.",
                count,
                name=name,
            )
            yield Caution("scale", text)
        for name, judge in self.scores.judges.items():
            if judge.others:
                text = _(
                    "The judge {name} has {n} versions here. Only the scores of {version} count.",
                    name=name,
                    n=judge.others + 1,
                    version=judge.author.removeprefix(AUTHOR_PREFIX),
                )
                yield Caution("judge", text)


def compare(
    reader: Reader, runs: RunLoader, sides: Sides, question: Question, definitions: Definitions
) -> Comparison:
    """Raises `CannotCompare`."""
    history, key = sides.history, sides.history.module_key
    evidence = Evidence(reader, key, sides, definitions)
    finding, findings, flipped = compare_metrics(evidence.measured, question)
    evidence.mind_success(findings[0])
    add_slots(reader, flipped, [one for measured in evidence.measured for one in measured.b])

    warnings, changed = list(evidence.cautions()), []
    if sides.a.is_release:
        own, others = releases.read_moves(reader, key, sides.a, sides.b, history.traffic)
        changes = _changes(reader, runs, own, history.traffic) if own else []
        changed = _changed_modules(reader, runs, others, sides, finding, definitions)
    else:
        [changes] = history.steps([sides.b, sides.a])
    # The list of changed modules says more than a caution about callees would.
    sampled = [] if changed else sample(evidence.a) + sample(evidence.b)
    neighbours = Neighbours(instances.read_calls(reader, sampled) if sampled else [])
    every_change = [*(changes or ()), *(change for one in changed for change in one.changes or ())]
    model_changed = any(change.part == "model" for change in every_change)
    warnings[:0] = cautions(evidence.a, evidence.b, neighbours, model_changed=model_changed)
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
    wanted = {flip.b.inst_id for flip in flips}
    shown = [one for one in after if one.inst_id in wanted and isinstance(one, Outcome)]
    contents = instances.read_contents(reader, shown) if shown else {}
    for flip in flips:
        flip.slots = contents[flip.b.inst_id].slots if flip.b.inst_id in contents else None


def _changed_modules(
    reader: Reader,
    runs: RunLoader,
    moves: Sequence[Move],
    sides: Sides,
    deciding: Finding,
    definitions: Definitions,
) -> list[ChangedModule]:
    """The chance of a false verdict is shared among those that get one, as Bonferroni has it."""
    judged = [move for move in moves if move.a is not None and move.b is not None][:_MAX_MODULES]
    changed = []
    for move in moves:
        module = ChangedModule(module_key=move.module_key, a=move.a, b=move.b)
        changed.append(module)
        if move in judged:
            module.changes = _changes(reader, runs, move, sides.history.traffic)
            evidence = Evidence(reader, move.module_key, sides, definitions)
            # A run's score is the same for every module in the run, so it points at none of them.
            own = [one for one in evidence.measured if not metrics.is_of_run(one.metric.name)]
            same = find(own, deciding.metric)
            if same and same.a and same.b:
                question = Question(same.metric.name, deciding.lower_is_better)
            else:
                same, question = own[0], Question()
            module.finding = compare_metrics([same], question, level=LEVEL / len(judged)).finding
            evidence.mind_success(module.finding)
    return sorted(
        changed, key=lambda one: _SUSPECTS_FIRST.index(one.finding and one.finding.verdict)
    )


def _changes(reader: Reader, runs: RunLoader, move: Move, traffic: Traffic) -> list[Change] | None:
    if not (move.a and move.b):
        return None
    history = History(reader, runs, move.module_key, traffic)
    return history.steps([history.named(move.b), history.named(move.a)])[0]
