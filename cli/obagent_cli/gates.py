"""The options that turn a verdict into an exit code."""

from typing import Final

import click

from obagent_cli.choice import Decorator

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


def fails(verdict: str | None, fail_on: str) -> bool:
    """Having no verdict at all counts as unclear."""
    return (verdict or "unclear") in ("worse", fail_on)
