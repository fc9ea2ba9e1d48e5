"""Reads modules and their versions, over finished production instances."""

from dataclasses import dataclass
from datetime import datetime
from typing import Final

from obagent_collector.store import Store
from obagent_console.reads.rows import Definition, as_rows, columns

MAX_ROWS: Final = 500

_FIGURES: Final = """
    argMax(o.title, started_at) AS title, argMax(o.kind, started_at) AS kind,
    max(o.declared) AS declared, uniqExact(o.fingerprint) AS versions, count() AS instances,
    avg(o.ok) AS ok_share, quantileTDigest(0.5)(duration_ms) AS p50_ms,
    sum(o.cost_usd) AS cost_usd, sum(o.unpriced_calls) AS unpriced_calls,
    min(started_at) AS first_seen, max(started_at) AS last_seen,
    argMax(run_id, started_at) AS last_run_id, argMax(inst_id, started_at) AS last_inst_id
"""


@dataclass(slots=True, kw_only=True)
class Figures:
    """Of a module or of one version. `ok_share` leaves out instances whose outcome is unknown."""

    module_key: str
    fingerprint: str
    title: str
    kind: str
    declared: bool
    versions: int
    instances: int
    ok_share: float | None
    p50_ms: float
    cost_usd: float | None
    unpriced_calls: int
    first_seen: datetime
    last_seen: datetime
    last_run_id: str
    last_inst_id: str


def read_modules(store: Store) -> list[Figures]:
    found = store.query(
        f"SELECT module_key, argMax(o.fingerprint, started_at) AS fingerprint, {_FIGURES} "
        "FROM oa_module_outcome AS o WHERE trial_id = '' "
        f"GROUP BY module_key ORDER BY module_key LIMIT {MAX_ROWS}"
    )
    return as_rows(Figures, found)


def read_versions(store: Store, module_key: str) -> list[Figures]:
    """The newest first."""
    found = store.query(
        f"SELECT module_key, fingerprint, {_FIGURES} FROM oa_module_outcome AS o "
        "WHERE module_key = {key:String} AND trial_id = '' "
        f"GROUP BY module_key, fingerprint ORDER BY first_seen DESC LIMIT {MAX_ROWS}",
        {"key": module_key},
    )
    return as_rows(Figures, found)


def read_definition(store: Store, module_key: str, fingerprint: str) -> Definition | None:
    found = store.query(
        f"SELECT {columns(Definition)} FROM oa_module_def "
        "WHERE module_key = {key:String} AND fingerprint = {fingerprint:String}",
        {"key": module_key, "fingerprint": fingerprint},
    )
    return next(iter(as_rows(Definition, found)), None)
