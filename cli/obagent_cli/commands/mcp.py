"""`obagent mcp`."""

import click

from obagent_cli.options import url_option
from obagent_evals.client import ConsoleClient


@click.command("mcp", short_help="Let a coding agent read runs and modules, over MCP.")
@click.option("--edit-datasets", is_flag=True, help="Also let it add, edit and delete examples.")
@url_option
def command(edit_datasets: bool, url: str | None) -> None:
    """Serve the Model Context Protocol on standard input and output. By default it only reads.

    A coding agent starts this itself. It lists runs, reads runs and modules in four sections,
    compares versions, reads datasets and runs SQL.

    \b
    Examples, as a command and in an agent's configuration:
      obagent mcp --url https://traces.example.com
      {"mcpServers": {"obagent": {"command": "obagent", "args": ["mcp"]}}}
    """
    from obagent_cli.mcp.server import build

    build(ConsoleClient(url), edits_datasets=edit_datasets).run("stdio")
