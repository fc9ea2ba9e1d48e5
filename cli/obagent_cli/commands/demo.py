"""`obagent demo`."""

import importlib.util
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

import click

from obagent_cli import manual
from obagent_cli.errors import CannotRun

_NEEDED = ("langchain", "langgraph", "chdb", "fastapi")
_PROGRAMS = ("demo.py", "week/find_and_fix.py", "judged/catch_a_worse_prompt.py")
_HINT_FOR_MAKE = ' With make, flags go in ARGS: make demo ARGS="--port 9000"'


@click.command(
    "demo",
    short_help="Start a server, and fill it with runs of an example agent.",
    context_settings={"ignore_unknown_options": True},
)
@click.argument("serve_flags", nargs=-1, type=click.UNPROCESSED)
def command(serve_flags: tuple[str, ...]) -> None:
    """Start a server, run example agents on scripted models, and print where to look.

    It takes the flags of `obagent serve`. Its data is thrown away at the end, unless you give
    --data-dir.

    \b
    Examples:
      obagent demo
      obagent demo --port 9000 --otlp-http-port off --otlp-grpc-port off
    """
    for name in _NEEDED:
        if importlib.util.find_spec(name) is None:
            raise ModuleNotFoundError(name=name)
    # Leaving by an exception stops the server too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="obagent-demo-") as scratch:
        # The user's own settings would send the runs elsewhere, or switch them off.
        ours = ("OBAGENT_", "OTEL_", "LANGSMITH_", "LANGCHAIN_")
        env = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
        env["OBAGENT_HOME"] = scratch
        try:
            with _serving(serve_flags, env) as (server, url):
                click.echo(f"Running the demo agent against {url} ...")
                for program in _PROGRAMS:
                    agent = [sys.executable, str(manual.folder("examples") / program)]
                    if subprocess.call(agent, env=env | {"OBAGENT_ENDPOINT": url}):
                        raise CannotRun("The demo agent failed. Its message is above.")
                click.echo(f"\nSend your own runs with OBAGENT_ENDPOINT={url}")
                if not any(flag.startswith(("--data-dir", "--clickhouse")) for flag in serve_flags):
                    click.echo(
                        "This server forgets them when it stops; `obagent serve` keeps them."
                    )
                click.echo("Stop with Ctrl-C.")
                sys.exit(server.wait())
        except KeyboardInterrupt:
            click.echo()


@contextmanager
def _serving(
    flags: tuple[str, ...], env: dict[str, str]
) -> Iterator[tuple[subprocess.Popen[str], str]]:
    serve = [sys.executable, "-m", "obagent_otel", "serve", *flags]
    with subprocess.Popen(serve, env=env, stdout=subprocess.PIPE, text=True) as server:
        try:
            for line in server.stdout or ():
                if address := re.fullmatch(r"\s*Console\s+(\S+)\s*", line):
                    yield server, address[1]
                    return
            hint = _HINT_FOR_MAKE if "MAKELEVEL" in env else ""
            raise CannotRun(f"The server did not start. Its message is above.{hint}")
        finally:
            server.terminate()
            server.wait()
