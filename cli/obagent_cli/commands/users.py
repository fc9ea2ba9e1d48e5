"""`obagent users`."""

from typing import Any

import click

from obagent_cli import accounts
from obagent_cli.options import json_option, url_option
from obagent_cli.output import echo_json, echo_list
from obagent_evals.client import ConsoleClient
from obagent_evals.terminal import sanitize


@click.group("users", short_help="Invite, list, change and remove people.")
def command() -> None:
    """A person has one role, on some projects or on all. Managing people needs an admin's key.

    \b
    Example:
      obagent users invite admin@example.com --role admin
    """


@command.command("invite")
@click.argument("email")
@accounts.role_option()
@accounts.project_option
@json_option
@url_option
def invite(
    email: str, role: str, projects: tuple[str, ...], as_json: bool, url: str | None
) -> None:
    """Add a person, and print the link where they choose a password. No mail is sent.

    A server with no console key requires sign-in once the first person has used the link.

    \b
    Examples:
      obagent users invite admin@example.com --role admin
      obagent users invite rater@example.com --role editor --project shop
    """
    invited = ConsoleClient(url).post_json("/api/users", accounts.grant(email, role, projects))
    _print_link(invited, as_json)


@command.command("list")
@json_option
@url_option
def list_(as_json: bool, url: str | None) -> None:
    """List the people, with when each was last active."""
    found = ConsoleClient(url).get_json("/api/users")
    lines = accounts.account_table(found["users"])
    echo_list(found, lines, as_json=as_json, if_empty="There is nobody.")


@command.command("set")
@click.argument("email")
@accounts.role_option()
@accounts.project_option
@url_option
def set_(email: str, role: str, projects: tuple[str, ...], url: str | None) -> None:
    """Give a person this role and these projects, in place of what they had."""
    changed = ConsoleClient(url).put_json("/api/users", accounts.grant(email, role, projects))
    click.echo(accounts.described(changed))


@command.command("reset")
@click.argument("email")
@json_option
@url_option
def reset(email: str, as_json: bool, url: str | None) -> None:
    """Print a new link where a person chooses a password. Earlier links stop working."""
    _print_link(ConsoleClient(url).post("/api/users/reset", b"", {"name": email}), as_json)


@command.command("remove")
@click.argument("email")
@url_option
def remove(email: str, url: str | None) -> None:
    """Remove a person and end their sessions. Their annotations and the keys they made stay."""
    ConsoleClient(url).delete("/api/users", {"name": email})
    click.echo("Removed.")


def _print_link(person: dict[str, Any], as_json: bool) -> None:
    if as_json:
        echo_json(person)
        return
    lasts = "7 days" if person["signs_in_with"] == "invitation" else "a day"
    click.echo(f"{accounts.described(person)} This link works once, for {lasts}:", err=True)
    click.echo(sanitize(person["link"]))
