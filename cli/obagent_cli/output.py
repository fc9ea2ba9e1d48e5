"""Prints what a command found."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

import click

from obagent_evals.terminal import echo_lines, sanitize_json, table


def echo_json(document: Any) -> None:
    click.echo(sanitize_json(json.dumps(document, ensure_ascii=False, indent=2)))


def echo_table(rows: Iterable[Sequence[str]]) -> None:
    echo_lines(table(rows))


def echo_list(document: Any, lines: Sequence[str], *, as_json: bool, if_empty: str) -> None:
    if as_json:
        echo_json(document)
    else:
        echo_lines(lines or [if_empty])
