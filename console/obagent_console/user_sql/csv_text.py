"""An answer as CSV in which text stays text in a spreadsheet."""

import csv
import io
import re
from typing import Any, Final

from obagent_console.user_sql.running import Answer
from obagent_semconv import json_text

# https://owasp.org/www-community/attacks/CSV_Injection. Some spreadsheets trim the cell first.
_FORMULA: Final = re.compile(r"[\t\r\n]|\s*[=+\-@＝＋－＠]")


def to_csv(answer: Answer) -> str:
    """NULL is an empty cell, and text that would be taken for a formula gets an apostrophe."""
    text = io.StringIO()
    # Quoting all text keeps a semicolon from starting a cell where that is the separator.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(map(_cell, answer.columns))
    writer.writerows(map(_cell, row.values()) for row in answer.rows)
    return text.getvalue()


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return f"'{value}" if _FORMULA.match(value) else value
    if isinstance(value, bool | list | dict):
        return json_text.dumps(value)
    return value
