"""`obagent explain`."""

from typing import Any

import click

from obagent_cli import arguments
from obagent_cli.errors import CannotRun
from obagent_cli.options import url_option
from obagent_cli.output import echo_json
from obagent_evals.client import ConsoleClient, ConsoleError
from obagent_evals.terminal import sanitize, sanitize_lines

_MAX_LISTED = 30


@click.command("explain", short_help="Ask a model what it based a recorded reply on.")
@click.argument("run", type=arguments.run_and_selection)
@click.argument("node_id", metavar="[NODE]", type=arguments.span_id, required=False)
@click.option("--question", "-q", default="", help="Ask this instead.")
@click.option("--model", default="", metavar="PROVIDER:NAME", help="Ask another model.")
@click.option("--json", "as_json", is_flag=True, help="Print the annotation as JSON.")
@url_option
def command(
    run: tuple[str, str],
    node_id: str | None,
    question: str,
    model: str,
    as_json: bool,
    url: str | None,
) -> None:
    """Replay a model call's exact context and reply, and ask the model what it based that on.

    The answer is stored as an annotation on the call. It is the model's own account, and no
    record of what happened inside it. No tool is run. The provider's key and address come from
    this shell's environment.

    RUN is a run's id, its first 8 digits or more, or the address of its page. NODE is the model
    call's id, and may be left out if the address selects it or the run has only one.

    \b
    Examples:
      obagent explain 4bf92f35 00f067aa0ba902b7
      obagent explain 4bf92f35 -q "Why did you not look the order up?"
    """
    from obagent_evals.explaining import CannotExplain, ask

    client = ConsoleClient(url)
    run_id, selected = run
    node_id = node_id or selected or _only_call(client.get_json(f"/api/runs/{run_id}/flat"))
    call = client.get_json(f"/api/runs/{run_id}/calls/{node_id}")
    try:
        account = ask(call, model=model, question=question)
    except CannotExplain as error:
        raise CannotRun(sanitize(str(error))) from None
    annotation = {"run_id": call["run_id"], "node_id": node_id, **account._asdict()}
    shown = sanitize_lines(account.text.expandtabs())
    try:
        answer = client.post_json("/api/annotations", {"annotations": [annotation]})
    except ConsoleError as error:
        raise CannotRun(f"{error.message}\nThe model's answer was:\n\n{shown}") from None
    if as_json:
        annotation["annotation_id"] = answer["annotations"][0]["annotation_id"]
        echo_json(annotation)
        return
    click.echo(sanitize(f"{account.author}, {account.name}") + f"\n\n{shown}\n")
    click.echo("A model's account may be plausible and still wrong. It is stored with the call:")
    click.echo(f"{client.url}/runs/{call['run_id']}?select={node_id}")


def _only_call(flat: dict[str, Any]) -> str:
    calls = [node for node in flat["flow_nodes"] if node["type"] == "llm"]
    if len(calls) == 1:
        return str(calls[0]["node_id"])
    if not calls:
        raise CannotRun("This run has no model call.")
    keys = {instance["inst_id"]: instance["module_key"] for instance in flat["instances"]}
    calls.sort(key=lambda node: node["started_at"])
    lines = [
        sanitize(f"  {node['node_id']}  {keys.get(node['inst_id'], '')}  {node['model']}")[:160]
        for node in calls[-_MAX_LISTED:]
    ]
    which = f"The last {_MAX_LISTED} are" if len(calls) > _MAX_LISTED else "They are"
    heading = f"This run has {len(calls):,} model calls, so give one as NODE. {which}:"
    raise CannotRun("\n".join([heading, *lines]))
