"""`obagent doctor`."""

import sys
from pathlib import Path
from typing import Any

import click

from obagent_cli.output import echo_json
from obagent_evals.terminal import sanitize
from obagent_otel._export.doctor import Finding, run_checks
from obagent_otel._export.target import Target
from obagent_otel._settings.resolving import resolve
from obagent_otel._settings.table import RULES, VARIABLES, SdkConfig

_COLOURS = {"ok": "green", "note": "yellow", "problem": "red"}


@click.command("doctor", short_help="Check the settings, the endpoint, the key and the backlog.")
@click.option("--json", "as_json", is_flag=True, help="Print the settings and checks as JSON.")
def command(as_json: bool) -> None:
    """Show the effective settings and where each came from, and test them.

    It sends one plain span, named "obagent doctor". Run it in your program's environment: it cannot
    see what the program passes to configure(). Exits 1 on a problem.

    \b
    Examples:
      obagent doctor
      OBAGENT_ENDPOINT=https://traces.example.com obagent doctor --json
    """
    config, problems = resolve({})
    settings = [
        {"name": name, "value": _shown(config, name), "source": config.sources.get(name, "default")}
        for name in VARIABLES
    ]
    if not as_json:
        _print_settings(settings)
    findings = [Finding("settings", "problem", problem) for problem in problems]
    findings += run_checks(config)
    ok = all(finding.state != "problem" for finding in findings)
    if as_json:
        report = {"ok": ok, "settings": settings, "checks": [each._asdict() for each in findings]}
        echo_json(report)
    else:
        click.echo("\nChecks")
        for finding in findings:
            state = click.style(f"{finding.state:<8}", fg=_COLOURS[finding.state])
            click.echo(f"  {state} {finding.check:<9} {sanitize(finding.message)}")
            if finding.fix:
                click.echo(f"{'':21}{sanitize(finding.fix)}")
    if not ok:
        sys.exit(1)


def _shown(config: SdkConfig, name: str) -> Any:
    value = getattr(config, name)
    if RULES[name].secret:
        return "(hidden)" if value else ""
    if config.endpoint and name in ("endpoint", "protocol", "compression"):
        target = Target.of(config)
        protocol = "grpc" if target.is_grpc else "http/protobuf"
        return {"endpoint": target.url, "protocol": protocol, "compression": target.compression}[
            name
        ]
    return str(value) if isinstance(value, Path) else value


def _print_settings(settings: list[dict[str, Any]]) -> None:
    click.echo("Settings")
    values = [sanitize(_as_text(setting["value"])) for setting in settings]
    value_width = min(max(map(len, values)), 48)
    for setting, value in zip(settings, values, strict=True):
        line = f"  {setting['name']:<19} {value:<{value_width}}  {sanitize(setting['source'])}"
        click.secho(line, dim=setting["source"] == "default")


def _as_text(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return (", ".join(value) if isinstance(value, tuple) else str(value or "")) or "-"
