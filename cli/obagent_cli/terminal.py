"""Lays out what a command prints."""

import json
import unicodedata
from typing import Any

import click

from obagent_evals.terminal import sanitize_json


def echo_json(document: Any) -> None:
    click.echo(sanitize_json(json.dumps(document, ensure_ascii=False, indent=2)))


def width(text: str) -> int:
    """In a terminal's columns, of which a Chinese character takes two."""
    if text.isascii():
        return len(text)
    return sum(
        2 if unicodedata.east_asian_width(character) in "WF" else 1
        for character in text
        if unicodedata.category(character) not in ("Mn", "Me", "Cf")
    )
