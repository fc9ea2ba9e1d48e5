"""The list of runs, its charts, and what an empty console shows in their place."""

from datetime import datetime
from typing import Annotated, Any, Final

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from obagent_console.reads.set_aside import read_set_aside
from obagent_console.rendering.charts import Link, Series, bar_chart, line_chart
from obagent_console.run_list.choices import read_choices
from obagent_console.run_list.first_run import first_run_page
from obagent_console.run_list.history import History, read_history
from obagent_console.run_list.queries import read_runs
from obagent_console.run_list.run_filter import STATUSES, RunFilter
from obagent_console.run_list.score_columns import read_score_columns
from obagent_console.web import formats
from obagent_console.web.dependencies import TheMetadata, TheReader
from obagent_console.web.language import _
from obagent_console.web.templating import page
from obagent_console.web.urls import url

router = APIRouter(include_in_schema=False)


class ListQuery(RunFilter):
    # The scores to show, between commas.
    columns: str = Field(default="", max_length=2_000)


Wanted = Annotated[ListQuery, Query()]
_CURSORS: Final = {"before", "after"}


@router.get("/")
def run_list(
    request: Request, reader: TheReader, metadata: TheMetadata, wanted: Wanted
) -> Response:
    choices = read_choices(reader, wanted.project)
    set_aside = read_set_aside(reader)
    if not set_aside and not choices["runs"]:
        return first_run_page(request)
    found = read_runs(reader, wanted.with_scores_defined(metadata))
    return page(
        request,
        "run_list/page.html",
        wanted=wanted,
        filters=_filters(wanted),
        found=found,
        scores=read_score_columns(reader, metadata, found.runs, wanted.columns, wanted.project),
        choices=choices,
        set_aside=set_aside,
        statuses=STATUSES,
    )


@router.get("/run-charts")
def run_charts(
    request: Request, reader: TheReader, metadata: TheMetadata, wanted: Wanted
) -> Response:
    """Loaded after the list, so that it need not wait for them. `zone` is the browser's."""
    history = read_history(
        reader, wanted.with_scores_defined(metadata), request.query_params.get("zone", "")
    )
    drawn = _draw(history, _filters(wanted)) if history else None
    return page(request, "run_list/charts.html", history=history, drawn=drawn)


def _filters(wanted: RunFilter) -> dict[str, Any]:
    return wanted.model_dump(exclude_defaults=True, exclude=_CURSORS)


def _draw(history: History, filters: dict[str, Any]) -> dict[str, str]:
    def series(label: str, figure: str, hue: str) -> Series:
        return Series(label, [getattr(bucket, figure) for bucket in history.by_bucket], hue)

    def zoom(**more: str) -> Link:
        def link(since: datetime, until: datetime) -> str:
            period = {
                "since": f"{since:%Y-%m-%dT%H:%M:%SZ}",
                "until": f"{until:%Y-%m-%dT%H:%M:%SZ}",
            }
            return url("/", **more | filters | period)

        return link

    buckets = history.buckets
    latency = [series("p95", "p95_ms", "plain"), series(_("Median"), "median_ms", "blue")]
    failures = [series(_("Failed runs"), "failures", "bad")]
    return {
        "runs": bar_chart(buckets, [series(_("Runs"), "runs", "accent")], formats.number, zoom()),
        "failures": bar_chart(buckets, failures, formats.number, zoom(status="failed,halted")),
        "latency": line_chart(buckets, latency, formats.duration, zoom()),
        "cost": bar_chart(buckets, [series(_("Cost"), "cost_usd", "teal")], formats.usd, zoom()),
    }
