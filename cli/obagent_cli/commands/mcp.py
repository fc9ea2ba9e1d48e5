"""`obagent mcp`."""

import click

from obagent_cli.arguments import url_option
from obagent_evals.client import ConsoleClient


@click.command("mcp", short_help="Let a coding agent read runs and modules, over MCP.")
@url_option
def command(url: str | None) -> None:
    """Serve the Model Context Protocol on standard input and output. It only reads.

    A coding agent starts this itself. It lists runs, reads runs and modules in four sections,
    compares versions and runs SQL.

    \b
    Examples, as a command and in an agent's configuration:
      obagent mcp --url https://traces.example.com
      {"mcpServers": {"obagent": {"command": "obagent", "args": ["mcp"]}}}
    """
    from obagent_cli.mcp.server import build

    build(ConsoleClient(url)).run("stdio")
