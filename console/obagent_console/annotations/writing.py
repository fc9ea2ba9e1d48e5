"""Annotations become spans. An edit or a deletion is one more span, of a higher revision."""

import asyncio
import hashlib
import os
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Final, Literal, NamedTuple

from fastapi.concurrency import run_in_threadpool
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from obagent_collector.encoding import key_values
from obagent_collector.ingest import Ingest
from obagent_collector.refusals import Unstorable
from obagent_collector.store.chunking import chunks
from obagent_collector.store.reader import Reader
from obagent_console.annotations.targets import Target
from obagent_semconv import attributes as oa
from obagent_semconv.annotating import SPAN_NAME, Statement

_SETTLE_WAIT_S: Final = 30
_MAX_REVISION: Final = 2**63 - 1

Outcome = Literal["created", "changed", "unchanged"]


class Revision(NamedTuple):
    """An annotation as of one revision. `statement` is None once it is deleted."""

    annotation_id: str
    run_id: str
    trace_id: str
    span_id: str
    project: str
    statement: Statement | None
    number: int
    created_ns: int

    def followed_by(self, statement: Statement | None) -> "Revision":
        """Numbers are microseconds, as in the SDK, and grow even if its clock was ahead."""
        number = min(max(self.number + 1, time.time_ns() // 1000), _MAX_REVISION)
        return self._replace(statement=statement, number=number)


@dataclass(slots=True)
class SaveResult:
    annotation_id: str
    outcome: Outcome


def identity(target: Target, statement: Statement) -> str:
    span_id = "" if target.span_id == target.root_id else target.span_id
    return statement.id_on(target.run_id, span_id)


class AnnotationChanges:
    """Some runs' stored annotations, deleted ones too, and the revisions to be `added` to them."""

    def __init__(self, reader: Reader, targets: Collection[Target]) -> None:
        self.added: list[Revision] = []
        self._by_id: dict[tuple[str, str], Revision] = {}
        self._by_identity: dict[str, Revision] = {}
        runs = {target.run_id: target for target in targets}
        for trace_ids in chunks(list({target.trace_id for target in targets})):
            for row in reader.query(
                "SELECT annotation_id, run_id, trace_id, span_id, revision, created_ns, deleted, "
                "project, name, score, text, source, author "
                "FROM annotations FINAL WHERE trace_id IN {trace_ids:Array(String)}",
                {"trace_ids": trace_ids},
            ):
                statement = Statement(*(row[field] for field in Statement._fields))
                ids = row["annotation_id"], row["run_id"], row["trace_id"], row["span_id"]
                current = None if row["deleted"] else statement
                latest = Revision(*ids, row["project"], current, row["revision"], row["created_ns"])
                self._by_id[latest.trace_id, latest.annotation_id] = latest
                if latest.statement and (run := runs.get(latest.run_id)):
                    target = run._replace(span_id=latest.span_id)
                    self._by_identity[identity(target, statement)] = latest

    def find(self, run: Target, annotation_id: str) -> Revision | None:
        found = self._by_id.get((run.trace_id, annotation_id))
        return found if found and found.statement and found.run_id == run.run_id else None

    def replaced_by(self, target: Target, statement: Statement) -> Revision | None:
        """The annotation that this statement would replace."""
        return self._by_identity.get(identity(target, statement))

    def put(self, target: Target, statement: Statement) -> SaveResult:
        existing = self.replaced_by(target, statement)
        if existing and existing.statement == statement:
            return SaveResult(existing.annotation_id, "unchanged")
        latest = (existing or self._new(target, statement)).followed_by(statement)
        self.added.append(latest)
        self._by_identity[identity(target, statement)] = latest
        return SaveResult(latest.annotation_id, "changed" if existing else "created")

    def _new(self, target: Target, statement: Statement) -> Revision:
        annotation_id = identity(target, statement)
        # An annotation keeps its id when it is edited into something else.
        while (earlier := self._by_id.get((target.trace_id, annotation_id))) and earlier.statement:
            annotation_id = hashlib.sha256(annotation_id.encode()).hexdigest()[:32]
        ids = (annotation_id, target.run_id, target.trace_id, target.span_id)
        return Revision(
            *ids, target.project, None, earlier.number if earlier else 0, time.time_ns()
        )


async def submit(ingest: Ingest, revisions: Sequence[Revision]) -> None:
    """One request is one write, so all are stored or none."""
    if revisions:
        receipt = await ingest.submit(await run_in_threadpool(request_of, revisions))
        if receipt.rejections:
            raise Unstorable(f"The server failed on these annotations: {receipt.explanation()}")


async def wait_until_settled(reader: Reader, revisions: Sequence[Revision]) -> None:
    """Waits, up to a limit, until they count for their modules. Traces settle in order of id."""
    with_target = [revision for revision in revisions if revision.span_id]
    if not with_target:
        return
    last = max(with_target, key=lambda revision: revision.trace_id)
    sql = (
        "SELECT 1 FROM oa_annotation WHERE trace_id = {trace_id:String} "
        "AND annotation_id = {id:String} AND inst_id = ''"
    )
    parameters = {"trace_id": last.trace_id, "id": last.annotation_id}
    deadline = time.monotonic() + _SETTLE_WAIT_S
    while time.monotonic() < deadline:
        if not await run_in_threadpool(reader.query, sql, parameters):
            break
        await asyncio.sleep(0.05)


def request_of(revisions: Sequence[Revision]) -> ExportTraceServiceRequest:
    request = ExportTraceServiceRequest()
    resource_spans = request.resource_spans.add()
    resource_spans.resource.attributes.extend(key_values({"service.name": "obagent"}))
    scope_spans = resource_spans.scope_spans.add()
    scope_spans.scope.name = "obagent_console"
    scope_spans.spans.extend(map(_span, revisions))
    return request


def _span(revision: Revision) -> Span:
    stated = (
        revision.statement.attributes() if revision.statement else {oa.ANNOTATION_DELETED: True}
    )
    attributes = stated | {
        oa.RUN_ID: revision.run_id,
        oa.PROJECT: revision.project,
        oa.ANNOTATION_ID: revision.annotation_id,
        oa.ANNOTATION_REVISION: revision.number,
    }
    return Span(
        trace_id=bytes.fromhex(revision.trace_id),
        span_id=os.urandom(8),
        parent_span_id=bytes.fromhex(revision.span_id),
        name=SPAN_NAME,
        kind=Span.SPAN_KIND_INTERNAL,
        start_time_unix_nano=revision.created_ns,
        end_time_unix_nano=revision.created_ns,
        attributes=key_values(attributes),
    )
