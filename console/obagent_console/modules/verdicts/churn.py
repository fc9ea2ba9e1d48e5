"""Detects a module that keeps getting new versions, and finds the likely cause."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final, Literal

from obagent_console.modules.queries import Module, Version
from obagent_console.modules.verdicts.changes import Change
from obagent_console.rendering.differences import by_word

# It takes this many versions in a row, since someone who tries prompts by hand also makes a few.
VERSIONS: Final = 5
Cause = Literal["time", "identifier", "number", "text", "unknown"]

_CHANGING: Final[dict[Cause, re.Pattern[str]]] = {
    "time": re.compile(
        r"\d{1,4}[-/.年]\d{1,2}[-/.月]\d{1,4}(?:[T ][\d:.+]{5,}Z?)?|\b\d{1,2}:\d\d(?::[\d.]+)?"
        r"|\b(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day\b"
        r"|\b(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}\.? \d{1,2}\b"
    ),
    "identifier": re.compile(r"\b(?:0x)?[0-9a-f][0-9a-f-]{7,}\b", re.IGNORECASE),
    "number": re.compile(r"\d+"),
}


@dataclass(frozen=True)
class Churn:
    """`part` is the key of the structure that keeps changing, with one `example` of it."""

    cause: Cause
    of_variants: bool
    part: str = ""
    example: tuple[str, str] | None = None


def is_churning(module: Module) -> bool:
    """As far as counts alone can tell."""
    return module.versions >= VERSIONS and 2 * module.versions > module.runs


def churn_of(latest: Sequence[Version], history: Sequence[Sequence[Change]]) -> Churn | None:
    """`history` are the changes from each of the latest versions to the next, where known."""
    if len(latest) < VERSIONS:
        return None
    of_variants = latest[0].is_variant
    are_short_lived = all(version.runs == 1 for version in latest[:VERSIONS])
    parts = [{change.part for change in changed} for changed in history]
    always = set.intersection(*parts) if len(history) >= VERSIONS - 1 else set()
    if not always:
        return Churn("unknown", of_variants) if are_short_lived else None

    changes = [change for changed in history for change in changed if change.part == min(always)]
    cause: Cause = next((cause for cause in _CHANGING if _is_only(cause, changes)), "text")
    # A date makes a version a day, however many runs each has.
    if not (are_short_lived or cause == "time"):
        return None
    return Churn(cause, of_variants, changes[0].part, _example(changes[0], cause))


def _is_only(cause: Cause, changes: Sequence[Change]) -> bool:
    blanked = _CHANGING[cause].sub
    return all(blanked("", one.before or "") == blanked("", one.after or "") for one in changes)


def _example(change: Change, cause: Cause) -> tuple[str, str] | None:
    before, after = change.before or "", change.after or ""
    if pattern := _CHANGING.get(cause):
        pairs = list(zip(pattern.findall(before), pattern.findall(after), strict=False))
    else:
        pairs = [(piece.before, piece.after) for piece in by_word(before, after)]
    return next(((old[:60], new[:60]) for old, new in pairs if old != new), None)
