"""Chooses the one version of a judge whose scores a comparison uses."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple


class JudgeChoice(NamedTuple):
    """`unscored` is A's and B's. `others` counts the versions that are left out."""

    author: str
    unscored: tuple[int, int]
    others: int


def choose(
    a: Sequence[Mapping[str, Any]], b: Sequence[Mapping[str, Any]]
) -> dict[str, JudgeChoice]:
    """By name. Each row has a `name`, an `author`, its `latest` time, `scored` and `unscored`.

    It is the latest version that has covered both sides at least half as well as any. So a new
    rubric that was tried on a few instances does not displace the old one's thousands.
    """
    by_name: dict[str, dict[str, list[Mapping[str, Any]]]] = defaultdict(dict)
    nothing = {"scored": 0, "unscored": 0, "latest": 0}
    for index, side in enumerate((a, b)):
        for row in side:
            by_name[row["name"]].setdefault(row["author"], [nothing, nothing])[index] = row
    chosen = {}
    for name, versions in by_name.items():
        coverage = {by: min(row["scored"] for row in rows) for by, rows in versions.items()}
        _latest, author = max(
            (max(row["latest"] for row in versions[by]), by)
            for by in versions
            if 2 * coverage[by] >= max(coverage.values())
        )
        before, after = versions[author]
        chosen[name] = JudgeChoice(
            author, (before["unscored"], after["unscored"]), len(versions) - 1
        )
    return chosen
