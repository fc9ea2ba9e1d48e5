"""One module, with its versions and instances."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from fastapi import APIRouter, Request, Response

from obagent_console.modules import instances
from obagent_console.modules import queries as modules
from obagent_console.modules.api import Offset
from obagent_console.modules.instances import Call
from obagent_console.modules.queries import Figures, Version
from obagent_console.modules.scores import ModuleScores
from obagent_console.modules.verdicts import descriptions
from obagent_console.modules.verdicts.call_graph import CallGraph, in_latest_runs
from obagent_console.modules.verdicts.changes import Change
from obagent_console.modules.verdicts.comparison import success_of
from obagent_console.modules.verdicts.history import PAGE_SIZE as VERSIONS_PER_PAGE
from obagent_console.modules.verdicts.history import History
from obagent_console.run.loading import TheRuns
from obagent_console.run.messages import gist
from obagent_console.run.structure import declared_structure
from obagent_console.run.values import ValueRenderer
from obagent_console.scores.definitions import definitions_in
from obagent_console.web.dependencies import TheMetadata, TheReader
from obagent_console.web.templating import page
from obagent_evals.comparison import wording

router = APIRouter(include_in_schema=False)


class Entry(NamedTuple):
    """A version on the timeline. `life` is its start and end, in percent of the timeline."""

    version: Version
    previous: Version | None
    changes: list[Change] | None
    life: tuple[float, float]


@router.get("/modules/{module_key:path}")
def module(
    request: Request,
    reader: TheReader,
    runs: TheRuns,
    metadata: TheMetadata,
    module_key: str,
    key: str = "",
    version: str = "",
    offset: Offset = 0,
    older: Offset = 0,
) -> Response:
    history = History.of_known(reader, runs, key or module_key)
    chosen = history.named(version) if version else None
    found = instances.read_page(reader, history.module_key, chosen.id if chosen else None, offset)
    outcomes = found[: instances.PAGE_SIZE]
    graph = CallGraph(instances.read_calls(reader, in_latest_runs(outcomes)))
    calls = graph.calls(outcomes)
    shown = chosen or history.versions[0]
    definitions = definitions_in(metadata, shown.project)
    scores = ModuleScores(reader, history.module_key, definitions)
    return page(
        request,
        "modules/module.html",
        history=history,
        timeline=_timeline(history, older),
        version_paging=(
            older,
            VERSIONS_PER_PAGE,
            len(history.versions) > older + VERSIONS_PER_PAGE,
        ),
        has_releases=modules.has_releases(reader, history.module_key),
        success=success_of(reader, history.module_key, shown),
        churn=history.churning(),
        chosen=chosen,
        shown=shown,
        structure=declared_structure(history.structures([shown])[0]),
        callers=_keys(graph.callers(calls)),
        callees=_keys(graph.callees(calls)),
        outcomes=outcomes,
        contents=instances.read_contents(reader, outcomes),
        version_scores=scores.by_version(),
        instance_scores=scores.of_instances(outcomes),
        paging=(offset, instances.PAGE_SIZE, len(found) > len(outcomes)),
        render=ValueRenderer(),
        wording=wording,
        descriptions=descriptions,
        gist=gist,
    )


def _timeline(history: History, offset: int) -> list[Entry]:
    versions = history.versions[offset : offset + VERSIONS_PER_PAGE + 1]
    first, last = _extent(history.versions)
    length = (last - first) or timedelta(seconds=1)
    earlier: list[Version | None] = [*versions[1:], None]
    return [
        Entry(
            version,
            previous,
            changes,
            (
                100 * (version.first_seen - first) / length,
                100 * (version.last_seen - first) / length,
            ),
        )
        for version, previous, changes in zip(
            versions[:VERSIONS_PER_PAGE], earlier, [*history.changes(versions), None], strict=False
        )
    ]


def _extent(rows: Sequence[Figures]) -> tuple[datetime, datetime]:
    return min(row.first_seen for row in rows), max(row.last_seen for row in rows)


def _keys(calls: Sequence[Call]) -> list[str]:
    return sorted({call.module_key for call in calls})[:30]
