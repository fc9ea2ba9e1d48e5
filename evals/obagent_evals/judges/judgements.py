"""A judge's result for one instance. It is stored as an annotation, by the judge's version."""

from collections.abc import Mapping
from typing import Any, Final, NamedTuple

from obagent_evals.formats import shorten
from obagent_semconv import fingerprint
from obagent_semconv.annotating import MAX_NAME_CHARS, Statement
from obagent_semconv.text import storable

AUTHOR_PREFIX: Final = "judge:"
VERSION_CHARS: Final = 12
AUTHOR_CHARS: Final = len(AUTHOR_PREFIX) + VERSION_CHARS
# People's ratings of a random sample go by the judge's name with this after it.
RATING_SUFFIX: Final = " (random rating)"
MAX_JUDGE_NAME_CHARS: Final = MAX_NAME_CHARS - len(RATING_SUFFIX)
# Why there is no score. A skipped instance was never sent to the judge.
SKIPPED: Final = "skipped"
PROBLEMS: Final = (SKIPPED, "unsure", "unreadable", "refused", "failed")
MAX_PENDING: Final = 100_000
_MAX_REASON_CHARS: Final = 2_000
_LONGEST_STREAK: Final = 20


class NoScore(Exception):
    """`problem` is one of `PROBLEMS`."""

    def __init__(self, problem: str, reason: str) -> None:
        super().__init__(f"{problem}: {reason}")
        self.problem, self.reason = problem, reason


class Score(NamedTuple):
    value: float
    reason: str = ""


class Judgement(NamedTuple):
    """It has a `score` or a `problem`."""

    run_id: str
    inst_id: str
    score: float | None
    reason: str
    problem: str = ""

    def shortened(self) -> "Judgement":
        return self._replace(reason=shorten(storable(self.reason).strip(), _MAX_REASON_CHARS))

    def statement(self, name: str, version: str, *, by_model: bool) -> Statement:
        reason = self.shortened().reason
        text = f"{self.problem}: {reason}" if self.problem else reason
        return Statement(name, self.score, text, "model" if by_model else "code", author(version))


class Streak:
    """Judgements in a row that went wrong. An outage or a wrong key must not use up a backlog."""

    def __init__(self) -> None:
        self._failures: list[Judgement] = []

    def add(self, judgement: Judgement) -> bool:
        """Whether to stop after this one."""
        if judgement.problem in ("", "unsure"):
            self._failures = []
        elif judgement.problem != SKIPPED:
            self._failures = [*self._failures, judgement][-_LONGEST_STREAK:]
        return self.is_too_long and judgement.problem != SKIPPED

    @property
    def is_too_long(self) -> bool:
        return len(self._failures) == _LONGEST_STREAK

    def describe(self) -> str:
        """Empty unless it is too long."""
        if not self.is_too_long:
            return ""
        last = self._failures[-1]
        judgements = storable(f"{last.problem}: {last.reason[:300]}")
        return f"{_LONGEST_STREAK} instances in a row got no score. The last was “{judgements}”."


class Identity(NamedTuple):
    """Names a judge of one module. The judge is itself a module, with a `key` and a `version`."""

    project: str
    module_key: str
    name: str
    structure: Mapping[str, Any]

    @property
    def key(self) -> str:
        return own_key(self.project, self.module_key, self.name)

    @property
    def by_model(self) -> bool:
        return "model" in self.structure

    @property
    def kind(self) -> str:
        return "llm" if self.by_model else "code"

    @property
    def version(self) -> str:
        return fingerprint(self.key, self.kind, self.structure)[:VERSION_CHARS]


def author(version: str) -> str:
    return AUTHOR_PREFIX + version


def own_key(project: str, module_key: str, name: str) -> str:
    return f"{project}.{module_key.removeprefix(f'{project}.')}.judge.{name}"


def checked_name(name: str) -> str:
    """Raises ValueError."""
    name = name.strip()
    if not (0 < len(name) <= MAX_JUDGE_NAME_CHARS and name.isprintable()):
        raise ValueError(f"A judge's name is 1 to {MAX_JUDGE_NAME_CHARS} characters on one line.")
    if name.endswith(RATING_SUFFIX):
        raise ValueError(f"A name that ends in{RATING_SUFFIX} is kept for people's ratings.")
    return name
