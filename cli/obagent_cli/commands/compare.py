"""`obagent compare`."""

import sys
from typing import Any

import click

from obagent_cli.options import (
    fail_on_option,
    margin_option,
    traffic_options,
    url_option,
)
from obagent_cli.output import echo_json
from obagent_evals.client import ConsoleClient
from obagent_evals.terminal import echo_lines
from obagent_evals.trials.gates import verdict_fails


@click.command("compare", short_help="Say whether a version of a module is better than another.")
@click.argument("key")
@click.argument("a", required=False)
@click.argument("b", required=False)
@click.option(
    "--by",
    type=click.Choice(["version", "release"]),
    default="version",
    show_default=True,
    help="Whether A and B are the module's versions, or releases (service.version).",
)
@click.option(
    "--metric",
    default="success",
    show_default=True,
    metavar="NAME",
    help="What the verdict is on: success, latency, tokens, cost, or the name of a score.",
)
@click.option("--lower-is-better", is_flag=True, help="For a score such as an error count.")
@traffic_options
@margin_option
@fail_on_option
@click.option("--json", "as_json", is_flag=True, help="Print the comparison as JSON.")
@url_option
def command(fail_on: str, as_json: bool, url: str | None, **asked: Any) -> None:
    """Compare version B of the module KEY with version A, in structure and in outcome.

    A and B are fingerprints or their prefixes. They default to the last two versions in the
    environment with the most runs. It exits 1 if B is worse, so it can gate a release.

    \b
    Examples:
      obagent compare acme.support.triage
      obagent compare acme.support.triage 3f2a 91cc --metric cost --json
      obagent compare acme.support --by release --metric thumbs --since 7d
      obagent compare acme.support.triage --margin 5% --fail-on unclear
    """
    comparison = ConsoleClient(url).get_json("/api/compare", asked | {"wait": True})
    lines = comparison.pop("report")
    if as_json:
        echo_json(comparison)
    else:
        echo_lines(lines)
    sys.exit(int(verdict_fails(comparison["verdict"], fail_on)))
