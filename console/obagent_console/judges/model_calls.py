"""Calls a rubric judge's model from the server, through an entry point that evals registers."""

import queue
import threading
from collections import deque
from collections.abc import Callable, Sequence
from importlib import metadata
from typing import Final

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from obagent_console.judges.cases import Row
from obagent_console.judges.definition import RubricJudge
from obagent_evals.judges.judgements import Judgement, Streak

_THREADS: Final = 4

JudgeOne = Callable[[Row], tuple[Judgement, bytes]]


class CallNotAllowed(BaseException):
    """The judge is over budget or off. The instance stays unjudged, and is not a failure."""


def prepare(project: str, judge: RubricJudge, meter: object = None) -> JudgeOne:
    """Raises ValueError, with a message for the reader."""
    found = metadata.entry_points(group="obagent.judges", name="langchain")
    if not found:
        raise ValueError("No model client is registered for judges. Install obagent-otel again.")
    judge_one: JudgeOne = found["langchain"].load()(judge.identity(project), judge.judge(), meter)
    return judge_one


class Batch:
    """Judges cases in daemon threads that never use the store, so they cannot delay shutdown."""

    def __init__(self, judge_one: JudgeOne, cases: Sequence[Row], streak: Streak) -> None:
        self._streak = streak
        self._judge_one, self._waiting = judge_one, deque(cases)
        self._done: queue.SimpleQueue[tuple[Judgement, bytes]] = queue.SimpleQueue()
        self._threads = [
            threading.Thread(target=self._work, name="obagent-judge", daemon=True)
            for _ in range(_THREADS)
        ]
        for thread in self._threads:
            thread.start()

    @property
    def is_running(self) -> bool:
        return any(thread.is_alive() for thread in self._threads)

    def wait(self) -> None:
        for thread in self._threads:
            thread.join()

    def stop(self) -> None:
        """Those under way still finish."""
        self._waiting.clear()

    def take(self) -> tuple[list[Judgement], ExportTraceServiceRequest]:
        """The judgements since the last call, with the spans of the judge's own runs."""
        done = [self._done.get() for _ in range(self._done.qsize())]
        spans = ExportTraceServiceRequest.FromString(b"".join(request for _one, request in done))
        return [judgement for judgement, _request in done], spans

    def _work(self) -> None:
        while True:
            try:
                case = self._waiting.popleft()
            except IndexError:
                return
            try:
                judgement, spans = self._judge_one(case)
            except CallNotAllowed:
                return
            if self._streak.add(judgement):
                self.stop()
            self._done.put((judgement, spans))
