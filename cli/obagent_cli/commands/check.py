"""`obagent check`."""

import sys
from typing import Final

import click

from obagent_cli import arguments
from obagent_cli.invariants import INVARIANTS, Row, Violation, violations
from obagent_cli.options import url_option
from obagent_cli.outline import heading, outline
from obagent_cli.output import echo_json
from obagent_evals.client import ConsoleClient
from obagent_evals.terminal import sanitize
from obagent_otel._plural import counted

_MAX_LISTED: Final = 20


@click.command("check", short_help="Verify a run's invariants and print its outline.")
@click.argument("run_id", metavar="RUN", type=arguments.run_reference)
@click.option("--round", "round_number", type=int, metavar="K", help="Only this round.")
@click.option("--quiet", "-q", is_flag=True, help="Leave out the outline.")
@click.option("--json", "as_json", is_flag=True, help="Print the findings as JSON.")
@url_option
def command(
    run_id: str, round_number: int | None, quiet: bool, as_json: bool, url: str | None
) -> None:
    """Verify the three invariants of a run, and print it as an outline. Exits 1 on a violation.

    RUN is a run's id, its first 8 digits or more, or the address of its page.

    \b
    Examples:
      obagent check 4bf92f35
      obagent check 4bf92f3577b34da6a3ce929d0e0e4736 --round 2
    """
    flat = ConsoleClient(url).get_json(f"/api/runs/{run_id}/flat", {"round": round_number})
    run = flat["run"]
    is_open = run["status"] in ("running", "lost")
    findings = violations(flat)
    broken = [finding for finding in findings if not (is_open and finding.may_be_late)]
    awaited = [finding for finding in findings if is_open and finding.may_be_late]
    if as_json:
        report = {
            "run_id": run["run_id"],
            "status": run["status"],
            "violations": [_as_json(finding) for finding in broken],
            "awaited": [_as_json(finding) for finding in awaited],
            "rounds": flat["rounds"],
        }
        echo_json(report)
    else:
        click.echo(heading(run))
        if not quiet:
            click.echo("\n".join(["", *outline(flat)]))
        _print_findings(flat, broken, awaited)
    sys.exit(1 if broken else 0)


def _as_json(finding: Violation) -> Row:
    return {"invariant": finding.invariant, "inst_id": finding.inst_id, "message": finding.message}


def _print_findings(flat: Row, broken: list[Violation], awaited: list[Violation]) -> None:
    click.echo()
    if note := _rounds_note(flat["rounds"]):
        click.echo(sanitize(note))
    if awaited:
        gaps = counted(len(awaited), "gap")
        click.echo(
            f"The run is {flat['run']['status']}, so {gaps} may yet be filled by late spans."
        )
    for number, statement in INVARIANTS.items():
        own = [finding for finding in broken if finding.invariant == number]
        verdict = click.style("FAIL", fg="red") if own else click.style("ok  ", fg="green")
        click.echo(f"{verdict}  {number}. {statement}")
        for finding in own[:_MAX_LISTED]:
            click.echo(sanitize(f"         in {finding.inst_id}: {finding.message}"))
        if len(own) > _MAX_LISTED:
            click.echo(f"         and {len(own) - _MAX_LISTED:,} more, which --json lists")


def _rounds_note(rounds: Row) -> str:
    if rounds["rounds"]:
        return f"{counted(len(rounds['rounds']), 'round')}, each begun by {rounds['anchor']!r}."
    if not rounds["anchor"]:
        return ""
    hint = f" Did you mean {', '.join(rounds['near_matches'])}?" if rounds["near_matches"] else ""
    return f"The round anchor {rounds['anchor']!r} never ran.{hint}"
