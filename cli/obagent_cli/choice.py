"""The options that choose a module's recorded instances."""

import re
from collections.abc import Callable
from typing import Any

import click

from obagent_cli import arguments

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def _time(value: str) -> str:
    return value if re.fullmatch(r"[0-9]+[mhd]", value) else arguments.moment(value)


def traffic_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in (
        click.option(
            "--environment",
            default="",
            metavar="NAME",
            help="Only this environment; * is every one, and - is runs that name none.",
        ),
        click.option("--until", type=_time, metavar="TIME", help="Only before this time."),
        click.option("--since", type=_time, metavar="TIME", help="From a time, or 24h or 7d ago."),
    ):
        command = option(command)
    return command


def choice_options(*, last: int | None, version: str) -> Decorator:
    """They give the fields of `Choice`, but for its `key` and `where`."""
    options: list[Decorator] = [
        click.option(
            "--last",
            type=click.IntRange(min=1),
            default=last,
            show_default=True,
            metavar="N",
            help="At most so many, the newest first.",
        ),
        click.option(
            "--failures", is_flag=True, help="Only those that did not work or have the worst score."
        ),
        click.option(
            "--score-below",
            type=(str, float),
            metavar="NAME NUMBER",
            help="Only those whose score of this name is less.",
        ),
        click.option(
            "--version",
            default=version,
            show_default=True,
            metavar="VERSION",
            help="A version or its prefix, newest, or all.",
        ),
        traffic_options,
        click.option("--contains", default="", metavar="TEXT", help="Only with this in a slot."),
    ]

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate
