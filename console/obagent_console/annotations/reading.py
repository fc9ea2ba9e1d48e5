"""Reads annotations, and finds the instances that no person has rated."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Final

from obagent_collector.store.reader import Reader
from obagent_console.modules.queries import OF_VERSION
from obagent_console.modules.traffic import OF_MODULE
from obagent_console.reads.rows import Annotation, as_rows, columns
from obagent_console.scores.queries import read_names
from obagent_evals.judges.judgements import RATING_SUFFIX

DEFAULT_NAME: Final = "correct"
_BY_PERSON: Final = "source = 'person' AND score IS NOT NULL"


def list_annotations(
    reader: Reader, equal_to: dict[str, str], limit: int, offset: int = 0
) -> list[Annotation]:
    """Oldest first. The keys of `equal_to` are columns, and never come from a request."""
    tests = " AND ".join(f"{column} = {{{column}:String}}" for column in equal_to) or "true"
    found = reader.query(
        f"SELECT {columns(Annotation)} FROM oa_annotation WHERE {tests} "
        "ORDER BY created_at, trace_id, annotation_id LIMIT {limit:UInt32} OFFSET {offset:UInt32}",
        equal_to | {"limit": limit, "offset": offset},
    )
    return as_rows(Annotation, found)


@dataclass(slots=True)
class RatingQueue:
    """`run_id` and `inst_id` name the next unrated instance, and are empty if there is none."""

    instances: int
    rated: int
    run_id: str
    inst_id: str


def read_queue(
    reader: Reader, module_key: str, version: str, name: str, after: str = ""
) -> RatingQueue:
    """Finished production instances, newest first, from the one after the instance `after`."""
    wanted = f"{OF_MODULE} AND {OF_VERSION if version else 'true'}"
    parameters: dict[str, Any] = {"key": module_key, "id": version, "name": name, "after": after}
    sort_key = "(toUnixTimestamp64Nano(started_at), inst_id)"
    is_next = "NOT is_rated"
    if after:
        cursor = reader.query(
            "SELECT toUnixTimestamp64Nano(started_at) AS start_ns FROM oa_module_outcome "
            f"WHERE {OF_MODULE} AND inst_id = {{after:String}} LIMIT 1",
            parameters,
        )
        parameters |= cursor[0] if cursor else {"start_ns": 2**63 - 1}
        is_next += f" AND {sort_key} < ({{start_ns:Int64}}, {{after:String}})"
    # Matched on the annotated span, since an annotation gets its `inst_id` only after settling.
    [row] = reader.query(
        f"""
        WITH (trace_id, inst_id) GLOBAL IN (
            SELECT trace_id, span_id FROM oa_annotation
            WHERE name = {{name:String}} AND {_BY_PERSON}
        ) AS is_rated
        SELECT count() AS instances, countIf(is_rated) AS rated,
            argMaxIf(run_id, {sort_key}, {is_next}) AS next_run_id,
            argMaxIf(inst_id, {sort_key}, {is_next}) AS next_inst_id
        FROM oa_module_outcome WHERE {wanted}
        """,
        parameters,
    )
    return RatingQueue(row["instances"], row["rated"], row["next_run_id"], row["next_inst_id"])


def default_name(reader: Reader, module_key: str, defined: Collection[str]) -> str:
    """The name under which a person last rated this module, or else an unused `defined` one.

    One that is in use may be a run's score, which ratings of the same name would hide.
    """
    found = reader.query(
        f"SELECT name, created_at FROM oa_annotation WHERE {OF_MODULE} AND {_BY_PERSON} "
        "AND name != '' AND NOT endsWith(name, {suffix:String}) ORDER BY created_at DESC LIMIT 1",
        {"key": module_key, "suffix": RATING_SUFFIX},
    )
    if found:
        return str(found[0]["name"])
    in_use = {row["name"] for row in read_names(reader)} if defined else set()
    return next((name for name in defined if name not in in_use), DEFAULT_NAME)
