"""The conditions under which a trial fails a check."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from obagent_evals.trials.public import TrialError
from obagent_evals.trials.results import SUCCESS, Scoreboard, label
from obagent_otel._plural import counted


class Check(NamedTuple):
    """`passed` is None where the trial cannot tell, which is no pass."""

    gate: str
    passed: bool | None
    finding: str


@dataclass(frozen=True)
class Gates:
    """In `min_scores`, the name "" stands for the trial's metric."""

    max_regressions: int | None = None
    min_scores: Mapping[str, float] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return self.max_regressions is not None or bool(self.min_scores)

    def named(self, scorers: Sequence[str], metric: str, *, lower_is_better: bool) -> "Gates":
        """With each score under its own name. Raises `TrialError` for what cannot be checked."""
        if self.max_regressions is not None and self.max_regressions < 0:
            raise TrialError("The most regressions cannot be less than 0.")
        known = [*map(label, scorers), SUCCESS]
        min_scores = {name or metric: minimum for name, minimum in self.min_scores.items()}
        for name, minimum in min_scores.items():
            if name not in known:
                raise TrialError(f"A least score is for {', '.join(known)}, and not {name!r}.")
            if name == metric and lower_is_better:
                raise TrialError(f"Lower is better for {name}, so it cannot have a least score.")
            if not math.isfinite(minimum):
                raise TrialError(f"The least score of {name} is {minimum}, and must be a number.")
        return Gates(self.max_regressions, min_scores)

    def check(self, board: Scoreboard) -> Iterator[Check]:
        if self.max_regressions is not None:
            gate = f"at most {counted(self.max_regressions, 'regression')}"
            yield Check(gate, *_regressions(board, self.max_regressions))
        measures = {label(measure): measure for measure in board.measures}
        for name, minimum in self.min_scores.items():
            mean, count = board.mean(measures[name])
            gate = f"{name} at least {minimum:g}"
            if mean is None:
                yield Check(gate, None, "no example has this score")
            else:
                finding = f"it is {mean:.6g}, over {counted(count, 'example')}"
                yield Check(gate, mean >= minimum or math.isclose(mean, minimum), finding)


def _regressions(board: Scoreboard, most: int) -> tuple[bool | None, str]:
    found, total = board.counts["regressed"], len(board.examples)
    finding = f"{found:,} of {counted(total, 'example')} regressed"
    if found > most:
        return False, finding
    if board.without_pass_mark and not all(one.a for one in board.examples):
        name = board.without_pass_mark[0]
        return None, f"{name} goes above 1, so it needs a baseline or a least score"
    if board.counts["unchecked"] == total:
        return None, "no example has a score, or says whether it worked"
    # As with no key in CI, where the baseline fails alike.
    if all(result.status != SUCCESS for one in board.examples for result in one.b):
        return None, "no call of the candidate returned"
    return True, finding
