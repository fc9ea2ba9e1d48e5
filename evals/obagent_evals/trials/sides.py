"""What makes each side's outputs, and which examples both sides can be tried on."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Final, Literal

from obagent_evals.datasets.examples import Example
from obagent_evals.trials.arguments import UnusableExample, UserFunction
from obagent_evals.trials.attempts import Attempt, ModelCall
from obagent_evals.trials.errors import TrialError
from obagent_evals.trials.plan import Target, TrialOptions
from obagent_evals.trials.resending import Resender, with_call
from obagent_evals.trials.scoring import Scorer
from obagent_evals.trials.sources import is_file
from obagent_evals.trials.tools import recorded_calls
from obagent_otel._core.endings import describe

# Examples times repeats.
MAX_TRIES: Final = 100_000

Baseline = Literal["none", "recorded", "rerun"]


@dataclass
class Prepared:
    """The examples that can be tried, their attempts, and why each of the others cannot."""

    examples: list[Example] = field(default_factory=list)
    attempts: list[Attempt] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    by_outcome: bool = False


class Sides:
    """`has_calls` says whether the examples come with the model call that the old prompt made."""

    def __init__(self, options: TrialOptions, *, has_calls: bool = True) -> None:
        is_resent = (
            options.prompt is not None or options.model is not None or bool(options.parameters)
        )
        if is_resent == (options.candidate is not None):
            raise TrialError(
                "Give either a candidate function, or a new prompt, model or parameters."
            )
        if options.prompt is not None and not isinstance(options.prompt, str):
            raise TrialError(f"The prompt must be text, not {type(options.prompt).__name__}.")
        self._options = options
        self.new: Target = Resender(options.prompt, options.model, parameters=options.parameters)
        if options.candidate is not None:
            self.new = UserFunction(options.candidate, "candidate")
        self.old: Target = None
        if callable(options.baseline):
            self.old = UserFunction(options.baseline, "baseline")
        elif options.baseline is None and is_resent and has_calls:
            # The recorded output went through the module's own code too, so it is no fair baseline.
            self.old = Resender(known=options.model)
        elif options.baseline not in (None, "none", "recorded") and not is_file(options.baseline):
            raise TrialError(
                'The baseline must be the old version as a function, "recorded", "none", or the '
                "file of an earlier trial's outputs."
            )
        is_alone = options.baseline == "none" or (
            options.baseline is None and options.dataset is not None
        )
        self.baseline: Baseline = "rerun" if self.old else "none" if is_alone else "recorded"

    def prepare(
        self,
        examples: Iterable[Example],
        scorers: list[Scorer],
        where: UserFunction | None,
        most: int | None,
    ) -> Prepared:
        prepared = Prepared()
        for example in examples:
            try:
                whole = self._checked(example, scorers)
                if where is not None:
                    prepared.by_outcome |= where.reads_outcome(whole)
                    if not _passes(where, whole):
                        continue
                if (len(prepared.examples) + 1) * self._options.repeats > MAX_TRIES:
                    raise TrialError(
                        f"A trial makes {MAX_TRIES:,} tries at most, examples times repeats."
                    )
                prepared.attempts += self._attempts(whole, scorers)
                prepared.examples.append(example)
            except UnusableExample as error:
                prepared.skipped[example["id"]] = str(error)
            if len(prepared.examples) == most:
                break
        return prepared

    def _checked(self, example: Example, scorers: list[Scorer]) -> Example:
        options, needed = self._options, {"slots": "The slots are"}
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
                raise UnusableExample(f"{subject} {flaw}.")
        if not is_resent:
            if not example["slots"]:
                raise UnusableExample("No slot was recorded.")
            return example
        if options.dataset is not None:
            example = with_call(example, has_prompt=options.prompt is not None)
        if not (example["call"] and isinstance(example["call"]["messages"], list)):
            raise UnusableExample("No model call was recorded with its messages.")
        return example

    def _attempts(self, example: Example, scorers: list[Scorer]) -> list[Attempt]:
        """A and B alternate, so that a slow provider or an interrupt affects both equally."""

        def work(target: Target, other: Target) -> UserFunction | ModelCall | None:
            if isinstance(target, Resender):
                rival = other if isinstance(other, Resender) else Resender()
                return ModelCall(target.prepared(example), target.structure(example, rival))
            if target is not None:
                target.arguments(example)
            return target

        for scorer in scorers:
            if scorer.applies_to(example) or self._options.dataset is None:
                scorer.check(example)
        old, new = work(self.old, self.new), work(self.new, self.old)
        attempts = []
        if self.baseline == "recorded" and "output" in example:
            if recorded_calls(example) is None and any(one.takes_tool_calls for one in scorers):
                raise UnusableExample(
                    "The baseline's tool calls were not recorded, and a scorer needs them."
                )
            attempts.append(Attempt("a", example, None))
        for repeat in range(self._options.repeats):
            attempts += [Attempt("a", example, old, repeat)] * (old is not None)
            attempts.append(Attempt("b", example, new, repeat))
        return attempts


def _passes(where: UserFunction, example: Example) -> bool:
    expected = {"expected": example["expected"]} if "expected" in example else {}
    arguments = where.arguments(example, **expected)
    try:
        return bool(where.function(*arguments.args, **arguments.kwargs))
    except Exception as error:
        what = f"an instance in run {example['run_id']}" if example["run_id"] else example["id"]
        raise TrialError(f"The filter raised on {what}. {describe(error)}") from error
