"""Reasons to doubt that a difference in outcome comes from the module's own change."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Final, Literal

from obagent_console.modules.instances import Outcome
from obagent_console.modules.verdicts.neighbours import Neighbours
from obagent_console.web.language import _

# A value this rare, such as a fallback model's, is no change of circumstances.
LEAST_SHARE: Final = 0.1


@dataclass(frozen=True)
class Caution:
    kind: Literal[
        "callee", "model", "environment", "unknown_outcomes", "success", "scale", "judge", "trial"
    ]
    message: str


def cautions(
    a: Sequence[Outcome], b: Sequence[Outcome], neighbours: Neighbours, *, model_changed: bool
) -> Iterator[Caution]:
    """With `model_changed`, another model is the very change that is being judged."""
    callees_a, callees_b = _callee_versions(a, neighbours), _callee_versions(b, neighbours)
    for key in sorted(callees_a.keys() & callees_b.keys()):
        if moved := _moved(callees_a[key], callees_b[key]):
            text = _("It calls {key}, which changed too: {a} in A, {b} in B.", key=key, **moved)
            yield Caution("callee", text)

    # A call that failed has only the name that was asked for, and an answer has a longer one.
    answered = ([one for one in side if one.status == "success"] for side in (a, b))
    models = ([model for outcome in side for model in outcome.models] for side in answered)
    if not model_changed and (moved := _moved(*models)):
        text = _("The model that answered changed too: {a} in A, {b} in B.", **moved)
        yield Caution("model", text)

    if moved := _moved(*([outcome.environment or "–" for outcome in side] for side in (a, b))):
        text = _("The environment changed too: {a} in A, {b} in B.", **moved)
        yield Caution("environment", text)

    if any(2 * sum(outcome.ok is None for outcome in side) > len(side) for side in (a, b)):
        text = _(
            "Most instances do not say whether they worked, so success counts only the rest. "
            "Pass ok= to set_output."
        )
        yield Caution("unknown_outcomes", text)


def _callee_versions(outcomes: Sequence[Outcome], neighbours: Neighbours) -> dict[str, list[str]]:
    own = neighbours.calls(outcomes)
    # A node inside an agent has the agent's variant, and the agent may call itself.
    own_versions = {call.variant for call in own} | {call.fingerprint for call in own} | {""}
    versions = defaultdict(list)
    for call in neighbours.beneath(own):
        if (version := call.fingerprint or call.variant) not in own_versions:
            versions[call.module_key].append(version[:8])
    return versions


def _moved(a: Iterable[str], b: Iterable[str]) -> dict[str, str] | None:
    before, after = _usual(a), _usual(b)
    if not before or not after or before == after:
        return None
    return {"a": ", ".join(before), "b": ", ".join(after)}


def _usual(values: Iterable[str]) -> list[str]:
    counts = Counter(values)
    least = LEAST_SHARE * counts.total()
    return sorted(value for value, count in counts.items() if count >= least)
