"""Threshold rules over a window of time. Each is broken, met, or has too little data."""

import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Final, NamedTuple

from obagent_collector.store.reader import Reader
from obagent_console.modules.queries import IS_COMPLETE, SUCCESS_RATE
from obagent_console.modules.traffic import named_environment
from obagent_console.monitors.definition import Kind, MonitorConfig, Rule
from obagent_console.monitors.notices import Notice, StateChange, in_environment
from obagent_console.monitors.storage import Monitor
from obagent_console.reads.filters import SEVERITIES, length_of
from obagent_console.web import formats
from obagent_console.web.language import N_, _

_BROKEN: Final = "broken"
# A value just under its limit may cross it again, so it must stay under for this long.
_RECOVERY_S: Final = 300
# A run counts when it ends. Bounding how long before that it began limits the rows read.
_LONGEST_RUN_S: Final = 86_400


class _Measure(NamedTuple):
    name: str
    sql: str
    shown: Callable[[float], str]


MEASURES: Final[dict[Kind, _Measure]] = {
    "failure_rate": _Measure(N_("Failure rate"), f"1 - {SUCCESS_RATE}", formats.percent),
    "p95_latency": _Measure(
        N_("p95 latency"), f"quantileTDigestIf(0.95)(duration_ms, {IS_COMPLETE})", formats.duration
    ),
    "spend": _Measure(N_("Spend"), "ifNull(sum(cost_usd), 0)", formats.usd),
    "halt": _Measure(N_("Halts"), "countIf(status = 'halted')", formats.compact),
    "alert": _Measure(N_("Alerts"), "count()", formats.compact),
    "silence": _Measure(N_("Finished runs"), "uniq(run_id)", formats.compact),
}


def check(monitor: Monitor, reader: Reader, states: Mapping[str, str]) -> Iterator[StateChange]:
    for index, rule in enumerate(monitor.config.rules):
        subject = f"rule {index}"
        found = _read(reader, monitor.config, rule)
        is_broken = _is_broken(rule, found, age_s=time.time() - monitor.created_ns / 1e9)
        if is_broken is None:
            continue
        old = states.get(subject, "")
        new = _next_state(rule, old, found["value"], is_broken, int(time.time()))
        if new != old:
            is_notified = bool(new) != bool(old)
            notice = _notice(monitor.config, rule, found, is_broken) if is_notified else None
            yield StateChange(subject, new, notice)


def describe(rule: Rule) -> str:
    if rule.kind == "silence":
        return _("No run for {window}", window=rule.window)
    measure = MEASURES[rule.kind]
    name = _(measure.name) + f" (≥ {rule.severity})" * (rule.kind == "alert")
    limit = measure.shown(rule.above or 0)
    return _("{name} above {limit} in {window}", name=name, limit=limit, window=rule.window)


def _window_s(rule: Rule) -> int:
    length = length_of(rule.window)
    assert length is not None
    return int(length.total_seconds())


def _read(reader: Reader, config: MonitorConfig, rule: Rule) -> dict[str, Any]:
    since_s = int(time.time()) - _window_s(rule)
    scope = config.conditions().also(
        "started_at >= toDateTime({first_s:UInt32})",
        first_s=since_s - _LONGEST_RUN_S,
        since_s=since_s,
    )
    if rule.kind == "alert":
        source = "oa_module_inst" if config.module_key else "oa_run_index"
        ids = "trace_id, inst_id" if config.module_key else "trace_id, run_id"
        sql = (
            "SELECT count() AS value, 0 AS runs, 0 AS unpriced FROM oa_alert "
            "WHERE created_at >= toDateTime({since_s:UInt32}) "
            "AND severity IN {counted:Array(String)} "
            f"AND ({ids}) GLOBAL IN (SELECT {ids} FROM {source} WHERE {scope})"
        )
    else:
        sql = (
            f"SELECT {MEASURES[rule.kind].sql} AS value, uniq(run_id) AS runs, "
            f"sum(unpriced_calls) AS unpriced FROM oa_module_outcome WHERE {scope} "
            "AND ended_at >= toDateTime({since_s:UInt32}) "
            f"AND {'true' if config.module_key else 'is_root'}"
        )
    counted = SEVERITIES[SEVERITIES.index(rule.severity) :]
    return reader.query(sql, scope.values | {"counted": list(counted)})[0]


def _is_broken(rule: Rule, found: Mapping[str, Any], age_s: float) -> bool | None:
    value = found["value"]
    if rule.kind == "silence":
        # A monitor that is set up before its first run must not report silence at once.
        return False if value else age_s >= _window_s(rule) or None
    if rule.kind in ("failure_rate", "p95_latency"):
        if found["runs"] < rule.min_runs or value is None or value != value:
            return None
        # A float's error must not put 2 failures of 10 above 0.2.
        value = round(value, 12)
    return bool(value > (rule.above or 0))


def _next_state(rule: Rule, state: str, value: float, is_broken: bool, now_s: int) -> str:
    """Empty while the rule is met. While it recovers, the time since which it has been met."""
    if is_broken:
        return _BROKEN
    if not state or rule.above is None or value <= rule.above / 2:
        return ""
    if state == _BROKEN:
        return str(now_s)
    return "" if now_s - int(state) >= min(_RECOVERY_S, _window_s(rule)) else state


def _notice(config: MonitorConfig, rule: Rule, found: Mapping[str, Any], is_broken: bool) -> Notice:
    measure = MEASURES[rule.kind]
    what = f"{config.module_key or config.project}{in_environment(config.environment)}"
    text = f"{measure.name} of {what} in the last {rule.window}: {measure.shown(found['value'])}."
    if rule.kind == "spend" and found["unpriced"]:
        text += f" That leaves out {found['unpriced']:,} calls with no known price."
    query = {"project": config.project, "since": rule.window}
    if rule.kind != "alert":
        query |= {"module": config.module_key, "environment": named_environment(config.environment)}
    return Notice(
        "rule.broken" if is_broken else "rule.recovered",
        f"{'' if is_broken else 'Recovered: '}{describe(rule)}, for {what}",
        text,
        "/alerts" if rule.kind == "alert" else "/",
        query,
        {"rule": rule.model_dump(), "value": found["value"]},
    )
