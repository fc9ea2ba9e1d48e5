"""What a trial will do, and how that is told to the user before it starts."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from obagent_evals.client import ConsoleClient
from obagent_evals.trials.arguments import Callee
from obagent_evals.trials.attempts import Attempt
from obagent_evals.trials.resending import Resender
from obagent_otel._plural import counted

# What makes a side's output. None is the recording.
Maker = Callee | Resender | None


@dataclass
class Plan:
    """`attempts` are those still to make. `shared` is written on each, for the server."""

    trial_id: str
    client: ConsoleClient
    old: Maker
    new: Maker
    scorers: list[Callee]
    attempts: list[Attempt]
    already_made: int
    skipped: Counter[str]
    shared: dict[str, Any]
    concurrency: int

    def description(self) -> list[str]:
        shared = self.shared
        calls = Counter(attempt.side for attempt in self.attempts if attempt.work)
        lines = [
            f"Trial {self.trial_id} of {shared['module_key']}, "
            f"on {counted(shared['instances'], 'recorded instance')}.",
            f"  A  {_told(self.old, 'the old prompt', calls['a'])}",
            f"  B  {_told(self.new, 'the candidate', calls['b'])}",
            f"{counted(calls.total(), 'call')} in all, at most {self.concurrency} at a time.",
        ]
        if self.already_made:
            lines.append("What was finished before is not repeated.")
        if self.scorers:
            names = ", ".join(scorer.name for scorer in self.scorers)
            lines.append(f"Scored by {names}, on {counted(len(self.attempts), 'output')}.")
        lines += skipping(self.skipped)
        if isinstance(self.new, Resender):
            lines += [f"{why}: {counted(n, 'call')}." for why, n in self.new.doubts.items()]
        if shared["by_outcome"] and self.old is None:
            lines.append(
                "There will be no verdict: the instances were chosen by how they went, and the old "
                "version is not run again. Give it as the baseline to get one."
            )
        if isinstance(self.old, Callee) or isinstance(self.new, Callee):
            lines.append("The code runs for real, with its tools and all that they change or cost.")
        else:
            lines.append("The model is called for real, and no tool is run.")
        return lines


def skipping(skipped: Counter[str]) -> list[str]:
    return [f"Skipped {counted(n, 'instance')}: {why}" for why, n in skipped.most_common()]


def _told(maker: Maker, role: str, calls: int) -> str:
    if maker is None:
        return "as recorded"
    if isinstance(maker, Callee):
        return f"the {maker.role} {maker.name}: {counted(calls, 'call')}"
    return f"{role}, on {', '.join(sorted(maker.model_names))}: {counted(calls, 'model call')}"
