"""Made-up sides of a comparison."""

import numpy as np

from obagent_evals.statistics.samples import Observation, samples_of
from obagent_evals.statistics.verdict import judge

# Of the 50 airline tasks of Sierra's tau-bench (MIT), how many GPT-4o solved 0 to 4 times of 4.
REAL_TASKS = np.repeat(range(5), [14, 12, 10, 4, 10])


def side(name, runs, inputs=None, sessions=None):
    """`runs` has a value, or a row of values, for each run. The other two name each run's."""
    return [
        Observation(
            f"{name}{run}",
            f"{name}{run}.{branch}",
            "" if inputs is None else f"{inputs[run]}.{branch}",
            float(value),
            "" if sessions is None else f"{name}{sessions[run]}",
        )
        for run, values in enumerate(runs)
        for branch, value in enumerate(np.atleast_1d(values))
    ]


def judged(a, b, **options):
    return judge(*samples_of(a, b), **options)


def sample(observations):
    return samples_of(observations)[0]
