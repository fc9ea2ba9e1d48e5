"""`obagent datasets`."""

import json
from pathlib import Path
from typing import Any, Final

import click

from obagent_cli import arguments
from obagent_cli.consent import confirm_deletion
from obagent_cli.errors import CannotRun
from obagent_cli.files import destination, line_writer, read_bytes
from obagent_cli.options import (
    encoding_option,
    json_option,
    selection_options,
    url_option,
    yes_option,
)
from obagent_cli.output import echo_json, echo_table
from obagent_evals.client import ConsoleClient
from obagent_evals.datasets.files import MAX_FILE_BYTES
from obagent_evals.formats import shorten
from obagent_evals.trials.selection import Selection
from obagent_otel._plural import counted
from obagent_semconv import json_text

_COUNTS: Final = {
    "added": "added",
    "updated": "updated",
    "removed": "removed",
    "unchanged": "unchanged",
    "skipped": "skipped for an incomplete input",
}

_project_option = click.option(
    "--project", metavar="NAME", help="Needed only if several projects have that name."
)


@click.group("datasets", short_help="Keep named sets of examples to try changes on.")
def command() -> None:
    """Keep named sets of examples on the server, for `obagent trial --dataset NAME`.

    \b
    Examples:
      obagent datasets add refunds --module shop.support.route --failures
      obagent datasets export refunds refunds.jsonl
    """


@command.command("list")
@click.argument("name", required=False)
@_project_option
@json_option
@url_option
def list_(name: str | None, project: str | None, as_json: bool, url: str | None) -> None:
    """List the datasets, or the examples of the one called NAME.

    \b
    Example:
      obagent datasets list refunds
    """
    client = ConsoleClient(url)
    if name:
        asked = {"name": name, "project": project, "format": "brief"}
        with client.request("GET", "/api/datasets/export", asked) as response:
            found = list(map(json.loads, response))
        rows = [["ID", "SLOTS", "EXPECTED"]]
        rows += [
            [one["id"], _preview(one["slots"]), _preview(one.get("expected", ""))] for one in found
        ]
    else:
        found = client.get_json("/api/datasets", {"project": project})["datasets"]
        columns = ("name", "project", "module_key", "examples", "revision")
        rows = [["NAME", "PROJECT", "MODULE", "EXAMPLES", "REVISION"]]
        rows += [[str(one[column]) for column in columns] for one in found]
    if as_json:
        echo_json({"examples" if name else "datasets": found})
    elif not found:
        click.echo(f"There is no {'example' if name else 'dataset'} yet.", err=True)
    else:
        echo_table(rows)


@command.command("add")
@click.argument("name")
@click.option(
    "--run",
    type=arguments.run_and_selection,
    metavar="RUN",
    help="One instance: its page's address, or a run's id for its root.",
)
@click.option("--inst", type=arguments.span_id, metavar="ID", help="With --run: the instance.")
@click.option(
    "--slot", "slots", multiple=True, metavar="KEY=TEXT", help="One slot of a new example."
)
@click.option("--id", "example_id", metavar="ID", help="With --slot: the id to add or replace.")
@click.option("--expected", metavar="TEXT", help="With --run or --slot: the right output.")
@click.option("--as-json", "are_json", is_flag=True, help="--slot and --expected hold JSON.")
@click.option("--expect-output", is_flag=True, help="Take the recorded outputs as the right ones.")
@click.option(
    "--module", "key", metavar="KEY", help="Add its instances, filtered by the options below."
)
@selection_options(last=100, version="all")
@_project_option
@json_option
@url_option
def add(
    name: str,
    run: tuple[str, str] | None,
    inst: str | None,
    slots: tuple[str, ...],
    example_id: str | None,
    expected: str | None,
    are_json: bool,
    expect_output: bool,
    key: str | None,
    project: str | None,
    as_json: bool,
    url: str | None,
    **chosen: Any,
) -> None:
    """Add to the dataset NAME, and create it if it does not exist.

    \b
    Examples:
      obagent datasets add refunds --module shop.support.route --failures --since 7d
      obagent datasets add refunds --run 4bf92f35 --inst 00f067aa0ba902b7 --expected billing
      obagent datasets add refunds --slot "ticket=I was charged twice" --expected billing
    """
    client = ConsoleClient(url)
    wanted = None if expected is None else _value("--expected", expected, are_json)
    addition = {"name": name, "project": project or "", "expect_output": expect_output}
    if (run and (slots or key)) or (inst and not run) or (example_id and not slots):
        raise click.UsageError("Give --run with --inst, or --slot with --id, or --module.")
    if slots:
        example = {"id": example_id, "slots": _slots(slots, are_json), "expected": wanted}
        asked = {"name": name, "project": project, "key": key}
        changed = client.post("/api/datasets/import", json_text.dumps(example).encode(), asked)
    elif run:
        place = {"run_id": run[0], "inst_id": inst or run[1], "expected": wanted}
        changed = client.post_json("/api/datasets/add", addition | place)
    elif key and expected is None:
        query = Selection(key, **chosen).query()
        choice = {name: value for name, value in query.items() if value is not None}
        changed = client.post_json("/api/datasets/add", addition | {"choice": choice})
    else:
        raise click.UsageError("Give --run or --slot for one example, or --module for many.")
    _echo_changes(changed, as_json)


