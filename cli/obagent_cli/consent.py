"""Asks before a command deletes anything, or makes calls that may cost money."""

import sys

import click

from obagent_cli.errors import CannotRun


def confirm_deletion(question: str) -> None:
    if not sys.stdin.isatty():
        raise CannotRun("Deleting cannot be undone, and there is no terminal to ask on. Add --yes.")
    if not click.confirm(question, err=True):
        raise CannotRun("Nothing was deleted.")


def confirm_calls() -> None:
    if not sys.stdin.isatty():
        raise CannotRun("There is no terminal to ask on, so nothing was run. Add --yes.")
    if not click.confirm("Go on?", err=True):
        raise CannotRun("Nothing was run.")
