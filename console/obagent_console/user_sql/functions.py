"""Which of ClickHouse's functions a user may call: those that only compute on their arguments."""

import re
from typing import Any, Final

from clickhouse_connect.driver import Client

# As `system.functions` names them. A category that a later release adds is refused until listed.
_CATEGORIES: Final = frozenset(
    {
        "Aggregate Functions",
        "Arithmetic",
        "Arrays",
        "Bit",
        "Bitmap",
        "Comparison",
        "Conditional",
        "Dates and Times",
        "Distance",
        "Encoding",
        "Financial",
        "Geo",
        "Hash",
        "IP Address",
        "JSON",
        "Logical",
        "Map",
        "Mathematical",
        "Null",
        "Random Number",
        "Rounding",
        "String",
        "String Replacement",
        "String Search",
        "String Splitting",
        "Time Window",
        "Tuple",
        "Type Conversion",
        "ULID",
        "URL",
        "UUID",
    }
)
# The harmless part of "Other" and "Internal", which also hold `file` and `getServerSetting`.
_SINGLY_ALLOWED: Final = frozenset(
    {
        "_CAST",
        "bar",
        "byteSize",
        "caseWithExpression",
        "countDigits",
        "currentDatabase",
        "defaultValueOfArgumentType",
        "defaultValueOfTypeName",
        "finalizeAggregation",
        "formatReadableDecimalSize",
        "formatReadableQuantity",
        "formatReadableSize",
        "formatReadableTimeDelta",
        "getSubcolumn",
        "identity",
        "ignore",
        "initializeAggregation",
        "materialize",
        "minSampleSizeContinuous",
        "minSampleSizeConversion",
        "parseReadableSize",
        "parseReadableSizeOrNull",
        "parseReadableSizeOrZero",
        "parseTimeDelta",
        "rowNumberInAllBlocks",
        "throwIf",
        "toTypeName",
        "transform",
        "variantElement",
        "variantType",
        "version",
        "visibleWidth",
    }
)
# Some output formats read and write schema files.
_SINGLY_REFUSED: Final = frozenset({"formatRow", "formatRowNoNewline"})
# Syntax that the parser writes as a call.
_SYNTAX: Final = frozenset({"lambda", "exists", "grouping", "untuple"})
_COMBINATOR: Final = re.compile(
    "(If|Array|Map|Tuple|SimpleState|State|Merge|ForEach|Distinct|OrDefault|OrNull|Resample"
    "|ArgMin|ArgMax)$"
)
# Taking combinators off one by one is quadratic in the length of a name.
_LONGEST_NAME: Final = 128
TABLE_FUNCTIONS: Final = frozenset({"numbers", "values", "generate_series", "generateseries"})


class Functions:
    def __init__(self, client: Client) -> None:
        # Older servers have no `higher_order`, and then every function has to count as one.
        rows = client.query(
            "SELECT name, alias_to, categories, is_aggregate, case_insensitive,"
            " COLUMNS('^higher_order$') FROM system.functions"
        ).named_results()
        self._by_name = {row["name"]: row for row in rows}
        self._by_folded_name = {
            name.lower(): row for name, row in self._by_name.items() if row["case_insensitive"]
        }

    def exists(self, name: str) -> bool:
        return self._find(name) is not None

    def is_allowed(self, name: str) -> bool:
        if (row := self._find(name)) is None:
            return name.lower() in _SYNTAX
        if row["name"] in _SINGLY_ALLOWED:
            return True
        return row["categories"] in _CATEGORIES and row["name"] not in _SINGLY_REFUSED

    def may_take_function(self, name: str) -> bool:
        row = self._find(name)
        return row is None or (not row["is_aggregate"] and row.get("higher_order") != 0)

    def _find(self, name: str) -> dict[str, Any] | None:
        """The function behind an alias, or the aggregate behind combinators such as -If."""
        if len(name) > _LONGEST_NAME:
            return None
        stem, combined = name, False
        while (row := self._by_name.get(stem) or self._by_folded_name.get(stem.lower())) is None:
            stem, combined = _COMBINATOR.subn("", stem)[0], bool(_COMBINATOR.search(stem))
            if not combined:
                return None
        if combined and not row["is_aggregate"]:
            return None
        return self._by_name.get(row["alias_to"], row)
