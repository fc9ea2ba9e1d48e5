"""A dataset as a file: JSON Lines, or a spreadsheet's CSV."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, Any, Final, NamedTuple

from obagent_evals import tables
from obagent_evals.datasets.examples import Example, examples_of, own_field
from obagent_evals.tables import BadFile, Header, Row
from obagent_evals.terminal import sanitize
from obagent_semconv import json_text

MAX_FILE_BYTES: Final = 256 * 2**20
_JSON: Final = ":json"
_METADATA: Final = "metadata."
_TOTALS: Final = ("total", "sum", "合计", "总计")
# A spreadsheet runs a cell that begins with one of these as a formula.
_FORMULA: Final = ("=", "+", "-", "@")


class _Column(NamedTuple):
    """`field` is the example's, and `key` the slot or the metadata within it."""

    field: str
    key: str
    is_json: bool


def read_dataset(file: IO[bytes], encoding: str = "utf-8") -> list[Example]:
    """Raises `BadFile`, which names the bad rows."""
    text = tables.read_text(file, encoding, MAX_FILE_BYTES)
    if re.match(r"\s*\[\s*[{\]]", text):
        tables.refuse_json_array(text)
    # A JSON Lines file whose first line is broken would read as a table of one column.
    is_json = re.match(r"\s*(\{|$)", text) or re.match(r'\s*[^\n]*\n\s*\{\s*"', text)
    return examples_of(tables.json_rows(text) if is_json else _csv_rows(_header(text)))


def json_lines(examples: Iterable[Example]) -> Iterator[bytes]:
    return (f"{json_text.dumps(example)}\n".encode() for example in examples)


def csv_lines(examples: Sequence[Example]) -> Iterator[bytes]:
    """Ids, slots, expected outputs and metadata. A column that is more than text holds JSON."""
    rows = [_cells(example) for example in examples]
    order = ("id", "slots", "expected", "metadata")
    found = dict.fromkeys([("id", ""), ("expected", ""), *(place for row in rows for place in row)])
    columns = [
        _Column(*place, not all(_is_plain(row, place) for row in rows))
        for place in sorted(found, key=lambda place: order.index(place[0]))
    ]
    # Without a byte order mark, Excel assumes the local code page.
    yield "\ufeff".encode() + _csv_line(map(_heading, columns))
    for row in rows:
        cells = ((row[one[:2]], one.is_json) if one[:2] in row else ("", False) for one in columns)
        yield _csv_line(json_text.dumps(value) if is_json else value for value, is_json in cells)


def parsed_cell(text: str) -> Any:
    """The cell as JSON if it parses, or else its text."""
    try:
        return _loads(text)
    except ValueError:
        return text


def _header(text: str) -> Header:
    """The row that has `expected`, which may be under a title. Or else the first."""

    def has_expected(record: list[str]) -> bool:
        return len(record) > 1 and "expected" in (_column(one).field for one in record)

    def is_first(record: list[str]) -> bool:
        return any(map(str.strip, record)) and not record[0].startswith("sep=")

    if header := tables.find_header(text, has_expected):
        return header
    firsts = filter(None, (tables.find_header(text, is_first, one) for one in tables.DELIMITERS))
    if (header := max(firsts, key=lambda one: len(one.headings), default=None)) is None:
        raise BadFile("It holds no example.")
    return header


def _column(heading: str) -> _Column:
    name = heading.strip()
    if is_json := name.lower().endswith(_JSON):
        name = name[: -len(_JSON)].rstrip()
    if name.lower().startswith(_METADATA):
        return _Column("metadata", name[len(_METADATA) :], is_json)
    if name.lower().startswith("slots."):
        return _Column("slots", name[len("slots.") :], is_json)
    if field := own_field(name):
        return _Column(field, "", is_json or field in ("slots", "metadata"))
    return _Column("slots" if name else "", name, is_json)


def _csv_rows(header: Header) -> Iterator[Row]:
    columns = list(map(_column, header.headings))
    seen = set()
    for heading, column in zip(header.headings, columns, strict=True):
        if column.field and column[:2] in seen:
            raise BadFile(sanitize(f"row {header.number}: two columns are {heading.strip()!r}."))
        seen.add(column[:2])
    for place, cells in tables.csv_rows(header):
        if "".join(cells).strip() == "```":
            # The table was copied out of a chat, and its opening fence was skipped as a title.
            continue
        try:
            yield place, cells if isinstance(cells, str) else _fields(columns, cells)
        except ValueError as fault:
            yield place, str(fault)


def _fields(columns: list[_Column], cells: list[str]) -> dict[str, Any]:
    fields: dict[str, Any] = {"slots": {}}
    # Some programs leave out the empty cells that end a row.
    cells = [*cells, *[""] * (len(columns) - len(cells))]
    for number, (column, cell) in enumerate(zip(columns, cells, strict=False), 1):
        value: Any = tables.cell_text(cell)
        # pandas writes its row numbers first, under no heading.
        if not column.field and value and not (number == 1 and value.isdigit()):
            raise ValueError(f"column {number} has no heading. The header must name every column")
        if not column.field or not (value or (column.field == "slots" and not column.is_json)):
            continue
        if column.is_json:
            value = _json_cell(value, column)
        if column.key:
            fields.setdefault(column.field, {})[column.key] = value
        elif column.field in ("slots", "metadata") and isinstance(value, dict):
            fields.setdefault(column.field, {}).update(value)
        elif column.field in ("slots", "metadata"):
            raise ValueError(f"`{column.field}` must be a JSON object")
        else:
            fields[column.field] = value
    lacks_expected = "expected" not in fields and any(one.field == "expected" for one in columns)
    if lacks_expected and cells[0].strip().lower() in _TOTALS:
        raise ValueError("it looks like a row of totals. Remove it, or give it an `expected`")
    return fields | {"from_csv": True}


def _json_cell(text: str, column: _Column) -> Any:
    try:
        return _loads(text)
    except json.JSONDecodeError as error:
        raise ValueError(f"`{column.key or column.field}` is not JSON ({error.msg})") from None


def _loads(text: str) -> Any:
    """A spreadsheet writes TRUE and FALSE."""
    return json_text.loads(text.lower() if text.lower() in ("true", "false") else text)


def _cells(example: Example) -> dict[tuple[str, str], Any]:
    own = {(name, ""): example[name] for name in ("id", "expected") if name in example}
    nested = ((name, example.get(name, {})) for name in ("slots", "metadata"))
    return own | {(name, key): value for name, values in nested for key, value in values.items()}


def _is_plain(row: dict[tuple[str, str], Any], place: tuple[str, str]) -> bool:
    """Whether it would be read back as it is, and not run as a formula."""
    if place not in row:
        return place[0] != "slots"
    value = row[place]
    return (
        isinstance(value, str)
        and not place[1].lower().endswith(_JSON)
        and value == tables.cell_text(value)
        and (bool(value) or place[0] == "slots")
        and "\0" not in value
        and not (value.startswith(_FORMULA) and not re.fullmatch(r"-[\d.]+", value))
    )


def _heading(column: _Column) -> str:
    name = f"{column.field}.{column.key}".removesuffix(".")
    bare = _Column("slots", column.key, False)
    if column.field == "slots" and _column(column.key) == bare and column.key[0].isalnum():
        name = column.key
    return name + _JSON * column.is_json


def _csv_line(cells: Iterable[str]) -> bytes:
    line = io.StringIO()
    # All quoted, or a spreadsheet that splits at semicolons could find formulas within.
    csv.writer(line, quoting=csv.QUOTE_ALL).writerow(cells)
    return line.getvalue().encode()
