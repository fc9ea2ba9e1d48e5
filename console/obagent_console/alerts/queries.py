"""Reads the alerts of all runs, the newest first."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from typing import Final, Literal, NamedTuple

from obagent_collector.store.reader import Reader
from obagent_console.reads.filters import Conditions, Cursor, Neighbours, Paging, Period
from obagent_console.reads.rows import as_rows
from obagent_console.run_list.choices import MAX_CHOICES
from obagent_console.run_list.queries import PAGE_SIZE

_MAX_MESSAGE_CHARS: Final = 1000


class AlertFilter(Paging, Period):
    severity: Literal["", "info", "warning", "critical", "fatal"] = ""
    source: str = ""
    project: str = ""
    agent: str = ""
    trials: Literal["", "include"] = ""


@dataclass(slots=True, kw_only=True)
class ListedAlert:
    at_ns: int
    alert_id: str
    run_id: str
    project: str
    agent: str
    trial_id: str
    source: str
    severity: str
    message: str
    halt: bool
    withheld: bool
    created_at: datetime

    @property
    def cursor(self) -> Cursor:
        return Cursor(self.at_ns, self.alert_id)


class AlertPage(NamedTuple):
    """`counts` are by severity, under every other filter. `choices` are those of the period."""

    alerts: list[ListedAlert]
    neighbours: Neighbours
    counts: Counter[str]
    choices: dict[str, list[str]]


def read_alerts(reader: Reader, wanted: AlertFilter) -> AlertPage:
    period = Conditions().within(wanted, "created_at")
    if not wanted.trials:
        period = period.also("trial_id = ''")
    origin = Conditions().equal(source=wanted.source, project=wanted.project, agent=wanted.agent)
    names = ("source", "agent")
    lists = ", ".join(
        f"arraySort(topKIf({MAX_CHOICES})(toString({name}), {name} != '')) AS {name}s"
        for name in names
    )
    [summary] = reader.query(
        f"SELECT {lists}, sumMapIf(map(toString(severity), toUInt64(1)), {origin}) AS counts "
        f"FROM oa_alert WHERE {period}",
        period.values | origin.values,
    )
    where = period.also(str(origin), **origin.values).equal(severity=wanted.severity)
    where = where.beyond(wanted.cursor, wanted.direction, "at_ns, alert_id")
    found = reader.query(
        f"""
        SELECT
            toUnixTimestamp64Nano(created_at) AS at_ns, alert_id, run_id, project, agent, trial_id,
            source, severity, leftUTF8(message, {_MAX_MESSAGE_CHARS}) AS message, halt, withheld,
            created_at
        FROM oa_alert WHERE {where}
        ORDER BY created_at {wanted.direction}, alert_id {wanted.direction} LIMIT {PAGE_SIZE + 1}
        """,
        where.values,
    )
    alerts, neighbours = wanted.page_of(as_rows(ListedAlert, found), PAGE_SIZE)
    choices = {name: summary[f"{name}s"] for name in names}
    return AlertPage(alerts, neighbours, Counter(summary["counts"]), choices)
