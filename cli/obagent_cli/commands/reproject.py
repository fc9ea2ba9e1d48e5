"""`obagent reproject`."""

import json

import click

from obagent_cli.options import url_option
from obagent_cli.progress import follow
from obagent_evals.client import ConsoleClient
from obagent_otel._plural import counted


@click.command("reproject", short_help="Rebuild every row from the stored spans.")
@click.option("--json", "as_json", is_flag=True, help="Print the count as JSON.")
@url_option
def command(as_json: bool, url: str | None) -> None:
    """Rebuild every row from the stored spans, as after an upgrade or a change of prices.

    The server keeps working meanwhile. It is safe to interrupt, and resumes when run again.

    \b
    Example:
      obagent reproject
    """
    request = ConsoleClient(url).request("POST", "/api/reproject")
    traces = follow("Rebuilding", request, "Run it again to go on from where it stopped.")["done"]
    click.echo(
        json.dumps({"traces": traces}) if as_json else f"Rebuilt {counted(traces, 'trace')}."
    )
