"""A trial's scorers: the user's functions, and the built-in ones."""

import inspect
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from obagent_evals import scorers
from obagent_evals.datasets.examples import Example
from obagent_evals.datasets.files import parsed_cell
from obagent_evals.trials.arguments import Callee, Unfit
from obagent_evals.trials.public import Function, Scorers, TrialError
from obagent_evals.trials.workers import Caller
from obagent_otel._core.messages import json_value, revived


class Scorer(Callee):
    """Its first parameter gets the output. It may also take `expected` and `tool_calls`."""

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
        expected = by_name.get("expected")
        self.needs_expected = expected is not None and expected.default is inspect.Parameter.empty

    def applies_to(self, example: Example) -> bool:
        return not self.needs_expected or "expected" in example or "expected" in example["slots"]

    def check(self, example: Example) -> None:
        """Raises `Unfit` if it could not score any output of this example."""
        if self._built_in is None or "expected" not in example:
            self._arguments(example, None, [])
            return
        try:
            self._built_in.check(example["expected"])
        except ValueError as fault:
            raise Unfit(f"For the scorer {self.name}, `expected` {fault}.") from None

    def score(self, call: Caller, example: Example, output: Any, tool_calls: Any) -> Any:
        score = call(self.function, self._arguments(example, output, tool_calls))
        if score is not None and not _is_number(score):
            raise TypeError(f"it returned {score!r:.60}, and not a number or a bool")
        return score

    def _arguments(self, example: Example, output: Any, tool_calls: Any) -> inspect.BoundArguments:
        given = {} if "tool_calls" in example["slots"] else {"tool_calls": tool_calls}
        if "expected" in example:
            given["expected"] = expected = example["expected"]
            # A cell cannot say whether 5 is a number. The output can.
            is_text = output is None or isinstance(scorers.answer_of(json_value(output)), str)
            if example.get("from_csv") and isinstance(expected, str) and not is_text:
                given["expected"] = parsed_cell(expected)
        if self._built_in is None or "expected" not in given:
            return self.arguments(example, revived(output), **revived(given))
        calls = [tool_calls] * self.takes_tool_calls
        return self._signature.bind(json_value(output), given["expected"], *calls)


def scorers_of(given: Scorers) -> list[Scorer]:
    if isinstance(given, Mapping):
        return [Scorer(function, name) for name, function in given.items()]
    listed: Iterable[Any] = [given] if callable(given) or isinstance(given, str) else given
    found = list(map(Scorer, listed))
    if len({scorer.name for scorer in found}) < len(found):
        raise TrialError('Two scorers have one name. Name them, as in {"correct": function}.')
    return found


def fitted(given: list[Scorer], examples: Sequence[Example]) -> list[Scorer]:
    """For a dataset. What it expects is checked, even if no scorer was named."""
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
