"""Reads modules and their versions, over finished production instances."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Final, Literal

from obagent_collector.store.reader import Reader
from obagent_console.modules.traffic import ALL_TRAFFIC, NO_ENVIRONMENT, OF_MODULE, Traffic
from obagent_console.reads.filters import Conditions
from obagent_console.reads.rows import Definition, as_rows, columns
from obagent_console.rendering.charts import Buckets

PAGE_SIZE: Final = 100
MAX_VERSIONS: Final = 200
Order = Literal["key", "agent", "instances", "success", "latency", "tokens", "cost", "recent"]
VersionKind = Literal["version", "variant", "release"]

# An undeclared module has no fingerprint, so its variants stand for its versions.
VERSION: Final = "if(fingerprint != '', fingerprint, variant)"
# `oa_module_outcome`, reading only that module's part of the table.
OUTCOMES_OF_MODULE: Final = "module_outcomes(module_key = {key:String})"
# Takes a fingerprint or a variant.
OF_VERSION: Final = f"({VERSION} = {{id:String}} OR (variant != '' AND variant = {{id:String}}))"
# An instance that is paused has no result yet.
SUCCESS_RATE: Final = "avgIf(ok, status != 'paused')"
# One that was halted or interrupted would look fast.
IS_COMPLETE: Final = "status IN ('success', 'failed')"
# A root with no slots takes the first known input of its run.
INPUT_ID: Final = "if(slots_hash = '' AND is_root, run_input_hash, slots_hash)"

# A title that differs between instances, as in a fan-out, is not the module's title.
FIGURES: Final = f"""
    if(uniq(o.title) > uniq(fingerprint), '', argMax(o.title, started_at)) AS title,
    argMax(o.kind, started_at) AS kind, any(o.project) AS project, max(o.is_root) AS is_root,
    max(o.declared) AS declared, count() AS instances, uniq(run_id) AS runs,
    {SUCCESS_RATE} AS ok_share, countIf(o.ok = false) AS failures,
    quantileTDigest(0.5)(duration_ms) AS p50_ms,
    avgIf(o.input_tokens + o.output_tokens, uncounted_calls = 0) AS mean_tokens,
    sum(o.cost_usd) AS cost_usd, sum(o.unpriced_calls) AS unpriced_calls,
    min(started_at) AS first_seen, max(started_at) AS last_seen
