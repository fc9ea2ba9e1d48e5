"""`obagent retention`."""

import click

from obagent_cli.options import json_option, url_option
from obagent_cli.output import echo_list
from obagent_evals.client import ConsoleClient
from obagent_evals.terminal import sanitize, table
from obagent_otel._plural import counted


@click.group("retention", short_help="Set how many days a project's traces are kept.")
def command() -> None:
    """No project is kept for longer than the server's own --retention-days.

    \b
    Example:
      obagent retention set shop 30
    """


@command.command("list")
@json_option
@url_option
def list_(as_json: bool, url: str | None) -> None:
    """List the projects that have a retention of their own."""
    found = ConsoleClient(url).get_json("/api/retention")
    rows = [(one["project"], counted(one["days"], "day")) for one in found["projects"]]
    echo_list(found, table(rows), as_json=as_json, if_empty="No project has its own retention.")


@command.command("set")
@click.argument("project")
@click.argument("days", type=click.IntRange(1, 36500))
@url_option
def set_(project: str, days: int, url: str | None) -> None:
    """Keep PROJECT's traces for DAYS. Older ones are deleted for good, starting at once."""
    ConsoleClient(url).put_json("/api/retention", {"project": project, "days": days})
    click.echo(sanitize(f"{project} is kept for {counted(days, 'day')}."))


@command.command("clear")
@click.argument("project")
@url_option
def clear(project: str, url: str | None) -> None:
    """Keep PROJECT's traces for as long as the server keeps any."""
    ConsoleClient(url).delete("/api/retention", {"project": project})
    click.echo("Cleared.")
