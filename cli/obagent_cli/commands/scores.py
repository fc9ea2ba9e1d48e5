"""`obagent scores`."""

from typing import Any

import click

from obagent_cli.options import json_option, url_option
from obagent_cli.output import echo_list
from obagent_evals.client import ConsoleClient
from obagent_evals.comparison.scores import ScoreDefinition
from obagent_evals.terminal import sanitize

_project_option = click.option(
    "--project", default="", metavar="NAME", help="Only this project. If not given, every project."
)


@click.group("scores", short_help="Define a score's scale, and which way is better.")
def command() -> None:
    """A score's definition holds for everyone: in comparisons, in trials and while rating.

    \b
    Example:
      obagent scores define quality --min 1 --max 5
    """


@command.command("list")
@json_option
@url_option
def list_(as_json: bool, url: str | None) -> None:
    """List the definitions."""
    found = ConsoleClient(url).get_json("/api/scores")
    lines = list(map(_line, found["definitions"]))
    echo_list(found, lines, as_json=as_json, if_empty="No score is defined.")


@command.command("define")
@click.argument("name")
@click.option("--min", "minimum", type=float, help="The lowest score.")
@click.option("--max", "maximum", type=float, help="The highest score.")
@click.option("--labels", default="", metavar="TEXT", help="bad,good or bad=0,fair=0.7,good=1.")
@click.option("--lower-is-better", is_flag=True, help="For a score such as an error count.")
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
    click.echo(_line(ConsoleClient(url).put_json("/api/scores", definition)))


@command.command("delete")
@click.argument("name")
@_project_option
@url_option
def delete(url: str | None, **named: str) -> None:
    """Delete the definition of the score NAME. The scores stay."""
    ConsoleClient(url).delete("/api/scores", named)
    click.echo("Deleted.")


def _line(fields: dict[str, Any]) -> str:
    one = ScoreDefinition(**fields)
    way = "lower" if one.lower_is_better else "higher"
    where = f", in {one.project}" if one.project else ""
    return sanitize(f"{one.name}: {one.scale()}; {way} is better{where}")
