"""A step's row as `steps` holds it."""

import hashlib
from collections.abc import Iterable
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from typing import Final

import orjson

from obagent_collector.projection.rows import DAY_NS, MAX_TIME_NS, Row

# Whatever else the projection puts in a row goes into `display`.
_COLUMNS: Final = frozenset(
    {
        *("trace_id", "span_id", "run_id", "caller", "type", "is_root", "start_ns", "end_ns"),
        *("status", "ok", "name", "input", "output", "error", "payloads", "project", "agent"),
        *("environment", "release", "session_id", "user_id", "trial_id", "task_id", "module_key"),
        *("fingerprint", "structure_id", "model", "input_tokens", "output_tokens", "cost"),
        *("cached_input_tokens", "cache_write_tokens", "reasoning_tokens", "deleted", "finished"),
        "row_hash",
    }
)
# What `display` may leave out, as `current_steps` reads it.
_EMPTY_DISPLAY: Final[Row] = {
    **dict.fromkeys(("parent_id", "fanout_group", "branch_key", "error_type", "traceback"), ""),
    **dict.fromkeys(("variant", "kind", "summary", "graph_node", "view", "images", "severity"), ""),
    **dict.fromkeys(("provider", "request_model", "parameters", "finish_reason"), ""),
    **dict.fromkeys(("response_id", "tool_call_id", "payload_scope", "input_ranges"), ""),
    **dict.fromkeys(("advice", "attributes"), ""),
    **dict.fromkeys(("declared", "cached", "is_embedding", "halt", "withheld"), False),
    **dict.fromkeys(("first_chunk_s", "tools_number")),
    **dict.fromkeys(("seq", "reply_count"), 0),
}
_DISPLAY_LISTS: Final = ("problems", "missing", "cut", "masked", "payload_numbers")
_UNSTORED: Final = frozenset({"is_placed", "spans_read", "revision", "digest"})
_HASHING: Final = orjson.OPT_SORT_KEYS | orjson.OPT_PASSTHROUGH_DATACLASS
_EPOCH: Final = datetime.fromtimestamp(0, UTC)
GENERATION_SHIFT: Final = 112
# The days that have a partition of their own.
FIRST_DAY, LAST_DAY = "2020-01-01", "2049-12-31"


def packed(row: Row, generation: int) -> Row:
    stored, display = {}, {}
    for column, value in row.items():
        if column in _COLUMNS:
            stored[column] = value
        elif value is not None and value != "" and column not in _UNSTORED:
            display[column] = value
    if "is_root" not in row:
        # Some producers repeat a run's on every span, and its root has taken them.
        display.pop("metadata", None)
        display.pop("tags", None)
    # ClickHouse reads an object into a String as its text.
    stored["display"] = display
    stored["day"] = partition_of(row["start_ns"])
    stored["generation"] = generation
    stored["version"] = str(version_of(row, generation))
    return stored


def unpacked(stored: Row) -> Row:
    """A row that was read with its `display`, which costs less than a column for each field."""
    lists: Row = {column: [] for column in _DISPLAY_LISTS}
    return {**_EMPTY_DISPLAY, **lists, **orjson.loads(stored.pop("display")), **stored}


def display_where(condition: str) -> str:
    """SQL for `s.display` with only the fields that meet a condition on `pair`: name and JSON."""
    kept = f"arrayFilter(pair -> {condition}, JSONExtractKeysAndValuesRaw(s.display))"
    texts = f"arrayMap(pair -> concat(toJSONString(pair.1), ':', pair.2), {kept})"
    return f"concat('{{', arrayStringConcat({texts}, ','), '}}')"


def version_of(row: Row, generation: int) -> int:
    """Of the rows with one key, the one with the highest version wins.

    `docs/reference/storage.md` explains the order.
    """
    return int(
        generation << GENERATION_SHIFT
        | row["finished"] << 111
        | row.get("spans_read", 0) << 80
        | row.get("revision", 0) << 16
        | row.get("digest", 0)
    )


def key_of(row: Row) -> tuple[int, str]:
    """A step's key within its trace."""
    return row["start_ns"] // DAY_NS, row["span_id"]


def latest_versions(rows: Iterable[Row], generation: int) -> list[Row]:
    """What the table holds once just these rows of a trace are written, each with its `version`."""
    best: dict[tuple[int, str], Row] = {}
    for row in rows:
        row["version"] = version_of(row, generation)
        if best.setdefault(key := key_of(row), row)["version"] <= row["version"]:
            best[key] = row
    return list(best.values())


def hash_of_row(row: Row) -> int:
    """The same for as long as settling gives the same row, however many spans it has read."""
    fields = row | {"spans_read": 0}
    try:
        text = orjson.dumps(fields, default=repr, option=_HASHING)
    except TypeError:
        text = ascii(sorted(fields.items())).encode()
    return int.from_bytes(hashlib.sha256(text).digest()[:8])


def time_of(time_ns: int) -> datetime:
    return _EPOCH + timedelta(microseconds=time_ns // 1000)


def day_of(time_ns: int) -> str:
    return _days(min(time_ns, MAX_TIME_NS) // DAY_NS)[0]


def partition_of(time_ns: int) -> str:
    return _days(min(time_ns, MAX_TIME_NS) // DAY_NS)[1]


@lru_cache(maxsize=256)
def _days(since_epoch: int) -> tuple[str, str]:
    day = (date(1970, 1, 1) + timedelta(days=since_epoch)).isoformat()
    return day, day if FIRST_DAY <= day <= LAST_DAY else "1970-01-01"
