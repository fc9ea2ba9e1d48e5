"""The registry: every module, with those that changed lately first."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response

from obagent_console.modules import queries as modules
from obagent_console.modules import registry
from obagent_console.modules.api import Offset
from obagent_console.modules.verdicts import descriptions
from obagent_console.modules.verdicts.churn import is_churning
from obagent_console.modules.verdicts.comparison import compare
from obagent_console.modules.verdicts.history import NoPair
from obagent_console.modules.verdicts.sides import CompareQuery, choose_sides
from obagent_console.reads.filters import moment
from obagent_console.rendering.charts import Buckets, sparkline
from obagent_console.run.loading import TheRuns
from obagent_console.web.dependencies import TheMetadata, TheReader
from obagent_console.web.projects import ProjectReader
from obagent_console.web.templating import page
from obagent_evals.comparison import wording
from obagent_evals.comparison.findings import CannotCompare

router = APIRouter(include_in_schema=False)


@router.get("/modules")
def module_list(
    request: Request,
    reader: ProjectReader,
    q: str = "",
    since: Literal["", "24h", "7d", "30d"] = "",
    order: modules.Order = "agent",
    offset: Offset = 0,
) -> Response:
    found = modules.read_modules(reader, text=q.strip(), since=since, order=order, offset=offset)
    shown, trends = found[: modules.PAGE_SIZE], {}
    if shown:
        buckets = Buckets.covering(
            min(m.first_seen for m in shown), max(m.last_seen for m in shown), most=24
        )
        trends = modules.read_trends(reader, [module.module_key for module in shown], buckets)
    is_first_page = not (q.strip() or offset)
    recently = moment(since or "30d")
    return page(
        request,
        "modules/list.html",
        modules=shown,
        agents=registry.by_agent(shown) if order == "agent" and not q.strip() else None,
        changes=registry.read_recent_changes(reader, recently) if is_first_page else [],
        trends={key: sparkline(trend) for key, trend in trends.items()},
        is_churning=is_churning,
        q=q,
        since=since,
        order=order,
        paging=(offset, modules.PAGE_SIZE, len(found) > len(shown)),
    )


@router.get("/change-verdict")
def change_verdict(
    request: Request,
    reader: TheReader,
    runs: TheRuns,
    metadata: TheMetadata,
    query: Annotated[CompareQuery, Query()],
) -> Response:
    """The verdict of `/compare` in one line. It loads separately, so the list need not wait."""
    comparison, reason = None, ""
    try:
        comparison = compare(
            reader, runs, metadata, choose_sides(reader, runs, query), query.question
        )
    except (NoPair, CannotCompare) as error:
        reason = str(error)
    return page(
        request,
        "modules/change_verdict.html",
        comparison=comparison,
        reason=reason,
        wording=wording,
        descriptions=descriptions,
    )
