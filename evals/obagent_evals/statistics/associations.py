"""Which of many traits are associated with failing, corrected for multiple testing."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Final, Generic, NamedTuple, TypeVar

import numpy as np

from obagent_evals.statistics.estimates import LEVEL
from obagent_evals.statistics.observations import Observation
from obagent_evals.statistics.samples import samples_of
from obagent_evals.statistics.verdict import decide

Trait = TypeVar("Trait", bound=Hashable)

# A rarer trait could never pass, and looking at it would only make the others' test stricter.
_MIN_INSTANCES: Final = 5
_MAX_TRAITS: Final = 500
# Below this correlation, in standard errors, none passes. That saves testing most of them.
_MIN_Z: Final = 1.5


class Association(NamedTuple, Generic[Trait]):
    """The `traits` all pick the same instances. Those that have them fail more, or else less."""

    traits: list[Trait]
    fails_more: bool


def associations(
    failed: Sequence[Observation], holders: Mapping[Trait, Sequence[int]]
) -> tuple[list[Association[Trait]], int]:
    """The strongest first, and how many traits were tested.

    `failed` has 1 or 0 for each instance, and `holders` the indexes of those with each trait.
    Each is tested as two versions would be, with a Bonferroni correction of the 5% level.
    """
    [every] = samples_of(failed)
    alike: dict[bytes, list[Trait]] = {}
    testable = [
        one for one in holders if _MIN_INSTANCES <= len(holders[one]) <= len(every) - _MIN_INSTANCES
    ]
    testable.sort(key=lambda one: abs(2 * len(holders[one]) - len(every)))
    for trait in testable[:_MAX_TRAITS]:
        has = np.zeros(len(every), bool)
        has[list(holders[trait])] = True
        alike.setdefault(has.tobytes(), []).append(trait)

    found = []
    for packed, traits in alike.items() if len(every) and np.ptp(every.values) else ():
        has = np.frombuffer(packed, bool)
        strength = float(np.corrcoef(has, every.values)[0, 1])
        # Of two traits that are each other's opposite, report the one that goes with failing.
        is_mirror = strength < 0 and (~has).tobytes() in alike
        if is_mirror or abs(strength) * len(every) ** 0.5 < _MIN_Z:
            continue
        sides = every.where(~has), every.where(has)
        verdict = decide(*sides, lower_is_better=True, level=LEVEL / len(alike)).verdict
        if verdict != "unclear":
            found.append((abs(strength), Association(traits, verdict == "worse")))
    return [one for _, one in sorted(found, key=lambda pair: -pair[0])], len(alike)
