"""The list of modules as a tree by agent, and the modules that changed lately."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from typing import Final, NamedTuple

from obagent_collector.store.reader import Reader
from obagent_console.modules.queries import VERSION, Module
from obagent_console.modules.verdicts import churn
from obagent_console.reads.rows import as_rows
from obagent_console.run.graph import is_middleware

_MAX_CHANGES: Final = 5
# What frameworks call the steps of an agent's loop.
_LOOP_STEPS: Final = ("model", "agent", "tools", "turn")


class Row(NamedTuple):
    module: Module
    depth: int
    is_framework_step: bool


class Agent(NamedTuple):
    project: str
    name: str
    rows: list[Row]


@dataclass(slots=True, kw_only=True)
class RecentChange:
    """`version` is the module's newest."""

    module_key: str
    title: str
    kind: str
    version: str
    changed_at: datetime


def by_agent(modules: Sequence[Module]) -> list[Agent]:
    """Takes them in the order `agent`. A module nests under any key that prefixes its own."""
    agents = []
    agent_keys = {module.module_key for module in modules if module.kind == "agent"}
    for (project, name), members in groupby(modules, key=lambda one: (one.project, one.agent)):
        rows: list[Row] = []
        above: list[Row] = []
        for module in members:
            while above and not module.module_key.startswith(f"{above[-1].module.module_key}."):
                above.pop()
            depth = sum(not row.is_framework_step for row in above)
            rows.append(Row(module, depth, _is_framework_step(module, agent_keys)))
            above.append(rows[-1])
        agents.append(Agent(project, name, rows))
    return agents


def _is_framework_step(module: Module, agent_keys: set[str]) -> bool:
    """As opposed to a node that the user wrote and did not declare."""
    if module.declared or module.is_root or module.kind == "agent":
        return False
    owner, _, name = module.module_key.rpartition(".")
    # The nodes of a graph that has no name are keyed beside it.
    is_in_agent = bool({owner, f"{owner}.graph"} & agent_keys)
    is_hook = is_middleware(module.title) or is_middleware(module.module_key)
    return is_hook or (is_in_agent and name in _LOOP_STEPS)


def read_recent_changes(reader: Reader, since: datetime) -> list[RecentChange]:
    """The latest first. Left out are modules that churn, and the steps of an agent's loop."""
    found = reader.query(
        f"""
        SELECT module_key, argMax(v.title, first_seen) AS title, argMax(v.kind, first_seen) AS kind,
            argMax(id, first_seen) AS version, max(first_seen) AS changed_at
        FROM (
            SELECT module_key, toString({VERSION}) AS id, min(started_at) AS first_seen,
                any(o.title) AS title, any(o.kind) AS kind, max(o.declared) AS declared,
                uniq(run_id) AS runs
            FROM oa_module_outcome AS o WHERE trial_id = '' AND id != '' GROUP BY module_key, id
        ) AS v
        GROUP BY module_key
        HAVING count() > 1 AND changed_at >= toDateTime({{since_s:UInt32}})
            AND NOT (count() >= {churn.VERSIONS} AND 2 * count() > sum(runs))
            AND (max(declared) OR kind = 'agent' OR title NOT IN {{steps:Array(String)}})
        ORDER BY changed_at DESC, module_key LIMIT {_MAX_CHANGES}
        """,
        {"since_s": int(since.timestamp()), "steps": list(_LOOP_STEPS)},
    )
    return as_rows(RecentChange, found)
