"""A verdict that stays valid however often it is asked for while B's runs arrive.

It is the ordinary verdict, at the level that Robbins's normal-mixture confidence sequence allows
for the evidence so far. So inputs and sessions count as they do everywhere else.
"""

import math
from typing import Final

import scipy

from obagent_evals.statistics.clustering import spread
from obagent_evals.statistics.samples import Sample
from obagent_evals.statistics.verdict import decide

# The change that it is quickest to find, in standard deviations. 90% to 70% is about that.
_EFFECT: Final = 0.5


def has_turned_worse(before: Sample, after: Sample, *, lower_is_better: bool, risk: float) -> bool:
    """`risk` is the chance of ever raising an alarm for a B that is as good as A."""
    if not (before and after):
        return False
    information = _EFFECT**2 / sum(1 / samples for samples in spread(before, after).effective_sizes)
    # The sequence has two sides, and only one raises an alarm.
    errors = math.sqrt((1 + 1 / information) * math.log((1 + information) / (2 * risk) ** 2))
    level = 2 * float(scipy.special.ndtr(-errors))
    return decide(before, after, lower_is_better=lower_is_better, level=level).verdict == "worse"
