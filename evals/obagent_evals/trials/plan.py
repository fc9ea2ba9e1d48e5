"""A trial's options, and its plan with the description that is shown before it starts."""

import os
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Final, NamedTuple

from obagent_evals.client import ConsoleClient
from obagent_evals.datasets.examples import Example
from obagent_evals.trials.arguments import UserFunction
from obagent_evals.trials.attempts import Attempt
from obagent_evals.trials.gates import Gates
from obagent_evals.trials.public import Dataset, Function, Scorers
from obagent_evals.trials.resending import Resender
from obagent_evals.trials.results import Result
from obagent_evals.trials.scoring import Scorer
from obagent_otel._plural import counted

# What makes a side's output. None is the recording.
Target = UserFunction | Resender | None

_IDS_NAMED: Final = 3


class TrialOptions(NamedTuple):
    """The arguments of `trial` that are not about choosing instances."""

    scorers: Scorers
    concurrency: int
    candidate: Function | None = None
    prompt: str | None = None
    model: Any = None
    baseline: Function | str | os.PathLike[str] | None = None
    metric: str = ""
    lower_is_better: bool = False
    dataset: Dataset | None = None
    encoding: str = "utf-8"
    parameters: Mapping[str, Any] = {}
    repeats: int = 1
    tools: str = "live"
    offline: bool = False
    gates: Gates = Gates()
    fail_on: str | None = None
    margin: str = ""

    @property
    def is_gated(self) -> bool:
        return bool(self.gates or self.fail_on or self.margin)


@dataclass(kw_only=True)
class Plan:
    """`attempts` are those still to make. `shared` is written on each, for the server.

    An offline trial has no `client`. `skipped` has the reason for each example that is left out.
    `notes` are shown both before the trial and in its report.
    """

    trial_id: str
    client: ConsoleClient | None
    options: TrialOptions
    old: Target
    new: Target
    scorers: list[Scorer]
    examples: list[Example]
    attempts: list[Attempt]
    skipped: dict[str, str]
    shared: dict[str, Any]
    dataset: str = ""
    notes: list[str] = field(default_factory=list)
    resumed_results: list[Result] = field(default_factory=list)

    def description(self) -> list[str]:
        shared, options = self.shared, self.options
        calls = Counter(attempt.side for attempt in self.attempts if attempt.work)
        unit = "example" if self.dataset else "recorded instance"
        inputs = counted(shared["instances"], unit) + f" of {self.dataset}" * bool(self.dataset)
        inputs += f", {options.repeats:,} times each" * (options.repeats > 1)
        old = _describe(self.old, "the old prompt", calls["a"])
        lines = [
            f"Trial {self.trial_id} of {shared['module_key']}, on {inputs}.",
            *[f"  A  {old}"] * (shared["baseline"] != "none"),
            f"  B  {_describe(self.new, 'the candidate', calls['b'])}",
            f"{counted(calls.total(), 'call')} in all, at most {options.concurrency} at a time.",
        ]
        if self.resumed_results:
            lines.append("What was finished before is not repeated.")
        if self.scorers:
            names = ", ".join(scorer.name for scorer in self.scorers)
            lines.append(f"Scored by {names}, on {counted(len(self.attempts), 'output')}.")
        lines += self.notes
        if shared["by_outcome"] and shared["baseline"] == "recorded":
            lines.append(
                "There will be no verdict: the instances were chosen by how they went, and the old "
                "version is not run again. Give it as the baseline to get one."
            )
        if not (isinstance(self.old, UserFunction) or isinstance(self.new, UserFunction)):
            lines.append("The model is called for real, and no tool is run.")
        elif options.tools == "recorded":
            lines.append(
                "The code and its models run for real. LangChain's tools and @observe.tool are "
                "answered from the recording; any other side effect happens."
            )
        else:
            lines.append("The code runs for real, with its tools and all that they change or cost.")
        return lines


def skip_notes(skipped: dict[str, str], *, by_id: bool) -> list[str]:
    ids_by_reason = defaultdict(list)
    for example_id, why in skipped.items():
        ids_by_reason[why].append(example_id)
    lines, unit = [], "example" if by_id else "instance"
    for why, ids in sorted(ids_by_reason.items(), key=lambda item: -len(item[1])):
        named = f" ({', '.join(ids[:_IDS_NAMED] + ['…'] * (len(ids) > _IDS_NAMED))})" * by_id
        lines.append(f"Skipped {counted(len(ids), unit)}{named}: {why}")
    return lines


def _describe(target: Target, role: str, calls: int) -> str:
    if target is None:
        return "as recorded"
    if isinstance(target, UserFunction):
        return f"the {target.role} {target.name}: {counted(calls, 'call')}"
    return f"{role}, on {', '.join(sorted(target.model_names))}: {counted(calls, 'model call')}"
