"""Turns instances into independent samples. Instances of one run are not independent."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray

Floats = NDArray[np.float64]


@dataclass(slots=True)
class Observation:
    """One instance's value. `input_id` is equal for equal slots, and empty when there are none."""

    run_id: str
    inst_id: str
    input_id: str
    value: float


class Pair(NamedTuple):
    a: Observation
    b: Observation


def run_means(observations: Sequence[Observation]) -> Floats:
    return _means([one.run_id for one in observations], [one.value for one in observations])


def pair_up(a: Sequence[Observation], b: Sequence[Observation]) -> list[Pair]:
    """Instances with the same input, one to one, or none when the versions should not be paired.

    Both sides come oldest first. Of an input that one side ran more often, the latest are used.
    """
    if {one.input_id for one in a}.isdisjoint([one.input_id for one in b]):
        return []
    inputs_a, inputs_b = _by_input(a), _by_input(b)
    shared = [input_id for input_id in inputs_a if input_id in inputs_b]
    for side, inputs in ((a, inputs_a), (b, inputs_b)):
        if 2 * sum(len(inputs[input_id]) for input_id in shared) <= len(side):
            return []
    return [
        Pair(*both)
        for input_id in shared
        for both in zip(reversed(inputs_a[input_id]), reversed(inputs_b[input_id]), strict=False)
    ]


def pair_means(pairs: Sequence[Pair]) -> tuple[Floats, Floats] | None:
    """Each side's mean in each group of pairs, where pairs that share a run are one group.

    None when common inputs tie so many runs together that comparing run by run tells more.
    """
    runs = scipy.cluster.hierarchy.DisjointSet([one.run_id for pair in pairs for one in pair])
    for pair in pairs:
        runs.merge(pair.a.run_id, pair.b.run_id)
    fewest_runs = min(len({pair[side].run_id for pair in pairs}) for side in (0, 1))
    if 2 * runs.n_subsets < fewest_runs:
        return None
    groups = [runs[pair.a.run_id] for pair in pairs]
    return (
        _means(groups, [pair.a.value for pair in pairs]),
        _means(groups, [pair.b.value for pair in pairs]),
    )


def _by_input(observations: Iterable[Observation]) -> dict[str, list[Observation]]:
    found = defaultdict(list)
    for one in observations:
        if one.input_id:
            found[one.input_id].append(one)
    return found


def _means(groups: Sequence[Hashable], values: Sequence[float]) -> Floats:
    """In the order in which the groups first appear."""
    places: dict[Hashable, int] = {}
    placed = np.array([places.setdefault(group, len(places)) for group in groups], dtype=int)
    return (np.bincount(placed, weights=values) / np.bincount(placed)).astype(np.float64)
