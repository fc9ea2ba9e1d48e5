"""`obagent scores`."""

import json
from typing import Any

import click

from obagent_cli.arguments import url_option
from obagent_cli.terminal import echo_json
from obagent_evals.client import ConsoleClient
from obagent_evals.comparison.scores import ScoreDefinition
from obagent_evals.terminal import sanitize

_project_option = click.option(
    "--project", default="", metavar="NAME", help="Only there. If not given, in every project."
)


@click.group("scores", short_help="Define a score's scale, and which way is better.")
def command() -> None:
    """A score's definition holds for everyone: in comparisons, in trials and while rating.

    \b
    Example:
      obagent scores define quality --min 1 --max 5
    """


@command.command("list")
@click.option("--json", "as_json", is_flag=True, help="Print the definitions as JSON.")
@url_option
def list_(as_json: bool, url: str | None) -> None:
    """List the definitions."""
    found = ConsoleClient(url).get_json("/api/scores")
    if as_json:
        echo_json(found)
    else:
        click.echo("\n".join(map(_line, found["definitions"])) or "No score is defined.")


@command.command("define")
@click.argument("name")
@click.option("--min", "minimum", type=float, help="The lowest score.")
@click.option("--max", "maximum", type=float, help="The highest score.")
@click.option("--labels", default="", metavar="TEXT", help="bad,good or bad=0,fair=0.7,good=1.")
@click.option("--lower-is-better", is_flag=True, help="For a score that counts faults.")
@_project_option
@url_option
def define(url: str | None, **definition: Any) -> None:
    """Define the score NAME, in place of any earlier definition.

    \b
    Examples:
      obagent scores define quality --min 1 --max 5
      obagent scores define hallucinations --min 0 --lower-is-better
      obagent scores define tone --labels rude,neutral,warm
    """
    body = json.dumps(definition).encode()
    with ConsoleClient(url).request("PUT", "/api/scores", body=body) as response:
        click.echo(_line(response.json()))


@command.command("delete")
@click.argument("name")
@_project_option
@url_option
def delete(url: str | None, **named: str) -> None:
    """Delete the definition of the score NAME. The scores stay."""
    with ConsoleClient(url).request("DELETE", "/api/scores", named):
        click.echo("Deleted.")


def _line(fields: dict[str, Any]) -> str:
    one = ScoreDefinition(**fields)
    way = "lower" if one.lower_is_better else "higher"
    where = f", in {one.project}" if one.project else ""
    return sanitize(f"{one.name}: {one.scale()}; {way} is better{where}")
