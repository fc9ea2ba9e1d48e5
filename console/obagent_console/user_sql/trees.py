"""Reads the two trees that ClickHouse prints for a query into one shape.

Neither shows everything. The syntax tree leaves out what `APPLY` calls, and the query tree leaves
out clauses that are no part of the computation.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Final

_SYNTAX_LINE: Final = re.compile(r"(\S+) ?(.*?)( \(alias .*?\))?(?: \(children \d+\))?")
_WITH_NAME: Final = re.compile(r", cte_name: (.*?)(?:, \w+: |$)")
_QUERY_KINDS: Final = {
    "FUNCTION": ("Function", re.compile(r", function_name: (.*), function_type: ")),
    "TABLE_FUNCTION": ("TableFunction", re.compile(r", table_function_name: (.*)")),
    "QUERY": ("With", _WITH_NAME),
    "UNION": ("With", _WITH_NAME),
    "IDENTIFIER": ("Identifier", re.compile(r", identifier: (.*)")),
}
# What a quoted name may not hold, or it could pass for the trees' own punctuation.
TREE_PUNCTUATION: Final = re.compile(r"[\x00-\x1f\\]|, \w+: | \((alias|children) ")


@dataclass
class Node:
    kind: str
    name: str = ""
    aliased: bool = False
    parent: "Node | None" = None
    position: int = 0
    child_count: int = 0

    def first_argument_of(self) -> str | None:
        """The function of which this is the first of several arguments."""
        if self.position or self.parent is None or self.parent.child_count < 2:
            return None
        owner = self.parent.parent
        if owner is not None and owner.kind == "ARGUMENTS":
            owner = owner.parent
        return owner.name if owner is not None and owner.kind == "Function" else None


def syntax_tree(text: str) -> list[Node]:
    """The nodes of `EXPLAIN AST`, the root first."""
    nodes = []
    for node, line in _outline(text):
        if match := _SYNTAX_LINE.fullmatch(line):
            node.kind, node.name, node.aliased = match[1], match[2], bool(match[3])
        if node.kind == "Function" and node.parent and node.parent.kind == "TableExpression":
            node.kind = "TableFunction"
        nodes.append(node)
    return nodes


def query_tree(text: str) -> list[Node]:
    """The nodes of `EXPLAIN QUERY TREE`. Those that name something get the syntax tree's kinds."""
    nodes = []
    for node, line in _outline(text):
        node.kind = line.partition(" ")[0]
        if node.kind in _QUERY_KINDS:
            node.kind, pattern = _QUERY_KINDS[node.kind]
            node.name = match[1] if (match := pattern.search(line)) else ""
            node.aliased = ", alias: " in line
        nodes.append(node)
    return nodes


def tables_in(text: str) -> list[str]:
    """The tables that `EXPLAIN QUERY TREE` shows once names are resolved, with their database."""
    return re.findall(r"(?m)^ *TABLE id: .*, table_name: ([^,\n]+)", text)


def _outline(text: str) -> Iterator[tuple[Node, str]]:
    open_nodes: list[tuple[int, Node]] = []
    for line in text.split("\n"):
        if not (content := line.lstrip(" ")):
            continue
        indent = len(line) - len(content)
        while open_nodes and open_nodes[-1][0] >= indent:
            open_nodes.pop()
        node = Node("Unknown")
        if open_nodes:
            node.parent = open_nodes[-1][1]
            node.position = node.parent.child_count
            node.parent.child_count += 1
        open_nodes.append((indent, node))
        yield node, content
