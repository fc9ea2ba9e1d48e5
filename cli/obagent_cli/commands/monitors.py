"""`obagent monitors`."""

import re
import sys
from typing import Any
from urllib.parse import quote

import click

from obagent_cli.arguments import url_option
from obagent_cli.terminal import echo_json
from obagent_evals.client import ConsoleClient
from obagent_evals.terminal import sanitize

_json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def _rule(text: str) -> dict[str, str]:
    found = re.fullmatch(r"(\w+)(?:=([^/]+))?(?:/(\w+))?", text.strip())
    if found is None:
        raise ValueError(f"{text!r} is no rule. Write one such as failure_rate=0.2/15m.")
    kind, limit, window = found.groups()
    given = {"kind": kind, "severity" if kind == "alert" else "above": limit, "window": window}
    return {name: value for name, value in given.items() if value}


@click.group("monitors", short_help="Be told when a version is worse, or a rule is broken.")
def command() -> None:
    """A monitor compares each new version with the one before, as its runs arrive.

    \b
    Example:
      obagent monitors create acme --notify https://example.com/hook
    """


@command.command("create")
@click.argument("project")
@click.option(
    "--notify",
    multiple=True,
    envvar="OBAGENT_NOTIFY",
    show_envvar=True,
    metavar="URL",
    help="An http(s) address for signed JSON, or an Apprise URL such as slack://. Repeatable.",
)
@click.option("--module", "module_key", default="", metavar="KEY", help="Only this module.")
@click.option("--environment", default="", metavar="NAME", help="Only this environment.")
@click.option("--metric", default="success", show_default=True, metavar="NAME", help="Or a score.")
@click.option(
    "--by",
    type=click.Choice(["version", "release", "none"]),
    default="version",
    show_default=True,
    help="What is compared with the one before.",
)
@click.option(
    "--rule",
    "rules",
    type=_rule,
    multiple=True,
    metavar="KIND[=LIMIT][/WINDOW]",
    help="failure_rate=SHARE, p95_latency=MS, spend=USD, halt, alert=SEVERITY or silence.",
)
@_json_option
@url_option
def create(as_json: bool, url: str | None, **monitor: Any) -> None:
    """Watch the modules of PROJECT.

    \b
    Examples:
      obagent monitors create acme --notify https://example.com/hook
      obagent monitors create acme --by release --metric thumbs --rule spend=50/1d
    """
    made = ConsoleClient(url).post_json("/api/monitors", monitor)
    if as_json:
        echo_json(made)
    else:
        _echo_monitor(made)
        click.echo(f"Its signing secret, which is not shown again: {made['secret']}")


@command.command("list")
@_json_option
@url_option
def list_(as_json: bool, url: str | None) -> None:
    """List the monitors."""
    found = ConsoleClient(url).get_json("/api/monitors")
    if as_json:
        echo_json(found)
        return
    for monitor in found["monitors"]:
        _echo_monitor(monitor)
    if not found["monitors"]:
        click.echo("There is no monitor.")


@command.command("notices")
@_json_option
@url_option
def notices(as_json: bool, url: str | None) -> None:
    """List the latest notices, and how their deliveries went."""
    found = ConsoleClient(url).get_json("/api/monitors/notices")
    if as_json:
        echo_json(found)
        return
    for notice in found["notices"]:
        _echo_notice(notice)
    if not found["notices"]:
        click.echo("Nothing has needed a notice.")


@command.command("test")
@click.argument("monitor_id", metavar="ID")
@url_option
def test(monitor_id: str, url: str | None) -> None:
    """Send a test notice. Exits 1 if an address did not take it."""
    path = f"/api/monitors/{quote(monitor_id, safe='')}/test"
    [notice] = ConsoleClient(url).post(path, b"")["notices"]
    _echo_notice(notice)
    sys.exit(any(one["status"] != "sent" for one in notice["deliveries"]))


@command.command("delete")
@click.argument("monitor_id", metavar="ID")
@url_option
def delete(monitor_id: str, url: str | None) -> None:
    """Delete a monitor, with its history."""
    with ConsoleClient(url).request("DELETE", f"/api/monitors/{quote(monitor_id, safe='')}"):
        click.echo("Deleted.")


def _echo_monitor(monitor: dict[str, Any]) -> None:
    compared = [f"{monitor['metric']} by {monitor['by']}"] * (monitor["by"] != "none")
    watched = ", ".join(compared + [rule["kind"] for rule in monitor["rules"]])
    scope = f"{monitor['module_key'] or monitor['project']} {monitor['environment']}".strip()
    click.echo(sanitize(f"{monitor['id']}  {scope}: {watched}  {' '.join(monitor['notify'])}"))
    for warning in monitor["warnings"]:
        click.echo(sanitize(f"  Warning: {warning}"))


def _echo_notice(notice: dict[str, Any]) -> None:
    body = notice["body"]
    lines = [
        f"{notice['created_at'][:19]}  {body['title']}",
        f"  {body['text']}",
        f"  {body['url']}",
    ]
    lines += [f"  {one['to']} {one['status']}. {one['error']}" for one in notice["deliveries"]]
    click.echo("\n".join(sanitize(line.rstrip()) for line in lines))
