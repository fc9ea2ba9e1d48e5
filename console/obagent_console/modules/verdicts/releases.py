"""Which modules have another version in one release than in another."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from typing import Final, NamedTuple

from obagent_collector.store.reader import Reader
from obagent_console.modules.queries import OUTCOMES_OF_MODULE, VERSION, Version
from obagent_console.modules.traffic import OF_MODULE, Traffic
from obagent_console.modules.verdicts.confounders import MIN_SHARE
from obagent_console.reads.filters import Conditions
from obagent_console.reads.rows import as_rows

_MAX_MODULES: Final = 1_000


class VersionChange(NamedTuple):
    """A version is None where the module did not run, and empty where it had none."""

    module_key: str
    a: str | None
    b: str | None


@dataclass(slots=True, kw_only=True)
class Agent:
    """`releases` has the latest few, the newest first."""

    module_key: str
    project: str
    releases: list[str]
    runs: int
    last_seen: datetime


def read_version_changes(
    reader: Reader, module_key: str, a: Version, b: Version, traffic: Traffic
) -> tuple[VersionChange | None, list[VersionChange]]:
    """The module's own change and, for a root, those of the modules in its runs, busiest first."""
    where = traffic.narrow(Conditions("trial_id = ''", key=module_key)).also(
        "release IN ({a:String}, {b:String}) AND toDate(started_at) >= {first:Date}",
        a=a.id,
        b=b.id,
        first=min(a.first_seen, b.first_seen).date(),
    )
    if a.is_root or b.is_root:
        runs = f"SELECT run_id FROM {OUTCOMES_OF_MODULE} WHERE {OF_MODULE} AND is_root AND {where}"
        source = f"oa_module_outcome WHERE {where} AND run_id GLOBAL IN ({runs})"
    else:
        source = f"{OUTCOMES_OF_MODULE} WHERE {where}"
    found = reader.query(
        f"""
        SELECT module_key, release, sum(instances) AS total,
            arraySlice(arrayReverseSort(groupArrayIf((instances, id), id != '')), 1, 10) AS versions
        FROM (
            SELECT module_key, release, toString({VERSION}) AS id, count() AS instances
            FROM {source} GROUP BY module_key, release, id
        )
        GROUP BY module_key, release
        ORDER BY sum(total) OVER (PARTITION BY module_key) DESC, module_key LIMIT {2 * _MAX_MODULES}
        """,
        where.values,
    )
    usual: dict[str, dict[str, list[str]]] = defaultdict(dict)
    for row in found:
        frequent = [id_ for count, id_ in row["versions"] if count >= MIN_SHARE * row["total"]]
        usual[row["module_key"]][row["release"]] = frequent or [
            id_ for _count, id_ in row["versions"][:1]
        ]
    version_changes = {
        key: _version_change(key, of.get(a.id), of.get(b.id)) for key, of in usual.items()
    }
    return version_changes.pop(module_key, None), [one for one in version_changes.values() if one]


def _version_change(
    module_key: str, before: list[str] | None, after: list[str] | None
) -> VersionChange | None:
    if before is not None and after is not None and set(before) == set(after):
        return None
    return VersionChange(module_key, _distinctive(before, after), _distinctive(after, before))


def _distinctive(versions: list[str] | None, others: list[str] | None) -> str | None:
    """The most frequent of those that the other release lacks."""
    if versions is None:
        return None
    return next(iter([one for one in versions if one not in (others or ())] + versions), "")


def read_agents(reader: Reader, project: str, agent: str) -> list[Agent]:
    """The roots of runs that name a release, the latest first."""
    where = Conditions("is_root AND trial_id = '' AND release != ''").equal(
        project=project, agent=agent
    )
    found = reader.query(
        f"""
        SELECT module_key, any(of_project) AS project, sum(n) AS runs, max(last) AS last_seen,
            arraySlice(arrayReverseSort(groupArray((first, toString(release)))), 1, 5).2 AS releases
        FROM (
            SELECT module_key, release, any(project) AS of_project, count() AS n,
                min(started_at) AS first, max(started_at) AS last
            FROM oa_module_outcome WHERE {where} GROUP BY module_key, release
        )
        GROUP BY module_key ORDER BY last_seen DESC LIMIT 200
        """,
        where.values,
    )
    return as_rows(Agent, found)
