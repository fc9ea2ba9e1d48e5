"""Short texts for examples and their results."""

import re
from collections.abc import Mapping
from typing import Any, Final

from obagent_console.datasets.trial_results import measure
from obagent_console.run.messages import gist
from obagent_console.trials.queries import Plan
from obagent_console.web.language import _
from obagent_evals import formats
from obagent_evals.scorers import answer_of
from obagent_evals.trials.results import ExampleResult, State

figure: Final = formats.score
_CHARS: Final = 300
_TONES: Final[dict[State, str]] = {
    "regressed": "bad",
    "failing": "warn",
    "unchecked": "plain",
    "improved": "good",
    "passed": "good",
}


def preview(value: Any) -> str:
    return gist(answer_of(value), _CHARS)


def input_preview(slots: Any) -> str:
    is_one = isinstance(slots, dict) and len(slots) == 1
    return gist(next(iter(slots.values())) if is_one else slots, _CHARS)


def score(standing: ExampleResult, plan: Plan) -> str:
    return figure(standing.means[measure(plan)][1])


def state(name: State, *, has_baseline: bool) -> str:
    return {
        "regressed": _("Regressed") if has_baseline else _("Failed"),
        "failing": _("Still failing"),
        "unchecked": _("Unchecked"),
        "improved": _("Improved"),
        "passed": _("Passed"),
    }[name]


def tone(name: State) -> str:
    return _TONES[name]


def revision(plan: Plan) -> str:
    if plan.dataset is None:
        return _("recorded instances")
    if isinstance(plan.dataset.revision, int):
        return _("revision {n}", n=plan.dataset.revision)
    return _("file {digest}", digest=plan.dataset.revision[:8])


def changes(counts: Mapping[str, str]) -> str:
    """What the edit that led to this page did, from its address."""
    n = {name: text for name, text in counts.items() if re.fullmatch(r"[0-9]{1,6}", text)}
    texts = {
        "added": _("Added: {n}.", n=n.get("added")),
        "updated": _("Updated: {n}.", n=n.get("updated")),
        "unchanged": _("Already in the dataset: {n}.", n=n.get("unchanged")),
        "removed": _("Removed: {n}.", n=n.get("removed")),
        "skipped": _(
            "Skipped because the input is masked, cut or missing: {n}.", n=n.get("skipped")
        ),
    }
    return " ".join(text for name, text in texts.items() if name in n)


def suggested_name(key: str) -> str:
    return re.sub(r"[^\w-]+", "-", key.rpartition(".")[2]).strip("-")[:100] or "examples"
