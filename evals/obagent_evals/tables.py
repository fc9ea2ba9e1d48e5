"""Reads the rows of CSV and JSON Lines, as people and spreadsheets save them."""

import csv
import json
import re
import unicodedata
from collections.abc import Callable, Iterator
from itertools import islice
from typing import IO, Any, Final, NamedTuple

from obagent_evals.terminal import sanitize
from obagent_semconv import json_text

DELIMITERS: Final = ",;\t|"
_FAULTS_NAMED: Final = 20
_TITLE_ROWS: Final = 50
_LINE: Final = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_ON_ENCODINGS: Final = (
    'Save it as "CSV UTF-8", or name its encoding: --encoding utf-16, cp1252 or gb18030, say.'
)

# A row's place in the file, and its cells by column, or what is wrong with it.
Row = tuple[str, dict[str, Any] | str]


class BadFile(Exception):
    """The message names the cause, and is safe to print."""


class Header(NamedTuple):
    headings: list[str]
    number: int
    delimiter: str
    lines_below: Iterator[str]


def read_text(file: IO[bytes], encoding: str, max_bytes: int) -> str:
    data = file.read(max_bytes + 1)
    if len(data) > max_bytes:
        raise BadFile(f"The file is larger than {max_bytes >> 20} MiB. Split it.")
    try:
        text = data.decode(encoding)
    except LookupError:
        raise BadFile(f"{encoding!r} is not an encoding.") from None
    except UnicodeError:
        raise BadFile(f"The file is not {encoding} text. {_ON_ENCODINGS}") from None
    if (at := text.find("\0")) >= 0:
        line = text.count("\n", 0, at) + 1
        raise BadFile(f"Line {line} has a NUL character, which no text has. {_ON_ENCODINGS}")
    return text.removeprefix("\ufeff")


def letters_of(heading: str) -> str:
    """The same for `Run ID`, `runId` and `run_id`."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", heading).lower())


def named_faults(faults: list[str]) -> list[str]:
    rest = len(faults) - _FAULTS_NAMED
    return [*map(sanitize, faults[:_FAULTS_NAMED]), *[f"And {rest:,} more."] * (rest > 0)]


def refuse_json_array(text: str) -> None:
    if re.match(r"\s*\[", text):
        raise BadFile("The file is a JSON array. JSON Lines has one object a line: jq -c '.[]'")


def json_rows(text: str) -> Iterator[Row]:
    for number, line in enumerate(_lines(text), 1):
        if not line.strip():
            continue
        try:
            fields = json_text.loads(line)
        except json.JSONDecodeError as error:
            yield f"line {number}", f"it is not JSON ({error.msg}, at column {error.colno})"
        except ValueError as error:
            yield f"line {number}", str(error)
        else:
            yield (
                f"line {number}",
                fields if isinstance(fields, dict) else "it is not a JSON object",
            )


def find_header(
    text: str, is_header: Callable[[list[str]], bool], delimiters: str = DELIMITERS
) -> Header | None:
    """The first row that names columns, under whichever delimiter makes one of it."""
    csv.field_size_limit(max(len(text), csv.field_size_limit()))
    for delimiter in delimiters:
        lines = _lines(text)
        records = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        for number, record in enumerate(islice(records, _TITLE_ROWS), 1):
            if is_header(record):
                return Header(record, number, delimiter, lines)
    return None


def csv_rows(header: Header) -> Iterator[tuple[str, list[str] | str]]:
    """Each row's place, as a spreadsheet numbers it, and its cells or what is wrong with it."""
    headings, number, delimiter, lines = header
    records = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for number, record in enumerate(records, header.number + 1):
            if "".join(record[len(headings) :]).strip():
                why = f"it has more cells than the header. Quote a cell that holds {delimiter!r}"
                yield f"row {number}", why
            elif "".join(record).strip() and record != headings:
                yield f"row {number}", record
    except csv.Error as error:
        yield f"row {number + 1}", f"a quotation mark is open or out of place ({error})"


def cell_text(cell: str) -> str:
    return re.sub(r"\r\n?", "\n", cell).strip()


def _lines(text: str) -> Iterator[str]:
    """StringIO would copy the text at four bytes a character."""
    return (line[0] for line in _LINE.finditer(text))
