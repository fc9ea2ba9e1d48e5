"""What makes each side's outputs, and which examples both sides can be tried on."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from obagent_evals.datasets.examples import Example
from obagent_evals.trials.arguments import Callee, Unfit
from obagent_evals.trials.attempts import Attempt, ModelCall
from obagent_evals.trials.plan import Maker, Wish
from obagent_evals.trials.public import TrialError
from obagent_evals.trials.resending import Resender, with_call
from obagent_evals.trials.scoring import Scorer
from obagent_evals.trials.sources import is_file
from obagent_evals.trials.tools import recorded_calls
from obagent_otel._core.endings import describe

Baseline = Literal["none", "recorded", "rerun"]


@dataclass
class Fitting:
    """The examples that can be tried, their attempts, and why each of the others cannot."""

    examples: list[Example] = field(default_factory=list)
    attempts: list[Attempt] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    by_outcome: bool = False


class Sides:
    """`has_calls` says whether the examples come with the model call that the old prompt made."""

    def __init__(self, wish: Wish, *, has_calls: bool = True) -> None:
        is_resent = wish.prompt is not None or wish.model is not None or bool(wish.parameters)
        if is_resent == (wish.candidate is not None):
            raise TrialError(
                "Give either a candidate function, or a new prompt, model or parameters."
            )
        if wish.prompt is not None and not isinstance(wish.prompt, str):
            raise TrialError(f"The prompt is a {type(wish.prompt).__name__}, and must be text.")
        self._wish = wish
        self.new: Maker = Resender(wish.prompt, wish.model, parameters=wish.parameters)
        if wish.candidate is not None:
            self.new = Callee(wish.candidate, "candidate")
        self.old: Maker = None
        if callable(wish.baseline):
            self.old = Callee(wish.baseline, "baseline")
        elif wish.baseline is None and is_resent and has_calls:
            # The recorded output went through the module's own code too, and is no fair match.
            self.old = Resender(known=wish.model)
        elif wish.baseline not in (None, "none", "recorded") and not is_file(wish.baseline):
            raise TrialError(
                'The baseline must be the old version as a function, "recorded", "none", or the '
                "file of an earlier trial's outputs."
            )
        is_alone = wish.baseline == "none" or (wish.baseline is None and wish.dataset is not None)
        self.baseline: Baseline = "rerun" if self.old else "none" if is_alone else "recorded"

    def fit(
        self,
        examples: Iterable[Example],
        scorers: list[Scorer],
        where: Callee | None,
        most: int | None,
    ) -> Fitting:
        fitting = Fitting()
        for example in examples:
            try:
                whole = self._whole(example, scorers)
                if where is not None:
                    fitting.by_outcome |= where.reads_outcome(whole)
                    if not _passes(where, whole):
                        continue
                fitting.attempts += self._attempts(whole, scorers)
                fitting.examples.append(example)
            except Unfit as unfit:
                fitting.skipped[example["id"]] = str(unfit)
            if len(fitting.examples) == most:
                break
        return fitting

    def _whole(self, example: Example, scorers: list[Scorer]) -> Example:
        wish, needed = self._wish, {"slots": "The slots are"}
        is_resent = isinstance(self.new, Resender)
        example = {"kind": "llm" if is_resent else "workflow"} | example
        if is_resent:
            if example["kind"] != "llm":
                raise TrialError(
                    "A prompt or a model alone can be tried on an llm module, and this one's kind "
                    f"is {example['kind']}. Give a candidate function."
                )
            needed["call"] = "The model's input is"
        if self.baseline == "recorded" and scorers:
            needed["output"] = "The recorded output is"
        for part, subject in needed.items():
            if flaw := example["flaws"].get(part):
                raise Unfit(f"{subject} {flaw}.")
        if not is_resent:
            if not example["slots"]:
                raise Unfit("No slot was recorded.")
            return example
        if wish.dataset is not None:
            example = with_call(example, has_prompt=wish.prompt is not None)
        if not (example["call"] and isinstance(example["call"]["messages"], list)):
            raise Unfit("No model call was recorded with its messages.")
        return example

    def _attempts(self, example: Example, scorers: list[Scorer]) -> list[Attempt]:
        """Side by side, so that a provider's slow minute, or an interrupt, hits both alike."""

        def work(maker: Maker, other: Maker) -> Callee | ModelCall | None:
            if isinstance(maker, Resender):
                rival = other if isinstance(other, Resender) else Resender()
                return ModelCall(maker.prepared(example), maker.structure(example, rival))
            if maker is not None:
                maker.arguments(example)
            return maker

        for scorer in scorers:
            if scorer.applies_to(example) or self._wish.dataset is None:
                scorer.check(example)
        old, new = work(self.old, self.new), work(self.new, self.old)
        attempts = []
        if self.baseline == "recorded" and "output" in example:
            if recorded_calls(example) is None and any(one.takes_tool_calls for one in scorers):
                raise Unfit("The baseline's tool calls were not recorded, and a scorer needs them.")
            attempts.append(Attempt("a", example, None))
        for repeat in range(self._wish.repeats):
            attempts += [Attempt("a", example, old, repeat)] * (old is not None)
            attempts.append(Attempt("b", example, new, repeat))
        return attempts


def _passes(where: Callee, example: Example) -> bool:
    expected = {"expected": example["expected"]} if "expected" in example else {}
    arguments = where.arguments(example, **expected)
    try:
        return bool(where.function(*arguments.args, **arguments.kwargs))
    except Exception as error:
        what = f"an instance in run {example['run_id']}" if example["run_id"] else example["id"]
        raise TrialError(f"The filter raised on {what}. {describe(error)}") from error
