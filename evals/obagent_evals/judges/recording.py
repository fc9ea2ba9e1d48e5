"""Judges one instance in a run of the judge's own module, apart from production's figures."""

from collections.abc import Callable
from typing import Any

from obagent_evals.judges.evidence import Case
from obagent_evals.judges.judgements import SKIPPED, Identity, Judgement, NoScore, Score
from obagent_evals.judges.llm_judge import LlmJudge, Meter
from obagent_evals.judges.rubrics import Judge
from obagent_otel import observe
from obagent_otel._core.endings import describe
from obagent_otel._core.runtime import runtime
from obagent_otel._export import encoding
from obagent_otel._spans import OpenSpan, SpanData
from obagent_semconv import attributes as oa


def judge_instance(identity: Identity, score: Callable[[Case], Score], case: Case) -> Judgement:
    """What `score` raises is the judgement's problem, unless it is no `Exception`."""
    ids = case["run_id"], case["inst_id"]
    with observe.run(
        identity.key.removeprefix(f"{identity.project}."),
        project=identity.project,
        objective=f"Judge {identity.name} on {identity.module_key}",
        parent_run_id=case["run_id"],
        parent_inst_id=case["inst_id"],
        # Deleting a user's runs then takes this copy of their input too.
        user_id=case["user_id"],
    ) as run:
        root = run._root
        # Like a trial's, its runs count in no list or total. Its own module's pages show them.
        root.run.attributes[oa.TRIAL_ID] = identity.key
        root.kind, root.structure = identity.kind, dict(identity.structure)
        root.set_slots([{"key": "inst_id", "name": "Instance", "value": case["inst_id"]}])
        root.declare({})
        try:
            judgement = Judgement(*ids, *score(case))
        except NoScore as no_score:
            judgement = Judgement(*ids, None, no_score.reason, no_score.problem)
        except Exception as error:
            judgement = Judgement(*ids, None, describe(error), "failed")
        output = {judgement.problem or "score": judgement.problem or judgement.score}
        ok = None if judgement.problem == SKIPPED else not judgement.problem
        run.finish(final_output=output | {"reason": judgement.reason}, ok=ok)
    return judgement


class _Spans:
    """A sink that keeps one OTLP request."""

    def __init__(self) -> None:
        self.request = bytearray()

    def opened(self, span: OpenSpan) -> None:
        pass

    def ended(self, span: SpanData) -> None:
        encoded = [encoding.encode_span(span)]
        self.request += encoding.encode_request(span.resource, span.scope, encoded)

    def flush(self, timeout_s: float) -> bool:
        return True


def for_server(
    identity: Identity, judge: Judge, meter: Meter
) -> Callable[[Case], tuple[Judgement, bytes]]:
    """The server's entry point. It stores the spans itself, so they come with each judgement.

    Raises ValueError if the model cannot be set up.
    """
    llm_judge = LlmJudge(judge, meter)

    def judge_one(case: Any) -> tuple[Judgement, bytes]:
        spans = _Spans()
        with runtime.divert(spans):
            return judge_instance(identity, llm_judge.score, case), bytes(spans.request)

    return judge_one
