"""The background work of judges that are switched on."""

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
from obagent_console.judges import calling, storage
from obagent_console.judges.cases import read_cases, read_pending
from obagent_console.judges.definition import LOOK_BACK
from obagent_console.judges.keeping import revisions_of
from obagent_console.judges.storage import Saved
from obagent_evals.judges.judgements import Judgement, Streak
from obagent_semconv.usage import Usage

_BATCH: Final = 100
_POLL_S: Final = 0.5
_IDLE_S: Final = 5
_STORE_EVERY_S: Final = 3
_AFTER_TROUBLE_S: Final = 300
_LEASE_S: Final = 60


def start(services: Services) -> None:
    if services.settings.allow_models:
        services.start_job("judges", _Judging(services, asyncio.get_running_loop()).step)


def price_of(prices: Prices, model: str, usage: Usage, answered_by: str = "") -> float | None:
    """In dollars, of one call to `provider:name`."""
    provider, _colon, name = model.partition(":")
    cost = prices.cost(provider, (answered_by, name), usage, time.time_ns())
    return None if cost is None else cost / 1e12


class _Judging:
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
            now = on.get(key)
            now = now if now and now.judge == worker.saved.judge else None
            try:
                worker.step(now)
            except MetadataError:
                raise
            except Exception as error:
                # What is judged but not stored is kept, and holds up no other judge.
                warn_rate_limited("judge", f"The judge {key} will try again.", error)
                worker.rest(_IDLE_S)
            if now is None and worker.is_idle:
                del self._workers[key]
        return _POLL_S if self._workers else 2 * _POLL_S


class _Worker:
    """One definition of one judge. No step waits for a model or for a write."""

    def __init__(self, services: Services, loop: asyncio.AbstractEventLoop, saved: Saved) -> None:
        self.saved = saved
        self._services, self._loop = services, loop
        self._identity = saved.judge.identity(saved.project)
        self._reader = Reader(services.store, [saved.project])
        self._judge_one: calling.JudgeOne | None = None
        self._batch: calling.Batch | None = None
        self._unstored: list[Judgement] = []
        self._spans = ExportTraceServiceRequest()
        self._write: Future[Any] | None = None
        self._streak = Streak()
        self._due = self._store_due = self._quiet_until = 0.0

    @property
    def is_idle(self) -> bool:
        return self._batch is None and not self._unstored

    def rest(self, for_s: float) -> None:
        self._due = time.monotonic() + for_s

    def step(self, now: Saved | None) -> None:
        """`now` is None once the judge is off, changed or gone."""
        if time.monotonic() < self._due or not self._is_written():
            return
        if not self.is_idle:
            self._collect()
        elif now and not now.is_spent and time.monotonic() >= self._quiet_until:
            self._begin(now)

    def before_call(self) -> None:
        try:
            may_call = storage.take_call(self._services.metadata, self.saved)
        except MetadataError:
            may_call = False
        if not may_call:
            raise calling.Withheld

    def after_call(self, model: str, input_tokens: int | None, output_tokens: int | None) -> None:
        usage, prices = Usage(input_tokens, output_tokens), self._services.store.prices
        usd = price_of(prices, self.saved.judge.model, usage, model)
        storage.add_cost(self._services.metadata, self.saved, usd)

    def _holds_lease(self) -> bool:
        return self._services.leases.hold(f"judge {self._identity.key}", _LEASE_S)

    def _begin(self, now: Saved) -> None:
        self.rest(_IDLE_S)
        if not self._holds_lease():
            return
        judge, identity = self.saved.judge, self._identity
        try:
            self._judge_one = self._judge_one or calling.prepare(identity.project, judge, self)
        except ValueError as error:
            self._back_off(str(error))
            return
        where, most = judge.conditions(LOOK_BACK), min(_BATCH, judge.daily_calls - now.calls)
        ids = read_pending(self._reader, where, judge.name, identity.version, most=most)
        if cases := read_cases(self._reader, ids, judge.judge().sees):
            self._batch = calling.Batch(self._judge_one, cases, self._streak)
            self._store_due = time.monotonic() + _STORE_EVERY_S
            self.saved = now
            self.rest(0)

    def _collect(self) -> None:
        is_running = self._batch is not None and self._batch.is_running
        if is_running and time.monotonic() < self._store_due:
            return
        self._store_due = time.monotonic() + _STORE_EVERY_S
        if self._batch:
            judgements, spans = self._batch.take()
            self._unstored += judgements
            self._spans.MergeFrom(spans)
            self._mind(judgements)
            if not self._holds_lease():
                self._batch.stop()
            self._batch = self._batch if is_running else None
        if self._unstored:
            metadata = self._services.metadata
            revisions = revisions_of(self._reader, metadata, self._identity, self._unstored)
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
        self._unstored, self._spans = [], ExportTraceServiceRequest()
        return True

    def _mind(self, judgements: list[Judgement]) -> None:
        if trouble := self._streak.describe():
            self._back_off(trouble)
        elif self.saved.trouble and any(one.score is not None for one in judgements):
            self._note("")

    def _back_off(self, trouble: str) -> None:
        self._quiet_until = time.monotonic() + _AFTER_TROUBLE_S
        self._note(trouble)

    def _note(self, trouble: str) -> None:
        storage.note_trouble(self._services.metadata, self.saved, trouble)
        self.saved = self.saved._replace(trouble=trouble)
