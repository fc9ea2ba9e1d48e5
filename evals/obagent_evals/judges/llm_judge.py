"""Asks a rubric's model to score one instance, with bounded retries."""

import time
from typing import Any, Final, Protocol

from obagent_evals.chat_models import error_text, set_up_model
from obagent_evals.judges.evidence import Case, text_of
from obagent_evals.judges.judgements import NoScore, Score
from obagent_evals.judges.replies import read_reply
from obagent_evals.judges.rubrics import Judge
from obagent_otel._core.definitions import model_definition
from obagent_otel.observe._calling import is_transient

MAX_CALLS: Final = 3
_TIMEOUT_S: Final = 120
_MAX_TOKENS: Final = 4096
_LONGEST_WAIT_S: Final = 30
_REFUSALS: Final = ("content_filter", "refusal", "safety")
_REMINDER: Final = 'Reply with only the JSON object: a "reason", and a "verdict" of pass or fail.'


class Meter(Protocol):
    """Is told of each request, including retries."""

    def before_call(self) -> None:
        """It may raise, so that the call is not made."""

    def after_call(self, model: str, input_tokens: int | None, output_tokens: int | None) -> None:
        """Only for a call that was answered."""


class LlmJudge:
    """Raises ValueError if the model cannot be set up."""

    def __init__(self, judge: Judge, meter: Meter | None = None) -> None:
        self.judge, self._meter = judge, meter
        name, parameters = model_definition(judge.model)
        self.structure = judge.structure(name) | ({"parameters": parameters} if parameters else {})
        # The client's own retries would be calls that nobody counts.
        limits = {"timeout": _TIMEOUT_S, "max_retries": 0, "max_tokens": _MAX_TOKENS}
        is_named = isinstance(judge.model, str)
        self._chat = set_up_model(name, **limits) if is_named else judge.model

    def score(self, case: Case) -> Score:
        """Raises `NoScore`."""
        evidence = text_of(case, self.judge.sees)
        system, calls = self.judge.prompt, 0
        while True:
            calls += 1
            if self._meter:
                self._meter.before_call()
            try:
                reply = self._chat.invoke([("system", system), ("user", evidence)])
            except Exception as error:
                if calls == MAX_CALLS or not is_transient(error):
                    raise NoScore("failed", error_text(error)) from None
                time.sleep(_wait_s(error, calls))
                continue
            self._count(reply)
            try:
                return _score_in(reply, evidence)
            except NoScore as no_score:
                if calls == MAX_CALLS or no_score.problem == "unsure":
                    raise
            system = f"{self.judge.prompt}\n\n{_REMINDER}"

    def _count(self, reply: Any) -> None:
        if self._meter:
            usage = reply.usage_metadata or {}
            model = str(reply.response_metadata.get("model_name") or "")
            self._meter.after_call(model, usage.get("input_tokens"), usage.get("output_tokens"))


def _score_in(reply: Any, evidence: str) -> Score:
    ending = [reply.response_metadata.get(name) for name in ("finish_reason", "stop_reason")]
    refusal = reply.additional_kwargs.get("refusal")
    if refusal or any(str(reason).lower() in _REFUSALS for reason in ending):
        raise NoScore("refused", str(refusal or reply.text or "The provider's filter stopped it."))
    return read_reply(str(reply.text), evidence)


def _wait_s(error: Exception, calls: int) -> float:
    headers = getattr(getattr(error, "response", None), "headers", None) or {}
    asked = str(headers.get("retry-after", ""))
    return min(int(asked) if asked.isdecimal() else 4 ** (calls - 1), _LONGEST_WAIT_S)