"""
# For each kind, SQL for its id and for the instances that have one.
_KINDS: Final[dict[VersionKind, tuple[str, str]]] = {
    "version": (VERSION, "true"),
    "variant": ("variant", "fingerprint != '' AND variant != ''"),
    "release": ("release", "release != ''"),
}
_ORDERS: Final[dict[Order, str]] = {
    "key": "module_key",
    # A graph that has no name comes before its nodes, which are keyed beside it.
    "agent": "project, agent, is_root DESC, "
    "arrayMap(name -> if(name = 'graph', '', name), splitByChar('.', toString(module_key)))",
    "instances": "instances DESC",
    "success": "ok_share",
    "latency": "p50_ms DESC",
    "tokens": "mean_tokens DESC",
    "cost": "cost_usd DESC",
    "recent": "last_seen DESC",
}


@dataclass(slots=True, kw_only=True)
class Figures:
    """`ok_share` leaves out unknown outcomes, and `unpriced_calls` are missing from the cost."""

    title: str
    kind: str
    project: str
    is_root: bool
    declared: bool
    instances: int
    runs: int
    ok_share: float | None
    failures: int
    p50_ms: float
    mean_tokens: float | None
    cost_usd: float | None
    unpriced_calls: int
    first_seen: datetime
    last_seen: datetime


@dataclass(slots=True, kw_only=True)
class Module(Figures):
    module_key: str
    agent: str
    versions: int


@dataclass(slots=True, kw_only=True)
class Version(Figures):
    """`id` is a fingerprint, a variant or a release. The `last_` ids name its latest instance."""

    id: str
    is_variant: bool
    is_release: bool
    variants: int
    last_run_id: str
    last_inst_id: str

    @property
    def label(self) -> str:
        return self.id if self.is_release else self.id[:12]


def read_modules(
    reader: Reader, *, text: str = "", since: str = "", order: Order, offset: int = 0
) -> list[Module]:
    """A page, plus one row if more follow. `text` is searched for in keys and titles."""
    where = Traffic(since=since).narrow(Conditions("trial_id = ''", text=text, offset=offset))
    found = reader.query(
        f"""
        SELECT module_key, greatest(uniq(nullIf({VERSION}, '')), 1) AS versions,
            min(o.agent) AS agent, {FIGURES}
        FROM oa_module_outcome AS o WHERE {where} GROUP BY module_key
        HAVING positionCaseInsensitiveUTF8(concat(module_key, '\\n', title), {{text:String}}) > 0
        ORDER BY {_ORDERS[order]}, module_key LIMIT {PAGE_SIZE + 1} OFFSET {{offset:UInt32}}
        """,
        where.values,
    )
    return as_rows(Module, found)


def read_keys(reader: Reader) -> list[str]:
    """Those of the busiest modules."""
    found = reader.query(
        "SELECT module_key FROM oa_module_outcome WHERE trial_id = '' GROUP BY module_key "
        "ORDER BY count() DESC, module_key LIMIT 2000"
    )
    return [row["module_key"] for row in found]


def read_trends(reader: Reader, module_keys: list[str], buckets: Buckets) -> dict[str, list[int]]:
    """How many instances each module had in each bucket."""
    trends = {key: [0] * buckets.size for key in module_keys}
    found = reader.query(
        """
        SELECT module_key, count() AS instances,
            intDiv(toInt64(toUnixTimestamp(started_at)) - {start_s:Int64}, {step_s:Int64}) AS bucket
        FROM oa_module_outcome WHERE module_key IN {keys:Array(String)} AND trial_id = ''
        GROUP BY module_key, bucket HAVING bucket >= 0 AND bucket < {size:Int64}
        """,
        {"keys": module_keys, **buckets._asdict()},
    )
    for row in found:
        trends[row["module_key"]][row["bucket"]] = row["instances"]
    return trends


def read_versions(
    reader: Reader,
    module_key: str,
    kind: VersionKind = "version",
    prefix: str = "",
    traffic: Traffic = ALL_TRAFFIC,
) -> list[Version]:
    """Those that begin with `prefix`, the newest first. Instances with no version come last.

    A declared module's variants are what its model calls were seen to use. `first_seen`
    looks back beyond the period, since two versions may both have been running when it began.
    """
    identity, has_one = _KINDS[kind]
    own = f"{has_one} AND startsWith({identity}, {{prefix:String}})"
    where = traffic.of_module(module_key).also(own, prefix=prefix)
    found = reader.query(
        f"""
        SELECT toString({identity}) AS id, {kind == "release"} AS is_release,
            toBool(NOT is_release AND max(id != fingerprint)) AS is_variant,
            argMax(run_id, started_at) AS last_run_id,
            argMax(inst_id, started_at) AS last_inst_id,
            uniqIf(variant, variant != '') AS variants, {FIGURES}
        FROM {OUTCOMES_OF_MODULE} AS o WHERE {where}
        GROUP BY id ORDER BY first_seen DESC, id LIMIT {MAX_VERSIONS}
        """,
        where.values,
    )
    versions = {version.id: version for version in as_rows(Version, found)}
    if traffic.since and versions:
        ever = Traffic(environment=traffic.environment).of_module(module_key)
        for row in reader.query(
            f"SELECT toString({identity}) AS id, min(started_at) AS first_seen "
            f"FROM {OUTCOMES_OF_MODULE} WHERE {ever} AND id IN {{ids:Array(String)}} GROUP BY id",
            ever.values | {"ids": list(versions)},
        ):
            versions[row["id"]].first_seen = row["first_seen"]
    return sorted(versions.values(), key=lambda one: (bool(one.id), one.first_seen), reverse=True)


def read_last_seen_before(
    reader: Reader, module_key: str, version: Version, others: Sequence[Version], environment: str
) -> dict[str, datetime]:
    """By id, when each of the others last ran before `version` first did."""
    before = Traffic(environment=environment, until=version.first_seen.isoformat())
    where = before.of_module(module_key)
    ids = "[release]" if version.is_release else f"[{VERSION}, variant]"
    found = reader.query(
        f"SELECT toString(arrayJoin({ids})) AS id, max(started_at) AS last_seen "
        f"FROM {OUTCOMES_OF_MODULE} WHERE {where} AND id IN {{ids:Array(String)}} GROUP BY id",
        where.values | {"ids": [one.id for one in others]},
    )
    return {row["id"]: row["last_seen"] for row in found}


def read_environments(reader: Reader, module_key: str, traffic: Traffic) -> dict[str, int]:
    """How many runs each environment has in the period, the busiest first."""
    where = traffic.in_environment("").of_module(module_key)
    found = reader.query(
        f"SELECT environment, uniq(run_id) AS runs FROM {OUTCOMES_OF_MODULE} WHERE {where} "
        "GROUP BY environment ORDER BY runs DESC, environment LIMIT 100",
        where.values,
    )
    return {row["environment"] or NO_ENVIRONMENT: row["runs"] for row in found}


def has_releases(reader: Reader, module_key: str) -> bool:
    """Whether it ran in at least two."""
    found = reader.query(
        f"SELECT DISTINCT release FROM {OUTCOMES_OF_MODULE} WHERE {OF_MODULE} AND release != '' "
        "LIMIT 2",
        {"key": module_key},
    )
    return len(found) == 2


def of_side(side: Version, parameter: str = "id") -> str:
    """SQL for the instances of a version, variant or release, whose id is in `parameter`."""
    condition = "release = {id:String}" if side.is_release else OF_VERSION
    return condition.replace("{id:", f"{{{parameter}:")


def read_structures(
    reader: Reader, module_key: str, fingerprints: list[str]
) -> dict[str, Definition]:
    """Of the versions whose structure has arrived."""
    found = reader.query(
        f"""
        SELECT '' AS kind, '' AS title, {columns(Definition)} FROM structures
        WHERE module_key = {{key:String}} AND fingerprint IN {{fingerprints:Array(String)}}
            AND structure != ''
        ORDER BY structure_id LIMIT 1 BY fingerprint
        """,
        {"key": module_key, "fingerprints": fingerprints},
    )
    return {definition.fingerprint: definition for definition in as_rows(Definition, found)}


def read_project(reader: Reader, module_key: str) -> str:
    """The project of the module's instances, or empty if it has none."""
    found = reader.query(
        f"SELECT project FROM oa_module_outcome WHERE {OF_MODULE} LIMIT 1", {"key": module_key}
    )
    return found[0]["project"] if found else ""
