"""A trial of a prompt, a model or parameters that the server runs for one of its pages.

No code of the user's runs, and no tool. The server stores the spans and gives the verdict.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any

from obagent_evals.datasets.examples import Example
from obagent_evals.judges import Judge
from obagent_evals.providers import PROVIDERS, is_remote_model
from obagent_evals.trials import attempts, workers
from obagent_evals.trials.errors import TrialError
from obagent_evals.trials.local_sink import LocalSink
from obagent_evals.trials.plan import TrialOptions
from obagent_evals.trials.planning import plan_trial
from obagent_evals.trials.resending import Resender
from obagent_evals.trials.results import Result
from obagent_evals.trials.selection import Selection
from obagent_evals.trials.tools import Tools
from obagent_otel._core.runtime import runtime

_CONCURRENCY = 4
# As with a wrong key. The rest would fail alike.
_FAILURES_TO_STOP = 8


class HostedTrial:
    """The server's entry point. Making one calls no model, and raises `TrialError`.

    `dataset` is the name and revision that the examples are of. With none, they are instances.
    """

    def __init__(
        self,
        key: str,
        examples: Sequence[Example],
        dataset: Mapping[str, Any] | None,
        *,
        prompt: str | None,
        model: str | None,
        parameters: Mapping[str, Any],
        scorer: str,
        judge: Mapping[str, Any] | None,
        repeats: int,
    ) -> None:
        named = [model, judge["model"] if judge else None]
        if not all(is_remote_model(one) for one in named if one is not None):
            providers = ", ".join(PROVIDERS.values())
            raise TrialError(f"Name the model as PROVIDER:NAME, with one of {providers}.")
        options = TrialOptions(
            prompt=prompt,
            model=model,
            parameters=parameters,
            scorers=[Judge(**judge)] if judge else [scorer] * bool(scorer),
            concurrency=_CONCURRENCY,
            dataset=examples,
            repeats=repeats,
            offline=True,
        )
        self._plan = plan = plan_trial(Selection(key), options)
        del plan.shared["dataset"]
        plan.shared["is_hosted"] = True
        plan.shared |= {"dataset": dict(dataset)} if dataset else {}
        assert isinstance(plan.new, Resender)
        self.inputs, self.calls = len(plan.examples), len(plan.attempts)
        self.models = sorted(plan.new.model_names | getattr(plan.old, "model_names", set()))
        self.has_scores, self.has_baseline = bool(plan.scorers), plan.old is not None
        self.notes = plan.notes

    def run(
        self,
        trial_id: str,
        done: Collection[tuple[str, str, int]],
        write: Callable[[bytes], object],
        is_stopped: Callable[[], bool],
    ) -> None:
        """Makes the tries that are not `done`. `write` gets each one's spans as OTLP JSON lines."""
        plan, results = self._plan, list[Result]()

        def make(attempt: attempts.Attempt) -> Result | None:
            if is_stopped() or _all_failed(results):
                return None
            # A sink each, so that a try is stored whole or not at all.
            lines: list[bytes] = []
            with runtime.divert(sink := LocalSink(lines.append)):
                results.append(result := attempts.run_attempt(attempt, context))
            sink.close()
            write(b"".join(lines))
            return result

        left = [a for a in plan.attempts if (a.side, a.example["id"], a.repeat) not in done]
        with workers.caller() as call:
            tools = Tools(are_recorded=False)
            context = attempts.TrialContext(trial_id, plan.shared, plan.scorers, call, tools, None)
            pool = workers.Workers([partial(make, attempt) for attempt in left], _CONCURRENCY)
            try:
                pool.run(lambda _result: None)
            finally:
                pool.join()
        if error := _all_failed(results, minimum=min(_FAILURES_TO_STOP, self.inputs)):
            raise TrialError(f"Every call of one side failed. {error}")


def _all_failed(results: list[Result], minimum: int = _FAILURES_TO_STOP) -> str:
    """The first error of a side that has only failed so far, at least so often."""
    for side in "ab":
        own = [result for result in results[: 4 * minimum] if result.side == side]
        if len(own) >= minimum and all(result.status == "failed" for result in own):
            return own[0].error
    return ""