@command.command("import")
@click.argument("name")
@click.argument(
    "file", type=click.Path(exists=True, dir_okay=False, allow_dash=True, path_type=Path)
)
@click.option("--module", "key", metavar="KEY", help="For a new dataset, if the file does not say.")
@click.option("--replace", is_flag=True, help="Remove the examples that are not in the file.")
@encoding_option
@_project_option
@json_option
@url_option
def import_(name: str, file: Path, as_json: bool, url: str | None, **asked: Any) -> None:
    """Store the examples of FILE, JSON Lines or CSV, all or none. - is standard input.

    An example replaces the one with the same id.

    \b
    Example:
      obagent datasets import refunds sheet.csv --module shop.support.route
    """
    content = read_bytes(file, MAX_FILE_BYTES, "Split it.")
    _echo_changes(
        ConsoleClient(url).post("/api/datasets/import", content, asked | {"name": name}), as_json
    )


@command.command("export")
@click.argument("name")
@click.argument(
    "file", default="-", type=click.Path(dir_okay=False, allow_dash=True, path_type=Path)
)
@click.option(
    "--format",
    "form",
    type=click.Choice(["jsonl", "brief", "csv"]),
    help="brief leaves the recordings out, as csv does. The default follows the name of FILE.",
)
@_project_option
@url_option
def export(name: str, file: Path, form: str | None, project: str | None, url: str | None) -> None:
    """Write the dataset NAME, or NAME@REVISION, to FILE or to standard output.

    \b
    Example:
      obagent datasets export refunds refunds.csv
    """
    client, (name, _, revision) = ConsoleClient(url), name.partition("@")
    asked = {"name": name, "project": project, "revision": revision or None}
    found = client.get_json("/api/datasets/find", asked)
    is_csv = file.name.lower().removesuffix(".gz").endswith(".csv")
    asked |= {"revision": found["revision"], "format": form or ("csv" if is_csv else "jsonl")}
    try:
        with (
            client.request("GET", "/api/datasets/export", asked) as got,
            line_writer(file) as write,
        ):
            for line in got:
                write(line)
    except KeyboardInterrupt:
        raise CannotRun("Interrupted. The dataset is incomplete.") from None
    examples = counted(found["examples"], "example")
    click.echo(f"Wrote {examples} of {name}@{found['revision']}{destination(file)}.", err=True)


@command.command("delete")
@click.argument("name")
@click.argument("ids", nargs=-1)
@yes_option
@_project_option
@json_option
@url_option
def delete(
    name: str, ids: tuple[str, ...], yes: bool, project: str | None, as_json: bool, url: str | None
) -> None:
    """Remove the examples IDS, which earlier revisions keep. With none, delete NAME for good.

    \b
    Example:
      obagent datasets delete refunds charged-twice
    """
    client, asked = ConsoleClient(url), {"name": name, "project": project}
    if ids:
        _echo_changes(client.post_json("/api/datasets/remove", {"ids": ids}, asked), as_json)
        return
    found = client.get_json("/api/datasets/find", asked)
    told = f"{name}, with {counted(found['examples'], 'example')}"
    if not yes:
        confirm_deletion(f"Delete {told}, from {client.url} for good?")
    client.delete("/api/datasets", asked)
    if as_json:
        echo_json(found)
    else:
        click.echo(f"Deleted {told}.")


def _echo_changes(changed: dict[str, Any], as_json: bool) -> None:
    if as_json:
        echo_json(changed)
        return
    dataset = changed["dataset"]
    counts = ", ".join(
        f"{changed[name]:,} {told}" for name, told in _COUNTS.items() if changed[name]
    )
    examples = counted(dataset["examples"], "example")
    click.echo(f"{dataset['name']}@{dataset['revision']} has {examples}: {counts or 'no change'}.")


def _slots(given: tuple[str, ...], are_json: bool) -> dict[str, Any]:
    parts = [one.partition("=") for one in given]
    if not all(key and sign for key, sign, _text in parts):
        raise click.UsageError("Write each --slot as KEY=TEXT.")
    return {key: _value(f"--slot {key}", text, are_json) for key, _sign, text in parts}


def _value(option: str, text: str, is_json: bool) -> Any:
    try:
        return json_text.loads(text) if is_json else text
    except ValueError as error:
        raise click.UsageError(f"{option} is not JSON: {error}.") from None


def _preview(value: Any) -> str:
    return shorten(value if isinstance(value, str) else json_text.dumps(value), 60)
