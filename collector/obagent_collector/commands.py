"""`obagent collector`."""

from typing import Any

import click

from obagent_collector import garbage, options


@click.command(short_help="Take spans and store them in ClickHouse, with no console.")
@options.with_options(
    (
        options.HOST,
        *options.OTLP_PORTS,
        *options.STORE,
        options.RETENTION,
        options.API_KEY,
        *options.COMMON,
    )
)
def collector(**flags: Any) -> None:
    """Take spans over OTLP and store them in ClickHouse, with no console.

    A collector holds no state, so several can share one store.

    \b
    Example:
      obagent collector --clickhouse http://localhost:8123
    """
    settings = options.settings_from(flags)
    garbage.collect_less_often()

    from obagent_collector.server import run

    run(settings)
