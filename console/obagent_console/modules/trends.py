"""A module's figures over time, with its versions and releases marked."""

from collections.abc import Mapping
from datetime import datetime
from functools import partial
from typing import Any, Final, NamedTuple

from fastapi import APIRouter, Request, Response
from markupsafe import Markup

from obagent_console.modules.queries import (
    IS_COMPLETE,
    OF_VERSION,
    OUTCOMES_OF_MODULE,
    SUCCESS_RATE,
)
from obagent_console.modules.scores import Mean, ModuleScores
from obagent_console.modules.traffic import ALL_TRAFFIC
from obagent_console.modules.verdicts.history import History
from obagent_console.rendering.charts import Buckets, Mark, Series, bar_chart, line_chart
from obagent_console.run.loading import TheRuns
from obagent_console.scores.definitions import definitions_in
from obagent_console.web import formats
from obagent_console.web.dependencies import TheMetadata, TheReader
from obagent_console.web.language import _, _n
from obagent_console.web.templating import page
from obagent_console.web.urls import url
from obagent_evals.comparison import wording

router = APIRouter(include_in_schema=False)

_BUCKET: Final = "roundDown(toInt64(toUnixTimestamp(started_at)), {edges:Array(Int64)})"
_MAX_MARKS: Final = 24


class Card(NamedTuple):
    label: str
    figure: str
    note: str
    chart: Markup


@router.get("/module-charts")
def charts(
    request: Request,
    reader: TheReader,
    runs: TheRuns,
    metadata: TheMetadata,
    key: str,
    version: str = "",
    zone: str = "",
) -> Response:
    history = History.of_known(reader, runs, key)
    shown = [history.named(version)] if version else history.versions
    where = ALL_TRAFFIC.of_module(key)
    if version:
        where = where.also(OF_VERSION, id=shown[0].id)
    first, last = min(one.first_seen for one in shown), max(one.last_seen for one in shown)
    buckets = Buckets.covering(first, last, zone=zone)
    edges = [int(buckets.edge(index).timestamp()) for index in range(buckets.size)]
    where = where.also("started_at >= {first:DateTime}", first=buckets.edge(0), edges=edges)
    found = reader.query(
        f"""
        SELECT {_BUCKET} AS bucket, grouping(bucket) AS is_total, count() AS instances,
            {SUCCESS_RATE} AS worked, sum(cost_usd) AS cost,
            sum(unpriced_calls) AS unpriced,
            quantileTDigestOrNullIf(0.5)(duration_ms, {IS_COMPLETE}) AS p50,
            quantileTDigestOrNullIf(0.95)(duration_ms, {IS_COMPLETE}) AS p95
        FROM {OUTCOMES_OF_MODULE} WHERE {where} GROUP BY ROLLUP(bucket)
        """,
        where.values,
    )
    rows = {None if row["is_total"] else row["bucket"]: row for row in found}
    releases = History(reader, runs, key, kind="release").versions
    marks = [
        Mark(one.first_seen, label.format(name=one.label if one.is_release else one.id[:8]), kind)
        for kind, label, listed in (
            ("version", _("version {name}"), [one for one in history.versions if one.id][:-1]),
            ("release", _("release {name}"), releases[:-1]),
        )
        for one in listed[:_MAX_MARKS]
        if first <= one.first_seen <= last
    ]

    def link(since: datetime, until: datetime) -> str:
        return url(
            "/", module=key, version=version, since=since.isoformat(), until=until.isoformat()
        )

    definitions = definitions_in(metadata, shown[0].project)
    scores = ModuleScores(reader, key, definitions).means_by(_BUCKET, where)
    bars, lines = (
        partial(draw, buckets, link=link, marks=marks) for draw in (bar_chart, line_chart)
    )
    cards = _cards(rows.get(None, {}), [rows.get(edge, {}) for edge in edges], bars, lines)
    cards[2:2] = [_score_card(name, means, edges, lines) for name, means in scores.items()]
    return page(request, "modules/charts.html", cards=cards, marks=marks)


def _cards(
    total: Mapping[str, Any],
    rows: list[dict[str, Any]],
    bars: "partial[Markup]",
    lines: "partial[Markup]",
) -> list[Card]:
    def series(label: str, column: str, hue: str, empty: int | None = None) -> Series:
        return Series(label, [row.get(column, empty) for row in rows], hue)

    unpriced = total.get("unpriced")
    latency = [series("p50", "p50", "blue"), series("p95", "p95", "plain")]
    return [
        Card(
            _("Instances"),
            formats.number(total.get("instances")),
            "",
            bars([series(_("Instances"), "instances", "accent", 0)], formats.compact),
        ),
        Card(
            _("Worked"),
            formats.percent(total.get("worked")),
            "",
            lines([series(_("Worked"), "worked", "good")], formats.percent),
        ),
        Card(
            _("Latency"),
            formats.duration(total.get("p50")),
            _("median, p95 {time}", time=formats.duration(total.get("p95"))),
            lines(latency, formats.duration),
        ),
        Card(
            _("Cost"),
            formats.usd(total.get("cost")),
            _n("{n} call unpriced", "{n} calls unpriced", unpriced) if unpriced else "",
            bars([series(_("Cost"), "cost", "amber")], formats.usd),
        ),
    ]


def _score_card(
    metric: str, means: Mapping[Any, Mean], edges: list[int], lines: "partial[Markup]"
) -> Card:
    name, scored = wording.metric_name(metric), sum(one.scored for one in means.values())
    overall = sum(one.value * (one.scored / scored) for one in means.values())
    values = [means[edge].value if edge in means else None for edge in edges]
    chart = lines([Series(name, values, "violet")], formats.score)
    return Card(name, formats.score(overall), _("mean of {n}", n=formats.number(scored)), chart)
