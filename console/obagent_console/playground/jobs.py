"""Trials started from a page. They wait in the metadata database, and outlive a restart."""

import queue
import secrets
import threading
import time
from collections.abc import Collection
from datetime import UTC, datetime
from typing import Any, Final, NamedTuple

import sqlalchemy as sa
from fastapi import HTTPException

from obagent_collector.decoding import decode_request
from obagent_collector.log import warn_rate_limited
from obagent_collector.metadata import Metadata
from obagent_collector.metadata.tables import trial_jobs as table
from obagent_collector.services import Services
from obagent_collector.store.reader import Reader
from obagent_console.playground.changes import Change, read_inputs, trial_of
from obagent_console.trials.queries import read_attempts
from obagent_evals.trials.errors import TrialError
from obagent_semconv import json_text
from obagent_semconv.text import storable
from obagent_semconv.trace_files import LinesReader

OPEN: Final = ("waiting", "running")
_POLL_S: Final = 1
_LEASE_S: Final = 45
# A job that is restored from an old backup must not spend money.
_MAX_AGE_NS: Final = 24 * 3600 * 10**9
_KEPT_NS: Final = 30 * _MAX_AGE_NS


class Job(NamedTuple):
    """`state` is waiting, running, done, stopped or failed. `problem` says why it failed."""

    id: str
    project: str
    change: Change
    calls: int
    state: str
    problem: str


def submit(metadata: Metadata, project: str, change: Change, calls: int) -> str:
    trial_id, now_ns = f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(3)}", time.time_ns()
    row = {"id": trial_id, "project": project, "change": json_text.dumps(change.model_dump())}
    with metadata.writing() as connection:
        connection.execute(table.delete().where(table.c.asked_ns < now_ns - _KEPT_NS))
        connection.execute(
            table.insert().values(**row, calls=calls, state="waiting", problem="", asked_ns=now_ns)
        )
    return trial_id


def find(metadata: Metadata, trial_id: str, projects: Collection[str] | None = None) -> Job | None:
    found = _read(metadata, table.c.id == storable(trial_id))
    return next((job for job in found if projects is None or job.project in projects), None)


def set_state(
    metadata: Metadata, trial_id: str, state: str, *, was: Collection[str], problem: str = ""
) -> None:
    values = {"state": state, "problem": storable(problem)[:2_000], "asked_ns": time.time_ns()}
    with metadata.writing() as connection:
        update = table.update().where(table.c.id == trial_id, table.c.state.in_(was))
        connection.execute(update.values(values))


def _read(metadata: Metadata, *where: sa.ColumnElement[bool]) -> list[Job]:
    with metadata.reading() as connection:
        found = connection.execute(sa.select(table).where(*where).order_by(table.c.asked_ns)).all()
    return [
        Job(
            row.id,
            row.project,
            Change(**json_text.loads(row.change)),
            row.calls,
            row.state,
            row.problem,
        )
        for row in found
    ]


def start(services: Services) -> None:
    if services.settings.allow_models:
        services.start_job("trials", _Runner(services).step)


class _TrialThread(threading.Thread):
    """Only calls models. `_Runner.step` writes, since a stopping server waits for that."""

    def __init__(self, job: Job, trial: Any, done: Collection[tuple[str, str, int]]) -> None:
        super().__init__(name="obagent-hosted-trial", daemon=True)
        self.job, self._trial, self._done = job, trial, done
        self.lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self.is_stopped, self.problem = False, ""
        self.leased_until = time.monotonic() + _LEASE_S

    def run(self) -> None:
        try:
            self._trial.run(self.job.id, self._done, self.lines.put, self._must_stop)
        except TrialError as error:
            self.problem = str(error)
        except Exception as error:
            warn_rate_limited("trial", f"The trial {self.job.id} stopped.", error)
            self.problem = type(error).__name__

    def _must_stop(self) -> bool:
        """Also once its lease may have run out, as when the store is down."""
        self.is_stopped |= time.monotonic() > self.leased_until
        return self.is_stopped


class _Runner:
    """One trial at a time on each server."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._thread: _TrialThread | None = None
        self._unstored = b""

    def step(self) -> float:
        if self._thread is not None:
            self._follow(self._thread)
            return _POLL_S
        for job in _read(self._services.metadata, table.c.state.in_(OPEN)):
            if self._services.leases.hold(f"trial {job.id}", _LEASE_S):
                self._begin(job)
                break
        return _POLL_S

    def _begin(self, job: Job) -> None:
        metadata, reader = self._services.metadata, Reader(self._services.store, [job.project])
        if not _read(
            metadata, table.c.id == job.id, table.c.asked_ns > time.time_ns() - _MAX_AGE_NS
        ):
            set_state(metadata, job.id, "stopped", was=OPEN)
            return
        try:
            trial = trial_of(read_inputs(reader, metadata, job.change))
            if trial.calls > job.calls:
                raise HTTPException(
                    409,
                    "The trial now needs more model calls than were confirmed. Start a new one.",
                )
        except HTTPException as refusal:
            set_state(metadata, job.id, "failed", was=OPEN, problem=refusal.detail)
            return
        done = {attempt.key for attempt in read_attempts(reader, job.id)}
        set_state(metadata, job.id, "running", was=OPEN)
        self._thread = _TrialThread(job, trial, done)
        self._thread.start()

    def _follow(self, thread: _TrialThread) -> None:
        services, trial_id, has_ended = self._services, thread.job.id, not thread.is_alive()
        while not thread.lines.empty():
            self._unstored += thread.lines.get()
        if self._unstored:
            services.store.write(
                decode_request(LinesReader(self._unstored, 1).read().request).spans
            )
            self._unstored = b""
        now, asked_at = find(services.metadata, trial_id), time.monotonic()
        if services.leases.hold(f"trial {trial_id}", _LEASE_S):
            thread.leased_until = asked_at + _LEASE_S
        thread.is_stopped |= now is None or now.state != "running"
        if has_ended:
            # One that lost its lease stays open, and is taken up again.
            if not thread.is_stopped:
                state = "failed" if thread.problem else "done"
                set_state(
                    services.metadata, trial_id, state, was=["running"], problem=thread.problem
                )
            self._thread = None
