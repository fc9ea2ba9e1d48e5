"""`obagent serve` and `obagent console`."""

from typing import Any

import click

from obagent_collector import garbage, options
from obagent_collector.settings import Settings


@click.command(short_help="Take spans, store them and serve the console.")
@options.with_options(
    (
        options.HOST,
        options.PORT,
        *options.OTLP_PORTS,
        options.DATA_DIR,
        *options.STORE,
        options.RETENTION,
        options.API_KEY,
        options.CONSOLE_KEY,
        *options.OIDC,
        options.ALLOW_EXPLAIN,
        options.ALLOW_MODELS,
        options.SQL_TIMEOUT,
        *options.COMMON,
    )
)
def serve(**flags: Any) -> None:
    """Take spans over OTLP, store them and serve the console, all in one process.

    \b
    Examples:
      obagent serve
      obagent serve --port 9000 --otlp-grpc-port off --retention-days 30
      obagent serve --clickhouse http://localhost:8123
    """
    _run(options.settings_from(flags))


@click.command(short_help="Serve the pages and the API on ClickHouse, with no OTLP ports.")
@options.with_options(
    (
        options.HOST,
        options.PORT,
        *options.STORE,
        options.CONSOLE_KEY,
        *options.OIDC,
        options.ALLOW_EXPLAIN,
        options.ALLOW_MODELS,
        options.SQL_TIMEOUT,
        *options.COMMON,
    )
)
def console(**flags: Any) -> None:
    """Serve the pages and the API on ClickHouse. Spans go to `obagent collector`.

    \b
    Example:
      obagent console --clickhouse http://localhost:8123
    """
    _run(options.settings_from(flags | {"receives": False}))


def _run(settings: Settings) -> None:
    garbage.collect_less_often()

    from obagent_collector.server import run
    from obagent_console.app import create_app

    run(settings, create_app)
