"""`obagent audit`."""

import click

from obagent_cli import accounts
from obagent_cli.options import json_option, url_option
from obagent_cli.output import echo_json, echo_table
from obagent_evals.client import ConsoleClient


@click.command("audit", short_help="Print who signed in, changed access, exported or deleted.")
@click.option("--actor", metavar="NAME", help="Only this person's or key's entries.")
@click.option("--limit", type=click.IntRange(1, 10_000), default=100, show_default=True)
@json_option
@url_option
def command(actor: str | None, limit: int, as_json: bool, url: str | None) -> None:
    """Print the audit log, the latest first. It needs an admin on every project.

    \b
    Example:
      obagent audit --actor admin@example.com
    """
    found = ConsoleClient(url).get_json("/api/audit", {"actor": actor, "limit": limit})
    if as_json:
        echo_json(found)
        return
    rows = [
        (accounts.local_time(one["at"]), one["actor"], one["address"], one["action"], one["target"])
        for one in found["entries"]
    ]
    echo_table([("WHEN", "WHO", "FROM", "ACTION", "DETAILS"), *rows])
