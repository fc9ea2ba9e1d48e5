"""The background job that runs the judges that are switched on."""

import asyncio
import time
from concurrent.futures import Future
from typing import Any, Final

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from obagent_collector.log import warn_rate_limited
from obagent_collector.metadata import MetadataError
from obagent_collector.prices import Prices
from obagent_collector.services import Services
from obagent_collector.store.reader import Reader
from obagent_console.annotations import writing
from obagent_console.judges import model_calls, storage
from obagent_console.judges.annotating import revisions_of
from obagent_console.judges.cases import read_cases, read_pending
from obagent_console.judges.definition import LOOK_BACK
from obagent_console.judges.storage import StoredJudge
from obagent_evals.judges.judgements import Judgement, Streak
from obagent_semconv.usage import Usage

_BATCH: Final = 100
_POLL_S: Final = 0.5
_IDLE_S: Final = 5
_STORE_EVERY_S: Final = 3
_BACKOFF_S: Final = 300
_LEASE_S: Final = 60


def start(services: Services) -> None:
    if services.settings.allow_models:
        services.start_job("judges", _Scheduler(services, asyncio.get_running_loop()).step)


def price_of(prices: Prices, model: str, usage: Usage, answered_by: str = "") -> float | None:
    """In dollars, of one call to `provider:name`."""
    provider, _colon, name = model.partition(":")
    cost = prices.cost(provider, (answered_by, name), usage, time.time_ns())
    return None if cost is None else cost / 1e12


class _Scheduler:
    def __init__(self, services: Services, loop: asyncio.AbstractEventLoop) -> None:
        self._services, self._loop = services, loop
        self._workers: dict[str, _Worker] = {}

    def step(self) -> float:
        every = storage.read_judges(self._services.metadata)
        on = {one.judge.identity(one.project).key: one for one in every if one.judge.is_on}
        for key, saved in on.items():
            if key not in self._workers:
                self._workers[key] = _Worker(self._services, self._loop, saved)
        for key, worker in list(self._workers.items()):
            current = on.get(key)
            current = current if current and current.judge == worker.saved.judge else None
            try:
                worker.step(current)
            except MetadataError:
                raise
            except Exception as error:
                # Its unstored judgements are kept, and the other judges go on.
                warn_rate_limited("judge", f"The judge {key} will try again.", error)
                worker.pause(_IDLE_S)
            if current is None and worker.is_idle:
                del self._workers[key]
        return _POLL_S if self._workers else 2 * _POLL_S


class _Worker:
    """One definition of one judge. No step waits for a model or for a write."""

    def __init__(
        self, services: Services, loop: asyncio.AbstractEventLoop, saved: StoredJudge
    ) -> None:
        self.saved = saved
        self._services, self._loop = services, loop
        self._identity = saved.judge.identity(saved.project)
        self._reader = Reader(services.store, [saved.project])
        self._judge_one: model_calls.JudgeOne | None = None
        self._batch: model_calls.Batch | None = None
        self._pending: list[Judgement] = []
        self._spans = ExportTraceServiceRequest()
        self._write: Future[Any] | None = None
        self._streak = Streak()
        self._due = self._store_due = self._backoff_until = 0.0

    @property
    def is_idle(self) -> bool:
        return self._batch is None and not self._pending

    def pause(self, for_s: float) -> None:
        self._due = time.monotonic() + for_s

    def step(self, current: StoredJudge | None) -> None:
        """`current` is None once the judge is off, changed or gone."""
        if time.monotonic() < self._due or not self._is_written():
            return
        if not self.is_idle:
            self._collect()
        elif current and not current.is_spent and time.monotonic() >= self._backoff_until:
            self._begin(current)

    def before_call(self) -> None:
        try:
            may_call = storage.reserve_call(self._services.metadata, self.saved)
        except MetadataError:
            may_call = False
        if not may_call:
            raise model_calls.CallNotAllowed

    def after_call(self, model: str, input_tokens: int | None, output_tokens: int | None) -> None:
        usage, prices = Usage(input_tokens, output_tokens), self._services.store.prices
        usd = price_of(prices, self.saved.judge.model, usage, model)
        storage.add_cost(self._services.metadata, self.saved, usd)

    def _holds_lease(self) -> bool:
        return self._services.leases.hold(f"judge {self._identity.key}", _LEASE_S)

    def _begin(self, current: StoredJudge) -> None:
        self.pause(_IDLE_S)
        if not self._holds_lease():
            return
        judge, identity = self.saved.judge, self._identity
        try:
            self._judge_one = self._judge_one or model_calls.prepare(identity.project, judge, self)
        except ValueError as error:
            self._back_off(str(error))
            return
        where, most = judge.conditions(LOOK_BACK), min(_BATCH, judge.daily_calls - current.calls)
        ids = read_pending(self._reader, where, judge.name, identity.version, most=most)
        if cases := read_cases(self._reader, ids, judge.judge().sees):
            self._batch = model_calls.Batch(self._judge_one, cases, self._streak)
            self._store_due = time.monotonic() + _STORE_EVERY_S
            self.saved = current
            self.pause(0)

    def _collect(self) -> None:
        is_running = self._batch is not None and self._batch.is_running
        if is_running and time.monotonic() < self._store_due:
            return
        self._store_due = time.monotonic() + _STORE_EVERY_S
        if self._batch:
            judgements, spans = self._batch.take()
            self._pending += judgements
            self._spans.MergeFrom(spans)
            self._track_failures(judgements)
            if not self._holds_lease():
                self._batch.stop()
            self._batch = self._batch if is_running else None
        if self._pending:
            metadata = self._services.metadata
            revisions = revisions_of(self._reader, metadata, self._identity, self._pending)
            request = writing.request_of(revisions)
            request.MergeFrom(self._spans)
            storing = self._services.ingest.submit(request)
            self._write = asyncio.run_coroutine_threadsafe(storing, self._loop)

    def _is_written(self) -> bool:
        """Raises if the last write failed, which leaves its judgements to be stored again."""
        if self._write is None or not self._write.done():
            return self._write is None
        write, self._write = self._write, None
        write.result()
        self._pending, self._spans = [], ExportTraceServiceRequest()
        return True

    def _track_failures(self, judgements: list[Judgement]) -> None:
        if trouble := self._streak.describe():
            self._back_off(trouble)
        elif self.saved.trouble and any(one.score is not None for one in judgements):
            self._record_trouble("")

    def _back_off(self, trouble: str) -> None:
        self._backoff_until = time.monotonic() + _BACKOFF_S
        self._record_trouble(trouble)

    def _record_trouble(self, trouble: str) -> None:
        storage.record_trouble(self._services.metadata, self.saved, trouble)
        self.saved = self.saved._replace(trouble=trouble)
