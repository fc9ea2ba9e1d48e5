"""Runs an approved query within limits, and reads its answer exactly."""

import json
import re
import threading
from decimal import Decimal
from functools import partial
from typing import Any, Final, NamedTuple

from obagent_collector.refusals import MIB, Overloaded
from obagent_collector.store import QueryError
from obagent_collector.store.reader import Reader
from obagent_console.user_sql.functions import Functions
from obagent_console.user_sql.guard import Guard, SqlRefused

MAX_ROWS: Final = 100_000
MAX_RESULT_BYTES: Final = 64 * MIB
MAX_MEMORY_BYTES: Final = 1024 * MIB
MAX_CONCURRENT: Final = 2
_WAIT_FOR_SLOT_S: Final = 10

_SETTINGS: Final = {
    "max_memory_usage": MAX_MEMORY_BYTES,
    "max_result_rows": MAX_ROWS,
    "max_result_bytes": MAX_RESULT_BYTES,
    # Spilling would turn the limit on memory into a way to fill the disk.
    "max_bytes_ratio_before_external_group_by": 0,
    "max_bytes_ratio_before_external_sort": 0,
    "output_format_json_quote_64bit_integers": 0,
    "output_format_json_quote_denormals": 1,
    # Users should not have to know of GLOBAL IN to get right answers from a cluster.
    "prefer_global_in_and_join": 1,
    "readonly": 2,
}
# By ClickHouse's error code.
_LIMITS: Final = {
    159: "The query ran for more than {timeout_s} s and was stopped. Narrow it, by started_at say.",
    241: f"The query needs more than {MAX_MEMORY_BYTES // MIB} MiB of memory. Narrow it.",
    396: (
        f"The result is over {MAX_ROWS:,} rows or {MAX_RESULT_BYTES // MIB} MiB. "
        "Add a LIMIT, or select fewer columns."
    ),
}
# What an error says of our own wrapping, of every token in the grammar, and of the store's address.
_NOISE: Final = re.compile(
    r"^.*?DB::Exception: |(:? In scope SELECT formatQuery| Expected one of: | \(for url ).*",
    re.DOTALL,
)


class Answer(NamedTuple):
    columns: list[str]
    types: list[str]
    rows: list[dict[str, Any]]


class UserSql:
    def __init__(self, timeout_s: int) -> None:
        self._timeout_s = timeout_s
        self._slots = threading.BoundedSemaphore(MAX_CONCURRENT)
        self._functions: Functions | None = None

    def run(self, reader: Reader, sql: str) -> Answer:
        """Blocks. Raises `SqlRefused`, or the transient `Overloaded` or `StoreUnavailable`."""
        if not self._slots.acquire(timeout=_WAIT_FOR_SLOT_S):
            raise Overloaded(f"{MAX_CONCURRENT} other queries are running. Try again soon.")
        try:
            return _read_answer(self._execute(reader, sql))
        except QueryError as error:
            limit = _LIMITS.get(error.code or 0, "").format(timeout_s=self._timeout_s)
            raise SqlRefused(limit or _NOISE.sub("", str(error))[:2000]) from None
        finally:
            self._slots.release()

    def _execute(self, reader: Reader, sql: str) -> bytes:
        settings = {"max_execution_time": self._timeout_s} | _SETTINGS
        explain = partial(reader.run_checked, settings=settings, output_format="TSVRaw")
        with reader.parser() as client:
            self._functions = self._functions or Functions(client)
            query = Guard(client, self._functions, explain).approve(sql)
        return reader.run_checked(query, settings, "JSONCompact")


def _read_answer(content: bytes) -> Answer:
    # ClickHouse counts a constant once however many rows repeat it.
    if len(content) > 2 * MAX_RESULT_BYTES:
        raise SqlRefused(_LIMITS[396])
    document = json.loads(content.decode(errors="replace"), parse_float=_exact_number)
    columns: dict[str, str] = {}
    for column in document["meta"]:
        name, copy = column["name"], 1
        # Rows are objects, in which a second column of one name would replace the first.
        while name in columns:
            copy += 1
            name = f"{column['name']}_{copy}"
        columns[name] = column["type"]
    totals = [document["totals"]] if "totals" in document else []
    rows = [dict(zip(columns, values, strict=True)) for values in document["data"] + totals]
    return Answer(list(columns), list(columns.values()), rows)


def _exact_number(digits: str) -> float | str:
    """A decimal with more digits than a float holds stays text."""
    number = float(digits)
    return number if len(digits) <= 16 or Decimal(repr(number)) == Decimal(digits) else digits
