"""Reads annotations from CSV or JSON Lines, as people and spreadsheets save them."""

import re
import unicodedata
from collections.abc import Iterator
from decimal import Decimal
from typing import Any, BinaryIO, Final

from obagent_cli.errors import CannotRun
from obagent_evals import tables
from obagent_evals.tables import BadFile, Header, Row
from obagent_evals.terminal import sanitize
from obagent_otel._plural import counted
from obagent_semconv import json_text
from obagent_semconv.annotating import MAX_BATCH, Statement

# Other columns may be wide: the sheet that was rated often holds the inputs and outputs.
_MAX_FILE_BYTES: Final = 64 * 2**20
_ID_DIGITS: Final = {"run_id": 32, "inst_id": 16, "node_id": 16}
# By a heading's letters alone, so that `Run ID` and `runId` are `run_id`.
_COLUMNS: Final = {
    **{name.replace("_", ""): name for name in (*_ID_DIGITS, *Statement._fields)},
    "instanceid": "inst_id",
    "comment": "text",
}
_BOOLEANS: Final = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_NUMBER: Final = re.compile(r"([-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d{1,3})?) ?(%?)", re.ASCII)
_AMBIGUOUS: Final = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")


def read_annotations(
    file: BinaryIO, encoding: str, decimal: str | None, defaults: dict[str, str]
) -> tuple[list[dict[str, Any]], list[str]]:
    """The annotations, and notes on what was skipped. Raises `CannotRun` for any bad row."""
    ignored: dict[str, None] = {}
    try:
        rows, usual_mark = _rows(tables.read_text(file, encoding, _MAX_FILE_BYTES), ignored)
    except BadFile as error:
        raise CannotRun(str(error)) from None
    annotations, faults, unrated = [], [], 0
    for place, cells in rows:
        try:
            if isinstance(cells, str):
                raise ValueError(cells)
            score = read_score(cells.get("score"), decimal, usual_mark)
            if score is None and not _cell(cells, "text"):
                unrated += 1
            else:
                annotations.append(_annotation(cells, score, defaults) | {"place": place})
        except ValueError as fault:
            faults.append(f"{place}: {fault}.")
        if len(annotations) + len(faults) > MAX_BATCH:
            raise CannotRun(f"Nothing was stored. Split the file: it has over {MAX_BATCH:,} rows.")
    if faults:
        raise CannotRun("\n".join(["Nothing was stored.", *tables.named_faults(faults)]))
    notes = [f"Ignored columns: {', '.join(ignored)[:300]}."] if ignored else []
    if not annotations:
        nothing = "Nothing was stored: no row has a score or a text."
        raise CannotRun(sanitize(" ".join([nothing, *notes])))
    if unrated:
        notes.append(f"Skipped {counted(unrated, 'row')} with neither a score nor a text.")
    return annotations, notes


def read_score(value: Any, decimal: str | None, usual_mark: str | None = ".") -> float | None:
    """Raises ValueError. In a number like 1.250, only `usual_mark` needs no `decimal`."""
    if isinstance(value, int | float):
        value = str(value)
        decimal = "."
    if value is None or not (typed := unicodedata.normalize("NFKC", str(value)).strip().lower()):
        return None
    if typed in _BOOLEANS:
        return _BOOLEANS[typed]
    number = _NUMBER.fullmatch(typed.replace("\N{MINUS SIGN}", "-"))
    if number is None:
        raise ValueError(f"the score {typed[:40]!r} is not a number, true or false")
    digits, percent = number.groups()
    if decimal and {".": ",", ",": "."}[decimal] in digits:
        raise ValueError(f"the score {typed[:40]!r} does not fit --decimal {decimal}")
    if not decimal and (unclear := _AMBIGUOUS.fullmatch(digits)) and unclear[1] != usual_mark:
        raise ValueError(
            f"the score {typed!r} may be a fraction or thousands. Write thousands with no mark, "
            f"and for fractions pass --decimal {unclear[1]}"
        )
    return float(Decimal(digits.replace(",", ".")).scaleb(-2 if percent else 0))


