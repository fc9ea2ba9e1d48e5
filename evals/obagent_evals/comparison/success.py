"""Whether two sides mean the same by success: one may state `ok` where the other only returns."""

from collections.abc import Sequence
from typing import NamedTuple

from obagent_evals.comparison.metrics import Outcome
from obagent_evals.language import _


class Mismatch(NamedTuple):
    """Without `is_sure`, the stating side also just returns, so it may state only failures."""

    reason: str
    is_sure: bool


def mismatch(a: Sequence[Outcome], b: Sequence[Outcome]) -> Mismatch | None:
    for stating, returning, letters in ((a, b, "AB"), (b, a, "BA")):
        if _states(stating) and _returns(returning) and not _states(returning):
            reason = _(
                "{stating} states whether it worked, and {returning} merely returned, which always "
                "counts as success. State ok in both, or compare them on a score.",
                stating=letters[0],
                returning=letters[1],
            )
            return Mismatch(reason, not _returns(stating))
    return None


def _states(side: Sequence[Outcome]) -> bool:
    return any(one.ok_stated for one in side)


def _returns(side: Sequence[Outcome]) -> bool:
    return any(one.ok and one.ok_stated is False for one in side)
