"""Reasons why a verdict may mislead: something else changed too, or B no longer runs."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Final, Literal

from obagent_console.modules.instances import Outcome
from obagent_console.modules.queries import Version
from obagent_console.modules.verdicts.call_graph import CallGraph
from obagent_console.web.language import _

# A value this rare, such as a fallback model's, is ignored.
MIN_SHARE: Final = 0.1
# A version that still runs beside another seldom pauses for this many of its mean intervals.
_STOPPED_AFTER_INTERVALS: Final = 5


@dataclass(frozen=True)
class ComparisonWarning:
    kind: Literal[
        "rolled_back",
        "callee",
        "model",
        "environment",
        "unknown_outcomes",
        "success",
        "scale",
        "judge",
        "trial",
    ]
    message: str


def confounders(
    a: Sequence[Outcome], b: Sequence[Outcome], graph: CallGraph, *, model_changed: bool
) -> Iterator[ComparisonWarning]:
    """With `model_changed`, the model is the change under comparison."""
    callees_a, callees_b = _callee_versions(a, graph), _callee_versions(b, graph)
    for key in sorted(callees_a.keys() & callees_b.keys()):
        if values := _difference(callees_a[key], callees_b[key]):
            text = _("It calls {key}, which changed too: {a} in A, {b} in B.", key=key, **values)
            yield ComparisonWarning("callee", text)

    # A failed call has only the requested model's name, which is shorter than a response's.
    answered = ([one for one in side if one.status == "success"] for side in (a, b))
    models = ([model for outcome in side for model in outcome.models] for side in answered)
    if not model_changed and (values := _difference(*models)):
        text = _("The model that answered changed too: {a} in A, {b} in B.", **values)
        yield ComparisonWarning("model", text)

    if values := _difference(
        *([outcome.environment or "–" for outcome in side] for side in (a, b))
    ):
        text = _("The environment changed too: {a} in A, {b} in B.", **values)
        yield ComparisonWarning("environment", text)

    if any(2 * sum(outcome.ok is None for outcome in side) > len(side) for side in (a, b)):
        text = _(
            "Most instances do not say whether they worked, so success counts only the rest. "
            "Pass ok= to set_output."
        )
        yield ComparisonWarning("unknown_outcomes", text)


def rollback(a: Version, b: Version) -> Iterator[ComparisonWarning]:
    """Without this, "B is worse" reads as if the rollback had failed."""
    interval = (b.last_seen - b.first_seen) / b.instances
    has_stopped = a.last_seen - b.last_seen > _STOPPED_AFTER_INTERVALS * interval
    if has_stopped and a.first_seen < b.first_seen:
        text = _(
            "B seems to have been rolled back: it has stopped running, and A has run since. "
            "The verdict is about B, not about what runs now."
        )
        yield ComparisonWarning("rolled_back", text)


def _callee_versions(outcomes: Sequence[Outcome], graph: CallGraph) -> dict[str, list[str]]:
    own = graph.calls(outcomes)
    # A node inside an agent has the agent's variant, and the agent may call itself.
    own_versions = {call.variant for call in own} | {call.fingerprint for call in own} | {""}
    versions = defaultdict(list)
    for call in graph.descendants(own):
        if (version := call.fingerprint or call.variant) not in own_versions:
            versions[call.module_key].append(version[:8])
    return versions


def _difference(a: Iterable[str], b: Iterable[str]) -> dict[str, str] | None:
    before, after = _usual(a), _usual(b)
    if not before or not after or before == after:
        return None
    return {"a": ", ".join(before), "b": ", ".join(after)}


def _usual(values: Iterable[str]) -> list[str]:
    counts = Counter(values)
    least = MIN_SHARE * counts.total()
    return sorted(value for value, count in counts.items() if count >= least)
