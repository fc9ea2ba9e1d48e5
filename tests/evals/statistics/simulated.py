"""Made-up sides of a comparison."""

import numpy as np

from obagent_evals.statistics.observations import Observation
from obagent_evals.statistics.samples import samples_of
from obagent_evals.statistics.verdict import decide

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


def decided(a, b, **options):
    return decide(*samples_of(a, b), **options)


def sample(observations):
    return samples_of(observations)[0]


def successes(rate):
    return lambda rng, runs: rng.random(runs) < rate


def fan_outs(width):
    """Each run has luck of its own, which all its branches share."""
    return lambda rng, runs: rng.random((runs, width)) < rng.beta(1.5, 0.5, (runs, 1))


def latencies(rng, runs):
    return rng.lognormal(6, 1.2, runs)


def stars(rng, runs):
    return rng.choice(5, runs, p=[0.05, 0.05, 0.1, 0.2, 0.6]) + 1


def independent(draw, runs_a, runs_b, *, paired=False, draw_b=None):
    inputs = range(max(runs_a, runs_b)) if paired else None
    return lambda rng: (
        side("a", draw(rng, runs_a), inputs),
        side("b", (draw_b or draw)(rng, runs_b), inputs),
    )


def clustered(runs_a, runs_b, *, inputs=None, session=None, shared=True, timed=False):
    """Each version is good at some inputs and bad at others, and a session's runs share luck.

    `inputs(rng, runs)` numbers each run's input. `shared` inputs are the same on both sides.
    """

    def one(rng, name, runs):
        luck, named, sessions = np.zeros(runs), None, None
        if inputs:
            numbers = inputs(rng, runs)
            luck += rng.normal(0, 2, numbers.max() + 1)[numbers]
            named = [f"{'' if shared else name}{number}" for number in numbers]
        if session:
            sessions = np.arange(runs) // session
            luck += rng.normal(0, 2, runs)[sessions]
        luck += rng.logistic(size=runs)
        return side(name, np.exp(luck / 3) if timed else luck > -1, named, sessions)

    return lambda rng: (one(rng, "a", runs_a), one(rng, "b", runs_b))


def in_turn(count):
    return lambda rng, runs: np.arange(runs) % count


def at_random(count):
    return lambda rng, runs: rng.integers(count, size=runs)


def popular(rng, runs):
    return np.minimum(rng.zipf(1.4, runs), 500)


def greeted(rng, runs):
    """Every fourth run says "hi"."""
    return np.arange(runs) * (np.arange(runs) % 4 > 0)


def real_tasks(rng):
    """One agent on both sides, which meet different tasks."""
    tasks = np.repeat(rng.permutation(50), 4).reshape(2, 100)
    return [
        side(name, np.arange(100) % 4 < REAL_TASKS[own], own)
        for name, own in zip("ab", tasks, strict=True)
    ]
