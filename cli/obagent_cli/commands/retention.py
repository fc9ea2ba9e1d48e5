"""`obagent retention`."""

import json

import click

from obagent_cli import accounts
from obagent_cli.arguments import url_option
from obagent_cli.terminal import echo_json
from obagent_evals.client import ConsoleClient
from obagent_evals.terminal import sanitize
from obagent_otel._plural import counted


@click.group("retention", short_help="Say for how many days a project's traces are kept.")
def command() -> None:
    """No project is kept for longer than the server's own --retention-days.

    \b
    Example:
      obagent retention set shop 30
    """


@command.command("list")
@accounts.json_option
@url_option
def list_(as_json: bool, url: str | None) -> None:
    """List the projects that have a retention of their own."""
    found = ConsoleClient(url).get_json("/api/retention")
    if as_json:
        echo_json(found)
        return
    rows = [(one["project"], counted(one["days"], "day")) for one in found["projects"]]
    click.echo(accounts.table(rows) or "No project has a retention of its own.")


@command.command("set")
@click.argument("project")
@click.argument("days", type=click.IntRange(1, 36500))
@url_option
def set_(project: str, days: int, url: str | None) -> None:
    """Keep PROJECT's traces for DAYS. Older ones begin to go within seconds, for good."""
    body = json.dumps({"project": project, "days": days}).encode()
    with ConsoleClient(url).request("PUT", "/api/retention", body=body):
        click.echo(sanitize(f"{project} is kept for {counted(days, 'day')}."))


@command.command("clear")
@click.argument("project")
@url_option
def clear(project: str, url: str | None) -> None:
    """Keep PROJECT's traces for as long as the server keeps any."""
    with ConsoleClient(url).request("DELETE", "/api/retention", {"project": project}):
        click.echo("Cleared.")
