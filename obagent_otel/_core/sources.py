"""A function's source, without its path, line number, indentation or decorators."""

import ast
import functools
import hashlib
import inspect
import linecache
import textwrap
from types import CodeType
from typing import Any

from obagent_otel._core.runtime import runtime


def source_of(function: Any) -> str:
    if isinstance(function, type):
        try:
            return textwrap.dedent(inspect.getsource(function))
        except (OSError, TypeError):
            return f"# {function.__qualname__}: no source"
    code = code_of(function)
    if code is None:
        return f"# {getattr(function, '__qualname__', type(function).__qualname__)}: no source"
    # Code objects compare equal across files, so the file is part of the cache's key.
    return _source_of_code(code, code.co_filename)


def parse(source: str) -> ast.Module:
    # Python 3.11's parser raises SystemError when two threads are inside it.
    with runtime.lock:
        return ast.parse(source)


def code_of(function: Any) -> CodeType | None:
    while isinstance(function := inspect.unwrap(function), functools.partial):
        function = function.func
    if not inspect.isroutine(function) and callable(function):
        function = inspect.unwrap(type(function).__call__)
    code = getattr(function, "__code__", None)
    return code if isinstance(code, CodeType) else None


@functools.lru_cache(maxsize=1024)
def _source_of_code(code: CodeType, filename: str) -> str:
    try:
        if code.co_name == "<lambda>":
            return _lambda_source(code, "".join(linecache.getlines(filename)))
        lines, _ = inspect.getsourcelines(code)
        # Indented under a block, because a text inside the function may defeat `dedent`.
        indented = lines[0][0].isspace()
        tree: Any = parse("if 1:\n" * indented + "".join(lines)).body[0]
        definition = tree.body[0] if indented else tree
        lines = lines[definition.lineno - 1 - indented :]
        margin = lines[0][: definition.col_offset]
        return "".join(line.removeprefix(margin) for line in lines).rstrip() + "\n"
    except (OSError, SyntaxError, ValueError):
        # As in a REPL. An edit must still be a new version.
        digest = hashlib.sha256(repr(_behaviour(code)).encode()).hexdigest()[:16]
        return f"# {code.co_name}: no source; its bytecode is {digest}"


def _lambda_source(code: CodeType, file_text: str) -> str:
    """The lambda alone, though its line may hold others."""
    spans = [
        (line, column)
        for line, _, column, end_column in code.co_positions()
        if line and column is not None and end_column
    ]
    candidates = [
        node
        for node in ast.walk(parse(file_text))
        if isinstance(node, ast.Lambda) and node.lineno == code.co_firstlineno
    ]
    around = [
        node
        for node in candidates
        if any(
            (node.body.lineno, node.body.col_offset)
            <= span
            < (node.end_lineno or 0, node.end_col_offset or 0)
            for span in spans
        )
    ]
    if not (around or candidates):
        raise ValueError("no such lambda")
    return ast.unparse((around or candidates)[0])


def _behaviour(constant: Any) -> Any:
    if isinstance(constant, CodeType):
        return constant.co_code, constant.co_names, [_behaviour(c) for c in constant.co_consts]
    return sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant
