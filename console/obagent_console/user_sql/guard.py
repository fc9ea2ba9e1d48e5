"""Decides whether a query may run.

The embedded store has no users or grants, and `readonly` there still lets a query write files, read
them and run a second statement. So ClickHouse's own parser reads the query, and whatever it finds
that is not known to be harmless is refused.
"""

import re
from collections.abc import Callable
from typing import Final

from clickhouse_connect.driver import Client
from clickhouse_connect.driver.exceptions import DatabaseError

from obagent_collector.store import PUBLIC_VIEWS
from obagent_console.user_sql import trees
from obagent_console.user_sql.functions import TABLE_FUNCTIONS, Functions
from obagent_semconv.text import well_formed

MAX_SQL_BYTES: Final = 64 * 1024

_SYNTAX_ERROR: Final = 62
_SELECT: Final = re.compile(r"\(*(SELECT|WITH) ")
# Enough for a query as ClickHouse formats it, which has no comments or other quotes.
_QUOTED: Final = re.compile(r"'(?:[^'\\]|\\.)*'|`((?:[^`\\]|\\.)*)`", re.DOTALL)
_SYNTAX_KINDS: Final = frozenset(
    {
        "ArrayJoin",
        "Asterisk",
        "Collation",
        "ColumnsApplyTransformer",
        "ColumnsExceptTransformer",
        "ColumnsListMatcher",
        "ColumnsRegexpMatcher",
        "ColumnsReplaceTransformer",
        "ColumnsReplaceTransformer::Replacement",
        "ColumnsTransformerList",
        "ExpressionList",
        "Function",
        "Identifier",
        "InterpolateElement",
        "Literal",
        "OrderByElement",
        "QualifiedAsterisk",
        "QualifiedColumnsListMatcher",
        "QualifiedColumnsRegexpMatcher",
        "SelectIntersectExceptQuery",
        "SelectQuery",
        "SelectWithUnionQuery",
        "Subquery",
        "TableExpression",
        "TableFunction",
        "TableIdentifier",
        "TableJoin",
        "TablesInSelectQuery",
        "TablesInSelectQueryElement",
        "WindowDefinition",
        "WindowListElement",
        "WithElement",
    }
)
_NO_SETTINGS: Final = "SETTINGS is not allowed, since it could lift the limits on a query."


class SqlRefused(Exception):
    """The query was not run, or was stopped. The text is for its author."""


