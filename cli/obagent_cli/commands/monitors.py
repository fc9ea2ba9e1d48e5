"""`obagent monitors`."""

import re
import sys
from typing import Any
from urllib.parse import quote

import click

from obagent_cli.options import json_option, url_option
from obagent_cli.output import echo_json, echo_list
from obagent_evals.client import ConsoleClient
from obagent_evals.terminal import echo_lines


def _rule(text: str) -> dict[str, str]:
    found = re.fullmatch(r"(\w+)(?:=([^/]+))?(?:/(\w+))?", text.strip())
    if found is None:
        raise ValueError(f"{text!r} is not a rule. Write one such as failure_rate=0.2/15m.")
    kind, limit, window = found.groups()
    given = {"kind": kind, "severity" if kind == "alert" else "above": limit, "window": window}
    return {name: value for name, value in given.items() if value}


@click.group("monitors", short_help="Get a notice when a version is worse or a rule is broken.")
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
@click.option(
    "--metric",
    default="success",
    show_default=True,
    metavar="NAME",
    help="success, latency, tokens, cost, or the name of a score.",
)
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
@json_option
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
        echo_lines(_monitor_lines(made))
        click.echo(f"Its signing secret, which is not shown again: {made['secret']}")


@command.command("list")
@json_option
@url_option
def list_(as_json: bool, url: str | None) -> None:
    """List the monitors."""
    found = ConsoleClient(url).get_json("/api/monitors")
    lines = [line for monitor in found["monitors"] for line in _monitor_lines(monitor)]
    echo_list(found, lines, as_json=as_json, if_empty="There is no monitor.")


@command.command("notices")
@json_option
@url_option
def notices(as_json: bool, url: str | None) -> None:
    """List the latest notices, and how their deliveries went."""
    found = ConsoleClient(url).get_json("/api/monitors/notices")
    lines = [line for notice in found["notices"] for line in _notice_lines(notice)]
    echo_list(
        found,
        lines,
        as_json=as_json,
        if_empty="No notices yet. Monitors check every 10 to 40 seconds.",
    )


@command.command("test")
@click.argument("monitor_id", metavar="ID")
@url_option
def test(monitor_id: str, url: str | None) -> None:
    """Send a test notice. Exits 1 if an address did not accept it."""
    path = f"/api/monitors/{quote(monitor_id, safe='')}/test"
    [notice] = ConsoleClient(url).post(path, b"")["notices"]
    echo_lines(_notice_lines(notice))
    sys.exit(any(one["status"] != "sent" for one in notice["deliveries"]))


@command.command("delete")
@click.argument("monitor_id", metavar="ID")
@url_option
def delete(monitor_id: str, url: str | None) -> None:
    """Delete a monitor, with its history."""
    ConsoleClient(url).delete(f"/api/monitors/{quote(monitor_id, safe='')}")
    click.echo("Deleted.")


def _monitor_lines(monitor: dict[str, Any]) -> list[str]:
    compared = [f"{monitor['metric']} by {monitor['by']}"] * (monitor["by"] != "none")
    watched = ", ".join(compared + [rule["kind"] for rule in monitor["rules"]])
    scope = f"{monitor['module_key'] or monitor['project']} {monitor['environment']}".strip()
    heading = f"{monitor['id']}  {scope}: {watched}  {' '.join(monitor['notify'])}"
    return [heading, *(f"  Warning: {warning}" for warning in monitor["warnings"])]


def _notice_lines(notice: dict[str, Any]) -> list[str]:
    body = notice["body"]
    lines = [
        f"{notice['created_at'][:19]}  {body['title']}",
        f"  {body['text']}",
        f"  {body['url']}",
    ]
    lines += [f"  {one['to']} {one['status']}. {one['error']}" for one in notice["deliveries"]]
    return [line.rstrip() for line in lines]
