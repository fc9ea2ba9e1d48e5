"""The list of modules, one module with its versions and instances, and two versions compared."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Final, Literal, NamedTuple

from fastapi import APIRouter, Request, Response

from obagent_console.modules import instances
from obagent_console.modules import queries as modules
from obagent_console.modules.api import Offset
from obagent_console.modules.instances import Call
from obagent_console.modules.queries import Figures, Version
from obagent_console.modules.verdicts import plots, wording
from obagent_console.modules.verdicts.changes import Change
from obagent_console.modules.verdicts.churn import is_churning
from obagent_console.modules.verdicts.comparison import compare
from obagent_console.modules.verdicts.history import History
from obagent_console.modules.verdicts.neighbours import Neighbours, sample
from obagent_console.rendering.charts import Buckets, sparkline
from obagent_console.rendering.diff import inline_diff
from obagent_console.run.loading import TheRuns
from obagent_console.run.messages import gist
from obagent_console.run.painting import Painter
from obagent_console.run.structure import declared_structure
from obagent_console.web.dependencies import TheReader
from obagent_console.web.templating import page

router = APIRouter(include_in_schema=False)

_WINDOW_DAYS: Final = {"24h": 1, "7d": 7, "30d": 30}
_SHOWN_VERSIONS: Final = 20
_SHOWN_SCORES: Final = 4


class Entry(NamedTuple):
    """A version on the timeline. Its life is in percent of the time that the timeline covers."""

    version: Version
    previous: Version | None
    changes: list[Change] | None
    life: tuple[float, float]


@router.get("/modules")
def module_list(
    request: Request,
    reader: TheReader,
    q: str = "",
    since: Literal["", "24h", "7d", "30d"] = "",
    order: modules.Order = "key",
    offset: Offset = 0,
) -> Response:
    start = datetime.now(UTC) - timedelta(days=_WINDOW_DAYS[since]) if since else None
    found = modules.read_modules(reader, text=q.strip(), since=start, order=order, offset=offset)
    shown, trends = found[: modules.PAGE_SIZE], {}
    if shown:
        buckets = Buckets.covering(*_extent(shown), most=24)
        trends = modules.read_trends(reader, [module.module_key for module in shown], buckets)
    return page(
        request,
        "modules/list.html",
        modules=shown,
        trends={key: sparkline(trend) for key, trend in trends.items()},
        is_churning=is_churning,
        q=q,
        since=since,
        order=order,
        paging=(offset, modules.PAGE_SIZE, len(found) > len(shown)),
    )


@router.get("/modules/{module_key:path}")
def module(
    request: Request,
    reader: TheReader,
    runs: TheRuns,
    module_key: str,
    key: str = "",
    version: str = "",
    offset: Offset = 0,
) -> Response:
    history = History(reader, runs, key or module_key)
    chosen = history.named(version) if version else None
    found = instances.read_page(reader, history.module_key, chosen.id if chosen else None, offset)
    outcomes = found[: instances.PAGE_SIZE]
    neighbours = Neighbours(instances.read_calls(reader, sample(outcomes)))
    calls = neighbours.calls(outcomes)
    drawn = chosen or history.versions[0]
    scores = instances.read_scores(reader, history.module_key)
    return page(
        request,
        "modules/module.html",
        history=history,
        timeline=_timeline(history),
        churn=history.churning(),
        chosen=chosen,
        drawn=drawn,
        structure=declared_structure(history.definitions([drawn])[0]),
        callers=_keys(neighbours.callers(calls)),
        callees=_keys(neighbours.callees(calls)),
        outcomes=outcomes,
        contents=instances.read_contents(reader, outcomes),
        scores=scores,
        score_names=list(scores.of_instance)[:_SHOWN_SCORES],
        paging=(offset, instances.PAGE_SIZE, len(found) > len(outcomes)),
        paint=Painter(),
        wording=wording,
        gist=gist,
    )


@router.get("/compare")
def comparison(
    request: Request,
    reader: TheReader,
    runs: TheRuns,
    key: str,
    a: str = "",
    b: str = "",
    metric: str = "success",
    lower_is_better: bool = False,
) -> Response:
    history = History(reader, runs, key)
    found = compare(reader, history, a, b, metric, lower_is_better=lower_is_better)
    choices = [found.a.version, found.b.version, *history.versions[:_SHOWN_VERSIONS]]
    unique = {version.id: version for version in choices if version.id}
    return page(
        request,
        "modules/compare.html",
        comparison=found,
        trial=None,
        choices=sorted(unique.values(), key=lambda version: version.first_seen, reverse=True),
        wording=wording,
        plots=plots,
        inline_diff=inline_diff,
    )


def _timeline(history: History) -> list[Entry]:
    versions = history.versions[: _SHOWN_VERSIONS + 1]
    first, last = _extent(versions[:_SHOWN_VERSIONS])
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
            versions[:_SHOWN_VERSIONS], earlier, [*history.steps(versions), None], strict=False
        )
    ]


def _extent(rows: Sequence[Figures]) -> tuple[datetime, datetime]:
    return min(row.first_seen for row in rows), max(row.last_seen for row in rows)


def _keys(calls: Sequence[Call]) -> list[str]:
    return sorted({call.module_key for call in calls})[:30]
