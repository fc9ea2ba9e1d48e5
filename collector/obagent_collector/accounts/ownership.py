"""Keeps the spans of a project's key out of other projects' runs, whatever ids they claim."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Final, NamedTuple

from obagent_collector.projection.steps import project_of
from obagent_collector.spans import Span
from obagent_collector.store import Store
from obagent_collector.store.chunking import chunks
from obagent_collector.store.tables.spans import IN_TRACES
from obagent_semconv import attributes as oa
from obagent_semconv import read_attributes

OTHER_PROJECTS_RUN: Final = "its run or trace belongs to a project other than this key's"
# Longer than the store takes to index what was written.
_CACHE_S: Final = 60
_MAX_CACHED_IDS: Final = 50_000
_OWNERS: Final = """
    SELECT 'trace' AS kind, trace_id AS id, project FROM traces
    WHERE trace_id IN {trace:Array(String)}
    UNION ALL
    SELECT 'run', run_id, project FROM runs FINAL
    WHERE run_id IN {run:Array(String)} AND NOT deleted
"""

# "trace" or "run", and the id.
_Id = tuple[str, str]


class Claims:
    """The traces and runs that some spans say they are part of, with the projects that say so."""

    def __init__(self, spans: Iterable[Span]) -> None:
        self.projects: dict[_Id, set[str]] = defaultdict(set)
        last = None
        for span in spans:
            get = span.attributes.get
            labels = span.trace_id, get(oa.RUN_ID), get(oa.PROJECT), span.origin.json
            # Consecutive spans mostly agree, and this runs for every span that is stored.
            if labels != last:
                last, project = labels, project_of(span)
                self.projects["trace", span.trace_id].add(project)
                self.projects["run", _run_of(span, oa.RUN_ID) or span.trace_id].add(project)
            if oa.PARENT_RUN_ID in span.attributes:
                self.projects.setdefault(("run", _run_of(span, oa.PARENT_RUN_ID)), set())


class _OtherProjects(NamedTuple):
    """What other projects have in one trace."""

    span_ids: set[str]
    # Of spans that are in a run and not its root. A parent that has not arrived must not be forged.
    parent_ids: set[str]
    annotation_ids: set[str]
    # False if they are only plain spans of no project, such as the host's own.
    has_runs: bool


class Ownership:
    """For the one thread that writes. It must be told of every write, with whatever key."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._recent: dict[_Id, tuple[str, ...]] = {}
        self._earlier: dict[_Id, tuple[str, ...]] = {}
        self._looked_up: set[_Id] = set()
        self._rotate_at_s = time.monotonic() + _CACHE_S

    def look_up(self, claims: Iterable[Claims]) -> None:
        """Call it first in each write. One query serves all of the write's requests."""
        held = max(len(self._recent), len(self._looked_up))
        if time.monotonic() >= self._rotate_at_s or held > _MAX_CACHED_IDS:
            self._earlier, self._recent, self._looked_up = self._recent, {}, set()
            self._rotate_at_s = time.monotonic() + _CACHE_S
        for some in chunks(
            list({one for each in claims for one in each.projects} - self._looked_up)
        ):
            ids = {kind: [id_ for of, id_ in some if of == kind] for kind in ("trace", "run")}
            for row in self._store.query_without_catch_up(_OWNERS, ids):
                self._add((row["kind"], row["id"]), [row["project"]])
            self._looked_up.update(some)

    def record(self, claims: Claims) -> None:
        for one, projects in claims.projects.items():
            self._add(one, projects)

    def conflicts(self, claims: Claims, projects: Collection[str]) -> set[_Id]:
        own = set(projects)
        return {
            one
            for one in claims.projects
            if not own.issuperset(self._recent.get(one, ()) + self._earlier.get(one, ()))
        }

    def admitted(
        self, spans: Sequence[Span], projects: Collection[str], conflicts: set[_Id]
    ) -> list[Span]:
        """It reads the store, so whatever came before must have been written."""
        others = self._others([id_ for kind, id_ in conflicts if kind == "trace"], projects)
        taken = {id_ for kind, id_ in conflicts if kind == "run"}
        return [span for span in spans if not _intrudes(span, taken, others.get(span.trace_id))]

    def _add(self, one: _Id, projects: Iterable[str]) -> None:
        self._recent[one] = tuple({*self._recent.get(one, ()), *projects})

    def _others(self, trace_ids: list[str], projects: Collection[str]) -> dict[str, _OtherProjects]:
        theirs = "project NOT IN {projects:Array(String)}"
        sql = f"""
            SELECT trace_id, groupUniqArrayIf(id, kind != 'annotation') AS span_ids,
                groupUniqArrayIf(parent, kind = 'step') AS parent_ids,
                groupUniqArrayIf(id, kind = 'annotation') AS annotation_ids,
                max(kind != 'plain') AS has_runs
            FROM (
                SELECT trace_id, span_id AS id, '' AS parent,
                    if(is_plain AND project = 'default', 'plain', 'span') AS kind
                FROM spans WHERE trace_id IN {{trace_ids:Array(String)}} AND {theirs}
                UNION ALL
                SELECT trace_id, span_id,
                    arrayJoin(if(is_root, [''], [JSONExtractString(display, 'parent_id'), caller])),
                    'step'
                FROM steps FINAL WHERE {IN_TRACES} AND {theirs} AND NOT deleted
                UNION ALL
                SELECT trace_id, annotation_id, '', 'annotation' FROM annotations FINAL
                WHERE trace_id IN {{trace_ids:Array(String)}} AND {theirs}
            )
            GROUP BY trace_id
        """
        return {
            row["trace_id"]: _OtherProjects(
                set(row["span_ids"]),
                set(row["parent_ids"]),
                set(row["annotation_ids"]),
                bool(row["has_runs"]),
            )
            for some in chunks(trace_ids)
            for row in self._store.query(sql, {"trace_ids": some, "projects": list(projects)})
        }


def _intrudes(span: Span, taken_runs: set[str], others: _OtherProjects | None) -> bool:
    values = read_attributes(span.attributes)[0]
    run_id = values.get(oa.RUN_ID) or span.trace_id
    # A marker stands for its parent.
    ids = {span.span_id, span.parent_id} if values.get(oa.PENDING) else {span.span_id}
    if others and not others.has_runs:
        # Plain spans of no project do not own the run whose id is the trace's.
        taken_runs = taken_runs - {span.trace_id}
    if run_id in taken_runs or values.get(oa.PARENT_RUN_ID) in taken_runs:
        return True
    if others is None:
        return False
    if not others.has_runs:
        return not ids.isdisjoint(others.span_ids)
    named = {span.parent_id, values.get(oa.CALLER), values.get(oa.PENDING_PARENT_ID)}
    return (
        oa.RUN_ID not in values
        or not others.span_ids.isdisjoint(ids | named)
        or not others.parent_ids.isdisjoint(ids)
        or values.get(oa.ANNOTATION_ID) in others.annotation_ids
    )


def _run_of(span: Span, attribute: str) -> str:
    """As the projection will read it, in whatever form it was written."""
    if attribute not in span.attributes:
        return ""
    return str(read_attributes({attribute: span.attributes[attribute]})[0].get(attribute, ""))
