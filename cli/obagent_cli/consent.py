"""Asks before a command deletes anything."""

import sys

import click

from obagent_cli.errors import CannotRun


def confirm_deletion(question: str) -> None:
    if not sys.stdin.isatty():
        raise CannotRun("Deleting cannot be undone, and there is no terminal to ask on. Add --yes.")
    if not click.confirm(question, err=True):
        raise CannotRun("Nothing was deleted.")
