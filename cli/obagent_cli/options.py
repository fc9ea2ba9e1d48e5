"""The options that several commands share."""

from collections.abc import Callable
from typing import Any, Final

import click

from obagent_cli import arguments
from obagent_otel._settings import readers

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

url_option: Final[Decorator] = click.option(
    "--url",
    type=readers.web_address,
    # The settings would ignore a mistyped address, and a deletion would go to another server.
    envvar="OBAGENT_CONSOLE_URL",
    show_envvar=True,
    metavar="URL",
    help="The console. If not given: OBAGENT_ENDPOINT, then the local server. "
    "Its key is read from OBAGENT_CONSOLE_KEY.",
)
json_option: Final[Decorator] = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
encoding_option: Final[Decorator] = click.option(
    "--encoding", default="utf-8", show_default=True, metavar="NAME", help="The file's encoding."
)
since_option: Final[Decorator] = click.option(
    "--since", type=arguments.moment_or_age, metavar="TIME", help="From a time, or 24h or 7d ago."
)
yes_option: Final[Decorator] = click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
fail_on_option: Final[Decorator] = click.option(
    "--fail-on",
    type=click.Choice(["worse", "unclear"]),
    default="worse",
    show_default=True,
    help="Exit 1 if B is worse, or also if it is not shown to be better or no worse.",
)
margin_option: Final[Decorator] = click.option(
    "--margin",
    default="",
    metavar="X",
    help="Ask whether B is no worse than A by more than X, such as 0.05 or 5%.",
)


def traffic_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in (
        click.option(
            "--environment",
            default="",
            metavar="NAME",
            help="Only this environment; * is every one, and - is runs that name none.",
        ),
        click.option(
            "--until", type=arguments.moment_or_age, metavar="TIME", help="Only before this time."
        ),
        since_option,
    ):
        command = option(command)
    return command


def selection_options(*, last: int | None, version: str) -> Decorator:
    """They give the fields of `Selection`, except `key` and `where`."""
    options: list[Decorator] = [
        click.option(
            "--last",
            type=click.IntRange(min=1),
            default=last,
            show_default=True,
            metavar="N",
            help="Only the newest N.",
        ),
        click.option(
            "--failures", is_flag=True, help="Only those that did not work or have the worst score."
        ),
        click.option(
            "--score-below",
            type=(str, float),
            metavar="NAME NUMBER",
            help="Only those whose score NAME is below NUMBER.",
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
