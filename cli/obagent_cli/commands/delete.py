"""`obagent delete`."""

import json

import click

from obagent_cli import arguments
from obagent_cli.consent import confirm_deletion
from obagent_cli.errors import CannotRun
from obagent_cli.options import url_option, yes_option
from obagent_cli.progress import follow
from obagent_evals.client import ConsoleClient
from obagent_otel._plural import counted


@click.command("delete", short_help="Delete a run, all runs of one user, or old traces.")
@click.option("--run", "run_id", type=arguments.run_id, metavar="RUN_ID", help="This run.")
@click.option("--user", "user_id", metavar="USER_ID", help="Every run with this user.id.")
@click.option("--before", type=arguments.moment, metavar="TIME", help="Every trace before this.")
@yes_option
@click.option("--json", "as_json", is_flag=True, help="Print the count as JSON.")
@url_option
def command(
    run_id: str | None,
    user_id: str | None,
    before: str | None,
    yes: bool,
    as_json: bool,
    url: str | None,
) -> None:
    """Delete permanently, from every table.

    Deleting a run also deletes its nested runs. Deleting a user also deletes their examples in
    datasets.

    \b
    Examples:
      obagent delete --run 4bf92f3577b34da6a3ce929d0e0e4736
      obagent delete --user customer-17 --yes
    """
    if [run_id, user_id, before].count(None) != 2 or user_id == "":
        raise click.UsageError("Say what to delete with exactly one of --run, --user and --before.")
    client = ConsoleClient(url)
    if run_id:
        subject = f"run {run_id}"
    else:
        subject = f"every trace before {before}" if before else f"every run of user {user_id!r}"
    if not yes:
        confirm_deletion(f"Delete {subject} from {client.url} for good?")
    deletion = json.dumps({"run_id": run_id, "user_id": user_id, "before": before}).encode()
    request = client.request("POST", "/api/delete", {"progress": "true"}, deletion)
    report = follow("Deleting", request, "The server may go on deleting; repeat this to be sure.")
    unit = "traces" if before else "runs"
    deleted = report[unit]
    if run_id and not deleted:
        raise CannotRun(f"There is no run {run_id}, so nothing was deleted.")
    counts = {name: report[name] for name in (unit, "examples") if name in report}
    told = " and ".join(counted(count, name[:-1]) for name, count in counts.items())
    click.echo(json.dumps(counts) if as_json else f"Deleted {told}.")
