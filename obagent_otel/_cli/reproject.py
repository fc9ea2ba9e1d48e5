"""`obagent reproject`."""

import json

import click

from obagent_otel._cli._errors import CannotRun
from obagent_otel._cli._progress import progress
from obagent_otel._cli._terminal import harmless
from obagent_otel._console_client import ConsoleClient, url_option
from obagent_otel._plural import counted

_RESUME = "Run it again to go on from where it stopped."
# The total is known only once the server has begun, so the bar counts thousandths.
_WHOLE = 1000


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
    step, traces = {}, 0
    with (
        progress("Rebuilding", _WHOLE, _RESUME) as show,
        ConsoleClient(url).request("POST", "/api/reproject") as response,
    ):
        for line in response:
            step = json.loads(line)
            if "done" in step:
                traces = step["done"]
                show(_WHOLE * traces // max(step["total"], 1))
    if not step.get("finished"):
        raise CannotRun(f"{harmless(step.get('error', 'The server stopped early.'))} {_RESUME}")
    click.echo(
        json.dumps({"traces": traces}) if as_json else f"Rebuilt {counted(traces, 'trace')}."
    )
