"""`obagent compare`."""

import sys

import click

from obagent_cli.arguments import url_option
from obagent_cli.terminal import echo_json
from obagent_evals.client import ConsoleClient
from obagent_evals.terminal import harmless


@click.command("compare", short_help="Say whether a version of a module is better than another.")
@click.argument("key")
@click.argument("a", required=False)
@click.argument("b", required=False)
@click.option(
    "--metric",
    default="success",
    show_default=True,
    metavar="NAME",
    help="What the verdict is on: success, latency, tokens, cost, or the name of a score.",
)
@click.option("--lower-is-better", is_flag=True, help="For a score that counts faults.")
@click.option("--json", "as_json", is_flag=True, help="Print the comparison as JSON.")
@url_option
def command(
    key: str,
    a: str | None,
    b: str | None,
    metric: str,
    lower_is_better: bool,
    as_json: bool,
    url: str | None,
) -> None:
    """Compare version B of the module KEY with version A, in structure and in outcome.

    A and B are fingerprints or their prefixes, and default to the last two versions. It exits 1 if
    B is worse, so it can gate a release.

    \b
    Examples:
      obagent compare acme.support.triage
      obagent compare acme.support.triage 3f2a 91cc --metric cost --json
    """
    asked = {"key": key, "a": a, "b": b, "metric": metric, "lower_is_better": lower_is_better}
    comparison = ConsoleClient(url).get_json("/api/compare", asked | {"wait": True})
    lines = comparison.pop("report")
    if as_json:
        echo_json(comparison)
    else:
        click.echo("\n".join(map(harmless, lines)))
    sys.exit(int(comparison["verdict"] == "worse"))
