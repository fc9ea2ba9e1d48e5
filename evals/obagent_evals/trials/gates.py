"""The conditions under which a trial fails a check."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from obagent_evals.trials.errors import TrialError
from obagent_evals.trials.results import SUCCESS, ExampleResult, Scoreboard, label
from obagent_otel._plural import counted


class Check(NamedTuple):
    """`passed` is None where the trial cannot tell, which does not count as a pass."""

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
            raise TrialError("max_regressions must be 0 or more.")
        known = [*map(label, scorers), SUCCESS]
        min_scores = {name or metric: minimum for name, minimum in self.min_scores.items()}
        for name, minimum in min_scores.items():
            if name not in known:
                raise TrialError(f"A minimum score applies to {', '.join(known)}, not {name!r}.")
            if name == metric != SUCCESS and lower_is_better:
                raise TrialError(f"Lower is better for {name}, so it cannot have a minimum.")
            if not math.isfinite(minimum):
                raise TrialError(f"The minimum score of {name} must be a number, not {minimum}.")
        return Gates(self.max_regressions, min_scores)

    def check(self, board: Scoreboard) -> Iterator[Check]:
        """A pass says how many examples only had to return."""
        count = sum(one.only_returned for one in board.examples)
        caveat = (
            f". {count:,} of {counted(len(board.examples), 'example')} got no score, so any "
            "output passes there. Fill in `expected`, or give a scorer"
        )
        for one in self._checks(board):
            yield one._replace(finding=one.finding + caveat) if one.passed and count else one

    def _checks(self, board: Scoreboard) -> Iterator[Check]:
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
    finding = f"{found:,} of {counted(total, 'example')} {board.regressed_word}"
    if found > most:
        return False, finding
    if board.without_pass_mark and not all(one.a for one in board.examples):
        name = board.without_pass_mark[0]
        return None, f"{name} goes above 1, so it needs a baseline or a minimum score"
    asks_only_success = not board.deciding and board.mean(None)[0] is not None
    if board.counts["unchecked"] == total and not asks_only_success:
        return None, "no example has a score, or says whether it worked"
    # As with no key in CI, where the baseline fails alike.
    if all(result.status != SUCCESS for one in board.examples for result in one.b):
        return None, "no call of the candidate returned"
    # Against a baseline that is broken, any wrong output would be no worse.
    baseline = [result for one in board.examples for result in one.a]
    if board.counts["failing"] and all(result.status != SUCCESS for result in baseline):
        return None, "no call of the baseline returned, and some examples still fail"
    if lost := sum(_lost_its_score(one, board) for one in board.examples):
        return None, f"only the baseline has a score on {counted(lost, 'example')}"
    return True, finding


def _lost_its_score(entry: ExampleResult, board: Scoreboard) -> bool:
    """A scorer that returns None for the candidate's broken output must not hide it."""
    had_score = any(name in result.scores for result in entry.a for name in board.deciding)
    return had_score and all(entry.means[label(name)][1] is None for name in board.deciding)


def verdict_fails(verdict: str | None, fail_on: str | None) -> bool:
    """`worse` always fails. Having no verdict at all counts as unclear."""
    return (verdict or "unclear") in ("worse", fail_on)