class Guard:
    """`run` answers a statement as the query itself would be run: in its scope and limits."""

    def __init__(self, client: Client, functions: Functions, run: Callable[[str], bytes]) -> None:
        self._run = run
        self._client = client
        self._functions = functions

    def approve(self, sql: str) -> str:
        """The text to run, which is `sql` as ClickHouse formats it: exactly what was checked.

        Raises `SqlRefused`, or `DatabaseError` when ClickHouse itself cannot read the query.
        """
        query = self._one_select(well_formed(sql).removeprefix("\ufeff"))
        databases = self._client.query("SELECT name FROM system.databases").result_columns[0]
        foreign = tuple(f"{name}." for name in databases if name != self._client.database)
        syntax = trees.syntax_tree(self._explain("AST", query))
        for node in syntax:
            if node.kind == "Set":
                raise SqlRefused(_NO_SETTINGS)
            if node.kind not in _SYNTAX_KINDS:
                raise SqlRefused(f"The query uses syntax that is not allowed here ({node.kind}).")
            self._check_name(node, foreign)
        computation = trees.query_tree(self._explain("QUERY TREE run_passes = 0", query))
        for node in computation:
            if node.kind == "SETTINGS":
                raise SqlRefused(_NO_SETTINGS)
            # This tree gives a SELECT with no FROM that table of one constant row.
            if (node.kind, node.name) != ("Identifier", "system.one"):
                self._check_name(node, foreign)
        self._check_tables(syntax, {node.name for node in computation if node.kind == "With"})
        self._check_resolved_tables(query, syntax)
        return query

    def _one_select(self, sql: str) -> str:
        if len(sql.encode()) > MAX_SQL_BYTES:
            raise SqlRefused(f"The query is longer than {MAX_SQL_BYTES // 1024} KiB.")
        if not sql.strip():
            raise SqlRefused("The query is empty.")
        normalized = self._normalized(sql)
        if not _SELECT.match(normalized):
            raise SqlRefused("Only a SELECT can run here. It may begin with WITH.")
        for quoted in _QUOTED.finditer(normalized):
            if quoted[1] and trees.TREE_PUNCTUATION.search(quoted[1]):
                raise SqlRefused(f"The quoted name {quoted[0][:80]} is not allowed. Rename it.")
        # Even EXPLAIN obeys an INTO OUTFILE. Within brackets it is a syntax error.
        query = f"({normalized})"
        try:
            self._normalized(query)
        except DatabaseError as error:
            if error.code != _SYNTAX_ERROR:
                raise
            raise SqlRefused(
                "INTO OUTFILE, FORMAT and SETTINGS are not allowed. End the query before them."
            ) from None
        return query

    def _check_name(self, node: trees.Node, foreign_prefixes: tuple[str, ...]) -> None:
        name, functions = node.name, self._functions
        if node.kind == "Function" and not functions.is_allowed(name):
            verdict = "is not allowed here" if functions.exists(name) else "does not exist here"
            raise SqlRefused(f"The function {name[:80]} {verdict}.")
        if node.kind == "TableFunction" and name.lower() not in TABLE_FUNCTIONS:
            raise SqlRefused(f"The table function {name} is not allowed. Query the oa_* views.")
        # `x IN system.users` names a table with what looks like a column.
        if node.kind.endswith("Identifier") and name.startswith(foreign_prefixes):
            raise SqlRefused(
                f"{name} is outside the database {self._client.database}. Query the oa_* views."
            )
        if node.kind == "Identifier" and self._could_be_called(node):
            raise SqlRefused(
                f"{name} could stand for the function of that name, which is not allowed here. "
                "If it is your own alias, rename it."
            )

    def _check_tables(self, syntax: list[trees.Node], own_names: set[str]) -> None:
        for node in syntax:
            name = node.name.removeprefix(f"{self._client.database}.")
            known = name in PUBLIC_VIEWS or (node.name in own_names and "." not in node.name)
            if node.kind == "TableIdentifier" and not known:
                raise _no_view(node.name)

    def _check_resolved_tables(self, query: str, syntax: list[trees.Node]) -> None:
        """`runs` can be the user's own name in one place, and our table in another."""
        prefix = f"{self._client.database}."
        private = set(self._client.query("SHOW TABLES").result_columns[0]) - set(PUBLIC_VIEWS)
        if private.isdisjoint(node.name.removeprefix(prefix) for node in syntax):
            return
        # Resolving the names runs scalar subqueries, so it is not done for every query.
        resolved = self._run(f"EXPLAIN QUERY TREE passes = 1 {query}").decode(errors="replace")
        for name in trees.tables_in(resolved):
            if name.removeprefix(prefix) in private:
                raise _no_view(name.removeprefix(prefix))

    def _could_be_called(self, node: trees.Node) -> bool:
        """A bare name is a function in `arrayMap(file, paths)`, maybe by way of an alias."""
        if not self._functions.exists(node.name) or self._functions.is_allowed(node.name):
            return False
        function = node.first_argument_of()
        return node.aliased or (
            function is not None and self._functions.may_take_function(function)
        )

    def _normalized(self, sql: str) -> str:
        """Parses without running. Comments and a last semicolon go, a second statement fails."""
        normalized = self._client.raw_query(
            "SELECT formatQuerySingleLine({sql:String})", {"sql": sql}, fmt="RawBLOB"
        )
        # Only a literal or a quoted name can hold such bytes, and there the escape means the same.
        return normalized.decode(errors="backslashreplace")

    def _explain(self, what: str, query: str) -> str:
        tree = self._client.raw_query(f"EXPLAIN {what} {query}", fmt="TSVRaw")
        # The last line of a syntax tree is the format that this very call asked for.
        return tree.decode(errors="replace").removesuffix(" Identifier TSVRaw\n")


def _no_view(name: str) -> SqlRefused:
    return SqlRefused(f"There is no view {name}. The views are {', '.join(sorted(PUBLIC_VIEWS))}.")
