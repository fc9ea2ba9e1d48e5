"""How each example went, and whether that is a regression. It needs neither SDK nor server."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, Final, Literal, TypeVar

from obagent_evals.comparison import metrics

# The status of a call that returned.
SUCCESS: Final = "success"
Side = Literal["a", "b"]
# `failing` fails on both sides. `unchecked` has no score, and states no `ok`.
State = Literal["regressed", "failing", "unchecked", "improved", "passed"]
STATES: Final[tuple[State, ...]] = ("regressed", "failing", "unchecked", "improved", "passed")

# On a try's run, beside the example's own slots.
EXPECTED_SLOT: Final = "trial.expected"
# The fields of a `Result` that its run carries to the server.
STORED_FIELDS: Final = (
    *("side", "example_id", "repeat"),
    *("status", "ok", "ok_stated", "scores", "unscored"),
)

T = TypeVar("T")

_ROUNDING: Final = 1e-9


@dataclass(slots=True, kw_only=True)
class Result:
    """One try of one side on one example. `unscored` names the scorers that raised."""

    side: Side
    example_id: str
    repeat: int = 0
    status: str
    ok: bool | None
    ok_stated: bool = False
    scores: dict[str, float]
    unscored: list[str]
    run_id: str = ""
    inst_id: str = ""
    # Only the process that ran it knows the rest. An absent output is `...`, as None is valid.
    duration_ms: float | None = None
    tokens: int | None = None
    version: str = ""
    output: Any = ...
    is_masked: bool = False
    error: str = ""
    # Who raised what: the side itself, or a scorer.
    raised: list[tuple[str, str]] = field(default_factory=list)
    # Only if a scorer asked for them.
    tool_calls: list[dict[str, Any]] | None = None


@dataclass(slots=True)
class ExampleResult:
    """One example. `means` has each measure's mean over the repeats, for A and for B."""

    example_id: str
    a: list[Result] = field(default_factory=list)
    b: list[Result] = field(default_factory=list)
    means: dict[str, tuple[float | None, float | None]] = field(default_factory=dict)
    state: State = "unchecked"
    # The measures that made it a regression, and B's try that shows it best.
    causes: list[str] = field(default_factory=list)
    shown: Result | None = None

    @property
    def only_returned(self) -> bool:
        """Whether nothing was checked of B's output: it has no score, and states no `ok`."""
        return all(
            one.status == SUCCESS and not (one.scores or one.unscored or one.ok_stated)
            for one in self.b
        )


class Scoreboard:
    """Every example that B has finished, in the order of `results`.

    `deciding` names the scores that can make a regression, and with none it is success. An example
    regresses if one is worse than A's or, where there is no A, is not a pass.
    """

    def __init__(
        self,
        results: Iterable[Result],
        scorers: Sequence[str],
        deciding: Sequence[str] | None = None,
        lower_is_better: Iterable[str] = (),
    ) -> None:
        self.scorers = list(scorers)
        self.deciding = self.scorers if deciding is None else list(deciding)
        self.lower_is_better = frozenset(lower_is_better)
        by_id: dict[str, ExampleResult] = {}
        seen: dict[str, set[float]] = defaultdict(set)
        for result in results:
            entry = by_id.setdefault(result.example_id, ExampleResult(result.example_id))
            (entry.a if result.side == "a" else entry.b).append(result)
            for name, score in result.scores.items():
                seen[name].add(score)
        self._worst = {
            name: max([*seen[name], 1]) if name in self.lower_is_better else min([*seen[name], 0])
            for name in self.scorers
        }
        # On a scale such as 1 to 5, no score is known to be a pass.
        self.without_pass_mark = [
            name
            for name in self.deciding
            if name not in self.lower_is_better and max(seen[name], default=0) > 1
        ]
        self.examples = [entry for entry in by_id.values() if entry.b]
        for entry in self.examples:
            self._classify(entry)
        self.counts = Counter(entry.state for entry in self.examples)
        self.has_baseline = any(entry.a for entry in self.examples)

    @property
    def regressed_word(self) -> str:
        return "regressed" if self.has_baseline else "failed"

    @property
    def measures(self) -> list[str | None]:
        """None stands for success, since a scorer may have that name."""
        return [*self.scorers, None]

    def mean(self, measure: str | None, side: Side = "b") -> tuple[float | None, int]:
        """Over the examples that have the measure, and how many those are."""
        means = (one.means[label(measure)][side == "b"] for one in self.examples)
        known = [mean for mean in means if mean is not None]
        return (fmean(known) if known else None), len(known)

    def _value(self, result: Result, measure: str | None) -> float | None:
        """A call or a scorer that raised gets the worst score: else crashing would help."""
        if measure is None:
            return 0.0 if result.status != SUCCESS else None if result.ok is None else +result.ok
        if result.status != SUCCESS or measure in result.unscored:
            return self._worst[measure]
        return result.scores.get(measure)

    def _classify(self, entry: ExampleResult) -> None:
        for measure in self.measures:
            a, b = (
                _mean(self._value(result, measure) for result in side)
                for side in (entry.a, entry.b)
            )
            entry.means[label(measure)] = a, b
        scored = [name for name in self.deciding if entry.means[label(name)][1] is not None]
        gains, short = [], []
        measures: Sequence[str | None] = scored or (None,)
        for measure in measures:
            a, b = entry.means[label(measure)]
            sign = -1 if measure in self.lower_is_better else 1
            if b is None:
                continue
            if measure not in self.without_pass_mark:
                short.append(b > _ROUNDING if sign < 0 else b < 1 - _ROUNDING)
            is_unscored = any(measure in result.unscored for result in entry.b)
            if a is not None:
                gains.append(sign * (b - a))
                is_worse = gains[-1] < -_ROUNDING
            else:
                is_worse = measure not in self.without_pass_mark and short[-1]
            if is_worse or is_unscored:
                entry.causes.append(label(measure))
                entry.shown = entry.shown or self._lowest(entry.b, measure, sign)
        entry.shown = entry.shown or entry.b[0]
        if entry.causes:
            entry.state = "regressed"
        elif any(gain > _ROUNDING for gain in gains):
            entry.state = "improved"
        elif any(short):
            entry.state = "failing"
        elif (gains or short) and (scored or not self.deciding) and not entry.only_returned:
            entry.state = "passed"

    def _lowest(self, results: list[Result], measure: str | None, sign: int) -> Result:
        return min(results, key=lambda result: sign * (self._value(result, measure) or 0))


def in_pairs(tries: Mapping[tuple[Side, str, int], T], *, is_rerun: bool) -> list[tuple[T, T]]:
    """By side, example and repeat. A recording is paired with each of B's repeats."""
    found = (
        (tries.get(("a", example_id, repeat * is_rerun)), one)
        for (side, example_id, repeat), one in sorted(tries.items(), key=lambda item: item[0])
        if side == "b"
    )
    return [(a, b) for a, b in found if a is not None]


def label(measure: str | None) -> str:
    """The measure's name as a metric of the comparison."""
    return metrics.SUCCESS if measure is None else metrics.metric_of(measure)


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) / len(known) if known else None
