"""`obagent annotate`."""

import json
from collections import Counter
from typing import Any, BinaryIO
from urllib.parse import quote

import click

from obagent_cli import arguments
from obagent_cli.annotation_files import read_annotations, read_score
from obagent_cli.errors import CannotRun
from obagent_cli.options import encoding_option, url_option
from obagent_evals.client import ConsoleClient
from obagent_evals.terminal import sanitize
from obagent_otel._plural import counted
from obagent_semconv.annotating import MAX_BATCH_BYTES, SOURCES


@click.command("annotate", short_help="Score, label or comment on runs, or import annotations.")
@click.argument("run", type=arguments.run_and_selection, required=False)
@click.argument("span_id", metavar="[ID]", type=arguments.span_id, required=False)
@click.option("--file", "-f", type=click.File("rb"), help="CSV or JSON Lines; - reads stdin.")
@click.option("--name", default="", help="What is rated or labelled, such as correct.")
@click.option("--score", metavar="NUMBER", help="A number, or true or false.")
@click.option("--text", default="", help="A label, a comment, or the reason for the score.")
@click.option("--source", type=click.Choice(SOURCES), default="person", show_default=True)
@click.option("--author", default="", help="The name of the person, scorer or model.")
@click.option("--delete", metavar="ANNOTATION_ID", help="Delete this annotation of RUN.")
@click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark, if ambiguous.")
@encoding_option
@click.option("--json", "as_json", is_flag=True, help="Print the ids and outcomes as JSON.")
@url_option
def command(
    run: tuple[str, str] | None,
    span_id: str | None,
    file: BinaryIO | None,
    score: str | None,
    delete: str | None,
    decimal: str | None,
    encoding: str,
    as_json: bool,
    url: str | None,
    **fields: str,
) -> None:
    """Annotate a run, or its instance or flow node ID, or import a file: all of it or nothing.

    RUN is a run's id, its first 8 digits or more, or the address of its page. A file has the
    columns run_id, inst_id, node_id, name, score, text, source and author; --name, --source and
    --author fill its empty cells. An annotation replaces one with the same target, name, source
    and author, so importing a file again makes no duplicates.

    \b
    Examples:
      obagent annotate 4bf92f35 --name correct --score 0 --text "Wrong order number"
      obagent annotate 4bf92f35 00f067aa0ba902b7 --name topic --text billing
      obagent annotate --file ratings.csv --author reviews
    """
    if (run is None) == (file is None):
        raise click.UsageError("Give either RUN or --file.")
    if file and (score is not None or fields["text"] or delete):
        raise click.UsageError("--score, --text and --delete go with RUN, and not with --file.")
    client = ConsoleClient(url)
    if run and delete:
        client.delete(f"/api/runs/{run[0]}/annotations/{quote(delete, safe='')}")
        click.echo(json.dumps({"deleted": delete}) if as_json else "Deleted 1 annotation.")
        return
    annotations: list[dict[str, Any]]
    if run:
        try:
            number = read_score(score, decimal)
        except ValueError as error:
            raise CannotRun(f"The annotation was not stored: {error}.") from None
        ids = {"run_id": _whole_run_id(client, run[0]), "node_id": span_id or run[1]}
        annotations = [ids | fields | {"score": number}]
    else:
        assert file is not None
        annotations, notes = read_annotations(file, encoding, decimal, fields)
        for note in notes:
            click.echo(sanitize(note), err=True)
    answer = _post(client, annotations)
    click.echo(json.dumps(answer) if as_json else _summary(answer["annotations"], bool(file)))


def _whole_run_id(client: ConsoleClient, run_id: str) -> str:
    if len(run_id) == 32:
        return run_id
    return str(client.get_json(f"/api/runs/{run_id}/flat")["run"]["run_id"])


def _post(client: ConsoleClient, annotations: list[dict[str, Any]]) -> Any:
    text = json.dumps({"annotations": annotations}, ensure_ascii=False, separators=(",", ":"))
    body = text.encode(errors="replace")
    if len(body) > MAX_BATCH_BYTES:
        raise CannotRun(
            f"As JSON these annotations are over {MAX_BATCH_BYTES >> 20} MiB, which is the most "
            "that can be stored at once. Split the file."
        )
    try:
        return client.post("/api/annotations", body)
    except KeyboardInterrupt:
        raise CannotRun("Interrupted. All or none are stored; repeating this is safe.") from None


def _summary(saved: list[dict[str, str]], is_file: bool) -> str:
    if not is_file:
        return f"Annotation {sanitize(saved[0]['annotation_id'])} {saved[0]['outcome']}."
    counts = Counter(each["outcome"] for each in saved)
    outcomes = ", ".join(f"{counts[name]:,} {name}" for name in ("created", "changed", "unchanged"))
    return f"{counted(len(saved), 'annotation')}: {outcomes}."
