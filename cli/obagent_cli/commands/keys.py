"""`obagent keys`."""

import click

from obagent_cli import accounts
from obagent_cli.options import json_option, url_option
from obagent_cli.output import echo_json, echo_list
from obagent_evals.client import ConsoleClient


@click.group("keys", short_help="Make, list and revoke keys for programs.")
def command() -> None:
    """A key has one role, on some projects or on all. Managing keys needs an admin's key.

    \b
    Example:
      obagent keys create web --role sender --project shop
    """


@command.command("create")
@click.argument("name")
@accounts.role_option("sender")
@accounts.project_option
@json_option
@url_option
def create(name: str, role: str, projects: tuple[str, ...], as_json: bool, url: str | None) -> None:
    """Make a key and print it. Only its hash is kept, so it is not shown again.

    Spans that name no project get the first --project.

    \b
    Examples:
      obagent keys create web --role sender --project shop
      obagent keys create ci --role editor --project shop --json
    """
    made = ConsoleClient(url).post_json("/api/keys", accounts.grant(name, role, projects))
    if as_json:
        echo_json(made)
    else:
        click.echo(f"{accounts.described(made)} Copy the key now: it is not shown again.", err=True)
        click.echo(made["key"])


@command.command("list")
@json_option
@url_option
def list_(as_json: bool, url: str | None) -> None:
    """List the keys, with when each was last used."""
    found = ConsoleClient(url).get_json("/api/keys")
    lines = accounts.account_table(found["keys"])
    echo_list(found, lines, as_json=as_json, if_empty="There is no key.")


@command.command("revoke")
@click.argument("name")
@url_option
def revoke(name: str, url: str | None) -> None:
    """Revoke the key NAME. Every server refuses it within two seconds."""
    ConsoleClient(url).delete("/api/keys", {"name": name})
    click.echo("Revoked.")