def _rows(text: str, ignored: dict[str, None]) -> tuple[Iterator[Row], str | None]:
    """Also the decimal mark that such a file is sure to have, if there is one."""
    if not text.lstrip().startswith("{") and (header := tables.find_header(text, _is_header)):
        return _csv_rows(header, ignored), "." if header.delimiter == "," else None
    tables.refuse_json_array(text)
    if text.lstrip().startswith("{") or "\n{" in text:
        return _json_rows(text, ignored), "."
    raise CannotRun(
        "The file has no header row. It needs the column run_id, and score or text; it may have "
        "inst_id, node_id, name, source and author."
    )


def _annotation(
    cells: dict[str, Any], score: float | None, defaults: dict[str, str]
) -> dict[str, Any]:
    ids = {column: _id(column, cells.get(column)) for column in _ID_DIGITS}
    name, text, source, author = (
        _cell(cells, column) or defaults[column] for column in ("name", "text", "source", "author")
    )
    statement = Statement(name, score, text, source.lower(), author)
    if fault := statement.fault():
        raise ValueError(f"{fault}. Add a name column, or pass --name" if not name else fault)
    return {key: value for key, value in (ids | statement._asdict()).items() if value != ""}


def _cell(cells: dict[str, Any], column: str) -> str:
    value = cells.get(column)
    if isinstance(value, str):
        return tables.cell_text(value)
    return "" if value is None else json_text.dumps(value)


def _id(column: str, value: Any) -> str:
    # `="…"` and a leading apostrophe are how a spreadsheet is told to keep digits as text.
    typed = "" if value is None else str(value).strip().lstrip("='").strip('"').lower()
    digits = _ID_DIGITS[column]
    if re.fullmatch(f"[0-9a-f]{{{digits}}}", typed) or not (typed or column == "run_id"):
        return typed
    if not typed:
        raise ValueError("the run_id is empty")
    if re.fullmatch(r"\d[\d.,]*(e[-+]\d+)?|inf|#num!", typed):
        raise ValueError(
            f"the {column} {str(value)[:40]} is a number, and must be {digits} hex digits. A "
            "spreadsheet changes an id that looks like a number: import the column as text, from "
            "the original file"
        )
    raise ValueError(f"the {column} must be {digits} hex digits, not {typed[:40]!r}")


def _column(heading: str) -> str | None:
    return _COLUMNS.get(tables.letters_of(heading))


def _columns(headings: list[str], ignored: dict[str, None]) -> list[str | None]:
    """Raises ValueError."""
    columns = [_column(heading) for heading in headings]
    for heading, column in zip(headings, columns, strict=True):
        if column is None and heading.strip():
            ignored[heading.strip()] = None
        elif column and columns.count(column) > 1:
            raise ValueError(f"more than one column means {column}")
    return columns


def _json_rows(text: str, ignored: dict[str, None]) -> Iterator[Row]:
    for place, fields in tables.json_rows(text):
        try:
            if isinstance(fields, str):
                raise ValueError(fields)
            columns = _columns(list(fields), ignored)
        except ValueError as error:
            yield place, str(error)
        else:
            yield place, {c: v for c, v in zip(columns, fields.values(), strict=True) if c}


def _is_header(record: list[str]) -> bool:
    known = set(map(_column, record)) - {None}
    return "run_id" in known and len(known) > 1


def _csv_rows(header: Header, ignored: dict[str, None]) -> Iterator[Row]:
    try:
        columns = _columns(header.headings, ignored)
    except ValueError as error:
        yield f"row {header.number}", str(error)
        return
    for place, cells in tables.csv_rows(header):
        if isinstance(cells, str):
            yield place, cells
        else:
            yield place, {c: v for c, v in zip(columns, cells, strict=False) if c}
