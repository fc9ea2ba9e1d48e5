"""The answer to a query as a table of a bounded size, with links where a cell names a run."""

import json
import re
from decimal import Decimal
from typing import Any, Final, NamedTuple

from obagent_console.user_sql import Answer
from obagent_console.web.urls import module_url, run_url, session_url

MAX_ROWS: Final = 500
MAX_COLUMNS: Final = 100
_MAX_CELLS: Final = 3_500
_MAX_CELL_CHARS: Final = 2_000
_SMALLEST_WRITTEN_OUT: Final = 1e-12
_RUN_ID: Final = re.compile("[0-9a-f]{32}")
_SPAN_COLUMNS: Final = ("inst_id", "node_id", "span_id", "alert_id", "callee_inst_id")
_NUMBER: Final = re.compile(r"U?Int\d|Float|Decimal")
_WRAPPER: Final = re.compile(r"LowCardinality\(((?:[^()]|\([^()]*\))*)\)")


class Heading(NamedTuple):
    name: str
    type: str
    is_numeric: bool


class Cell(NamedTuple):
    """`text` is None for NULL."""

    text: str | None
    address: str = ""


class AnswerTable(NamedTuple):
    headings: list[Heading]
    rows: list[list[Cell]]
    row_count: int
    column_count: int


def answer_table(answer: Answer) -> AnswerTable:
    headings = [
        Heading(name, plain_type(kind), bool(_NUMBER.match(plain_type(kind))))
        for name, kind in zip(answer.columns[:MAX_COLUMNS], answer.types, strict=False)
    ]
    shown = answer.rows[: min(MAX_ROWS, _MAX_CELLS // max(len(headings), 1))]
    rows = [[_cell(row, heading.name) for heading in headings] for row in shown]
    return AnswerTable(headings, rows, len(answer.rows), len(answer.columns))


def plain_type(kind: str) -> str:
    """Without what says only how a column is stored. `?` marks one that may be NULL."""
    plain = _WRAPPER.sub(r"\1", kind).replace("64(9, 'UTC')", " UTC")
    return f"{plain[len('Nullable(') : -1]}?" if plain.startswith("Nullable(") else plain


def _cell(row: dict[str, Any], column: str) -> Cell:
    value = row[column]
    if value is None:
        return Cell(None)
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    if isinstance(value, float) and _SMALLEST_WRITTEN_OUT <= abs(value) < 1:
        # A cost of 2.625e-05 is hard to read, and to compare with the one below it.
        text = f"{Decimal(text):f}"
    if len(text) > _MAX_CELL_CHARS:
        return Cell(f"{text[:_MAX_CELL_CHARS]}…")
    return Cell(text, _address(row, column, value) if value and isinstance(value, str) else "")


def _address(row: dict[str, Any], column: str, value: str) -> str:
    """By the column's name, with or without that of its table."""
    name, run_id = column.rpartition(".")[2], row.get("run_id")
    if name.endswith("run_id") and _RUN_ID.fullmatch(value):
        return run_url(value)
    if name in _SPAN_COLUMNS and isinstance(run_id, str) and _RUN_ID.fullmatch(run_id):
        return run_url(run_id, select=value)
    if name.endswith("module_key"):
        return module_url(value)
    return session_url(value) if name == "session_id" else ""
