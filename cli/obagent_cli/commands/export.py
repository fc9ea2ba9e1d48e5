"""`obagent export`."""

from pathlib import Path

import click
import orjson

from obagent_cli import arguments
from obagent_cli.errors import CannotRun
from obagent_cli.files import destination, line_writer
from obagent_cli.options import url_option
from obagent_cli.progress import progress
from obagent_evals.client import ConsoleClient
from obagent_otel._plural import counted


@click.command("export", short_help="Write stored spans as OTLP JSON lines; also the backup.")
@click.argument(
    "file", default="-", type=click.Path(dir_okay=False, allow_dash=True, path_type=Path)
)
@click.option("--run", "run_id", type=arguments.run_id, metavar="RUN_ID", help="Only its trace.")
@click.option("--project", metavar="NAME", help="Only traces with a run of this project.")
@click.option("--since", type=arguments.moment, metavar="TIME", help="Only from this time on.")
@click.option("--until", type=arguments.moment, metavar="TIME", help="Only before this time.")
@url_option
def command(
    file: Path,
    run_id: str | None,
    project: str | None,
    since: str | None,
    until: str | None,
    url: str | None,
) -> None:
    """Write stored spans to FILE, or to standard output, as OTLP JSON lines.

    With no filter it also holds the metadata database, and is a full backup. FILE appears only
    once it is complete, and is compressed if its name ends in .gz.

    \b
    Examples:
      obagent export backup.jsonl.gz
      obagent export --since 2026-03-01 --until 2026-04-01 > march.jsonl
    """
    filters = {"run_id": run_id, "project": project, "since": since, "until": until}
    spans = 0
    with ConsoleClient(url).request("GET", "/api/export", filters) as response:
        total = int(response.headers.get("Obagent-Spans", -1))
        if total < 0:
            raise CannotRun("That address answered, but not as obagent does. Check --url.")
        if run_id and not total:
            raise CannotRun(f"There is no run {run_id}, or the other filters leave it out.")
        with (
            progress("Exporting", total, "The export is incomplete.") as show,
            line_writer(file) as write,
        ):
            for line in response:
                write(line)
                spans += _count_spans(line)
                show(spans)
    click.echo(f"Exported {counted(spans, 'span')}{destination(file)}.", err=True)


def _count_spans(line: bytes) -> int:
    resources = orjson.loads(line)["resourceSpans"]
    return sum(len(scope["spans"]) for each in resources for scope in each["scopeSpans"])
