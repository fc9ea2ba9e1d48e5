"""A trial's scorers: the user's functions, the built-in ones, and rubrics."""

import inspect
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from obagent_evals import scorers
from obagent_evals.datasets.examples import Example
from obagent_evals.datasets.files import parsed_cell
from obagent_evals.judges.evidence import Case, check_complete
from obagent_evals.judges.judgements import SKIPPED, NoScore, Score
from obagent_evals.judges.llm_judge import LlmJudge
from obagent_evals.judges.rubrics import Judge
from obagent_evals.trials.arguments import UnusableExample, UserFunction
from obagent_evals.trials.errors import TrialError
from obagent_evals.trials.public import Function, Scorers
from obagent_evals.trials.workers import Caller
from obagent_otel._core.messages import json_value, restore_messages
from obagent_semconv import json_text


class Scorer(UserFunction):
    """Its first parameter gets the output. It may also take `expected` and `tool_calls`.

    It returns a number or a bool, alone or in a pair with the reason. Outside a trial it may take
    `session` too.
    """

    def __init__(self, given: Function | str, name: str = "") -> None:
        self._built_in = None
        if isinstance(given, str):
            try:
                self._built_in = scorers.built_in(given)
            except ValueError as error:
                raise TrialError(str(error)) from None
            super().__init__(self._built_in.function, "scorer", name or self._built_in.name)
            self.source = given
        else:
            super().__init__(given, "scorer", name)
        by_name = {parameter.name: parameter for parameter in self._parameters[1:]}
        self.takes_tool_calls = "tool_calls" in by_name
        self.sees = ["flow"] * self.takes_tool_calls + ["session"] * ("session" in by_name)
        self.structure: dict[str, Any] = {"source": self.source}
        expected = by_name.get("expected")
        self.needs_expected = expected is not None and expected.default is inspect.Parameter.empty

    def applies_to(self, example: Example) -> bool:
        return not self.needs_expected or "expected" in example or "expected" in example["slots"]

    def check(self, example: Example) -> None:
        """Raises `UnusableExample` if it could not score any output of this example."""
        if self._built_in is None or "expected" not in example:
            self._arguments(example, None, [])
            return
        try:
            self._built_in.check(example["expected"])
        except ValueError as fault:
            raise UnusableExample(f"For the scorer {self.name}, `expected` {fault}.") from None

    def score(self, call: Caller, example: Example, output: Any, tool_calls: Any) -> Score | None:
        given = call(self.function, self._arguments(example, output, tool_calls))
        has_reason = isinstance(given, tuple) and len(given) == 2 and isinstance(given[1], str)
        score, reason = given if has_reason else (given, "")
        if score is not None and not _is_number(score):
            raise TypeError(f"it returned {score!r:.60}, which is not a number or a bool")
        return None if score is None else Score(float(score), reason)

    def judge(self, call: Caller, case: Case) -> Score:
        """Scores a recorded instance. Raises `NoScore`, or what the function does."""
        check_complete(case, self.sees)
        example = dict(case)
        if not self.applies_to(example):
            raise NoScore(SKIPPED, "It has no `expected`.")
        if "expected" in example["slots"]:
            example.setdefault("expected", example["slots"]["expected"])
        calls = [one | {"args": one["arguments"]} for one in example.get("tool_calls", ())]
        if (score := self.score(call, example, example["output"], calls)) is None:
            raise NoScore(SKIPPED, "The scorer returned None.")
        return score

    def _arguments(self, example: Example, output: Any, tool_calls: Any) -> inspect.BoundArguments:
        given = {} if "tool_calls" in example["slots"] else {"tool_calls": tool_calls}
        if "session" in example and "session" not in example["slots"]:
            given["session"] = example["session"]
        if "expected" in example:
            given["expected"] = expected = example["expected"]
            # A cell cannot say whether 5 is a number. The output can.
            is_text = output is None or isinstance(scorers.answer_of(json_value(output)), str)
            if example.get("from_csv") and isinstance(expected, str) and not is_text:
                given["expected"] = parsed_cell(expected)
        if self._built_in is None or "expected" not in given:
            return self.arguments(example, restore_messages(output), **restore_messages(given))
        calls = [tool_calls] * self.takes_tool_calls
        return self._signature.bind(json_value(output), given["expected"], *calls)


class RubricScorer(Scorer):
    """It reads the example's `flow`: the tool calls behind the output, with their results."""

    def __init__(self, judge: Judge, name: str = "") -> None:
        try:
            self._llm_judge = LlmJudge(judge)
        except ValueError as error:
            raise TrialError(str(error)) from None
        super().__init__(self._llm_judge.score, name or judge.name)
        self.sees, self.structure = list(judge.sees), self._llm_judge.structure
        self.source = json_text.dumps(self.structure)
        self.takes_tool_calls, self.needs_expected = "flow" in self.sees, "expected" in self.sees

    def check(self, example: Example) -> None:
        if "session" in self.sees:
            raise UnusableExample(
                f"The judge {self.name} reads the session, which a trial does not run."
            )

    def score(self, call: Caller, example: Example, output: Any, tool_calls: Any) -> Score:
        own = {"output": json_value(output), "error": "", "tool_calls": example["flow"]}
        flaws = {"slots": example["flaws"].get("slots")}
        return self._llm_judge.score(example | own | {"flaws": flaws})

    def judge(self, call: Caller, case: Case) -> Score:
        return self._llm_judge.score(case)


def scorer_of(given: Function | Judge | str, name: str = "") -> Scorer:
    return RubricScorer(given, name) if isinstance(given, Judge) else Scorer(given, name)


def scorers_of(given: Scorers) -> list[Scorer]:
    if isinstance(given, Mapping):
        return [scorer_of(function, name) for name, function in given.items()]
    listed: Iterable[Any] = [given] if callable(given) or isinstance(given, str | Judge) else given
    found = list(map(scorer_of, listed))
    if len({scorer.name for scorer in found}) < len(found):
        raise TrialError('Two scorers have one name. Name them, as in {"correct": function}.')
    return found


def for_dataset(given: list[Scorer], examples: Sequence[Example]) -> list[Scorer]:
    """The scorers to use. If none is named and the dataset has `expected`, that is `exact`."""
    if not given and any("expected" in example for example in examples):
        return [Scorer("exact")]
    for scorer in given:
        if not any(map(scorer.applies_to, examples)):
            fields = ", ".join(dict.fromkeys([*examples[0]["slots"], *examples[0]]))
            raise TrialError(
                f"The scorer {scorer.name} needs `expected`, and no example has it. The first has "
                f"{fields[:200]}."
            )
    return given


def _is_number(score: Any) -> bool:
    try:
        return not isinstance(score, str) and math.isfinite(float(score))
    except (TypeError, ValueError):
        return False
